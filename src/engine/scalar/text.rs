//! Coerces text to booleans and numbers, and compares two texts.
//!
//! Neither side has a type here, so the texts decide: `9` is less than `10` as numbers, and two dates are ordered as
//! times in whatever form they are written. Other text is ordered by its characters.

use std::borrow::Cow;
use std::cmp::Ordering;

use unicode_normalization::{UnicodeNormalization, is_nfc};

use super::time::{on_reference_day, parse_time, parse_time_of_day};
use super::time_text::{may_be_a_compact_date, starts_name_of_month_or_weekday};
use super::{Number, WrittenNumber, WrittenTime};
use crate::engine::budget;

/// Parses the usual words for true and false, in any letter case.
pub fn parse_boolean(text: &str) -> Option<bool> {
    let word = text.trim().as_bytes();
    let mut lower = [0; 5];
    let lower = lower.get_mut(..word.len())?;
    lower.iter_mut().zip(word).for_each(|(lower, byte)| *lower = byte.to_ascii_lowercase());
    match &*lower {
        b"true" | b"t" | b"yes" | b"y" | b"on" | b"1" => Some(true),
        b"false" | b"f" | b"no" | b"n" | b"off" | b"0" => Some(false),
        _ => None,
    }
}

/// Whether the text's first letters rule out that it is a number, a time or a duration, as those of most words and
/// codes do. That saves trying each of their forms.
pub(super) fn is_only_text(text: &str) -> bool {
    match *text.as_bytes() {
        [first, ..] if !first.is_ascii_alphabetic() => false,
        [b'P', second, ..] if second == b'T' || !second.is_ascii_alphabetic() => false,
        [a, b, c, ..] => {
            let start = [a, b, c].map(|letter| letter.to_ascii_lowercase());
            start != *b"inf" && !starts_name_of_month_or_weekday(start)
        }
        _ => true,
    }
}

/// Parses a number as programs or people write it, unless it is ambiguous.
pub(super) fn number(text: &str) -> Option<Number> {
    Number::parse_double(text).or_else(|| Number::parse(WrittenNumber::parse(text)?.only_reading()?))
}

/// The text in Unicode's normal form C, in which a letter and its accent are one character. Some programs, above all on
/// macOS, store them as two.
pub fn to_nfc(text: &str) -> Cow<'_, str> {
    if text.is_ascii() || is_nfc(text) { text.into() } else { Cow::Owned(text.nfc().collect()) }
}

/// Why text that looks like a number or a time is not parsed as one.
#[derive(Clone, Copy, PartialEq)]
pub enum Ambiguity {
    /// The mark may be a decimal point or may separate thousands, as in `1,234`.
    DecimalMark,
    /// The order of the date's parts or its zone is unclear, as in `5/3/2024`, `25/3/24`, or a time in the zone `IST`.
    Date,
    /// It may not be a date at all, as in `10.11.12`.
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

/// Normalises a numeral that has a point or a comma, as is done to a table's cell for delivery. Other text stays as it
/// is.
fn normalized_numeral(text: &str) -> Cow<'_, str> {
    let number = text.contains(['.', ',']).then(|| WrittenNumber::parse(text)).flatten();
    number.and_then(|number| Some(number.normalized(text, number.only_reading()?))).map_or(text.into(), Cow::Owned)
}

/// Whether the text may be a numeral that [equals](are_equal) a different text, as `19.5` equals `19,5`, and `1234567`
/// equals `1,234,567`.
pub(super) fn has_other_spellings(text: &str) -> bool {
    let is_grouped_twice = |digits: &str| digits.len() > 6;
    WrittenNumber::parse(text).is_some_and(|number| text.contains(['.', ',']) || is_grouped_twice(number.digits))
}

fn order_as_times(a: &str, b: &str) -> Option<Ordering> {
    let of_day = |text| on_reference_day(parse_time_of_day(text)?);
    let as_times = parse_time(a).and_then(|a| a.partial_cmp(&parse_time(b)?));
    as_times.or_else(|| of_day(a)?.partial_cmp(&of_day(b)?))
}

/// Whether both texts look like dates, and at least one is ambiguous. Their characters would give a wrong order.
fn are_ambiguous_dates(a: &str, b: &str) -> bool {
    match (Ambiguity::of_date(a), Ambiguity::of_date(b)) {
        (Some(Ambiguity::DateOrCode), Some(Ambiguity::DateOrCode)) => false,
        (Some(_), Some(_)) => a != b,
        (of_a, of_b) => [(a, of_a, b), (b, of_b, a)].into_iter().any(|(one, ambiguity, other)| {
            (ambiguity.is_some() || may_be_a_compact_date(one)) && parse_time(other).is_some()
        }),
    }
}

/// Orders two texts by their characters, unless both are times or look like times.
pub(super) fn order_as_text(a: &str, b: &str) -> Option<Ordering> {
    budget::charge_bytes(a.len() + b.len());
    order_as_times(a, b).or_else(|| (!are_ambiguous_dates(a, b)).then(|| to_nfc(a).cmp(&to_nfc(b))))
}

/// Orders two texts as numbers if both are numerals, and otherwise as [`order_as_text`] does.
pub(super) fn order(a: &str, b: &str) -> Option<Ordering> {
    budget::charge_bytes(a.len() + b.len());
    let is_numeral = |text, value: &Option<Number>| value.is_some() || is_ambiguous_number(text);
    match (number(a), number(b)) {
        (Some(a), Some(b)) => Some(a.cmp(&b)),
        (of_a, of_b) if is_numeral(a, &of_a) && is_numeral(b, &of_b) => (a == b).then_some(Ordering::Equal),
        _ => order_as_text(a, b),
    }
}

/// Whether two texts are equal. Codes such as `007` and `7`, or `1:10` and `01:10`, differ. Two spellings of one
/// instant are equal, and so are `19,5` and `19.5`.
pub(super) fn are_equal(a: &str, b: &str) -> bool {
    budget::charge_bytes(a.len().min(b.len()));
    if a == b {
        return true;
    }
    budget::charge_bytes(a.len() + b.len());
    if is_only_text(a) && is_only_text(b) {
        return to_nfc(a) == to_nfc(b);
    }
    let is_zoneless = |text| parse_time_of_day(text).is_some_and(|time| time.timezone_offset().is_none());
    match order_as_times(a, b) {
        Some(order) => order.is_eq() && !(is_zoneless(a) && is_zoneless(b)),
        None => to_nfc(&normalized_numeral(a)) == to_nfc(&normalized_numeral(b)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::scalar::time::parse_duration;

    #[test]
    fn text_that_is_ruled_out_by_its_first_letters_is_no_number_time_or_duration() {
        let starts = "a e E n7 P PT P- T Z in inf INFINITY nan Jan mar MAY Sept Mon, Tuesday thu x-ray Paris";
        let ends = ["", "5", "1D", "1H", "2W", " 2, 2030", " 02 Jan 2030 17:30:00", "12:30:00", "1.5"];
        let texts = starts.split(' ').flat_map(|start| ends.map(|end| [start, end].concat()));
        let (ruled_out, others): (Vec<_>, Vec<_>) = texts.partition(|text| is_only_text(text));
        let is_read = |text: &&String| {
            number(text).is_some()
                || WrittenNumber::parse(text).is_some()
                || parse_time(text).is_some()
                || parse_time_of_day(text).is_some()
                || parse_duration(text).is_some()
        };
        assert_eq!(ruled_out.iter().find(is_read), None);
        assert!(ruled_out.len() > 50 && others.iter().filter(is_read).count() > 10);
    }
}
