//! Parses numbers as people and spreadsheets write them, such as `1.019,5`, `(3.50)` and `$19`.
//!
//! The locale is unknown, so the text is parsed twice: with a point as the decimal mark, and with a comma. Each result
//! is a *reading*. `1.019,5` has one reading. `1,234` has two that differ, and it is left to the caller to choose.

/// Longer text is not parsed, since no [`Number`](super::Number) has that many digits.
const MAX_BYTES: usize = 1024;
const CURRENCIES: &str = "$€£¥￥₹₩₽₺₪";
const SPACES: &str = " \u{a0}\u{202f}";
const APOSTROPHES: &str = "'’";

/// A number in text, with each way to read it.
pub struct WrittenNumber<'a> {
    /// The number as XML Schema spells it: first if the decimal mark is a point, and then if it is a comma. At least
    /// one is `Some`.
    pub readings: [Option<String>; 2],
    /// The part from the first digit to the last.
    pub digits: &'a str,
    pub has_currency: bool,
}

/// Maps the full-width forms that East Asian keyboards type, and the minus sign, to ASCII.
fn to_ascii(c: char) -> char {
    match c {
        '！'..='～' => char::from_u32(u32::from(c) - 0xFEE0).unwrap_or(c),
        '−' => '-',
        _ => c,
    }
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The digits with a decimal point and without marks between thousands. `None` if these marks do not fit the text.
fn reading(mantissa: &str, decimal_mark: char, group_mark: char) -> Option<String> {
    let (whole, fraction) = mantissa.split_once(decimal_mark).map_or((mantissa, None), |(a, b)| (a, Some(b)));
    let mut groups = whole.split(|c| c == group_mark || SPACES.contains(c) || APOSTROPHES.contains(c));
    let first = groups.next().filter(|first| is_digits(first) && fraction.is_none_or(is_digits))?;
    let may_lead = first.len() <= 3 && !first.starts_with('0');
    let plain = groups.try_fold(first.to_owned(), |plain, group| {
        (may_lead && group.len() == 3 && is_digits(group)).then(|| plain + group)
    })?;
    Some(fraction.into_iter().fold(plain, |plain, fraction| plain + "." + fraction))
}

impl<'a> WrittenNumber<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let is_padding = |c: char| CURRENCIES.contains(c) || SPACES.contains(c);
        let is_outside = |c: char| !c.is_ascii_alphanumeric() && (is_padding(c) || "+-()".contains(to_ascii(c)));
        let text = text.trim();
        let (before, rest) = text.split_at(text.len() - text.trim_start_matches(is_outside).len());
        let (digits, after) = rest.split_at(rest.trim_end_matches(is_outside).len());
        let mut parts = digits.splitn(2, ['e', 'E']);
        let mantissa = parts.next()?;
        let exponent = parts.next();
        let is_inside =
            |c| matches!(to_ascii(c), '0'..='9' | '.' | ',') || SPACES.contains(c) || APOSTROPHES.contains(c);
        if mantissa.is_empty() || text.len() > MAX_BYTES || !mantissa.chars().all(is_inside) {
            return None;
        }
        let signs = |part: &str| part.chars().filter(|c| !is_padding(*c)).map(to_ascii).collect::<String>();
        let sign = match (&*signs(before), &*signs(after)) {
            ("", "") => "",
            ("+", "") => "+",
            ("-", "") | ("", "-") | ("(", ")") => "-",
            _ => return None,
        };
        let exponent = match exponent {
            Some(power) if !is_digits(power.strip_prefix(['+', '-']).unwrap_or(power)) => return None,
            _ => &digits[mantissa.len()..],
        };
        let mantissa: String = mantissa.chars().map(to_ascii).collect();
        let readings = [('.', ','), (',', '.')]
            .map(|(decimal, group)| reading(&mantissa, decimal, group).map(|plain| [sign, &plain, exponent].concat()));
        let currencies = before.chars().chain(after.chars()).filter(|c| CURRENCIES.contains(*c)).count();
        let is_number = currencies <= 1 && readings.iter().any(Option::is_some);
        is_number.then_some(Self { readings, digits, has_currency: currencies == 1 })
    }

    /// Whether it looks like `192.168.100.200`, which is a number only if a vocabulary says so.
    pub fn may_be_an_ip_address(&self) -> bool {
        self.digits.matches('.').count() == 3 && !self.digits.contains(',')
    }

    /// Whether it has two readings that differ.
    pub fn is_ambiguous(&self) -> bool {
        matches!(&self.readings, [Some(a), Some(b)] if a != b)
    }

    /// Rewrites `text`, from which this was parsed, in the spelling of one reading. If there is a currency symbol, that
    /// and the sign stay as they were written.
    pub fn normalized(&self, text: &str, reading: &str) -> String {
        match self.has_currency {
            true => text.replacen(self.digits, reading.trim_start_matches(['+', '-']), 1),
            false => reading.to_owned(),
        }
    }

    /// Its value, if that is clear from the text alone.
    pub(super) fn only_reading(&self) -> Option<&str> {
        let is_certain = !self.is_ambiguous() && !self.may_be_an_ip_address();
        self.readings.iter().flatten().next().map(String::as_str).filter(|_| is_certain)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value(text: &str) -> Option<String> {
        WrittenNumber::parse(text)?.only_reading().map(str::to_owned)
    }

    #[test]
    fn a_number_with_one_reading_is_read_in_any_spelling() {
        for text in ["-1019,5", "−1 019,5", "(1,019.5)", "1.019,5-", "$-1019.5", "-1'019.5 €", "－１０１９．５"]
        {
            assert_eq!(value(text).as_deref(), Some("-1019.5"), "{text}");
        }
        assert_eq!(value("1,5E+03").as_deref(), Some("1.5E+03"));
    }

    #[test]
    fn other_text_is_no_number() {
        let others =
            ["", "-", "$", "1,234", "1,2,3", "1.2.3", "192.168.100.200", "(5", "1e", "1e+", "5 kg", "$5€", "1-2"];
        others.into_iter().for_each(|text| assert_eq!(value(text), None, "{text}"));
    }
}
