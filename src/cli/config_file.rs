//! The TOML file, read as defaults for the flags, so that both have one definition and one parser.

use std::path::PathBuf;

use clap::Command;
use toml::{Table, Value};

use crate::model::{Error, Result};
use crate::server::read_toml;

pub fn with_defaults(mut command: Command) -> Result<Command> {
    let early = command.clone().ignore_errors(true).try_get_matches().ok();
    let path = early.as_ref().and_then(|matches| matches.subcommand()?.1.try_get_one::<PathBuf>("config").ok()?);
    let Some(path) = path else { return Ok(command) };
    let in_file = |error: Error| error.within(path.display());
    for (key, value) in read_toml::<Table>(path)? {
        let id = key.replace('-', "_");
        let takes =
            |command: &Command| id != "config" && command.get_arguments().any(|argument| argument.get_id() == &id);
        if !command.find_subcommand("serve").is_some_and(takes) {
            return Err(in_file(Error::invalid(format!(
                "the key `{key}` is unknown; `infod serve --help` lists the flags"
            ))));
        }
        let value = as_flag(&value)
            .ok_or_else(|| in_file(Error::invalid(format!("`{key}` must be text, a number or a list"))))?;
        if !value.is_empty() {
            command = command.mut_subcommands(|sub| {
                if takes(&sub) { sub.mut_arg(&id, |flag| flag.default_value(value.clone())) } else { sub }
            });
        }
    }
    Ok(command)
}

fn as_flag(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Integer(number) => Some(number.to_string()),
        Value::Array(items) => Some(items.iter().map(as_flag).collect::<Option<Vec<_>>>()?.join(",")),
        _ => None,
    }
}
