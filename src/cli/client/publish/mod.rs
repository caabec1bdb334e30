//! Publishing a stream of any size, so that each good record goes through once and in order.
//!
//! A batch is all or nothing at the gateway, whose refusal names the first row at fault. That row is set aside, and the
//! rows before and after it are sent as batches of their own. Each request has an `Idempotency-Key`, so it can be repeated.

mod decoding;
mod rows;

use std::io::{BufReader, Cursor, Read};
use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;
use serde::Serialize;
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};

use self::decoding::Decoding;
use self::rows::{Frame, Row, unreadable};
pub use self::rows::{OpenedInput, RowReader};
use super::{ApiRequest, Client, Name, Patience, items};
use crate::engine::formats::records::csv_options_for;
use crate::engine::formats::{Format, text};
use crate::model::{Content, CsvOptions, Error, ErrorKind, Id, Result};

/// Well under the usual limit. Where that is lower, batches are halved until they fit.
const BATCH_BYTES: usize = 1 << 20;
/// How long a row from a pipe waits for others.
const LINGER: Duration = Duration::from_millis(100);
const ROWS_READ_AHEAD: usize = 256;

pub struct Input {
    pub media_type: String,
    pub reader: Box<dyn Read + Send>,
    /// Its rows come when they come, so a batch does not wait to be full.
    pub is_live: bool,
}

#[derive(Default, Serialize)]
pub struct Tally {
    /// Events that were made.
    pub published: usize,
    /// Records of a keyed source that made none.
    pub unchanged: u64,
    /// Records that a snapshot lacked.
    pub removed: u64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// The event's id, if there is only one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub event: Option<String>,
    /// The row up to which all are published or refused. The caller resets it for each input.
    #[serde(skip)]
    pub settled: usize,
}

#[derive(Serialize)]
pub struct Refusal {
    pub row: usize,
    pub line: usize,
    pub reason: String,
}

pub struct Publisher<'a> {
    pub client: &'a Client,
    pub source: &'a Name,
    pub parameters: Vec<(&'static str, String)>,
    /// The rows of a batch, or `None` to send each input as one request.
    pub batch_rows: Option<usize>,
    /// This and the next are the source's, as its files must be cut as the gateway would read them.
    pub charset: Option<String>,
    pub csv: CsvOptions,
    pub patience: Patience<'a>,
    pub tally: Tally,
}

enum Piece {
    Whole(Content),
    /// What the rows that follow are sent as.
    Frame(String, Frame),
    Row(Row),
}

struct Cutting {
    in_rows: bool,
    charset: Option<String>,
    csv: CsvOptions,
}

/// Runs on a thread of its own, as a pipe may keep it waiting.
fn cut(Input { media_type, mut reader, .. }: Input, cutting: Cutting, send: impl Fn(Piece) -> bool) -> Result<()> {
    let format = Format::of(&media_type)?;
    let mut start = Vec::new();
    if !cutting.in_rows || !matches!(format, Format::Csv | Format::Json | Format::JsonLines | Format::GeoJson) {
        reader.read_to_end(&mut start).map_err(unreadable)?;
        send(Piece::Whole(Content::new(media_type, start)));
        return Ok(());
    }
    // Enough for a byte order mark, and one more read, so that the first look shows a table's title together with its header.
    reader.by_ref().take(3).read_to_end(&mut start).map_err(unreadable)?;
    let mut more = vec![0; 60 << 10];
    let count = reader.read(&mut more).map_err(unreadable)?;
    start.extend(&more[..count]);
    let start = text::with_source_charset(Content::new(&media_type, start), cutting.charset.as_deref())?;
    let (encoding, _) = text::encoding_of(&start)?;
    let input = Decoding::new(BufReader::with_capacity(64 << 10, Cursor::new(start.bytes).chain(reader)), encoding);
    let csv = csv_options_for(&media_type, cutting.csv);
    let media_type = text::with_charset(&media_type, "utf-8");
    match RowReader::open(input, format, csv)? {
        OpenedInput::Whole(bytes) => drop(send(Piece::Whole(Content::new(media_type, bytes)))),
        OpenedInput::Rows(mut rows) => {
            send(Piece::Frame(media_type, rows.frame.clone()));
            while rows.next_row()?.is_some_and(|row| send(Piece::Row(row))) {}
        }
    }
    Ok(())
}

/// The index of the row that a refusal names, and what it says of it.
fn row_at_fault(error: &Error) -> Option<(usize, &str)> {
    static PLACE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?s)\Arow (\d+)(?: \(line \d+\))?: (.*)").expect("a valid pattern"));
    let (_, [number, reason]) = PLACE.captures(&error.detail)?.extract();
    Some((number.parse::<usize>().ok()?.checked_sub(1)?, reason))
}

