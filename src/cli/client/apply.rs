//! Making a registry say what manifests say, and deleting entries, each in an order that works.

use std::fmt::{self, Display};

use reqwest::Method;
use serde::de::DeserializeOwned;
use serde_json::Value;
use similar::TextDiff;

use super::entry::{SECRETS, essence, fetch, remove, warnings};
use super::manifest::Manifest;
use super::{ApiRequest, Client, KINDS, Name, mask_secrets, yaml};
use crate::broker::registry::{
    CompositionForm, ConsumerForm, PeerForm, PrincipalForm, PublisherForm, QueryForm, SourceForm, SubscriberForm,
    SubscriptionForm, VocabularyForm,
};
use crate::engine::filter::{ParseContext, SubscriptionFilter};
use crate::engine::json;
use crate::model::{Content, Error, ErrorKind, Kind, Limits, PropertyVocabularies, Result};
use crate::runtime::outgoing::origin;

#[derive(Clone, Copy, Default)]
pub struct Options {
    pub dry_run: bool,
    /// Write also what is unchanged.
    pub force: bool,
    /// Write a vocabulary or knowledge even if that breaks other entries.
    pub cascade: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Created,
    Configured,
    Unchanged,
}

impl Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Created => "created",
            Self::Configured => "configured",
            Self::Unchanged => "unchanged",
        })
    }
}

pub struct Applied {
    pub verdict: Verdict,
    pub warnings: Vec<String>,
    /// Of a dry run, as a unified diff.
    pub difference: String,
    /// Of a consumer that was written, if the caller may see it.
    pub secret: Option<String>,
}

/// Whether the entries that follow would fail alike.
fn is_hopeless(error: &Error) -> bool {
    matches!(error.kind, ErrorKind::Unavailable | ErrorKind::Unauthenticated)
}

/// Tries each, and those that `may_wait` again for as long as others get through: entries of one kind may depend on each
/// other in ways that only the gateway knows, such as by a schema's imports. Gives those that are left.
async fn in_rounds<'a, T, R>(
    mut waiting: Vec<&'a T>,
    attempt: impl AsyncFn(&T) -> Result<R>,
    may_wait: ErrorKind,
    tell: &mut impl FnMut(&T, Result<R>) -> Result<()>,
) -> Result<Vec<(&'a T, Error)>> {
    loop {
        let mut left = Vec::new();
        for &one in &waiting {
            match attempt(one).await {
                Err(error) if is_hopeless(&error) => return Err(error),
                Err(error) if error.kind == may_wait => left.push((one, error)),
                outcome => tell(one, outcome)?,
            }
        }
        if left.is_empty() || left.len() == waiting.len() {
            return Ok(left);
        }
        waiting = left.into_iter().rev().map(|(one, _)| one).collect();
    }
}

/// Tells what came of each manifest. One that is refused does not stop the others, unless `tell` fails.
pub async fn apply(
    client: &Client,
    manifests: &[Manifest],
    options: Options,
    mut tell: impl FnMut(&Name, Result<Applied>) -> Result<()>,
) -> Result<()> {
    let mut tell = |manifest: &Manifest, outcome: Result<Applied>| {
        tell(&manifest.name, outcome.map_err(|error| manifest.blame(error)))
    };
    for (kind, _) in KINDS {
        let of_kind = manifests.iter().filter(|manifest| manifest.name.kind == kind).collect();
        let attempt = async |manifest: &Manifest| apply_one(client, manifest, options).await;
        let left = in_rounds(of_kind, attempt, ErrorKind::Invalid, &mut tell).await?;
        // Consumers may notify each other in a ring. Those are first created without.
        let is_left = |id: &Value| left.iter().any(|(other, _)| *id == other.name.id);
        let mut begun = Vec::new();
        for (manifest, error) in &left {
            let is_in_ring = kind == Kind::Consumer && manifest.spec.get("notify").is_some_and(is_left);
            let mut bare = Manifest::clone(manifest);
            bare.spec.shift_remove("notify");
            match is_in_ring && error.is_in_field("notify") && write(client, &bare, None, options).await.is_ok() {
                true => begun.push(manifest),
                false => tell(manifest, Err(error.clone()))?,
            }
        }
        for manifest in begun {
            let outcome = attempt(manifest).await.map(|applied| Applied { verdict: Verdict::Created, ..applied });
            tell(manifest, outcome.map_err(|error| error.within("it is created, but without `notify`")))?;
        }
    }
    Ok(())
}

async fn apply_one(client: &Client, manifest: &Manifest, options: Options) -> Result<Applied> {
    let Manifest { name, spec, .. } = manifest;
    if options.dry_run {
        check_fields(manifest)?;
    }
    let wanted = essence(name.kind, spec.clone().into());
    let stored = fetch(client, name).await?;
    let present = match &stored {
        Some(stored) => Some(comparable(client, essence(name.kind, stored.shown.clone()), &wanted).await?),
        None => None,
    };
    let is_same = present.as_ref() == Some(&wanted);
    if options.dry_run || (is_same && !options.force) {
        let verdict = match present {
            None => Verdict::Created,
            Some(_) if is_same => Verdict::Unchanged,
            Some(_) => Verdict::Configured,
        };
        let warnings = stored.filter(|_| is_same).map(|stored| warnings(&stored.shown)).unwrap_or_default();
        let difference = if is_same { String::new() } else { difference(present, wanted) };
        return Ok(Applied { verdict, warnings, difference, secret: None });
    }
    let written = write(client, manifest, stored.as_ref().and_then(|it| it.version.as_deref()), options).await?;
    // The gateway has its own spelling of labels, times and more, so only its answer shows whether anything changed.
    let verdict = stored.map_or(Verdict::Created, |stored| {
        let is_unseen = |secret: &&str| wanted.pointer(secret).is_some() && stored.shown.pointer(secret).is_none();
        let is_changed = options.force
            || SECRETS.iter().any(is_unseen)
            || essence(name.kind, stored.shown.clone()) != essence(name.kind, written.clone());
        if is_changed { Verdict::Configured } else { Verdict::Unchanged }
    });
    let secret = written["secret"].as_str().map(str::to_owned);
    Ok(Applied { verdict, warnings: warnings(&written), difference: String::new(), secret })
}

