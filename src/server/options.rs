//! What can be set, and the defaults. The doc comments are the text of `--help`.

use std::time::Duration;

use clap::{Args, value_parser};
use ipnet::IpNet;

use super::encryption::Encryption;
use super::identity::Identity;
use super::security::Security;
use super::values::{base_url, duration, range};
use crate::broker::delivery::RetrySchedule;
use crate::model::{Id, Limits};

#[derive(Args)]
pub struct Options {
    /// The address to serve on
    #[arg(long, env = "INFOD_LISTEN", value_name = "HOST:PORT", default_value = "127.0.0.1:8080")]
    pub listen: String,

    #[command(flatten)]
    pub identity: Identity,

    /// postgres://…, which any number of gateways may share [default: SQLite, in the data folder]
    #[arg(long, env = "INFOD_DATABASE_URL", value_name = "URL", hide_env_values = true, hide_default_value = true)]
    pub database_url: Option<String>,

    /// The base of every address that the gateway hands out [default: from --listen]
    #[arg(long, env = "INFOD_PUBLIC_URL", value_name = "URL", value_parser = base_url)]
    pub public_url: Option<String>,

    /// This gateway's name among its peers [default: generated, in the database]
    #[arg(long, env = "INFOD_NODE_ID", value_name = "ID")]
    pub node_id: Option<Id>,

    /// Ranges of non-public addresses that webhooks and links may reach, such as 10.0.0.0/8
    #[arg(long, env = "INFOD_ALLOW_PRIVATE", value_name = "CIDR", value_delimiter = ',', num_args = 1.., value_parser = range)]
    pub allow_private: Vec<IpNet>,

    /// The pauses after each failed delivery; after the last, the notification is a dead letter
    #[arg(long, env = "INFOD_RETRY_SCHEDULE", value_name = "PAUSES", default_value = RetrySchedule::DEFAULT)]
    pub retry_schedule: RetrySchedule,

    /// How long events are kept from their arrival; one that is queued stays until it is delivered
    #[arg(long, env = "INFOD_RETENTION", value_name = "DURATION", default_value = "P7D", value_parser = duration)]
    pub retention: Duration,

    /// How long a dead letter is kept; its consumer is told when it is dropped
    #[arg(long, env = "INFOD_DEAD_LETTER_RETENTION", value_name = "DURATION", default_value = "P30D", value_parser = duration)]
    pub dead_letter_retention: Duration,
    /// How long an Idempotency-Key is remembered
    #[arg(long, env = "INFOD_IDEMPOTENCY_RETENTION", value_name = "DURATION", default_value = "P1D", value_parser = duration)]
    pub idempotency_retention: Duration,
    /// An address on which /metrics needs no token and counts all traffic, whatever its label
    #[arg(long, env = "INFOD_METRICS_LISTEN", value_name = "HOST:PORT")]
    pub metrics_listen: Option<String>,
    /// The bytes of requests under way beyond which the gateway answers 503; each publication counts for at least 64 KiB
    #[arg(long, env = "INFOD_MAX_LOAD_BYTES", value_name = "N", default_value_t = 64 << 20)]
    pub max_load_bytes: usize,
    /// The memory that requests may take while they are worked on, by an estimate; further ones wait, and then get a 503
    #[arg(long, env = "INFOD_MAX_WORK_BYTES", value_name = "N", default_value_t = 1 << 30)]
    pub max_work_bytes: usize,
    /// How long a connection may take over its next request's head, or leave an answer unread
    #[arg(long, env = "INFOD_IDLE_TIMEOUT", value_name = "DURATION", default_value = "PT75S", value_parser = duration)]
    pub idle_timeout: Duration,
    /// How many queues are posted at once; others take turns
    #[arg(long, env = "INFOD_MAX_SENDERS", value_name = "N", default_value_t = 4096, value_parser = value_parser!(u32).range(1..))]
    pub max_senders: u32,

