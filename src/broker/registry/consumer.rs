//! Consumers: queues, each with an endpoint or an owner who pulls.

use std::time::Duration;

use serde::Serialize;
use utoipa::ToSchema;

use super::form::{Draft, Reading};
use super::member::{MemberDraft, MemberForm, member_form};
use super::transaction::Transaction;
use super::{Registry, Target, Versioned};
use crate::broker::delivery::check_headers;
use crate::engine::access::{Principal, Role};
use crate::engine::formats::soap::check_parameters;
use crate::engine::routing::{EntryContent, Member};
use crate::model::WebhookSecret;
use crate::model::{
    Consumer, DeliveryOptions, Endpoint, EndpointFormat, Entry, Error, Kind, Period, Result, RetiredSecret, Timestamp,
    now,
};
use crate::runtime::outgoing::origin;

const DAY: Duration = Duration::from_secs(24 * 3600);
/// Each makes every request longer.
const MAX_RETIRED: usize = 4;
const LOST: &str =
    "its `secret`, and any `endpoint`, were discarded with a lost encryption key; its queue is kept, so PUT it again";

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
        #[serde(skip_serializing_if = "Option::is_none")]
        delivery: Option<DeliveryOptions>,
        #[serde(skip)]
        pub is_transient: bool,
    }
}

/// A consumer's new secret.
#[derive(Serialize, ToSchema)]
#[schema(as = Rotated)]
pub struct RotatedSecret {
    secret: String,
    /// Until then, each request is signed with the old one too.
    #[schema(value_type = String, format = DateTime)]
    overlap_until: Timestamp,
}

pub(super) fn check_options(options: &DeliveryOptions, has_endpoint: bool) -> Result<()> {
    let DeliveryOptions { bundle, gzip, rate, backlog, .. } = options;
    let delay = bundle.and_then(|bundle| bundle.delay).map(Period::length).transpose()?;
    let rates = rate.map(|rate| [rate.requests_per_second, rate.bytes_per_second]).unwrap_or_default();
    Err(Error::invalid(match bundle {
        _ if !has_endpoint && (bundle.is_some() || *gzip || rate.is_some()) => {
            "`bundle`, `gzip` and `rate` need an `endpoint`; a pull has `max`, and takes `Accept-Encoding: gzip`"
        }
        Some(bundle) if !(1..=1000).contains(&bundle.count) => "`bundle.count` must be from 1 to 1000",
        Some(bundle) if !(1..=1 << 20).contains(&bundle.bytes) => "`bundle.bytes` must be from 1 to 1048576",
        _ if delay.is_some_and(|delay| delay > DAY) => "`bundle.delay` may be at most P1D",
        _ if rate.is_some() && rates == [None; 2] => "`rate` needs `requests_per_second` or `bytes_per_second`",
        _ if rates.into_iter().flatten().any(|rate| rate < 0.00001) => "a `rate` must be at least 0.00001",
        _ if backlog.is_some_and(|bound| bound.limit == 0) => "`backlog.limit` must be at least 1",
        _ => return Ok(()),
    }))
}

fn check_format(Endpoint { format, soap, .. }: &Endpoint, options: &DeliveryOptions) -> Result<()> {
    Err(Error::invalid(match (format, soap) {
        (EndpointFormat::Json, Some(_)) => "`endpoint.soap` needs the `format` `wsn`",
        (EndpointFormat::Wsn, _) if options.original => {
            "`delivery.original`: the `format` `wsn` always delivers XML as it was published, and all else as XML"
        }
        (_, Some(soap)) if soap.raw && options.bundle.is_some() => {
            "`delivery.bundle`: an envelope has room for one `raw` payload"
        }
        (_, Some(soap)) => {
            return check_parameters(soap.reference_parameters.as_deref().unwrap_or_default())
                .map_err(|error| error.in_field("endpoint.soap.reference_parameters"));
        }
        _ => return Ok(()),
    }))
}

impl MemberForm for ConsumerForm {
    type Details = Consumer;

    async fn screen(&self, registry: &Registry) -> Result<()> {
        self.secret
            .as_deref()
            .map(str::parse::<WebhookSecret>)
            .transpose()
            .map_err(|error| error.in_field("secret"))?;
        if let Some(options) = &self.delivery {
            check_options(options, self.endpoint.is_some()).map_err(|error| error.in_field("delivery"))?;
        }
        let Some(endpoint @ Endpoint { url, headers, .. }) = &self.endpoint else { return Ok(()) };
        check_format(endpoint, &self.delivery.clone().unwrap_or_default())?;
        headers.as_ref().map(check_headers).transpose().map_err(|error| error.in_field("endpoint.headers"))?;
        registry.check_address("endpoint.url", url).await
    }

