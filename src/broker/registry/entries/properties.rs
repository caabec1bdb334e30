//! Reading and writing one part of a member: its record of a property vocabulary, or a consumer's location.

use std::sync::Arc;

use serde_json::Value;

use super::write::Compiled;
use crate::broker::registry::Registry;
use crate::broker::registry::checks::validate_place;
use crate::broker::registry::request::{Target, Versioned};
use crate::broker::registry::transaction::Transaction;
use crate::engine::access::{Principal, Role};
use crate::engine::formats::records::{Row, digest};
use crate::engine::formats::{Format, records};
use crate::engine::routing::{EntryContent, Snapshot, VisibleRegistry};
use crate::model::{
    Content, CsvOptions, EntryMetadata, Error, ErrorKind, Id, Json, Kind, Label, Limits, Profile, Result,
    VocabularyKind,
};

/// A member with one of its property records written or deleted.
struct RecordEdit {
    entry: EntryContent,
    /// Whether the member had no record of that vocabulary before.
    is_new: bool,
}

fn is_attested(vocabulary: &Id, snapshot: &Snapshot) -> bool {
    snapshot.vocabulary(vocabulary).is_some_and(|vocabulary| vocabulary.spec.attested)
}

/// Requires that the caller sees the vocabulary and, if it is attested, is an administrator.
fn require_may_write_record(caller: &Principal, vocabulary: &Id, visible: &VisibleRegistry<'_>) -> Result<()> {
    visible.require_visible(Kind::Vocabulary, vocabulary)?;
    if caller.has_role(Role::Admin) || !is_attested(vocabulary, visible.snapshot) {
        return Ok(());
    }
    Err(Error::forbidden(format!(
        "the vocabulary `{vocabulary}` is attested, so only `admin` changes an entry's record of it"
    )))
}

/// Validates a property record, and returns it as it is stored.
///
/// A record that is the same as in the `earlier` profile needs no right to write it. So an owner can send back an
/// attested record with the rest of their entry.
pub fn validate_property_record(
    caller: &Principal,
    vocabulary: &Id,
    row: Row,
    earlier: Option<&Profile>,
    visible: &VisibleRegistry<'_>,
) -> Result<Json> {
    let record = visible
        .vocabulary_of_kind(vocabulary, VocabularyKind::Property)?
        .with_validator(|validate| validate(row))
        .map(Value::Object);
    let earlier = earlier.and_then(|profile| profile.property_record(vocabulary)).map(|record| digest(&record.value()));
    if earlier.is_none() || earlier != record.as_ref().ok().map(digest) {
        require_may_write_record(caller, vocabulary, visible)?;
    }
    Ok(Json::new(&record?))
}

