//! A server in a child process, and the memory, CPU time and disk writes that it uses.
//!
//! The figures come from Linux's `/proc`. On other systems they are NaN.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use super::database::Postgres;
use super::procfs::{cpu_seconds, proc_field, resident_mebibytes};
use crate::Outcome;

const START_TIMEOUT: Duration = Duration::from_secs(300);
const START_POLL_INTERVAL: Duration = Duration::from_millis(5);

/// Where one server keeps its data. All of it is removed with this value.
pub struct Storage {
    folder: TempDir,
    postgres: Option<Postgres>,
}

impl Storage {
    /// A fresh folder, and a fresh database if the benchmark runs on Postgres.
    pub fn create() -> Outcome<Self> {
        Ok(Self { postgres: Postgres::create()?, ..Self::folder_only()? })
    }

    /// The folder is under cargo's target folder, because `/tmp` may be in memory, where a sync costs nothing.
    pub fn folder_only() -> Outcome<Self> {
        Ok(Self { folder: tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?, postgres: None })
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn database_url(&self) -> Option<String> {
        self.postgres.as_ref().map(Postgres::url)
    }

    pub fn postgres(&self) -> Option<&Postgres> {
        self.postgres.as_ref()
    }

    fn log(&self) -> PathBuf {
        self.folder().join("log")
    }
}

/// A running server. It is killed when this value is dropped.
pub struct Server {
    child: Child,
    /// The host and the port that it listens on.
    pub address: String,
    pub storage: Storage,
}

/// What a server has used, since its start or in some period.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    /// The CPU time of the server's own process. That of Postgres is not included.
    pub cpu_seconds: f64,
    /// On SQLite, what the process has written to disk, less its log. On Postgres, the write-ahead log.
    pub database_bytes: f64,
    pub log_bytes: f64,
}

impl Usage {
    /// Adds what was used between two readings.
    pub fn add_period(&mut self, before: Self, after: Self) {
        self.cpu_seconds += after.cpu_seconds - before.cpu_seconds;
        self.database_bytes += after.database_bytes - before.database_bytes;
        self.log_bytes += after.log_bytes - before.log_bytes;
    }
}

impl Server {
    /// Runs `command` in the storage's folder with its output going to a file. Returns once the server has printed a
    /// line in which its address follows `banner`.
    pub fn start(command: &mut Command, storage: Storage, banner: &str) -> Outcome<Self> {
        let log = File::options().create(true).append(true).open(storage.log())?;
        command.current_dir(storage.folder()).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        let mut server = Self { child: command.spawn()?, address: String::new(), storage };
        let deadline = Instant::now() + START_TIMEOUT;
        loop {
            let has_failed = server.child.try_wait()?.is_some() || Instant::now() > deadline;
            let output = String::from_utf8_lossy(&fs::read(server.storage.log())?).into_owned();
            if has_failed {
                return Err(format!("{} did not start: {output}", command.get_program().display()).into());
            }
            if let Some((address, _)) = output.split_once(banner).and_then(|(_, rest)| rest.split_once('\n')) {
                server.address = address.trim().to_owned();
                return Ok(server);
            }
            std::thread::sleep(START_POLL_INTERVAL);
        }
    }

    pub fn resident_mebibytes(&self) -> f64 {
        resident_mebibytes(self.child.id())
    }

    /// The most memory that has been resident at once.
    pub fn peak_mebibytes(&self) -> f64 {
        proc_field(self.child.id(), "status", "VmHWM:") / 1024.0
    }

    pub fn usage(&self) -> Outcome<Usage> {
        let log_bytes = fs::metadata(self.storage.log())?.len() as f64;
        let database_bytes = match &self.storage.postgres {
            Some(postgres) => postgres.wal_bytes()?,
            None => proc_field(self.child.id(), "io", "write_bytes:") - log_bytes,
        };
        Ok(Usage { cpu_seconds: cpu_seconds(self.child.id()).unwrap_or(f64::NAN), database_bytes, log_bytes })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Looks for a program on the `PATH`. If it is missing, this prints that the part is skipped.
pub fn find_or_skip(program: &str) -> Option<PathBuf> {
    let folders = std::env::var_os("PATH").unwrap_or_default();
    let mut paths = std::env::split_paths(&folders).filter_map(|folder| folder.join(program).canonicalize().ok());
    let found = paths.find(|path| path.is_file());
    if found.is_none() {
        println!("  skipped: `{program}` is not on the PATH");
    }
    found
}
