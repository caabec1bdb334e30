//! Cuts a stream into its records, without holding more than one, and without changing any.

use std::io::{self, BufRead, Chain, Cursor, Read};

use crate::engine::formats::Format;
use crate::engine::formats::records::{CsvByte, CsvLayout, QuoteState};
use crate::engine::json::{self, NestingTracker};
use crate::model::{CsvOptions, Error, Result};

/// Beyond this, a quote or a bracket has surely been left open.
const LARGEST_ROW: usize = 64 << 20;

pub struct Row {
    /// Among the records, from 1.
    pub number: usize,
    /// Where it starts.
    pub line: usize,
    /// Or why it would spoil a whole batch.
    pub bytes: Result<Vec<u8>>,
    /// It has more values than the header has names.
    pub is_too_wide: bool,
}

/// What makes a body of some rows.
#[derive(Clone, Default)]
pub struct Frame {
    head: Vec<u8>,
    between: &'static [u8],
    tail: &'static [u8],
}

#[derive(Clone, Copy, PartialEq)]
enum Layout {
    Csv {
        delimiter: u8,
        names: usize,
    },
    Lines,
    /// JSON values one after the other, each on several lines.
    Values,
    Array,
    Features,
}

pub enum OpenedInput<R> {
    Rows(RowReader<R>),
    /// It is one event.
    Whole(Vec<u8>),
}

pub struct RowReader<R> {
    pub frame: Frame,
    /// What was read to find a table's header, and then the rest.
    input: Chain<Cursor<Vec<u8>>, R>,
    layout: Layout,
    number: usize,
    line: usize,
    previous: u8,
}

pub fn unreadable(error: io::Error) -> Error {
    error.downcast().unwrap_or_else(|error| Error::invalid(format!("it cannot be read: {error}")))
}

/// Reads what has come of a table, which must be a header and a row unless there is no more. Gives the length of its whole rows.
fn first_rows(input: &mut impl BufRead, start: &mut Vec<u8>) -> Result<usize> {
    let is_line_end = |byte: &u8| b"\r\n".contains(byte);
    loop {
        let more = input.fill_buf().map_err(unreadable)?;
        let count = more.len();
        start.extend(more);
        input.consume(count);
        let whole = &start[..start.iter().rposition(is_line_end).unwrap_or(0)];
        if count == 0 || start.len() > LARGEST_ROW {
            return Ok(start.len());
        } else if whole.split(is_line_end).filter(|line| !line.is_empty()).nth(1).is_some() {
            return Ok(whole.len());
        }
    }
}

impl Frame {
    pub fn wrap<'a>(&self, rows: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
        [&self.head[..], &rows.collect::<Vec<_>>().join(self.between), self.tail].concat()
    }
}

