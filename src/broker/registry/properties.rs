//! One part of an entry on its own: its record in a property vocabulary, or a consumer's location.

use std::sync::Arc;

use serde_json::Value;

use super::member::place;
use super::transaction::Transaction;
use super::{Registry, Target, Versioned};
use crate::engine::access::{Principal, Role};

use crate::engine::formats::Format;
use crate::engine::formats::records::{self, Row, digest};
use crate::engine::routing::{AnyMember, EntryContent, Snapshot, VisibleRegistry};
use crate::model::{
    Content, CsvOptions, Error, ErrorKind, Id, Json, Kind, Label, Limits, Profile, Result, VocabularyKind,
};

fn is_attested(vocabulary: &Id, snapshot: &Snapshot) -> bool {
    snapshot.vocabulary(vocabulary).is_some_and(|vocabulary| vocabulary.spec.attested)
}

fn may_attest(caller: &Principal, vocabulary: &Id, seen: &VisibleRegistry<'_>) -> Result<()> {
    seen.require_visible(Kind::Vocabulary, vocabulary)?;
    if caller.has_role(Role::Admin) || !is_attested(vocabulary, seen.snapshot) {
        return Ok(());
    }
    Err(Error::forbidden(format!(
        "the vocabulary `{vocabulary}` is attested, so only `admin` changes an entry's record of it"
    )))
}

/// A record as it is stored, if it is valid and the caller may put it in the place of `earlier`'s.
pub(super) fn instance(
    caller: &Principal,
    vocabulary: &Id,
    row: Row,
    earlier: Option<&Profile>,
    seen: &VisibleRegistry<'_>,
) -> Result<Json> {
    let record = seen
        .vocabulary_of_kind(vocabulary, VocabularyKind::Property)?
        .with_validator(|accept| accept(row))
        .map(Value::Object);
    let earlier = earlier.and_then(|profile| profile.property_record(vocabulary)).map(|record| digest(&record.value()));
    if earlier.is_none() || earlier != record.as_ref().ok().map(digest) {
        may_attest(caller, vocabulary, seen)?;
    }
    Ok(Json::new(&record?))
}

fn only_row(content: &Content, limits: &Limits) -> Result<Row> {
    // Nothing but JSON can be meant by `curl -d`.
    let format = if content.media_type.is_empty() { Format::Json } else { Format::of(&content.media_type)? };
    let rows = records::read(
        content,
        if format == Format::Form { Format::Json } else { format },
        CsvOptions::default(),
        limits,
    )?;
    let rows = rows.ok_or_else(|| {
        Error::new(ErrorKind::UnsupportedMedia, "properties are a record; send application/json or application/xml")
    })?;
    let [row] = rows.try_into().map_err(|_| Error::invalid("properties are one record"))?;
    Ok(row)
}

fn lacks(kind: Kind, id: &Id, vocabulary: &Id) -> Error {
    Error::new(ErrorKind::NotFound, format!("the {kind} `{id}` has no properties of `{vocabulary}`"))
}

fn read(snapshot: &Snapshot, kind: Kind, id: &Id, vocabulary: &Id, is_new: bool) -> Result<Versioned<Value>> {
    let (meta, member) = snapshot.member(kind, id).ok_or_else(|| kind.not_found(id))?;
    let record = member.profile().property_record(vocabulary).ok_or_else(|| lacks(kind, id, vocabulary))?;
    Ok(Versioned::new(record.value(), meta, is_new))
}

/// Attesting is not replacing, so it leaves the entry's claims as they are.
async fn amend(
    mut transaction: Transaction<'_>,
    caller: &Principal,
    (kind, target): (Kind, &Target),
    item: EntryContent,
    is_attesting: bool,
) -> Result<Arc<Snapshot>> {
    let mut meta = transaction.existing(caller, kind, target)?;
    if !is_attesting {
        meta.stored_claims = transaction.after.access.claims_after_amendment(caller, &meta).into();
    }
    let meta = transaction.renewed(meta);
    transaction.push(kind, meta, Some(item))?;
    transaction.commit().await
}

