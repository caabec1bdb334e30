//! Where a table's header is, below any title, and what stands between its cells.

use ::csv::{ByteRecord, ReaderBuilder};

/// The header is among so many lines.
const MOST_LINES: usize = 30;
const DELIMITERS: [u8; 3] = [b'\t', b';', b','];

#[derive(Clone, Copy)]
pub struct Heading {
    /// The bytes of the title, with the empty rows below it.
    pub offset: usize,
    pub delimiter: u8,
}

fn filled(row: &ByteRecord) -> usize {
    row.iter().filter(|cell| !cell.trim_ascii().is_empty()).count()
}

fn has_a_number(row: &ByteRecord) -> bool {
    let is_numeric = |cell: &[u8]| cell.iter().any(u8::is_ascii_digit) && !cell.iter().any(u8::is_ascii_alphabetic);
    row.iter().any(is_numeric)
}

/// With empty lines, each with its offset.
fn rows(text: &[u8], delimiter: u8) -> Vec<(usize, ByteRecord)> {
    let reader = ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(text);
    let mut found = Vec::new();
    for row in reader.into_byte_records().map_while(Result::ok).take(MOST_LINES) {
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
    let (title, next) =
        (above.iter().find(|(_, row)| filled(row) == 1)?, below.iter().find(|(_, row)| filled(row) > 0));
    let is_set_apart = above.last().is_some_and(|(_, row)| filled(row) == 0)
        || title.1.len() > 1
        || [&b"#"[..], b"sep="].iter().any(|mark| text[title.0..].starts_with(mark))
        || next.is_some_and(|(_, row)| has_a_number(row));
    (is_set_apart && !has_a_number(header) && next.is_none_or(|(_, row)| row.len() >= filled(header)))
        .then(|| (filled(header), *offset))
}

impl Heading {
    /// `text` may be just the start.
    pub fn find(text: &[u8]) -> Self {
        let first_two = |delimiter| {
            let mut rows = rows(text, delimiter).into_iter().map(|(_, row)| row).filter(|row| filled(row) > 0);
            (rows.next().unwrap_or_default(), rows.next())
        };
        let blank = text.iter().take_while(|byte| b"\r\n".contains(byte)).count();
        let unquoted =
            text[blank..].split(|byte| *byte == b'"').step_by(2).flatten().take_while(|byte| !b"\r\n".contains(byte));
        let delimiter = DELIMITERS
            .into_iter()
            .max_by_key(|one| unquoted.clone().filter(|byte| *byte == one).count())
            .unwrap_or(b',');
        let ((header, next), plain) = (first_two(delimiter), Self { offset: 0, delimiter });
        if filled(&header) > 1 && next.is_none_or(|row| row.len() >= filled(&header)) {
            return plain;
        }
        let titled = DELIMITERS.into_iter().filter_map(|delimiter| Some((below_a_title(text, delimiter)?, delimiter)));
        titled.max_by_key(|((names, _), _)| *names).map_or(plain, |((_, offset), delimiter)| Self { offset, delimiter })
    }
}
