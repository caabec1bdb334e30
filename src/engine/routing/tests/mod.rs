//! Tests that send events through the real routing code, on a registry in memory.

mod in_place;
mod index;
mod meaning;
mod oracles;
mod scopes;
mod streams;

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::*;
use crate::engine::schema::Vocabulary;
use crate::engine::testing::{document, knowledge_base};
use crate::model::{
    Consumer, Content, EntryMetadata, Event, EventKind, Id, Key, Kind, Language, Limits, Position, Profile, Result,
    Source, Subscription, VocabularyKind, VocabularySpec,
};

/// One source, one consumer, and subscriptions that are numbered from 0.
pub struct Registry {
    pub snapshot: Snapshot,
    vocabulary: Option<Id>,
}

fn id(text: &str) -> Id {
    text.parse().unwrap()
}

impl Registry {
    /// Replaces the knowledge.
    pub fn know(&mut self, texts: &[&str]) {
        let documents = texts.iter().enumerate().map(|(number, text)| document(number, text).unwrap());
        let snapshot = &mut self.snapshot;
        snapshot.knowledge = knowledge_base(documents.collect(), &Limits::DEFAULT).unwrap().into();
        snapshot.term_labels = super::TermLabels::of(snapshot.knowledge.whole(), &snapshot.access.policy).into();
    }

    pub fn new(knowledge: &str, schema: Option<Value>) -> Self {
        let mut registry =
            Self { snapshot: Snapshot::new(Default::default()), vocabulary: schema.is_some().then(|| id("v")) };
        registry.know(&[knowledge]);
        if let Some(schema) = schema {
            let kind = VocabularyKind::Data;
            let language = Language::JsonSchema;
            let imports = Default::default();
            let spec = VocabularySpec {
                name: None,
                description: None,
                kind,
                language,
                schema: schema.into(),
                files: Default::default(),
                message: None,
                attested: false,
                imports,
                imported_files: Default::default(),
                terms: Default::default(),
            };
            registry.apply(
                Kind::Vocabulary,
                "v",
                EntryContent::Vocabulary(Vocabulary::compile(id("v"), spec).unwrap().into()),
            );
        }
        registry.add("s", Source { vocabulary: registry.vocabulary.clone(), ..Source::default() }).unwrap();
        registry.add("c", Consumer::default()).unwrap();
        registry
    }

    fn apply(&mut self, kind: Kind, name: &str, item: EntryContent) {
        self.change(kind, name, Some(item));
    }

    fn remove(&mut self, kind: Kind, name: &str) {
        self.change(kind, name, None);
    }

    fn change(&mut self, kind: Kind, name: &str, content: Option<EntryContent>) {
        let position = Position(self.snapshot.position.0 + 1);
        let meta = EntryMetadata {
            id: id(name),
            key: Key(position.0),
            owner: "owner".parse().unwrap(),
            position,
            label: Default::default(),
            stored_claims: Default::default(),
        };
        self.snapshot.apply(RegistryChange { kind, meta, content });
    }

    pub fn add<S: MemberKind>(&mut self, name: &str, details: S) -> Result<Member<S>> {
        let member = Member::compile(&id(name), Profile::default(), details, &Limits::DEFAULT)?;
        if S::KIND == Kind::Subscription {
            AnyMember::validate(&member, &self.visible())?;
        }
        self.apply(S::KIND, name, S::into_content(member.clone()));
        Ok(member)
    }

    fn visible(&self) -> VisibleRegistry<'_> {
        self.snapshot.visible_to(self.snapshot.access.entry_reader(&self.snapshot.sources.get(&id("s")).unwrap().meta))
    }

    /// Adds a subscription with a filter, and returns the filter's translation to SPARQL.
    fn filter(&mut self, number: usize, text: &str) -> Result<String> {
        let subscription =
            Subscription { vocabulary: self.vocabulary.clone(), filter: Some(text.into()), ..Subscription::default() };
        Ok(self.add(&number.to_string(), subscription)?.plan.filter.as_ref().unwrap().to_sparql(&self.visible()))
    }

    fn sparql(&mut self, number: usize, text: &str) {
        let added =
            self.add(&number.to_string(), Subscription { sparql: Some(text.into()), ..Subscription::default() });
        added.unwrap_or_else(|error| panic!("{error}\n{text}"));
    }

    pub fn event(&self, content: Content) -> Event {
        let event = Event::new(EventKind::Published, &id("s"), &"owner".parse().unwrap(), content);
        Event { vocabulary: self.vocabulary.clone(), ..event }
    }

    fn routed(&self, record: &Value) -> RoutedEvent {
        self.route(self.event(Content::json(record)))
    }

    fn route(&self, event: Event) -> RoutedEvent {
        let mut routed = RoutedEvent::new(event, None);
        let limits = Limits { subscription_budget: u64::MAX, owner_budget: u64::MAX, ..Limits::DEFAULT };
        self.snapshot.route(&mut routed, &limits).unwrap();
        routed.notifications.iter().for_each(|notification| assert_eq!(notification.failure, None));
        routed
    }

    fn explained(&self, number: usize, record: &Value) -> crate::model::ProofStep {
        let event = self.event(Content::json(record));
        let entailed = self.snapshot.parse_and_reason(&event, None, &Limits::DEFAULT).unwrap().entailed.unwrap();
        let context = self.snapshot.eval_context(entailed.knowledge(), Some(&entailed).into(), None);
        let filter = &self.snapshot.subscriptions.table.get(&id(&number.to_string())).unwrap().spec.plan.filter;
        let mut prover = crate::engine::reasoning::Prover::new(&entailed, &[], None, event.received);
        filter.as_ref().unwrap().explain("the filter", &context, Some(&mut prover))
    }

    fn matches(&self, record: &Value) -> BTreeSet<usize> {
        self.matches_of(self.event(Content::json(record)))
    }

    pub fn matches_of(&self, event: Event) -> BTreeSet<usize> {
        numbers(&self.route(event)).into_iter().collect()
    }
}

/// The numbers of the subscriptions that the event's notifications are for, sorted.
fn numbers(routed: &RoutedEvent) -> Vec<usize> {
    let named = routed.notifications.iter().map(|notification| &notification.subscription.as_ref().unwrap().0);
    let mut numbers: Vec<_> = named.map(|id| id.as_str().parse().unwrap()).collect();
    numbers.sort_unstable();
    numbers
}
