use std::fs::File;
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command};

use tempfile::TempDir;

use crate::harness::eventually;

/// The system gives no client a port this low, so it is still free after a restart.
pub fn free_port() -> u16 {
    let mut ports = std::iter::repeat_with(|| fastrand::u16(10_000..32_000));
    ports.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

/// A broker's process, with its folder.
pub struct Server {
    pub port: u16,
    folder: TempDir,
    command: Command,
    process: Option<Child>,
}

impl Server {
    /// Starts `program -c FILE` in a new folder. `configuration` gives that file's text for a port.
    pub fn start(program: &str, configuration: impl FnOnce(u16) -> String) -> Self {
        let port = free_port();
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("configuration"), configuration(port)).unwrap();
        let log = File::create(folder.path().join("log")).unwrap();
        let mut command = Command::new(program);
        command.args(["-c", "configuration"]).current_dir(&folder).stdout(log.try_clone().unwrap()).stderr(log);
        let mut server = Self { port, folder, command, process: None };
        server.resume();
        server
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn resume(&mut self) {
        let spawned = self.command.spawn();
        let process = self.process.insert(spawned.unwrap_or_else(|error| panic!("{:?}: {error}", self.command)));
        eventually("the broker", || {
            assert!(process.try_wait().unwrap().is_none(), "the broker has ended");
            TcpStream::connect(("127.0.0.1", self.port)).ok()
        });
    }

    /// Ends it with `TERM` or `KILL`.
    pub fn stop(&mut self, signal: &str) {
        let Some(mut process) = self.process.take() else { return };
        let _ = Command::new("sh").args(["-c", &format!("kill -{signal} {}", process.id())]).status();
        process.wait().unwrap();
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop("KILL");
        if std::thread::panicking() {
            eprintln!("{}", std::fs::read_to_string(self.path("log")).unwrap_or_default());
        }
    }
}
