//! Data sources: the doors through which events are published.

use super::form::Reading;
use super::member::{MemberDraft, MemberForm, member_form};
use super::transaction::Transaction;
use super::{Registry, Target};
use crate::engine::access::Principal;
use crate::engine::formats::text;
use crate::engine::routing::Member;
use crate::model::{CsvOptions, Derive, Entry, Error, Id, KeyFields, Kind, Registration, Result, Source};

member_form! {
    /// A stream of events. Only its owner publishes through it.
    #[schema(as = DataSource)]
    SourceForm {
        /// One of the owner's.
        #[serde(skip_serializing_if = "Option::is_none")]
        publisher: Option<Id>,
        /// A data vocabulary, of which every event must then be a valid record.
        #[serde(skip_serializing_if = "Option::is_none")]
        vocabulary: Option<Id>,
        /// The path of a field that identifies a record, or a list of such paths. With one, the source holds current state.
        #[serde(skip_serializing_if = "Option::is_none")]
        key: Option<KeyFields>,
        /// The path to the records inside a wrapper.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schema(examples("entity", "entry.content.alert"))]
        records: Option<String>,
        /// The path of a field that lists the keys which a record supersedes. CAP's `sender,identifier,sent` is read by its parts.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schema(examples("references"))]
        replaces: Option<String>,
        /// The encoding of the files that name none by a byte order mark, their Content-Type or an XML declaration. By default UTF-8.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schema(examples("windows-1252"))]
        charset: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        csv: Option<CsvOptions>,
        #[serde(skip_serializing_if = "Option::is_none")]
        derive: Option<Derive>,
        /// A filter that describes what it can publish. With one, `notify` is told of demand too.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schema(examples("pixels BETWEEN 256 AND 1024 AND sector IN ('north', 'east')"))]
        offer: Option<String>,
        /// Only RegisterPublisher sets it, and a `PUT` keeps it.
        #[serde(skip)]
        pub registration: Option<Registration>,
    }
}

impl MemberForm for SourceForm {
    type Details = Source;

    async fn screen(&self, registry: &Registry) -> Result<()> {
        let on_demand = self.registration.iter().filter(|registration| registration.demand_key.is_some());
        let Some(publisher) = on_demand.flat_map(|registration| &registration.publisher).next() else { return Ok(()) };
        registry.check_address("PublisherReference", &publisher.address).await
    }

    fn details(self, draft: &MemberDraft<'_, Source>) -> Result<Source> {
        if draft.seen.reader.name.is_others_implicit_source(draft.id) {
            return Err(Error::forbidden(format!("the id `{}` is kept for someone else's implicit source", draft.id)));
        }
        if let Some(charset) = &self.charset {
            text::encoding_by_name(charset.as_bytes())
                .map_err(|error| Error::invalid(error.detail).in_field("charset"))?;
        }
        Ok(Source {
            registration: self.registration.map(Box::new).or_else(|| draft.previous?.spec.registration.clone()),
            publisher: self.publisher,
            vocabulary: self.vocabulary,
            key: self.key,
            records: self.records,
            replaces: self.replaces,
            charset: self.charset,
            csv: self.csv,
            offer: self.offer,
            mirrors: None,
            derive: self.derive.map(Box::new),
        })
    }

    /// The records that it holds were read by the old key and vocabulary.
    async fn follow_up(transaction: &mut Transaction<'_>, Target { id, .. }: &Target) -> Result<()> {
        let Some((old, new)) = transaction.before.sources.get(id).zip(transaction.after.sources.get(id)) else {
            return Ok(());
        };
        if new.spec.has_same_record_keys(&old.spec) || !transaction.log.writer().has_records(old.meta.key).await? {
            return Ok(());
        }
        Err(Error::conflict(format!(
            "the data source `{id}` holds records, so its `key` and `vocabulary` must stay; to remove them all, publish `[]` with ?snapshot=true"
        )))
    }

    fn shown(entry: &Entry<Member<Source>>, _: &Reading<'_>) -> Self {
        let Source { publisher, vocabulary, key, records, replaces, charset, csv, derive, offer, .. } =
            entry.spec.details.clone();
        Self {
            publisher,
            vocabulary,
            key,
            records,
            replaces,
            charset,
            csv,
            offer,
            derive: derive.map(|derive| *derive),
            ..Self::default()
        }
    }
}

impl Registry {
    /// For its owner or `admin`. A source that was made otherwise has an empty one.
    pub async fn registration(&self, caller: &Principal, id: &Id) -> Result<Registration> {
        let snapshot = self.replica.fresh().await?;
        let source = snapshot.sources.require(id)?;
        caller.require_owner_or_admin(Kind::Source, &source.meta)?;
        snapshot.visible_to(snapshot.access.caller_reader(caller)).require_visible(Kind::Source, id)?;
        Ok(source.spec.registration.as_deref().cloned().unwrap_or_default())
    }
}
