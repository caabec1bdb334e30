//! Subscriptions that last for one request, such as a query for past events.

use crate::broker::registry::checks::check_reference;
use crate::broker::registry::entries::{BuildContext, Form};
use crate::engine::access::Principal;
use crate::engine::routing::{RegistryChange, Snapshot};
use crate::model::forms::SubscriptionForm;
use crate::model::{EntryMetadata, Kind, Limits, Result};

/// Adds a subscription to the request's own copy of the snapshot, after the checks that a stored one would have to
/// pass.
pub fn add_temporary_subscription(
    snapshot: &mut Snapshot,
    caller: &Principal,
    form: SubscriptionForm,
    limits: &Limits,
) -> Result<EntryMetadata> {
    let label = snapshot.access.policy.parse_label_parts(form.label()).map_err(|error| error.in_field("label"))?;
    let meta = EntryMetadata { label, ..snapshot.temporary_metadata(caller) };
    let visible = snapshot.visible_to(snapshot.access.caller_reader(caller));
    let content = form.build(&BuildContext { caller, id: &meta.id, previous: None, visible, limits })?;
    content.references().iter().try_for_each(|reference| check_reference(reference, &meta, snapshot))?;
    snapshot.apply(RegistryChange { kind: Kind::Subscription, meta: meta.clone(), content: Some(content) });
    Ok(meta)
}
