//! `infod apply`, `export` and `delete`: between the registry and files of manifests.

use std::cell::Cell;
use std::path::PathBuf;

use clap::{Args, ValueEnum};
use serde_json::{Value, json};

use super::report::EntryReport;
use super::subscribe::TEMPORARY_ID_PREFIX;
use crate::cli::arguments::Charset;
use crate::cli::client::apply::Options;
use crate::cli::client::batch::{self, Set};
use crate::cli::client::manifest::Manifest;
use crate::cli::client::outcome::Applied;
use crate::cli::client::{Client, apply, export, manifest, manifest_files, yaml};
use crate::cli::output::{Exit, Output, note};
use crate::model::{EntryName, Error, ErrorKind, Id, KINDS, Kind, Result, parse_kind};

#[derive(Args)]
pub struct Apply {
    /// Files of YAML or JSON, folders of them, or - for standard input
    #[arg(value_name = "PATH", required_unless_present = "file")]
    paths: Vec<PathBuf>,
    /// The same, as kubectl has it
    #[arg(short, long, alias = "filename", value_name = "PATH")]
    file: Vec<PathBuf>,
    /// Show the difference, and change nothing
    #[arg(long, value_name = "WHERE", num_args = 0..=1, require_equals = true, default_missing_value = "client")]
    dry_run: Option<DryRun>,
    /// Write all entries in one transaction, or none if any is refused
    #[arg(long)]
    atomic: bool,
    /// Record the entries as the set of this name
    #[arg(long, alias = "applyset", value_name = "NAME")]
    set: Option<Id>,
    /// Delete the entries that were applied in the set before, and that the manifests no longer state
    #[arg(long, requires = "set")]
    prune: bool,
    /// Write unchanged entries too, which gives them the claims of your present token
    #[arg(long, conflicts_with = "dry_run")]
    force: bool,
    /// Write a vocabulary even if that pauses subscriptions, and knowledge even if a keyed source then refuses records
    #[arg(long)]
    cascade: bool,
    #[command(flatten)]
    charset: Charset,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum DryRun {
    /// Check only the names and types of fields
    Client,
    /// Have the gateway make all its checks
    Server,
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

fn load(paths: &[PathBuf], charset: &Charset, variable: fn(&str) -> Result<Value>) -> Result<Vec<Manifest>> {
    let loaded = manifest_files::load(paths, charset.name(), variable)?;
    loaded.skipped.iter().for_each(|path| note(format_args!("{} is no manifest, and is passed over", path.display())));
    Ok(loaded.manifests)
}

impl Apply {
    pub async fn run(&self, client: &Client, out: &Output) -> Result<Exit> {
        let manifests = load(&[&self.file[..], &self.paths].concat(), &self.charset, manifest::variable_value)?;
        let mut results = EntryReport::new(out);
        let remark = match self.dry_run {
            Some(DryRun::Client) => " (dry run)",
            Some(DryRun::Server) => " (server dry run)",
            None => "",
        };
        let is_refused = Cell::new(false);
        let mut report = |name: &EntryName, result| match result {
            Ok(Applied { outcome, warnings, diff, .. }) => {
                let more = json!({"warnings": warnings, "difference": Some(&diff).filter(|it| !it.is_empty())});
                results.done(name, &outcome.to_string(), remark, more)?;
                warnings.iter().for_each(|warning| note(format_args!("warning: {name}: {warning}")));
                if out.wants_json { Ok(()) } else { out.text(&diff) }
            }
            Err(error) => {
                is_refused.set(true);
                results.refused(name, &error)
            }
        };
        let options = Options { dry_run: self.dry_run.is_some(), force: self.force, cascade: self.cascade };
        let set = self.set.as_ref().map(|name| Set { name, prunes: self.prune });
        // Only the gateway knows what pruning would delete.
        let is_one_batch = self.atomic || self.dry_run == Some(DryRun::Server) || (options.dry_run && self.prune);
        let result = async {
            if is_one_batch {
                return batch::apply(client, &manifests, set, options, &mut report).await;
            }
            apply::apply(client, &manifests, options, &mut report).await?;
            let Some(set) = set.filter(|_| !options.dry_run) else { return Ok(()) };
            batch::update_set(client, &manifests, Set { prunes: set.prunes && !is_refused.get(), ..set }, &mut report)
                .await
        };
        let result = result.await;
        match (is_refused.get() && !options.dry_run, self.atomic, self.prune) {
            (true, true, _) => note(format_args!("nothing is applied, as some entries are refused")),
            (true, _, true) => note(format_args!("nothing is pruned, as some entries are refused")),
            _ => {}
        }
        results.finish(result)
    }
}

impl Export {
    pub async fn run(&self, client: &Client, out: &Output) -> Result<Exit> {
        let (kinds, ids) = match self.kinds.as_deref().and_then(|word| word.split_once('/')) {
            Some((kind, id)) => (Some(kind), [&[id.to_owned()], &self.ids[..]].concat()),
            None => (self.kinds.as_deref(), self.ids.clone()),
        };
        let named = kinds.map(|kinds| kinds.split(',').map(parse_kind).collect::<Result<Vec<_>>>());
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
            for (name, spec) in entries.iter().filter(|(name, _)| !name.id.starts_with(TEMPORARY_ID_PREFIX)) {
                if spec.get("status").is_some_and(|status| status == "expired") {
                    note(format_args!("warning: {name} is left out, as it has expired and cannot be created so"));
                    continue;
                }
                if self.secrets && kind == Kind::Consumer && !spec.contains_key("secret") {
                    note(format_args!("warning: {name} is without its secrets, which only its owner sees"));
                }
                manifests.push(manifest::to_json(name, spec));
            }
        }
        match out.wants_json {
            true => out.json(&manifests.into())?,
            false => out.text(&manifests.iter().map(yaml::write).collect::<Vec<_>>().join("---\n"))?,
        }
        Ok(Exit::Success)
    }
}

impl Delete {
    fn names(&self) -> Result<Vec<EntryName>> {
        let names = match &self.words[..] {
            [] => {
                // Deleting needs no secrets. A variable that gives an id has to be set.
                let variable =
                    |name: &str| Ok(manifest::variable_value(name).unwrap_or_else(|_| format!("${name}").into()));
                return Ok(load(&self.file, &self.charset, variable)?
                    .into_iter()
                    .map(|manifest| manifest.name)
                    .collect());
            }
            [first, ..] if first.contains('/') => self.words.iter().map(|word| word.parse()).collect(),
            [kind] => {
                parse_kind(kind).and_then(|kind| Err(Error::usage(format!("give the id of each {kind} to delete"))))
            }
            [kind, ids @ ..] => ids.iter().map(|id| EntryName::new(parse_kind(kind)?, id)).collect(),
        };
        names.map_err(Error::usage)
    }

    pub async fn run(&self, client: &Client, out: &Output) -> Result<Exit> {
        let mut results = EntryReport::new(out);
        let report = |name: &EntryName, result: Result<()>| match result {
            Ok(()) => results.done(name, "deleted", "", Value::Null),
            Err(error) if error.kind == ErrorKind::NotFound && self.ignore_not_found => {
                results.done(name, "absent", "", Value::Null)
            }
            Err(error) => results.refused(name, &error),
        };
        let result = apply::delete(client, &self.names()?, self.cascade, report).await;
        results.finish(result)
    }
}