impl Registry {
    /// For those who see the entry and the vocabulary.
    pub async fn properties(
        &self,
        reader: &Principal,
        kind: Kind,
        id: &Id,
        vocabulary: &Id,
    ) -> Result<Versioned<Value>> {
        let snapshot = self.replica.fresh().await?;
        let seen = snapshot.visible_to(snapshot.access.caller_reader(reader));
        seen.require_visible(kind, id).and_then(|()| seen.require_visible(Kind::Vocabulary, vocabulary))?;
        read(&snapshot, kind, id, vocabulary, false)
    }

    /// Refuses a record that came with a label, unless its entry and its vocabulary protect it as well.
    pub async fn check_properties_label(
        &self,
        caller: &Principal,
        (kind, id): (Kind, &Id),
        vocabulary: &Id,
        label: &Label,
    ) -> Result<()> {
        let snapshot = self.replica.fresh().await?;
        let seen = snapshot.visible_to(snapshot.access.caller_reader(caller));
        seen.require_visible(kind, id).and_then(|()| seen.require_visible(Kind::Vocabulary, vocabulary))?;
        let meta = snapshot.meta(kind, id).ok_or_else(|| kind.not_found(id))?;
        if snapshot.access.policy.covers(&snapshot.join_vocabulary_labels(&meta.label, [vocabulary]), label) {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "the record's label is above those of the {kind} `{id}` and of its vocabulary, by which it would be shown; label one of them first"
        )))
    }

    /// Writes the record or, with `None`, deletes it. The rest of the entry stays as it is.
    pub async fn set_properties(
        &self,
        caller: &Principal,
        kind: Kind,
        target: &Target,
        vocabulary: &Id,
        content: Option<Content>,
    ) -> Result<Option<Versioned<Value>>> {
        caller.require_role_for(kind)?;
        let author = caller.clone();
        let id = target.id.clone();
        let named = vocabulary.clone();
        let limits = self.replica.limits;
        let is_written = content.is_some();
        let build = move |snapshot: &Snapshot| -> Result<(EntryContent, bool)> {
            let (_, member) = snapshot.member(kind, &id).ok_or_else(|| kind.not_found(&id))?;
            let seen = snapshot.visible_to(snapshot.access.caller_reader(&author));
            // The answer would tell whether it has such a record.
            seen.require_visible(kind, &id)?;
            let mut profile = member.profile().clone();
            let is_new = profile.property_record(&named).is_none();
            may_attest(&author, &named, &seen)?;
            let record = match &content {
                Some(content) => Some(instance(&author, &named, only_row(content, &limits)?, Some(&profile), &seen)?),
                None if is_new => return Err(lacks(kind, &id, &named)),
                None => None,
            };
            profile.set_property_record(&named, record);
            Ok((member.with_profile(&id, profile, &limits.for_stored_data())?, is_new))
        };
        let (mut transaction, (item, is_new)) = self.begin_with(caller, kind, &target.id, build).await?;
        transaction.because(format!("requested: its properties of `{vocabulary}`"));
        let is_attesting = is_attested(vocabulary, &transaction.after);
        let snapshot = amend(transaction, caller, (kind, target), item, is_attesting).await?;
        is_written.then(|| read(&snapshot, kind, &target.id, vocabulary, is_new)).transpose()
    }

    /// Gives a consumer a new `location`. The rest of it stays as it is.
    pub async fn set_location(&self, caller: &Principal, target: &Target, location: Value) -> Result<Versioned<Value>> {
        caller.require_role_for(Kind::Consumer)?;
        let id = target.id.clone();
        let given = location.clone();
        let limits = self.replica.limits.for_stored_data();
        let build = move |snapshot: &Snapshot| {
            let member = &snapshot.consumers.require(&id)?.spec;
            member.with_profile(
                &id,
                Profile { location: place("location", Some(&given))?, ..member.profile().clone() },
                &limits,
            )
        };
        let (mut transaction, item) = self.begin_with(caller, Kind::Consumer, &target.id, build).await?;
        transaction.because("requested: its location");
        let snapshot = amend(transaction, caller, (Kind::Consumer, target), item, false).await?;
        Ok(Versioned::new(location, &snapshot.consumers.require(&target.id)?.meta, false))
    }
}
