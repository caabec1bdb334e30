//! Group commit for senders: one task writes all the settlements that have arrived since its last commit.
//!
//! Many senders then share one transaction and one sync of the disk. Any task may call [`Settler::settle`].

use tokio::sync::{mpsc, oneshot};

use crate::model::{Error, Result};
use crate::storage::{EndpointState, Settlement, Store};

/// The most settlements in one transaction.
const MAX_GROUP: usize = 256;

struct Request {
    settlement: Settlement,
    reply: oneshot::Sender<Result<Option<EndpointState>>>,
}

/// The handle of the task that writes settlements. The task ends when the handle is dropped.
pub struct Settler(mpsc::UnboundedSender<Request>);

impl Settler {
    pub fn start(store: Store, lease_holder: String) -> Self {
        // The channel needs no bound, as each sender waits for its one settlement.
        let (sender, mut receiver) = mpsc::unbounded_channel::<Request>();
        tokio::spawn(async move {
            let mut group = Vec::new();
            while receiver.recv_many(&mut group, MAX_GROUP).await > 0 {
                // Two gateways then lock their queues' rows in the same order, and cannot deadlock.
                group.sort_by_key(|request| request.settlement.consumer);
                let (settlements, replies): (Vec<_>, Vec<_>) =
                    group.drain(..).map(|request| (request.settlement, request.reply)).unzip();
                match store.settle(&settlements, &lease_holder).await {
                    Ok(states) => replies.into_iter().zip(states).for_each(|(reply, state)| _ = reply.send(Ok(state))),
                    Err(error) => replies.into_iter().for_each(|reply| _ = reply.send(Err(error.clone()))),
                }
            }
        });
        Self(sender)
    }

    /// Waits until a settlement is committed. Returns the endpoint's state if the settlement took or renewed the lease.
    pub async fn settle(&self, settlement: Settlement) -> Result<Option<EndpointState>> {
        let (reply, state) = oneshot::channel();
        self.0.send(Request { settlement, reply }).map_err(|_| Error::internal("the settler has ended"))?;
        state.await.map_err(|_| Error::internal("the settlement was abandoned"))?
    }
}
