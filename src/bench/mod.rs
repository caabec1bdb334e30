//! The core without HTTP, for `benches/` and the fuzzer. It is not part of the library's stable surface.

mod fuzzing;

use std::path::Path;
use std::sync::Arc;

pub use fuzzing::{fuzz_request, fuzz_text};
use oxigraph::model::{NamedNode, NamedOrBlankNode, Triple};
use serde_json::{Value, json};

use crate::broker::ingest::{Parameters, Publication, lift};
use crate::engine::graph::{Scope, View};
use crate::engine::matching::textbook::TextbookMatcher;
use crate::engine::routing::{
    EntryContent, Journal, RegistryChange, RoutedEvent, Snapshot, StoredInput, StreamContext, StreamOutput,
    StreamProcessor,
};
use crate::engine::scalar::Place;
use crate::model::{Content, EntryMetadata, Error, Key, Kind, Limits, Position, Result, Timestamp};
use crate::server::DataDir;
use crate::storage::{Database, Keyring, Opening};

const LIMITS: Limits = Limits::DEFAULT;
/// The id of the source that every event comes through.
pub const SOURCE: &str = "s";

/// An entry as it is stored.
pub struct Entry {
    kind: Kind,
    id: String,
    owner: String,
    content: Content,
}

impl Entry {
    fn member(kind: Kind, id: String, owner: String, details: Value) -> Self {
        Self { kind, id, owner, content: Content::json(&json!({"details": details})) }
    }

    pub fn source(owner: &str) -> Self {
        Self::member(Kind::Source, SOURCE.to_owned(), owner.to_owned(), json!({}))
    }

    pub fn consumer(id: String, owner: String) -> Self {
        Self::member(Kind::Consumer, id, owner, json!({"secret": "whsec_AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"}))
    }

    pub fn subscription(id: String, owner: String, fields: Value) -> Self {
        Self::member(Kind::Subscription, id, owner, fields)
    }

    pub fn composition(owner: &str, window: &str, construct: &str) -> Self {
        let content = Content::json(&json!({"window": window, "construct": construct, "rules": []}));
        Self { kind: Kind::Composition, id: "c".to_owned(), owner: owner.to_owned(), content }
    }

    pub fn document(id: String, media_type: &str, text: String) -> Self {
        Self { kind: Kind::Knowledge, id, owner: "admin".to_owned(), content: Content::new(media_type, text) }
    }

    fn compiled(&self, position: Position) -> Result<RegistryChange> {
        let id = self.id.parse()?;
        let owner = self.owner.parse()?;
        let content = Some(EntryContent::decode(self.kind, &id, self.content.clone(), &LIMITS)?);
        let meta = EntryMetadata {
            id,
            key: Key(position.0),
            owner,
            position,
            label: Default::default(),
            stored_claims: Arc::default(),
        };
        Ok(RegistryChange { kind: self.kind, meta, content })
    }
}

fn compiled(first: i64, entries: &[Entry]) -> Result<Vec<RegistryChange>> {
    (first..).zip(entries).map(|(at, entry)| entry.compiled(Position(at))).collect()
}

/// Entries that are compiled, and not yet reasoned over.
pub struct Parsed(Vec<RegistryChange>);

impl Parsed {
    pub fn new(entries: &[Entry]) -> Result<Self> {
        compiled(1, entries).map(Self)
    }
}

/// Writes entries into a new database, in one transaction.
///
/// The database is the Postgres one at `database_url`, or else SQLite in the data folder. Either way, the folder gets
/// the signing key with which a gateway opens it.
pub async fn store(folder: &Path, database_url: Option<&str>, entries: impl Iterator<Item = Entry>) -> Result<()> {
    let folder = DataDir::at(folder);
    let keys = Keyring::from_secret(&folder.signing_key(true)?);
    let Database { store, .. } = match database_url {
        Some(url) => Database::open_postgres(url, Opening::First, keys).await?,
        None => Database::open_sqlite(&folder.database()?, keys).await?,
    };
    let mut log = store.lock_log().await?;
    for entry in entries {
        let change = entry.compiled(log.next_position())?;
        log.write_change(&change).await?;
    }
    log.commit().await?;
    store.close().await;
    Ok(())
}

/// What a publisher sends.
pub struct Sent(Publication);

impl Sent {
    pub fn new(media_type: &str, topic: Option<&str>, text: String) -> Result<Self> {
        let parameters = Parameters { topic: topic.map(str::parse).transpose()?, ..Parameters::default() };
        Ok(Self(Publication { content: Content::new(media_type, text), parameters, ..Publication::default() }))
    }

    pub fn within(mut self, area: &str) -> Result<Self> {
        self.0.parameters.area = Some(area.parse()?);
        Ok(self)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0.content.bytes
    }
}

/// An event with its entailments and its notifications.
pub struct Matched(RoutedEvent);

fn triples(view: View<'_>, scope: Scope) -> impl Iterator<Item = Triple> {
    view.matching([None; 3], scope).filter_map(move |triple| {
        let [subject, predicate, object] = triple.map(|id| view.term(id).clone());
        Some(Triple::new(NamedOrBlankNode::try_from(subject).ok()?, NamedNode::try_from(predicate).ok()?, object))
    })
}

impl Matched {
    /// The ids of the subscriptions that it matches.
    pub fn subscriptions(&self) -> impl Iterator<Item = &str> {
        let sound = self.0.notifications.iter().filter(|notification| notification.failure.is_none());
        sound.filter_map(|notification| Some(notification.subscription.as_ref()?.0.as_str()))
    }

