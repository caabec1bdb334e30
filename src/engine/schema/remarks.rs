//! Warnings of a table's columns that filters will not read as their publisher probably means them.

use super::{FieldContent, Outline};
use crate::engine::formats::records::{ColumnProfile, Row, RowFormat};
use crate::model::excerpt;

const MAX_REMARKS: usize = 10;

/// `outline` is that of the rows' vocabulary, if they have one.
pub fn csv_warnings(rows: &[Row], outline: Option<&Outline>) -> Vec<String> {
    let Some(RowFormat::Csv(habits)) = rows.first().map(|row| &row.format) else { return Vec::new() };
    let remark = |(name, habit): (&String, &ColumnProfile)| {
        let declared = || {
            outline?
                .root()
                .fields
                .iter()
                .find(|(known, _)| known.eq_ignore_ascii_case(name))
                .map(|(_, field)| field.content)
        };
        let remark = match () {
            () if habit.has_units() && declared().is_none() => {
                "its cells have a unit beside the number, so they are text; put the unit in the header"
            }
            () if habit.has_day_numbers() && names_a_time(name) && declared().is_none() => {
                "its cells look like a spreadsheet's day numbers, and are not read as dates; format the column as dates"
            }
            () if habit.has_ambiguous_dates() && declared() == Some(FieldContent::Value("string")) => {
                "it is a string, so a date such as 5/3/2024 in it is not read as one; write it as year-month-day"
            }
            () if habit.has_unread_cells() && declared().is_none_or(|content| content == FieldContent::Any) => {
                "a cell with two readings, such as 1,234, 5/3/2024 or 10.11.12, stays text in it; if it is a number or a \
                 date, write it as 1234.5 or year-month-day, or set the source's `csv` (for a key, give it a vocabulary)"
            }
            () => return None,
        };
        Some(format!("`{}`: {remark}", excerpt(name, 60)))
    };
    let mut all: Vec<_> = habits.iter().filter_map(remark).collect();
    all.sort();
    all.truncate(MAX_REMARKS);
    all
}

fn names_a_time(name: &str) -> bool {
    let name = name.to_lowercase();
    name.split(|c: char| !c.is_alphabetic())
        .any(|word| ["date", "datetime", "day", "time", "timestamp", "at"].contains(&word))
}
