//! The types of the values that filters compute with.

use std::fmt::{self, Display};

/// The type of a value, or of a function's parameter or result.
/// The order of the variants is part of the stored form of a value.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Type {
    Boolean,
    Number,
    Text,
    Time,
    TimeOfDay,
    Duration,
    Place,
    /// An uncertain number. A plain number is accepted as one too.
    Uncertain,
    /// A type that is not known until the value is.
    Any,
}

impl Type {
    /// The type of the XML Schema datatype with this local name.
    pub fn of_xsd(name: &str) -> Self {
        match name {
            "boolean" => Self::Boolean,
            "decimal" | "double" | "float" => Self::Number,
            "dateTime" | "dateTimeStamp" | "date" => Self::Time,
            "time" => Self::TimeOfDay,
            "duration" | "dayTimeDuration" | "yearMonthDuration" => Self::Duration,
            _ if is_xsd_integer(name) => Self::Number,
            _ => Self::Text,
        }
    }
}

/// Whether the XML Schema datatype with this local name is `integer`, or is derived from it.
pub fn is_xsd_integer(name: &str) -> bool {
    matches!(name, "integer" | "long" | "int" | "short" | "byte")
        || name.ends_with("Integer")
        || name.starts_with("unsigned")
}

impl Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Boolean => "a truth value",
            Self::Number => "a number",
            Self::Text => "text",
            Self::Time => "a time",
            Self::TimeOfDay => "a time of day",
            Self::Duration => "a duration",
            Self::Place => "a place",
            Self::Uncertain => "a number, a term or a shape",
            Self::Any => "any value",
        })
    }
}
