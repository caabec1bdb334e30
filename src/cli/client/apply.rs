//! Making a registry match manifests, and deleting entries, each in an order that works.
//!
//! Kinds go in the order of [`KINDS`], and in reverse for deleting. Within a kind, only the gateway knows which entries
//! depend on which, for example by a schema's imports. So entries that fail are tried again for as long as others get
//! through.
//!
//! An entry is fetched and compared first, and written only if it differs. The write has `If-Match` or `If-None-Match`,
//! so it never overwrites a change that someone else has made in between. Requests are sent one at a time.

use reqwest::Method;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::comparison::Comparison;
use super::http::{ApiRequest, Client};
use super::manifest::Manifest;
use super::outcome::{Applied, ApplyOutcome};
use crate::engine::json;
use crate::model::forms::{
    CompositionForm, ConnectionForm, ConsumerForm, PeerForm, PrincipalForm, PublisherForm, QueryForm, SourceForm,
    SubscriberForm, SubscriptionForm, VocabularyForm,
};
use crate::model::{Content, EntryName, Error, ErrorKind, KINDS, Kind, Result};

/// The flags of `infod apply`.
#[derive(Clone, Copy, Default)]
pub struct Options {
    pub dry_run: bool,
    /// Whether to write unchanged entries too.
    pub force: bool,
    /// Whether to write a vocabulary or knowledge even if that breaks other entries.
    pub cascade: bool,
}

/// Whether all the entries that follow would fail in the same way.
pub(super) fn is_fatal(error: &Error) -> bool {
    matches!(error.kind, ErrorKind::Unavailable | ErrorKind::Unauthenticated)
}

/// Attempts each item. Those that fail with the kind `retryable` are attempted again, until a round brings no progress.
///
/// Returns the items that still fail so, with their errors. All other results go to `report`.
async fn attempt_in_rounds<'a, T, R>(
    mut waiting: Vec<&'a T>,
    attempt: impl AsyncFn(&T) -> Result<R>,
    retryable: ErrorKind,
    report: &mut impl FnMut(&T, Result<R>) -> Result<()>,
) -> Result<Vec<(&'a T, Error)>> {
    loop {
        let mut failed = Vec::new();
        for &one in &waiting {
            match attempt(one).await {
                Err(error) if is_fatal(&error) => return Err(error),
                Err(error) if error.kind == retryable => failed.push((one, error)),
                result => report(one, result)?,
            }
        }
        if failed.is_empty() || failed.len() == waiting.len() {
            return Ok(failed);
        }
        waiting = failed.into_iter().rev().map(|(one, _)| one).collect();
    }
}

/// Applies manifests, and reports each one's result. A refusal does not stop the others, unless `report` fails.
pub async fn apply(
    client: &Client,
    manifests: &[Manifest],
    options: Options,
    mut report: impl FnMut(&EntryName, Result<Applied>) -> Result<()>,
) -> Result<()> {
    let mut report = |manifest: &Manifest, result: Result<Applied>| {
        report(&manifest.name, result.map_err(|error| manifest.locate_error(error)))
    };
    for (kind, _) in KINDS {
        let of_kind = manifests.iter().filter(|manifest| manifest.name.kind == kind).collect();
        let attempt = async |manifest: &Manifest| apply_one(client, manifest, options).await;
        let failed = attempt_in_rounds(of_kind, attempt, ErrorKind::Invalid, &mut report).await?;
        // Consumers may notify each other in a ring. Those are first created without `notify`, and then completed.
        let has_failed = |id: &Value| failed.iter().any(|(other, _)| *id == other.name.id);
        let mut created_without_notify = Vec::new();
        for (manifest, error) in &failed {
            let is_in_ring = kind == Kind::Consumer && manifest.spec.get("notify").is_some_and(has_failed);
            let mut bare = Manifest::clone(manifest);
            bare.spec.shift_remove("notify");
            match is_in_ring && error.is_in_field("notify") && write(client, &bare, None, options).await.is_ok() {
                true => created_without_notify.push(manifest),
                false => report(manifest, Err(error.clone()))?,
            }
        }
        for manifest in created_without_notify {
            let result = attempt(manifest).await.map(|applied| Applied { outcome: ApplyOutcome::Created, ..applied });
            report(manifest, result.map_err(|error| error.within("it is created, but without `notify`")))?;
        }
    }
    Ok(())
}

