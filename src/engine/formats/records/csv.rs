//! Reading a CSV table as records. The header names the fields, and every cell is text.
//!
//! While it reads, it builds a profile of each column, by which numbers and dates are understood later. It refuses a
//! row of totals or of units, which spreadsheets add and which would pass for a record.

use std::sync::Arc;

use ::csv::{ReaderBuilder, StringRecord};
use hashbrown::HashMap;
use indexmap::IndexSet;
use serde_json::Value;

use super::column_profile::is_placeholder;
use super::{ColumnProfile, ColumnProfiles, CsvByte, CsvLayout, QuoteState, Record, Row, RowFormat, check_batch_size};
use crate::engine::formats::expansion::max_expanded_bytes;
use crate::engine::formats::text::binary_data_error;
use crate::model::{CsvOptions, Error, Limits, Result, excerpt, line_and_column};

/// The format that a text is in, if it starts as no table does. It would pass for a table of one column.
fn other_format(text: &str) -> Option<&'static str> {
    let start = text.chars().filter(|c| !c.is_whitespace()).take(9).collect::<String>().to_lowercase();
    let formats = [
        ("{\"", "JSON"),
        ("[{", "JSON"),
        ("<?xml", "XML"),
        ("<!doctype", "HTML"),
        ("<html", "HTML"),
        ("```", "a code block of Markdown"),
    ];
    formats.into_iter().find(|(known, _)| start.starts_with(known)).map(|(_, format)| format)
}

/// A row that waits for the column profiles, which are complete only after the last row.
struct ParsedRow {
    fields: Record,
    /// Such as `row 3 (line 5)`.
    place: String,
}

pub(super) fn read(text: &str, options: CsvOptions, limits: &Limits) -> Result<Vec<Row>> {
    if let Some(offset) = text.find('\0') {
        return Err(binary_data_error().within(line_and_column(text, offset)));
    }
    if let Some(format) = other_format(text) {
        return Err(Error::unreadable(format!(
            "it is not a table, but {format}; send a bare table, or another Content-Type"
        )));
    }
    let CsvLayout { header_offset, delimiter } = CsvLayout::detect(text.as_bytes(), options)?;
    check_quotes(text, delimiter)?;
    let (title, text) = text.split_at(header_offset);
    let mut lines = non_empty_rows(text, delimiter);
    let unreadable = |error| Error::unreadable(format!("not valid CSV: {error}"));
    let Some(mut header) = lines.next().transpose().map_err(unreadable)? else {
        return Err(Error::unreadable("the CSV has no header; its first line names the fields"));
    };
    // Spaces around a cell are kept only inside quotes. If the header is padded too, they are layout, and are trimmed
    // even there.
    let is_padded = header.iter().any(|name| name != name.trim());
    header.trim();
    let header = with_named_index(&header);
    let mut names = IndexSet::new();
    let mut line = 1 + title.matches('\n').count();
    let mut counted_up_to = 0;
    if let Some(name) = header.iter().find(|name| !name.is_empty() && !names.insert(*name)) {
        return Err(Error::invalid(format!("the CSV's header has `{}` twice", excerpt(name, 60))));
    }
    let mut rows = Vec::new();
    let mut allowance = max_expanded_bytes(text.len());
    let mut profiles = vec![ColumnProfile::new(delimiter, options); header.len()];
    for (index, cells) in lines.enumerate() {
        check_batch_size(index, limits)?;
        let mut cells = cells.map_err(unreadable)?;
        // The reader's position is where the last row ended, before any line ends.
        let after_last =
            &text.as_bytes()[cells.position().map_or(counted_up_to, |position| position.byte() as usize)..];
        let start = text.len() - after_last.len() + after_last.iter().take_while(|byte| b"\r\n".contains(byte)).count();
        line += text.as_bytes()[std::mem::replace(&mut counted_up_to, start)..start]
            .iter()
            .filter(|byte| **byte == b'\n')
            .count();
        let place = format!("row {} (line {line})", index + 1);
        if is_padded {
            cells.trim();
        } else if cells.iter().any(|cell| cell != cell.trim()) {
            cells = trimmed_outside_quotes(&cells, &text[start..], delimiter);
        }
        let row = parse_row(&header, &cells, names.len()).map_err(|error| error.within(&place))?;
        allowance = allowance.checked_sub(row.keys().map(String::len).sum()).ok_or_else(|| {
            Error::over_limit("the CSV's names, once in each record, are out of proportion to its size; shorten them")
        })?;
        profiles.iter_mut().zip(&cells).for_each(|(profile, cell)| profile.observe(cell));
        rows.push(ParsedRow { fields: row, place });
    }
    let mut name_counts = HashMap::<_, usize>::new();
    header.iter().for_each(|name| *name_counts.entry(name.to_lowercase()).or_default() += 1);
    for (profile, name) in profiles.iter_mut().zip(&header) {
        profile.has_case_twin = name_counts[&name.to_lowercase()] > 1;
    }
    let profiles = Arc::new(header.iter().map(str::to_owned).zip(profiles).collect::<ColumnProfiles>());
    if let Some((last, above)) = rows.split_last()
        && is_totals_row(&last.fields, above, &profiles)
    {
        return Err(Error::invalid("it is the total of the rows above, and no record; take it out").within(&last.place));
    }
    if let Some((first, below)) = rows.split_first()
        && is_units_row(&first.fields, below, &profiles)
    {
        return Err(Error::invalid("it holds the columns' units, and no record; take it out").within(&first.place));
    }
    Ok(rows
        .into_iter()
        .map(|ParsedRow { fields, place }| Row {
            fields,
            format: RowFormat::Csv(Arc::clone(&profiles)),
            place: Some(place),
        })
        .collect())
}