    #[command(flatten, next_help_heading = "Security")]
    pub security: Security,
    #[command(flatten, next_help_heading = "Stored credentials")]
    pub encryption: Encryption,
    #[command(flatten, next_help_heading = "Limits")]
    pub limits: LimitOptions,
}

#[derive(Args, Clone, Copy)]
pub struct LimitOptions {
    /// A request's body, after decompression
    #[arg(long, env = "INFOD_MAX_REQUEST_BYTES", value_name = "N", default_value_t = Limits::DEFAULT.request_bytes)]
    max_request_bytes: usize,

    /// One knowledge document
    #[arg(long, env = "INFOD_MAX_KNOWLEDGE_BYTES", value_name = "N", default_value_t = Limits::DEFAULT.knowledge_bytes)]
    max_knowledge_bytes: usize,

    /// One query, filter or rule
    #[arg(long, env = "INFOD_MAX_QUERY_BYTES", value_name = "N", default_value_t = Limits::DEFAULT.query_bytes)]
    max_query_bytes: usize,

    /// Events in one request
    #[arg(long, env = "INFOD_MAX_BATCH_EVENTS", value_name = "N", default_value_t = Limits::DEFAULT.batch_events)]
    max_batch_events: usize,

    /// Notifications of one request with several events
    #[arg(long, env = "INFOD_MAX_BATCH_NOTIFICATIONS", value_name = "N", default_value_t = Limits::DEFAULT.batch_notifications)]
    max_batch_notifications: usize,

    /// Brackets in a query, and levels in a document
    #[arg(long, env = "INFOD_MAX_NESTING", value_name = "N", default_value_t = Limits::DEFAULT.nesting as u64,
        value_parser = value_parser!(u64).range(1..=Limits::MAX_NESTING as u64))]
    max_nesting: u64,

    /// One event, with its entailments
    #[arg(long, env = "INFOD_MAX_EVENT_TRIPLES", value_name = "N", default_value_t = Limits::DEFAULT.event_triples as u32,
        value_parser = value_parser!(u32).range(1..=100_000_000))]
    max_event_triples: u32,

    /// All knowledge, with its entailments
    #[arg(long, env = "INFOD_MAX_KNOWLEDGE_TRIPLES", value_name = "N", default_value_t = Limits::DEFAULT.knowledge_triples as u32,
        value_parser = value_parser!(u32).range(1..=1_000_000_000))]
    max_knowledge_triples: u32,

    /// Steps of one subscription on one event
    #[arg(long, env = "INFOD_SUBSCRIPTION_BUDGET", value_name = "N", default_value_t = Limits::DEFAULT.subscription_budget)]
    subscription_budget: u64,

    /// Steps of all of one owner's subscriptions on one event
    #[arg(long, env = "INFOD_OWNER_BUDGET", value_name = "N", default_value_t = Limits::DEFAULT.owner_budget)]
    owner_budget: u64,

    /// Steps of one query at the SPARQL endpoint
    #[arg(long, env = "INFOD_QUERY_BUDGET", value_name = "N", default_value_t = Limits::DEFAULT.query_budget)]
    query_budget: u64,
    /// The memory of one composition's window, or of one pattern's partial matches; an owner may have four times as much
    #[arg(long, env = "INFOD_MAX_WINDOW_BYTES", value_name = "N", default_value_t = Limits::DEFAULT.window_bytes)]
    max_window_bytes: usize,
}

impl From<LimitOptions> for Limits {
    fn from(options: LimitOptions) -> Self {
        Self {
            request_bytes: options.max_request_bytes,
            knowledge_bytes: options.max_knowledge_bytes,
            query_bytes: options.max_query_bytes,
            batch_events: options.max_batch_events,
            batch_notifications: options.max_batch_notifications,
            nesting: options.max_nesting as usize,
            event_triples: options.max_event_triples as usize,
            knowledge_triples: options.max_knowledge_triples as usize,
            subscription_budget: options.subscription_budget,
            owner_budget: options.owner_budget,
            query_budget: options.query_budget,
            window_bytes: options.max_window_bytes,
        }
    }
}
