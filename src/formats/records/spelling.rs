//! Numbers, dates and truth values as spreadsheets write them. A cell that can be read in two ways is read as its column shows, or refused.

use std::sync::LazyLock;

use regex::Regex;

use crate::model::{Error, Result};

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

/// What the cells of one column show that can be read in one way only.
#[derive(Clone, Copy, Default)]
pub struct Habit {
    /// Of a decimal point, and of a decimal comma.
    marks: [bool; 2],
    /// Of the day first, and of the month first.
    orders: [bool; 2],
    /// The table has semicolons, as it does where a point stands between thousands.
    pub(super) has_semicolons: bool,
    /// Another column's name differs from its own only in letter case.
    pub has_namesake: bool,
}

type Readings = [Option<String>; 2];

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

/// With a decimal point, and with a decimal comma.
fn numbers(cell: &str) -> Readings {
    static FORMS: LazyLock<[(Regex, char); 2]> = LazyLock::new(|| {
        [('.', ','), (',', '.')].map(|(mark, group)| {
            let whole = format!("[0-9]+|[1-9][0-9]{{0,2}}([{group} \u{a0}\u{202f}'’][0-9]{{3}})+");
            (pattern(&format!("^[-+−]?({whole})([{mark}][0-9]+)?([eE][-+]?[0-9]+)?$")), mark)
        })
    });
    FORMS.each_ref().map(|(form, mark)| {
        let plain = |character| match character {
            '−' => Some('-'),
            '0'..='9' | '-' | '+' | 'e' | 'E' => Some(character),
            _ => (character == *mark).then_some('.'),
        };
        form.is_match(cell).then(|| cell.chars().filter_map(plain).collect())
    })
}

fn month(word: &str) -> Option<i8> {
    let is_named = |name: &&str| word.len() >= 3 && name.starts_with(&word.to_ascii_lowercase());
    word.parse().ok().or_else(|| (1..).zip(MONTHS).find(|(_, name)| is_named(name)).map(|(number, _)| number))
}

/// With the day first, and with the month first; each in ISO 8601.
fn times(cell: &str) -> Option<Readings> {
    static FORM: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?ix-u) ^ (\d{1,4}|[a-z]{3,9}) ([-./\ ]) \ ? (\d{1,2}|[a-z]{3,9}) [-./,\ ] \ ? (\d{1,4})
            (?: [T,\ ] \ ? (\d\d?) : (\d\d) (:\d\d(?:\.\d+)?)? \ ? ([AP]M)? \ ? (Z|UTC|[-+]\d\d(?::?\d\d)?)? )? $",
        )
    });
    let found = FORM.captures(cell)?;
    let part = |index| found.get(index).map_or("", |it| it.as_str());
    let clock = match (part(5).parse::<u8>(), &*part(8).to_ascii_uppercase()) {
        (Err(_), _) => None,
        (Ok(hour), "") => Some(hour),
        (Ok(hour @ 1..=12), half) => Some(hour % 12 + if half == "PM" { 12 } else { 0 }),
        _ => return None,
    };
    let zone = match &*part(9).replace(':', "") {
        "" => String::new(),
        offset if offset.starts_with(['-', '+']) => format!("{}:{:0>2}", &offset[..3], &offset[3..]),
        _ => "Z".to_owned(),
    };
    let seconds = Some(part(7)).filter(|it| !it.is_empty()).unwrap_or(":00");
    let clock = clock.map(|hour| format!("T{hour:02}:{}{seconds}{zone}", part(6))).unwrap_or_default();
    let written = |year: &str, of_month: &str, day: &str| {
        let date =
            jiff::civil::Date::new(year.parse().ok().filter(|_| year.len() == 4)?, month(of_month)?, day.parse().ok()?);
        Some(format!("{}{clock}", date.ok()?))
    };
    let (a, b, c) = (part(1), part(3), part(4));
    Some(match written(a, b, c) {
        Some(iso) => [Some(iso.clone()), Some(iso)],
        // Nobody writes the month first with dots.
        None => [written(c, b, a), written(c, a, b).filter(|_| part(2) != "." || a.parse::<u8>().is_err())],
    })
}

