//! `infod publish`: files and pipes, with their progress and the rows that are refused.

use std::fs::File;
use std::io::{self, Cursor, IsTerminal};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::{Value, json};

use crate::cli::arguments::{Charset, Parameters, display_path, media_type, type_of_file};
use crate::cli::client::publish::{Input, PublishStats, Publisher, RefusedRow, information_object};
use crate::cli::client::{Client, RetryPolicy, read_content};
use crate::cli::output::{Exit, Output, count, escape_line, note};
use crate::cli::signals::stop_signal;
use crate::engine::formats::text;
use crate::model::{Content, EntryName, Error, ErrorKind, Id, Kind, Result};

#[derive(Args)]
pub struct Publish {
    /// One of your data sources
    #[arg(value_name = "SOURCE")]
    source: String,
    /// Events, or - for standard input [default: -]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The event itself, in JSON unless --type says otherwise
    #[arg(short, long, value_name = "TEXT", conflicts_with = "files")]
    data: Option<String>,
    /// A media type, or an ending such as csv [default: by the file's name]
    #[arg(short = 't', long = "type", alias = "content-type", value_name = "TYPE", value_parser = media_type)]
    media_type: Option<String>,
    #[command(flatten)]
    charset: Charset,
    /// Make an information object: this file is its payload, and the event its metadata
    #[arg(long, value_name = "FILE")]
    payload: Option<PathBuf>,
    /// The media type of --payload [default: by its name, else application/octet-stream]
    #[arg(long, value_name = "TYPE", value_parser = media_type, requires = "payload")]
    payload_type: Option<String>,
    /// The file is all that the keyed source now holds; it goes as one request
    #[arg(long)]
    snapshot: bool,
    /// Send each file as one request, so that a bad row refuses all of it
    #[arg(long)]
    atomic: bool,
    /// The most rows in a request
    #[arg(long, value_name = "N", default_value = "1000", conflicts_with_all = ["snapshot", "atomic"])]
    batch_size: NonZeroUsize,
    /// Stop when more rows than this have been refused
    #[arg(long, value_name = "N", default_value_t = 1000)]
    max_refused: usize,
    /// Run again with the same key and the same input, it publishes only what it has not yet. Mended rows need a file of their own
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<String>,
    /// How often a request is sent again when the gateway is busy or out of reach
    #[arg(long, value_name = "N", default_value_t = 8)]
    retries: u32,
    #[command(flatten)]
    parameters: Parameters,
}

/// Makes a progress bar, which draws only on a terminal.
fn progress_bar() -> Result<ProgressBar> {
    let style = ProgressStyle::with_template("{msg} [{wide_bar}] {bytes}/{total_bytes}, {eta} left");
    Ok(ProgressBar::no_length().with_style(style.map_err(Error::internal)?.progress_chars("=> ")))
}

impl Publish {
    /// Lists the inputs with their media types, so that a missing file or type is found before anything is sent.
    fn inputs(&self) -> Result<Vec<(PathBuf, String)>> {
        if self.data.is_some() {
            return Ok(vec![("--data".into(), self.media_type.clone().unwrap_or("application/json".to_owned()))]);
        }
        if self.files.is_empty() && io::stdin().is_terminal() {
            return Err(Error::usage("give files or --data, or - to type the events"));
        }
        if self.files.len() > 1 && (self.snapshot || self.payload.is_some()) {
            return Err(Error::usage("--snapshot and --payload take one file, as each is one request"));
        }
        let files = if self.files.is_empty() { vec!["-".into()] } else { self.files.clone() };
        let typed = |path: PathBuf| {
            if path != Path::new("-") {
                path.metadata().map_err(|error| Error::invalid(format!("cannot read {}: {error}", path.display())))?;
            }
            type_of_file(&path, self.media_type.as_ref()).map(|media_type| (path, media_type))
        };
        files.into_iter().map(typed).collect()
    }

    fn open(&self, path: &Path, media_type: String, source: &Value, bar: &ProgressBar) -> Result<Input> {
        // An argument is in UTF-8, whatever the source's files are in.
        let charset =
            if self.data.is_some() { source["charset"].as_str().and(Some("utf-8")) } else { self.charset.name() };
        let media_type = text::with_default_charset(Content::new(media_type, ""), charset).media_type;
        let in_memory =
            |Content { media_type, bytes }| Input { media_type, reader: Box::new(Cursor::new(bytes)), is_live: false };
        if self.data.is_some() || self.payload.is_some() {
            let bytes =
                self.data.clone().map_or_else(|| read_content(path).map(|it| it.bytes), |text| Ok(text.into()))?;
            let event = Content { media_type, bytes };
            let Some(file) = &self.payload else { return Ok(in_memory(event)) };
            let mut payload = read_content(file)?;
            payload.media_type = self.payload_type.clone().unwrap_or(payload.media_type);
            return Ok(in_memory(information_object(
                &event,
                &payload,
                &file.file_name().unwrap_or_default().to_string_lossy(),
            )));
        }
        // With an idempotency key, each run must make the same batches, whenever the rows arrive.
        let may_send_early = self.idempotency_key.is_none();
        if path == "-" {
            return Ok(Input { media_type, reader: Box::new(io::stdin()), is_live: may_send_early });
        }
        let opened = File::open(path).and_then(|file| Ok((file.metadata()?, file)));
        let (metadata, file) = opened.map_err(Error::invalid)?;
        bar.reset();
        bar.set_length(metadata.len());
        bar.set_message(escape_line(&display_path(path)).into_owned());
        Ok(Input { media_type, reader: Box::new(bar.wrap_read(file)), is_live: may_send_early && !metadata.is_file() })
    }

