//! Splitting a stream of CSV or JSON into its records, without holding more than one and without changing any.
//!
//! The reader does not parse values. It tracks only quotes and brackets, to find where each record ends, and keeps the
//! record's bytes. A [`BatchFrame`] then wraps any run of records in a CSV header or in brackets, which makes a valid
//! body.

use std::io::{self, BufRead, Chain, Cursor, Read};

use crate::engine::formats::Format;
use crate::engine::formats::records::{CsvByte, CsvLayout, QuoteState};
use crate::engine::json::{self, NestingTracker};
use crate::model::{CsvOptions, Error, Result};

/// A longer row surely has a quote or a bracket that was left open.
const MAX_ROW_BYTES: usize = 64 << 20;

/// One record of the input.
pub struct Row {
    /// Its number among the records, from 1.
    pub number: usize,
    /// The line on which it starts.
    pub line: usize,
    /// Its text, or the error for which the gateway would refuse any batch that held it.
    pub bytes: Result<Vec<u8>>,
    /// Whether it has more values than the CSV header has columns.
    pub is_too_wide: bool,
}

/// A row as it is read, before it is numbered and validated.
struct RawRow {
    line: usize,
    bytes: Vec<u8>,
    /// How many cells of a CSV row are not blank. It is 0 for JSON.
    filled_cells: usize,
}

/// What goes before, between and after rows to make a request's body of them.
#[derive(Clone, Default)]
pub struct BatchFrame {
    head: Vec<u8>,
    separator: &'static [u8],
    tail: &'static [u8],
}

/// How the records of the input are delimited.
#[derive(Clone, Copy, PartialEq)]
enum Layout {
    Csv {
        delimiter: u8,
        columns: usize,
    },
    /// One JSON value on each line.
    Lines,
    /// JSON values one after the other, each on several lines.
    Values,
    /// The items of a JSON array.
    Array,
    /// The `features` of a GeoJSON collection.
    Features,
}

/// What an input turns out to be.
pub enum OpenedInput<R> {
    Rows(RowReader<R>),
    /// A single event, which is not split.
    Whole(Vec<u8>),
}

/// Reads the rows of one input, in order.
pub struct RowReader<R> {
    pub frame: BatchFrame,
    /// The bytes that were read ahead to find a table's header, followed by the rest.
    input: Chain<Cursor<Vec<u8>>, R>,
    layout: Layout,
    number: usize,
    line: usize,
    previous_byte: u8,
}

/// Converts an I/O error. One that wraps an [`Error`], such as a wrong encoding, is unwrapped.
pub fn unreadable(error: io::Error) -> Error {
    error.downcast().unwrap_or_else(|error| Error::invalid(format!("it cannot be read: {error}")))
}

/// Reads into `start` until it has at least a header and a row, or the input ends. Returns the length of its complete
/// rows.
fn read_first_rows(input: &mut impl BufRead, start: &mut Vec<u8>) -> Result<usize> {
    let is_line_end = |byte: &u8| b"\r\n".contains(byte);
    loop {
        let more = input.fill_buf().map_err(unreadable)?;
        let count = more.len();
        start.extend(more);
        input.consume(count);
        let whole = &start[..start.iter().rposition(is_line_end).unwrap_or(0)];
        if count == 0 || start.len() > MAX_ROW_BYTES {
            return Ok(start.len());
        } else if whole.split(is_line_end).filter(|line| !line.is_empty()).nth(1).is_some() {
            return Ok(whole.len());
        }
    }
}

/// Drops the "line 1, column 5: " that starts a JSON error, as it counts from the start of the row and not of the file.
fn without_position(error: Error) -> Error {
    Error::new(error.kind, error.detail.split_once(": ").map_or("", |(_, cause)| cause))
}

impl BatchFrame {
    /// Makes a request's body of some rows.
    pub fn wrap<'a>(&self, rows: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
        [&self.head[..], &rows.collect::<Vec<_>>().join(self.separator), self.tail].concat()
    }
}