fn parse_single_row(content: &Content, limits: &Limits) -> Result<Row> {
    // `curl -d` sends JSON under the media type of a form, so a form is read as JSON. So is a body without a type.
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

fn no_record_error(kind: Kind, id: &Id, vocabulary: &Id) -> Error {
    Error::new(ErrorKind::NotFound, format!("the {kind} `{id}` has no properties of `{vocabulary}`"))
}

fn read_record(snapshot: &Snapshot, kind: Kind, id: &Id, vocabulary: &Id, is_new: bool) -> Result<Versioned<Value>> {
    let (meta, member) = snapshot.member(kind, id).ok_or_else(|| kind.not_found(id))?;
    let record = member.profile().property_record(vocabulary).ok_or_else(|| no_record_error(kind, id, vocabulary))?;
    Ok(Versioned::new(record.value(), meta, is_new))
}

impl Compiled for RecordEdit {
    fn preview(&self, id: &Id, previous: Option<&EntryMetadata>) -> Option<(EntryMetadata, EntryContent)> {
        self.entry.preview(id, previous)
    }
}

/// Commits a change of one part of an entry. Attesting does not count as replacing, so it keeps the stored claims.
async fn commit_amendment(
    mut transaction: Transaction<'_>,
    caller: &Principal,
    kind: Kind,
    target: &Target,
    entry: EntryContent,
    is_attesting: bool,
) -> Result<Arc<Snapshot>> {
    let mut meta = transaction.require_changeable(caller, kind, target)?;
    if !is_attesting {
        meta.stored_claims = transaction.after.access.claims_after_amendment(caller, &meta).into();
    }
    let meta = transaction.next_version(meta);
    transaction.write(kind, meta, Some(entry))?;
    transaction.commit().await
}

impl Registry {
    /// Reads a member's property record, for a caller who sees both the member and the vocabulary.
    pub async fn properties(
        &self,
        reader: &Principal,
        kind: Kind,
        id: &Id,
        vocabulary: &Id,
    ) -> Result<Versioned<Value>> {
        let snapshot = self.replica.fresh().await?;
        let visible = snapshot.visible_to(snapshot.access.caller_reader(reader));
        visible.require_visible(kind, id).and_then(|()| visible.require_visible(Kind::Vocabulary, vocabulary))?;
        read_record(&snapshot, kind, id, vocabulary, false)
    }

    /// Refuses a record that came with a label, unless the labels of its entry and its vocabulary together are as high.
    pub async fn check_properties_label(
        &self,
        caller: &Principal,
        (kind, id): (Kind, &Id),
        vocabulary: &Id,
        label: &Label,
    ) -> Result<()> {
        let snapshot = self.replica.fresh().await?;
        let visible = snapshot.visible_to(snapshot.access.caller_reader(caller));
        visible.require_visible(kind, id).and_then(|()| visible.require_visible(Kind::Vocabulary, vocabulary))?;
        let meta = snapshot.meta(kind, id).ok_or_else(|| kind.not_found(id))?;
        if snapshot.access.policy.covers(&snapshot.join_vocabulary_labels(&meta.label, [vocabulary]), label) {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "the record's label is above those of the {kind} `{id}` and of its vocabulary, by which it would be shown; label one of them first"
        )))
    }

    /// Writes a member's property record or, with `None`, deletes it. The rest of the entry stays as it is.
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
        let vocabulary_id = vocabulary.clone();
        let limits = self.replica.limits;
        let is_written = content.is_some();
        let build = move |snapshot: &Snapshot| -> Result<RecordEdit> {
            let (_, member) = snapshot.member(kind, &id).ok_or_else(|| kind.not_found(&id))?;
            let visible = snapshot.visible_to(snapshot.access.caller_reader(&author));
            // The answer would otherwise reveal whether a hidden entry has such a record.
            visible.require_visible(kind, &id)?;
            let mut profile = member.profile().clone();
            let is_new = profile.property_record(&vocabulary_id).is_none();
            require_may_write_record(&author, &vocabulary_id, &visible)?;
            let record = match &content {
                Some(content) => Some(validate_property_record(
                    &author,
                    &vocabulary_id,
                    parse_single_row(content, &limits)?,
                    Some(&profile),
                    &visible,
                )?),
                None if is_new => return Err(no_record_error(kind, &id, &vocabulary_id)),
                None => None,
            };
            profile.set_property_record(&vocabulary_id, record);
            Ok(RecordEdit {
                entry: snapshot.member_with_profile(kind, &id, profile, &limits.for_stored_data())?,
                is_new,
            })
        };
        let (mut transaction, RecordEdit { entry, is_new }) =
            self.compile_and_begin(caller, kind, &target.id, build).await?;
        transaction.set_audit_reason(format!("requested: its properties of `{vocabulary}`"));
        let is_attesting = is_attested(vocabulary, &transaction.after);
        let snapshot = commit_amendment(transaction, caller, kind, target, entry, is_attesting).await?;
        is_written.then(|| read_record(&snapshot, kind, &target.id, vocabulary, is_new)).transpose()
    }

    /// Gives a consumer a new `location`. The rest of it stays as it is.
    pub async fn set_location(&self, caller: &Principal, target: &Target, location: Value) -> Result<Versioned<Value>> {
        caller.require_role_for(Kind::Consumer)?;
        let id = target.id.clone();
        let given = location.clone();
        let limits = self.replica.limits.for_stored_data();
        let build = move |snapshot: &Snapshot| {
            let member = &snapshot.consumers.require(&id)?.spec;
            let profile =
                Profile { location: validate_place("location", Some(&given))?, ..Profile::clone(&member.profile) };
            snapshot.member_with_profile(Kind::Consumer, &id, profile, &limits)
        };
        let (mut transaction, entry) = self.compile_and_begin(caller, Kind::Consumer, &target.id, build).await?;
        transaction.set_audit_reason("requested: its location");
        let snapshot = commit_amendment(transaction, caller, Kind::Consumer, target, entry, false).await?;
        Ok(Versioned::new(location, &snapshot.consumers.require(&target.id)?.meta, false))
    }
}
