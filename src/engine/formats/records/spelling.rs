//! The numbers and dates of a table's column. A cell that can be read in two ways is read as its source or its column says, or refused.

use crate::engine::scalar::{DateForm, WrittenNumber, WrittenTime};
use crate::model::{CsvOptions, DateOrder, DecimalMark, Error, Result};

/// What a column's cells show of how it is written.
#[derive(Clone, Copy, Default)]
pub struct ColumnProfile {
    /// Of a decimal point, and of a decimal comma: whether the source states it, or a cell can be read only with it.
    marks: [bool; 2],
    /// The same of the day first, and of the month first.
    orders: [bool; 2],
    delimiter: u8,
    options: CsvOptions,
    counts: Counts,
    /// How many of its numbers would be days from 1954 to 2064 to a spreadsheet.
    day_numbers: u32,
    /// The source states it, or a cell has one. Points between thousands alone may be a code's.
    has_decimal_comma: bool,
    has_ambiguous_number: bool,
    has_ambiguous_date: bool,
    has_short_year: bool,
    has_unclear_zone: bool,
    /// Its cells are keys of records, whose spelling must not depend on the other rows.
    pub(super) is_verbatim: bool,
    /// Another column's name differs from its own only in letter case.
    pub has_case_twin: bool,
}

/// How many of a column's cells are of each kind. Empty ones and placeholders are not counted.
#[derive(Clone, Copy, Default)]
struct Counts {
    numbers: u32,
    dates: u32,
    /// Digits with points and commas that are neither: a list, a version or an address.
    codes: u32,
    /// Numbers with a unit.
    measures: u32,
    /// All else, such as `open`, `<0,5` and `10-20`.
    words: u32,
}

type Readings = [Option<String>; 2];

/// What spreadsheets and databases write for a value that is missing.
pub(super) fn is_placeholder(cell: &str) -> bool {
    let words = ["", "-", "--", "–", "?", ".", "na", "n/a", "nan", "null", "none", r"\N"];
    words.iter().any(|word| word.eq_ignore_ascii_case(cell))
        || (cell.starts_with('#') && cell.ends_with(['!', '?', 'A']))
}

fn is_measure(cell: &str) -> bool {
    const UNITS: &str = "% ° °C °F mg g kg t lb lbs oz mm cm m km mi ft ml l ms s min h km/h m/s mph kn \
        W kW MW kWh V Pa hPa kPa bar psi Hz kB KB MB GB kr EUR USD GBP CHF NOK SEK DKK";
    let (number, unit) = cell.split_at(cell.rfind(|c: char| c.is_ascii_digit()).map_or(0, |last| last + 1));
    !number.is_empty() && WrittenNumber::parse(number).is_some() && UNITS.split(' ').any(|known| known == unit.trim())
}

fn differ(readings: &Readings) -> bool {
    matches!(readings, [Some(a), Some(b)] if a != b)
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
        ([Some(a), Some(b)], [true, true]) if a != b => Err(Error::invalid(format!(
            "`{cell}` may be {a} or {b}, and the rest of its column and the source's `csv` speak for both; {cure}"
        ))),
        ([Some(a), Some(b)], [false, false]) if a != b => Err(Error::invalid(format!(
            "`{cell}` may be {a} or {b}, and the rest of its column does not say which; {cure}"
        ))),
        ([a, b], [false, true]) => Ok(b.or(a)),
        ([a, b], _) => Ok(a.or(b)),
    }
}

impl ColumnProfile {
    pub(super) fn new(delimiter: u8, options: CsvOptions) -> Self {
        let marks = [DecimalMark::Point, DecimalMark::Comma].map(|mark| options.decimal == Some(mark));
        let orders = [DateOrder::DayFirst, DateOrder::MonthFirst].map(|order| options.date_order == Some(order));
        Self { marks, orders, delimiter, options, has_decimal_comma: marks[1], ..Self::default() }
    }

