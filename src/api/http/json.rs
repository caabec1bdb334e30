//! Reading a request's JSON body into a Rust type, with errors that name the field at fault.

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::problem::unknown_name;
use crate::engine::formats::{Format, text};
use crate::engine::json;
use crate::model::{Content, Error, ErrorKind, Result, excerpt};

/// The body of a request that takes no fields. Reading it refuses any that are given.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EmptyBody {}

/// Reads a body that must be a JSON object, nested at most `nesting` deep. An empty body counts as `{}`.
pub fn parse_object<T: DeserializeOwned>(content: &Content, nesting: usize) -> Result<T> {
    // Nothing but JSON can be meant here, so `curl -d` needs no header.
    if !content.media_type.is_empty()
        && !content.bytes.is_empty()
        && !matches!(Format::of(&content.media_type)?, Format::Json | Format::Form)
    {
        let media_type = excerpt(&content.media_type, 80);
        return Err(Error::new(
            ErrorKind::UnsupportedMedia,
            format!("the body must be application/json, not `{media_type}`"),
        ));
    }
    let text = text::decode(content)?;
    let text = if text.trim().is_empty() { "{}" } else { &text };
    json::check(text, nesting)?;
    serde_json::from_str::<serde::de::IgnoredAny>(text).map_err(|error| json::syntax_error(&error, text))?;
    if !text.trim_start().starts_with('{') {
        return Err(Error::invalid("the body must be a JSON object"));
    }
    from_json(text)
}

/// Deserializes JSON that is known to be well-formed. An error names the field that does not fit `T`.
pub fn from_json<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(text)).map_err(|error| shape_error(&error))
}

/// Turns serde's complaint about well-formed JSON into an error for the caller.
fn shape_error(error: &serde_path_to_error::Error<serde_json::Error>) -> Error {
    let path = excerpt(&error.path().to_string(), 100);
    let message = json::message_without_position(error.inner());
    match UnknownName::in_serde_message(&message) {
        Some(UnknownName::Field(error)) if path.contains('.') => error.in_field(&path),
        Some(UnknownName::Field(error)) => error,
        Some(UnknownName::Value(error)) => error.in_field(&path),
        None if path == "." => Error::invalid(excerpt(&message, 300)),
        None => Error::invalid(excerpt(&message, 300)).in_field(&path),
    }
}

/// A name that the target type does not have, with an error that suggests the nearest one.
enum UnknownName {
    Field(Error),
    /// An enum's variant.
    Value(Error),
}

impl UnknownName {
    /// Recognises serde's "unknown field" and "unknown variant" messages. `serde_json` keeps only the text of these
    /// errors, so the name and the list of expected names have to be read out of it.
    fn in_serde_message(message: &str) -> Option<Self> {
        let read = |prefix: &str, what: &str| {
            let rest = message.strip_prefix(prefix)?;
            let (name, expected) = rest.rsplit_once("`, expected ").or_else(|| rest.rsplit_once("`, there are no "))?;
            let known: Vec<_> = expected.split('`').skip(1).step_by(2).collect();
            Some(unknown_name(what, name, &known))
        };
        let field = read("unknown field `", "field").map(Self::Field);
        field.or_else(|| read("unknown variant `", "value").map(Self::Value))
    }
}
