//! Vocabularies, and what replacing one does to the entries that use it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::cascade::entries;
use super::form::{Draft, Reading};
use super::transaction::Transaction;
use super::{Form, Registry, Target};
use crate::access::Principal;

use crate::formats::Format;
use crate::formats::records::{self, Row, cloud_events};
use crate::model::{
    Content, Entry, Error, ErrorKind, Id, Kind, Language, Limits, Marking, Owner, Profile, Result, Terms,
    VocabularyKind, VocabularySpec,
};
use crate::routing::{Item, Seen, Shelf, Snapshot};
use crate::vocabulary::{Vocabulary, propose_from_rows};
use crate::workers;

/// A schema that a community agrees on.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Vocabulary)]
pub struct VocabularyForm {
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(read_only)]
    id: Option<Id>,
    #[serde(skip_serializing_if = "Option::is_none")]
    owner: Option<Owner>,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
    /// It is shown only to those who pass this, which also labels its events. That of what it imports is added.
    #[serde(skip_serializing_if = "Option::is_none")]
    label: Option<Marking>,
    #[serde(default)]
    kind: VocabularyKind,
    /// By default, the one that `schema` is written in.
    language: Option<Language>,
    /// A JSON Schema as an object, or an XSD as a string. It may import other vocabularies by their ids.
    #[schema(value_type = Value)]
    schema: Arc<Value>,
    /// For a property vocabulary: only `admin` writes an entry's record of it.
    #[serde(default)]
    attested: bool,
    /// Fuzzy terms, by field and by name, as trapezoids `[a, b, c, d]`. An open end is two nulls. Such a field also takes uncertain values.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(value_type = BTreeMap<String, BTreeMap<String, [Option<f64>; 4]>>, example = json!({"Price": {"cheap": [0, 0, 8000, 12000]}}))]
    terms: BTreeMap<String, Terms>,
    /// The type of each field that a filter can name; `[]` marks one that repeats.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    #[schema(read_only, value_type = std::collections::BTreeMap<String, String>)]
    fields: IndexMap<String, String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schema(read_only)]
    imports: Vec<Id>,
}

impl VocabularyForm {
    pub fn proposing(schema: Value) -> Self {
        Self {
            id: None,
            owner: None,
            name: None,
            description: None,
            label: None,
            kind: VocabularyKind::Data,
            language: Some(Language::JsonSchema),
            schema: schema.into(),
            attested: false,
            terms: BTreeMap::new(),
            fields: IndexMap::new(),
            imports: Vec::new(),
        }
    }
}

/// With the other vocabularies that `may_import` allows to import from.
fn compile(
    id: &Id,
    spec: VocabularySpec,
    snapshot: &Snapshot,
    may_import: impl Fn(&Id) -> bool,
) -> Result<Arc<Vocabulary>> {
    let others = snapshot.vocabularies.after(None).filter(|entry| entry.stamp.id != *id && may_import(&entry.stamp.id));
    let imports = others.map(|entry| (entry.stamp.id.clone(), Arc::clone(&entry.spec.spec.schema))).collect();
    Vocabulary::compile(id.clone(), VocabularySpec { imports, ..spec }).map(Arc::new)
}

impl Form for VocabularyForm {
    const KIND: Kind = Kind::Vocabulary;
    type Spec = Arc<Vocabulary>;

    fn shelf(snapshot: &Snapshot) -> &Shelf<Self::Spec> {
        &snapshot.vocabularies
    }

    fn name(vocabulary: &Self::Spec) -> Option<&str> {
        vocabulary.spec.name.as_deref()
    }

    fn identity(&self) -> (Option<&Id>, Option<&Owner>) {
        (self.id.as_ref(), self.owner.as_ref())
    }

    fn label(&self) -> Option<&Marking> {
        self.label.as_ref()
    }