impl<R: BufRead> RowReader<R> {
    /// Reads as much as it takes to find the layout. `input` must be UTF-8 without a byte order mark.
    pub fn open(mut input: R, format: Format, csv: CsvOptions) -> Result<OpenedInput<R>> {
        let mut ahead = Vec::new();
        let length = (format == Format::Csv).then(|| read_first_rows(&mut input, &mut ahead)).transpose()?;
        let csv_layout = length.map(|length| CsvLayout::detect(&ahead[..length], csv)).transpose()?;
        let frame = BatchFrame { separator: b"\n", ..BatchFrame::default() };
        let input = Cursor::new(ahead).chain(input);
        let mut rows = Self { frame, input, layout: Layout::Lines, number: 0, line: 1, previous_byte: 0 };
        let mut start = Vec::new();
        if let Some(csv_layout) = csv_layout {
            return rows.read_header(csv_layout, csv).map(|()| OpenedInput::Rows(rows));
        }
        rows.skip_space(&mut start)?;
        match format {
            Format::JsonLines => {
                let ahead = rows.input.fill_buf().map_err(unreadable)?;
                if ahead.starts_with(b"{\n") || ahead.starts_with(b"{\r") {
                    rows.layout = Layout::Values;
                }
            }
            Format::Json if rows.peek()? == Some(b'[') => {
                rows.take(&mut start)?;
                rows.layout = Layout::Array;
                rows.frame = BatchFrame { head: b"[".into(), separator: b",", tail: b"]" };
            }
            Format::GeoJson if rows.seek_features(&mut start)? => {
                let head = br#"{"type":"FeatureCollection","features":["#.into();
                rows.layout = Layout::Features;
                rows.frame = BatchFrame { head, separator: b",", tail: b"]}" };
            }
            _ => return rows.input.read_to_end(&mut start).map(|_| OpenedInput::Whole(start)).map_err(unreadable),
        }
        Ok(OpenedInput::Rows(rows))
    }

    fn peek(&mut self) -> Result<Option<u8>> {
        Ok(self.input.fill_buf().map_err(unreadable)?.first().copied())
    }

    /// Moves the next byte to `row`, and counts lines.
    fn take(&mut self, row: &mut Vec<u8>) -> Result<Option<u8>> {
        let Some(byte) = self.peek()? else { return Ok(None) };
        if row.len() >= MAX_ROW_BYTES {
            return Err(self.syntax_error("a record is larger than 64 MiB; is a quote or a bracket left open?"));
        }
        self.input.consume(1);
        self.line += usize::from(byte == b'\r' || (byte == b'\n' && self.previous_byte != b'\r'));
        self.previous_byte = byte;
        row.push(byte);
        Ok(Some(byte))
    }

    fn syntax_error(&self, problem: &str) -> Error {
        Error::unreadable(format!("line {}: {problem}", self.line))
    }

    fn skip_space(&mut self, skipped: &mut Vec<u8>) -> Result<()> {
        while self.peek()?.is_some_and(|byte| byte.is_ascii_whitespace()) {
            self.take(skipped)?;
        }
        Ok(())
    }

    /// Reads up to the first feature. If the input is not a collection, it reads all of it and returns false.
    fn seek_features(&mut self, read: &mut Vec<u8>) -> Result<bool> {
        let mut nesting = NestingTracker::default();
        while let Some(byte) = self.take(read)? {
            if byte == b'[' && nesting.depth == 1 && !nesting.in_string {
                let key = read[..read.len() - 1].trim_ascii_end().strip_suffix(b":");
                if key.is_some_and(|key| key.trim_ascii_end().ends_with(b"\"features\"")) {
                    return Ok(true);
                }
            }
            nesting.advance(byte);
        }
        Ok(false)
    }