async fn apply_one(client: &Client, manifest: &Manifest, options: Options) -> Result<Applied> {
    if options.dry_run {
        check_fields(manifest)?;
    }
    let comparison = Comparison::fetch(client, manifest).await?;
    if options.dry_run || (comparison.is_same() && !options.force) {
        return Ok(comparison.expected());
    }
    Ok(comparison.after_write(&write(client, manifest, comparison.version(), options).await?, options.force))
}

/// Replaces the given version of an entry or, with `None`, creates the entry.
async fn write(client: &Client, manifest: &Manifest, version: Option<&str>, options: Options) -> Result<Value> {
    let Manifest { name, spec, .. } = manifest;
    let text = |field| spec.get(field).and_then(Value::as_str).unwrap_or_default().to_owned();
    let body = match name.kind {
        Kind::Knowledge => Content::new(text("media_type"), text("document")),
        _ => Content::json(&spec.clone().into()),
    };
    let label = spec.get("label").filter(|_| name.kind == Kind::Knowledge).map(|label| ("label", label.to_string()));
    let request = ApiRequest::put(name.path(), body)
        .query(label)
        .cascading(options.cascade && matches!(name.kind, Kind::Vocabulary | Kind::Knowledge));
    let request = match version {
        Some(version) => request.header("if-match", version),
        None => request.header("if-none-match", "*"),
    };
    client.json(&request).await.map_err(in_command_terms)
}

/// Puts the refusal of a write in the terms of the command line.
pub(super) fn in_command_terms(error: Error) -> Error {
    match error.kind {
        ErrorKind::PreconditionFailed => Error::new(error.kind, "someone else has just changed it; apply it again"),
        _ => error.with_cascade_spelled("--cascade"),
    }
}

/// Checks what a dry run can check without the gateway: that the fields exist, and have the right types.
fn check_fields(Manifest { name, spec, .. }: &Manifest) -> Result<()> {
    fn check<F: DeserializeOwned>(text: &str) -> Result<()> {
        let form = serde_path_to_error::deserialize::<_, F>(&mut serde_json::Deserializer::from_str(text));
        form.map(drop).map_err(|error| {
            match (error.path().to_string(), Error::invalid(json::message_without_position(error.inner()))) {
                (path, cause) if path == "." => cause,
                (path, cause) => cause.in_field(&path),
            }
        })
    }
    let text = Value::from(spec.clone()).to_string();
    json::check(&text, usize::MAX)?;
    match name.kind {
        Kind::Principal => check::<PrincipalForm>(&text),
        Kind::Vocabulary => check::<VocabularyForm>(&text),
        Kind::Consumer => check::<ConsumerForm>(&text),
        Kind::Publisher => check::<PublisherForm>(&text),
        Kind::Subscriber => check::<SubscriberForm>(&text),
        Kind::Source => check::<SourceForm>(&text),
        Kind::Composition => check::<CompositionForm>(&text),
        Kind::Subscription => check::<SubscriptionForm>(&text),
        Kind::Query => check::<QueryForm>(&text),
        Kind::Connection => check::<ConnectionForm>(&text),
        Kind::Peer => check::<PeerForm>(&text),
        Kind::Knowledge | Kind::Calls | Kind::Password | Kind::Declarations => Ok(()),
    }
}

/// Deletes entries, and reports each one's result. Entries that refer to others are deleted first.
pub async fn delete(
    client: &Client,
    names: &[EntryName],
    cascade: bool,
    mut report: impl FnMut(&EntryName, Result<()>) -> Result<()>,
) -> Result<()> {
    let attempt = async |name: &EntryName| {
        let request = ApiRequest::new(Method::DELETE, name.path()).cascading(cascade && name.kind != Kind::Principal);
        client.send(&request).await.map(drop).map_err(|error| match error.kind {
            ErrorKind::NotFound => name.not_found(),
            _ => error.with_cascade_spelled("--cascade").within(name),
        })
    };
    for (kind, _) in KINDS.iter().rev() {
        let of_kind = names.iter().filter(|name| name.kind == *kind).collect();
        for (name, error) in attempt_in_rounds(of_kind, &attempt, ErrorKind::Conflict, &mut report).await? {
            report(name, Err(error))?;
        }
    }
    Ok(())
}
