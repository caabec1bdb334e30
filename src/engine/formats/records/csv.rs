//! A table as records: the header names the fields, and every cell is text.

use std::sync::Arc;

use ::csv::{ReaderBuilder, StringRecord};
use hashbrown::HashMap;
use indexmap::IndexSet;
use serde_json::Value;

use super::spelling::is_placeholder;
use super::{ColumnProfile, ColumnProfiles, CsvByte, CsvLayout, QuoteState, Record, Row, RowFormat, check_batch_size};
use crate::model::{CsvOptions, Error, Limits, Result, excerpt, line_and_column};

pub(super) fn read(text: &str, options: CsvOptions, limits: &Limits) -> Result<Vec<Row>> {
    let CsvLayout { header_offset: offset, delimiter } = CsvLayout::detect(text.as_bytes(), options)?;
    check_quotes(text, delimiter)?;
    let (title, text) = text.split_at(offset);
    let mut lines = filled_lines(text, delimiter);
    let unreadable = |error| Error::unreadable(format!("not valid CSV: {error}"));
    let Some(mut header) = lines.next().transpose().map_err(unreadable)? else {
        return Err(Error::unreadable("the CSV has no header; its first line names the fields"));
    };
    // Spaces round a cell belong to it only inside quotes, and not even there if the header shows that they are layout.
    let is_padded = header.iter().any(|name| name != name.trim());
    header.trim();
    let mut names = IndexSet::new();
    let mut line = 1 + title.matches('\n').count();
    let mut counted = 0;
    if let Some(name) = header.iter().find(|name| !name.is_empty() && !names.insert(*name)) {
        return Err(Error::invalid(format!("the CSV's header has `{}` twice", excerpt(name, 60))));
    }
    let mut rows = Vec::new();
    let mut allowance = crate::engine::formats::rdf::swelling_allowance(text.len());
    let mut habits = vec![ColumnProfile::new(delimiter, options); header.len()];
    for (index, cells) in lines.enumerate() {
        check_batch_size(index, limits)?;
        let mut cells = cells.map_err(unreadable)?;
        // The reader's position is where the last row ended, before any line ends.
        let after_last = &text.as_bytes()[cells.position().map_or(counted, |position| position.byte() as usize)..];
        let start = text.len() - after_last.len() + after_last.iter().take_while(|byte| b"\r\n".contains(byte)).count();
        line += text.as_bytes()[std::mem::replace(&mut counted, start)..start]
            .iter()
            .filter(|byte| **byte == b'\n')
            .count();
        let place = format!("row {} (line {line})", index + 1);
        if is_padded {
            cells.trim();
        } else if cells.iter().any(|cell| cell != cell.trim()) {
            cells = trimmed_outside_quotes(&cells, &text[start..], delimiter);
        }
        let row = row(&header, &cells, names.len()).map_err(|error| error.within(&place))?;
        allowance = allowance.checked_sub(row.keys().map(String::len).sum()).ok_or_else(|| {
            Error::over_limit("the CSV's names, once in each record, are out of proportion to its size; shorten them")
        })?;
        habits.iter_mut().zip(&cells).for_each(|(habit, cell)| habit.learn(cell));
        rows.push((row, place));
    }
    let mut spellings = HashMap::<_, usize>::new();
    header.iter().for_each(|name| *spellings.entry(name.to_lowercase()).or_default() += 1);
    for (habit, name) in habits.iter_mut().zip(&header) {
        habit.has_case_twin = spellings[&name.to_lowercase()] > 1;
    }
    let habits = Arc::new(header.iter().map(str::to_owned).zip(habits).collect::<ColumnProfiles>());
    if let Some(((_, place), _)) = rows.split_last().filter(|((last, _), above)| is_total(last, above, &habits)) {
        return Err(Error::invalid("it is the total of the rows above, and no record; take it out").within(place));
    }
    if let Some(((_, place), _)) = rows.split_first().filter(|((first, _), below)| is_of_units(first, below, &habits)) {
        return Err(Error::invalid("it holds the columns' units, and no record; take it out").within(place));
    }
    Ok(rows
        .into_iter()
        .map(|(fields, place)| Row { fields, format: RowFormat::Csv(Arc::clone(&habits)), place: Some(place) })
        .collect())
}

fn filled_lines(text: &str, delimiter: u8) -> impl Iterator<Item = ::csv::Result<StringRecord>> {
    let mut reader = ReaderBuilder::new();
    let reader = reader.delimiter(delimiter).has_headers(false).flexible(true).from_reader(text.as_bytes());
    reader.into_records().filter(|line| !line.as_ref().is_ok_and(|cells| cells.iter().all(|it| it.trim().is_empty())))
}

