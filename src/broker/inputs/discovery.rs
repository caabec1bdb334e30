//! Finds out, again and again, which shards of one input this gateway could read.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio_util::task::AbortOnDropHandle;

use super::{Inputs, SourceEntry};
use crate::broker::connections::{Backoff, Client, Progress, Shards};
use crate::broker::ingest::Admitted;
use crate::engine::routing::Snapshot;
use crate::model::{InputOrigin, Position, Result, SourceInput, Start, TopicInput, TopicUse};

/// How soon a new stream of a topic is found.
const INTERVAL: Duration = Duration::from_secs(5);
/// The one shard of a feed.
const FEED_SHARD: &str = "feed";

/// What a reader cannot follow while it runs. If any of it changes, the reader starts again.
#[derive(Clone, PartialEq)]
pub struct InputVersion {
    pub reader: String,
    is_streaming: bool,
    /// The version of the connection, or for a feed that of the source.
    entry: Option<Position>,
}

impl InputVersion {
    pub fn of(source: &SourceEntry, snapshot: &Snapshot) -> Option<Self> {
        let SourceInput { reader, origin, .. } = source.spec.input.as_deref()?;
        let entry = match origin {
            InputOrigin::Topic(input) => snapshot.connections.get(&input.connection).map(|it| it.meta.position),
            InputOrigin::Feed(_) => Some(source.meta.position),
        };
        Some(Self { reader: reader.clone(), is_streaming: source.spec.is_streaming, entry })
    }
}

/// The search for one version of one input. Dropping it ends the search.
pub struct Discovery {
    pub source: Arc<SourceEntry>,
    pub version: InputVersion,
    /// It is up while this gateway is able to read the input.
    pub progress: Arc<Progress>,
    shards: Arc<Mutex<Option<Shards>>>,
    _task: AbortOnDropHandle<()>,
}

impl Discovery {
    pub fn start(inputs: Arc<Inputs>, source: Arc<SourceEntry>, version: InputVersion) -> Self {
        let progress = Arc::<Progress>::default();
        let shards = Arc::<Mutex<Option<Shards>>>::default();
        let search = Search {
            inputs,
            source: Arc::clone(&source),
            progress: Arc::clone(&progress),
            shards: Arc::clone(&shards),
        };
        Self { source, version, progress, shards, _task: AbortOnDropHandle::new(tokio::spawn(search.run())) }
    }

    /// `None` while this gateway cannot read the input.
    pub fn shards(&self) -> Option<Shards> {
        self.shards.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

struct Search {
    inputs: Arc<Inputs>,
    source: Arc<SourceEntry>,
    progress: Arc<Progress>,
    shards: Arc<Mutex<Option<Shards>>>,
}

impl Search {
    async fn run(self) {
        let mut backoff = Backoff::default();
        loop {
            if let Err(error) = self.search().await {
                self.set_shards(None);
                if self.progress.set_down(&error) {
                    tracing::warn!(source = %self.source.meta.id, %error, "an input cannot be read");
                }
                backoff.wait().await;
            }
        }
    }

    fn set_shards(&self, shards: Option<Shards>) {
        if shards.is_some() {
            self.progress.set_up();
        }
        *self.shards.lock().unwrap_or_else(PoisonError::into_inner) = shards;
    }

    /// Looks once, and returns when it is time to look again.
    async fn search(&self) -> Result<()> {
        let Some(SourceInput { reader, origin: InputOrigin::Topic(input), .. }) = self.source.spec.input.as_deref()
        else {
            self.set_shards(Some(Shards::Exclusive(vec![FEED_SHARD.to_owned()])));
            return std::future::pending().await;
        };
        let client = self.inputs.client_for(&self.source, input).await?;
        let Inputs { ingest, .. } = &*self.inputs;
        let look = async {
            let shards = client.shards(&input.topic).await;
            // A topic that does not exist yet is read from its beginning.
            if input.start == Start::Latest && !ingest.is_start_fixed(self.source.meta.key).await? {
                ingest.fix_start(self.source.meta.key, reader, &client.end_offsets(&input.topic).await?).await?;
            }
            self.set_shards(Some(shards?));
            tokio::time::sleep(INTERVAL).await;
            Ok(())
        };
        tokio::select! {
            outcome = look => outcome,
            error = client.failed() => Err(error),
        }
    }
}

impl Inputs {
    /// The session through which a source reads, if its owner may publish and may use the topic.
    pub(super) async fn client_for(&self, source: &SourceEntry, input: &TopicInput) -> Result<Arc<dyn Client>> {
        let snapshot = self.replica.cached();
        Admitted::of_input(&source.meta.id, None, Arc::clone(&snapshot))?;
        let connection =
            snapshot.usable_connection(&input.connection, &source.meta.owner, &input.topic, TopicUse::Read)?;
        self.connections.link(connection)?.client().await
    }
}
