//! A source's settings for reading CSV.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Error, Result};

/// How the source's CSV files are written. A setting that is left out is inferred from each file, and a file that is
/// ambiguous is refused.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(remote = "Self", default, deny_unknown_fields)]
pub struct CsvOptions {
    /// The character between cells. A `sep=` line in the file overrides it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, examples(";"))]
    pub delimiter: Option<Delimiter>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decimal: Option<DecimalMark>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub date_order: Option<DateOrder>,
}

/// The character between cells: a tab, a space, or ASCII punctuation other than the double quote.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Delimiter(u8);

impl Delimiter {
    /// Also accepts `\t` for a tab, because a tab is hard to type in a form or on a command line.
    pub fn read(text: &[u8]) -> Option<Self> {
        match text {
            b"\t" | br"\t" => Some(Self(b'\t')),
            [sign] if *sign == b' ' || (sign.is_ascii_punctuation() && *sign != b'"') => Some(Self(*sign)),
            _ => None,
        }
    }

    pub fn byte(self) -> u8 {
        self.0
    }
}

impl TryFrom<String> for Delimiter {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        Self::read(text.as_bytes())
            .ok_or_else(|| Error::invalid(r"a delimiter is one sign, such as `;`, `,`, `|` or `\t`"))
    }
}

impl From<Delimiter> for String {
    fn from(delimiter: Delimiter) -> Self {
        char::from(delimiter.0).into()
    }
}

/// The decimal mark. The other of the two characters is then the thousands separator.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub enum DecimalMark {
    #[serde(rename = ".")]
    Point,
    #[serde(rename = ",")]
    Comma,
}

/// Whether the day or the month comes first in a date such as `5/3/2024`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}
