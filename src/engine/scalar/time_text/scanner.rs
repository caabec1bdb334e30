//! A backtracking scanner for the forms in which dates and times are written.
//!
//! Filters try these forms on all text that they compare. So each form is one pass, which allocates nothing and gives
//! up at the first character that does not fit.

use jiff::civil::Date;

use super::{Clock, DateForm, WrittenTime, Zone};

const MAX_BYTES: usize = 100;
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
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
/// The zone names that stand for one offset, in hours. `CST`, `BST` and `IST` are missing because each stands for
/// several.
const ZONES: [(&str, i32); 26] = [
    ("Z", 0),
    ("UT", 0),
    ("UTC", 0),
    ("GMT", 0),
    ("WET", 0),
    ("WEST", 1),
    ("CET", 1),
    ("CEST", 2),
    ("EET", 2),
    ("EEST", 3),
    ("MSK", 3),
    ("HKT", 8),
    ("SGT", 8),
    ("JST", 9),
    ("KST", 9),
    ("AEST", 10),
    ("AEDT", 11),
    ("NZST", 12),
    ("NZDT", 13),
    ("EDT", -4),
    ("EST", -5),
    ("CDT", -5),
    ("MDT", -6),
    ("MST", -7),
    ("PDT", -7),
    ("PST", -8),
];

/// The text that is left to scan. The methods for a whole form may consume text and then fail, so they are called
/// through [`Self::attempt`]. The others consume nothing if they find nothing.
#[derive(Clone, Copy)]
struct Scanner<'a>(&'a str);

