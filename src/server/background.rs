//! The periodic chores: what follows from the passing of time, or from what another gateway has done.
//!
//! Every gateway runs all of them. Each is safe to run on several gateways at once, and to drop at any point.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::api::{DemandSubscriber, Services};
use crate::model::Result;

const CHORE_INTERVAL: Duration = Duration::from_millis(300);
/// Equal refusals within this time are counted, and not written one by one.
const REFUSAL_WINDOW: Duration = Duration::from_secs(5);
/// The counts of all commits within this time are written together.
const TALLY_INTERVAL: Duration = Duration::from_secs(5);
/// The longest that a chore is put off for being slow.
const MAX_REST: Duration = Duration::from_secs(20);

/// Runs until it is dropped.
pub async fn run_chores(services: &Services, demands: &Arc<DemandSubscriber>) {
    let Services { delivery, registry, ingest, inputs, federation, recalls, replica, .. } = services;
    let dead_letter_interval = delivery.settings.dead_letter_retention.clamp(CHORE_INTERVAL, Duration::from_secs(60));
    tokio::join!(
        run_periodically(CHORE_INTERVAL, || delivery.enforce_backlog_bounds()),
        run_periodically(dead_letter_interval, || delivery.drop_old_dead_letters()),
        run_periodically(CHORE_INTERVAL, || registry.expire_subscriptions()),
        run_periodically(CHORE_INTERVAL, || registry.refresh_standing_queries()),
        run_periodically(CHORE_INTERVAL, || ingest.remove_expired_records()),
        run_periodically(CHORE_INTERVAL / 2, || registry.recheck_records()),
        run_periodically(CHORE_INTERVAL, || registry.lapse_claims()),
        run_periodically(CHORE_INTERVAL, || registry.enforce_backlog_quotas()),
        run_periodically(CHORE_INTERVAL, || inputs.connections.follow_registry(replica, delivery)),
        run_periodically(CHORE_INTERVAL / 2, || federation.update_dialers()),
        run_periodically(3 * CHORE_INTERVAL, || registry.expire_interests()),
        run_periodically(CHORE_INTERVAL, || demands.run_due_steps()),
        run_periodically(3 * CHORE_INTERVAL, || registry.delete_transient_entries()),
        run_periodically(3 * CHORE_INTERVAL, || replica.store.check_fence()),
        run_periodically(3 * CHORE_INTERVAL, || registry.resume_catch_ups()),
        run_periodically(3 * CHORE_INTERVAL, || registry.delete_abandoned_sent_records()),
        run_periodically(3 * CHORE_INTERVAL, || ingest.resume_refreshes()),
        run_periodically(3 * CHORE_INTERVAL, || recalls.send_late_notices()),
        run_periodically(3 * CHORE_INTERVAL, || recalls.resume_erasures()),
        run_periodically(TALLY_INTERVAL, || replica.store.apply_tallies()),
        run_periodically(REFUSAL_WINDOW, || registry.flush_refusals()),
    );
}

async fn run_periodically<F: Future<Output = Result<()>>>(interval: Duration, chore: impl Fn() -> F) {
    loop {
        let started = Instant::now();
        if let Err(error) = chore().await {
            tracing::warn!(%error, "a chore failed, and is tried again");
        }
        // A slow chore takes no more than a third of the time.
        tokio::time::sleep(interval.max((2 * started.elapsed()).min(MAX_REST))).await;
    }
}