    fn build(self, Draft { id, seen, .. }: &Draft<'_, Self::Spec>) -> Result<Item> {
        let Self { name, description, kind, language, schema, attested, terms, .. } = self;
        if attested && kind != VocabularyKind::Property {
            return Err(Error::invalid("`attested` is for a vocabulary whose `kind` is `property`"));
        }
        records::check_numbers(&schema).map_err(|error| error.in_field("schema"))?;
        let language = language.unwrap_or(if schema.is_string() { Language::Xsd } else { Language::JsonSchema });
        let spec =
            VocabularySpec { name, description, kind, language, schema, attested, terms, imports: Default::default() };
        let vocabulary = compile(id, spec, seen.snapshot, |other| seen.sees(Kind::Vocabulary, other))
            .map_err(|error| error.in_field("schema"))?;
        vocabulary.check_terms().map_err(|error| error.in_field("terms"))?;
        Ok(Item::Vocabulary(vocabulary))
    }

    async fn follow_up(transaction: &mut Transaction<'_>, Target { id, cascade, .. }: &Target) -> Result<()> {
        let (before, after) = (Arc::clone(&transaction.before), transaction.after.clone());
        let (id, cascade, limits) = (id.clone(), *cascade, transaction.limits());
        let author = transaction.author.clone().ok_or_else(|| Error::internal("a vocabulary has no author"))?;
        transaction.because(format!("the vocabulary `{id}`, which it uses, was replaced"));
        let find = move || consequences(&before.seen_by(before.access.caller(&author)), after, &id, cascade, &limits);
        for (kind, id, item) in workers::at_once(find).await? {
            transaction.rewrite(kind, &id, Some(item))?;
        }
        Ok(())
    }

    fn show(Entry { stamp, spec: vocabulary }: &Entry<Self::Spec>, _: &Reading<'_>) -> Self {
        let VocabularySpec { name, description, kind, language, schema, attested, imports, terms } =
            vocabulary.spec.clone();
        let (id, owner, imports) = (Some(stamp.id.clone()), Some(stamp.owner.clone()), imports.into_keys().collect());
        Self {
            id,
            owner,
            name,
            description,
            label: stamp.label.stated(),
            kind,
            language: Some(language),
            schema,
            attested,
            terms,
            fields: vocabulary.outline.paths(),
            imports,
        }
    }
}

