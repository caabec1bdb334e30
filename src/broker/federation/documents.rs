//! Copies a knowledge document or a vocabulary between peers, at the importing administrator's request.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use utoipa::ToSchema;

use super::Federation;
use super::client::RESPONSE_TIMEOUT;
use super::link::Link;
use super::wire::PeerMessage;
use crate::broker::registry::{EntryView, KnowledgeReport, LabelledDocument, Target};
use crate::engine::access::Principal;

use crate::model::forms::VocabularyForm;
use crate::model::{Content, Error, Id, Kind, Marking, Result};

/// The knowledge document or vocabulary to import. A peer's `differences` list the candidates.
#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "lowercase", expecting = "an object with either `knowledge` or `vocabulary`")]
pub enum Import {
    Knowledge(Id),
    Vocabulary(Id),
}

/// The result of an import, which is the answer that a `PUT` of the document would get.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Imported {
    Knowledge(Box<KnowledgeReport>),
    Vocabulary(Box<EntryView<VocabularyForm>>),
}

/// The media type of a [`WrappedDocument`].
const WRAPPED_DOCUMENT: &str = "application/vnd.infod.labelled-document";

/// A knowledge document that has a label, as it goes to a peer. One that does not know of such labels refuses it.
#[derive(Serialize, Deserialize)]
struct WrappedDocument {
    label: Marking,
    media_type: String,
    base64: String,
}

impl Federation {
    /// Gives a document to a peer that imports it.
    ///
    /// Its label must be passed by both the caller and the link.
    pub async fn export_document(&self, link: &Link, caller: &Principal, wanted: Import) -> Result<Content> {
        let snapshot = self.replica.fresh().await?;
        match wanted {
            Import::Knowledge(id) => {
                let queue = snapshot.link_queue(&link.node)?;
                let reader = snapshot.access.entry_reader(&queue.meta).capped_by(caller.claims());
                let LabelledDocument { content, label } =
                    self.registry.read_document(&snapshot, &id, reader).await?.value;
                let Some(label) = label.to_marking() else { return Ok(content) };
                let wrapped =
                    WrappedDocument { label, media_type: content.media_type, base64: STANDARD.encode(content.bytes) };
                Ok(Content::new(WRAPPED_DOCUMENT, json!(wrapped).to_string()))
            }
            Import::Vocabulary(id) => {
                snapshot
                    .visible_to(snapshot.access.entry_reader(&snapshot.link_queue(&link.node)?.meta))
                    .require_visible(Kind::Vocabulary, &id)?;
                let mut form = json!(self.registry.get::<VocabularyForm>(caller, &id).await?.value);
                form.as_object_mut().and_then(|fields| fields.shift_remove("owner"));
                Ok(Content::json(&form))
            }
        }
    }

    /// Fetches a peer's document, and writes it as if the caller had sent it. It replaces any of the same id.
    pub async fn import(&self, caller: &Principal, node: &Id, wanted: Import) -> Result<Imported> {
        caller.require_role_for(Kind::Peer)?;
        let peer = Arc::clone(self.replica.fresh().await?.peers.require(node)?);
        let limits = self.replica.limits;
        if peer.spec.url.is_none() {
            return Err(Error::conflict(format!(
                "the peer `{node}` has no `url`, so nothing can be fetched from it; have its administrator export it"
            )));
        }
        let (query, max_bytes) = match &wanted {
            Import::Knowledge(id) => (format!("documents?knowledge={id}"), limits.knowledge_bytes),
            Import::Vocabulary(id) => (format!("documents?vocabulary={id}"), limits.request_bytes),
        };
        let content = self.call(&peer, &query, None, RESPONSE_TIMEOUT, max_bytes).await?.content;
        Ok(match wanted {
            Import::Knowledge(id) => {
                let (content, label) = match content.media_type == WRAPPED_DOCUMENT {
                    true => {
                        let WrappedDocument { label, media_type, base64 } = PeerMessage::decode(&content.bytes)?;
                        (Content::new(media_type, STANDARD.decode(base64).map_err(Error::invalid)?), Some(label))
                    }
                    false => (content, None),
                };
                Imported::Knowledge(
                    self.registry
                        .put_knowledge(caller, &Target::new(id), content, label.as_slice())
                        .await?
                        .value
                        .into(),
                )
            }
            Import::Vocabulary(id) => {
                crate::engine::json::check(&String::from_utf8_lossy(&content.bytes), limits.nesting)?;
                let mut fields: Map<String, Value> = PeerMessage::decode(&content.bytes)?;
                fields.shift_remove("owner");
                let form: VocabularyForm = PeerMessage::decode(Value::from(fields).to_string().as_bytes())?;
                Imported::Vocabulary(self.registry.put(caller, &Target::new(id), form).await?.value.into())
            }
        })
    }
}