    pub(super) fn learn(&mut self, cell: &str) {
        let cell = cell.trim();
        if is_placeholder(cell) {
            return;
        }
        let whole = cell.split(['.', ',']).next().and_then(|whole| whole.parse::<u32>().ok());
        self.day_numbers += u32::from(matches!(whole, Some(20_000..60_000)));
        if cell.bytes().all(|byte| byte.is_ascii_digit()) {
            self.counts.numbers += 1;
        } else if let Some(number) = WrittenNumber::parse(cell) {
            note(&mut self.marks, &number.readings);
            self.has_decimal_comma |= cell.contains(',') && number.readings[0].is_none();
            self.has_ambiguous_number |= number.is_ambiguous() && (self.delimiter == b';' || cell.contains(','));
            *(if number.may_be_an_ip_address() { &mut self.counts.codes } else { &mut self.counts.numbers }) += 1;
        } else if let Some(time) = WrittenTime::parse(cell) {
            if matches!(time.form, DateForm::Numeric(_)) && !time.has_short_year {
                let readings = self.readings(&time);
                note(&mut self.orders, &readings);
                self.has_ambiguous_date |= differ(&readings);
            }
            self.has_short_year |= time.may_start_with_its_year();
            self.has_unclear_zone |= time.unclear_zone().is_some();
            self.counts.dates += 1;
        } else if is_measure(cell) {
            self.counts.measures += 1;
        } else if cell.contains(['.', ',']) && cell.chars().all(|c| c.is_ascii_digit() || "., ".contains(c)) {
            self.counts.codes += 1;
        } else {
            self.counts.words += 1;
        }
    }

    /// Whether it is a column of numbers, to judge by its cells alone.
    pub(super) fn is_numeric(&self) -> bool {
        let Counts { numbers, dates, codes, measures, words } = self.counts;
        codes == 0 && numbers > dates + measures + words
    }

    fn is_of_dates(&self) -> bool {
        let Counts { numbers, dates, codes, measures, words } = self.counts;
        dates > numbers + codes + measures + words
    }

    pub fn has_units(&self) -> bool {
        let Counts { numbers, dates, codes, measures, words } = self.counts;
        measures > 0 && measures + numbers > dates + codes + words
    }

    pub fn has_day_numbers(&self) -> bool {
        self.is_numeric() && self.day_numbers == self.counts.numbers
    }

    pub fn has_ambiguous_dates(&self) -> bool {
        self.has_ambiguous_date && self.is_of_dates()
    }

    /// Whether [`Self::normalize_untyped`] leaves a cell as it is that looks like a number or a date, and that filters cannot read.
    pub fn has_unread_cells(&self) -> bool {
        let Self { options, counts, marks, orders, .. } = *self;
        if self.is_verbatim {
            return self.has_ambiguous_number || self.has_ambiguous_date || self.has_unclear_zone;
        }
        let lacks_mark = options.decimal.is_none() && (counts.codes > 0 || marks[0] == marks[1]);
        let lacks_order = options.date_order.is_none() && orders[0] == orders[1];
        (self.has_ambiguous_number && lacks_mark && !self.is_numeric())
            || (((self.has_ambiguous_date && lacks_order) || self.has_unclear_zone) && !self.is_of_dates())
            || (self.has_short_year && options.date_order.is_none() && counts.codes == 0)
    }

    /// All of its table that bears on how a cell is read.
    pub fn fingerprint(&self) -> [u8; 10] {
        let [point, comma, day_first, month_first] =
            [self.marks[0], self.marks[1], self.orders[0], self.orders[1]].map(u8::from);
        let [numeric, dates, codes, decimal_comma, namesake] =
            [self.is_numeric(), self.is_of_dates(), self.counts.codes > 0, self.has_decimal_comma, self.has_case_twin]
                .map(u8::from);
        [self.delimiter, point, comma, day_first, month_first, numeric, dates, codes, decimal_comma, namesake]
    }

    /// `None` for what is no number. Cut into batches, a table may have more refused, but no cell read otherwise.
    pub fn parse_number(self, cell: &str, is_whole: bool) -> Result<Option<String>> {
        // A number has no room for its currency.
        let number = WrittenNumber::parse(cell).filter(|number| !number.has_currency);
        number.map_or(Ok(None), |number| self.value_of(cell, &number, is_whole))
    }

    fn value_of(self, cell: &str, number: &WrittenNumber<'_>, is_whole: bool) -> Result<Option<String>> {
        // Tables have semicolons where a point stands between thousands. In others it is a decimal point.
        let seen = match self.marks {
            marks if self.delimiter == b';' || self.options.decimal.is_some() || cell.contains(',') => marks,
            [_, has_commas] => [!is_whole && !has_commas, false],
        };
        let cure =
            "set the source's `csv.decimal`, or write it with no mark between thousands and other than three decimals";
        choose(cell, number.readings.clone(), seen, cure)
    }

    fn readings(&self, time: &WrittenTime<'_>) -> Readings {
        time.readings(self.options.date_order == Some(DateOrder::MonthFirst))
    }

