//! Parses times and durations and computes with them, on XML Schema's calendar.

use oxsdatatypes::{Date, DateTime, DayTimeDuration, Decimal, Duration, Time, TimezoneOffset, YearMonthDuration};

use super::{Number, WrittenTime, time_of_day};
use crate::model::Timestamp;

fn start_of_1970() -> DateTime {
    static START: std::sync::LazyLock<DateTime> =
        std::sync::LazyLock::new(|| "1970-01-01T00:00:00Z".parse().expect("a valid time"));
    *START
}

/// Parses a point in time. One without a zone is in UTC, and a date stands for its midnight.
pub(super) fn parse_time(text: &str) -> Option<DateTime> {
    let parse = |text: &str| text.parse::<DateTime>().ok().or_else(|| text.parse::<Date>().ok()?.try_into().ok());
    let text = text.trim();
    let may_be_plain = (10..64).contains(&text.len()) && text.as_bytes()[4] == b'-';
    let plain = may_be_plain.then(|| parse(text)).flatten();
    let time = plain.or_else(|| parse(&WrittenTime::parse(text)?.only_reading()?))?;
    if time.timezone_offset().is_some() { Some(time) } else { time.adjust(Some(TimezoneOffset::UTC)) }
}

pub(super) fn parse_time_of_day(text: &str) -> Option<Time> {
    let text = Some(text.trim()).filter(|text| text.len() < 64 && text.starts_with(|c: char| c.is_ascii_digit()))?;
    text.parse().ok().or_else(|| time_of_day(text)?.parse().ok())
}

/// Puts a time of day on a fixed date, in its own zone or else in UTC. That is how XML Schema orders times of day.
pub(super) fn on_reference_day(time: Time) -> Option<DateTime> {
    parse_time(&format!("1970-01-01T{time}"))
}

/// Parses XML Schema's durations, and the weeks of ISO 8601, which JSON Schema has too.
pub(super) fn parse_duration(text: &str) -> Option<Duration> {
    let text = Some(text.trim()).filter(|text| text.starts_with(['P', '-']))?;
    match text.strip_prefix('P').and_then(|rest| rest.strip_suffix('W')) {
        Some(weeks) => duration_from_seconds(&Number::Integer(i64::from(weeks.parse::<u32>().ok()?) * 7 * 86_400)),
        None => text.parse().ok(),
    }
}

/// The seconds since the start of 1970.
pub(super) fn seconds(time: &DateTime) -> Number {
    time.checked_sub(start_of_1970()).and_then(length).unwrap_or(Number::Integer(0))
}

/// A duration in seconds.
pub(super) fn length(duration: DayTimeDuration) -> Option<Number> {
    Number::parse(&duration.as_seconds().to_string())
}

pub(super) fn duration_from_seconds(seconds: &Number) -> Option<Duration> {
    let seconds = seconds.rounded(9, bigdecimal::RoundingMode::HalfEven)?;
    Some(DayTimeDuration::new(seconds.to_string().parse::<Decimal>().ok()?).into())
}

/// Adds a duration to a time. `None` if the result is outside the years that RFC 3339 can write.
pub(super) fn add_duration(time: DateTime, by: Duration) -> Option<DateTime> {
    let is_near = by.years().abs() < 10_000 && by.days().abs() < 4_000_000;
    time.checked_add_duration(is_near.then_some(by)?).filter(|time| (0..=9999).contains(&time.year()))
}

/// Adds a duration to a time of day. The result wraps round at midnight.
pub(super) fn add_duration_to_time_of_day(time: Time, by: Duration) -> Option<Time> {
    let moved = Time::from(add_duration(on_reference_day(time)?, by)?);
    if time.timezone_offset().is_some() { Some(moved) } else { moved.adjust(None) }
}

/// The time that is this many seconds after the start of 1970.
pub(super) fn epoch(seconds: &Number) -> Option<DateTime> {
    add_duration(start_of_1970(), duration_from_seconds(seconds).filter(|_| seconds.to_f64().abs() < 1e12)?)
}

/// The time, rounded down to the millisecond.
pub fn timestamp(time: &DateTime) -> Option<Timestamp> {
    let milliseconds = seconds(time).times(&Number::Integer(1000))?.rounded(0, bigdecimal::RoundingMode::Floor)?;
    Timestamp::from_millisecond(milliseconds.to_i64()?).ok()
}

/// SQL's `EXTRACT`: a part of a time, in the time's own zone.
pub(super) fn extract(part: &str, time: &DateTime) -> Option<Number> {
    let date = || jiff::civil::Date::new(time.year().try_into().ok()?, time.month() as i8, time.day() as i8).ok();
    Some(Number::Integer(match part {
        "YEAR" => time.year(),
        "QUARTER" => time.month().div_ceil(3).into(),
        "MONTH" => time.month().into(),
        "WEEK" => date()?.iso_week_date().week().into(),
        "DAY" => time.day().into(),
        "DOY" => date()?.day_of_year().into(),
        "DOW" => date()?.weekday().to_sunday_zero_offset().into(),
        "ISODOW" => date()?.weekday().to_monday_one_offset().into(),
        "HOUR" => time.hour().into(),
        "MINUTE" => time.minute().into(),
        "SECOND" => return Number::parse(&time.second().to_string()),
        "EPOCH" => return Some(seconds(time)),
        _ => return None,
    }))
}

/// Parses a duration in ISO 8601, or as SQL writes it, such as `1 hour 30 minutes`.
pub fn parse_interval(text: &str) -> Option<Duration> {
    if let Some(duration) = parse_duration(text) {
        return Some(duration);
    }
    let words: Vec<_> = text.split_whitespace().collect();
    let parts = words.chunks(2).map(|pair| {
        let [amount, unit] = pair else { return None };
        let amount = Number::parse(amount)?;
        let months = |each| Some(YearMonthDuration::new(amount.times(&Number::Integer(each))?.to_i64()?).into());
        let seconds = |each| duration_from_seconds(&amount.times(&Number::Integer(each))?);
        match unit.to_lowercase().trim_end_matches('s') {
            "year" => months(12),
            "month" => months(1),
            "week" => seconds(7 * 86_400),
            "day" => seconds(86_400),
            "hour" => seconds(3600),
            "minute" => seconds(60),
            "second" => seconds(1),
            _ => None,
        }
    });
    parts.reduce(|sum, part| sum?.checked_add(part?))?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn weeks_are_a_duration() {
        assert_eq!(parse_duration("P2W"), Some("P14D".parse().unwrap()));
        assert_eq!(parse_duration("PW"), None);
    }
}
