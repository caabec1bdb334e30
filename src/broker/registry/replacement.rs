//! What replacing a vocabulary does to the entries that use it.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::cascade::name_entries;
use super::vocabulary::compile;
use crate::engine::schema::Vocabulary;

use crate::engine::routing::{
    AnyMember, EntryContent, Member, MemberDetails, RegistryChange, Snapshot, VisibleRegistry,
};
use crate::model::{Entry, Error, ErrorCode, Id, Kind, Limits, Profile, Result, Subscription};

/// The other entries to write when a vocabulary is replaced: those that import it or name its terms and, with `cascade`, those that it breaks.
///
/// An entry that the author does not see is not held against the new schema, as trying schemas would tell what it holds.
pub(super) fn consequences(
    seen: &VisibleRegistry<'_>,
    mut after: Snapshot,
    id: &Id,
    cascade: bool,
    limits: &Limits,
) -> Result<Vec<(Kind, Id, EntryContent)>> {
    let before = seen.snapshot;
    let Some((old, new)) = before.vocabulary(id).zip(after.vocabulary(id)).map(|(old, new)| (&old.spec, &new.spec))
    else {
        return Ok(Vec::new());
    };
    let becomes_attested = new.attested && !old.attested;
    let users = Vec::from_iter(before.referrers(Kind::Vocabulary, id));
    if new.kind != old.kind && users.iter().any(|(kind, _)| *kind != Kind::Vocabulary) {
        return Err(Error::conflict(format!(
            "`kind` must stay while the vocabulary is in use by {}",
            name_entries(users, seen)
        )));
    }
    let has_same_label = before.entry_label(Kind::Vocabulary, id) == after.entry_label(Kind::Vocabulary, id);
    let reshaped = new.clone();
    if new.schema == old.schema && new.terms == old.terms && !becomes_attested && has_same_label {
        return Ok(Vec::new());
    }

    let importers = users.iter().filter(|(kind, _)| *kind == Kind::Vocabulary);
    let mut written = Vec::new();
    let mut affected = BTreeSet::from_iter(users.iter().copied());
    // Each has a copy of all that it imports, even through others.
    for entry in importers.filter_map(|(_, id)| before.vocabularies.get(id)) {
        let item = recompiled(entry, &after, seen)?;
        after.apply(RegistryChange { kind: Kind::Vocabulary, meta: entry.meta.clone(), content: Some(item.clone()) });
        written.push((Kind::Vocabulary, entry.meta.id.clone(), item));
        affected.extend(before.referrers(Kind::Vocabulary, &entry.meta.id));
    }

    // A subscription to sources of one vocabulary is read by that, and a query names its fields, with no reference to it.
    let reshaped_ids: Vec<_> = written.iter().map(|(_, id, _)| id.clone()).chain([id.clone()]).collect();
    let reads_one = |member: &Member<Subscription>| {
        member.party.fields_read.iter().chain(member.details.assumed(seen)).any(|id| reshaped_ids.contains(id))
    };
    let readers = before.subscriptions.table.iter().filter(|it| !it.meta.owner.is_peer() && reads_one(&it.spec));
    let readers: Vec<_> = readers.map(|entry| (Kind::Subscription, entry.meta.id.clone())).collect();
    affected.extend(&readers);

    let mut broken = Vec::new();
    let mut first_reason = None;
    for entry @ (kind, user) in affected {
        let Some((_, member)) = before.member(*kind, user) else { continue };
        let is_unattested = becomes_attested && member.profile().property_record(id).is_some();
        let is_seen = seen.is_visible(*kind, user);
        let fault = (is_seen && member.validate(seen).is_ok())
            .then(|| fault_of(member, seen, &after.visible_to(seen.reader)))
            .flatten();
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
        if let Some(reason) = reason.filter(|_| is_seen && seen.is_visible(Kind::Vocabulary, id)) {
            first_reason.get_or_insert(format!("`{user}`: {reason}"));
            broken.push(entry.clone());
        }
        let mut profile = Profile { terms, ..member.profile().clone() };
        profile.properties.retain(|(vocabulary, _)| !(is_unattested && vocabulary == id));
        match member.with_profile(user, profile, limits)? {
            EntryContent::Subscription(mut subscription) if fault.is_some() => {
                subscription.details.paused = true;
                written.push((*kind, user.clone(), EntryContent::Subscription(subscription)));
            }
            item => written.extend(is_changed.then(|| (*kind, user.clone(), item))),
        }
    }
    for Entry { meta, spec } in before.compositions.table.iter().map(|entry| &**entry) {
        let is_seen = seen.is_visible(Kind::Composition, &meta.id) && seen.is_visible(Kind::Vocabulary, id);
        if let Some(field) = is_seen.then(|| spec.find_removed_field(seen, &after.visible_to(seen.reader))).flatten() {
            first_reason.get_or_insert(format!("`{}`: {}", meta.id, lost(field)));
            broken.push((Kind::Composition, meta.id.clone()));
        }
    }
    match first_reason.filter(|_| !cascade) {
        Some(reason) => Err(Error::conflict(format!(
            "it would break {} ({reason}); with ?cascade=true, such subscriptions are paused, records that are not attested are removed, and the rest get a warning",
            name_entries(&broken, seen)
        )).with_code(ErrorCode::NeedsCascade)),
        None => Ok(written),
    }
}

fn lost(field: String) -> Error {
    Error::invalid(format!("the vocabulary would no longer name the field `{field}`"))
}

/// What is wrong with a member after the change. An open schema allows a field that it no longer names, but no record is
/// likely to have it, so whatever reads it would fall silent.
fn fault_of(member: &dyn AnyMember, before: &VisibleRegistry<'_>, after: &VisibleRegistry<'_>) -> Option<Error> {
    member.validate(after).err().or_else(|| member.find_removed_field(before, after).map(lost))
}

/// A vocabulary that imports the replaced one, with new copies of its imports.
fn recompiled(importer: &Entry<Arc<Vocabulary>>, after: &Snapshot, seen: &VisibleRegistry<'_>) -> Result<EntryContent> {
    let id = &importer.meta.id;
    let spec = &importer.spec.spec;
    let may_import = |other: &Id| spec.imports.contains_key(other) || seen.is_visible(Kind::Vocabulary, other);
    match compile(id, spec.clone(), after, may_import) {
        Ok(vocabulary) => Ok(EntryContent::Vocabulary(vocabulary)),
        Err(error) if seen.is_visible(Kind::Vocabulary, id) => {
            Err(Error::conflict(format!("it would break the vocabulary `{id}`, which imports it: {error}")))
        }
        Err(_) => Err(Error::conflict("it would break a vocabulary whose label the caller does not pass")),
    }
}
