//! Reading the numbers and dates in a CSV column, whose notation depends on the writer's locale.
//!
//! Some cells have two readings: `1,234` is 1.234 or 1234, and `5/3/2024` is in March or in May. A [`ColumnProfile`]
//! observes every cell of a column, and gathers evidence from those that have only one reading, such as `19,5` or
//! `25/3/2024`. An ambiguous cell is then read as the data source's options or that evidence say. If they say nothing,
//! or both, it is refused.
//!
//! A profile is plain data, without locks.

use crate::engine::scalar::{DateForm, WrittenNumber, WrittenTime};
use crate::model::{CsvOptions, DateOrder, DecimalMark, Error, Result};

/// What a column's cells show about how it is written.
#[derive(Clone, Copy, Default)]
pub struct ColumnProfile {
    /// Whether there is evidence for a decimal point, and for a decimal comma: the source states it, or some cell can
    /// be read only with it.
    decimal_marks: [bool; 2],
    /// Whether there is such evidence for the day coming first, and for the month coming first.
    date_orders: [bool; 2],
    delimiter: u8,
    options: CsvOptions,
    counts: CellCounts,
    /// How many of the numbers a spreadsheet would show as dates from 1954 to 2064.
    day_numbers: u32,
    /// Whether the source states a decimal comma, or a cell has one. Points between groups of three digits are no
    /// evidence for a decimal comma, as codes have such points too.
    has_decimal_comma: bool,
    has_ambiguous_number: bool,
    has_ambiguous_date: bool,
    has_short_year: bool,
    has_unclear_zone: bool,
    /// Whether the cells are keys of records, whose spelling must not depend on the other rows.
    pub(super) is_verbatim: bool,
    /// Whether another column's name differs from this one's only in letter case.
    pub has_case_twin: bool,
}

/// How many of a column's cells are of each kind. Empty ones and placeholders are not counted.
#[derive(Clone, Copy, Default)]
struct CellCounts {
    numbers: u32,
    dates: u32,
    /// Digits with points and commas that are neither a number nor a date: a list, a version or an address.
    codes: u32,
    /// Numbers with a unit.
    measures: u32,
    /// All else, such as `open`, `<0,5` and `10-20`.
    words: u32,
}

/// A cell's value under each of two conventions: decimal point and comma, or day first and month first. A reading is
/// `None` if the cell is not valid under that convention.
type Readings = [Option<String>; 2];

/// Whether a cell is one of the things that spreadsheets and databases write for a missing value.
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

fn readings_differ(readings: &Readings) -> bool {
    matches!(readings, [Some(a), Some(b)] if a != b)
}

/// Counts a cell that has only one reading as evidence for that convention.
fn record_evidence(evidence: &mut [bool; 2], readings: &Readings) {
    match readings {
        [Some(_), None] => evidence[0] = true,
        [None, Some(_)] => evidence[1] = true,
        _ => {}
    }
}

/// Picks the reading that the evidence supports. If the readings differ and the evidence does not decide, the error
/// ends with `advice`.
fn choose_reading(cell: &str, readings: Readings, evidence: [bool; 2], advice: &str) -> Result<Option<String>> {
    match (readings, evidence) {
        ([Some(a), Some(b)], [true, true]) if a != b => Err(Error::invalid(format!(
            "`{cell}` may be {a} or {b}, and the rest of its column and the source's `csv` speak for both; {advice}"
        ))),
        ([Some(a), Some(b)], [false, false]) if a != b => Err(Error::invalid(format!(
            "`{cell}` may be {a} or {b}, and the rest of its column does not say which; {advice}"
        ))),
        ([a, b], [false, true]) => Ok(b.or(a)),
        ([a, b], _) => Ok(a.or(b)),
    }
}

impl ColumnProfile {
    pub(super) fn new(delimiter: u8, options: CsvOptions) -> Self {
        let decimal_marks = [DecimalMark::Point, DecimalMark::Comma].map(|mark| options.decimal == Some(mark));
        let date_orders = [DateOrder::DayFirst, DateOrder::MonthFirst].map(|order| options.date_order == Some(order));
        Self { decimal_marks, date_orders, delimiter, options, has_decimal_comma: decimal_marks[1], ..Self::default() }
    }

