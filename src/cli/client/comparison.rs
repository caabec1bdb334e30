//! Comparing a manifest with the entry that the gateway has.

use serde_json::Value;
use similar::TextDiff;

use super::entry::{RemoteEntry, SECRETS, fetch, mask_secrets, normalize, remove, warnings};
use super::http::Client;
use super::manifest::Manifest;
use super::outcome::{Applied, ApplyOutcome};
use super::yaml;
use crate::engine::filter::{ParseContext, SubscriptionFilter};
use crate::model::{EntryName, Kind, Limits, Result};
use crate::runtime::outgoing::origin;

const SAME_SECRET: &str = "(hidden)";
const NEW_SECRET: &str = "(hidden, new)";

pub(super) struct Comparison<'a> {
    pub manifest: &'a Manifest,
    stored: Option<RemoteEntry>,
    /// The stored entry and the manifest's spec, both reduced to what can be compared.
    present: Option<Value>,
    wanted: Value,
}

impl<'a> Comparison<'a> {
    pub async fn fetch(client: &Client, manifest: &'a Manifest) -> Result<Self> {
        let Manifest { name, spec, .. } = manifest;
        let wanted = normalize(name.kind, spec.clone().into());
        let stored = fetch(client, name).await?;
        let present = match &stored {
            Some(stored) => Some(comparable_to(client, normalize(name.kind, stored.body.clone()), &wanted).await?),
            None => None,
        };
        Ok(Self { manifest, stored, present, wanted })
    }

    pub fn is_same(&self) -> bool {
        self.present.as_ref() == Some(&self.wanted)
    }

    /// The stored entry's `ETag`.
    pub fn version(&self) -> Option<&str> {
        self.stored.as_ref()?.version.as_deref()
    }

    /// What applying the manifest would do, as far as can be told without writing it.
    pub fn expected(&self) -> Applied {
        let (outcome, warnings, diff) = match &self.stored {
            Some(stored) if self.is_same() => (ApplyOutcome::Unchanged, self.warnings_in(&stored.body), String::new()),
            Some(_) => (ApplyOutcome::Configured, Vec::new(), self.diff()),
            None => (ApplyOutcome::Created, Vec::new(), self.diff()),
        };
        Applied { outcome, warnings, diff, secret: None }
    }

    /// What writing it has done. The gateway has its own spelling of labels, times and more, so only its answer shows
    /// whether anything changed.
    pub fn after_write(&self, written: &Value, is_forced: bool) -> Applied {
        let kind = self.manifest.name.kind;
        let outcome = self.stored.as_ref().map_or(ApplyOutcome::Created, |stored| {
            let is_hidden =
                |secret: &&str| self.wanted.pointer(secret).is_some() && stored.body.pointer(secret).is_none();
            let is_changed = is_forced
                || SECRETS.iter().any(is_hidden)
                || normalize(kind, stored.body.clone()) != normalize(kind, written.clone());
            if is_changed { ApplyOutcome::Configured } else { ApplyOutcome::Unchanged }
        });
        let secret = written["secret"].as_str().map(str::to_owned);
        Applied { outcome, warnings: self.warnings_in(written), diff: String::new(), secret }
    }

    fn warnings_in(&self, entry: &Value) -> Vec<String> {
        warnings(entry).iter().map(|warning| self.manifest.without_secrets(warning)).collect()
    }

    /// A unified diff of the two in YAML. Secrets are masked, and so is whatever `!env` has given.
    pub fn diff(&self) -> String {
        let (mut present, mut wanted) = (self.present.clone().unwrap_or_default(), self.wanted.clone());
        self.mask_variables(Some(&mut present), &mut wanted);
        let is_new =
            |secret: &&str| self.present.as_ref().and_then(|it| it.pointer(secret)) != self.wanted.pointer(secret);
        let new: Vec<_> = SECRETS.into_iter().filter(is_new).collect();
        mask_secrets(&mut wanted, |secret| if new.contains(&secret) { NEW_SECRET } else { SAME_SECRET });
        mask_secrets(&mut present, |_| SAME_SECRET);
        let [old, new] = [present, wanted].map(|mut entry| {
            entry.sort_all_objects();
            if entry.as_object().is_none_or(|fields| fields.is_empty()) { String::new() } else { yaml::write(&entry) }
        });
        let mut lines = TextDiff::configure();
        lines.timeout(std::time::Duration::from_secs(5)).diff_lines(&old, &new).unified_diff().to_string()
    }

    fn mask_variables(&self, mut present: Option<&mut Value>, wanted: &mut Value) {
        match wanted {
            Value::Object(fields) => {
                for (name, field) in fields {
                    self.mask_variables(present.as_deref_mut().and_then(|it| it.get_mut(name)), field);
                }
            }
            Value::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.mask_variables(present.as_deref_mut().and_then(|it| it.get_mut(index)), item);
                }
            }
            _ if self.manifest.is_secret(wanted) => {
                let old = present.map(|present| std::mem::replace(present, SAME_SECRET.into()));
                *wanted = if old.as_ref() == Some(wanted) { SAME_SECRET } else { NEW_SECRET }.into();
            }
            _ => {}
        }
    }
}

/// Removes from the present entry what a `PUT` of `wanted` would keep or fill in, so that the two can be compared.
async fn comparable_to(client: &Client, mut present: Value, wanted: &Value) -> Result<Value> {
    // The secrets below an `endpoint` or an `input` are kept only for the same server.
    let server = |entry: &Value, part: &str| entry[part]["url"].as_str().and_then(origin);
    let is_kept = |secret: &&&str| {
        secret[1..].split_once('/').is_none_or(|(part, _)| server(&present, part) == server(wanted, part))
    };
    let secrets: Vec<_> = SECRETS.iter().filter(is_kept).collect();
    for kept in ["/owner", "/status"].iter().chain(secrets).filter(|field| wanted.pointer(field).is_none()) {
        remove(&mut present, kept);
    }
    let context = ParseContext::plain(&Limits::DEFAULT);
    let filter = wanted["filter"].as_str().filter(|filter| present["filter"] == *filter);
    if wanted["vocabulary"].is_null()
        && filter.is_some_and(|filter| {
            SubscriptionFilter::parse(filter, context).is_ok_and(|filter| filter.vocabulary.is_some())
        })
    {
        remove(&mut present, "/vocabulary");
    }
    if let Some(properties) = present.get_mut("properties").and_then(Value::as_object_mut) {
        for id in properties.keys().filter(|id| wanted["properties"].get(id).is_none()).cloned().collect::<Vec<_>>() {
            let vocabulary = fetch(client, &EntryName::new(Kind::Vocabulary, &id)?).await?;
            if vocabulary.is_some_and(|vocabulary| vocabulary.body["attested"] == true) {
                properties.shift_remove(&id);
            }
        }
        if properties.is_empty() {
            remove(&mut present, "/properties");
        }
    }
    Ok(present)
}
