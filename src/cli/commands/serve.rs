//! `infod serve`: running a gateway.

use std::io::{self, Write};

use clap::Args;

use crate::cli::config_file::ConfigFile;
use crate::cli::logs::LogOptions;
use crate::cli::signals::stop_signal;
use crate::model::{Error, Result};
use crate::server::{Gateway, Options};

#[derive(Args)]
pub struct Serve {
    #[command(flatten)]
    config: ConfigFile,
    #[command(flatten)]
    options: Options,
    #[command(flatten, next_help_heading = "Logs")]
    logs: LogOptions,
}

impl Serve {
    /// Sets up logging, which has to come before the runtime starts.
    pub fn install_logs(&self) -> Result<()> {
        self.logs.install()
    }

    /// Runs a gateway until a signal stops it.
    pub async fn run(self) -> Result<()> {
        let options = self.options;
        let key = match options.identity.jwt_secret {
            Some(_) => "--jwt-secret KEY".to_owned(),
            None => format!("--data-dir {}", shell_quote(&options.identity.data_dir.to_string_lossy())),
        };
        // The first process of a container ignores the signals that it does not catch, so they are caught from the start.
        let mut stop = std::pin::pin!(stop_signal().map_err(Error::internal)?);
        let gateway = tokio::select! {
            () = &mut stop => return Ok(()),
            opened = tokio::spawn(Gateway::open(options)) => opened.map_err(Error::internal)??,
        };
        let program = std::env::args_os().next().map_or("infod".into(), |path| shell_quote(&path.to_string_lossy()));
        let _ = writeln!(
            io::stdout(),
            "infod is listening on {0}\n  Console:  {1}/console\n  API docs: {1}/docs\n  A token:  {program} token --sub admin --role admin {key}",
            gateway.address,
            gateway.public_url
        );
        gateway.serve(stop).await;
        Ok(())
    }
}

/// Quotes a word for a POSIX shell, if it needs that.
fn shell_quote(word: &str) -> String {
    let is_plain = word.chars().all(|c| c.is_alphanumeric() || "/._-:".contains(c));
    if is_plain { word.to_owned() } else { format!("'{}'", word.replace('\'', "'\\''")) }
}
