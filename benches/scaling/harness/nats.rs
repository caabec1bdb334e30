//! A NATS server with JetStream that syncs every message to disk, and a small client of its
//! [text protocol](https://docs.nats.io/reference/reference-protocols/nats-protocol).

use std::io;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::Instant;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, BufWriter};
use tokio::net::TcpStream;

use super::load::Client;
use super::number_after;
use super::process::{Server, Storage};
use super::tracker::Tracker;
use crate::Outcome;

const CONFIGURATION: &str = "listen: \"127.0.0.1:-1\"\njetstream { store_dir: data, sync_interval: always }\n";

/// Whether the server is of version 2.10 or later, and so has `sync_interval`.
pub fn can_sync_always(program: &Path) -> Outcome<bool> {
    let text = String::from_utf8(Command::new(program).arg("--version").output()?.stdout)?;
    let version = number_after(&text, ": v").zip(number_after(&text, "."));
    Ok(version.ok_or_else(|| format!("cannot read the version in `{text}`"))? >= (2, 10))
}

pub fn start_server(program: &Path) -> Outcome<Server> {
    let storage = Storage::folder_only()?;
    std::fs::write(storage.folder().join("nats.conf"), CONFIGURATION)?;
    Server::start(Command::new(program).args(["--config", "nats.conf"]), storage, "client connections on ")
}

/// A connection that is subscribed to one subject of its own, its inbox.
pub struct Connection {
    stream: BufReader<BufWriter<TcpStream>>,
    pub inbox: String,
    /// The line that announced the last message, and that message's payload.
    line: String,
    payload: Vec<u8>,
}

impl Connection {
    /// Reads the next message into `line` and `payload`.
    ///
    /// What has been written is flushed first, unless more input is already buffered. So the acknowledgements of
    /// messages that arrived together leave together.
    async fn receive(&mut self) -> io::Result<()> {
        loop {
            if self.stream.buffer().is_empty() {
                self.stream.flush().await?;
            }
            self.line.clear();
            if self.stream.read_line(&mut self.line).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            let mut words = self.line.split_ascii_whitespace();
            match words.next() {
                Some("MSG") => {
                    let length: usize = words.next_back().unwrap_or_default().parse().map_err(io::Error::other)?;
                    self.payload.resize(length + "\r\n".len(), 0);
                    self.stream.read_exact(&mut self.payload).await?;
                    self.payload.truncate(length);
                    return Ok(());
                }
                Some("PING") => self.stream.write_all(b"PONG\r\n").await?,
                Some("INFO") => {}
                _ => return Err(io::Error::other(format!("NATS sent {}", self.line))),
            }
        }
    }

    fn payload(&self) -> io::Result<&str> {
        str::from_utf8(&self.payload).map_err(io::Error::other)
    }

    /// Acknowledges each message that JetStream pushes to the inbox, and reports it to `tracker` as delivered.
    pub async fn acknowledge_all(mut self, tracker: Arc<Tracker>) -> io::Result<()> {
        loop {
            self.receive().await?;
            // The line is `MSG SUBJECT SUBSCRIPTION REPLY-SUBJECT LENGTH`.
            let reply_subject = self.line.split_ascii_whitespace().nth(3).unwrap_or_default();
            self.stream.write_all(format!("PUB {reply_subject} 0\r\n\r\n").as_bytes()).await?;
            if let Some(serial) = Tracker::serial_of(self.payload()?) {
                tracker.record_delivery(serial, Instant::now());
            }
        }
    }
}

impl Client for Connection {
    async fn open(address: &str) -> io::Result<Self> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let mut stream = BufReader::new(BufWriter::new(stream));
        let inbox = format!("_INBOX.{:x}", fastrand::u64(..));
        stream.write_all(format!("CONNECT {{\"verbose\":false}}\r\nSUB {inbox} 1\r\n").as_bytes()).await?;
        stream.flush().await?;
        Ok(Self { stream, inbox, line: String::new(), payload: Vec::new() })
    }

    /// A request is a subject, a space and the payload.
    async fn send(&mut self, request: &str) -> io::Result<&str> {
        let (subject, payload) = request.split_once(' ').unwrap_or((request, ""));
        let publish = format!("PUB {subject} {} {}\r\n{payload}\r\n", self.inbox, payload.len());
        self.stream.write_all(publish.as_bytes()).await?;
        self.receive().await?;
        let response = self.payload()?;
        if response.contains(r#""error":"#) { Err(io::Error::other(response)) } else { Ok(response) }
    }
}
