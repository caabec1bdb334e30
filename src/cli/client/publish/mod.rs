//! Publishing a stream of any size, so that each good record is published once and in order.
//!
//! A thread reads the input and splits it into rows. It hands them over a bounded channel to the publishing task, which
//! gathers them into batches and sends one request at a time.
//!
//! The gateway takes a batch whole or not at all, and its refusal names the first row at fault. That row is set aside,
//! and the rows before and after it are sent as batches of their own. Each request has an `Idempotency-Key` that is
//! made from its rows' numbers, so it can be repeated safely.

mod decoding;
mod rows;

use std::io::{BufReader, Cursor, Read};
use std::time::Duration;

use serde::Serialize;
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};

use self::decoding::Utf8Reader;
use self::rows::{BatchFrame, Row, unreadable};
pub use self::rows::{OpenedInput, RowReader};
use super::http::{ApiRequest, Client, RetryPolicy, items};
use super::problem::RowAtFault;
use crate::engine::formats::records::csv_options_for;
use crate::engine::formats::{Format, text};
use crate::model::{Content, CsvOptions, EntryName, Error, ErrorKind, Id, Result};

/// This is well under the gateway's default limit. Where the limit is lower, batches are halved until they fit.
const MAX_BATCH_BYTES: usize = 1 << 20;
/// How long a row from a pipe waits for others to share its batch.
const LINGER: Duration = Duration::from_millis(100);
const ROWS_READ_AHEAD: usize = 256;

/// A file or pipe to publish.
pub struct Input {
    pub media_type: String,
    pub reader: Box<dyn Read + Send>,
    /// Whether rows arrive at their own pace, so that a batch is sent before it is full.
    pub is_live: bool,
}

/// The totals over all inputs.
#[derive(Default, Serialize)]
pub struct PublishStats {
    /// How many events were made.
    pub published: usize,
    /// How many records of a keyed source made no event.
    pub unchanged: u64,
    /// How many records were removed because a snapshot lacked them.
    pub removed: u64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// The event's id, if there is only one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub event: Option<String>,
    /// The row up to which all have been published or refused. The caller resets it for each input.
    #[serde(skip)]
    pub last_settled_row: usize,
}

/// A row that was left out, and why.
#[derive(Serialize)]
pub struct RefusedRow {
    pub row: usize,
    pub line: usize,
    pub reason: String,
}

/// Publishes inputs through one data source.
pub struct Publisher<'a> {
    pub client: &'a Client,
    pub source: &'a EntryName,
    pub parameters: Vec<(&'static str, String)>,
    /// The most rows in a batch, or `None` to send each input as one request.
    pub batch_rows: Option<usize>,
    /// The source's `charset`. With its `csv`, it lets files be split as the gateway would read them.
    pub charset: Option<String>,
    pub csv: CsvOptions,
    pub retry: RetryPolicy<'a>,
    pub stats: PublishStats,
}

/// What the reading thread hands to the publishing task.
enum Chunk {
    /// An input that is sent as it is.
    Whole(Content),
    /// The format of the rows that follow.
    Format(BatchFormat),
    Row(Row),
}

/// How rows are made into a request's body.
#[derive(Default)]
struct BatchFormat {
    media_type: String,
    frame: BatchFrame,
}

/// Consecutive rows that are still to be settled.
struct Run<'a> {
    rows: &'a [Row],
    /// Why its one row is refused, if that is known already.
    refusal: Option<String>,
}

impl<'a> Run<'a> {
    /// Splits rows in two. The second half comes first, so that a stack gives the first half back first.
    fn halves(rows: &'a [Row]) -> [Self; 2] {
        let (front, back) = rows.split_at(rows.len() / 2);
        [back, front].map(|rows| Self { rows, refusal: None })
    }
}

struct SplitOptions {
    in_rows: bool,
    charset: Option<String>,
    csv: CsvOptions,
}

