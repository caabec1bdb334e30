//! What a source says once of how all its tables are written.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Error, Result};

/// How tables are written. What it leaves out is taken from each table, which is refused if it does not tell.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(remote = "Self", default, deny_unknown_fields)]
pub struct CsvOptions {
    /// A file's own `sep=` line comes before it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, examples(";"))]
    pub delimiter: Option<Delimiter>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decimal: Option<DecimalMark>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub date_order: Option<DateOrder>,
}

/// What stands between a table's cells: a tab, a space, or an ASCII sign other than the double quote.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Delimiter(u8);

impl Delimiter {
    /// A form or a command line cannot easily hold a tab, so `\t` stands for one.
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

/// The other of the two then stands between thousands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub enum DecimalMark {
    #[serde(rename = ".")]
    Point,
    #[serde(rename = ",")]
    Comma,
}

/// How `5/3/2024` is read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}
