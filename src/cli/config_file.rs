//! The TOML file of `--config`. It is read as defaults for the flags, so that a setting has one definition and one
//! parser.

use std::path::PathBuf;

use clap::{Args, Command};
use toml::{Table, Value};

use crate::model::{Error, Result};
use crate::server::read_toml;

/// Makes each key of the file the default of the flag of that name, in every subcommand that has the flag.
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

/// Writes a TOML value as it would be given on the command line.
fn as_flag(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Integer(number) => Some(number.to_string()),
        Value::Array(items) => Some(items.iter().map(as_flag).collect::<Option<Vec<_>>>()?.join(",")),
        _ => None,
    }
}

// The flag that names the file. `with_defaults` reads it before the other flags are parsed.
#[derive(Args)]
pub struct ConfigFile {
    /// A TOML file with a key for any flag of `infod serve`; flags and INFOD_* variables come before it
    #[arg(long, env = "INFOD_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
}
