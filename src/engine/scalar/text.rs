//! What text reads as, and how two texts compare.

use std::borrow::Cow;
use std::cmp::Ordering;

use unicode_normalization::{UnicodeNormalization, is_nfc};

use super::time::{on_reference_day, read_time, read_time_of_day};
use super::time_text::may_be_a_compact_date;
use super::{Number, WrittenNumber, WrittenTime};
use crate::engine::budget;

pub fn parse_boolean(text: &str) -> Option<bool> {
    let is_among = |words: [&str; 6]| words.iter().any(|word| word.eq_ignore_ascii_case(text.trim()));
    let is_true = is_among(["true", "t", "yes", "y", "on", "1"]);
    (is_true || is_among(["false", "f", "no", "n", "off", "0"])).then_some(is_true)
}

pub(super) fn number(text: &str) -> Option<Number> {
    Number::parse_double(text).or_else(|| Number::parse(WrittenNumber::parse(text)?.only_reading()?))
}

/// With each accent and its letter as one character. Some programs, above all on macOS, store them as two.
pub(super) fn to_nfc(text: &str) -> Cow<'_, str> {
    if text.is_ascii() || is_nfc(text) { text.into() } else { Cow::Owned(text.nfc().collect()) }
}

/// Why text that looks like a number or a time reads as none.
#[derive(Clone, Copy, PartialEq)]
pub enum Ambiguity {
    /// As in `1,234`.
    DecimalMark,
    /// As in `5/3/2024`, `25/3/24`, or a time in the zone `IST`.
    Date,
    /// As in `10.11.12`.
    DateOrCode,
}

impl Ambiguity {
    pub fn of(text: &str) -> Option<Self> {
        if is_ambiguous_number(text) { Some(Self::DecimalMark) } else { Self::of_date(text) }
    }

    fn of_date(text: &str) -> Option<Self> {
        let time = WrittenTime::parse(text).filter(|time| time.only_reading().is_none())?;
        Some(if time.may_be_a_code() { Self::DateOrCode } else { Self::Date })
    }
}

fn is_ambiguous_number(text: &str) -> bool {
    WrittenNumber::parse(text).is_some_and(|number| number.is_ambiguous()) && Number::parse_double(text).is_none()
}

/// A numeral that has a point or a comma, as a table's cell is delivered. Other text is as it is.
fn plainly_spelt(text: &str) -> Cow<'_, str> {
    let number = text.contains(['.', ',']).then(|| WrittenNumber::parse(text)).flatten();
    number.and_then(|number| Some(number.normalized(text, number.only_reading()?))).map_or(text.into(), Cow::Owned)
}

/// Whether it may be a numeral that [equals](are_equal) another, as `19.5` does `19,5`, and `1234567` does `1,234,567`.
pub(super) fn has_other_spellings(text: &str) -> bool {
    let is_grouped_twice = |digits: &str| digits.len() > 6;
    WrittenNumber::parse(text).is_some_and(|number| text.contains(['.', ',']) || is_grouped_twice(number.digits))
}

fn order_as_times(a: &str, b: &str) -> Option<Ordering> {
    let of_day = |text| on_reference_day(read_time_of_day(text)?);
    let as_times = read_time(a).and_then(|a| a.partial_cmp(&read_time(b)?));
    as_times.or_else(|| of_day(a)?.partial_cmp(&of_day(b)?))
}

/// Whether both look like dates, and one does not say which it is. Their letters would give a wrong order.
fn are_unclear_dates(a: &str, b: &str) -> bool {
    match (Ambiguity::of_date(a), Ambiguity::of_date(b)) {
        (Some(Ambiguity::DateOrCode), Some(Ambiguity::DateOrCode)) => false,
        (Some(_), Some(_)) => a != b,
        (of_a, of_b) => [(a, of_a, b), (b, of_b, a)].into_iter().any(|(one, ambiguity, other)| {
            (ambiguity.is_some() || may_be_a_compact_date(one)) && read_time(other).is_some()
        }),
    }
}

/// By their letters, unless both are times or look like them.
pub(super) fn order_as_text(a: &str, b: &str) -> Option<Ordering> {
    budget::charge_bytes(a.len() + b.len());
    order_as_times(a, b).or_else(|| (!are_unclear_dates(a, b)).then(|| to_nfc(a).cmp(&to_nfc(b))))
}

pub(super) fn order(a: &str, b: &str) -> Option<Ordering> {
    budget::charge_bytes(a.len() + b.len());
    let is_numeral = |text, value: &Option<Number>| value.is_some() || is_ambiguous_number(text);
    match (number(a), number(b)) {
        (Some(a), Some(b)) => Some(a.cmp(&b)),
        (of_a, of_b) if is_numeral(a, &of_a) && is_numeral(b, &of_b) => (a == b).then_some(Ordering::Equal),
        _ => order_as_text(a, b),
    }
}

/// Codes such as `007` and `7`, or `1:10` and `01:10`, differ. Two spellings of one instant do not, nor `19,5` and `19.5`.
pub(super) fn are_equal(a: &str, b: &str) -> bool {
    budget::charge_bytes(a.len().min(b.len()));
    if a == b {
        return true;
    }
    budget::charge_bytes(a.len() + b.len());
    let is_zoneless = |text| read_time_of_day(text).is_some_and(|time| time.timezone_offset().is_none());
    match order_as_times(a, b) {
        Some(order) => order.is_eq() && !(is_zoneless(a) && is_zoneless(b)),
        None => to_nfc(&plainly_spelt(a)) == to_nfc(&plainly_spelt(b)),
    }
}
