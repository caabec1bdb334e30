//! JSON from users, checked before it is parsed. Its numbers keep all their digits.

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

pub fn syntax_error(error: &serde_json::Error) -> Error {
    let (line, column) = (error.line(), error.column().max(1));
    Error::unreadable(format!("line {line}, column {column}: not valid JSON: {}", cause(error)))
}

/// The message without the place.
pub fn cause(error: &serde_json::Error) -> String {
    let message = error.to_string();
    message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause).to_owned()
}

/// Refuses what would make a parser recurse too far. The text may hold several values.
pub fn check(text: &str, nesting: usize) -> Result<()> {
    let nesting = nesting.min(MOST_NESTING);
    let (mut depth, mut in_string, mut escaped, mut string) = (0_usize, false, false, 0..0);
    for (offset, byte) in text.bytes().enumerate() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = in_string,
            b'"' => {
                string = if in_string { string.start..offset + 1 } else { offset..offset };
                in_string = !in_string;
            }
            _ if in_string => {}
            b':' if is_reserved(&text[std::mem::take(&mut string)]) => {
                return Err(Error::invalid(format!(
                    "{}: no key may start with `{RESERVED}`",
                    line_and_column(text, offset)
                )));
            }
            b'[' | b'{' if depth == nesting => return Err(too_deep(text, offset, nesting)),
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    Ok(())
}

fn is_reserved(quoted: &str) -> bool {
    (quoted.starts_with("\"$") || quoted.starts_with("\"\\"))
        && serde_json::from_str::<String>(quoted).is_ok_and(|key| key.starts_with(RESERVED))
}
