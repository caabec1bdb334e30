//! Consumers: queues, each with an endpoint or an owner who pulls.

use serde::{Deserialize, Serialize};
use url::Url;
use utoipa::ToSchema;

use super::form::{Admission, Reading};
use super::{Form, Registry};
use crate::access::Role;
use crate::delivery::{Secret, check_headers};
use crate::model::{Consumer, Endpoint, Entry, Id, Kind, Owner, Result};
use crate::routing::{Item, Shelf, Snapshot};

/// Where notifications go.
#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[schema(as = Consumer)]
pub struct ConsumerForm {
    #[schema(read_only)]
    id: Option<Id>,
    /// Its creator, unless `admin` names another.
    owner: Option<Owner>,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
    /// Without it, the owner pulls. Shown to the owner and to `admin`.
    #[serde(skip_serializing_if = "Option::is_none")]
    endpoint: Option<Endpoint>,
    /// The key of Standard Webhooks signatures, `whsec_…`. Generated if not given, kept by a `PUT`
    /// that leaves it out, and shown only to the owner and on creation.
    #[serde(skip_serializing_if = "Option::is_none")]
    secret: Option<String>,
    /// Whether others' subscriptions may deliver here.
    shared: bool,
}

impl Form for ConsumerForm {
    const KIND: Kind = Kind::Consumer;
    const UNSUPPORTED: &[&str] = &["location", "label", "properties", "constraint", "notify", "wsn"];

    type Spec = Consumer;
    type Prepared = Self;

    fn shelf(snapshot: &Snapshot) -> &Shelf<Consumer> {
        &snapshot.consumers
    }

    fn identity(&self) -> (Option<&Id>, Option<&Owner>) {
        (self.id.as_ref(), self.owner.as_ref())
    }

    async fn prepare(self, registry: &Registry) -> Result<Self> {
        self.secret.as_deref().map(str::parse::<Secret>).transpose().map_err(|error| error.in_field("secret"))?;
        if let Some(Endpoint { url, headers, .. }) = &self.endpoint {
            headers.as_ref().map(check_headers).transpose().map_err(|error| error.in_field("endpoint.headers"))?;
            registry
                .delivery
                .settings
                .guard
                .check_at_entry(url)
                .await
                .map_err(|error| error.in_field("endpoint.url"))?;
        }
        Ok(self)
    }

    fn admit(mut form: Self, Admission { caller, stamp, previous, .. }: &Admission<'_, Consumer>) -> Result<Item> {
        if let Some((endpoint, before)) =
            form.endpoint.as_mut().zip(previous.and_then(|previous| previous.endpoint.as_ref()))
        {
            // An administrator who cannot read the headers must not get them by having them sent elsewhere.
            let origin = |endpoint: &Endpoint| Url::parse(&endpoint.url).ok().map(|url| url.origin());
            if endpoint.headers.is_none() && (caller.owns(stamp) || origin(endpoint) == origin(before)) {
                endpoint.headers.clone_from(&before.headers);
            }
        }
        let secret = match form.secret.or_else(|| previous.map(|previous| previous.secret.clone())) {
            Some(secret) => secret,
            None => Secret::generate()?.to_string(),
        };
        Ok(Item::Consumer(Consumer {
            name: form.name,
            description: form.description,
            endpoint: form.endpoint,
            secret,
            shared: form.shared,
        }))
    }

    fn show(Entry { stamp, spec }: &Entry<Consumer>, Reading { reader, is_creator, .. }: &Reading<'_>) -> Self {
        let Consumer { name, description, endpoint, secret, shared } = spec.clone();
        let sees_secrets = reader.owns(stamp) || *is_creator;
        let endpoint = endpoint.filter(|_| sees_secrets || reader.has(Role::Admin));
        Self {
            id: Some(stamp.id.clone()),
            owner: Some(stamp.owner.clone()),
            name,
            description,
            endpoint: endpoint
                .map(|endpoint| Endpoint { headers: endpoint.headers.filter(|_| sees_secrets), ..endpoint }),
            secret: sees_secrets.then_some(secret),
            shared,
        }
    }
}