    /// What it adds to the knowledge, with its entailments.
    pub fn triples(&self) -> impl Iterator<Item = Triple> {
        self.0.reasoned.iter().flat_map(|it| &it.entailed).flat_map(|entailed| triples(entailed.view(), Scope::Top))
    }
}

/// A gateway's snapshot of its registry.
#[derive(Clone)]
pub struct Core(Snapshot);

impl Core {
    pub fn new(entries: Vec<Entry>) -> Result<Self> {
        Self::of(&Parsed::new(&entries)?)
    }

    pub fn of(Parsed(changes): &Parsed) -> Result<Self> {
        let mut snapshot = Snapshot::new(Arc::default());
        changes.iter().for_each(|change| snapshot.apply(change.clone()));
        snapshot.update_knowledge(&LIMITS)?;
        Ok(Self(snapshot))
    }

    /// Adds entries, which it compiles on two threads. None may be a knowledge document.
    pub fn add(&mut self, entries: &[Entry]) -> Result<()> {
        let first = self.0.position.0 + 1;
        let (early, late) = entries.split_at(entries.len() / 2);
        let (early, late) = std::thread::scope(|threads| {
            let other = threads.spawn(|| compiled(first + early.len() as i64, late));
            (compiled(first, early), other.join().map_err(|_| Error::internal("a thread panicked")))
        });
        early?.into_iter().chain(late??).for_each(|change| self.0.apply(change));
        Ok(())
    }

    pub fn closure_size(&self) -> usize {
        self.0.knowledge.whole().triples()
    }

    pub fn closure(&self) -> impl Iterator<Item = Triple> {
        triples(self.0.knowledge.whole().view(), Scope::Both)
    }

    /// All that a gateway does to an event before it commits it: parse, reason, match and authorise.
    pub fn publish(&self, sent: &Sent) -> Result<Matched> {
        let source = self.0.sources.iter_after(None).next().ok_or_else(|| Error::invalid("there is no source"))?;
        lift(&sent.0, source, &self.0, None, &LIMITS)?
            .events
            .pop()
            .map(Matched)
            .ok_or_else(|| Error::invalid("it holds no event"))
    }

    /// Matches and authorises an event that has been parsed and reasoned over already.
    pub fn match_again(&self, event: &mut Matched) -> Result<()> {
        self.0.route(&mut event.0, &LIMITS)
    }

    /// Which of some subscriptions match, found without the index: a query by Oxigraph, and a filter, a topic or an
    /// area by evaluating it.
    pub fn by_the_textbook<'a>(
        &self,
        Matched(routed): &Matched,
        ids: impl Iterator<Item = &'a str>,
    ) -> Result<Vec<&'a str>> {
        let reasoned = routed.reasoned.as_ref().ok_or_else(|| Error::invalid("the event has no graph"))?;
        let textbook = reasoned.entailed.as_ref().map(TextbookMatcher::new);
        let context = self.0.eval_context_at_source(
            self.0.sources.require(&routed.event.source)?,
            reasoned,
            routed.event.received,
        );
        let mut found = Vec::new();
        for id in ids {
            let spec = &self.0.subscriptions.table.require(&id.parse()?)?.spec;
            let by_query = match (&spec.sparql, &textbook) {
                (Some(query), Some(textbook)) => textbook.evaluate(query)?.is_some(),
                (query, _) => query.is_none(),
            };
            let by_topic =
                spec.plan.topics.iter().all(|topics| routed.event.topic.iter().any(|topic| topics.matches(topic)));
            let area = routed.event.area.as_deref().map(str::parse::<Place>).transpose()?;
            let by_area = spec.plan.area.iter().all(|wanted| area.iter().any(|area| area.intersects(wanted)));
            found.extend(
                (by_query && by_topic && by_area && spec.plan.filter.iter().all(|filter| filter.matches(&context)))
                    .then_some(id),
            );
        }
        Ok(found)
    }
}

/// A core with one composition, whose clock goes on by a millisecond for each event.
pub struct Composing {
    core: Core,
    processor: StreamProcessor,
    count: i64,
}

impl Composing {
    pub fn new(core: Core) -> Result<Self> {
        let key = core.0.compositions.table.iter_after(None).next().map(|entry| entry.meta.key);
        let processor = key
            .and_then(|key| StreamProcessor::new(core.0.stream_definition(key)?, &core.0, &LIMITS))
            .ok_or_else(|| Error::invalid("there is no composition"))?;
        Ok(Self { core, processor, count: 0 })
    }

    /// All that a gateway does to an event and to its composites, but for their commits. It counts the composites.
    pub fn publish(&mut self, sent: &Sent) -> Result<usize> {
        self.count += 1;
        let Matched(mut routed) = self.core.publish(sent)?;
        let snapshot = &self.core.0;
        routed.event.time = Timestamp::from_millisecond(self.count).map_err(Error::internal)?;
        routed.event.received = routed.event.time;
        let mut journal = Journal::after(Position::default());
        let mut out = StreamOutput::default();
        journal.append_routed(routed);
        let inputs = journal.inputs.into_iter().zip(journal.events);
        let stored: Vec<_> = inputs
            .map(|(it, (_, event))| StoredInput { position: Position(self.count), input: it.input, event, state: None })
            .collect();
        let context = StreamContext {
            snapshot,
            limits: &LIMITS,
            public_url: "http://bench",
            deadline: std::time::Instant::now(),
        };
        self.processor.process(&stored, &context, &mut out);
        let count = out.events.len();
        out.events.into_iter().try_for_each(|mut routed| snapshot.route_derived(&mut routed, &LIMITS)).map(|()| count)
    }

    /// What its window counts for against its limit.
    pub fn bytes(&self) -> usize {
        self.processor.bytes()
    }
}
