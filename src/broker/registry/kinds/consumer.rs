//! Consumers: queues whose notifications are sent to an endpoint, or pulled by their owner.

use std::time::Duration;

use serde::Serialize;
use utoipa::ToSchema;

use crate::broker::registry::Registry;
use crate::broker::registry::checks::check_delivery_options;
use crate::broker::registry::entries::{BuildContext, MemberBuildContext, MemberForm, ViewContext};
use crate::broker::registry::request::{Target, Versioned};
use crate::broker::registry::transaction::Transaction;
use crate::engine::access::{Principal, Role};
use crate::engine::routing::{EntryContent, Member, Snapshot};
use crate::model::forms::ConsumerForm;
use crate::model::{
    Consumer, Endpoint, Entry, Error, Id, Kind, Period, Result, RetiredSecret, Timestamp, TopicUse, WebhookSecret, now,
};
use crate::runtime::outgoing::origin;

/// How long the old secret still signs requests after a rotation, unless the caller says.
const DEFAULT_SECRET_OVERLAP: Duration = Duration::from_secs(24 * 3600);
/// Each retired secret adds a signature to every request, so only a few are kept.
const MAX_RETIRED_SECRETS: usize = 4;
const LOST_SECRET_WARNING: &str =
    "its `secret`, and any `endpoint`, were discarded with a lost encryption key; its queue is kept, so PUT it again";

/// A consumer's new secret.
#[derive(Serialize, ToSchema)]
#[schema(as = Rotated)]
pub struct RotatedSecret {
    secret: String,
    /// Until this time, each request is also signed with the old secret.
    #[schema(value_type = String, format = DateTime)]
    overlap_until: Timestamp,
}

/// Credentials were given for one server. Another server gets them only if they are given again.
fn keep_credentials(endpoint: &mut Endpoint, previous: Option<&Member<Consumer>>) -> Result<()> {
    let before = previous.and_then(|previous| previous.endpoint.as_ref());
    let before = before.filter(|before| origin(before.address()) == origin(endpoint.address()));
    if let Some(before) = before {
        endpoint.keep_credentials_of(before);
    }
    let Some(oauth2) = &mut endpoint.oauth2 else { return Ok(()) };
    oauth2.complete_from(before.and_then(|it| it.oauth2.as_deref())).map_err(|error| error.in_field("endpoint.oauth2"))
}

impl MemberForm for ConsumerForm {
    type Details = Consumer;

    async fn precheck(&self, registry: &Registry) -> Result<()> {
        self.secret
            .as_deref()
            .map(str::parse::<WebhookSecret>)
            .transpose()
            .map_err(|error| error.in_field("secret"))?;
        if let Some(options) = &self.delivery {
            check_delivery_options(options, self.endpoint.is_some()).map_err(|error| error.in_field("delivery"))?;
        }
        let options = self.delivery.clone().unwrap_or_default();
        if options.bypasses_queue() && self.endpoint.as_ref().is_none_or(|it| it.connection.is_none()) {
            return Err(
                Error::invalid("only an `endpoint` with a `connection` can do without it").in_field("delivery.queue")
            );
        }
        let Some(endpoint) = &self.endpoint else { return Ok(()) };
        if !matches!(
            (&endpoint.url, &endpoint.connection, &endpoint.topic),
            (Some(_), None, None) | (None, Some(_), Some(_))
        ) {
            return Err(Error::invalid("give either a `url`, or a `connection` and a `topic`").in_field("endpoint"));
        }
        registry.delivery.validate_endpoint(endpoint, &options)?;
        let Some(url) = &endpoint.url else { return Ok(()) };
        registry.check_address("endpoint.url", url).await?;
        if let Some(oauth2) = &endpoint.oauth2 {
            registry.check_address("endpoint.oauth2.token_url", &oauth2.token_url).await?;
        }
        Ok(())
    }

    async fn ask_consent(&self, registry: &Registry, caller: &Principal, id: &Id) -> Result<()> {
        let Some(mut endpoint) = self.endpoint.clone().filter(|it| it.handshake) else {
            return Ok(());
        };
        let snapshot = registry.replica.fresh().await?;
        let previous = snapshot.consumers.get(id);
        previous.map(|entry| caller.require_owner_or_admin(Kind::Consumer, &entry.meta)).transpose()?;
        keep_credentials(&mut endpoint, previous.map(|entry| &entry.spec))?;
        registry.delivery.ask_consent(&endpoint, &self.delivery.clone().unwrap_or_default()).await
    }

