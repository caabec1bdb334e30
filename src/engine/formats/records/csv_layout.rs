//! Detecting a CSV table's layout: where its header starts, below any title, and which delimiter separates its cells.
//!
//! A `sep=` line, the media type or the data source may state the delimiter. Otherwise each candidate in the header is
//! tried, and the one under which most rows fit the header wins. If two fit equally well, the table is refused, as a
//! guess could be wrong.

use ::csv::{ByteRecord, ReaderBuilder};

use crate::engine::formats::media_type::TAB_SEPARATED;
use crate::engine::formats::text;
use crate::model::{CsvOptions, DecimalMark, Delimiter, Error, Result, excerpt, listing};

/// The header is looked for in this many rows.
const MAX_LEADING_ROWS: usize = 30;
const DELIMITERS: [u8; 3] = [b'\t', b';', b','];

/// Where a table starts, and how its cells are separated.
#[derive(Clone, Copy)]
pub struct CsvLayout {
    /// The number of bytes before the header: a `sep=` line, a title, and the empty rows below those.
    pub header_offset: usize,
    pub delimiter: u8,
}

fn filled_cells(row: &ByteRecord) -> usize {
    row.iter().filter(|cell| !cell.trim_ascii().is_empty()).count()
}

/// How many fields the first of these rows names if it is the header. The first column needs no name if all others have
/// one, unless a single cell above an empty row makes that a title.
fn named_columns(rows: &[(usize, ByteRecord)]) -> usize {
    let [(_, row), below @ ..] = rows else { return 0 };
    let filled = filled_cells(row);
    let is_title = filled == 1 && below.first().is_some_and(|(_, next)| filled_cells(next) == 0);
    let lacks_only_first = filled > 0 && filled + 1 == row.len() && row[0].trim_ascii().is_empty();
    filled + usize::from(lacks_only_first && !is_title)
}

fn has_a_number(row: &ByteRecord) -> bool {
    let is_numeric = |cell: &[u8]| cell.iter().any(u8::is_ascii_digit) && !cell.iter().any(u8::is_ascii_alphabetic);
    row.iter().any(is_numeric)
}

fn records(text: &[u8], delimiter: u8) -> impl Iterator<Item = ByteRecord> {
    let reader = ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(text);
    reader.into_byte_records().map_while(Result::ok)
}

