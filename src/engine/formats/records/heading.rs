//! Where a table's header is, below any title, and what stands between its cells.

use ::csv::{ByteRecord, ReaderBuilder};

use crate::engine::formats::media::TAB_SEPARATED;
use crate::engine::formats::text;
use crate::model::{CsvOptions, DecimalMark, Delimiter, Error, Result, excerpt, listing};

/// The header is among so many lines.
const MAX_LINES: usize = 30;
const DELIMITERS: [u8; 3] = [b'\t', b';', b','];

#[derive(Clone, Copy)]
pub struct CsvLayout {
    /// The bytes of a `sep=` line and of the title, with the empty rows below it.
    pub header_offset: usize,
    pub delimiter: u8,
}

fn filled(row: &ByteRecord) -> usize {
    row.iter().filter(|cell| !cell.trim_ascii().is_empty()).count()
}

fn has_a_number(row: &ByteRecord) -> bool {
    let is_numeric = |cell: &[u8]| cell.iter().any(u8::is_ascii_digit) && !cell.iter().any(u8::is_ascii_alphabetic);
    row.iter().any(is_numeric)
}

fn records(text: &[u8], delimiter: u8) -> impl Iterator<Item = ByteRecord> {
    let reader = ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(text);
    reader.into_byte_records().map_while(Result::ok)
}

/// With empty lines, each with its offset.
fn rows(text: &[u8], delimiter: u8) -> Vec<(usize, ByteRecord)> {
    let mut found = Vec::new();
    for row in records(text, delimiter).take(MAX_LINES) {
        // The reader's position is where the last row ended, which may be before its line end.
        let after_last = row.position().map_or(0, |position| position.byte() as usize);
        let start = after_last + text[after_last..].iter().take_while(|byte| b"\r\n".contains(byte)).count();
        let breaks = text[..start].iter().rev().take_while(|byte| b"\r\n".contains(byte));
        if [b'\r', b'\n'].iter().any(|end| breaks.clone().filter(|byte| *byte == end).count() > 1) {
            found.push((start, ByteRecord::new()));
        }
        found.push((start, row));
    }
    found
}

/// How many names the header has, and its offset, if rows of one cell stand above it that are surely no column of their own.
fn below_a_title(text: &[u8], delimiter: u8) -> Option<(usize, usize)> {
    let rows = rows(text, delimiter);
    let (above, [(offset, header), below @ ..]) = rows.split_at(rows.iter().position(|(_, row)| filled(row) > 1)?)
    else {
        return None;
    };
    let title = above.iter().find(|(_, row)| filled(row) == 1)?;
    let next = below.iter().find(|(_, row)| filled(row) > 0);
    let is_set_apart = above.last().is_some_and(|(_, row)| filled(row) == 0)
        || title.1.len() > 1
        || text[title.0..].starts_with(b"#")
        || next.is_some_and(|(_, row)| has_a_number(row));
    (is_set_apart && !has_a_number(header) && next.is_none_or(|(_, row)| row.len() >= filled(header)))
        .then(|| (filled(header), *offset))
}

/// A source's options, with the delimiter that a media type states in place of the source's.
pub fn csv_options_for(media_type: &str, options: CsvOptions) -> CsvOptions {
    let is_tab_separated = text::essence(media_type) == TAB_SEPARATED;
    CsvOptions { delimiter: if is_tab_separated { Delimiter::read(b"\t") } else { options.delimiter }, ..options }
}

/// The delimiter that a first line such as `sep=;` states, as it does to Excel, and that line's length.
fn stated_in_the_file(text: &[u8]) -> Result<Option<(Delimiter, usize)>> {
    let line = text.split(|byte| b"\r\n".contains(byte)).next().unwrap_or_default();
    let unquoted = line.strip_prefix(b"\"").and_then(|rest| rest.split(|byte| *byte == b'"').next()).unwrap_or(line);
    let Some((_, stated)) = unquoted.split_at_checked(4).filter(|(word, _)| word.eq_ignore_ascii_case(b"sep=")) else {
        return Ok(None);
    };
    // A spreadsheet pads the line with delimiters, as it does every row.
    let padded = stated.split_first().filter(|(sign, rest)| rest.iter().all(|byte| byte == *sign || *byte == b' '));
    let delimiter = Delimiter::read(stated)
        .or_else(|| Delimiter::read(&[*padded?.0]))
        .ok_or_else(|| Error::unreadable("line 1: not valid CSV: `sep=` must be followed by one sign, such as `;`"))?;
    Ok(Some((delimiter, line.len())))
}

/// How often the first line that is not empty has a sign outside quotes.
fn count_in_first_line(text: &[u8], sign: u8) -> usize {
    let blank = text.iter().take_while(|byte| b"\r\n".contains(byte)).count();
    let unquoted = text[blank..].split(|byte| *byte == b'"').step_by(2).flatten();
    unquoted.take_while(|byte| !b"\r\n".contains(byte)).filter(|byte| **byte == sign).count()
}