    /// `None` for what is no date.
    pub fn parse_time(self, cell: &str) -> Result<Option<String>> {
        let Some(time) = WrittenTime::parse(cell) else { return Ok(None) };
        if let Some(zone) = time.unclear_zone() {
            return Err(Error::invalid(format!(
                "`{cell}` is in the zone `{zone}`, which does not tell its offset; write that, as in +01:00"
            )));
        }
        if time.may_start_with_its_year() && self.options.date_order.is_none() {
            return Err(Error::invalid(format!(
                "`{cell}` does not show which part is its year; set the source's `csv.date_order`, or write it as year-month-day"
            )));
        }
        choose(
            cell,
            self.readings(&time),
            self.orders,
            "set the source's `csv.date_order`, or write it as year-month-day",
        )
    }

    /// The plain spelling of a cell that has no type, if its column is one of numbers or of dates, or if it has two readings and
    /// its source or its column says which. `None` leaves it as it is.
    ///
    /// Filters read a cell with one reading however it is spelt, so whatever may as well be a code is left alone.
    pub fn normalize_untyped(self, cell: &str) -> Result<Option<String>> {
        if self.is_verbatim {
            return Ok(None);
        }
        if let Some(number) = cell.contains(['.', ',']).then(|| WrittenNumber::parse(cell)).flatten() {
            return Ok(self.untyped_number(cell, &number)?.map(|reading| number.normalized(cell, &reading)));
        }
        match (self.counts.dates > 0).then(|| WrittenTime::parse(cell)).flatten() {
            Some(time) => self.untyped_time(cell, &time),
            None => Ok(None),
        }
    }

    fn untyped_number(self, cell: &str, number: &WrittenNumber<'_>) -> Result<Option<String>> {
        let is_stated = self.options.decimal.is_some();
        if number.is_ambiguous() {
            return match self.value_of(cell, number, false) {
                value if is_stated || self.is_numeric() => value,
                value => Ok(value.unwrap_or_default().filter(|_| self.counts.codes == 0)),
            };
        }
        // Where commas part the cells, `1,2` and `101,102,103` are often lists.
        let may_be_a_list = self.delimiter == b',' && !is_stated && !cell.contains('.');
        let may_be_a_code = cell.matches('.').count() > 1 && !self.has_decimal_comma;
        if self.is_numeric() && !may_be_a_list && !may_be_a_code {
            self.value_of(cell, number, false)
        } else {
            Ok(None)
        }
    }

    fn untyped_time(self, cell: &str, time: &WrittenTime<'_>) -> Result<Option<String>> {
        let is_stated = self.options.date_order.is_some();
        // A version has no leading zeros.
        let is_padded = || cell.contains('.') && cell.split('.').any(|part| part.starts_with('0'));
        let is_ambiguous = || time.may_start_with_its_year() || differ(&self.readings(time));
        match time.form {
            DateForm::YearFirst if time.unclear_zone().is_none() => Ok(None),
            _ if time.may_be_a_code() && !is_stated && !is_padded() => Ok(None),
            _ if self.is_of_dates() => self.parse_time(cell),
            _ if !is_ambiguous() => Ok(None),
            _ if is_stated => self.parse_time(cell),
            _ => Ok(self.parse_time(cell).unwrap_or_default()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first cell of a column.
    fn first(column: &str, read: fn(ColumnProfile, &str) -> Result<Option<String>>) -> String {
        let mut habit = ColumnProfile::default();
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
            assert_eq!(first(column, |habit, cell| habit.parse_number(cell, false)), expected, "{column}")
        });
    }

    #[test]
    fn an_untyped_cell_is_respelt_only_in_a_column_of_numbers_or_dates() {
        let cases = [
            ("19,5|7|n/a", "19.5"),
            ("$1,019.50", "$1019.50"),
            ("1,234", "refused"),
            ("25/3/2024", "2024-03-25"),
            ("5/3/2024", "refused"),
            ("2024-03-05 14:30 IST", "refused"),
            ("2024-03-05 14:30", ""),
            ("1,2|1,2,3", ""),
            ("1,234|see above", ""),
            ("555 123 456", ""),
            ("192.168.100.200", ""),
            ("10.11.12", ""),
            ("25.03.23", "refused"),
            ("555.123.456", ""),
            ("1.234.567|2,5", "1234567"),
            ("1,234|19,5|<0,5", "1.234"),
            ("5/3/2024|25/3/2024|open|open", "2024-03-05"),
        ];
        cases.into_iter().for_each(|(column, expected)| {
            assert_eq!(first(column, ColumnProfile::normalize_untyped), expected, "{column}")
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
            ("5/3/24", "refused"),
            ("30.2.2024", ""),
        ];
        cases
            .into_iter()
            .for_each(|(column, expected)| assert_eq!(first(column, ColumnProfile::parse_time), expected, "{column}"));
    }
}
