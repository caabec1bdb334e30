//! Where the gateway's log goes, and in what format.

use std::io::{self, IsTerminal};

use clap::{Args, ValueEnum};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::json_log::JsonLines;
use crate::model::{Error, Result};

#[derive(Args)]
pub struct LogOptions {
    /// The form of the lines on standard error [default: text on a terminal, else json]
    #[arg(long, env = "INFOD_LOG_FORMAT", value_name = "FORMAT")]
    log_format: Option<LogFormat>,

    /// off, error, warn, info or debug
    #[arg(long, env = "INFOD_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    log_level: LevelFilter,
}

#[derive(Clone, Copy, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

impl LogOptions {
    /// Sets up the process's logging. It can be called only once.
    pub fn install(&self) -> Result<()> {
        // Libraries log too much below warnings, and some of it holds headers and SQL parameters.
        let filter =
            Targets::new().with_default(self.log_level.min(LevelFilter::WARN)).with_target("infod", self.log_level);
        let is_terminal = io::stderr().is_terminal();
        let lines = tracing_subscriber::fmt::layer()
            .with_writer(io::stderr)
            .with_target(false)
            .with_ansi(is_terminal)
            .log_internal_errors(false);
        let lines = match self.log_format.unwrap_or(if is_terminal { LogFormat::Text } else { LogFormat::Json }) {
            LogFormat::Text => lines.boxed(),
            LogFormat::Json => lines.fmt_fields(JsonLines).event_format(JsonLines).boxed(),
        };
        tracing_subscriber::registry().with(lines).with(filter).try_init().map_err(Error::internal)
    }
}
