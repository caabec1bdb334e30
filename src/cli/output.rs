//! What the commands print, and their exit codes.
//!
//! The commands that call a gateway print through here, so that no user's text reaches a terminal with its control
//! characters.

use std::borrow::Cow;
use std::cell::Cell;
use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use serde_json::Value;
use unicode_width::UnicodeWidthStr;

use super::client::yaml::is_unsafe;
use crate::model::{Error, ErrorKind, Result};

/// A wider cell makes only its own row longer, and does not widen the whole column.
const MAX_COLUMN_WIDTH: usize = 72;

/// The exit codes. Scripts rely on these numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Success = 0,
    Failure = 1,
    /// The code that clap uses too.
    Usage = 2,
    NoMatch = 3,
    NotFound = 4,
    NotAllowed = 5,
    Unavailable = 6,
    RowsRefused = 7,
}

impl Exit {
    /// Prints an error, and returns its exit code.
    pub fn report(error: &Error) -> Self {
        let _ = writeln!(io::stderr(), "infod: {}", escape_lines(&error.detail));
        match error.kind {
            ErrorKind::Usage => Self::Usage,
            ErrorKind::NotFound => Self::NotFound,
            ErrorKind::Unauthenticated | ErrorKind::Forbidden => Self::NotAllowed,
            ErrorKind::Unavailable | ErrorKind::OverQuota(_) => Self::Unavailable,
            _ => Self::Failure,
        }
    }

    /// Combines two results, of which the first failure counts.
    pub fn then(self, next: Self) -> Self {
        if self == Self::Success { next } else { self }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

/// Escapes the characters that are unsafe to print, except those in `kept`. The escapes are JSON's, so JSON stays
/// valid.
fn escape_unsafe<'a>(text: &'a str, kept: &[char]) -> Cow<'a, str> {
    let is_escaped = |c: char| is_unsafe(c) && !kept.contains(&c);
    if !text.contains(is_escaped) {
        return text.into();
    }
    let escape = |c| match c {
        _ if !is_escaped(c) => c.to_string(),
        '\n' => "\\n".to_owned(),
        _ => format!("\\u{:04x}", u32::from(c)),
    };
    text.chars().map(escape).collect()
}

/// Makes a text safe to print on one line.
pub fn escape_line(text: &str) -> Cow<'_, str> {
    escape_unsafe(text, &[])
}

/// Makes a text safe to print, and keeps its line breaks and tabs.
fn escape_lines(text: &str) -> String {
    escape_unsafe(&text.replace("\r\n", "\n"), &['\n', '\t']).into_owned()
}

/// A JSON value as a table's cell shows it: text without quotes, a list with commas, and null as nothing.
pub fn to_text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(to_text).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}

/// A number with its noun, such as "1 row" or "2 rows".
pub fn count(number: usize, thing: &str) -> String {
    format!("{number} {thing}{}", if number == 1 { "" } else { "s" })
}

/// Prints a remark on standard error, where it does not disturb whatever reads the output.
pub fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", escape_line(&text.to_string()));
}

/// Standard output. If its reader has gone, writes are dropped and the work goes on.
#[derive(Default)]
pub struct Output {
    pub wants_json: bool,
    is_closed: Cell<bool>,
}

impl Output {
    pub fn new(wants_json: bool) -> Self {
        Self { wants_json, ..Self::default() }
    }

    /// Whether a write has found that the reader has gone.
    pub fn is_closed(&self) -> bool {
        self.is_closed.get()
    }

    fn write(&self, text: &str) -> Result<()> {
        let end = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
        match write!(io::stdout(), "{text}{end}") {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => self.is_closed.set(true),
            Err(error) => return Err(Error::invalid(format!("cannot write the output: {error}"))),
            Ok(()) => {}
        }
        Ok(())
    }

    pub fn line(&self, text: impl Display) -> Result<()> {
        self.write(&escape_line(&text.to_string()))
    }

    /// Prints a text of several lines.
    pub fn text(&self, text: &str) -> Result<()> {
        self.write(&escape_lines(text))
    }

    pub fn json(&self, value: &Value) -> Result<()> {
        self.text(&format!("{value:#}"))
    }

    /// Prints aligned columns. An empty cell is shown as `-`.
    pub fn table(&self, headings: Vec<String>, rows: impl Iterator<Item = Vec<String>>) -> Result<()> {
        let escape_cell = |cell: &String| if cell.is_empty() { "-".to_owned() } else { escape_line(cell).into_owned() };
        let mut widths = vec![0; headings.len()];
        let rows: Vec<Vec<_>> =
            [headings].into_iter().chain(rows).map(|row| row.iter().map(escape_cell).collect()).collect();
        for (column, cell) in rows.iter().flat_map(|row| row.iter().enumerate()) {
            widths[column] = cell.width().clamp(widths[column], MAX_COLUMN_WIDTH);
        }
        let mut text = String::new();
        for row in &rows {
            let pad =
                |(cell, width): (&String, &usize)| format!("{cell}{}", " ".repeat(width.saturating_sub(cell.width())));
            text.push_str(row.iter().zip(&widths).map(pad).collect::<Vec<_>>().join("  ").trim_end());
            text.push('\n');
        }
        self.write(&text)
    }
}