/// Reads an input, and sends its chunks until `send` returns false. It blocks, so it needs a thread of its own.
fn split_input(
    Input { media_type, mut reader, .. }: Input,
    options: SplitOptions,
    send: impl Fn(Chunk) -> bool,
) -> Result<()> {
    let format = Format::of(&media_type)?;
    let mut start = Vec::new();
    if !options.in_rows || !matches!(format, Format::Csv | Format::Json | Format::JsonLines | Format::GeoJson) {
        reader.read_to_end(&mut start).map_err(unreadable)?;
        send(Chunk::Whole(Content::new(media_type, start)));
        return Ok(());
    }
    // Read enough for a byte order mark. Then read once more, so that a table's title is seen together with its header.
    reader.by_ref().take(3).read_to_end(&mut start).map_err(unreadable)?;
    let mut more = vec![0; 60 << 10];
    let count = reader.read(&mut more).map_err(unreadable)?;
    start.extend(&more[..count]);
    let start = text::with_source_charset(Content::new(&media_type, start), options.charset.as_deref())?;
    let encoding = text::detect_encoding(&start)?.encoding;
    let input = Utf8Reader::new(BufReader::with_capacity(64 << 10, Cursor::new(start.bytes).chain(reader)), encoding);
    let csv = csv_options_for(&media_type, options.csv);
    let media_type = text::with_charset(&media_type, "utf-8");
    match RowReader::open(input, format, csv)? {
        OpenedInput::Whole(bytes) => drop(send(Chunk::Whole(Content::new(media_type, bytes)))),
        OpenedInput::Rows(mut rows) => {
            send(Chunk::Format(BatchFormat { media_type, frame: rows.frame.clone() }));
            while rows.next_row()?.is_some_and(|row| send(Chunk::Row(row))) {}
        }
    }
    Ok(())
}

/// Fails if the first batch suggests that a title was taken for the CSV header.
///
/// The table's rows would otherwise all be refused, and the rest of the title be published.
fn check_header(rows: &[Row]) -> Result<()> {
    let too_wide = rows.iter().filter(|row| row.is_too_wide).count();
    if rows.first().is_some_and(|first| first.number == 1) && too_wide > (rows.len() / 2).max(1) {
        return Err(Error::invalid(
            "most rows have more cells than the header has names; leave an empty row below a title",
        ));
    }
    Ok(())
}

