//! `infod apply`, `export` and `delete`: the registry and files of manifests.

use std::path::PathBuf;

use clap::Args;
use serde_json::{Value, json};

use super::arguments::{Charset, stated};
use super::output::{Exit, Output, note};
use super::subscribe::TEMPORARY;
use crate::cli::client::apply::{self, Applied, Options};
use crate::cli::client::manifest::{self, Manifest};
use crate::cli::client::{Client, KINDS, Name, export, kind_named, word_for, yaml};
use crate::model::{Error, ErrorKind, Kind, Result};

#[derive(Args)]
pub struct Apply {
    /// Files of YAML or JSON, folders of them, or - for standard input
    #[arg(value_name = "PATH", required_unless_present = "file")]
    paths: Vec<PathBuf>,
    /// The same, as kubectl has it
    #[arg(short, long, alias = "filename", value_name = "PATH")]
    file: Vec<PathBuf>,
    /// Show the difference, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Write unchanged entries too, which gives them the claims of your present token
    #[arg(long, conflicts_with = "dry_run")]
    force: bool,
    /// Write a vocabulary even if that pauses subscriptions, and knowledge even if a keyed source then refuses records
    #[arg(long)]
    cascade: bool,
    #[command(flatten)]
    charset: Charset,
}

#[derive(Args)]
pub struct Export {
    /// Kinds, with commas between, or one entry as KIND/ID [default: all that you may list]
    #[arg(value_name = "KIND")]
    kinds: Option<String>,
    /// Only these entries of the kind
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    /// Only this owner's entries
    #[arg(long, value_name = "NAME", conflicts_with = "ids")]
    owner: Option<String>,
    /// With the secrets and the endpoints' headers of your own consumers
    #[arg(long)]
    secrets: bool,
}

#[derive(Args)]
pub struct Delete {
    /// A kind and ids, or entries written as KIND/ID
    #[arg(value_name = "KIND ID", required_unless_present = "file", conflicts_with = "file")]
    words: Vec<String>,
    /// The entries of these manifests: a file, a folder, or - for standard input
    #[arg(short, long, alias = "filename", value_name = "PATH")]
    file: Vec<PathBuf>,
    /// Also delete what cannot do without them
    #[arg(long)]
    cascade: bool,
    /// An entry that is not there is no error
    #[arg(long)]
    ignore_not_found: bool,
    #[command(flatten)]
    charset: Charset,
}

fn load(paths: &[PathBuf], charset: &Charset) -> Result<Vec<Manifest>> {
    let loaded = manifest::load(paths, charset.name())?;
    loaded
        .passed_over
        .iter()
        .for_each(|path| note(format_args!("{} is no manifest, and is passed over", path.display())));
    Ok(loaded.manifests)
}

/// What came of each entry: for people as it happens, and for scripts as one list at the end.
pub struct Results<'a> {
    out: &'a Output,
    all: Vec<Value>,
    exit: Exit,
}

impl<'a> Results<'a> {
    pub fn new(out: &'a Output) -> Self {
        Self { out, all: Vec::new(), exit: Exit::Success }
    }

    fn add(&mut self, name: &Name, result: &str, more: Value) {
        let mut fields = stated(json!({"kind": word_for(name.kind), "id": name.id, "result": result}));
        fields.extend(stated(more));
        self.all.push(fields.into());
    }

    pub fn done(&mut self, name: &Name, result: &str, remark: &str, more: Value) -> Result<()> {
        self.add(name, result, more);
        if self.out.wants_json { Ok(()) } else { self.out.line(format_args!("{name} {result}{remark}")) }
    }

    pub fn refused(&mut self, name: &Name, error: &Error) -> Result<()> {
        self.add(name, "refused", json!({"error": error.detail}));
        self.exit = self.exit.then(Exit::report(error));
        Ok(())
    }

    pub fn finish(self, outcome: Result<()>) -> Result<Exit> {
        if self.out.wants_json {
            self.out.json(&self.all.into())?;
        }
        outcome.map(|()| self.exit)
    }
}