impl<'a> Scanner<'a> {
    /// Runs `read`, and backtracks if it gives `None`.
    fn attempt<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut ahead = *self;
        read(&mut ahead).inspect(|_| *self = ahead)
    }

    fn take_while(&mut self, fits: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.0.split_at(self.0.find(|c| !fits(c)).unwrap_or(self.0.len()));
        self.0 = rest;
        taken
    }

    fn spaces(&mut self) -> bool {
        !self.take_while(char::is_whitespace).is_empty()
    }

    /// Consumes one of these characters.
    fn one_of(&mut self, among: &str) -> Option<char> {
        let sign = self.0.chars().next().filter(|c| among.contains(*c))?;
        self.0 = &self.0[sign.len_utf8()..];
        Some(sign)
    }

    /// Consumes a run of digits, if it has one of these lengths.
    fn digits(&mut self, lengths: &[usize]) -> Option<&'a str> {
        self.attempt(|it| Some(it.take_while(|c| c.is_ascii_digit())).filter(|digits| lengths.contains(&digits.len())))
    }

    fn number(&mut self, lengths: &[usize]) -> Option<u32> {
        self.digits(lengths)?.parse().ok()
    }

    /// Consumes one of the words, in any letter case, and returns its index.
    fn word(&mut self, among: &[&str]) -> Option<usize> {
        self.attempt(|it| {
            let word = it.take_while(|c| c.is_ascii_alphabetic());
            among.iter().position(|known| known.eq_ignore_ascii_case(word))
        })
    }

    /// Consumes one of the names, whole or cut to three letters or more, and returns its position counted from 1.
    fn name(&mut self, among: &[&str]) -> Option<u32> {
        self.attempt(|it| {
            let word = Some(it.take_while(|c| c.is_ascii_alphabetic())).filter(|word| word.len() >= 3)?;
            let matches_word =
                |name: &str| name.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
            (1..).zip(among).find(|(_, name)| matches_word(name)).map(|(number, _)| number)
        })
    }

    /// Consumes what stands between two parts of a date.
    fn separator(&mut self) -> Option<char> {
        let sign = self.one_of("-./,");
        let has_space = self.spaces();
        sign.or(has_space.then_some(' '))
    }

    fn day(&mut self) -> Option<u32> {
        self.number(&[1, 2]).inspect(|_| _ = self.word(&["st", "nd", "rd", "th"]))
    }

    /// `+2`, `+02`, `+0200` or `+02:00`, in minutes.
    fn offset(&mut self) -> Option<i32> {
        self.attempt(|it| {
            let sign = if it.one_of("+-−")? == '+' { 1 } else { -1 };
            let (hours, minutes) = match it.number(&[4]) {
                Some(both) => (both / 100, both % 100),
                None => (it.number(&[1, 2])?, it.one_of(":").map_or(Some(0), |_| it.number(&[2]))?),
            };
            (hours <= 14 && minutes < 60).then_some(sign * (hours * 60 + minutes) as i32)
        })
    }

    fn zone(&mut self) -> Option<Zone<'a>> {
        self.attempt(|it| {
            it.spaces();
            let name = it.take_while(|c| c.is_ascii_alphabetic() || "/_".contains(c));
            if ["Etc/UTC", "Etc/UCT", "Etc/GMT", "Etc/Universal", "Etc/Zulu"].contains(&name) {
                // These names count westwards: `Etc/GMT+2` is two hours behind.
                return Some(Zone::Minutes(-it.offset().unwrap_or(0)));
            }
            let hours = ZONES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, hours)| *hours);
            match hours {
                None if name.is_empty() => it.offset().map(Zone::Minutes),
                Some(0) => Some(Zone::Minutes(it.offset().unwrap_or(0))),
                Some(hours) => Some(Zone::Minutes(hours * 60)),
                None => {
                    let is_abbreviation = (3..=5).contains(&name.len()) && name.ends_with('T');
                    (is_abbreviation || (name.contains('/') && name.len() > 8)).then_some(Zone::Unclear(name))
                }
            }
        })
    }

    /// Consumes a time of day. `marks` are the characters that may stand between the hour and the minute.
    fn clock(&mut self, marks: &str) -> Option<Clock<'a>> {
        self.attempt(|it| {
            let hour = it.number(&[1, 2])?;
            let mut next = || it.attempt(|it| it.one_of(marks).and_then(|_| it.number(&[2])));
            let minute = next();
            let second = next();
            let fraction = it.attempt(|it| match second.and(it.one_of(".,:"))? {
                ':' => it.digits(&[3]),
                _ => Some(it.take_while(|c| c.is_ascii_digit())).filter(|digits| !digits.is_empty()),
            });
            let half = it.attempt(|it| {
                it.spaces();
                it.word(&["am", "pm"])
            });
            let hour = match half {
                Some(half) => (1..=12).contains(&hour).then_some(hour % 12 + 12 * half as u32)?,
                None => minute.and(Some(hour))?,
            };
            let minute = minute.unwrap_or(0);
            let fraction = fraction.unwrap_or_default();
            (hour < 24 && minute < 60 && second <= Some(60)).then(|| Clock {
                hour,
                minute,
                second,
                fraction,
                zone: it.zone(),
            })
        })
    }

    /// ISO 8601 without separators, as in `20300101T053000Z`, or with them only in the time.
    fn basic(&mut self) -> Option<WrittenTime<'a>> {
        let date = self.number(&[8])?;
        let clock = match self.one_of("Tt ")? {
            ' ' => self.clock(":")?,
            _ => self.clock(":").or_else(|| self.basic_clock())?,
        };
        let dates = [calendar_date(date / 10_000, date / 100 % 100, date % 100); 2];
        Some(WrittenTime { dates, form: DateForm::YearFirst, has_short_year: false, clock: Some(clock) })
    }

    fn basic_clock(&mut self) -> Option<Clock<'a>> {
        let (time, fraction) = match self.number(&[4]) {
            Some(to_the_minute) => (to_the_minute * 100, ""),
            None => (self.number(&[6])?, self.one_of(".,").map_or("", |_| self.take_while(|c| c.is_ascii_digit()))),
        };
        let hour = time / 10_000;
        let minute = time / 100 % 100;
        let second = Some(time % 100);
        Some(Clock { hour, minute, second, fraction, zone: self.zone() })
    }

    /// `2030:01:01 05:30:00`, as cameras write it.
    fn exif(&mut self) -> Option<WrittenTime<'a>> {
        let year = self.number(&[4])?;
        let mut next = || self.one_of(":").and_then(|_| self.number(&[2]));
        let dates = [calendar_date(year, next()?, next()?); 2];
        let clock = Some(self.one_of(" ").and_then(|_| self.clock(":"))?);
        Some(WrittenTime { dates, form: DateForm::YearFirst, has_short_year: false, clock })
    }

    /// `01JAN2030`, as SAS and Stata write it.
    fn packed(&mut self) -> Option<WrittenTime<'a>> {
        let day = self.number(&[1, 2])?;
        let month = self.name(&MONTHS)?;
        let year = self.number(&[4])?;
        let dates = [calendar_date(year, month, day); 2];
        Some(WrittenTime { dates, form: DateForm::Named, has_short_year: false, clock: None })
    }

    /// `2030-01-02`, `2030/1/2` or `2030 Jan 2`.
    fn year_first(&mut self) -> Option<WrittenTime<'a>> {
        let year = self.number(&[4])?;
        let sign = self.separator()?;
        let month = self.name(&MONTHS).or_else(|| self.number(&[1, 2]).filter(|_| "-./".contains(sign)))?;
        let day = self.separator().filter(|second| *second == sign).and_then(|_| self.day())?;
        let dates = [calendar_date(year, month, day); 2];
        Some(WrittenTime { dates, form: DateForm::YearFirst, has_short_year: false, clock: None })
    }

    /// `Jan 1, 2030`, or with the time before the year, as `date` and git print it.
    fn month_first(&mut self) -> Option<WrittenTime<'a>> {
        let month = self.name(&MONTHS)?;
        let day = self.separator().and_then(|_| self.day())?;
        self.separator()?;
        let mut clock = self.clock(":");
        self.spaces();
        let dates = [calendar_date(self.number(&[4])?, month, day); 2];
        clock.iter_mut().for_each(|clock| clock.zone = clock.zone.or_else(|| self.zone()));
        Some(WrittenTime { dates, form: DateForm::Named, has_short_year: false, clock })
    }

    /// `2.1.2030`, `1/2/30` or `2 Jan 2030`.
    fn year_last(&mut self) -> Option<WrittenTime<'a>> {
        let start = self.0.len();
        let first = self.day()?;
        let sign = self.separator()?;
        let named = self.name(&MONTHS);
        let second = named.or_else(|| self.number(&[1, 2]).filter(|_| "-./".contains(sign)))?;
        self.separator().filter(|next| named.is_some() || *next == sign)?;
        let short = self.number(&[2]).map(|year| year + if year < 69 { 2000 } else { 1900 });
        // These keep out versions such as 6.1.7601 and 1.2.10.
        let year = short.or_else(|| self.number(&[4]).filter(|year| matches!(year, 1000..=2200 | 9999)))?;
        if short.is_some() && named.is_none() && sign != '/' && start - self.0.len() < 8 {
            return None;
        }
        let (form, dates) = match named {
            Some(month) => (DateForm::Named, [calendar_date(year, month, first); 2]),
            None => (DateForm::Numeric(sign), [calendar_date(year, second, first), calendar_date(year, first, second)]),
        };
        Some(WrittenTime { dates, form, has_short_year: short.is_some(), clock: None })
    }

    fn clock_after_a_date(&mut self) -> Option<Clock<'a>> {
        // DB2 puts a hyphen before a time that has points. Before a time with colons, a hyphen starts the date's zone.
        let marks = if self.one_of("Tt,:_-") == Some('-') { "." } else { ":." };
        self.spaces();
        self.word(&["at"]);
        self.spaces();
        self.clock(marks)
    }

    /// Whether all that is left is the zone's name after its offset, as Go, Java, JavaScript and mail write it.
    fn is_only_a_zone_name(mut self) -> bool {
        self.spaces();
        if matches!(self.0.as_bytes(), [b'(', .., b')'] | [b'[', .., b']']) {
            return true;
        }
        let name = self.take_while(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || "+-".contains(c));
        name.len() <= 5 && (self.0.is_empty() || self.0.starts_with(" m="))
    }
}

