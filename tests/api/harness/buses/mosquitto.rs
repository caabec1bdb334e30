use std::fs::File;
use std::io::Write;
use std::process::{Child, Command, Stdio};

use super::server::Server;
use super::{Bus, Message};
use crate::harness::Value;

/// Mosquitto, spoken to by its own clients.
pub struct Mosquitto {
    server: Server,
    /// It prints what comes on `out` to a file.
    listener: Child,
}

impl Mosquitto {
    /// `more` is added to its configuration. The tests' own listener stays open to all.
    pub fn with(more: &str) -> Self {
        let server = Server::start("mosquitto", |port| {
            let general = "per_listener_settings true\nuser root\npersistence true\nmax_queued_messages 0";
            format!("{general}\nlistener {port} 127.0.0.1\nallow_anonymous true\n{more}\n")
        });
        let listen = || {
            let mut command = client("mosquitto_sub", server.port);
            command.args(["--topic", "out", "--disable-clean-session", "--id", "test", "-F", "%j"]);
            command
        };
        assert!(listen().arg("-E").status().unwrap().success());
        Self { listener: listen().stdout(File::create(server.path("out")).unwrap()).spawn().unwrap(), server }
    }

    /// Sends messages that differ only in their payloads.
    fn send_alike(&self, messages: &[Message]) {
        let mut command = client("mosquitto_pub", self.server.port);
        command.args(["--topic", &Self::topic(&messages[0].key)]).arg(match messages {
            [only] if only.payload.is_empty() => "--null-message",
            [_] => "--stdin-file",
            _ => "--stdin-line",
        });
        for (name, value) in &messages[0].headers {
            command
                .args(["-D", "publish"])
                .args((name != "content-type").then_some("user-property"))
                .args([name, value]);
        }
        let mut process = command.stdin(Stdio::piped()).spawn().unwrap();
        let mut lines = Vec::from_iter(messages.iter().map(|it| &it.payload[..])).join(&b'\n');
        lines.extend((messages.len() > 1).then_some(b'\n'));
        process.stdin.take().unwrap().write_all(&lines).unwrap();
        assert!(process.wait().unwrap().success());
    }
}

fn client(program: &str, port: u16) -> Command {
    let mut command = Command::new(program);
    command.args(["--host", "127.0.0.1", "--port", &port.to_string(), "-V", "5", "--qos", "1"]);
    command
}

impl Bus for Mosquitto {
    const INPUT: &str = "in/#";
    const ATTRIBUTE_PREFIX: &str = "";
    const KEY_OF_TWO_PARTS: &str = "a/1";
    const HAS_POSITIONS: bool = false;

    fn start() -> Self {
        Self::with("")
    }

    fn url(&self) -> String {
        format!("mqtt://127.0.0.1:{}", self.server.port)
    }

    fn topic(key: &str) -> String {
        format!("in/{key}")
    }

    fn send(&self, messages: &[Message]) {
        let is_alike = |a: &Message, b: &Message| {
            (&a.key, &a.headers) == (&b.key, &b.headers) && !a.payload.is_empty() && !b.payload.is_empty()
        };
        messages.chunk_by(is_alike).for_each(|messages| self.send_alike(messages));
    }

    fn output(&self) -> Vec<Message> {
        let message = |line: &str| {
            let printed: Value = serde_json::from_str(line).unwrap();
            let properties = &printed["properties"];
            let own = properties["user-properties"].as_object().into_iter().flatten().map(|(name, it)| (&**name, it));
            let headers = own.chain([("content-type", &properties["content-type"])]);
            headers.fold(Message::new("", printed["payload"].as_str().unwrap_or_default()), |message, (name, value)| {
                message.with(name, value.as_str().unwrap_or_default())
            })
        };
        let text = std::fs::read_to_string(self.server.path("out")).unwrap();
        text.split_inclusive('\n').filter(|line| line.ends_with('\n')).map(message).collect()
    }

    /// Mosquitto writes its messages to disk only now and then, and when it is asked to stop.
    fn stop(&mut self) {
        self.server.stop("TERM");
    }

    fn resume(&mut self) {
        self.server.resume();
    }
}

impl Drop for Mosquitto {
    fn drop(&mut self) {
        let _ = self.listener.kill();
        let _ = self.listener.wait();
    }
}
