//! Reads one shard of a topic.
//!
//! Two stages run side by side. One receives batches, and has workers lift several of them at once. The other takes them in
//! order, makes each durable, and acknowledges it. Only a few wait between the stages, so a slow database or a quota slows
//! the reading, and the backlog stays in the broker.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::direct::DirectSender;
use super::{Inputs, SourceEntry};
use crate::broker::connections::{Backoff, Input, LoadPositions, Progress, ReadRequest, Received};
use crate::broker::ingest::{Admitted, LiftedMessages, MessageBatch, MessageOrigin};
use crate::model::{Connection, Entry, ErrorKind, Result};

const FORGET_TIMEOUT: Duration = Duration::from_secs(5);
/// How many batches may wait between the stages.
const MAX_WAITING_BATCHES: usize = 2;

/// A batch that is being lifted, with the acknowledgement that is due once it is durable.
struct Lifting {
    batch: MessageBatch,
    lifted: AbortOnDropHandle<Result<LiftedMessages>>,
    acknowledge: Option<BoxFuture<'static, ()>>,
}

pub struct TopicReader {
    inputs: Arc<Inputs>,
    source: Arc<SourceEntry>,
    /// As it was when the reader started. It may be deleted together with the source.
    connection: Option<Arc<Entry<Connection>>>,
    request: ReadRequest,
    stop: CancellationToken,
}

impl TopicReader {
    /// `None` if the source reads no topic.
    pub fn new(
        inputs: Arc<Inputs>,
        source: Arc<SourceEntry>,
        shard: String,
        progress: Arc<Progress>,
        stop: CancellationToken,
    ) -> Option<Self> {
        let input = source.spec.input_topic()?.clone();
        let reader = source.spec.input.as_ref()?.reader.clone();
        let (store, key) = (inputs.replica.store.clone(), source.meta.key);
        let positions: LoadPositions = Arc::new(move || {
            let store = store.clone();
            async move { store.input_positions(key).await }.boxed()
        });
        let connection = inputs.replica.cached().connections.get(&input.connection).cloned();
        Some(Self {
            inputs,
            source,
            connection,
            request: ReadRequest { reader, input, shard, positions, progress },
            stop,
        })
    }

    /// Reads, and starts again after each failure, until it is stopped.
    pub async fn run(&self) {
        let mut backoff = Backoff::default();
        while let Err(error) = self.read().await {
            if self.request.progress.set_down(&error) && !self.stop.is_cancelled() {
                tracing::warn!(source = %self.source.meta.id, %error, "an input has failed, and is opened again");
            }
            self.stop.run_until_cancelled(backoff.wait()).await;
        }
    }

    async fn read(&self) -> Result<()> {
        let open = async {
            let client = self.inputs.client_for(&self.source, &self.request.input).await?;
            client.read(self.request.clone()).await.map(|input| (client, input))
        };
        let Some((client, mut input)) = self.stop.run_until_cancelled(open).await.transpose()? else { return Ok(()) };
        self.request.progress.set_up();
        let (sender, receiver) = mpsc::channel(MAX_WAITING_BATCHES);
        // What has been received is handled even if the receiving fails.
        let receive = async {
            let outcome = tokio::select! {
                outcome = self.receive(&mut *input, sender) => outcome,
                error = client.failed() => Err(error),
            };
            Ok(outcome)
        };
        let outcome = tokio::try_join!(receive, self.handle(receiver));
        input.close().await;
        outcome?.0
    }

