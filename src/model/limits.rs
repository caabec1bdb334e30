//! The bounds on what one request may ask of the gateway.

/// Each limit has a flag of `infod serve`, which the refusal names.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// A request's body, after decompression.
    pub request_bytes: usize,
    pub knowledge_bytes: usize,
    pub query_bytes: usize,
    /// Events in one request.
    pub batch_events: usize,
    /// Notifications of one request, unless it has only one event.
    pub batch_notifications: usize,
    /// Brackets in a query, and levels in a document.
    pub nesting: usize,
    /// An event's triples, with its entailments.
    pub event_triples: usize,
    /// All knowledge, with its entailments.
    pub knowledge_triples: usize,
    /// Steps of one subscription on one event.
    pub subscription_budget: u64,
    /// Steps of all of one owner's subscriptions on one event.
    pub owner_budget: u64,
    /// Steps of one query at a SPARQL endpoint.
    pub query_budget: u64,
    /// The memory of one window, or of one pattern's partial matches.
    pub window_bytes: usize,
}

impl Limits {
    /// Deeper documents would overrun the stacks that their parsers are given.
    pub const MAX_NESTING: usize = 256;

    pub const DEFAULT: Self = Self {
        request_bytes: 16 << 20,
        knowledge_bytes: 256 << 20,
        query_bytes: 64 << 10,
        batch_events: 100_000,
        batch_notifications: 1_000_000,
        nesting: 64,
        event_triples: 100_000,
        knowledge_triples: 20_000_000,
        subscription_budget: 1_000_000,
        owner_budget: 10_000_000,
        query_budget: 20_000_000,
        window_bytes: 512 << 20,
    };

    /// For reading back what was accepted earlier: lowering a limit must not lose stored data.
    pub fn for_stored_data(self) -> Self {
        Self { query_bytes: usize::MAX, nesting: usize::MAX, knowledge_triples: usize::MAX, ..self }
    }
}
