//! Which interests can go as one, as they differ only in classes that have a common ancestor.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use oxigraph::model::Term;

use super::cover::{Analysis, Candidate, Judge, bounded};
use crate::engine::filter::Filter;
use crate::engine::graph::{HashedTerm, TermId};
use crate::engine::matching::ContainmentQuery;
use crate::engine::reasoning::Knowledge;
use crate::model::{Fingerprint, Interest};

/// Of one interest's, that are tried.
const MAX_CLASSES: usize = 8;

impl Judge<'_> {
    /// Interests for a common ancestor, each with those that differ only in a class below that and so are covered by it.
    pub fn merged(self, all: &[Candidate]) -> Vec<(Candidate, Vec<usize>)> {
        let Some(knowledge) = self.knowledge else { return Vec::new() };
        // By what is left of them without the class, and by ancestor, with the lowest first.
        let mut families = BTreeMap::<_, BTreeMap<_, Vec<(usize, Spelling)>>>::new();
        for (index, candidate) in all.iter().enumerate() {
            for (spelling, class) in bounded(|| classes(candidate, knowledge)) {
                let rest = Fingerprint::of_json(&(spelling.replaced(&candidate.interest, ""), &candidate.via));
                for ancestor in bounded(|| knowledge.taxonomy().ancestors(class)) {
                    let rank = (
                        Reverse(bounded(|| knowledge.taxonomy().ancestors(ancestor)).len()),
                        iri_of(ancestor, knowledge),
                    );
                    families.entry(rest).or_default().entry(rank).or_default().push((index, spelling.clone()));
                }
            }
        }
        let mut merged = Vec::new();
        let mut is_taken = vec![false; all.len()];
        for ((_, ancestor), mut members) in families.into_values().flatten() {
            members.retain(|(index, _)| !is_taken[*index]);
            let [(first, spelling), _, ..] = &members[..] else { continue };
            let interest = spelling.replaced(&all[*first].interest, ancestor);
            let wide = Candidate {
                analysis: Analysis::of(&interest, self.limits).ok().map(Arc::new),
                interest,
                via: all[*first].via.clone(),
            };
            let members: BTreeSet<_> =
                members.iter().map(|(index, _)| *index).filter(|index| self.covers(&wide, &all[*index])).collect();
            if members.len() > 1 {
                members.iter().for_each(|index| is_taken[*index] = true);
                merged.push((wide, members.into_iter().collect()));
            }
        }
        merged
    }
}

/// How an interest names a class. Another in its place is not trusted to cover, but tried.
#[derive(Clone)]
enum Spelling {
    InQuery(String),
    InFilter(String),
}

impl Spelling {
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

fn classes(candidate: &Candidate, knowledge: &Knowledge) -> Vec<(Spelling, TermId)> {
    let (Some(analysis), view) = (&candidate.analysis, knowledge.view()) else { return Vec::new() };
    let iris = analysis.sketch.iter().flat_map(ContainmentQuery::classes);
    let of_query = iris.filter_map(|iri| {
        Some((Spelling::InQuery(iri.as_str().to_owned()), view.find(&HashedTerm::new(iri.clone()))?))
    });
    let names = analysis.filter.iter().flat_map(Filter::concept_names);
    let of_filter = names.filter_map(|name| {
        Some((Spelling::InFilter(name.to_owned()), *knowledge.taxonomy().named(name, view).first()?))
    });
    of_query.chain(of_filter).take(MAX_CLASSES).collect()
}
