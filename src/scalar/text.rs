//! What text reads as, and how two texts compare.

use std::borrow::Cow;
use std::cmp::Ordering;

use unicode_normalization::{UnicodeNormalization, is_nfc};

use super::time::{on_one_day, read_time, read_time_of_day};
use super::{Number, WrittenNumber};
use crate::budget;

pub fn truth(text: &str) -> Option<bool> {
    let is_among = |words: [&str; 6]| words.iter().any(|word| word.eq_ignore_ascii_case(text.trim()));
    let is_true = is_among(["true", "t", "yes", "y", "on", "1"]);
    (is_true || is_among(["false", "f", "no", "n", "off", "0"])).then_some(is_true)
}

pub(super) fn number(text: &str) -> Option<Number> {
    Number::read_double(text).or_else(|| Number::read(WrittenNumber::read(text)?.only_reading()?))
}

/// With each accent and its letter as one character. Some programs, above all on macOS, store them as two.
pub(super) fn composed(text: &str) -> Cow<'_, str> {
    if text.is_ascii() || is_nfc(text) { text.into() } else { Cow::Owned(text.nfc().collect()) }
}

/// By their letters, unless both are times.
pub(super) fn order_as_text(a: &str, b: &str) -> Ordering {
    budget::charge_bytes(a.len() + b.len());
    let of_day = |text| on_one_day(read_time_of_day(text)?);
    let as_times = read_time(a).and_then(|a| a.partial_cmp(&read_time(b)?));
    as_times.or_else(|| of_day(a)?.partial_cmp(&of_day(b)?)).unwrap_or_else(|| composed(a).cmp(&composed(b)))
}

pub(super) fn order(a: &str, b: &str) -> Ordering {
    budget::charge_bytes(a.len() + b.len());
    number(a).and_then(|a| Some(a.cmp(&number(b)?))).unwrap_or_else(|| order_as_text(a, b))
}

/// Codes such as `007` and `7`, or `1:10` and `01:10`, differ. Two spellings of one instant do not.
pub(super) fn are_equal(a: &str, b: &str) -> bool {
    budget::charge_bytes(a.len().min(b.len()));
    let is_zoneless = |text| read_time_of_day(text).is_some_and(|time| time.timezone_offset().is_none());
    a == b || (order_as_text(a, b).is_eq() && !(is_zoneless(a) && is_zoneless(b)))
}
