//! A client that costs little, as it shares the cores with the server.

use futures_util::future::try_join_all;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::Outcome;

pub const CONNECTIONS: usize = 32;

pub fn runtime() -> Outcome<tokio::runtime::Runtime> {
    Ok(tokio::runtime::Builder::new_current_thread().enable_all().build()?)
}

pub fn request(line: &str, token: &str, media_type: &str, body: &str) -> String {
    let headers = format!("host: bench\r\nauthorization: Bearer {token}\r\ncontent-type: {media_type}");
    format!("{line} HTTP/1.1\r\n{headers}\r\ncontent-length: {}\r\n\r\n{body}", body.len())
}

pub struct Connection(BufReader<TcpStream>);

impl Connection {
    pub async fn open(url: &str) -> Outcome<Self> {
        let stream = TcpStream::connect(url.trim_start_matches("http://")).await?;
        stream.set_nodelay(true)?;
        Ok(Self(BufReader::new(stream)))
    }

    /// Any answer but a success is an error.
    pub async fn send(&mut self, request: &str) -> Outcome {
        self.0.write_all(request.as_bytes()).await?;
        let mut head = String::new();
        while self.0.read_line(&mut head).await? > 2 {}
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")).map_or(Ok(0), str::parse)?;
        let mut body = vec![0; length];
        self.0.read_exact(&mut body).await?;
        if head.starts_with("HTTP/1.1 2") { Ok(()) } else { Err((head + &String::from_utf8_lossy(&body)).into()) }
    }
}

/// Each connection sends its next request when the last is answered. It gives their number.
pub async fn flood(url: &str, requests: &[String]) -> Outcome<usize> {
    let taken = std::cell::Cell::new(0);
    let work = async || {
        let mut connection = Connection::open(url).await?;
        while let Some(request) = requests.get(taken.replace(taken.get() + 1)) {
            connection.send(request).await?;
        }
        Outcome::Ok(())
    };
    try_join_all((0..CONNECTIONS).map(|_| work())).await.map(|_| requests.len())
}