fn calendar_date(year: u32, month: u32, day: u32) -> Option<Date> {
    Date::new(year.try_into().ok()?, month.try_into().ok()?, day.try_into().ok()?).ok()
}

impl<'a> WrittenTime<'a> {
    /// Parses text that is a date, perhaps with a time, and nothing else.
    pub fn parse(text: &'a str) -> Option<Self> {
        let text = Some(text.trim()).filter(|text| (6..=MAX_BYTES).contains(&text.len()))?;
        let mut scanner = Scanner(text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text));
        let has_weekday = scanner.name(&WEEKDAYS).and_then(|_| scanner.separator()).is_some();
        let forms = [
            Scanner::year_first,
            Scanner::year_last,
            Scanner::month_first,
            Scanner::basic,
            Scanner::exif,
            Scanner::packed,
        ];
        let mut time = forms.into_iter().find_map(|form| scanner.attempt(form))?;
        time.clock = time.clock.or_else(|| scanner.attempt(Scanner::clock_after_a_date));
        let zone = time.clock.as_mut().and_then(|clock| clock.zone.as_mut());
        let is_whole = match zone {
            Some(Zone::Minutes(_)) => scanner.is_only_a_zone_name(),
            // In the form of RFC 2822, which has a comma after the weekday, `CST` is the North American zone.
            Some(zone @ Zone::Unclear("CST")) if has_weekday && text.as_bytes()[3] == b',' => {
                *zone = Zone::Minutes(-6 * 60);
                scanner.0.is_empty()
            }
            _ => scanner.0.is_empty(),
        };
        (is_whole && time.dates.iter().any(Option::is_some)).then_some(time)
    }
}

/// Whether three letters in lower case start such a name. A date that starts with a letter starts with one of those.
pub fn starts_name_of_month_or_weekday(letters: [u8; 3]) -> bool {
    letters[1].is_ascii_alphabetic()
        && MONTHS.iter().chain(&WEEKDAYS).any(|name| name.as_bytes().first_chunk() == Some(&letters))
}

/// Whether digits may be a date, perhaps with its time, as `20240325` may.
pub fn may_be_a_compact_date(text: &str) -> bool {
    let text = text.trim();
    let is_digits = matches!(text.len(), 8 | 12 | 14) && text.bytes().all(|byte| byte.is_ascii_digit());
    is_digits && text[..8].parse().is_ok_and(|it: u32| calendar_date(it / 10_000, it / 100 % 100, it % 100).is_some())
}

/// Parses a time without a date, and returns it as XML Schema spells it.
pub fn time_of_day(text: &str) -> Option<String> {
    let mut scanner = Scanner(text.trim());
    let clock = scanner.clock(":").filter(|_| scanner.0.is_empty())?;
    // `09:00-10:00` is a range from nine to ten, and not a time with an offset.
    clock.plain().filter(|_| clock.second.is_some() || !text.contains('-'))
}
