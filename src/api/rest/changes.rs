//! The route that changes several entries in one transaction.

use std::sync::Arc;

use axum::Json;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::extract::{Caller, versions_in};
use super::{App, Routes};
use crate::api::http::UnreadBody;
use crate::api::http::json::{from_json, parse_object};
use crate::broker::registry::{Action, AppliedChange, Batch, Change, Form, Precondition, SetUpdate};
use crate::engine::access::Role;
use crate::engine::formats::text;
use crate::model::forms::{
    CompositionForm, ConnectionForm, ConsumerForm, PeerForm, PublisherForm, QueryForm, SourceForm, SubscriberForm,
    SubscriptionForm, VocabularyForm,
};
use crate::model::{Content, EntryName, Error, Id, Kind, Limits, Marking, Result, parse_kind};
use crate::runtime::workers;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(apply_changes))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ChangesRequest {
    /// Up to 1,000, in any order.
    #[serde(default)]
    changes: Vec<ChangeRequest>,
    set: Option<SetRequest>,
    /// Make every check, and write nothing.
    #[serde(default)]
    dry_run: bool,
    /// As `?cascade=true` on a `PUT` of a vocabulary or of knowledge. A deletion never cascades.
    #[serde(default)]
    cascade: bool,
}

/// One entry to write or to delete.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ChangeRequest {
    #[schema(examples("subscription"))]
    kind: String,
    id: String,
    /// The body of the entry's `PUT`. For knowledge, it has `media_type` and `document`.
    #[schema(value_type = Option<Object>)]
    spec: Option<Box<RawValue>>,
    #[serde(default)]
    delete: bool,
    /// As the header `If-Match`.
    if_match: Option<String>,
    /// As the header `If-None-Match`.
    if_none_match: Option<String>,
}

/// A named set of entries. Administrators share their sets, and anyone else has their own.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct SetRequest {
    name: Id,
    /// The entries that are in the set from now on, as `KIND/ID`.
    #[schema(examples(json!(["consumer/outpost"])))]
    members: Vec<String>,
    /// Delete the entries that were in the set, and are not among `members`.
    #[serde(default)]
    prune: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct DocumentSpec {
    media_type: String,
    document: String,
    label: Option<Marking>,
}

#[derive(Serialize, ToSchema)]
struct AppliedChanges {
    /// One for each change, in their order, and then one for each entry that was pruned.
    items: Vec<AppliedChange>,
}

fn put<F: Form>(spec: &str) -> Result<Action> {
    Ok(Action::Put(Arc::new(from_json::<F>(spec)?)))
}

impl ChangeRequest {
    fn action(&self, kind: Kind, limits: &Limits) -> Result<Action> {
        let spec = match (self.delete, self.spec.as_deref().map(RawValue::get)) {
            (true, None) => return Ok(Action::Delete),
            (false, Some(spec)) if spec.starts_with('{') => spec,
            _ => return Err(Error::invalid("give either an object as its `spec`, or `delete`")),
        };
        if kind != Kind::Knowledge && spec.len() > limits.request_bytes {
            return Err(Error::over_limit(format!(
                "it has more than {} bytes (--max-request-bytes)",
                limits.request_bytes
            )));
        }
        match kind {
            Kind::Knowledge => from_json(spec).map(|DocumentSpec { media_type, document, label }| {
                // It came as a JSON string, so it is UTF-8 whatever it declares.
                let is_xml = document.trim_start().starts_with("<?xml");
                Action::PutDocument(
                    Content::new(if is_xml { text::with_charset(&media_type, "utf-8") } else { media_type }, document),
                    label,
                )
            }),
            Kind::Principal => from_json(spec).map(Action::PutPrincipal),
            Kind::Vocabulary => put::<VocabularyForm>(spec),
            Kind::Publisher => put::<PublisherForm>(spec),
            Kind::Source => put::<SourceForm>(spec),
            Kind::Subscriber => put::<SubscriberForm>(spec),
            Kind::Consumer => put::<ConsumerForm>(spec),
            Kind::Subscription => put::<SubscriptionForm>(spec),
            Kind::Query => put::<QueryForm>(spec),
            Kind::Composition => put::<CompositionForm>(spec),
            Kind::Peer => put::<PeerForm>(spec),
            Kind::Connection => put::<ConnectionForm>(spec),
            Kind::Calls | Kind::Password | Kind::Declarations => Err(Error::internal("no request names this kind")),
        }
    }

    fn parse(&self, index: usize, cascade: bool, limits: &Limits) -> Result<Change> {
        let kind = parse_kind(&self.kind).map_err(|error| error.in_field("kind"))?;
        let name = EntryName::new(kind, &self.id).map_err(|error| error.in_field("id"))?;
        let [if_match, if_none_match] = [&self.if_match, &self.if_none_match].map(|tags| versions_in(tags.as_deref()));
        Change::new(Some(index), name, self.action(kind, limits)?, Precondition { if_match, if_none_match }, cascade)
    }
}

fn read_batch(content: &Content, limits: &Limits) -> Result<Batch> {
    // An entry lies three levels deep.
    let ChangesRequest { changes, set, dry_run, cascade } = parse_object(content, limits.nesting + 3)?;
    let changes = changes.iter().enumerate().map(|(index, change)| {
        change.parse(index, cascade, limits).map_err(|error| error.in_field(&format!("changes[{index}]")))
    });
    let set = set.map(|SetRequest { name, members, prune }| {
        let members = members.iter().map(|member| member.parse()).collect::<Result<_>>();
        members.map(|members| SetUpdate { name, members, prunes: prune }).map_err(|error| error.in_field("set.members"))
    });
    Ok(Batch { changes: changes.collect::<Result<_>>()?, set: set.transpose()?, is_dry_run: dry_run })
}

/// Change several entries at once
///
/// All changes are made, or none. Each needs the role and passes the checks of its own `PUT` or `DELETE`. An error names
/// the change at fault, as `changes[3]`.
#[utoipa::path(post, path = "/v1/registry/changes", tag = "Registry", request_body = ChangesRequest,
    responses((status = OK, description = "What was done, or in a dry run would be", body = AppliedChanges)))]
async fn apply_changes(app: App, caller: Caller, body: UnreadBody) -> Result<Json<AppliedChanges>> {
    let content = if caller.has_role(Role::Admin) { body.knowledge().await? } else { body.content().await? };
    let limits = app.replica.limits;
    let batch = workers::run_unqueued(move || read_batch(&content, &limits)).await?;
    Ok(Json(AppliedChanges { items: Box::pin(app.registry.apply(&caller, batch)).await? }))
}
