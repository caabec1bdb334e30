//! A table as records: the header names the fields, and every cell is text.

use std::sync::Arc;

use ::csv::{ReaderBuilder, StringRecord};
use indexmap::IndexSet;

use super::{Habits, Heading, Origin, Record, Row, check_count};
use crate::model::{Error, Limits, Result, excerpt, line_and_column};

pub(super) fn read(text: &str, limits: &Limits) -> Result<Vec<Row>> {
    let Heading { offset, delimiter } = Heading::find(text.as_bytes());
    check_quotes(text, delimiter)?;
    let (title, text) = text.split_at(offset);
    let mut reader = ReaderBuilder::new();
    let reader = reader.delimiter(delimiter).has_headers(false).flexible(true).from_reader(text.as_bytes());
    let mut lines = reader
        .into_records()
        .filter(|line| !line.as_ref().is_ok_and(|cells| cells.iter().all(|cell| cell.trim().is_empty())));
    let unreadable = |error| Error::unreadable(format!("not valid CSV: {error}"));
    let Some(mut header) = lines.next().transpose().map_err(unreadable)? else {
        return Err(Error::unreadable("the CSV has no header; its first line names the fields"));
    };
    // Spaces belong to a cell, unless the header shows that they are the file's layout.
    let is_padded = header.iter().any(|name| name != name.trim());
    header.trim();
    let (mut names, mut line, mut counted) = (IndexSet::new(), 1 + title.matches('\n').count(), 0);
    if let Some(name) = header.iter().find(|name| !name.is_empty() && !names.insert(*name)) {
        return Err(Error::invalid(format!("the CSV's header has `{}` twice", excerpt(name, 60))));
    }
    let (mut rows, mut allowance) = (Vec::new(), crate::formats::rdf::swelling_allowance(text));
    let mut habits = vec![super::Habit::default(); header.len()];
    for (index, cells) in lines.enumerate() {
        check_count(index, limits)?;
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
        }
        let row = row(&header, &cells, names.len()).map_err(|error| error.within(&place))?;
        allowance = allowance.checked_sub(row.keys().map(String::len).sum()).ok_or_else(|| {
            Error::over_limit("the CSV's names, once in each record, are out of proportion to its size; shorten them")
        })?;
        habits.iter_mut().zip(&cells).for_each(|(habit, cell)| habit.learn(cell));
        rows.push((row, place));
    }
    habits.iter_mut().for_each(|habit| habit.has_semicolons = delimiter == b';');
    let habits = Arc::new(header.iter().map(str::to_owned).zip(habits).collect::<Habits>());
    Ok(rows
        .into_iter()
        .map(|(fields, place)| Row { fields, origin: Origin::Csv(Arc::clone(&habits)), place: Some(place) })
        .collect())
}

/// The reader would take the rest of the file for the cell.
fn check_quotes(text: &str, delimiter: u8) -> Result<()> {
    let (mut opened, mut previous) = (None, b'\n');
    let mut may_reopen = false;
    for (offset, byte) in text.bytes().enumerate() {
        let was_open = opened.is_some();
        if byte == b'"' {
            let starts_cell = may_reopen || [delimiter, b'\n', b'\r'].contains(&previous);
            opened = (!was_open && starts_cell).then_some(offset);
        }
        (may_reopen, previous) = (was_open && opened.is_none(), byte);
    }
    match opened {
        Some(offset) => Err(Error::unreadable(format!(
            "{}: not valid CSV: this quote is not closed",
            line_and_column(text, offset)
        ))),
        None => Ok(()),
    }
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