    /// Adds one cell to the profile.
    pub(super) fn observe(&mut self, cell: &str) {
        let cell = cell.trim();
        if is_placeholder(cell) {
            return;
        }
        let whole = cell.split(['.', ',']).next().and_then(|whole| whole.parse::<u32>().ok());
        self.day_numbers += u32::from(matches!(whole, Some(20_000..60_000)));
        if cell.bytes().all(|byte| byte.is_ascii_digit()) {
            self.counts.numbers += 1;
        } else if let Some(number) = WrittenNumber::parse(cell) {
            record_evidence(&mut self.decimal_marks, &number.readings);
            self.has_decimal_comma |= cell.contains(',') && number.readings[0].is_none();
            self.has_ambiguous_number |= number.is_ambiguous() && (self.delimiter == b';' || cell.contains(','));
            *(if number.may_be_an_ip_address() { &mut self.counts.codes } else { &mut self.counts.numbers }) += 1;
        } else if let Some(time) = WrittenTime::parse(cell) {
            if matches!(time.form, DateForm::Numeric(_)) && !time.has_short_year {
                let readings = self.readings(&time);
                record_evidence(&mut self.date_orders, &readings);
                self.has_ambiguous_date |= readings_differ(&readings);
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
        let CellCounts { numbers, dates, codes, measures, words } = self.counts;
        codes == 0 && numbers > dates + measures + words
    }

    fn is_date_column(&self) -> bool {
        let CellCounts { numbers, dates, codes, measures, words } = self.counts;
        dates > numbers + codes + measures + words
    }

    /// Whether the column is mostly numbers, some or all of them with a unit, such as `5 kg`.
    pub fn has_units(&self) -> bool {
        let CellCounts { numbers, dates, codes, measures, words } = self.counts;
        measures > 0 && measures + numbers > dates + codes + words
    }

    /// Whether all the column's numbers could be dates that a spreadsheet wrote as day counts.
    pub fn has_day_numbers(&self) -> bool {
        self.is_numeric() && self.day_numbers == self.counts.numbers
    }

    pub fn has_ambiguous_dates(&self) -> bool {
        self.has_ambiguous_date && self.is_date_column()
    }

    /// Whether some cell looks like a number or a date, but stays text that filters cannot read, because
    /// [`Self::normalize_untyped`] does not rewrite it.
    pub fn has_unread_cells(&self) -> bool {
        let Self { options, counts, decimal_marks, date_orders, .. } = *self;
        if self.is_verbatim {
            return self.has_ambiguous_number || self.has_ambiguous_date || self.has_unclear_zone;
        }
        let lacks_mark = options.decimal.is_none() && (counts.codes > 0 || decimal_marks[0] == decimal_marks[1]);
        let lacks_order = options.date_order.is_none() && date_orders[0] == date_orders[1];
        (self.has_ambiguous_number && lacks_mark && !self.is_numeric())
            || (((self.has_ambiguous_date && lacks_order) || self.has_unclear_zone) && !self.is_date_column())
            || (self.has_short_year && options.date_order.is_none() && counts.codes == 0)
    }

    /// Everything about the table that affects how a cell of this column is read. Equal cells with equal fingerprints
    /// get equal values.
    pub fn fingerprint(&self) -> [u8; 10] {
        let [point, comma, day_first, month_first] =
            [self.decimal_marks[0], self.decimal_marks[1], self.date_orders[0], self.date_orders[1]].map(u8::from);
        let [numeric, dates, codes, decimal_comma, has_case_twin] = [
            self.is_numeric(),
            self.is_date_column(),
            self.counts.codes > 0,
            self.has_decimal_comma,
            self.has_case_twin,
        ]
        .map(u8::from);
        [self.delimiter, point, comma, day_first, month_first, numeric, dates, codes, decimal_comma, has_case_twin]
    }

    /// Reads a cell as a number in plain notation, or returns `None` if it is not a number. `is_whole` says that the
    /// field is an integer.
    ///
    /// Splitting a table into batches leaves each with less evidence. That may get more cells refused, but never gets
    /// one read differently.
    pub fn parse_number(self, cell: &str, is_whole: bool) -> Result<Option<String>> {
        // A plain number would lose the currency, so an amount does not count as one.
        let number = WrittenNumber::parse(cell).filter(|number| !number.has_currency);
        number.map_or(Ok(None), |number| self.value_of(cell, &number, is_whole))
    }

    fn value_of(self, cell: &str, number: &WrittenNumber<'_>, is_whole: bool) -> Result<Option<String>> {
        // Locales that put a point between thousands write their tables with semicolons. In other tables, a point is a
        // decimal point.
        let evidence = match self.decimal_marks {
            decimal_marks if self.delimiter == b';' || self.options.decimal.is_some() || cell.contains(',') => {
                decimal_marks
            }
            [_, has_commas] => [!is_whole && !has_commas, false],
        };
        let advice =
            "set the source's `csv.decimal`, or write it with no mark between thousands and other than three decimals";
        choose_reading(cell, number.readings.clone(), evidence, advice)
    }

    fn readings(&self, time: &WrittenTime<'_>) -> Readings {
        time.readings(self.options.date_order == Some(DateOrder::MonthFirst))
    }

    /// Reads a cell as an ISO 8601 date or time, or returns `None` if it is neither.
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
        choose_reading(
            cell,
            self.readings(&time),
            self.date_orders,
            "set the source's `csv.date_order`, or write it as year-month-day",
        )
    }

    /// Rewrites a cell whose field has no type into plain notation. That is done if its column is one of numbers or of
    /// dates, or if the cell has two readings and the source or the column says which is meant. `None` means that the
    /// cell stays as it is.
    ///
    /// Filters understand a cell with one reading in any notation, so whatever might be a code is left alone.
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
        // In a table with commas as its delimiter, `1,2` and `101,102,103` are often lists.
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
        // A leading zero marks a date, as a version number has none.
        let is_padded = || cell.contains('.') && cell.split('.').any(|part| part.starts_with('0'));
        let is_ambiguous = || time.may_start_with_its_year() || readings_differ(&self.readings(time));
        match time.form {
            DateForm::YearFirst if time.unclear_zone().is_none() => Ok(None),
            _ if time.may_be_a_code() && !is_stated && !is_padded() => Ok(None),
            _ if self.is_date_column() => self.parse_time(cell),
            _ if !is_ambiguous() => Ok(None),
            _ if is_stated => self.parse_time(cell),
            _ => Ok(self.parse_time(cell).unwrap_or_default()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Profiles a column, whose cells have `|` between them, and reads its first cell.
    fn first(column: &str, read: fn(ColumnProfile, &str) -> Result<Option<String>>) -> String {
        let mut profile = ColumnProfile::default();
        column.split('|').for_each(|cell| profile.observe(cell));
        read(profile, column.split('|').next().unwrap()).map_or("refused".into(), Option::unwrap_or_default)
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
            assert_eq!(first(column, |profile, cell| profile.parse_number(cell, false)), expected, "{column}")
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