impl<R: BufRead> RowReader<R> {
    /// `input` is UTF-8, without a byte order mark.
    pub fn open(mut input: R, format: Format, csv: CsvOptions) -> Result<OpenedInput<R>> {
        let mut ahead = Vec::new();
        let length = (format == Format::Csv).then(|| first_rows(&mut input, &mut ahead)).transpose()?;
        let heading = length.map(|length| CsvLayout::detect(&ahead[..length], csv)).transpose()?;
        let frame = Frame { between: b"\n", ..Frame::default() };
        let input = Cursor::new(ahead).chain(input);
        let mut rows = Self { frame, input, layout: Layout::Lines, number: 0, line: 1, previous: 0 };
        let mut start = Vec::new();
        if let Some(heading) = heading {
            return rows.read_header(heading, csv).map(|()| OpenedInput::Rows(rows));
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
                (rows.layout, rows.frame) = (Layout::Array, Frame { head: b"[".into(), between: b",", tail: b"]" });
            }
            Format::GeoJson if rows.seek_features(&mut start)? => {
                let head = br#"{"type":"FeatureCollection","features":["#.into();
                (rows.layout, rows.frame) = (Layout::Features, Frame { head, between: b",", tail: b"]}" });
            }
            _ => return rows.input.read_to_end(&mut start).map(|_| OpenedInput::Whole(start)).map_err(unreadable),
        }
        Ok(OpenedInput::Rows(rows))
    }

    fn peek(&mut self) -> Result<Option<u8>> {
        Ok(self.input.fill_buf().map_err(unreadable)?.first().copied())
    }

    fn take(&mut self, row: &mut Vec<u8>) -> Result<Option<u8>> {
        let Some(byte) = self.peek()? else { return Ok(None) };
        if row.len() >= LARGEST_ROW {
            return Err(self.fault("a record is larger than 64 MiB; is a quote or a bracket left open?"));
        }
        self.input.consume(1);
        self.line += usize::from(byte == b'\r' || (byte == b'\n' && self.previous != b'\r'));
        self.previous = byte;
        row.push(byte);
        Ok(Some(byte))
    }

    fn fault(&self, problem: &str) -> Error {
        Error::unreadable(format!("line {}: {problem}", self.line))
    }

    fn skip_space(&mut self, skipped: &mut Vec<u8>) -> Result<()> {
        while self.peek()?.is_some_and(|byte| byte.is_ascii_whitespace()) {
            self.take(skipped)?;
        }
        Ok(())
    }

    /// Reads up to the first feature, or to the end if this is no collection.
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

    fn read_header(
        &mut self,
        CsvLayout { header_offset: offset, delimiter }: CsvLayout,
        csv: CsvOptions,
    ) -> Result<()> {
        let mut title = Vec::new();
        (0..offset).try_for_each(|_| self.take(&mut title).map(drop))?;
        let Some((_, header, names)) = self.csv_row(&[delimiter])? else {
            return Err(Error::unreadable("the CSV has no header; its first line names the fields"));
        };
        self.layout = Layout::Csv { delimiter, names };
        // A batch has too few rows to tell two delimiters apart, and has lost the file's own `sep=` line.
        let is_in_doubt = b",;\t|".iter().any(|sign| *sign != delimiter && header.contains(sign))
            || !CsvLayout::detect(&header, csv).is_ok_and(|alone| alone.delimiter == delimiter);
        let statement = if is_in_doubt { format!("sep={}\n", char::from(delimiter)) } else { String::new() };
        self.frame.head = [statement.as_bytes(), &header, b"\n"].concat();
        Ok(())
    }

    /// The next row with a cell that is not blank, as the gateway passes over the others; its line; and how many are not.
    fn csv_row(&mut self, delimiters: &[u8]) -> Result<Option<(usize, Vec<u8>, usize)>> {
        let is_filled = |cell: &[u8]| usize::from(!String::from_utf8_lossy(cell).trim().is_empty());
        while self.peek()?.is_some() {
            let line = self.line;
            let mut row = Vec::new();
            let mut cell = Vec::new();
            let mut filled = 0;
            let mut quoting = QuoteState::default();
            while let Some(byte) = self.take(&mut row)? {
                match quoting.advance(byte, delimiters) {
                    CsvByte::Text => cell.push(byte),
                    CsvByte::Quote => {}
                    CsvByte::CellEnd => {
                        filled += is_filled(&cell);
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
            filled += is_filled(&cell);
            if filled > 0 {
                return Ok(Some((line, row, filled)));
            }
        }
        Ok(None)
    }

    fn json_row(&mut self) -> Result<Option<(usize, Vec<u8>)>> {
        let in_list = matches!(self.layout, Layout::Array | Layout::Features);
        let mut row = Vec::new();
        self.skip_space(&mut Vec::new())?;
        match self.peek()? {
            None if in_list => return Err(self.fault("not valid JSON: it ends inside the list")),
            None => return Ok(None),
            Some(b']') if in_list => return self.finish_list().map(|()| None),
            Some(b',') if in_list && self.number > 0 => {
                self.take(&mut Vec::new())?;
                self.skip_space(&mut Vec::new())?;
            }
            Some(_) if in_list && self.number > 0 => return Err(self.fault("not valid JSON: expected `,` or `]`")),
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
        Ok(Some((line, row)))
    }

    /// Whatever follows must not be more records, which would be lost.
    fn finish_list(&mut self) -> Result<()> {
        let mut rest = if self.layout == Layout::Array { b"[".to_vec() } else { br#"{"features":["#.to_vec() };
        let fault = self.fault("not valid JSON: what follows the list does not belong to it");
        while self.take(&mut rest)?.is_some() {}
        json::parse(&String::from_utf8_lossy(&rest), usize::MAX).map(drop).map_err(|_| fault)
    }

    /// It must not be called again after `None` or an error.
    pub fn next_row(&mut self) -> Result<Option<Row>> {
        let found = match self.layout {
            Layout::Csv { delimiter, names } => {
                self.csv_row(&[delimiter])?.map(|(line, bytes, filled)| (line, bytes, filled > names))
            }
            _ => self.json_row()?.map(|(line, bytes)| (line, bytes, false)),
        };
        let Some((line, bytes, is_too_wide)) = found else { return Ok(None) };
        self.number += 1;
        Ok(Some(Row { number: self.number, line, bytes: self.checked(bytes), is_too_wide }))
    }

    /// The gateway does not say in which row of a batch it failed to read.
    fn checked(&self, bytes: Vec<u8>) -> Result<Vec<u8>> {
        if matches!(self.layout, Layout::Csv { .. }) {
            return Ok(bytes);
        }
        match json::parse_without_duplicates(&String::from_utf8_lossy(&bytes), usize::MAX) {
            Ok(_) => Ok(bytes),
            // The place is one within the row.
            Err(error) => Err(Error::new(error.kind, error.detail.split_once(": ").map_or("", |(_, cause)| cause))),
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