fn note(seen: &mut [bool; 2], readings: &Readings) {
    match readings {
        [Some(_), None] => seen[0] = true,
        [None, Some(_)] => seen[1] = true,
        _ => {}
    }
}

fn choose(cell: &str, readings: Readings, seen: [bool; 2], cure: &str) -> Result<Option<String>> {
    match (readings, seen) {
        ([Some(a), Some(b)], [true, true] | [false, false]) if a != b => Err(Error::invalid(format!(
            "`{cell}` may be {a} or {b}, and the rest of its column does not say which; {cure}"
        ))),
        ([a, b], [false, true]) => Ok(b.or(a)),
        ([a, b], _) => Ok(a.or(b)),
    }
}

impl Habit {
    pub(super) fn learn(&mut self, cell: &str) {
        let cell = cell.trim();
        if cell.len() < 40
            && cell.ends_with(|it: char| it.is_ascii_digit() || it == 'M' || it == 'Z')
            && cell.contains(['.', ',', '/', '-'])
        {
            note(&mut self.marks, &numbers(cell));
            // A month's name says nothing of the order of numbers.
            let is_numeric = cell.bytes().take(6).all(|byte| !byte.is_ascii_alphabetic());
            times(cell).iter().filter(|_| is_numeric).for_each(|readings| note(&mut self.orders, readings));
        }
    }

    /// `None` for what is no number. Cut into batches, a table may have more refused, but no cell read otherwise.
    pub fn number(self, cell: &str, is_whole: bool) -> Result<Option<String>> {
        let seen = match self.marks {
            marks if self.has_semicolons || cell.contains(',') => marks,
            [_, has_commas] => [!is_whole && !has_commas, false],
        };
        choose(
            cell,
            numbers(cell.trim()),
            seen,
            "write it with no mark between thousands, and with other than three decimals",
        )
    }

    /// `None` for what is no date.
    pub fn time(self, cell: &str) -> Result<Option<String>> {
        choose(cell, times(cell.trim()).unwrap_or_default(), self.orders, "write it as year-month-day")
    }
}

pub fn truth(cell: &str) -> Option<bool> {
    match &*cell.trim().to_ascii_lowercase() {
        "true" | "t" | "yes" | "y" | "on" => Some(true),
        "false" | "f" | "no" | "n" | "off" => Some(false),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first cell of a column.
    fn first(column: &str, read: fn(Habit, &str) -> Result<Option<String>>) -> String {
        let mut habit = Habit::default();
        column.split('|').for_each(|cell| habit.learn(cell));
        read(habit, column.split('|').next().unwrap()).map_or("refused".into(), Option::unwrap_or_default)
    }

    #[test]
    fn a_number_is_read_as_its_column_shows() {
        let cases = [
            ("19,5", "19.5"),
            ("−1 234,5", "-1234.5"),
            ("1,234.50", "1234.50"),
            ("1.234.567", "1234567"),
            ("0,125", "0.125"),
            ("1.234", "1.234"),
            ("1,234", "refused"),
            ("1,234|19,5", "1.234"),
            ("1,234|19.5", "1234"),
            ("1.234|19,5", "refused"),
            ("1,2,3", ""),
        ];
        cases.into_iter().for_each(|(column, expected)| {
            assert_eq!(first(column, |habit, cell| habit.number(cell, false)), expected, "{column}")
        });
    }

    #[test]
    fn a_date_is_read_as_its_column_shows() {
        let cases = [
            ("2024/3/5", "2024-03-05"),
            ("5.3.2024 9:30", "2024-03-05T09:30:00"),
            ("Mar 5, 2024 12:05 AM UTC", "2024-03-05T00:05:00Z"),
            ("5-March-2024", "2024-03-05"),
            ("2024-03-05 14:30:01.5+0100", "2024-03-05T14:30:01.5+01:00"),
            ("5/3/2024", "refused"),
            ("5/3/2024|5 May 2024", "refused"),
            ("5/5/2024", "2024-05-05"),
            ("5/3/2024|13/3/2024", "2024-03-05"),
            ("5/3/2024|3/13/2024", "2024-05-03"),
            ("5/3/24", ""),
            ("30.2.2024", ""),
        ];
        cases.into_iter().for_each(|(column, expected)| assert_eq!(first(column, Habit::time), expected, "{column}"));
    }
}
