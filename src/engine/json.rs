//! Parsing JSON that comes from users.
//!
//! One pass over the bytes first checks the depth of nesting, and refuses keys that `serde_json` treats specially. Only
//! then does the parser see the text. Numbers keep all their digits, and errors give the line and column.
//!
//! These are plain functions without shared state.

use std::fmt;

use hashbrown::HashSet;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::model::{Error, Result, excerpt, line_and_column, too_deep};

/// The parser gives a key with this prefix a meaning of its own, and parses its value again, outside our checks.
const RESERVED_PREFIX: &str = "$serde_json::private::";

/// The parser stops at 128 levels, and a stored value is wrapped in a few more levels than it came with.
const MAX_NESTING: usize = 100;

/// Parses one value that is nested at most `nesting` deep.
pub fn parse(text: &str, nesting: usize) -> Result<Value> {
    check(text, nesting)?;
    serde_json::from_str(text).map_err(|error| syntax_error(&error, text))
}

/// Like [`parse`], but refuses an object that has a name twice. The parser would silently keep only the last value,
/// which shows as fewer members in the result than in the text.
pub fn parse_without_duplicates(text: &str, nesting: usize) -> Result<Value> {
    let mut written = 0;
    count_members(text, nesting, |count| written += count)?;
    let value = serde_json::from_str(text).map_err(|error| syntax_error(&error, text))?;
    if members_in(&value) < written { Err(duplicate_name_error(text)) } else { Ok(value) }
}

/// Counts the members of all objects, at any depth.
fn members_in(value: &Value) -> usize {
    match value {
        Value::Array(items) => items.iter().map(members_in).sum(),
        Value::Object(fields) => fields.len() + fields.values().map(members_in).sum::<usize>(),
        _ => 0,
    }
}

/// Builds the error for the first name that an object has twice. `text` must be valid JSON.
fn duplicate_name_error(text: &str) -> Error {
    let mut nesting = NestingTracker::default();
    let mut start = 0;
    let mut open_objects = Vec::new();
    for (offset, byte) in text.bytes().enumerate() {
        let was_in_string = nesting.in_string;
        nesting.advance(byte);
        match byte {
            _ if was_in_string => {}
            b'"' => start = offset,
            b'{' => open_objects.push(HashSet::new()),
            b'}' => drop(open_objects.pop()),
            b':' => {
                let name: String = serde_json::from_str(&text[start..offset]).unwrap_or_default();
                if open_objects.last_mut().is_some_and(|names| !names.insert(name.clone())) {
                    let place = line_and_column(text, start);
                    let name = excerpt(&name, 60);
                    return Error::invalid(format!(
                        "{place}: an object has `{name}` twice; make one list of its values"
                    ));
                }
            }
            _ => {}
        }
    }
    Error::invalid("an object has a name twice")
}

/// Parses values that follow one another, as in JSON Lines. Each is refused if it has a name twice.
pub fn sequence(text: &str, nesting: usize) -> Result<impl Iterator<Item = Result<Value>>> {
    let mut counts = Vec::new();
    count_members(text, nesting, |count| counts.push(count))?;
    let mut counts = counts.into_iter();
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    Ok(std::iter::from_fn(move || {
        let value = values.next()?.map_err(|error| syntax_error(&error, text));
        Some(value.and_then(|value| {
            let written = if value.is_object() || value.is_array() { counts.next().unwrap_or(0) } else { 0 };
            if members_in(&value) < written {
                Err(duplicate_name_error(&text[..values.byte_offset()]))
            } else {
                Ok(value)
            }
        }))
    }))
}

/// Lists the members of an object that has passed [`check`], including all that share a name. The objects nested in it
/// must have no duplicate names.
pub fn members(object: &str) -> Result<Vec<(String, Value)>> {
    struct Members;
    impl<'de> Visitor<'de> for Members {
        type Value = Vec<(String, &'de RawValue)>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            std::iter::from_fn(|| map.next_entry().transpose()).collect()
        }
    }
    let members = serde_json::Deserializer::from_str(object)
        .deserialize_map(Members)
        .map_err(|error| syntax_error(&error, object))?;
    let parsed = |(name, value): (String, &RawValue)| {
        let value =
            parse_without_duplicates(value.get(), MAX_NESTING).map_err(|error| error.in_field(&excerpt(&name, 60)))?;
        Ok((name, value))
    };
    members.into_iter().map(parsed).collect()
}

/// Converts the parser's error about `text` into one that starts with the line and column.
pub fn syntax_error(error: &serde_json::Error, text: &str) -> Error {
    let (line, column) = (error.line().max(1), error.column().max(1));
    let offset = text.split_inclusive('\n').take(line - 1).map(str::len).sum::<usize>() + column - 1;
    let slip = text.split_at_checked(offset).filter(|_| error.is_syntax()).and_then(slip_between);
    let cause = slip.map_or_else(|| message_without_position(error), str::to_owned);
    Error::unreadable(format!("line {line}, column {column}: not valid JSON: {cause}"))
}

