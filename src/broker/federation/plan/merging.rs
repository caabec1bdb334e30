//! Merges interests that differ only in one class into a single interest in a common ancestor of those classes.
//!
//! For example, interests in `:Truck` and in `:Tank` go as one in `:Vehicle`. That saves subscriptions at the peer, and
//! may cost events that nobody wants. The wider interest is made by replacing text, so it is only a guess: it replaces
//! only the interests that the covering test confirms.
//!
//! There is no I/O here, and no locks.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use oxigraph::model::Term;

use super::covering::{Candidate, CompiledInterest, CoverChecker, within_budget};
use crate::engine::filter::Filter;
use crate::engine::graph::{HashedTerm, TermId};
use crate::engine::matching::ContainmentQuery;
use crate::engine::reasoning::Knowledge;
use crate::model::{Fingerprint, Interest};

/// How many of one interest's classes are tried.
const MAX_CLASSES: usize = 8;

/// An interest that takes the place of several.
pub struct Merger {
    pub wide: Candidate,
    /// The indices of the candidates that it covers.
    pub members: Vec<usize>,
}

impl CoverChecker<'_> {
    /// Finds mergers among the candidates. Each candidate is a member of at most one.
    pub fn merge(self, all: &[Candidate]) -> Vec<Merger> {
        let Some(knowledge) = self.knowledge else { return Vec::new() };
        // Candidates are grouped by what is left of them without the class, and then by each ancestor of that class.
        // The deepest ancestor comes first, as it gives the narrowest merger.
        let mut families = BTreeMap::<_, BTreeMap<_, Vec<(usize, ClassMention)>>>::new();
        for (index, candidate) in all.iter().enumerate() {
            for (mention, class) in within_budget(|| classes(candidate, knowledge)) {
                let remainder = Fingerprint::of_json(&(mention.replaced(&candidate.interest, ""), &candidate.via));
                for ancestor in within_budget(|| knowledge.taxonomy().ancestors(class)) {
                    let rank = (
                        Reverse(within_budget(|| knowledge.taxonomy().ancestors(ancestor)).len()),
                        iri_of(ancestor, knowledge),
                    );
                    families.entry(remainder).or_default().entry(rank).or_default().push((index, mention.clone()));
                }
            }
        }
        let mut mergers = Vec::new();
        let mut is_merged = vec![false; all.len()];
        for ((_, ancestor), mut members) in families.into_values().flatten() {
            members.retain(|(index, _)| !is_merged[*index]);
            let [(first, mention), _, ..] = &members[..] else { continue };
            let interest = mention.replaced(&all[*first].interest, ancestor);
            let wide = Candidate {
                compiled: CompiledInterest::new(&interest, self.limits).ok().map(Arc::new),
                interest,
                via: all[*first].via.clone(),
            };
            let members: BTreeSet<_> =
                members.iter().map(|(index, _)| *index).filter(|index| self.covers(&wide, &all[*index])).collect();
            if members.len() > 1 {
                members.iter().for_each(|index| is_merged[*index] = true);
                mergers.push(Merger { wide, members: members.into_iter().collect() });
            }
        }
        mergers
    }
}

/// Where and how an interest names a class.
#[derive(Clone)]
enum ClassMention {
    InQuery(String),
    InFilter(String),
}

impl ClassMention {
    /// The interest with `iri` in the class's place.
    fn replaced(&self, interest: &Interest, iri: &str) -> Interest {
        let mut interest = interest.clone();
        let quoted = |text: &str| format!("'{}'", text.replace('\'', "''"));
        match self {
            Self::InQuery(own) => {
                interest.sparql = interest.sparql.map(|text| text.replace(&format!("<{own}>"), &format!("<{iri}>")))
            }
            Self::InFilter(name) => {
                interest.filter = interest.filter.map(|text| text.replace(&quoted(name), &quoted(iri)))
            }
        }
        interest
    }
}

fn iri_of(concept: TermId, knowledge: &Knowledge) -> &str {
    if let Term::NamedNode(iri) = knowledge.view().term(concept) { iri.as_str() } else { "" }
}

/// The classes that a candidate names and the knowledge knows.
fn classes(candidate: &Candidate, knowledge: &Knowledge) -> Vec<(ClassMention, TermId)> {
    let Some(compiled) = &candidate.compiled else { return Vec::new() };
    let view = knowledge.view();
    let iris = compiled.query.iter().flat_map(ContainmentQuery::classes);
    let of_query = iris.filter_map(|iri| {
        Some((ClassMention::InQuery(iri.as_str().to_owned()), view.find(&HashedTerm::new(iri.clone()))?))
    });
    let names = compiled.filter.iter().flat_map(Filter::concept_names);
    let of_filter = names.filter_map(|name| {
        Some((ClassMention::InFilter(name.to_owned()), *knowledge.taxonomy().named(name, view).first()?))
    });
    of_query.chain(of_filter).take(MAX_CLASSES).collect()
}
