//! Consumers: queues, each with an endpoint or an owner who pulls.

use url::Url;

use super::Registry;
use super::form::{Draft, Reading};
use super::member::{MemberDraft, MemberForm, member_form};
use crate::access::Role;
use crate::delivery::{Secret, check_headers};
use crate::model::{Consumer, Endpoint, Entry, Id, Owner, Result};
use crate::routing::Member;

member_form! {
    /// Where notifications go.
    #[schema(as = Consumer)]
    ConsumerForm {
        /// Without it, the owner pulls. Shown to the owner and to `admin`.
        #[serde(skip_serializing_if = "Option::is_none")]
        endpoint: Option<Endpoint>,
        /// The key of Standard Webhooks signatures, `whsec_…`. Generated if not given, kept by a `PUT`
        /// that leaves it out, and shown only to the owner and on creation.
        #[serde(skip_serializing_if = "Option::is_none")]
        secret: Option<String>,
        /// Whether others' subscriptions and sources may deliver here.
        #[serde(default)]
        shared: bool,
        /// Whether the owners of sources that have a route here may learn the endpoint's URL, to send to it themselves.
        #[serde(default)]
        direct: bool,
    }
}

impl MemberForm for ConsumerForm {
    type Details = Consumer;
    const UNSUPPORTED: &[&str] = &["wsn"];

    async fn screen(&self, registry: &Registry) -> Result<()> {
        self.secret.as_deref().map(str::parse::<Secret>).transpose().map_err(|error| error.in_field("secret"))?;
        let Some(Endpoint { url, headers, .. }) = &self.endpoint else { return Ok(()) };
        headers.as_ref().map(check_headers).transpose().map_err(|error| error.in_field("endpoint.headers"))?;
        registry
            .delivery
            .settings
            .outgoing
            .guard
            .check_at_entry(url)
            .await
            .map_err(|error| error.in_field("endpoint.url"))
    }

    fn details(mut self, Draft { caller, previous, .. }: &MemberDraft<'_, Consumer>) -> Result<Consumer> {
        if let (Some(endpoint), Some(Entry { stamp, spec })) = (&mut self.endpoint, previous)
            && let Some(before) = &spec.endpoint
        {
            // An administrator who cannot read the headers must not get them by having them sent elsewhere.
            let origin = |endpoint: &Endpoint| Url::parse(&endpoint.url).ok().map(|url| url.origin());
            if endpoint.headers.is_none() && (caller.owns(stamp) || origin(endpoint) == origin(before)) {
                endpoint.headers.clone_from(&before.headers);
            }
        }
        let secret = match self.secret.or_else(|| previous.map(|previous| previous.spec.secret.clone())) {
            Some(secret) => secret,
            None => Secret::generate()?.to_string(),
        };
        Ok(Consumer { endpoint: self.endpoint, secret, shared: self.shared, direct: self.direct })
    }

    fn shown(
        Entry { stamp, spec }: &Entry<Member<Consumer>>,
        Reading { reader, is_creator, .. }: &Reading<'_>,
    ) -> Self {
        let Consumer { endpoint, secret, shared, direct } = spec.details.clone();
        let sees_secrets = reader.owns(stamp) || *is_creator;
        let endpoint = endpoint.filter(|_| sees_secrets || reader.has(Role::Admin));
        let endpoint =
            endpoint.map(|endpoint| Endpoint { headers: endpoint.headers.filter(|_| sees_secrets), ..endpoint });
        Self { endpoint, secret: sees_secrets.then_some(secret), shared, direct, ..Self::default() }
    }
}
