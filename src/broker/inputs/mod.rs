//! Runs the inputs of sources: the topics that they read, and the feeds that they poll.
//!
//! | To find | Read |
//! |---|---|
//! | Which gateway reads what | [`supervisor`] |
//! | What there is to read of one source | [`discovery`] |
//! | The loop of one topic: receive, lift, commit, acknowledge | [`topic`] |
//! | How a source without history sends past the queues | [`direct`] |
//! | The loop of one feed | [`feed`] |
//! | What a source's owner is shown, and can replay | [`status`] and [`rejected`] |
//!
//! # Concurrency
//!
//! One task supervises, and each reader is a task of its own. A reader may be dropped at any point: a message is
//! acknowledged only once it is durable, so the broker sends again whatever was under way.

mod direct;
mod discovery;
mod feed;
mod rejected;
mod status;
mod supervisor;
mod topic;

use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use self::rejected::{Rejection, ReplayedMessages};
pub use self::status::InputStatus;
use crate::broker::connections::Connections;
use crate::broker::delivery::Delivery;
use crate::broker::ingest::Ingest;
use crate::broker::replica::Replica;
use crate::engine::routing::Member;
use crate::model::{Entry, Source};

type SourceEntry = Entry<Member<Source>>;

/// The service that reads inputs, and tells their owners how that is going.
pub struct Inputs {
    replica: Arc<Replica>,
    ingest: Arc<Ingest>,
    delivery: Arc<Delivery>,
    pub connections: Arc<Connections>,
    tasks: TaskTracker,
}

impl Inputs {
    /// Reads until `stopping` is cancelled.
    pub fn start(
        replica: Arc<Replica>,
        ingest: Arc<Ingest>,
        delivery: Arc<Delivery>,
        connections: Arc<Connections>,
        stopping: CancellationToken,
    ) -> Arc<Self> {
        let inputs = Arc::new(Self { replica, ingest, delivery, connections, tasks: TaskTracker::new() });
        inputs.tasks.spawn(supervisor::run(Arc::clone(&inputs), stopping));
        inputs
    }

    /// Waits for the readers to finish what they have received, and to give up their leases.
    pub async fn stopped(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }
}
