//! What replacing a vocabulary does to the entries that use it.
//!
//! Vocabularies that import it are recompiled, and members get the new shapes of the fuzzy terms that they name. An
//! entry that was valid and would not be any more is *broken*. That refuses the replacement, unless it has `cascade`:
//! then broken subscriptions are paused, and records that would have to be attested are removed.
//!
//! This is a pure function of two snapshots. Its caller holds the log's lock.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::compile::compile_with_imports;
use crate::broker::registry::checks::describe_entries;
use crate::engine::access::Principal;
use crate::engine::routing::{
    AnyMember, EntryContent, Member, MemberDetails, RegistryChange, Snapshot, VisibleRegistry,
};
use crate::engine::schema::Vocabulary;
use crate::model::{Entry, Error, ErrorCode, Id, Kind, Limits, Profile, Result, Subscription};

/// The new content of an entry that depends on a replaced vocabulary.
pub struct Rewrite {
    pub kind: Kind,
    pub id: Id,
    pub content: EntryContent,
}

/// Works out which other entries to write when the vocabulary `id` is replaced.
///
/// `visible` is the registry before the change as its author sees it. An entry that the author cannot see is not
/// validated against the new schema, because they could learn its content by trying schemas.
pub fn dependent_rewrites(
    visible: &VisibleRegistry<'_>,
    mut after: Snapshot,
    id: &Id,
    cascade: bool,
    limits: &Limits,
) -> Result<Vec<Rewrite>> {
    let before = visible.snapshot;
    let Some((old, new)) = before.vocabulary(id).zip(after.vocabulary(id)).map(|(old, new)| (&old.spec, &new.spec))
    else {
        return Ok(Vec::new());
    };
    let becomes_attested = new.attested && !old.attested;
    let referrers = Vec::from_iter(before.referrers(Kind::Vocabulary, id));
    if new.kind != old.kind && referrers.iter().any(|(kind, _)| *kind != Kind::Vocabulary) {
        return Err(Error::conflict(format!(
            "`kind` must stay while the vocabulary is in use by {}",
            describe_entries(referrers, visible)
        )));
    }
    let has_same_label = before.entry_label(Kind::Vocabulary, id) == after.entry_label(Kind::Vocabulary, id);
    let new_spec = new.clone();
    let has_same_schema = (&new.schema, &new.files, &new.message) == (&old.schema, &old.files, &old.message);
    if has_same_schema && new.terms == old.terms && !becomes_attested && has_same_label {
        return Ok(Vec::new());
    }

    let importers = referrers.iter().filter(|(kind, _)| *kind == Kind::Vocabulary);
    let mut rewrites = Vec::new();
    let mut affected = BTreeSet::from_iter(referrers.iter().copied());
    // An importer holds a copy of all that it imports, even indirectly, so one pass reaches them all.
    for entry in importers.filter_map(|(_, id)| before.vocabularies.get(id)) {
        let content = recompile_importer(entry, &after, visible)?;
        after.apply(RegistryChange {
            kind: Kind::Vocabulary,
            meta: entry.meta.clone(),
            content: Some(content.clone()),
        });
        rewrites.push(Rewrite { kind: Kind::Vocabulary, id: entry.meta.id.clone(), content });
        affected.extend(before.referrers(Kind::Vocabulary, &entry.meta.id));
    }

    // A subscription can depend on a vocabulary without referring to it: all its sources may have that vocabulary, or
    // its query may name that vocabulary's fields.
    let changed_ids: Vec<_> = rewrites.iter().map(|rewrite| rewrite.id.clone()).chain([id.clone()]).collect();
    let reads_changed_vocabulary = |member: &Member<Subscription>| {
        member
            .party
            .fields_read
            .iter()
            .chain(member.details.default_vocabulary(visible))
            .any(|id| changed_ids.contains(id))
    };
    let readers =
        before.subscriptions.table.iter().filter(|it| !it.meta.owner.is_peer() && reads_changed_vocabulary(&it.spec));
    let readers: Vec<_> = readers.map(|entry| (Kind::Subscription, entry.meta.id.clone())).collect();
    affected.extend(&readers);

    let mut broken = Vec::new();
    let mut first_reason = None;
    for entry @ (kind, referrer) in affected {
        let Some((_, member)) = before.member(*kind, referrer) else { continue };
        let is_unattested = becomes_attested && member.profile().property_record(id).is_some();
        let is_visible = visible.is_visible(*kind, referrer);
        let breakage = (is_visible && member.validate(visible).is_ok())
            .then(|| find_breakage(member, visible, &after.visible_to(visible.reader)))
            .flatten();
        let reason = breakage
            .as_ref()
            .map(Error::to_string)
            .or_else(|| is_unattested.then(|| "its record is not attested".to_owned()));
        let mut terms = member.profile().terms.clone();
        terms
            .iter_mut()
            .filter(|term| term.vocabulary == *id)
            .for_each(|term| term.shape = new_spec.shape_of(term).unwrap_or(term.shape));
        let is_changed = is_unattested || terms != member.profile().terms;
        if reason.is_none() && !is_changed {
            continue;
        }
        if let Some(reason) = reason.filter(|_| is_visible && visible.is_visible(Kind::Vocabulary, id)) {
            first_reason.get_or_insert(format!("`{referrer}`: {reason}"));
            broken.push(entry.clone());
        }
        let mut profile = Profile { terms, ..member.profile().clone() };
        profile.properties.retain(|(vocabulary, _)| !(is_unattested && vocabulary == id));
        match before.member_with_profile(*kind, referrer, profile, limits)? {
            EntryContent::Subscription(mut subscription) if breakage.is_some() => {
                subscription.details.paused = true;
                rewrites.push(Rewrite {
                    kind: *kind,
                    id: referrer.clone(),
                    content: EntryContent::Subscription(subscription),
                });
            }
            content => rewrites.extend(is_changed.then(|| Rewrite { kind: *kind, id: referrer.clone(), content })),
        }
    }
    for Entry { meta, spec } in before.compositions.table.iter().map(|entry| &**entry) {
        let is_visible = visible.is_visible(Kind::Composition, &meta.id) && visible.is_visible(Kind::Vocabulary, id);
        if let Some(field) =
            is_visible.then(|| spec.find_removed_field(visible, &after.visible_to(visible.reader))).flatten()
        {
            first_reason.get_or_insert(format!("`{}`: {}", meta.id, removed_field_error(field)));
            broken.push((Kind::Composition, meta.id.clone()));
        }
    }
    match first_reason.filter(|_| !cascade) {
        Some(reason) => Err(Error::conflict(format!(
            "it would break {} ({reason}); with ?cascade=true, such subscriptions are paused, records that are not attested are removed, and the rest get a warning",
            describe_entries(&broken, visible)
        )).with_code(ErrorCode::NeedsCascade)),
        None => Ok(rewrites),
    }
}

