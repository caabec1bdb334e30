//! Reporting what a command did to each of several entries.

use serde_json::{Value, json};

use crate::cli::arguments::non_empty_fields;
use crate::cli::output::{Exit, Output};
use crate::model::{EntryName, Error, Result, kind_name};

/// Prints each entry's result as it happens. With `--json`, it prints them as one list at the end.
pub struct EntryReport<'a> {
    out: &'a Output,
    all: Vec<Value>,
    exit: Exit,
}

impl<'a> EntryReport<'a> {
    pub fn new(out: &'a Output) -> Self {
        Self { out, all: Vec::new(), exit: Exit::Success }
    }

    fn add(&mut self, name: &EntryName, result: &str, more: Value) {
        let mut fields = non_empty_fields(json!({"kind": kind_name(name.kind), "id": name.id, "result": result}));
        fields.extend(non_empty_fields(more));
        self.all.push(fields.into());
    }

    /// Reports a success. `remark` is added to the line for people, and the fields of `more` to the JSON.
    pub fn done(&mut self, name: &EntryName, result: &str, remark: &str, more: Value) -> Result<()> {
        self.add(name, result, more);
        if self.out.wants_json { Ok(()) } else { self.out.line(format_args!("{name} {result}{remark}")) }
    }

    /// Reports a failure. The first one decides the exit code.
    pub fn refused(&mut self, name: &EntryName, error: &Error) -> Result<()> {
        self.add(name, "refused", json!({"error": error.detail}));
        self.exit = self.exit.then(Exit::report(error));
        Ok(())
    }

    /// Ends the report. `result` is an error if the command stopped before the last entry.
    pub fn finish(self, result: Result<()>) -> Result<Exit> {
        if self.out.wants_json {
            self.out.json(&self.all.into())?;
        }
        result.map(|()| self.exit)
    }
}
