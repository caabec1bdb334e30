//! The real binary, on a fresh database.
//!
//! It runs with its default settings and default logging, except that webhooks may go to loopback.

use std::path::{Path, PathBuf};
use std::process::Command;

use infod::bench::{Entry, SOURCE};
use serde_json::json;

use super::caller::Caller;
use super::load::RUNTIME;
use super::process::{Server, Storage};
use super::setting;
use crate::Outcome;

/// The default of `--data-dir`.
const DATA_FOLDER: &str = "infod-data";

pub struct Gateway {
    pub server: Server,
    binary: PathBuf,
}

fn binary_under_test() -> String {
    setting("BENCH_BINARY").unwrap_or_else(|| env!("CARGO_BIN_EXE_infod").to_owned())
}

impl Gateway {
    /// Starts the binary under test with an empty registry.
    pub fn start() -> Outcome<Self> {
        Self::start_on(Storage::create()?)
    }

    pub fn start_on(storage: Storage) -> Outcome<Self> {
        Self::run(&binary_under_test(), storage.database_url(), storage)
    }

    /// Starts the binary under test on a Postgres database that it does not own, with the key of `twin` if that is given.
    pub fn start_at(database_url: &str, twin: Option<&Self>) -> Outcome<Self> {
        let storage = Storage::folder_only()?;
        if let Some(twin) = twin {
            let key = Path::new(DATA_FOLDER).join("signing.key");
            std::fs::create_dir(storage.folder().join(DATA_FOLDER))?;
            std::fs::copy(twin.server.storage.folder().join(&key), storage.folder().join(key))?;
        }
        Self::run(&binary_under_test(), Some(database_url.to_owned()), storage)
    }

    /// Starts the binary under test, and then the one that `BENCH_BASELINE` names, if there is one.
    pub fn start_with_baseline() -> Outcome<Vec<Self>> {
        let baseline = setting("BENCH_BASELINE").map(|binary| {
            let storage = Storage::create()?;
            Self::run(&binary, storage.database_url(), storage)
        });
        std::iter::once(Self::start()).chain(baseline).collect()
    }

    /// Writes a registry straight into a fresh database, for sizes that would take too long to register over HTTP.
    ///
    /// The database has this source tree's format, so an earlier binary may be unable to open it.
    pub fn storage_with(entries: impl Iterator<Item = Entry>) -> Outcome<Storage> {
        let storage = Storage::create()?;
        let folder = storage.folder().join(DATA_FOLDER);
        RUNTIME.block_on(infod::bench::store(&folder, storage.database_url().as_deref(), entries))?;
        Ok(storage)
    }

    /// Starts the binary under test with further flags.
    pub fn start_with(flags: &[&str]) -> Outcome<Self> {
        let storage = Storage::create()?;
        Self::run_with(&binary_under_test(), storage.database_url(), storage, flags)
    }

    fn run(binary: &str, database_url: Option<String>, storage: Storage) -> Outcome<Self> {
        Self::run_with(binary, database_url, storage, &[])
    }

    fn run_with(binary: &str, database_url: Option<String>, storage: Storage, flags: &[&str]) -> Outcome<Self> {
        let binary = Path::new(binary).canonicalize().map_err(|error| format!("{binary}: {error}"))?;
        let mut command = Command::new(&binary);
        command.env_clear().envs(database_url.map(|url| ("INFOD_DATABASE_URL", url)));
        command.args(["serve", "--listen", "127.0.0.1:0", "--allow-private", "127.0.0.1"]).args(flags);
        Ok(Self { server: Server::start(&mut command, storage, "listening on http://")?, binary })
    }

    /// A caller with a token of its own. `claims` are flags of `infod token`.
    pub fn caller(&self, claims: &str) -> Outcome<Caller> {
        let mut command = Command::new(&self.binary);
        command.env_clear().current_dir(self.server.storage.folder()).arg("token").args(claims.split_whitespace());
        let output = command.output()?;
        if !output.status.success() {
            return Err(format!("`infod token` failed: {}", String::from_utf8_lossy(&output.stderr)).into());
        }
        Ok(Caller::new(&self.server.address, String::from_utf8(output.stdout)?.trim()))
    }

    /// Registers the source that [`Caller::publication`] posts to, and returns its owner.
    pub fn add_source(&self) -> Outcome<Caller> {
        let publisher = self.caller("--sub publisher --role publisher")?;
        publisher.put(&format!("data-sources/{SOURCE}"), json!({}))?;
        Ok(publisher)
    }
}

/// Prints the rates, in events a second, of the gateways from [`Gateway::start_with_baseline`], and their ratio.
pub fn print_against_baseline(rates: &[f64], target: u32) {
    println!("  infod: {:.0} events a second", rates[0]);
    match rates.get(1) {
        Some(baseline) => {
            println!("  the baseline: {baseline:.0} events a second");
            println!("  infod has {:.2} times its rate (target: {target} times ab0fcc2's)", rates[0] / baseline);
        }
        None => println!("  no baseline was given: set BENCH_BASELINE to an earlier release's binary"),
    }
}
