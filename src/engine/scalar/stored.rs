//! The form in which a value is stored: its type and its text.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Number, Scalar, Type};

impl Serialize for Scalar {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.kind(), self.to_string()).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Scalar {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (kind, text) = <(Type, String)>::deserialize(deserializer)?;
        // A number is in the syntax of programs, where `1.234` has only one reading.
        let number = (kind == Type::Number).then(|| Number::parse_double(&text)).flatten();
        Ok(number.map_or_else(|| Self::of_lexical_form(&text, kind), Self::Number))
    }
}