    fn read_header(&mut self, CsvLayout { header_offset, delimiter }: CsvLayout, csv: CsvOptions) -> Result<()> {
        let mut title = Vec::new();
        (0..header_offset).try_for_each(|_| self.take(&mut title).map(drop))?;
        let Some(RawRow { bytes: header, filled_cells: columns, .. }) = self.read_csv_row(&[delimiter])? else {
            return Err(Error::unreadable("the CSV has no header; its first line names the fields"));
        };
        self.layout = Layout::Csv { delimiter, columns };
        // A batch lacks the file's own `sep=` line, and may have too few rows to tell two delimiters apart.
        let is_ambiguous = b",;\t|".iter().any(|sign| *sign != delimiter && header.contains(sign))
            || !CsvLayout::detect(&header, csv).is_ok_and(|alone| alone.delimiter == delimiter);
        let sep_line = if is_ambiguous { format!("sep={}\n", char::from(delimiter)) } else { String::new() };
        self.frame.head = [sep_line.as_bytes(), &header, b"\n"].concat();
        Ok(())
    }

    /// Reads the next row that has a cell which is not blank. The gateway skips blank rows too, so the numbers agree.
    fn read_csv_row(&mut self, delimiters: &[u8]) -> Result<Option<RawRow>> {
        let is_filled = |cell: &[u8]| usize::from(!String::from_utf8_lossy(cell).trim().is_empty());
        while self.peek()?.is_some() {
            let line = self.line;
            let mut row = Vec::new();
            let mut cell = Vec::new();
            let mut filled_cells = 0;
            let mut quoting = QuoteState::default();
            while let Some(byte) = self.take(&mut row)? {
                match quoting.advance(byte, delimiters) {
                    CsvByte::Text => cell.push(byte),
                    CsvByte::Quote => {}
                    CsvByte::CellEnd => {
                        filled_cells += is_filled(&cell);
                        cell.clear();
                    }
                    CsvByte::RowEnd => {
                        row.pop();
                        break;
                    }
                }
            }
            if quoting == QuoteState::Quoted {
                return Err(Error::unreadable(format!(
                    "line {line}: not valid CSV: a quote in this row is not closed"
                )));
            }
            filled_cells += is_filled(&cell);
            if filled_cells > 0 {
                return Ok(Some(RawRow { line, bytes: row, filled_cells }));
            }
        }
        Ok(None)
    }

    fn read_json_row(&mut self) -> Result<Option<RawRow>> {
        let in_list = matches!(self.layout, Layout::Array | Layout::Features);
        let mut row = Vec::new();
        self.skip_space(&mut Vec::new())?;
        match self.peek()? {
            None if in_list => return Err(self.syntax_error("not valid JSON: it ends inside the list")),
            None => return Ok(None),
            Some(b']') if in_list => return self.finish_list().map(|()| None),
            Some(b',') if in_list && self.number > 0 => {
                self.take(&mut Vec::new())?;
                self.skip_space(&mut Vec::new())?;
            }
            Some(_) if in_list && self.number > 0 => {
                return Err(self.syntax_error("not valid JSON: expected `,` or `]`"));
            }
            Some(_) => {}
        }
        let line = self.line;
        let mut nesting = NestingTracker::default();
        while let Some(byte) = self.peek()? {
            match self.layout {
                Layout::Lines if b"\r\n".contains(&byte) => break,
                _ if in_list && nesting.is_at_top_level() && b",]".contains(&byte) => break,
                _ => self.take(&mut row)?,
            };
            nesting.advance(byte);
            if self.layout != Layout::Lines && nesting.is_at_top_level() && byte == b'}' {
                break;
            }
        }
        if self.layout != Layout::Lines && !nesting.is_at_top_level() {
            return Err(Error::unreadable(format!("line {line}: not valid JSON: this record is not closed")));
        }
        Ok(Some(RawRow { line, bytes: row, filled_cells: 0 }))
    }