/// Under a title that is taken for the header, the table's rows would be refused, and the rest of the title published.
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
    /// Requests' keys start with `key`. `refused` is told of each row that is left out, and may end it all by failing.
    pub async fn publish(
        &mut self,
        input: Input,
        key: &str,
        mut refused: impl FnMut(Refusal) -> Result<()>,
    ) -> Result<()> {
        let is_live = input.is_live;
        let cutting = Cutting { in_rows: self.batch_rows.is_some(), charset: self.charset.clone(), csv: self.csv };
        let (sender, mut pieces) = mpsc::channel(ROWS_READ_AHEAD);
        let cutter = std::thread::spawn(move || cut(input, cutting, |piece| sender.blocking_send(piece).is_ok()));
        let mut form = <(String, Frame)>::default();
        let mut rows = Vec::new();
        let mut bytes = 0;
        let mut due = None;
        loop {
            let next = match due {
                Some(due) => timeout_at(due, pieces.recv()).await.ok(),
                None => Some(pieces.recv().await),
            };
            let is_last = matches!(next, Some(None));
            match next.flatten() {
                Some(Piece::Whole(content)) => self.send(content, key.to_owned()).await?,
                Some(Piece::Frame(media_type, frame)) => {
                    form = (media_type, frame);
                    continue;
                }
                Some(Piece::Row(row)) => {
                    bytes += row.bytes.as_ref().map_or(0, Vec::len);
                    rows.push(row);
                    due = due.or_else(|| is_live.then(|| Instant::now() + LINGER));
                    if bytes < BATCH_BYTES && Some(rows.len()) < self.batch_rows {
                        continue;
                    }
                }
                None => {}
            }
            self.settle(&std::mem::take(&mut rows), &form, key, &mut refused).await?;
            (bytes, due) = (0, None);
            if is_last {
                return cutter.join().unwrap_or_else(|_| Err(Error::internal("the reader panicked")));
            }
        }
    }

    /// Publishes or refuses each row, in their order.
    async fn settle(
        &mut self,
        rows: &[Row],
        (media_type, frame): &(String, Frame),
        key: &str,
        refused: &mut impl FnMut(Refusal) -> Result<()>,
    ) -> Result<()> {
        check_header(rows)?;
        // The next part is on top, with why it is refused if that is known.
        let runs = rows.chunk_by(|one, next| one.bytes.is_ok() && next.bytes.is_ok()).rev();
        let mut parts: Vec<_> = runs.map(|run| (run, run[0].bytes.as_ref().err().map(Error::to_string))).collect();
        while let Some((part, reason)) = parts.pop() {
            let (Some(first), Some(last)) = (part.first(), part.last()) else { continue };
            if let Some(reason) = reason {
                self.tally.settled = last.number;
                refused(Refusal { row: first.number, line: first.line, reason })?;
                continue;
            }
            let body = Content::new(media_type, frame.wrap(part.iter().flat_map(|row| row.bytes.as_deref())));
            let Err(error) = self.send(body, format!("{key}:{}-{}", first.number, last.number)).await else {
                self.tally.settled = last.number;
                continue;
            };
            // The rest goes in halves, so that a file of bad rows is not sent again for each.
            let halves = |part| {
                let (front, back) = <[Row]>::split_at(part, <[Row]>::len(part) / 2);
                [(back, None), (front, None)]
            };
            match row_at_fault(&error).filter(|(index, _)| *index < part.len()) {
                _ if error.kind == ErrorKind::OverLimit && part.len() > 1 => parts.extend(halves(part)),
                Some((index, reason)) => {
                    parts.extend(halves(&part[index + 1..]));
                    parts.extend([(&part[index..=index], Some(reason.to_owned())), (&part[..index], None)]);
                }
                None if error.kind == ErrorKind::OverLimit => parts.push((part, Some(error.detail))),
                None => return Err(error),
            }
        }
        Ok(())
    }

    async fn send(&mut self, body: Content, key: String) -> Result<()> {
        let call = ApiRequest::post(format!("{}/events", self.source.path()), body);
        let call = call.query(self.parameters.iter().cloned()).header("idempotency-key", key);
        let answer = self.client.insist(&call, self.patience).await?;
        let tally = &mut self.tally;
        let ids = items(&answer["ids"]);
        tally.published += ids.len();
        tally.unchanged += answer["unchanged"].as_u64().unwrap_or(0);
        tally.removed += answer["removed"].as_u64().unwrap_or(0);
        for warning in items(&answer["warnings"]).iter().filter_map(|it| it.as_str()) {
            if !tally.warnings.iter().any(|known| known == warning) {
                tally.warnings.push(warning.to_owned());
            }
        }
        let id = ids.first().and_then(|id| id.as_str()).map(str::to_owned);
        tally.event = id.or(tally.event.take()).filter(|_| tally.published == 1);
        Ok(())
    }
}

/// The body of an information object. `name` is that of the payload's file.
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
