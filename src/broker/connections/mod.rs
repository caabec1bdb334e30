//! This gateway's sessions with message brokers.
//!
//! Every gateway keeps one [`Link`] open for each connection in the registry. Consumers publish over it, and
//! [`inputs`](super::inputs) read through it. [`connector`] has what a protocol must implement.
//!
//! Any task may call [`Connections`]. Its one mutex is never held across an `await`.

mod connector;
mod link;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use futures_util::FutureExt;
use hashbrown::HashMap;
use serde::Serialize;
use utoipa::ToSchema;

pub use self::connector::{
    Acknowledgement, Client, Connector, FeedClient, Fetched, Input, LoadPositions, MAX_BATCH_BYTES, MAX_BATCH_MESSAGES,
    Progress, ReadRequest, Received, Shards, Validators,
};
pub use self::link::{Backoff, Link};
use crate::broker::delivery::{Delivery, Message, SendReport};
use crate::broker::replica::Replica;
use crate::model::{Connection, Entry, Error, Key, Protocol, Result};

/// The outcome of connecting once.
#[derive(Serialize, ToSchema)]
pub struct ConnectionTest {
    /// `up` if the broker was reached and accepted the credentials, and otherwise `down`.
    state: &'static str,
    error: Option<String>,
    milliseconds: usize,
}

pub struct Connections {
    connectors: Vec<Arc<dyn Connector>>,
    pub feeds: Arc<dyn FeedClient>,
    links: Mutex<HashMap<Key, Arc<Link>>>,
}

impl Connections {
    pub fn new(connectors: Vec<Arc<dyn Connector>>, feeds: Arc<dyn FeedClient>) -> Self {
        Self { connectors, feeds, links: Mutex::default() }
    }

    fn links(&self) -> MutexGuard<'_, HashMap<Key, Arc<Link>>> {
        self.links.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn connector(&self, protocol: Protocol) -> Result<Arc<dyn Connector>> {
        let found = self.connectors.iter().find(|connector| connector.protocol() == protocol);
        found.cloned().ok_or_else(|| {
            let feature = protocol.to_string().to_lowercase();
            Error::invalid(format!(
                "this build of infod has no {protocol} connector; build it with `--features {feature}`"
            ))
        })
    }

    /// The link for this version of a connection, which is opened if need be. It fails if a later version is open,
    /// because what was cleared for one broker must not go to another.
    pub fn link(&self, connection: &Arc<Entry<Connection>>) -> Result<Arc<Link>> {
        let Entry { meta, spec } = &**connection;
        let mut links = self.links();
        match links.get(&meta.key) {
            Some(link) if link.version == meta.position => Ok(Arc::clone(link)),
            Some(link) if link.version > meta.position => {
                Err(Error::unavailable("the connection has just been replaced"))
            }
            _ => {
                let link = Arc::new(Link::open(self.connector(spec.url.protocol), Arc::clone(connection)));
                links.insert(meta.key, Arc::clone(&link));
                Ok(link)
            }
        }
    }

    /// Hands a message to its connection, and returns once it has its place in the order of sending.
    pub async fn publish(&self, message: &Message) -> Acknowledgement {
        let route = message.route.as_ref().ok_or_else(|| Error::internal("the message is not for a broker"));
        match route.and_then(|route| Ok((self.link(&route.connection)?, route))) {
            Ok((link, route)) => link.publish(route, message).await,
            Err(error) => std::future::ready(SendReport::unsent(error)).boxed(),
        }
    }

    /// Makes a session of its own, beside the one that is kept open.
    pub async fn connect(&self, connection: &Connection) -> Result<Arc<dyn Client>> {
        link::connect(&self.connector(connection.url.protocol), connection).await
    }

    pub async fn test(&self, connection: &Connection) -> ConnectionTest {
        let started = Instant::now();
        let error = self.connect(connection).await.err();
        ConnectionTest {
            state: if error.is_some() { "down" } else { "up" },
            error: error.map(|error| error.detail),
            milliseconds: started.elapsed().as_millis() as usize,
        }
    }

    /// Opens the registry's connections, and closes those that are gone. When one has come up again, it ends the backoff
    /// of the queues that wait for it.
    pub async fn follow_registry(&self, replica: &Replica, delivery: &Arc<Delivery>) -> Result<()> {
        let snapshot = replica.cached();
        self.links()
            .retain(|key, link| link.version > snapshot.position || snapshot.connections.by_key(*key).is_some());
        let mut waiting = Vec::new();
        for connection in snapshot.connections.iter() {
            if self.link(connection).is_ok_and(|link| link.take_recovery()) {
                waiting.extend(snapshot.consumers_over(&connection.meta.id).map(|consumer| consumer.meta.key));
            }
        }
        for consumer in waiting {
            replica.store.enable_queue(consumer).await?;
            delivery.resume_queues(&snapshot, [consumer]);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::FeedInput;

    struct NoFeeds;

    impl FeedClient for NoFeeds {
        fn validate(&self, _: &FeedInput) -> Result<()> {
            Ok(())
        }

        fn fetch<'a>(
            &'a self,
            _: &'a FeedInput,
            _: &'a Validators,
            _: usize,
        ) -> futures_util::future::BoxFuture<'a, Fetched> {
            std::future::ready(Fetched::Unchanged).boxed()
        }
    }

    #[test]
    fn a_build_without_kafka_names_the_feature() {
        let refusal = Connections::new(Vec::new(), Arc::new(NoFeeds)).connector(Protocol::Kafka).err().unwrap();
        assert_eq!(refusal.detail, "this build of infod has no Kafka connector; build it with `--features kafka`");
    }
}
