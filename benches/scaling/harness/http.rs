//! Just enough HTTP/1.1 for both ends of a connection: one message at a time, each with a `Content-Length`.

use std::io;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::load::{Client, Limit, Round, flood};
use crate::Outcome;

const BUFFER_BYTES: usize = 4096;

/// The text of a request. `line` is its method and its path.
pub fn request(line: &str, token: &str, media_type: &str, body: &str) -> String {
    let length = body.len();
    format!(
        "{line} HTTP/1.1\r\nhost: bench\r\nauthorization: Bearer {token}\r\ncontent-type: {media_type}\r\n\
         content-length: {length}\r\n\r\n{body}"
    )
}

/// Floods an HTTP server with `requests`, starting over when it has sent them all.
pub async fn flood_with(address: &str, limit: Limit, requests: &[String]) -> Outcome<Round> {
    flood::<Connection, _>(address, limit, async |number| &requests[number % requests.len()]).await
}

pub struct Connection {
    stream: TcpStream,
    buffer: Vec<u8>,
}

/// A request or a response.
pub struct Message<'a> {
    pub head: &'a str,
    pub body: &'a str,
}

impl Connection {
    pub fn new(stream: TcpStream) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        Ok(Self { stream, buffer: Vec::with_capacity(BUFFER_BYTES) })
    }

    pub async fn write(&mut self, message: &str) -> io::Result<()> {
        self.stream.write_all(message.as_bytes()).await
    }

    pub async fn read(&mut self) -> io::Result<Message<'_>> {
        self.buffer.clear();
        let head_length = loop {
            self.read_more().await?;
            if let Some(end) = self.buffer.windows(4).position(|bytes| bytes == b"\r\n\r\n") {
                break end + 4;
            }
        };
        let length = head_length + body_length(as_text(&self.buffer[..head_length])?)?;
        self.buffer.reserve(length.saturating_sub(self.buffer.len()));
        while self.buffer.len() < length {
            self.read_more().await?;
        }
        let (head, body) = as_text(&self.buffer)?.split_at(head_length);
        Ok(Message { head, body })
    }

    async fn read_more(&mut self) -> io::Result<()> {
        match self.stream.read_buf(&mut self.buffer).await? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            _ => Ok(()),
        }
    }
}

impl Client for Connection {
    async fn open(address: &str) -> io::Result<Self> {
        Self::new(TcpStream::connect(address).await?)
    }

    async fn send(&mut self, request: &str) -> io::Result<&str> {
        self.write(request).await?;
        let Message { head, body } = self.read().await?;
        if head.starts_with("HTTP/1.1 2") { Ok(body) } else { Err(io::Error::other(format!("{head}{body}"))) }
    }
}

fn as_text(bytes: &[u8]) -> io::Result<&str> {
    str::from_utf8(bytes).map_err(io::Error::other)
}

fn body_length(head: &str) -> io::Result<usize> {
    for (name, value) in head.lines().filter_map(|line| line.split_once(':')) {
        if name.eq_ignore_ascii_case("content-length") {
            return value.trim().parse().map_err(io::Error::other);
        }
        if name.eq_ignore_ascii_case("transfer-encoding") {
            return Err(io::Error::other("the benchmark cannot read a chunked body"));
        }
    }
    Ok(0)
}