    async fn receive(&self, input: &mut dyn Input, batches: mpsc::Sender<Lifting>) -> Result<()> {
        let reader: Arc<str> = self.request.reader.as_str().into();
        let id = &self.source.meta.id;
        let max_messages =
            || Admitted::of_input(id, Some(&reader), self.inputs.replica.cached()).map(|it| it.max_batch_messages());
        while let Some(received) = self.stop.run_until_cancelled(input.next(max_messages()?)).await {
            let Received { mut messages, acknowledge } = received?;
            let mut acknowledge = Some(acknowledge);
            while acknowledge.is_some() {
                let rest = messages.split_off(max_messages()?.min(messages.len()));
                let batch =
                    MessageBatch::new(id.clone(), Some(Arc::clone(&reader)), std::mem::replace(&mut messages, rest));
                let (inputs, own) = (Arc::clone(&self.inputs), batch.clone());
                let lifted =
                    AbortOnDropHandle::new(tokio::spawn(async move { inputs.ingest.lift_messages(&own).await }));
                let acknowledge = acknowledge.take_if(|_| messages.is_empty());
                if batches.send(Lifting { batch, lifted, acknowledge }).await.is_err() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// Waits for as long as the database is not available. Giving up would lose the messages that a broker sends only once.
    async fn lift(&self, batch: &MessageBatch) -> Result<LiftedMessages> {
        let mut backoff = Backoff::default();
        let mut outcome = self.inputs.ingest.lift_messages(batch).await;
        while let Err(error) = &outcome
            && error.kind == ErrorKind::Unavailable
        {
            self.request.progress.set_down(error);
            backoff.wait().await;
            outcome = self.inputs.ingest.lift_messages(batch).await;
        }
        outcome
    }

    async fn handle(&self, mut batches: mpsc::Receiver<Lifting>) -> Result<()> {
        let progress = &self.request.progress;
        let mut direct = self.source.spec.is_streaming.then(|| DirectSender::new(&self.inputs, progress));
        while let Some(Lifting { batch, lifted, acknowledge }) = batches.recv().await {
            let mut lifted = lifted.await.ok().and_then(Result::ok);
            // Lifting may cut off the end of a batch, which then follows as a batch of its own.
            let mut rest = Some(batch);
            while let Some(batch) = rest {
                let start = match lifted.take() {
                    Some(lifted) => lifted,
                    None => self.lift(&batch).await?,
                };
                rest = batch.after(start.batch.messages.len());
                self.inputs.ingest.wait_for_quotas(&start).await;
                self.make_durable(start, direct.as_mut()).await?;
            }
            progress.set_up();
            if let Some(acknowledge) = acknowledge {
                acknowledge.await;
            }
        }
        Ok(())
    }

    async fn make_durable(&self, mut lifted: LiftedMessages, direct: Option<&mut DirectSender<'_>>) -> Result<()> {
        let batch = lifted.batch.clone();
        let mut origin = MessageOrigin::Broker;
        if let Some(direct) = direct {
            let sent;
            (lifted, sent) = direct.send(lifted, || self.lift(&batch)).await?;
            origin = MessageOrigin::Stream(sent);
        }
        let mut backoff = Backoff::default();
        while let Err(error) = self.inputs.ingest.commit_messages(lifted, origin.clone()).await {
            if error.kind != ErrorKind::Unavailable {
                return Err(error);
            }
            self.request.progress.set_down(&error);
            backoff.wait().await;
            lifted = self.lift(&batch).await?;
        }
        Ok(())
    }

    /// If the input no longer exists, has the broker stop keeping messages for it. It is tried once.
    pub async fn forget_if_gone(&self) {
        let Inputs { replica, connections, .. } = &*self.inputs;
        let snapshot = replica.cached();
        let input = snapshot.sources.by_key(self.source.meta.key).and_then(|source| source.spec.input.as_ref());
        let Some(connection) =
            self.connection.as_ref().filter(|_| input.is_none_or(|it| it.reader != self.request.reader))
        else {
            return;
        };
        let forget = async { connections.connect(&connection.spec).await?.forget(&self.request).await };
        if !matches!(tokio::time::timeout(FORGET_TIMEOUT, forget).await, Ok(Ok(()))) {
            tracing::warn!(reader = self.request.reader, "the broker still has the reader of an input that is gone");
        }
    }
}