    fn details(mut self, Draft { previous, .. }: &MemberDraft<'_, Consumer>) -> Result<Consumer> {
        if let Some(endpoint) = &mut self.endpoint {
            // They were given for one server, and no other gets them unless they are given again.
            let before = previous.and_then(|previous| previous.spec.endpoint.as_ref());
            if let Some(before) = before.filter(|before| origin(&before.url) == origin(&endpoint.url)) {
                endpoint.keep_credentials_of(before);
            }
            if let Some(soap) = &mut endpoint.soap {
                soap.reference_parameters.take_if(|parameters| parameters.is_empty());
            }
        }
        let kept = previous.map(|previous| previous.spec.secret.clone()).filter(|secret| !secret.is_empty());
        let secret = match self.secret.or(kept) {
            Some(secret) => secret,
            None => WebhookSecret::generate()?.to_string(),
        };
        // A secret that is set outright may be meant to shut out the old ones.
        let retired = previous
            .filter(|previous| previous.spec.secret == secret)
            .map(|previous| previous.spec.retired.clone())
            .unwrap_or_default();
        Ok(Consumer {
            endpoint: self.endpoint,
            secret,
            retired,
            delivery: self.delivery.map(Box::new),
            shared: self.shared,
            direct: self.direct,
            is_transient: self.is_transient,
        })
    }

    /// A consumer is often replaced to mend its endpoint.
    async fn follow_up(transaction: &mut Transaction<'_>, target: &Target) -> Result<()> {
        let meta = &transaction.after.consumers.require(&target.id)?.meta;
        if meta.is_first_version() { Ok(()) } else { transaction.log.writer().enable_queue(meta.key).await }
    }

    fn shown(Entry { meta, spec }: &Entry<Member<Consumer>>, Reading { reader, is_creator, .. }: &Reading<'_>) -> Self {
        let Consumer { endpoint, secret, shared, direct, delivery, .. } = spec.details.clone();
        let sees_secrets = reader.owns(meta) || *is_creator;
        let endpoint = endpoint.filter(|_| sees_secrets || reader.has_role(Role::Admin));
        let is_lost = secret.is_empty() && !meta.owner.is_peer();
        Self {
            endpoint: endpoint.map(|endpoint| if sees_secrets { endpoint } else { endpoint.without_credentials() }),
            secret: (sees_secrets && !is_lost).then_some(secret),
            warnings: Vec::from_iter(is_lost.then(|| LOST.to_owned())),
            shared,
            direct,
            delivery: delivery.map(|options| *options),
            ..Self::default()
        }
    }
}

impl Registry {
    /// This is not replacing the entry, so its stored claims stay.
    pub async fn rotate_secret(
        &self,
        caller: &Principal,
        target: &Target,
        secret: Option<String>,
        overlap: Option<Period>,
    ) -> Result<Versioned<RotatedSecret>> {
        caller.require_role_for(Kind::Consumer)?;
        let secret = secret
            .map_or_else(WebhookSecret::generate, |text| text.parse())
            .map_err(|error| error.in_field("secret"))?
            .to_string();
        let until = overlap
            .map_or(Ok(now() + DAY), |overlap| overlap.after(now()))
            .map_err(|error| error.in_field("overlap"))?;
        let mut transaction = self.begin(Some(caller)).await?;
        let meta = transaction.existing(caller, Kind::Consumer, target)?;
        if !caller.manages_for_owner(&meta) {
            caller.require_owner(Kind::Consumer, &meta)?;
        }
        let mut consumer = transaction.before.consumers.require(&target.id)?.spec.clone();
        let Consumer { secret: current, retired, .. } = &mut consumer.details;
        retired.insert(0, RetiredSecret { secret: std::mem::replace(current, secret.clone()), until });
        retired.retain(|retired| retired.until > now() && retired.secret != secret && !retired.secret.is_empty());
        retired.truncate(MAX_RETIRED);
        transaction.because("requested: its secret is rotated");
        transaction.rewrite(Kind::Consumer, &target.id, Some(EntryContent::Consumer(consumer)))?;
        let after = transaction.commit().await?;
        Ok(Versioned::new(
            RotatedSecret { secret, overlap_until: until },
            &after.consumers.require(&target.id)?.meta,
            false,
        ))
    }
}
