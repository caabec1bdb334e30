//! Lists, replays and deletes the messages that an input could not read.

use std::collections::BTreeSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use indexmap::IndexMap;
use serde::Serialize;
use utoipa::ToSchema;

use super::Inputs;
use super::status::AdmittedSource;
use crate::broker::connections::MAX_BATCH_MESSAGES;
use crate::broker::delivery::CursorPage;
use crate::broker::ingest::{MessageBatch, MessageOrigin};
use crate::engine::access::Principal;
use crate::model::{Id, InputMessage, Kind, Label, Marking, RejectedMessage, Result, Timestamp};

/// A message that could not be read.
#[derive(Serialize, ToSchema)]
pub struct Rejection {
    id: i64,
    #[schema(value_type = String, format = DateTime)]
    time: Timestamp,
    reason: String,
    topic: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<String>,
    #[schema(value_type = Object)]
    headers: IndexMap<String, String>,
    /// The payload, if it is text in UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<String>,
    /// The payload in base64, if it is not.
    #[serde(skip_serializing_if = "Option::is_none")]
    data_base64: Option<String>,
    /// The length of the payload in bytes.
    size: usize,
    /// False if the payload was too long to be kept whole.
    replayable: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    label: Option<Marking>,
}

#[derive(Default, Serialize, ToSchema)]
pub struct ReplayedMessages {
    /// How many have been published, and are off the list.
    replayed: usize,
    /// How many still cannot be read. They stay on the list, with their new reasons.
    rejected: usize,
}

fn is_whole(rejected: &RejectedMessage) -> bool {
    rejected.message.payload.len() == rejected.size
}

impl Rejection {
    fn new((id, rejected): (i64, RejectedMessage)) -> Self {
        let replayable = is_whole(&rejected);
        let RejectedMessage { message: InputMessage { topic, key, headers, payload, .. }, size, time, reason, label } =
            rejected;
        let data = std::str::from_utf8(&payload).ok().map(str::to_owned);
        Self {
            id,
            time,
            reason,
            topic,
            key: key.map(|key| String::from_utf8_lossy(&key).into_owned()),
            headers: headers.into_iter().collect(),
            data_base64: data.is_none().then(|| STANDARD.encode(&payload)),
            data,
            size,
            replayable,
            label: label.to_marking(),
        }
    }
}

impl Inputs {
    /// Admits the owner, or an administrator who manages the source for a partner without a token. The list has payloads.
    async fn admit_to_list(&self, caller: &Principal, id: &Id) -> Result<AdmittedSource> {
        let admitted = self.admit(caller, id).await?;
        if !admitted.caller.manages_for_owner(&admitted.source.meta) {
            admitted.caller.require_owner(Kind::Source, &admitted.source.meta)?;
        }
        Ok(admitted)
    }

    async fn page(
        &self,
        admitted: &AdmittedSource,
        after: i64,
        limit: usize,
        is_wanted: impl Fn(i64, &Label) -> bool,
    ) -> Result<CursorPage<(i64, RejectedMessage)>> {
        let (items, has_more) =
            self.replica.store.rejected_messages(admitted.source.meta.key, after, limit, is_wanted).await?;
        Ok(CursorPage { next: items.last().filter(|_| has_more).map(|(number, _)| *number), items })
    }

    /// Lists the messages whose labels the caller passes, the oldest first. `after` is the cursor.
    pub async fn rejected(
        &self,
        caller: &Principal,
        id: &Id,
        after: i64,
        limit: usize,
    ) -> Result<CursorPage<Rejection>> {
        let admitted = self.admit_to_list(caller, id).await?;
        let CursorPage { items, next } = self.page(&admitted, after, limit, |_, label| admitted.passes(label)).await?;
        Ok(CursorPage { items: items.into_iter().map(Rejection::new).collect(), next })
    }

    /// Reads the messages with these ids, or all, again. Those that the caller may not see are replayed but not counted.
    pub async fn replay_rejected(
        &self,
        caller: &Principal,
        id: &Id,
        ids: Option<BTreeSet<i64>>,
    ) -> Result<ReplayedMessages> {
        let admitted = self.admit_to_list(caller, id).await?;
        let mut counts = ReplayedMessages::default();
        let mut cursor = Some(0);
        while let Some(after) = cursor {
            let is_wanted = |number, _: &Label| ids.as_ref().is_none_or(|ids| ids.contains(&number));
            let CursorPage { mut items, next } = self.page(&admitted, after, MAX_BATCH_MESSAGES, is_wanted).await?;
            cursor = next;
            counts.rejected +=
                items.extract_if(.., |(_, it)| !is_whole(it)).filter(|(_, it)| admitted.passes(&it.label)).count();
            let batch = MessageBatch::new(id.clone(), None, items.iter().map(|(_, it)| it.message.clone()).collect());
            let lifted = self.ingest.lift_messages(&batch).await?;
            if lifted.batch.messages.len() < items.len() {
                items.truncate(lifted.batch.messages.len());
                cursor = items.last().map(|(number, _)| *number);
            }
            self.ingest.wait_for_quotas(&lifted).await;
            let numbers = items.iter().map(|(number, _)| *number).collect();
            let rejected = self.ingest.commit_messages(lifted, MessageOrigin::RejectedList(numbers)).await?;
            for (index, _) in items.iter().enumerate().filter(|(_, (_, it))| admitted.passes(&it.label)) {
                *if rejected.contains(&index) { &mut counts.rejected } else { &mut counts.replayed } += 1;
            }
        }
        Ok(counts)
    }

    /// Deletes the messages with these ids, or all, as far as the caller may see them. Returns how many.
    pub async fn delete_rejected(&self, caller: &Principal, id: &Id, ids: Option<BTreeSet<i64>>) -> Result<usize> {
        let admitted = self.admit_to_list(caller, id).await?;
        let mut deleted = 0;
        let mut cursor = Some(0);
        while let Some(after) = cursor {
            let is_wanted =
                |number, label: &Label| ids.as_ref().is_none_or(|ids| ids.contains(&number)) && admitted.passes(label);
            let CursorPage { items, next } = self.page(&admitted, after, MAX_BATCH_MESSAGES, is_wanted).await?;
            cursor = next;
            let numbers: Vec<_> = items.iter().map(|(number, _)| *number).collect();
            deleted += self.ingest.delete_rejected(admitted.source.meta.key, &numbers).await?;
        }
        Ok(deleted)
    }
}
