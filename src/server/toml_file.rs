//! Reads a TOML file of settings, with errors that give the line and quote nothing.

use std::path::Path;

use serde::de::DeserializeOwned;

use crate::engine::formats::text;
use crate::model::{Content, Error, Result, line_and_column};

pub fn read_toml<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let read = || {
        let content = Content::new("text/plain", std::fs::read(path).map_err(Error::invalid)?);
        let text = text::decode(&content)?;
        // The parser's own message quotes the line, which may hold a secret.
        toml::from_str(&text).map_err(|error| {
            Error::invalid(format!(
                "{}: {}",
                line_and_column(&text, error.span().map_or(0, |span| span.start)),
                error.message()
            ))
        })
    };
    read().map_err(|error| error.within(path.display()))
}
