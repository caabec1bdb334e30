use std::cell::RefCell;

use async_nats::jetstream::{self, Context, stream};
use async_nats::{ConnectOptions, HeaderMap};

use super::server::Server;
use super::{Bus, Message};
use crate::harness::{eventually, runtime};

/// A NATS server with the streams `in` and `out`.
pub struct Nats {
    server: Server,
    options: Box<dyn Fn() -> ConnectOptions>,
    pub context: Context,
    output: RefCell<Vec<Message>>,
}

fn connect(port: u16, options: &dyn Fn() -> ConnectOptions) -> Context {
    eventually("JetStream", || {
        runtime().block_on(async {
            let context = jetstream::new(options().connect(format!("127.0.0.1:{port}")).await.ok()?);
            context.client().request("$JS.API.INFO", "".into()).await.ok().map(|_| context)
        })
    })
}

impl Nats {
    /// `more` is added to its configuration, and `options` let the test's own client in.
    pub fn with(more: &str, options: impl Fn() -> ConnectOptions + 'static) -> Self {
        let server = Server::start("nats-server", |port| {
            format!("listen: \"127.0.0.1:{port}\"\njetstream {{ store_dir: data }}\n{more}\n")
        });
        let context = connect(server.port, &options);
        let nats = Self { server, options: Box::new(options), context, output: RefCell::default() };
        nats.add_stream("in", "in.>", stream::Config::default());
        nats.add_stream("out", "out", stream::Config::default());
        nats
    }

    pub fn add_stream(&self, name: &str, subject: &str, rest: stream::Config) {
        let config = stream::Config { name: name.to_owned(), subjects: vec![subject.to_owned()], ..rest };
        runtime().block_on(self.context.create_stream(config)).unwrap();
    }
}

impl Bus for Nats {
    const INPUT: &str = "in.>";
    const ATTRIBUTE_PREFIX: &str = "ce-";
    const KEY_OF_TWO_PARTS: &str = "a.1";
    const HAS_POSITIONS: bool = true;

    fn start() -> Self {
        Self::with("", ConnectOptions::new)
    }

    fn url(&self) -> String {
        format!("nats://127.0.0.1:{}", self.server.port)
    }

    fn topic(key: &str) -> String {
        format!("in.{key}")
    }

    fn send(&self, messages: &[Message]) {
        runtime().block_on(async {
            let mut answers = Vec::new();
            for Message { key, headers, payload } in messages {
                let mut map = HeaderMap::new();
                headers.iter().for_each(|(name, value)| map.append(name.as_str(), value.as_str()));
                answers.push(self.context.publish_with_headers(Self::topic(key), map, payload.clone().into()).await);
            }
            for answer in answers {
                answer.unwrap().await.unwrap();
            }
        });
    }

    fn output(&self) -> Vec<Message> {
        let stream = runtime().block_on(self.context.get_stream("out")).unwrap();
        let mut output = self.output.borrow_mut();
        for number in output.len() as u64..stream.cached_info().state.last_sequence {
            let stored = runtime().block_on(stream.get_raw_message(number + 1)).unwrap();
            let headers = stored.headers.iter().map(|(name, values)| (name.to_string(), values[0].to_string()));
            output.push(Message { key: String::new(), headers: headers.collect(), payload: stored.payload.into() });
        }
        output.clone()
    }

    fn stop(&mut self) {
        self.server.stop("TERM");
    }

    fn resume(&mut self) {
        self.server.resume();
        self.context = connect(self.server.port, &self.options);
    }
}
