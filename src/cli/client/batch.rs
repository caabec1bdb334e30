//! Applying manifests in one transaction of the gateway, and keeping and pruning a named set of them.
//!
//! The gateway refuses a batch at its first fault. To find the others, the batch is tried again as a dry run without each
//! manifest that was refused.

use serde_json::{Value, json};

use super::apply::{Options, in_command_terms, is_fatal};
use super::comparison::Comparison;
use super::http::{ApiRequest, Client, items};
use super::manifest::{Manifest, to_json};
use super::outcome::{Applied, ApplyOutcome};
use super::problem::change_at_fault;
use crate::model::{Content, EntryName, Id, Result, parse_kind};

/// The set that manifests are applied in.
#[derive(Clone, Copy)]
pub struct Set<'a> {
    pub name: &'a Id,
    pub prunes: bool,
}

type Report<'a> = dyn FnMut(&EntryName, Result<Applied>) -> Result<()> + 'a;

impl Set<'_> {
    fn to_json(self, manifests: &[Manifest]) -> Value {
        let members: Vec<_> = manifests.iter().map(|manifest| manifest.name.to_string()).collect();
        json!({"name": self.name, "members": members, "prune": self.prunes})
    }
}

fn change(comparison: &Comparison<'_>) -> Value {
    let Manifest { name, spec, .. } = comparison.manifest;
    let mut change = to_json(name, spec);
    change["spec"] = spec.clone().into();
    match comparison.version() {
        Some(version) => change["if_match"] = version.into(),
        None => change["if_none_match"] = "*".into(),
    }
    change
}

async fn send(client: &Client, batch: &Value) -> Result<Value> {
    client.json(&ApiRequest::post("/v1/registry/changes", Content::json(batch))).await
}

fn report_pruned(answer: &Value, report: &mut Report<'_>) -> Result<()> {
    items(&answer["items"]).iter().filter(|item| item["result"] == "pruned").try_for_each(|item| {
        let [kind, id] = ["kind", "id"].map(|field| item[field].as_str().unwrap_or_default());
        let pruned = Applied { outcome: ApplyOutcome::Pruned, warnings: Vec::new(), diff: String::new(), secret: None };
        report(&EntryName::new(parse_kind(kind)?, id)?, Ok(pruned))
    })
}

/// Records the manifests' entries as a set, and prunes it if that is asked for.
pub async fn update_set(client: &Client, manifests: &[Manifest], set: Set<'_>, report: &mut Report<'_>) -> Result<()> {
    report_pruned(&send(client, &json!({"set": set.to_json(manifests)})).await?, report)
}

/// Applies all manifests or none. In a dry run, the gateway makes all its checks, and writes nothing.
pub async fn apply(
    client: &Client,
    manifests: &[Manifest],
    set: Option<Set<'_>>,
    options: Options,
    report: &mut Report<'_>,
) -> Result<()> {
    let mut compared = Vec::new();
    let mut is_refused = false;
    for manifest in manifests {
        match Comparison::fetch(client, manifest).await {
            Ok(comparison) => compared.push(comparison),
            Err(error) if is_fatal(&error) => return Err(error),
            Err(error) => {
                is_refused = true;
                report(&manifest.name, Err(manifest.locate_error(error)))?;
            }
        }
    }
    compared.sort_by_key(|comparison| comparison.manifest.name.rank());
    let (mut changed, same): (Vec<_>, Vec<_>) = compared.iter().partition(|it| options.force || !it.is_same());
    let answer = loop {
        let batch = json!({
            "changes": Vec::from_iter(changed.iter().copied().map(change)),
            "set": set.filter(|_| !is_refused).map(|set| set.to_json(manifests)),
            "dry_run": options.dry_run || is_refused,
            "cascade": options.cascade,
        });
        let error = match send(client, &batch).await {
            Ok(answer) => break answer,
            Err(error) => error,
        };
        let Some((index, cause)) = change_at_fault(&error).filter(|(index, _)| *index < changed.len()) else {
            return Err(in_command_terms(error));
        };
        let manifest = changed.remove(index).manifest;
        is_refused = true;
        report(&manifest.name, Err(manifest.locate_error(in_command_terms(cause))))?;
    };
    if is_refused && !options.dry_run {
        return Ok(());
    }
    let written = changed.iter().zip(items(&answer["items"])).map(|(comparison, item)| {
        let mut applied = comparison.after_write(&item["entry"], options.force);
        if options.dry_run && applied.outcome != ApplyOutcome::Unchanged {
            applied.diff = comparison.diff();
        }
        (&comparison.manifest.name, applied)
    });
    let mut all: Vec<_> = written.chain(same.iter().map(|it| (&it.manifest.name, it.expected()))).collect();
    all.sort_by_key(|(name, _)| name.rank());
    all.into_iter().try_for_each(|(name, applied)| report(name, Ok(applied)))?;
    report_pruned(&answer, report)
}