/// Where the header starts, if one of `delimiters` stands between the cells.
fn header_offset(text: &[u8], delimiters: &[u8]) -> Result<usize> {
    let commonest = *delimiters.iter().max_by_key(|sign| count_in_first_line(text, **sign)).unwrap_or(&b',');
    let mut first = rows(text, commonest).into_iter().map(|(_, row)| row).skip_while(|row| filled(row) == 0).peekable();
    let names = first.next().as_ref().map_or(0, filled);
    let is_set_apart = first.peek().is_some_and(ByteRecord::is_empty);
    let may_be_the_header = names > 1 && first.find(|row| filled(row) > 0).is_none_or(|row| row.len() >= names);
    if may_be_the_header && !is_set_apart {
        return Ok(0);
    }
    let titled = delimiters.iter().filter_map(|delimiter| Some((below_a_title(text, *delimiter)?, *delimiter)));
    match titled.max_by_key(|((names, _), _)| *names) {
        // A title with a comma in it may pass for the header of a table that has commas in its cells.
        Some(((_, offset), delimiter)) if may_be_the_header => {
            Err(two_readings(&Reading::new(text, commonest), &Reading::new(&text[offset..], delimiter)))
        }
        titled => Ok(titled.map_or(0, |((_, offset), _)| offset)),
    }
}

fn two_readings(one: &Reading, other: &Reading) -> Error {
    Error::invalid(format!(
        "the table has two readings: it can be cut {}, or {}; say which with a first line such as `sep=;`, or with \
         the source's `csv.delimiter`",
        one.describe(),
        other.describe()
    ))
}

/// A table as one delimiter cuts it.
struct Reading {
    delimiter: u8,
    header: ByteRecord,
    /// The rows that have a cell for each name, and no value beyond them.
    fitting_rows: usize,
}

impl Reading {
    fn new(table: &[u8], delimiter: u8) -> Self {
        let mut rows = records(table, delimiter).filter(|row| filled(row) > 0);
        let header = rows.next().unwrap_or_default();
        let names = filled(&header);
        let is_named = |(index, cell): (usize, &[u8])| {
            cell.trim_ascii().is_empty() || header.get(index).is_some_and(|name| !name.trim_ascii().is_empty())
        };
        let fitting_rows = rows.filter(|row| row.len() >= names && row.iter().enumerate().all(is_named)).count();
        Self { delimiter, header, fitting_rows }
    }

    fn describe(&self) -> String {
        let names = self.header.iter().map(|name| excerpt(String::from_utf8_lossy(name).trim(), 40));
        format!("at `{}` into {}", self.delimiter.escape_ascii(), listing(names))
    }
}

/// Of the delimiters that the header has, the one that most rows fit. `None` if it has none.
fn delimiter_of(table: &[u8]) -> Result<Option<u8>> {
    let is_in_header = |sign: &u8| count_in_first_line(table, *sign) > 0;
    let mut candidates: Vec<_> = DELIMITERS.into_iter().filter(is_in_header).collect();
    // A bar is a rival to the usual delimiters only if rows have it too.
    if is_in_header(&b'|') && (candidates.is_empty() || Reading::new(table, b'|').fitting_rows > 0) {
        candidates.push(b'|');
    }
    if candidates.len() < 2 {
        return Ok(candidates.first().copied());
    }
    let mut readings: Vec<_> = candidates.into_iter().map(|delimiter| Reading::new(table, delimiter)).collect();
    readings.sort_by_key(|reading| std::cmp::Reverse((reading.fitting_rows, filled(&reading.header))));
    match &readings[..] {
        [best, next, ..] if best.fitting_rows == next.fitting_rows && best.fitting_rows > 0 => {
            Err(two_readings(best, next))
        }
        _ => Ok(readings.first().map(|best| best.delimiter)),
    }
}

impl CsvLayout {
    /// `text` may be just the first rows.
    pub fn detect(text: &[u8], options: CsvOptions) -> Result<Self> {
        let (stated, start) = stated_in_the_file(text)?.map_or((options.delimiter, 0), |(own, end)| (Some(own), end));
        if let Some(delimiter) = stated.map(Delimiter::byte) {
            return Ok(Self { header_offset: start + header_offset(&text[start..], &[delimiter])?, delimiter });
        }
        let offset = header_offset(text, &DELIMITERS)?;
        let of_one_column = if options.decimal == Some(DecimalMark::Comma) { b';' } else { b',' };
        Ok(Self { header_offset: offset, delimiter: delimiter_of(&text[offset..])?.unwrap_or(of_one_column) })
    }
}