    /// Checks what follows the end of the list. It must not be more records, as those would be lost.
    fn finish_list(&mut self) -> Result<()> {
        let mut rest = if self.layout == Layout::Array { b"[".to_vec() } else { br#"{"features":["#.to_vec() };
        let syntax_error = self.syntax_error("not valid JSON: what follows the list does not belong to it");
        while self.take(&mut rest)?.is_some() {}
        json::parse(&String::from_utf8_lossy(&rest), usize::MAX).map(drop).map_err(|_| syntax_error)
    }

    /// Reads the next row. It must not be called again after it has returned `None` or an error.
    pub fn next_row(&mut self) -> Result<Option<Row>> {
        let found = match self.layout {
            Layout::Csv { delimiter, .. } => self.read_csv_row(&[delimiter])?,
            _ => self.read_json_row()?,
        };
        let Some(RawRow { line, bytes, filled_cells }) = found else { return Ok(None) };
        let is_too_wide = matches!(self.layout, Layout::Csv { columns, .. } if filled_cells > columns);
        self.number += 1;
        Ok(Some(Row { number: self.number, line, bytes: self.validate(bytes), is_too_wide }))
    }

    /// Checks a JSON row's syntax here, because the gateway does not say in which row of a batch it found a syntax
    /// error.
    fn validate(&self, bytes: Vec<u8>) -> Result<Vec<u8>> {
        if matches!(self.layout, Layout::Csv { .. }) {
            return Ok(bytes);
        }
        match json::parse_without_duplicates(&String::from_utf8_lossy(&bytes), usize::MAX) {
            Ok(_) => Ok(bytes),
            Err(error) => Err(without_position(error)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each row as "line: text", and last any error that ends them.
    fn cut(format: Format, text: &str) -> Vec<String> {
        let OpenedInput::Rows(mut rows) = RowReader::open(text.as_bytes(), format, CsvOptions::default()).unwrap()
        else {
            return vec!["whole".into()];
        };
        let mut found = Vec::new();
        loop {
            match rows.next_row() {
                Ok(Some(Row { line, bytes, .. })) => {
                    found.push(format!(
                        "{line}: {}",
                        bytes.map_or("refused".into(), |it| String::from_utf8(it).unwrap())
                    ));
                }
                Ok(None) => return found,
                Err(error) => return [found, vec![error.detail]].concat(),
            }
        }
    }

    #[test]
    fn a_csv_row_ends_only_at_a_line_end_outside_quotes() {
        let text = "\r\na;b\r\n\"x\r\n\"\"y\";1\r\n;\r\n5\" nail,\"z;2\r3;\"open\n4;4";
        let end = "line 7: not valid CSV: a quote in this row is not closed";
        assert_eq!(cut(Format::Csv, text), ["3: \"x\r\n\"\"y\";1", "6: 5\" nail,\"z;2", end]);
    }

    #[test]
    fn json_is_cut_between_its_records() {
        assert_eq!(
            cut(Format::Json, "[{\"a\":\"]\\\"}\"},\n{a},\n7]"),
            ["1: {\"a\":\"]\\\"}\"}", "2: refused", "3: 7"]
        );
        assert_eq!(cut(Format::JsonLines, "{\"a\":\n\n{}\n"), ["1: refused", "3: {}"]);
        assert_eq!(cut(Format::JsonLines, "{\n}\n{\n}"), ["1: {\n}", "3: {\n}"]);
        assert_eq!(cut(Format::GeoJson, r#"{"bbox":[1],"features" : [{}],"type":"FeatureCollection"}"#), ["1: {}"]);
        assert_eq!(cut(Format::GeoJson, r#"{"type":"Feature","properties":{"features":[]}}"#), ["whole"]);
        assert_eq!(cut(Format::Json, "{}"), ["whole"]);
    }

    #[test]
    fn a_list_that_is_cut_short_or_followed_by_more_is_an_error() {
        for text in ["[{}", "[{},{\"a\"", "[{}][{}]", "[{} {}]"] {
            assert!(cut(Format::Json, text).last().unwrap().contains("not valid JSON"), "{text}");
        }
    }
}
