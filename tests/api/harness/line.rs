use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::runtime;

/// A proxy on loopback to one gateway. It can be cut and slowed, and keeps all that crosses it.
pub struct Line {
    pub url: String,
    wire: Arc<Wire>,
    server: JoinHandle<()>,
}

#[derive(Default)]
struct Wire {
    target: Mutex<String>,
    is_cut: watch::Sender<bool>,
    /// Of both directions and all connections together; 0 for no limit.
    bits_a_second: AtomicUsize,
    turn: tokio::sync::Mutex<()>,
    heard: Mutex<Vec<u8>>,
}

impl Wire {
    async fn carry(&self, mut from: OwnedReadHalf, mut to: OwnedWriteHalf) -> std::io::Result<()> {
        let mut buffer = [0; 4096];
        loop {
            let rate = self.bits_a_second.load(Ordering::Relaxed);
            let count = from.read(&mut buffer[..if rate == 0 { 4096 } else { 100 }]).await?;
            if count == 0 {
                return to.shutdown().await;
            }
            if rate > 0 {
                let _turn = self.turn.lock().await;
                tokio::time::sleep(Duration::from_secs_f64(8.0 * count as f64 / rate as f64)).await;
            }
            self.heard.lock().unwrap().extend(&buffer[..count]);
            to.write_all(&buffer[..count]).await?;
        }
    }

    async fn connect(self: Arc<Self>, caller: TcpStream) -> std::io::Result<()> {
        let target = self.target.lock().unwrap().clone();
        let mut is_cut = self.is_cut.subscribe();
        let both_ways = async {
            let gateway = TcpStream::connect(target).await?;
            caller.set_nodelay(true).and(gateway.set_nodelay(true))?;
            let (from_caller, to_caller) = caller.into_split();
            let (from_gateway, to_gateway) = gateway.into_split();
            tokio::try_join!(self.carry(from_caller, to_gateway), self.carry(from_gateway, to_caller)).map(drop)
        };
        tokio::select! {
            biased;
            _ = is_cut.wait_for(|it| *it) => Ok(()),
            outcome = both_ways => outcome,
        }
    }
}

impl Line {
    pub fn to(url: &str) -> Self {
        let wire = Arc::<Wire>::default();
        let listener = runtime().block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let own = format!("http://{}", listener.local_addr().unwrap());
        let shared = Arc::clone(&wire);
        let server = runtime().spawn(async move {
            while let Ok((caller, _)) = listener.accept().await {
                tokio::spawn(Arc::clone(&shared).connect(caller));
            }
        });
        let line = Self { url: own, wire, server };
        line.lead_to(url);
        line
    }

    pub fn lead_to(&self, url: &str) {
        *self.wire.target.lock().unwrap() = url.trim_start_matches("http://").to_owned();
    }

    /// A cut ends the exchanges that are under way too.
    pub fn cut(&self, is_cut: bool) {
        self.wire.is_cut.send_replace(is_cut);
    }

    pub fn is_cut(&self) -> bool {
        *self.wire.is_cut.borrow()
    }

    pub fn hold_to(&self, bits_a_second: usize) {
        self.wire.bits_a_second.store(bits_a_second, Ordering::Relaxed);
    }

    /// All that has crossed since it was last asked, with the headers.
    pub fn heard(&self) -> Vec<u8> {
        std::mem::take(&mut self.wire.heard.lock().unwrap())
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        self.cut(true);
        self.server.abort();
    }
}