/// Recognises what other notations allow, by the text before and after the place where the parser has stopped.
fn slip_between((before, after): (&str, &str)) -> Option<&'static str> {
    let starts_with = |words: &[&str]| words.iter().any(|word| after.starts_with(word));
    Some(match after {
        _ if starts_with(&["NaN", "Infinity"]) => "it has no NaN and no Infinity; write null",
        _ if starts_with(&["None", "True", "False"]) => "write null, true and false in lower case",
        _ if starts_with(&["//", "/*", "#"]) => "it has no comments; take this one out",
        _ if starts_with(&["```"]) => "this is a code block of Markdown; take its fences out",
        _ if starts_with(&["}", "]"]) && before.trim_end().ends_with(',') => {
            "there is a comma before a closing bracket; take it out"
        }
        _ => return None,
    })
}

/// What is wrong with some JSON, without the position and in JSON's terms. `serde_json` gives only a message, which ends
/// with " at line 1 column 2" and names Rust's types.
pub fn message_without_position(error: &serde_json::Error) -> String {
    let message = error.to_string();
    let message = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
    let mismatch = message.strip_prefix("invalid type: ").or_else(|| message.strip_prefix("invalid value: "));
    if let Some((found, expected)) = mismatch.and_then(|rest| rest.rsplit_once(", expected ")) {
        return format!("give {}, and not {}", in_json_terms(expected), in_json_terms(found));
    }
    match message {
        _ if let Some(field) = message.strip_prefix("missing field ") => format!("the field {field} is missing"),
        _ if let Some(field) = message.strip_prefix("duplicate field ") => format!("the field {field} stands twice"),
        _ if let Some((_, count)) = message.split_once(", expected an array of length ") => {
            format!("give a list of {count}")
        }
        _ if message.starts_with("control character") => {
            "in a string, write a line break as \\n and a tab as \\t".into()
        }
        "invalid escape" => "in a string, write a backslash as \\\\".into(),
        _ if message.starts_with("EOF while parsing") => "it ends too early; a bracket or a quote is not closed".into(),
        "expected value" | "expected ident" => "a value is expected; text stands in \"double\" quotes".into(),
        "key must be a string" => "a name is expected, in \"double\" quotes".into(),
        "trailing characters" => "more follows the end of the value; several values need a list, or NDJSON".into(),
        _ => message.to_owned(),
    }
}

/// Translates serde's description of a type or of a value.
fn in_json_terms(words: &str) -> String {
    let (kind, value) = words.split_once(' ').unwrap_or((words, ""));
    match (kind, value) {
        ("u8" | "u16" | "u32" | "u64" | "usize", "") => "a whole number from 0 up that is not too large".into(),
        ("i32" | "i64", "") => "a whole number".into(),
        ("f32" | "f64" | "number", "") => "a number".into(),
        ("a", _) if value.starts_with("nonzero") => "a whole number from 1 up".into(),
        ("a", "boolean") => "`true` or `false`".into(),
        ("a", "string") => "text".into(),
        ("a", "sequence") | ("sequence", "") => "a list".into(),
        ("a", "map") | ("map", "") | ("struct", _) => "an object".into(),
        ("enum", _) | ("variant", "identifier") | ("string", "or map") => "one of its names, as text".into(),
        ("string", text) => format!("the text {text}"),
        ("integer" | "boolean", value) => value.into(),
        ("floating", value) => value.trim_start_matches("point ").into(),
        _ => words.into(),
    }
}

/// Follows strings and brackets through JSON byte by byte, without parsing it.
#[derive(Default)]
pub struct NestingTracker {
    pub depth: usize,
    pub in_string: bool,
    escaped: bool,
}

impl NestingTracker {
    /// Whether the position is outside all brackets and strings.
    pub fn is_at_top_level(&self) -> bool {
        self.depth == 0 && !self.in_string
    }

    pub fn advance(&mut self, byte: u8) {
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

/// Refuses text that is nested deeper than `max_depth`, or that has a reserved key. The text may hold several values.
pub fn check(text: &str, max_depth: usize) -> Result<()> {
    count_members(text, max_depth, drop)
}

/// Does the work of [`check`]. For each object or array at the top level, it also calls `each` with the number of
/// members that all the objects in it have together.
fn count_members(text: &str, max_depth: usize, mut each: impl FnMut(usize)) -> Result<()> {
    let max_depth = max_depth.min(MAX_NESTING);
    let mut members = 0;
    let mut depth = 0_usize;
    let mut last_string = 0..0;
    let mut bytes = text.bytes().enumerate();
    while let Some((offset, byte)) = bytes.next() {
        match byte {
            b'"' => {
                while let Some((end, byte)) = bytes.find(|(_, byte)| matches!(byte, b'"' | b'\\')) {
                    if byte == b'"' {
                        last_string = offset..end + 1;
                        break;
                    }
                    bytes.next();
                }
            }
            b'[' | b'{' if depth == max_depth => return Err(too_deep(text, offset, max_depth)),
            b'[' | b'{' => depth += 1,
            b']' | b'}' => {
                if depth == 1 {
                    each(std::mem::take(&mut members));
                }
                depth = depth.saturating_sub(1);
            }
            b':' if is_reserved(&text[std::mem::take(&mut last_string)]) => {
                let place = line_and_column(text, offset);
                return Err(Error::invalid(format!("{place}: no key may start with `{RESERVED_PREFIX}`")));
            }
            b':' => members += 1,
            _ => {}
        }
    }
    Ok(())
}

fn is_reserved(quoted: &str) -> bool {
    (quoted.starts_with("\"$") || quoted.starts_with("\"\\"))
        && serde_json::from_str::<String>(quoted).is_ok_and(|key| key.starts_with(RESERVED_PREFIX))
}