/// The other entries to write when a vocabulary is replaced: those that import it or name its terms and, with `cascade`, those that it breaks.
///
/// An entry that the author does not see is not held against the new schema, as trying schemas would tell what it holds.
fn consequences(
    seen: &Seen<'_>,
    mut after: Snapshot,
    id: &Id,
    cascade: bool,
    limits: &Limits,
) -> Result<Vec<(Kind, Id, Item)>> {
    let before = seen.snapshot;
    let Some((old, new)) = before.vocabulary(id).zip(after.vocabulary(id)).map(|(old, new)| (&old.spec, &new.spec))
    else {
        return Ok(Vec::new());
    };
    let (becomes_attested, users) = (new.attested && !old.attested, Vec::from_iter(before.users(Kind::Vocabulary, id)));
    if new.kind != old.kind && users.iter().any(|(kind, _)| *kind != Kind::Vocabulary) {
        return Err(Error::conflict(format!(
            "`kind` must stay while the vocabulary is in use by {}",
            entries(users, seen)
        )));
    }
    let has_same_label = before.label_of(Kind::Vocabulary, id) == after.label_of(Kind::Vocabulary, id);
    let reshaped = new.clone();
    if new.schema == old.schema && new.terms == old.terms && !becomes_attested && has_same_label {
        return Ok(Vec::new());
    }

    // Each has a copy of all that it imports, even through others.
    let (mut written, mut affected) = (Vec::new(), BTreeSet::from_iter(users.iter().copied()));
    for entry in
        users.iter().filter(|(kind, _)| *kind == Kind::Vocabulary).filter_map(|(_, id)| before.vocabularies.get(id))
    {
        let importer = &entry.stamp.id;
        let may_import = |other: &Id| entry.spec.spec.imports.contains_key(other) || seen.sees(Kind::Vocabulary, other);
        let item =
            compile(importer, entry.spec.spec.clone(), &after, may_import).map(Item::Vocabulary).map_err(|error| {
                match seen.sees(Kind::Vocabulary, importer) {
                    true => Error::conflict(format!(
                        "it would break the vocabulary `{importer}`, which imports it: {error}"
                    )),
                    false => Error::conflict("it would break a vocabulary whose label the caller does not pass"),
                }
            })?;
        after.apply(crate::routing::Change {
            kind: Kind::Vocabulary,
            stamp: entry.stamp.clone(),
            item: Some(item.clone()),
        });
        written.push((Kind::Vocabulary, importer.clone(), item));
        affected.extend(before.users(Kind::Vocabulary, importer));
    }

    let (mut broken, mut first_reason) = (Vec::new(), None);
    for entry @ (kind, user) in affected {
        let Some((_, member)) = before.member(*kind, user) else { continue };
        let is_unattested = becomes_attested && member.profile().instance(id).is_some();
        let is_seen = seen.sees(*kind, user);
        let fault =
            (is_seen && member.check(seen).is_ok()).then(|| member.check(&after.seen_by(seen.reader)).err()).flatten();
        let reason = fault
            .as_ref()
            .map(Error::to_string)
            .or_else(|| is_unattested.then(|| "its record is not attested".to_owned()));
        let mut terms = member.profile().terms.clone();
        terms
            .iter_mut()
            .filter(|term| term.vocabulary == *id)
            .for_each(|term| term.shape = reshaped.shape_of(term).unwrap_or(term.shape));
        let is_changed = is_unattested || terms != member.profile().terms;
        if reason.is_none() && !is_changed {
            continue;
        }
        if let Some(reason) = reason.filter(|_| is_seen && seen.sees(Kind::Vocabulary, id)) {
            first_reason.get_or_insert(format!("`{user}`: {reason}"));
            broken.push(entry);
        }
        let mut profile = Profile { terms, ..member.profile().clone() };
        profile.properties.retain(|(vocabulary, _)| !(is_unattested && vocabulary == id));
        match member.with_profile(user, profile, limits)? {
            Item::Subscription(mut subscription) if fault.is_some() => {
                subscription.details.paused = true;
                written.push((*kind, user.clone(), Item::Subscription(subscription)));
            }
            item => written.extend(is_changed.then(|| (*kind, user.clone(), item))),
        }
    }
    match first_reason.filter(|_| !cascade) {
        Some(reason) => Err(Error::conflict(format!(
            "it would break {} ({reason}); with ?cascade=true, such subscriptions are paused, records that are not attested are removed, and the rest get a warning",
            entries(broken, seen)
        ))),
        None => Ok(written),
    }
}

/// A vocabulary that fits the records of all the samples.
pub fn propose(samples: &[Content], limits: &Limits) -> Result<VocabularyForm> {
    fn rows(content: &Content, limits: &Limits) -> Result<Vec<Row>> {
        let unfit = || {
            Error::new(
                ErrorKind::UnsupportedMedia,
                "samples are records; send JSON, NDJSON, XML, CSV, GeoJSON or CloudEvents",
            )
        };
        records::read(content, Format::of(&content.media_type)?, limits)?.ok_or_else(unfit)
    }
    let mut all = Vec::new();
    for sample in samples {
        match Format::of(&sample.media_type)? {
            Format::CloudEvents => cloud_events::structured(sample, limits)?
                .iter()
                .try_for_each(|carried| rows(&carried.content, limits).map(|rows| all.extend(rows)))?,
            _ => all.extend(rows(sample, limits)?),
        }
    }
    propose_from_rows(&all).map(VocabularyForm::proposing)
}

impl Registry {
    /// Stores nothing.
    pub async fn propose_vocabulary(&self, caller: &Principal, samples: Content) -> Result<VocabularyForm> {
        caller.may_handle(Kind::Vocabulary)?;
        let limits = self.replica.limits;
        self.workers.run(move || propose(&[samples], &limits)).await
    }
}