/// The first rows, each with its byte offset. Blank lines, which the reader skips, are included as an empty row.
fn leading_rows(text: &[u8], delimiter: u8) -> Vec<(usize, ByteRecord)> {
    let mut found = Vec::new();
    for row in records(text, delimiter).take(MAX_LEADING_ROWS) {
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

/// A header that was found below a title.
struct TitledHeader {
    names: usize,
    offset: usize,
    delimiter: u8,
}

/// Finds a header below rows that have one cell each. Those rows must clearly be a title, and not a table of one
/// column.
fn header_below_title(text: &[u8], delimiter: u8) -> Option<TitledHeader> {
    let rows = leading_rows(text, delimiter);
    let (above, [(offset, header), below @ ..]) =
        rows.split_at((0..rows.len()).find(|index| named_columns(&rows[*index..]) > 1)?)
    else {
        return None;
    };
    let (title_offset, title) = above.iter().find(|(_, row)| filled_cells(row) == 1)?;
    let next = below.iter().find(|(_, row)| filled_cells(row) > 0);
    let is_set_apart = above.last().is_some_and(|(_, row)| filled_cells(row) == 0)
        || title.len() > 1
        || text[*title_offset..].starts_with(b"#")
        || next.is_some_and(|(_, row)| has_a_number(row));
    (is_set_apart && !has_a_number(header) && next.is_none_or(|(_, row)| row.len() >= filled_cells(header)))
        .then(|| TitledHeader { names: filled_cells(header), offset: *offset, delimiter })
}

/// A source's CSV options for one body. The media type for tab-separated values overrides the source's delimiter.
pub fn csv_options_for(media_type: &str, options: CsvOptions) -> CsvOptions {
    let is_tab_separated = text::essence(media_type) == TAB_SEPARATED;
    CsvOptions { delimiter: if is_tab_separated { Delimiter::read(b"\t") } else { options.delimiter }, ..options }
}

/// A first line such as `sep=;`, which tells Excel the delimiter.
struct SepLine {
    delimiter: Delimiter,
    length: usize,
}

/// Reads the first line as a [`SepLine`], if it is one.
fn parse_sep_line(text: &[u8]) -> Result<Option<SepLine>> {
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
    Ok(Some(SepLine { delimiter, length: line.len() }))
}

/// Counts `sign` outside quotes in the first line that is not empty.
fn count_in_first_line(text: &[u8], sign: u8) -> usize {
    let blank = text.iter().take_while(|byte| b"\r\n".contains(byte)).count();
    let unquoted = text[blank..].split(|byte| *byte == b'"').step_by(2).flatten();
    unquoted.take_while(|byte| !b"\r\n".contains(byte)).filter(|byte| **byte == sign).count()
}

/// Finds where the header starts, given that one of `delimiters` separates the cells.
fn find_header_offset(text: &[u8], delimiters: &[u8]) -> Result<usize> {
    let commonest = *delimiters.iter().max_by_key(|sign| count_in_first_line(text, **sign)).unwrap_or(&b',');
    let rows: Vec<_> =
        leading_rows(text, commonest).into_iter().skip_while(|(_, row)| filled_cells(row) == 0).collect();
    let names = named_columns(&rows);
    let mut first = rows.into_iter().skip(1).map(|(_, row)| row).peekable();
    let is_set_apart = first.peek().is_some_and(ByteRecord::is_empty);
    let may_be_the_header = names > 1 && first.find(|row| filled_cells(row) > 0).is_none_or(|row| row.len() >= names);
    if may_be_the_header && !is_set_apart {
        return Ok(0);
    }
    let titled = delimiters.iter().filter_map(|delimiter| header_below_title(text, *delimiter));
    match titled.max_by_key(|header| header.names) {
        // A title with a comma in it may pass for the header of a table that has commas in its cells.
        Some(TitledHeader { offset, delimiter, .. }) if may_be_the_header => Err(ambiguous_delimiter_error(
            &TrialSplit::new(text, commonest),
            &TrialSplit::new(&text[offset..], delimiter),
        )),
        titled => Ok(titled.map_or(0, |header| header.offset)),
    }
}

fn ambiguous_delimiter_error(one: &TrialSplit, other: &TrialSplit) -> Error {
    Error::invalid(format!(
        "the table has two readings: it can be cut {}, or {}; say which with a first line such as `sep=;`, or with \
         the source's `csv.delimiter`",
        one.describe(),
        other.describe()
    ))
}

/// The result of splitting a table at one candidate delimiter.
struct TrialSplit {
    delimiter: u8,
    header: ByteRecord,
    /// The number of rows that have a cell for each name, and no value without a name.
    fitting_rows: usize,
}

impl TrialSplit {
    fn new(table: &[u8], delimiter: u8) -> Self {
        let mut rows = records(table, delimiter).filter(|row| filled_cells(row) > 0);
        let header = rows.next().unwrap_or_default();
        let names = filled_cells(&header);
        let is_named = |(index, cell): (usize, &[u8])| {
            index == 0
                || cell.trim_ascii().is_empty()
                || header.get(index).is_some_and(|name| !name.trim_ascii().is_empty())
        };
        let fitting_rows = rows.filter(|row| row.len() >= names && row.iter().enumerate().all(is_named)).count();
        Self { delimiter, header, fitting_rows }
    }

    fn describe(&self) -> String {
        let names = self.header.iter().map(|name| excerpt(String::from_utf8_lossy(name).trim(), 40));
        format!("at `{}` into {}", self.delimiter.escape_ascii(), listing(names))
    }
}

/// Picks, among the delimiters in the header, the one that most rows fit. Returns `None` if the header has none.
fn guess_delimiter(table: &[u8]) -> Result<Option<u8>> {
    let is_in_header = |sign: &u8| count_in_first_line(table, *sign) > 0;
    let mut candidates: Vec<_> = DELIMITERS.into_iter().filter(is_in_header).collect();
    // A vertical bar competes with the usual delimiters only if the rows have it too.
    if is_in_header(&b'|') && (candidates.is_empty() || TrialSplit::new(table, b'|').fitting_rows > 0) {
        candidates.push(b'|');
    }
    if candidates.len() < 2 {
        return Ok(candidates.first().copied());
    }
    let mut splits: Vec<_> = candidates.into_iter().map(|delimiter| TrialSplit::new(table, delimiter)).collect();
    splits.sort_by_key(|split| std::cmp::Reverse((split.fitting_rows, filled_cells(&split.header))));
    match &splits[..] {
        [best, next, ..] if best.fitting_rows == next.fitting_rows && best.fitting_rows > 0 => {
            Err(ambiguous_delimiter_error(best, next))
        }
        _ => Ok(splits.first().map(|best| best.delimiter)),
    }
}

/// Refuses a table that is said to have tabs, but has another delimiter. Each row would be read as one cell.
fn refuse_other_delimiter(table: &[u8]) -> Result<()> {
    let other = if count_in_first_line(table, b'\t') == 0 { guess_delimiter(table)? } else { None };
    match other.map(|delimiter| TrialSplit::new(table, delimiter)).filter(|split| split.fitting_rows > 0) {
        Some(split) => Err(Error::invalid(format!(
            "the header has no tab, and can be cut {}; send it as text/csv, or quote the heading of a single column",
            split.describe()
        ))),
        None => Ok(()),
    }
}

impl CsvLayout {
    /// Detects the layout. `text` may be just the first rows of the table.
    pub fn detect(text: &[u8], options: CsvOptions) -> Result<Self> {
        let sep_line = parse_sep_line(text)?;
        let start = sep_line.as_ref().map_or(0, |line| line.length);
        let stated = sep_line.map(|line| line.delimiter).or(options.delimiter);
        if let Some(delimiter) = stated.map(Delimiter::byte) {
            let header_offset = start + find_header_offset(&text[start..], &[delimiter])?;
            if delimiter == b'\t' {
                refuse_other_delimiter(&text[header_offset..])?;
            }
            return Ok(Self { header_offset, delimiter });
        }
        let offset = find_header_offset(text, &DELIMITERS)?;
        let single_column_delimiter = if options.decimal == Some(DecimalMark::Comma) { b';' } else { b',' };
        Ok(Self {
            header_offset: offset,
            delimiter: guess_delimiter(&text[offset..])?.unwrap_or(single_column_delimiter),
        })
    }
}