    fn build_details(
        mut self,
        BuildContext { previous, visible, .. }: &MemberBuildContext<'_, Consumer>,
    ) -> Result<Consumer> {
        if let Some(endpoint) = &mut self.endpoint {
            if let Some((connection, topic)) = endpoint.output_topic() {
                let usable =
                    visible.snapshot.usable_connection(connection, visible.reader.name, topic, TopicUse::Write);
                usable.map_err(|error| error.in_field("endpoint"))?;
            }
            keep_credentials(endpoint, previous.map(|entry| &entry.spec))?;
            if let Some(soap) = &mut endpoint.soap {
                soap.reference_parameters.take_if(|parameters| parameters.is_empty());
            }
        }
        let kept = previous.map(|previous| previous.spec.secret.clone()).filter(|secret| !secret.is_empty());
        let secret = match self.secret.or(kept) {
            Some(secret) => secret,
            None => WebhookSecret::generate()?.to_string(),
        };
        // Setting a secret outright may be meant to shut out the old ones, so they are kept only if it is unchanged.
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

    /// Enables the queue again, because a consumer is often replaced in order to mend its endpoint.
    async fn after_write(transaction: &mut Transaction<'_>, target: &Target) -> Result<()> {
        let meta = &transaction.after.consumers.require(&target.id)?.meta;
        if meta.is_first_version() { Ok(()) } else { transaction.log.writer().enable_queue(meta.key).await }
    }

    fn show_details(
        Entry { meta, spec }: &Entry<Member<Consumer>>,
        ViewContext { caller, is_creator, .. }: &ViewContext<'_>,
    ) -> Self {
        let Consumer { endpoint, secret, shared, direct, delivery, .. } = spec.details.clone();
        let sees_secrets = caller.owns(meta) || *is_creator;
        let endpoint = endpoint.filter(|_| sees_secrets || caller.has_role(Role::Admin));
        let is_lost = secret.is_empty() && !meta.owner.is_peer();
        Self {
            endpoint: endpoint.map(|endpoint| if sees_secrets { endpoint } else { endpoint.without_credentials() }),
            secret: (sees_secrets && !is_lost).then_some(secret),
            warnings: Vec::from_iter(is_lost.then(|| LOST_SECRET_WARNING.to_owned())),
            shared,
            direct,
            delivery: delivery.map(|options| *options),
            ..Self::default()
        }
    }

    /// Warns of a backlog that `delivery.concurrency` would cure. Only those who see the endpoint are told.
    async fn add_runtime_state(
        forms: &mut [Self],
        registry: &Registry,
        caller: &Principal,
        snapshot: &Snapshot,
    ) -> Result<()> {
        let posted = forms.iter().filter(|form| form.endpoint.is_some());
        let consumers = posted.filter_map(|form| Some(&**snapshot.consumers.get(form.id.as_ref()?)?)).collect();
        let mut warnings = registry.delivery.backlog_warnings(caller, snapshot, consumers).await?;
        for form in forms {
            form.warnings.extend(form.id.as_ref().and_then(|id| warnings.remove(id)));
        }
        Ok(())
    }
}

impl Registry {
    /// Gives a consumer a new signing secret. The old one signs too until `overlap` has passed.
    ///
    /// This does not count as replacing the entry, so its stored claims stay.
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
            .map_or(Ok(now() + DEFAULT_SECRET_OVERLAP), |overlap| overlap.after(now()))
            .map_err(|error| error.in_field("overlap"))?;
        let mut transaction = self.begin(Some(caller)).await?;
        let meta = transaction.require_changeable(caller, Kind::Consumer, target)?;
        if !caller.manages_for_owner(&meta) {
            caller.require_owner(Kind::Consumer, &meta)?;
        }
        let mut consumer = transaction.before.consumers.require(&target.id)?.spec.clone();
        let Consumer { secret: current, retired, .. } = &mut consumer.details;
        retired.insert(0, RetiredSecret { secret: std::mem::replace(current, secret.clone()), until });
        retired.retain(|retired| retired.until > now() && retired.secret != secret && !retired.secret.is_empty());
        retired.truncate(MAX_RETIRED_SECRETS);
        transaction.set_audit_reason("requested: its secret is rotated");
        transaction.rewrite(Kind::Consumer, &target.id, Some(EntryContent::Consumer(consumer)))?;
        let after = transaction.commit().await?;
        Ok(Versioned::new(
            RotatedSecret { secret, overlap_until: until },
            &after.consumers.require(&target.id)?.meta,
            false,
        ))
    }
}