    pub async fn run(&self, client: &Client, out: &Output) -> Result<Exit> {
        let source = EntryName::new(Kind::Source, &self.source)?;
        let inputs = self.inputs()?;
        // Fetching the source makes a wrong address fail at once, where publishing would retry. It also finds a wrong
        // source when there are no rows.
        let settings = match client.find(&source.path()).await {
            Ok(Some(answer)) => answer.json()?,
            Ok(None) => return Err(source.not_found()),
            // The owner may have labelled the source above their own claims, and can still publish through it.
            Err(error) if error.kind != ErrorKind::Forbidden => return Err(error),
            Err(_) => Value::Null,
        };
        let bar = if self.files.iter().any(|path| path.is_file()) { progress_bar()? } else { ProgressBar::hidden() };
        let on_retry = |error: &Error, pause: Duration| {
            bar.suspend(|| note(format_args!("{error}; trying again in {:.1} s", pause.as_secs_f32())));
        };
        let mut parameters = self.parameters.pairs();
        parameters.extend(self.snapshot.then(|| ("snapshot", "true".to_owned())));
        let mut publisher = Publisher {
            client,
            source: &source,
            parameters,
            batch_rows: (!self.snapshot && !self.atomic).then_some(self.batch_size.get()),
            charset: settings["charset"].as_str().map(str::to_owned),
            csv: serde_json::from_value(settings["csv"].clone()).unwrap_or_default(),
            retry: RetryPolicy { max_retries: self.retries, on_retry: &on_retry },
            stats: PublishStats::default(),
        };
        let key = self.idempotency_key.clone().unwrap_or_else(|| Id::generate().to_string());
        let mut refused = Vec::new();
        let mut outcome = Ok(());
        let mut stop = std::pin::pin!(stop_signal().map_err(Error::internal)?);
        for (index, (path, media_type)) in inputs.into_iter().enumerate() {
            let file = display_path(&path);
            let key = if index == 0 { key.clone() } else { format!("{key}/{index}") };
            let on_refusal = |RefusedRow { row, line, reason }| {
                if !out.wants_json {
                    bar.suspend(|| note(format_args!("{file}:{line}: row {row} is refused: {reason}")));
                }
                refused.push(json!({"file": file, "row": row, "line": line, "reason": reason}));
                match refused.len() > self.max_refused {
                    true => Err(Error::invalid(format!(
                        "more than {} refused (--max-refused)",
                        count(self.max_refused, "row")
                    ))),
                    false => Ok(()),
                }
            };
            publisher.stats.last_settled_row = 0;
            outcome = tokio::select! {
                outcome = async { publisher.publish(self.open(&path, media_type, &settings, &bar)?, &key, on_refusal).await } => outcome,
                () = &mut stop => Err(Error::invalid("interrupted; the request that was under way may have arrived")),
            };
            if let Err(error) = outcome {
                outcome = Err(match publisher.stats.last_settled_row {
                    0 => error.within(&file),
                    row => error.within(format_args!("{file}: stopped after row {row}")),
                });
                break;
            }
        }
        bar.finish_and_clear();
        let exit = if refused.is_empty() { Exit::Success } else { Exit::RowsRefused };
        if outcome.is_ok() || out.wants_json || publisher.stats.published > 0 {
            print_summary(&publisher.stats, refused, out)?;
        }
        outcome.map(|()| exit)
    }
}

fn print_summary(stats: &PublishStats, refused: Vec<Value>, out: &Output) -> Result<()> {
    if out.wants_json {
        let mut summary = json!(stats);
        summary["refused"] = refused.into();
        return out.json(&summary);
    }
    stats.warnings.iter().for_each(note);
    let what = stats.event.as_ref().map_or_else(|| count(stats.published, "event"), |id| format!("event {id}"));
    let others = [(stats.unchanged, "unchanged"), (stats.removed, "removed"), (refused.len() as u64, "refused")];
    let others =
        others.iter().filter(|(number, _)| *number > 0).map(|(number, outcome)| format!(", {number} {outcome}"));
    out.line(format_args!("{what} published{}", others.collect::<String>()))
}