/// Replaces that version, or with `None` creates.
async fn write(client: &Client, manifest: &Manifest, version: Option<&str>, options: Options) -> Result<Value> {
    let Manifest { name, spec, .. } = manifest;
    let text = |field| spec.get(field).and_then(Value::as_str).unwrap_or_default().to_owned();
    let body = match name.kind {
        Kind::Knowledge => Content::new(text("media_type"), text("document")),
        _ => Content::json(&spec.clone().into()),
    };
    let call = ApiRequest::put(name.path(), body)
        .cascading(options.cascade && matches!(name.kind, Kind::Vocabulary | Kind::Knowledge));
    let call = match version {
        Some(version) => call.header("if-match", version),
        None => call.header("if-none-match", "*"),
    };
    client.json(&call).await.map_err(|error| match error.kind {
        ErrorKind::PreconditionFailed => Error::new(error.kind, "someone else has just changed it; apply it again"),
        _ => in_flags(error),
    })
}

/// The gateway's cure is a parameter, and the command's a flag.
fn in_flags(error: Error) -> Error {
    Error { detail: error.detail.replace("?cascade=true", "--cascade"), ..error }
}

/// The present entry without what a `PUT` of `wanted` would keep or fill in.
async fn comparable(client: &Client, mut present: Value, wanted: &Value) -> Result<Value> {
    let server = |entry: &Value| entry["endpoint"]["url"].as_str().and_then(origin);
    let has_moved = server(&present) != server(wanted);
    let secrets = SECRETS.iter().filter(|field| !(has_moved && field.starts_with("/endpoint/")));
    for kept in ["/owner", "/status"].iter().chain(secrets).filter(|field| wanted.pointer(field).is_none()) {
        remove(&mut present, kept);
    }
    let scope =
        ParseContext { vocabulary: None, terms: &[], names: &PropertyVocabularies::new(), limits: &Limits::DEFAULT };
    let filter = wanted["filter"].as_str().filter(|filter| present["filter"] == *filter);
    if wanted["vocabulary"].is_null()
        && filter
            .is_some_and(|filter| SubscriptionFilter::parse(filter, scope).is_ok_and(|wish| wish.vocabulary.is_some()))
    {
        remove(&mut present, "/vocabulary");
    }
    if let Some(properties) = present.get_mut("properties").and_then(Value::as_object_mut) {
        for id in properties.keys().filter(|id| wanted["properties"].get(id).is_none()).cloned().collect::<Vec<_>>() {
            let vocabulary = fetch(client, &Name::new(Kind::Vocabulary, &id)?).await?;
            if vocabulary.is_some_and(|vocabulary| vocabulary.shown["attested"] == true) {
                properties.shift_remove(&id);
            }
        }
        if properties.is_empty() {
            remove(&mut present, "/properties");
        }
    }
    Ok(present)
}

fn difference(mut present: Option<Value>, mut wanted: Value) -> String {
    let is_new = |secret: &&str| present.as_ref().and_then(|it| it.pointer(secret)) != wanted.pointer(secret);
    let new: Vec<_> = SECRETS.into_iter().filter(is_new).collect();
    mask_secrets(&mut wanted, |secret| if new.contains(&secret) { "(hidden, new)" } else { "(hidden)" });
    present.iter_mut().for_each(|present| mask_secrets(present, |_| "(hidden)"));
    let [old, new] = [present.unwrap_or_default(), wanted].map(|mut entry| {
        entry.sort_all_objects();
        if entry.as_object().is_none_or(|fields| fields.is_empty()) { String::new() } else { yaml::write(&entry) }
    });
    let mut lines = TextDiff::configure();
    lines.timeout(std::time::Duration::from_secs(5)).diff_lines(&old, &new).unified_diff().to_string()
}

/// What a dry run can tell without the gateway: whether the fields exist, and are of the right types.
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
        Kind::Peer => check::<PeerForm>(&text),
        Kind::Knowledge | Kind::Calls | Kind::Password | Kind::Declarations => Ok(()),
    }
}

/// Tells what came of each. Those that name others go first.
pub async fn delete(
    client: &Client,
    names: &[Name],
    cascade: bool,
    mut tell: impl FnMut(&Name, Result<()>) -> Result<()>,
) -> Result<()> {
    let attempt = async |name: &Name| {
        let call = ApiRequest::new(Method::DELETE, name.path()).cascading(cascade && name.kind != Kind::Principal);
        client.send(&call).await.map(drop).map_err(|error| match error.kind {
            ErrorKind::NotFound => name.not_found(),
            _ => in_flags(error).within(name),
        })
    };
    for (kind, _) in KINDS.iter().rev() {
        let of_kind = names.iter().filter(|name| name.kind == *kind).collect();
        for (name, error) in in_rounds(of_kind, &attempt, ErrorKind::Conflict, &mut tell).await? {
            tell(name, Err(error))?;
        }
    }
    Ok(())
}
