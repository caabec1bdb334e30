//! The parameters of statements, and how the model's types convert to them.

use std::time::Duration;

use crate::model::{Key, Label, Position, Priority, Timestamp};

/// One parameter. A NULL keeps its type, because Postgres fixes the types of a statement's parameters when it first
/// prepares the statement.
#[derive(Clone)]
pub enum Value {
    Integer(Option<i64>),
    Text(Option<String>),
    Bytes(Option<Vec<u8>>),
}

impl Value {
    /// Roughly what it takes to send.
    pub(super) fn bytes(&self) -> usize {
        match self {
            Self::Integer(_) => size_of::<i64>(),
            Self::Text(text) => text.as_ref().map_or(0, String::len),
            Self::Bytes(bytes) => bytes.as_ref().map_or(0, Vec::len),
        }
    }

    /// The NULL of the same type.
    pub(super) fn to_null(&self) -> Self {
        match self {
            Self::Integer(_) => Self::Integer(None),
            Self::Text(_) => Self::Text(None),
            Self::Bytes(_) => Self::Bytes(None),
        }
    }
}

macro_rules! conversions {
    ($($from:ty => $variant:ident, $convert:expr;)*) => {$(
        impl From<$from> for Value {
            fn from(value: $from) -> Self {
                Some(value).into()
            }
        }

        impl From<Option<$from>> for Value {
            fn from(value: Option<$from>) -> Self {
                Self::$variant(value.map($convert))
            }
        }
    )*};
}

conversions! {
    i64 => Integer, i64::from;
    Priority => Integer, |priority| priority.get().into();
    bool => Integer, i64::from;
    usize => Integer, |count| i64::try_from(count).unwrap_or(i64::MAX);
    Key => Integer, |key| key.0;
    Position => Integer, |position| position.0;
    Timestamp => Integer, Timestamp::as_millisecond;
    Duration => Integer, |length| i64::try_from(length.as_millis()).unwrap_or(i64::MAX / 2);
    // Postgres refuses a NUL in text.
    &str => Text, |text| if text.contains('\0') { text.replace('\0', "\u{fffd}") } else { text.to_owned() };
    &Label => Text, |label| label.json().to_owned();
    &[u8] => Bytes, <[u8]>::to_vec;
    Vec<u8> => Bytes, std::convert::identity;
}

/// Makes an array of [`Value`]s from expressions of different types.
macro_rules! values {
    ($($value:expr),* $(,)?) => { [$($crate::storage::backend::Value::from($value)),*] };
}
pub(in crate::storage) use values;