impl Apply {
    pub async fn run(&self, client: &Client, out: &Output) -> Result<Exit> {
        let manifests = load(&[&self.file[..], &self.paths].concat(), &self.charset)?;
        let mut results = Results::new(out);
        let tell = |name: &Name, outcome| match outcome {
            Ok(Applied { verdict, warnings, difference, .. }) => {
                let more = json!({"warnings": warnings, "difference": Some(&difference).filter(|it| !it.is_empty())});
                results.done(name, &verdict.to_string(), if self.dry_run { " (dry run)" } else { "" }, more)?;
                warnings.iter().for_each(|warning| note(format_args!("warning: {name}: {warning}")));
                if out.wants_json { Ok(()) } else { out.page(&difference) }
            }
            Err(error) => results.refused(name, &error),
        };
        let options = Options { dry_run: self.dry_run, force: self.force, cascade: self.cascade };
        let outcome = apply::apply(client, &manifests, options, tell).await;
        results.finish(outcome)
    }
}

impl Export {
    pub async fn run(&self, client: &Client, out: &Output) -> Result<Exit> {
        let (kinds, ids) = match self.kinds.as_deref().and_then(|word| word.split_once('/')) {
            Some((kind, id)) => (Some(kind), [&[id.to_owned()], &self.ids[..]].concat()),
            None => (self.kinds.as_deref(), self.ids.clone()),
        };
        let named = kinds.map(|kinds| kinds.split(',').map(kind_named).collect::<Result<Vec<_>>>());
        let named = named.transpose().map_err(Error::usage)?;
        let is_wanted = |kind: &Kind| match &named {
            Some(kinds) => kinds.contains(kind),
            // Records of principals have no owner.
            None => *kind != Kind::Principal || self.owner.is_none(),
        };
        let mut manifests = Vec::new();
        for kind in KINDS.map(|(kind, _)| kind).into_iter().filter(is_wanted) {
            let entries = match export(client, kind, &ids, self.owner.as_deref(), self.secrets).await {
                Err(error) if error.kind == ErrorKind::Forbidden && named.is_none() => {
                    note(format_args!("warning: each {kind} is left out: {error}"));
                    continue;
                }
                entries => entries?,
            };
            for (name, spec) in entries.iter().filter(|(name, _)| !name.id.starts_with(TEMPORARY)) {
                if spec.get("status").is_some_and(|status| status == "expired") {
                    note(format_args!("warning: {name} is left out, as it has expired and cannot be created so"));
                    continue;
                }
                if self.secrets && kind == Kind::Consumer && !spec.contains_key("secret") {
                    note(format_args!("warning: {name} is without its secrets, which only its owner sees"));
                }
                manifests.push(manifest::stated(name, spec));
            }
        }
        match out.wants_json {
            true => out.json(&manifests.into())?,
            false => out.page(&manifests.iter().map(yaml::write).collect::<Vec<_>>().join("---\n"))?,
        }
        Ok(Exit::Success)
    }
}

impl Delete {
    fn names(&self) -> Result<Vec<Name>> {
        let names = match &self.words[..] {
            [] => return Ok(load(&self.file, &self.charset)?.into_iter().map(|manifest| manifest.name).collect()),
            [first, ..] if first.contains('/') => self.words.iter().map(|word| word.parse()).collect(),
            [kind] => {
                kind_named(kind).and_then(|kind| Err(Error::usage(format!("give the id of each {kind} to delete"))))
            }
            [kind, ids @ ..] => ids.iter().map(|id| Name::new(kind_named(kind)?, id)).collect(),
        };
        names.map_err(Error::usage)
    }

    pub async fn run(&self, client: &Client, out: &Output) -> Result<Exit> {
        let mut results = Results::new(out);
        let tell = |name: &Name, outcome: Result<()>| match outcome {
            Ok(()) => results.done(name, "deleted", "", Value::Null),
            Err(error) if error.kind == ErrorKind::NotFound && self.ignore_not_found => {
                results.done(name, "absent", "", Value::Null)
            }
            Err(error) => results.refused(name, &error),
        };
        let outcome = apply::delete(client, &self.names()?, self.cascade, tell).await;
        results.finish(outcome)
    }
}