/// Names the first column if it has no name. A data frame writes its index there.
fn with_named_index(header: &StringRecord) -> StringRecord {
    let mut index = "index".to_owned();
    while header.iter().any(|name| name.eq_ignore_ascii_case(&index)) {
        index.insert(0, '_');
    }
    header.iter().enumerate().map(|(column, name)| if column == 0 && name.is_empty() { &index } else { name }).collect()
}

fn non_empty_rows(text: &str, delimiter: u8) -> impl Iterator<Item = ::csv::Result<StringRecord>> {
    let mut reader = ReaderBuilder::new();
    let reader = reader.delimiter(delimiter).has_headers(false).flexible(true).from_reader(text.as_bytes());
    reader.into_records().filter(|line| !line.as_ref().is_ok_and(|cells| cells.iter().all(|it| it.trim().is_empty())))
}

/// Trims the cells that were not quoted. `written` is the source text from the start of the row.
fn trimmed_outside_quotes(cells: &StringRecord, written: &str, delimiter: u8) -> StringRecord {
    let mut quote_state = QuoteState::default();
    let mut are_quoted = vec![false];
    for byte in written.bytes() {
        match quote_state.advance(byte, &[delimiter]) {
            CsvByte::Text => {}
            CsvByte::Quote => are_quoted.last_mut().into_iter().for_each(|is_quoted| *is_quoted = true),
            CsvByte::CellEnd => are_quoted.push(false),
            CsvByte::RowEnd => break,
        }
    }
    let is_quoted = |index| are_quoted.get(index) == Some(&true);
    cells.iter().enumerate().map(|(index, cell)| if is_quoted(index) { cell } else { cell.trim() }).collect()
}

/// Whether the table's header has this name, in any letter case.
pub fn has_column(text: &str, name: &str, options: CsvOptions) -> bool {
    let Ok(CsvLayout { header_offset, delimiter }) = CsvLayout::detect(text.as_bytes(), options) else {
        return false;
    };
    let header = non_empty_rows(&text[header_offset..], delimiter).next().and_then(Result::ok);
    header.as_ref().map(with_named_index).iter().flatten().any(|cell| cell.trim().to_lowercase() == name.to_lowercase())
}

/// Refuses a quote that is never closed. The reader would take the rest of the file for one cell.
fn check_quotes(text: &str, delimiter: u8) -> Result<()> {
    let mut quote_state = QuoteState::default();
    let mut cell_start = 0;
    for (offset, byte) in text.bytes().enumerate() {
        if quote_state == QuoteState::AtCellStart {
            cell_start = offset;
        }
        quote_state.advance(byte, &[delimiter]);
    }
    if quote_state == QuoteState::Quoted {
        let place = line_and_column(text, cell_start);
        return Err(Error::unreadable(format!("{place}: not valid CSV: this quote is not closed")));
    }
    Ok(())
}

/// Whether the last row is a spreadsheet's total: its only text is a word such as `Total`, and one of its numbers is
/// the sum of its column. The word alone is not enough, as it can also be a name.
fn is_totals_row(last: &Record, above: &[ParsedRow], profiles: &ColumnProfiles) -> bool {
    let number = |row: &Record, name: &str| {
        profiles.get(name)?.parse_number(row.get(name)?.as_str()?, false).ok()??.parse::<f64>().ok()
    };
    let is_label = |cell: &str| {
        let word = cell.trim().trim_end_matches(':');
        ["total", "totals", "grand total", "sum"].iter().any(|label| word.eq_ignore_ascii_case(label))
    };
    let is_sum = |name: &String| {
        let sum: f64 = above.iter().filter_map(|row| number(&row.fields, name)).sum();
        number(last, name).is_some_and(|total| total != 0.0 && (total - sum).abs() <= 1e-4 * total.abs())
    };
    let mut texts = last.iter().filter(|(name, _)| number(last, name).is_none()).flat_map(|(_, cell)| cell.as_str());
    above.len() > 1 && texts.next().is_some_and(is_label) && texts.next().is_none() && last.keys().any(is_sum)
}

/// Whether the first row holds units: it has nothing but short words, and those only above columns of numbers.
fn is_units_row(first: &Record, below: &[ParsedRow], profiles: &ColumnProfiles) -> bool {
    let is_unit = |(name, cell): (&String, &Value)| {
        let is_short_word = |cell: &str| cell.chars().count() <= 12 && !cell.contains(|c: char| c.is_ascii_digit());
        profiles.get(name).is_some_and(ColumnProfile::is_numeric) && cell.as_str().is_some_and(is_short_word)
    };
    let has_a_word = first.values().filter_map(Value::as_str).any(|cell| !is_placeholder(cell));
    below.len() > 1 && has_a_word && first.iter().all(is_unit)
}

/// Pairs a row's cells with the header's names, and leaves out empty cells. `named` is the number of columns that have
/// a name.
fn parse_row(header: &StringRecord, cells: &StringRecord, named: usize) -> Result<Record> {
    let names = header.iter().chain(std::iter::repeat(""));
    let filled: Vec<_> = names.zip(cells).filter(|(_, cell)| !cell.trim().is_empty()).collect();
    if let Some(column) = header.iter().zip(cells).position(|(name, cell)| name.is_empty() && !cell.trim().is_empty()) {
        return Err(Error::invalid(format!(
            "column {} has a value, and no name in the header; name it, or quote a cell that holds the delimiter",
            column + 1
        )));
    }
    if cells.len() < named || filled.iter().any(|(name, _)| name.is_empty()) {
        return Err(Error::invalid(format!(
            "it has {} cells, and the header names {named} fields; quote a cell that holds the delimiter, and leave an empty row below a title",
            cells.len()
        )));
    }
    Ok(filled.into_iter().map(|(name, cell)| (name.to_owned(), cell.into())).collect())
}
