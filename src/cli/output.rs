//! What the client's commands print, and how they end.
//!
//! All that is written passes through here, so that no user's text reaches a terminal with its control characters.

use std::borrow::Cow;
use std::cell::Cell;
use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use serde_json::Value;
use unicode_width::UnicodeWidthStr;

use crate::cli::client::yaml::is_unsafe;
use crate::model::{Error, ErrorKind, Result};

/// A wider cell pushes its own row out, and not the whole column.
const WIDEST_COLUMN: usize = 72;

/// Scripts rely on these numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Success = 0,
    Failure = 1,
    /// As clap has it.
    Usage = 2,
    NoMatch = 3,
    NotFound = 4,
    NotAllowed = 5,
    Unavailable = 6,
    RowsRefused = 7,
}

impl Exit {
    /// Prints the error, and gives its code.
    pub fn report(error: &Error) -> Self {
        let _ = writeln!(io::stderr(), "infod: {}", page(&error.detail));
        match error.kind {
            ErrorKind::Usage => Self::Usage,
            ErrorKind::NotFound => Self::NotFound,
            ErrorKind::Unauthenticated | ErrorKind::Forbidden => Self::NotAllowed,
            ErrorKind::Unavailable | ErrorKind::OverQuota(_) => Self::Unavailable,
            _ => Self::Failure,
        }
    }

    /// The first failure counts.
    pub fn then(self, next: Self) -> Self {
        if self == Self::Success { next } else { self }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

/// The escapes are JSON's, so JSON stays what it is.
fn escaped<'a>(text: &'a str, kept: &[char]) -> Cow<'a, str> {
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

/// Safe to print, on one line.
pub fn line(text: &str) -> Cow<'_, str> {
    escaped(text, &[])
}

fn page(text: &str) -> String {
    escaped(&text.replace("\r\n", "\n"), &['\n', '\t']).into_owned()
}

/// A value as a cell shows it.
pub fn words(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(words).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}

/// "1 row", "2 rows".
pub fn count(number: usize, thing: &str) -> String {
    format!("{number} {thing}{}", if number == 1 { "" } else { "s" })
}

/// For the person, on standard error, whatever reads the output.
pub fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", line(&text.to_string()));
}

/// Standard output. When its reader has gone, the work goes on and nothing more is written.
#[derive(Default)]
pub struct Output {
    pub wants_json: bool,
    is_closed: Cell<bool>,
}

impl Output {
    pub fn new(wants_json: bool) -> Self {
        Self { wants_json, ..Self::default() }
    }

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
        self.write(&line(&text.to_string()))
    }

    /// Text of several lines.
    pub fn page(&self, text: &str) -> Result<()> {
        self.write(&page(text))
    }

    pub fn json(&self, value: &Value) -> Result<()> {
        self.page(&format!("{value:#}"))
    }

    pub fn table(&self, headings: Vec<String>, rows: impl Iterator<Item = Vec<String>>) -> Result<()> {
        let shown = |cell: &String| if cell.is_empty() { "-".to_owned() } else { line(cell).into_owned() };
        let mut widths = vec![0; headings.len()];
        let rows: Vec<Vec<_>> = [headings].into_iter().chain(rows).map(|row| row.iter().map(shown).collect()).collect();
        for (column, cell) in rows.iter().flat_map(|row| row.iter().enumerate()) {
            widths[column] = cell.width().clamp(widths[column], WIDEST_COLUMN);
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
