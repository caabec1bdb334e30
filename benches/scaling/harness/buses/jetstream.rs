//! A NATS server with JetStream, on file storage and with its default settings.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use async_nats::jetstream::consumer::{AckPolicy, pull};
use async_nats::jetstream::{self, Context, stream};
use futures_util::StreamExt;
use tokio::runtime::Runtime;

use super::{BATCH, Bus};
use crate::Outcome;
use crate::harness::load::Round;
use crate::harness::process::{Server, Storage};

pub struct JetStream {
    context: Context,
    /// It has a thread for each core, as the gateway's has.
    runtime: Runtime,
    server: Server,
}

impl JetStream {
    pub fn start(program: &Path) -> Outcome<Self> {
        let mut command = Command::new(program);
        command.args(["--addr", "127.0.0.1", "--port", "-1", "--jetstream", "--store_dir", "data"]);
        let server = Server::start(&mut command, Storage::folder_only()?, "client connections on ")?;
        let runtime = Runtime::new()?;
        let context = runtime.block_on(async {
            let context = jetstream::new(async_nats::connect(&server.address).await?);
            for name in ["in", "out"] {
                context.create_stream(stream::Config { name: name.to_owned(), ..stream::Config::default() }).await?;
            }
            Outcome::Ok(context)
        })?;
        Ok(Self { context, runtime, server })
    }
}

impl Bus for JetStream {
    fn url(&self) -> String {
        format!("nats://{}", self.server.address)
    }

    fn fill(&self, messages: &mut dyn Iterator<Item = String>) -> Outcome {
        self.runtime.block_on(async {
            let mut answers = Vec::new();
            let mut messages = messages.peekable();
            while let Some(message) = messages.next() {
                answers.push(self.context.publish("in", message.into()).await?);
                if answers.len() == BATCH || messages.peek().is_none() {
                    for answer in answers.drain(..) {
                        answer.await?;
                    }
                }
            }
            Ok(())
        })
    }

    fn written(&self) -> Outcome<usize> {
        Ok(self.runtime.block_on(self.context.get_stream("out"))?.cached_info().state.messages.try_into()?)
    }

    fn bare_loop(&self, count: usize, every: usize) -> Outcome<Round> {
        self.runtime.block_on(async {
            let config =
                pull::Config { ack_policy: AckPolicy::All, max_ack_pending: 20_000, ..pull::Config::default() };
            let consumer = self.context.create_consumer_on_stream(config, "in").await?;
            let mut messages = consumer.stream().max_messages_per_batch(2 * BATCH).messages().await?;
            let mut started = None;
            let mut answers = Vec::new();
            for number in 1..=count {
                let message = messages.next().await.ok_or("the consumer has ended")??;
                started.get_or_insert_with(Instant::now);
                if number % every == 0 {
                    answers.push(self.context.publish("out", message.payload.clone()).await?);
                }
                if number % BATCH == 0 || number == count {
                    for answer in answers.drain(..) {
                        answer.await?;
                    }
                    message.ack().await.map_err(|error| error.to_string())?;
                }
            }
            Ok(Round { events: count, elapsed: started.ok_or("there was no message")?.elapsed() })
        })
    }
}
