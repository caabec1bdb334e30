//! One attempt: a batch is sent through its sink, timed, and counted.

use std::time::{Duration, Instant};

use super::batch::OutgoingBatch;
use super::sink::{Outcome, SendReport, Sink};
use crate::engine::access::Cleared;
use crate::model::{Attempt, DeliveryStep, Endpoint, QueuedNotification, now};
use crate::runtime::metrics::{Count, Metrics, Stage};

/// The outcome of an attempt, with its entry for the attempt log.
pub struct FinishedAttempt {
    pub outcome: Outcome,
    /// What the delivery record says of it.
    pub step: DeliveryStep,
    pub log_entry: Attempt,
}

/// Sends a batch once.
pub async fn send(sink: &dyn Sink, endpoint: &Endpoint, batch: &OutgoingBatch) -> FinishedAttempt {
    let time = now();
    let started = Instant::now();
    let SendReport { outcome, status, error, response, is_unsent } = sink.send(endpoint, &batch.message).await;
    let step = match outcome {
        Outcome::Delivered => DeliveryStep::Delivered,
        _ if is_unsent => DeliveryStep::Unreached,
        _ => DeliveryStep::Sent,
    };
    let log_entry = Attempt {
        time,
        id: batch.id.clone(),
        notifications: batch.count,
        delivered: outcome == Outcome::Delivered,
        status,
        error,
        response,
        milliseconds: started.elapsed().as_millis() as usize,
        label: batch.label.clone(),
    };
    FinishedAttempt { outcome, step, log_entry }
}

/// Counts an attempt that carried `notifications`, under the batch's label.
pub fn record_metrics(
    metrics: &Metrics,
    attempt: &Attempt,
    batch: &OutgoingBatch,
    notifications: &[Cleared<QueuedNotification>],
) {
    metrics.record(Some(&batch.label), |traffic| {
        traffic.add(Count::PostedBytes, batch.message.body.len());
        traffic.time(Stage::Post, Duration::from_millis(attempt.milliseconds as u64));
        if attempt.delivered {
            traffic.add(Count::Posted, notifications.len());
            for notification in notifications {
                traffic.time(Stage::Delivery, now().duration_since(notification.queued).unsigned_abs());
            }
        } else {
            traffic.add(Count::Failures, 1);
        }
    });
}
