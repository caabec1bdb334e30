//! Warnings about CSV columns that filters will not read as their publisher probably means them.

use super::outline::{FieldContent, Outline};
use crate::engine::formats::records::{ColumnProfile, Row, RowFormat};
use crate::model::excerpt;

const MAX_WARNINGS: usize = 10;

/// Returns at most one warning for each column. `outline` is that of the rows' vocabulary, if they have one.
pub fn csv_warnings(rows: &[Row], outline: Option<&Outline>) -> Vec<String> {
    let Some(RowFormat::Csv(profiles)) = rows.first().map(|row| &row.format) else { return Vec::new() };
    let warning = |(name, profile): (&String, &ColumnProfile)| {
        let declared = || {
            outline?
                .root()
                .fields
                .iter()
                .find(|(known, _)| known.eq_ignore_ascii_case(name))
                .map(|(_, field)| field.content)
        };
        let warning = match () {
            () if profile.has_units() && declared().is_none() => {
                "its cells have a unit beside the number, so they are text; put the unit in the header"
            }
            () if profile.has_day_numbers() && names_a_time(name) && declared().is_none() => {
                "its cells look like a spreadsheet's day numbers, and are not read as dates; format the column as dates"
            }
            () if profile.has_ambiguous_dates() && declared() == Some(FieldContent::Value("string")) => {
                "it is a string, so a date such as 5/3/2024 in it is not read as one; write it as year-month-day"
            }
            () if profile.has_unread_cells() && declared().is_none_or(|content| content == FieldContent::Any) => {
                "a cell with two readings, such as 1,234, 5/3/2024 or 10.11.12, stays text in it; if it is a number or a \
                 date, write it as 1234.5 or year-month-day, or set the source's `csv` (for a key, give it a vocabulary)"
            }
            () => return None,
        };
        Some(format!("`{}`: {warning}", excerpt(name, 60)))
    };
    let mut warnings: Vec<_> = profiles.iter().filter_map(warning).collect();
    warnings.sort();
    warnings.truncate(MAX_WARNINGS);
    warnings
}

fn names_a_time(name: &str) -> bool {
    let name = name.to_lowercase();
    name.split(|c: char| !c.is_alphabetic())
        .any(|word| ["date", "datetime", "day", "time", "timestamp", "at"].contains(&word))
}
