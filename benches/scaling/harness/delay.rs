//! A proxy that makes each round trip to a server longer, as a network would.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use url::Url;

use crate::Outcome;

fn carry(mut from: TcpStream, mut to: TcpStream, delay: Duration) -> io::Result<()> {
    to.set_nodelay(true)?;
    let mut buffer = vec![0; 1 << 18];
    while let Ok(count @ 1..) = from.read(&mut buffer) {
        thread::sleep(delay);
        to.write_all(&buffer[..count])?;
    }
    to.shutdown(Shutdown::Both)
}

/// Starts a proxy to the server of a URL, which lasts as long as this process. Returns the URL that leads through it.
pub fn delayed(url: &str, delay: Duration) -> Outcome<String> {
    let mut url: Url = url.parse()?;
    let server = url.socket_addrs(|| Some(5432))?;
    let listener = TcpListener::bind("127.0.0.1:0")?;
    url.set_host(Some("127.0.0.1"))?;
    url.set_port(Some(listener.local_addr()?.port())).map_err(|()| "the URL cannot have a port")?;
    thread::spawn(move || -> io::Result<()> {
        loop {
            let (client, _) = listener.accept()?;
            let server = TcpStream::connect(&server[..])?;
            let requests = (client.try_clone()?, server.try_clone()?);
            thread::spawn(move || carry(requests.0, requests.1, delay));
            thread::spawn(move || carry(server, client, Duration::ZERO));
        }
    });
    Ok(url.into())
}