impl Publisher<'_> {
    /// Publishes one input. The idempotency keys of its requests start with `key`.
    ///
    /// `on_refusal` is called for each row that is left out, and can stop the publishing by returning an error.
    pub async fn publish(
        &mut self,
        input: Input,
        key: &str,
        mut on_refusal: impl FnMut(RefusedRow) -> Result<()>,
    ) -> Result<()> {
        let is_live = input.is_live;
        let options = SplitOptions { in_rows: self.batch_rows.is_some(), charset: self.charset.clone(), csv: self.csv };
        let (sender, mut chunks) = mpsc::channel(ROWS_READ_AHEAD);
        let reader_thread =
            std::thread::spawn(move || split_input(input, options, |chunk| sender.blocking_send(chunk).is_ok()));
        let mut format = BatchFormat::default();
        let mut rows = Vec::new();
        let mut bytes = 0;
        let mut deadline = None;
        loop {
            let next = match deadline {
                Some(deadline) => timeout_at(deadline, chunks.recv()).await.ok(),
                None => Some(chunks.recv().await),
            };
            let is_last = matches!(next, Some(None));
            match next.flatten() {
                Some(Chunk::Whole(content)) => self.send(content, key.to_owned()).await?,
                Some(Chunk::Format(new)) => {
                    format = new;
                    continue;
                }
                Some(Chunk::Row(row)) => {
                    bytes += row.bytes.as_ref().map_or(0, Vec::len);
                    rows.push(row);
                    deadline = deadline.or_else(|| is_live.then(|| Instant::now() + LINGER));
                    if bytes < MAX_BATCH_BYTES && Some(rows.len()) < self.batch_rows {
                        continue;
                    }
                }
                None => {}
            }
            self.send_rows(&std::mem::take(&mut rows), &format, key, &mut on_refusal).await?;
            bytes = 0;
            deadline = None;
            if is_last {
                return reader_thread.join().unwrap_or_else(|_| Err(Error::internal("the reader panicked")));
            }
        }
    }

    /// Publishes or refuses each row, in order.
    async fn send_rows(
        &mut self,
        rows: &[Row],
        BatchFormat { media_type, frame }: &BatchFormat,
        key: &str,
        on_refusal: &mut impl FnMut(RefusedRow) -> Result<()>,
    ) -> Result<()> {
        check_header(rows)?;
        // A stack with the next run on top. A row that is known to be bad is a run of its own.
        let runs = rows.chunk_by(|one, next| one.bytes.is_ok() && next.bytes.is_ok()).rev();
        let mut parts: Vec<_> =
            runs.map(|run| Run { rows: run, refusal: run[0].bytes.as_ref().err().map(Error::to_string) }).collect();
        while let Some(Run { rows: part, refusal }) = parts.pop() {
            let (Some(first), Some(last)) = (part.first(), part.last()) else { continue };
            if let Some(reason) = refusal {
                self.stats.last_settled_row = last.number;
                on_refusal(RefusedRow { row: first.number, line: first.line, reason })?;
                continue;
            }
            let body = Content::new(media_type, frame.wrap(part.iter().flat_map(|row| row.bytes.as_deref())));
            let Err(error) = self.send(body, format!("{key}:{}-{}", first.number, last.number)).await else {
                self.stats.last_settled_row = last.number;
                continue;
            };
            match RowAtFault::of(&error).filter(|fault| fault.index < part.len()) {
                _ if error.kind == ErrorKind::OverLimit && part.len() > 1 => parts.extend(Run::halves(part)),
                Some(RowAtFault { index, reason }) => {
                    // The rest goes in halves, so that a file of bad rows is not sent again whole for each of them.
                    parts.extend(Run::halves(&part[index + 1..]));
                    parts.push(Run { rows: &part[index..=index], refusal: Some(reason.to_owned()) });
                    parts.push(Run { rows: &part[..index], refusal: None });
                }
                None if error.kind == ErrorKind::OverLimit => {
                    parts.push(Run { rows: part, refusal: Some(error.detail) })
                }
                None => return Err(error),
            }
        }
        Ok(())
    }

    /// Sends one request, and adds its answer to the totals.
    async fn send(&mut self, body: Content, key: String) -> Result<()> {
        let request = ApiRequest::post(format!("{}/events", self.source.path()), body);
        let request = request.query(self.parameters.iter().cloned()).header("idempotency-key", key);
        let answer = self.client.json_with_retries(&request, self.retry).await?;
        let stats = &mut self.stats;
        let ids = items(&answer["ids"]);
        stats.published += ids.len();
        stats.unchanged += answer["unchanged"].as_u64().unwrap_or(0);
        stats.removed += answer["removed"].as_u64().unwrap_or(0);
        for warning in items(&answer["warnings"]).iter().filter_map(|it| it.as_str()) {
            if !stats.warnings.iter().any(|known| known == warning) {
                stats.warnings.push(warning.to_owned());
            }
        }
        let id = ids.first().and_then(|id| id.as_str()).map(str::to_owned);
        stats.event = id.or(stats.event.take()).filter(|_| stats.published == 1);
        Ok(())
    }
}

/// Makes the multipart body of an information object. `name` is the name of the payload's file.
pub fn information_object(metadata: &Content, payload: &Content, name: &str) -> Content {
    let boundary = Id::generate();
    let name = name.replace(|c: char| c.is_control() || "\"\\".contains(c), "_");
    let head = |disposition: &str, part: &Content| {
        let media_type = &part.media_type;
        format!("--{boundary}\r\nContent-Disposition: form-data; {disposition}\r\nContent-Type: {media_type}\r\n\r\n")
    };
    let first = head("name=\"metadata\"", metadata);
    let second = head(&format!("name=\"payload\"; filename=\"{name}\""), payload);
    let end = format!("\r\n--{boundary}--\r\n");
    let parts = [first.as_bytes(), &metadata.bytes, b"\r\n", second.as_bytes(), &payload.bytes, end.as_bytes()];
    Content::new(format!("multipart/form-data; boundary={boundary}"), parts.concat())
}