/// `written` starts with the row.
fn trimmed_outside_quotes(cells: &StringRecord, written: &str, delimiter: u8) -> StringRecord {
    let mut quoting = QuoteState::default();
    let mut are_quoted = vec![false];
    for byte in written.bytes() {
        match quoting.advance(byte, &[delimiter]) {
            CsvByte::Text => {}
            CsvByte::Quote => are_quoted.last_mut().into_iter().for_each(|is_quoted| *is_quoted = true),
            CsvByte::CellEnd => are_quoted.push(false),
            CsvByte::RowEnd => break,
        }
    }
    let is_quoted = |index| are_quoted.get(index) == Some(&true);
    cells.iter().enumerate().map(|(index, cell)| if is_quoted(index) { cell } else { cell.trim() }).collect()
}

/// Whether the header has a name, in any letter case.
pub fn has_column(text: &str, name: &str, options: CsvOptions) -> bool {
    let Ok(CsvLayout { header_offset: offset, delimiter }) = CsvLayout::detect(text.as_bytes(), options) else {
        return false;
    };
    let header = filled_lines(&text[offset..], delimiter).next().and_then(Result::ok);
    header.iter().flatten().any(|cell| cell.trim().to_lowercase() == name.to_lowercase())
}

/// The reader would take the rest of the file for the cell.
fn check_quotes(text: &str, delimiter: u8) -> Result<()> {
    let mut quoting = QuoteState::default();
    let mut cell_start = 0;
    for (offset, byte) in text.bytes().enumerate() {
        if quoting == QuoteState::AtCellStart {
            cell_start = offset;
        }
        quoting.advance(byte, &[delimiter]);
    }
    if quoting == QuoteState::Quoted {
        let place = line_and_column(text, cell_start);
        return Err(Error::unreadable(format!("{place}: not valid CSV: this quote is not closed")));
    }
    Ok(())
}

/// A spreadsheet's last row may be no record, and would pass for one. Its label alone is not enough, as `Total` is a name too.
fn is_total(last: &Record, above: &[(Record, String)], habits: &ColumnProfiles) -> bool {
    let number = |row: &Record, name: &str| {
        habits.get(name)?.parse_number(row.get(name)?.as_str()?, false).ok()??.parse::<f64>().ok()
    };
    let is_label = |cell: &str| {
        let word = cell.trim().trim_end_matches(':');
        ["total", "totals", "grand total", "sum"].iter().any(|label| word.eq_ignore_ascii_case(label))
    };
    let is_sum = |name: &String| {
        let sum: f64 = above.iter().filter_map(|(row, _)| number(row, name)).sum();
        number(last, name).is_some_and(|total| total != 0.0 && (total - sum).abs() <= 1e-4 * total.abs())
    };
    let mut texts = last.iter().filter(|(name, _)| number(last, name).is_none()).flat_map(|(_, cell)| cell.as_str());
    above.len() > 1 && texts.next().is_some_and(is_label) && texts.next().is_none() && last.keys().any(is_sum)
}

/// A first row that has nothing but short words, and those only above numbers.
fn is_of_units(first: &Record, below: &[(Record, String)], habits: &ColumnProfiles) -> bool {
    let is_unit = |(name, cell): (&String, &Value)| {
        let is_short_word = |cell: &str| cell.chars().count() <= 12 && !cell.contains(|c: char| c.is_ascii_digit());
        habits.get(name).is_some_and(ColumnProfile::is_numeric) && cell.as_str().is_some_and(is_short_word)
    };
    let has_a_word = first.values().filter_map(Value::as_str).any(|cell| !is_placeholder(cell));
    below.len() > 1 && has_a_word && first.iter().all(is_unit)
}

fn row(header: &StringRecord, cells: &StringRecord, named: usize) -> Result<Record> {
    let names = header.iter().chain(std::iter::repeat(""));
    let filled: Vec<_> = names.zip(cells).filter(|(_, cell)| !cell.trim().is_empty()).collect();
    if cells.len() < named || filled.iter().any(|(name, _)| name.is_empty()) {
        return Err(Error::invalid(format!(
            "it has {} cells, and the header names {named} fields; quote a cell that holds the delimiter, and leave an empty row below a title",
            cells.len()
        )));
    }
    Ok(filled.into_iter().map(|(name, cell)| (name.to_owned(), cell.into())).collect())
}
