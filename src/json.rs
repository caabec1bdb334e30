//! JSON from users, checked before it is parsed. Its numbers keep all their digits.

use std::fmt;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::Value;

use crate::model::{Error, Result, line_and_column, too_deep};

/// The parser gives keys that start with this a meaning of its own, and parses their values anew.
const RESERVED: &str = "$serde_json::private::";

/// The parser stops at 128, and what is stored is wrapped in a few more levels than it came in.
const MOST_NESTING: usize = 100;

pub fn parse(text: &str, nesting: usize) -> Result<Value> {
    check(text, nesting)?;
    serde_json::from_str(text).map_err(|error| syntax_error(&error))
}

/// Those of an object that is [checked](check), with all that share a name.
pub fn members(object: &str) -> Result<Vec<(String, Value)>> {
    struct Members;
    impl<'de> Visitor<'de> for Members {
        type Value = Vec<(String, Value)>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            std::iter::from_fn(|| map.next_entry().transpose()).collect()
        }
    }
    serde_json::Deserializer::from_str(object).deserialize_map(Members).map_err(|error| syntax_error(&error))
}

pub fn syntax_error(error: &serde_json::Error) -> Error {
    let (line, column) = (error.line(), error.column().max(1));
    Error::unreadable(format!("line {line}, column {column}: not valid JSON: {}", cause(error)))
}

/// The message without the place.
pub fn cause(error: &serde_json::Error) -> String {
    let message = error.to_string();
    message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause).to_owned()
}

/// Follows strings and brackets through JSON, byte by byte.
#[derive(Default)]
pub struct Nesting {
    pub depth: usize,
    pub in_string: bool,
    escaped: bool,
}

impl Nesting {
    pub fn is_outside(&self) -> bool {
        self.depth == 0 && !self.in_string
    }

    pub fn pass(&mut self, byte: u8) {
        match byte {
            _ if self.escaped => self.escaped = false,
            b'\\' => self.escaped = self.in_string,
            b'"' => self.in_string = !self.in_string,
            _ if self.in_string => {}
            b'[' | b'{' => self.depth += 1,
            b']' | b'}' => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
    }
}

/// Refuses what would make a parser recurse too far. The text may hold several values.
pub fn check(text: &str, most: usize) -> Result<()> {
    let (most, mut nesting, mut last_string) = (most.min(MOST_NESTING), Nesting::default(), 0..0);
    for (offset, byte) in text.bytes().enumerate() {
        let was_in_string = nesting.in_string;
        nesting.pass(byte);
        match (was_in_string, nesting.in_string) {
            (true, true) => {}
            (false, true) => last_string = offset..offset,
            (true, false) => last_string.end = offset + 1,
            _ if nesting.depth > most => return Err(too_deep(text, offset, most)),
            _ if byte == b':' && is_reserved(&text[std::mem::take(&mut last_string)]) => {
                let place = line_and_column(text, offset);
                return Err(Error::invalid(format!("{place}: no key may start with `{RESERVED}`")));
            }
            _ => {}
        }
    }
    Ok(())
}

fn is_reserved(quoted: &str) -> bool {
    (quoted.starts_with("\"$") || quoted.starts_with("\"\\"))
        && serde_json::from_str::<String>(quoted).is_ok_and(|key| key.starts_with(RESERVED))
}
