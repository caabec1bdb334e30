//! Finds which classes and fields of a record could make a rule fire. A record that has none entails nothing and
//! contradicts nothing, so it need not be reasoned over.
//!
//! The first rule to fire on a record can use only the record's own triples and the knowledge. A record's triples have
//! new blank nodes as their subjects, and fields, `rdf:type` or `rdf:value` as their predicates. So a body pattern with
//! any other predicate must match the knowledge, which restricts its variables:
//!
//! | The rule's body | What in a record may set it off |
//! |---|---|
//! | `?r field:kg ?w` | The field `kg` |
//! | `?r field:kg ?w ; a :Truck` | Nothing, as the knowledge says nothing of `?r` |
//! | `?r ?p ?o . ?p owl:sameAs ?q` | The fields that the knowledge has an `owl:sameAs` for |
//! | `?r ?p ?o` | Anything |
//!
//! The answer may name too much, but never too little. It is computed once for a state of the knowledge, and is
//! kept for as long as changes cannot add to it.

use hashbrown::HashSet;

use super::program::Trigger;
use crate::engine::graph::vocabulary::rdf;
use crate::engine::graph::{Pattern, Query, Scope, Slot, TermId, Triple, View, record_terms};
use crate::engine::schema::{RecordTermMap, TypedRecord};
use crate::model::Id;

/// What in a record may make a rule fire.
#[derive(Default)]
pub(super) struct RecordTriggers {
    on_every_record: bool,
    on_rdf_value: bool,
    terms: RecordTermMap<()>,
    /// The look-ups in the knowledge that have been made, each with the position that was read from its triples.
    searched: HashSet<(Query, usize, Usage)>,
}

/// The place in a record's triple of a term that a rule asks for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Usage {
    Predicate,
    /// The object of `rdf:type`.
    Class,
    /// The object of any predicate.
    Object,
}

struct Finder<'a> {
    view: View<'a>,
    found: RecordTriggers,
    inserted: HashSet<TermId>,
}

impl RecordTriggers {
    pub fn of<'a>(triggers: impl Iterator<Item = &'a Trigger>, view: View<'_>) -> Self {
        let mut finder = Finder { view, found: Self::default(), inserted: HashSet::new() };
        triggers.for_each(|trigger| finder.add_trigger(trigger));
        finder.found
    }

    /// Whether the answer still holds once the knowledge has gained these triples.
    pub fn holds_with<'a>(&self, added: impl Iterator<Item = &'a Triple>, view: View<'_>) -> bool {
        let mut finder = Finder { view, found: Self::default(), inserted: HashSet::new() };
        for triple @ &[subject, predicate, _] in added {
            let subjects = [None, Some(subject)];
            for query in subjects.into_iter().flat_map(|s| [[s, None, None], [s, Some(predicate), None]]) {
                let readings = (0..3).flat_map(|at| [Usage::Predicate, Usage::Class, Usage::Object].map(|it| (at, it)));
                for (position, usage) in readings.filter(|(at, usage)| self.searched.contains(&(query, *at, *usage))) {
                    finder.add_term(triple[position], usage);
                }
            }
        }
        !(finder.found.on_every_record || finder.found.on_rdf_value) && finder.inserted.is_empty()
    }

    pub fn may_fire_on_any(&self, vocabulary: Option<&Id>) -> bool {
        self.on_every_record || self.on_rdf_value || self.terms.may_be_used_in(vocabulary)
    }

    pub fn may_fire_on(&self, record: &TypedRecord) -> bool {
        let mut may_fire = self.on_every_record || (self.on_rdf_value && record.values.has_objects_or_text);
        self.terms.for_each_used(record, |()| may_fire = true);
        may_fire
    }
}

impl Finder<'_> {
    fn may_match_a_record(&self, pattern: &Pattern) -> bool {
        match *pattern {
            [Slot::Term(_), ..] => false,
            [_, Slot::Term(rdf::TYPE), Slot::Term(class)] => record_terms::parse_class(self.view.term(class)).is_some(),
            [_, Slot::Term(rdf::TYPE | rdf::VALUE) | Slot::Variable(_), _] => true,
            [_, Slot::Term(predicate), _] => record_terms::parse_field(self.view.term(predicate)).is_some(),
        }
    }

    fn add_trigger(&mut self, Trigger { rule, pattern, .. }: &Trigger) {
        let pattern = rule.logic.body[*pattern];
        if !self.may_match_a_record(&pattern) {
            return;
        }
        let in_knowledge: Vec<_> = rule.logic.body.iter().filter(|other| !self.may_match_a_record(other)).collect();
        // If a variable is in a pattern that must match the knowledge, that pattern and the variable's position in it.
        let restriction = |slot: Slot| {
            slot.variable()?;
            in_knowledge.iter().find_map(|other| Some((**other, other.iter().position(|it| *it == slot)?)))
        };
        let [subject, predicate, object] = pattern;
        if restriction(subject).is_some() {
            return;
        }
        let (slot, usage) = match predicate {
            Slot::Term(rdf::TYPE) => (object, Usage::Class),
            Slot::Variable(_) if restriction(predicate).is_none() => (object, Usage::Object),
            _ => (predicate, Usage::Predicate),
        };
        match (slot, restriction(slot)) {
            (Slot::Term(term), _) => self.add_term(term, usage),
            (_, Some((other, position))) => self.add_terms_of(other, position, usage),
            (_, None) => self.found.on_every_record = true,
        }
    }

    /// Adds the terms that a pattern can match in the knowledge, at one of its positions.
    fn add_terms_of(&mut self, [subject, predicate, _]: Pattern, position: usize, usage: Usage) {
        // The object is left open, because a rule matches it in any spelling.
        let query = [subject.term().copied(), predicate.term().copied(), None];
        if self.found.searched.insert((query, position, usage)) {
            self.view.matching(query, Scope::Both).for_each(|triple| self.add_term(triple[position], usage));
        }
    }

    fn add_term(&mut self, id: TermId, usage: Usage) {
        let term = self.view.term(id);
        match (usage, id) {
            (Usage::Predicate, rdf::TYPE) => self.found.on_every_record = true,
            (Usage::Predicate, rdf::VALUE) => self.found.on_rdf_value = true,
            (Usage::Object, _) if term.is_literal() => self.found.on_every_record = true,
            _ if record_terms::is_of_records(term) && self.inserted.insert(id) => self.found.terms.insert(term, ()),
            _ => {}
        }
    }
}
