//! Parses dates and times as databases, logs and spreadsheets print them, and gives them in the spelling of XML Schema.
//!
//! For example, `Wed, 02 Jan 2030 17:30:00 +0200` becomes `2030-01-02T17:30:00+02:00`. A date such as `5/3/2024` has
//! two *readings*, with the day first and with the month first, and it is left to the caller to choose. These are pure
//! functions.

mod scanner;

use jiff::civil::Date;

pub use self::scanner::time_of_day;
pub(super) use self::scanner::{may_be_a_compact_date, starts_name_of_month_or_weekday};

/// How the parts of a date are arranged.
#[derive(Clone, Copy, PartialEq)]
pub enum DateForm {
    YearFirst,
    /// The month is a word.
    Named,
    /// The day and the month are numbers before the year, separated by this character.
    Numeric(char),
}

/// A date, perhaps with a time of day.
pub struct WrittenTime<'a> {
    /// The date if the day comes first, and the date if the month does. At least one is `Some`.
    dates: [Option<Date>; 2],
    pub form: DateForm,
    /// Whether the year has two digits. It is then taken to lie from 1969 to 2068.
    pub has_short_year: bool,
    clock: Option<Clock<'a>>,
}

#[derive(Clone, Copy)]
struct Clock<'a> {
    hour: u32,
    minute: u32,
    second: Option<u32>,
    fraction: &'a str,
    zone: Option<Zone<'a>>,
}

#[derive(Clone, Copy)]
enum Zone<'a> {
    Minutes(i32),
    /// A zone's name that does not determine the offset, such as `IST`.
    Unclear(&'a str),
}

impl Clock<'_> {
    /// The time as XML Schema spells it, or `None` if its zone is unclear. A leap second becomes the second before it.
    fn plain(&self) -> Option<String> {
        let Self { hour, minute, second, fraction, zone } = *self;
        let zone = match zone {
            None => String::new(),
            Some(Zone::Unclear(_)) => return None,
            Some(Zone::Minutes(0)) => "Z".to_owned(),
            Some(Zone::Minutes(all)) => {
                format!("{}{:02}:{:02}", if all < 0 { '-' } else { '+' }, all.abs() / 60, all.abs() % 60)
            }
        };
        let second = second.unwrap_or(0).min(59);
        let point = if fraction.is_empty() { "" } else { "." };
        Some(format!("{hour:02}:{minute:02}:{second:02}{point}{fraction:.18}{zone}"))
    }
}

impl WrittenTime<'_> {
    /// Whether it looks like `12-03-04` or `10.11.12`, which are codes as often as dates.
    pub fn may_be_a_code(&self) -> bool {
        matches!(self.form, DateForm::Numeric('-' | '.')) && self.has_short_year && self.clock.is_none()
    }

    /// The name of its zone, if that does not determine the offset. The time then has no readings.
    pub fn unclear_zone(&self) -> Option<&str> {
        if let Zone::Unclear(name) = self.clock?.zone? { Some(name) } else { None }
    }

    /// The time as XML Schema spells it: if the day comes first, and if the month does. A date with points is hardly
    /// ever written month first, so it has that reading only with `is_month_first`.
    pub fn readings(&self, is_month_first: bool) -> [Option<String>; 2] {
        let [day_first, month_first] = self.dates;
        let dates = [day_first, month_first.filter(|_| is_month_first || self.form != DateForm::Numeric('.'))];
        dates.map(|date| match &self.clock {
            Some(clock) => Some(format!("{}T{}", date?, clock.plain()?)),
            None => Some(date?.to_string()),
        })
    }

    /// Whether it looks like `24/03/25`, in which the year could also come first.
    pub fn may_start_with_its_year(&self) -> bool {
        self.has_short_year && self.form != DateForm::Named
    }

    /// Its value, if that is clear from the text alone.
    pub(super) fn only_reading(&self) -> Option<String> {
        match self.readings(false) {
            _ if self.may_start_with_its_year() => None,
            [Some(a), Some(b)] => (a == b).then_some(a),
            [a, b] => a.or(b),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value(text: &str) -> Option<String> {
        WrittenTime::parse(text)?.only_reading()
    }

    #[test]
    fn a_time_is_read_as_programs_print_it() {
        let with_offset = [
            "2030-01-02T17:30:00+0200",
            "2030-01-02 17:30:00+02",
            "2030-01-02 17:30 +02:00",
            "2030-01-02 17:30:00 +0200 EET m=+0.000000001",
            "2030-01-02T17:30:00+02:00[Europe/Helsinki]",
            "2030/1/2 5:30 PM GMT+2",
            "2030-01-02 17:30:00 CEST",
            "20300102T173000+0200",
            "20300102T1730+02",
            "20300102 17:30:00 +0200",
            "2030-01-02 17:30:00 Etc/GMT-2",
            "02JAN2030:17:30:00+02:00",
            "2030:01:02 17:30:00+02:00",
            "Wed, 02 Jan 2030 17:30:00 +0200 (EET)",
            "[02/Jan/2030:17:30:00 +0200]",
            "Wed Jan  2 17:30:00 EET 2030",
            "Wed Jan 2 17:30:00 2030 +0200",
            "Wed Jan 02 2030 17:30:00 GMT+0200 (Eastern European Standard Time)",
            "02-JAN-30 05.30.00 PM +02:00",
            "January 2nd, 2030 at 5:30\u{202f}PM UTC+2",
            "2.1.2030 17.30 +02",
        ];
        for text in with_offset {
            assert_eq!(value(text).as_deref(), Some("2030-01-02T17:30:00+02:00"), "{text}");
        }
        for text in ["2030-01-02 17:30:00,123", "2030-01-02-17.30.00.123", "Jan  2 2030  5:30:00:123PM"] {
            assert_eq!(value(text).as_deref(), Some("2030-01-02T17:30:00.123"), "{text}");
        }
        assert_eq!(value("Wed, 02 Jan 2030 17:30:00 CST").as_deref(), Some("2030-01-02T17:30:00-06:00"));
        assert_eq!(value("2030-01-02 17:30:00 UTC").as_deref(), Some("2030-01-02T17:30:00Z"));
    }

    #[test]
    fn what_is_ambiguous_or_no_time_has_no_value() {
        let ambiguous = ["5/3/2024", "24/03/25", "2030-01-02 17:30 IST", "2030-01-02 17:30 CST"];
        let others = ["1.2.10", "6.1.7601", "30.2.2024", "20300102", "1 2 2024", "2030-01-02 17:30 sharp", "May I go"];
        ambiguous.into_iter().chain(others).for_each(|text| assert_eq!(value(text), None, "{text}"));
        assert_eq!(time_of_day("09:00-10:00"), None);
    }
}