/// Gives the importers of the vocabulary `id` its new version, in a registry that further entries are compiled against.
/// One that this would break stays as it is, and [`dependent_rewrites`] reports it.
pub fn preview_importers(registry: &mut Snapshot, id: &Id, author: &Principal) {
    let before = registry.clone();
    let visible = before.visible_to(before.access.caller_reader(author));
    let importers = before.referrers(Kind::Vocabulary, id).filter(|(kind, _)| *kind == Kind::Vocabulary);
    for entry in importers.filter_map(|(_, id)| before.vocabularies.get(id)) {
        if let Ok(content) = recompile_importer(entry, registry, &visible) {
            registry.apply(RegistryChange { kind: Kind::Vocabulary, meta: entry.meta.clone(), content: Some(content) });
        }
    }
}

fn removed_field_error(field: String) -> Error {
    Error::invalid(format!("the vocabulary would no longer name the field `{field}`"))
}

/// Says why a member would be broken after the change, if it would.
///
/// A removed field counts even if the schema is open and so still allows it. No record is likely to have it, so
/// whatever reads it would silently stop matching.
fn find_breakage(member: &dyn AnyMember, before: &VisibleRegistry<'_>, after: &VisibleRegistry<'_>) -> Option<Error> {
    member.validate(after).err().or_else(|| member.find_removed_field(before, after).map(removed_field_error))
}

/// Recompiles a vocabulary that imports the replaced one, so that it gets fresh copies of its imports.
fn recompile_importer(
    importer: &Entry<Arc<Vocabulary>>,
    after: &Snapshot,
    visible: &VisibleRegistry<'_>,
) -> Result<EntryContent> {
    let id = &importer.meta.id;
    let spec = &importer.spec.spec;
    let may_import = |other: &Id| spec.imports.contains_key(other) || visible.is_visible(Kind::Vocabulary, other);
    match compile_with_imports(id, spec.clone(), after, may_import) {
        Ok(vocabulary) => Ok(EntryContent::Vocabulary(vocabulary)),
        Err(error) if visible.is_visible(Kind::Vocabulary, id) => {
            Err(Error::conflict(format!("it would break the vocabulary `{id}`, which imports it: {error}")))
        }
        Err(_) => Err(Error::conflict("it would break a vocabulary whose label the caller does not pass")),
    }
}
