//! Times (RFC 3339) and durations (ISO 8601), as the API writes them.

use std::str::FromStr;
use std::time::Duration;

pub use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Error, Result, excerpt};

/// The present, to the millisecond, which is what the database keeps.
pub fn now() -> Timestamp {
    to_millisecond(Timestamp::now())
}

pub(super) fn to_millisecond(time: Timestamp) -> Timestamp {
    Timestamp::from_millisecond(time.as_millisecond()).unwrap_or(time)
}

/// Many systems write the last day of 9999 for "never". The range of `jiff` ends a day earlier, so such a time becomes
/// the latest one that it can hold.
fn end_of_time(text: &str) -> Option<Timestamp> {
    let pieces = jiff::fmt::temporal::Pieces::parse(text).ok()?;
    (pieces.date().year() == 9999 && pieces.offset().is_some())
        .then_some(Timestamp::from_second(Timestamp::MAX.as_second()).ok()?)
}

pub fn parse_time(text: &str) -> Result<Timestamp> {
    let time = text
        .parse::<Timestamp>()
        .ok()
        .or_else(|| end_of_time(text))
        .filter(|_| text.starts_with(|c: char| c.is_ascii_digit()));
    time.map(to_millisecond).ok_or_else(|| {
        Error::invalid(format!(
            "`{}` is not an RFC 3339 time with an offset, such as 2030-01-31T12:00:00Z (in a URL, write `+` as `%2B`)",
            excerpt(text, 60)
        ))
    })
}

/// A time, or a duration counted from `from`.
pub fn parse_expiry(text: &str, from: Timestamp) -> Result<Timestamp> {
    parse_relative(text, |period| period.after(from))
}

/// A time, or a duration counted back from `from`.
pub fn parse_start(text: &str, from: Timestamp) -> Result<Timestamp> {
    parse_relative(text, |Period(span)| {
        let start = from.to_zoned_datetime(TimeZone::UTC).checked_sub(span);
        Ok(start.map_or(Timestamp::UNIX_EPOCH, |start| to_millisecond(start.timestamp()).max(Timestamp::UNIX_EPOCH)))
    })
}

fn parse_relative(text: &str, count: impl FnOnce(Period) -> Result<Timestamp>) -> Result<Timestamp> {
    if text.trim_start_matches(['-', '+']).starts_with(['P', 'p']) {
        return count(text.parse()?);
    }
    parse_time(text).map_err(|_| {
        Error::invalid(format!(
            "`{}` is neither an RFC 3339 time (2030-01-31T12:00:00Z) nor an ISO 8601 duration (PT5M)",
            excerpt(text, 60)
        ))
    })
}

/// An ISO 8601 duration that is not negative. Days, months and years follow the calendar in UTC.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String")]
#[schema(value_type = String, format = Duration, examples("PT30S"))]
pub struct Period(jiff::Span);

impl Period {
    pub fn after(self, start: Timestamp) -> Result<Timestamp> {
        let end = start.to_zoned_datetime(TimeZone::UTC).checked_add(self.0);
        let end = end.map_err(|_| Error::invalid(format!("{} ends after the year 9999", self.0)))?;
        Ok(to_millisecond(end.timestamp()))
    }

    /// The [length](Self::length) of a window, which must be at least a millisecond.
    pub fn milliseconds(self) -> Result<i64> {
        let length = i64::try_from(self.length()?.as_millis()).ok().filter(|length| *length > 0);
        length.ok_or_else(|| Error::invalid("it is shorter than a millisecond; give a duration such as PT10M"))
    }

    /// Whether it has months or years, whose length varies.
    pub fn has_months(self) -> bool {
        self.0.get_months() != 0 || self.0.get_years() != 0
    }

    /// How long it lasts if it starts now.
    pub fn length(self) -> Result<Duration> {
        let start = now();
        Ok(self.after(start)?.duration_since(start).unsigned_abs())
    }
}

impl std::fmt::Display for Period {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for Period {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match jiff::fmt::temporal::SpanParser::new().parse_span(text) {
            Ok(span) if span.is_negative() => Err(Error::invalid(format!("the duration `{text}` is negative"))),
            Ok(span) => Ok(Self(span)),
            Err(_) => Err(Error::invalid(format!(
                "`{}` is not an ISO 8601 duration, such as PT30S, PT5M or P1D, or is too long for the calendar",
                excerpt(text, 60)
            ))),
        }
    }
}

impl TryFrom<String> for Period {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_expiry_is_a_time_or_a_duration_by_the_calendar() {
        let from = parse_time("2030-01-31T12:00:00Z").unwrap();
        for (text, expected) in [
            ("PT0.5S", "2030-01-31T12:00:00.5Z"),
            ("9999-12-31T23:59:59Z", "9999-12-30T22:00:00Z"),
            ("P1M", "2030-02-28T12:00:00Z"),
            ("2031-01-01T01:00:00+01:00", "2031-01-01T00:00:00Z"),
        ] {
            assert_eq!(parse_expiry(text, from).unwrap().to_string(), expected);
        }
        for bad in ["", "5m", "-PT5M", "2030-01-31", "2030-01-31T12:00:00", "P9999Y"] {
            assert!(parse_expiry(bad, from).is_err(), "{bad}");
        }
    }
}
