//! Group commit for senders: one task writes what all of them have settled since its last commit.

use tokio::sync::{mpsc, oneshot};

use crate::model::{Error, Result};
use crate::storage::{EndpointState, Settlement, Store};

const LARGEST_GROUP: usize = 256;

type Waiting = (Settlement, oneshot::Sender<Result<Option<EndpointState>>>);

/// Its task ends when it is dropped.
pub struct Settler(mpsc::UnboundedSender<Waiting>);

impl Settler {
    /// The channel needs no bound, as each sender waits for its one settlement.
    pub fn start(store: Store, holder: String) -> Self {
        let (sender, mut receiver) = mpsc::unbounded_channel::<Waiting>();
        tokio::spawn(async move {
            let mut group = Vec::new();
            while receiver.recv_many(&mut group, LARGEST_GROUP).await > 0 {
                // Two gateways then lock their queues' rows in the same order.
                group.sort_by_key(|(settlement, _)| settlement.consumer);
                let (settlements, replies): (Vec<_>, Vec<_>) = group.drain(..).unzip();
                match store.settle(&settlements, &holder).await {
                    Ok(states) => replies.into_iter().zip(states).for_each(|(reply, state)| _ = reply.send(Ok(state))),
                    Err(error) => replies.into_iter().for_each(|reply| _ = reply.send(Err(error.clone()))),
                }
            }
        });
        Self(sender)
    }

    pub async fn settle(&self, settlement: Settlement) -> Result<Option<EndpointState>> {
        let (reply, state) = oneshot::channel();
        self.0.send((settlement, reply)).map_err(|_| Error::internal("the settler has ended"))?;
        state.await.map_err(|_| Error::internal("the settlement was abandoned"))?
    }
}
