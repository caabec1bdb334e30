//! Finds the interests that need not be forwarded, because another one asks for everything that they do.
//!
//! For example, `speed > 10` covers `speed > 50 AND kind = 'truck'`. The test is sound but not complete: where it
//! cannot tell, or runs out of its budget, the interest is forwarded, which costs only traffic.
//!
//! Trying all pairs would be quadratic. So each interest is indexed under one constant that it requires, such as a
//! class or a field's value, and an interest is tested only against those indexed under a constant that it has itself.
//!
//! There is no I/O here, and no locks.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use hashbrown::HashMap;

use super::Via;
use crate::engine::access::Policy;
use crate::engine::budget;
use crate::engine::filter::{Filter, ParseContext};
use crate::engine::matching::ContainmentQuery;
use crate::engine::reasoning::Knowledge;
use crate::engine::scalar::Place;
use crate::model::collections::hash;
use crate::model::{Interest, Limits, Result, Topic, Topics};

/// The budget of one computation on one or two interests, such as a covering test.
const MAX_STEPS: u64 = 20_000;
/// Roughly how many pairs are tested in all. Each interest still gets from 16 to 4,096 tests in each bucket of the
/// index.
const MAX_PAIRS: usize = 2_000_000;

/// An interest's selectors, compiled.
#[derive(Default)]
pub struct CompiledInterest {
    pub filter: Option<Filter>,
    pub query: Option<ContainmentQuery>,
    topics: Option<Topics>,
    /// The topic, if the interest asks for exactly one.
    single_topic: Option<Topic>,
    area: Option<Place>,
    /// Caches whether the query can cover others at all, under the knowledge that this was compiled for.
    may_cover: OnceLock<bool>,
}

/// An interest that may be forwarded over one link.
#[derive(Clone)]
pub struct Candidate {
    pub interest: Interest,
    pub via: Via,
    /// `None` if it does not compile here. It then neither covers nor is covered.
    pub compiled: Option<Arc<CompiledInterest>>,
}

/// Decides covering among the interests of one link.
#[derive(Clone, Copy)]
pub struct CoverChecker<'a> {
    pub policy: &'a Policy,
    /// The knowledge, if every gateway beyond the link has the same. Otherwise covering must not rely on it.
    pub knowledge: Option<&'a Knowledge>,
    pub limits: &'a Limits,
}

/// Runs one computation under its budget. An overrun gives the type's default, which always means that nothing is
/// covered.
pub fn within_budget<T: Default>(work: impl FnOnce() -> T) -> T {
    budget::run(&mut { MAX_STEPS }, work).unwrap_or_default()
}

impl CompiledInterest {
    pub fn new(
        Interest { vocabulary, filter, terms, sparql, topic, area, .. }: &Interest,
        limits: &Limits,
    ) -> Result<Self> {
        let context = ParseContext { vocabulary: vocabulary.as_ref(), terms, ..ParseContext::plain(limits) };
        let filter = filter.as_deref().map(|text| Filter::parse(text, context)).transpose()?;
        Ok(Self {
            filter: filter.or_else(|| vocabulary.is_some().then(|| Filter::always(context))),
            query: sparql.as_deref().map(|text| ContainmentQuery::parse(text, limits)).transpose()?,
            topics: topic.as_deref().map(str::parse).transpose()?,
            single_topic: topic.as_deref().filter(|text| !text.contains(['|', '&'])).and_then(|text| text.parse().ok()),
            area: area.as_deref().map(str::parse).transpose()?,
            may_cover: OnceLock::new(),
        })
    }

    /// The key under which this is indexed. Every interest that it covers has that among its [`Self::lookup_keys`].
    fn index_key(&self) -> u64 {
        let of_filter = || self.filter.as_ref()?.equality_digests().pop();
        self.query
            .as_ref()
            .and_then(ContainmentQuery::anchor_digest)
            .or_else(of_filter)
            .or_else(|| Some(hash(self.single_topic.as_ref()?.as_str())))
            .unwrap_or(0)
    }

    /// The index keys of all interests that might cover this one.
    fn lookup_keys(&self, knowledge: Option<&Knowledge>) -> BTreeSet<u64> {
        let of_query =
            self.query.as_ref().zip(knowledge).map(|(query, it)| within_budget(|| query.constant_digests(it.view())));
        let of_filter = self.filter.iter().flat_map(Filter::equality_digests);
        let of_topic = self.single_topic.iter().map(|topic| hash(topic.as_str()));
        of_query.into_iter().flatten().chain(of_filter).chain(of_topic).chain([0, self.index_key()]).collect()
    }
}

/// Compares one kind of condition: either the wide interest has none, or both have one and `holds` says that it covers.
fn covers_condition<T>(wide: &Option<T>, narrow: &Option<T>, holds: impl FnOnce(&T, &T) -> bool) -> bool {
    wide.as_ref().is_none_or(|wide| narrow.as_ref().is_some_and(|narrow| holds(wide, narrow)))
}

impl CoverChecker<'_> {
    /// Whether `wide` spreads to every gateway that `narrow` would, and brings back every event that `narrow` would.
    pub fn covers(self, wide: &Candidate, narrow: &Candidate) -> bool {
        let (Some(compiled_wide), Some(compiled_narrow)) = (&wide.compiled, &narrow.compiled) else { return false };
        if !wide.via.is_subset(&narrow.via) || !self.covers_plain_fields(&wide.interest, &narrow.interest) {
            return false;
        }
        let covers_topics = |topics: &Topics, _: &Topics| {
            wide.interest.topic == narrow.interest.topic
                || compiled_narrow.single_topic.as_ref().is_some_and(|topic| topics.matches(topic))
        };
        // A filter that reads only attributes also passes events that are no records.
        let covers_filter = |wide: &Filter, narrow: &Filter| {
            (wide.paths.reads_only_attributes() || !narrow.paths.reads_only_attributes())
                && within_budget(|| narrow.implies(wide, self.knowledge))
        };
        let covers_area = |wide: &Place, narrow: &Place| within_budget(|| narrow.is_within_by_margin(wide));
        let covers_query = |wide_query: &ContainmentQuery, narrow_query: &ContainmentQuery| {
            if wide.interest.sparql == narrow.interest.sparql {
                return true;
            }
            let Some(view) = self.knowledge.map(Knowledge::view) else { return false };
            within_budget(|| wide_query.covers(narrow_query, view))
                && *compiled_wide.may_cover.get_or_init(|| within_budget(|| wide_query.may_cover(view)))
        };
        covers_condition(&compiled_wide.topics, &compiled_narrow.topics, covers_topics)
            && covers_condition(&compiled_wide.filter, &compiled_narrow.filter, covers_filter)
            && covers_condition(&compiled_wide.area, &compiled_narrow.area, covers_area)
            && covers_condition(&compiled_wide.query, &compiled_narrow.query, covers_query)
    }

    /// The part of [`Self::covers`] that needs nothing compiled.
    fn covers_plain_fields(self, wide: &Interest, narrow: &Interest) -> bool {
        wide.mode.includes(narrow.mode)
            && (wide.wants_repeats || !narrow.wants_repeats)
            && self.policy.covers(&narrow.label, &wide.label)
            && self.policy.holds_all(&wide.claims, &narrow.claims)
            && covers_condition(&wide.max_age, &narrow.max_age, |wide, narrow| wide >= narrow)
            && covers_condition(&wide.sources, &narrow.sources, BTreeSet::is_superset)
            && covers_condition(&wide.xpath, &narrow.xpath, |a, b| a == b && wide.namespaces == narrow.namespaces)
    }

    /// Says for each candidate whether another covers it.
    ///
    /// One that is found covered leaves the index. So of two equivalent interests one is kept, and every covered
    /// interest has a cover that is forwarded.
    pub fn find_covered(self, all: &[Candidate]) -> Vec<bool> {
        let mut covered = vec![false; all.len()];
        let tries = (MAX_PAIRS / all.len().max(1)).clamp(16, 4096);
        let compilable = || all.iter().enumerate().filter_map(|(index, it)| Some((index, it.compiled.as_deref()?)));
        // Shorter interests are tried first, as they tend to be wider.
        let sort_key = |index: usize| {
            let Interest { filter, sparql, topic, area, .. } = &all[index].interest;
            ([filter, sparql, topic, area].into_iter().flatten().map(String::len).sum::<usize>(), index)
        };
        let mut by_key = HashMap::<u64, BTreeSet<_>>::new();
        compilable()
            .for_each(|(index, compiled)| _ = by_key.entry(compiled.index_key()).or_default().insert(sort_key(index)));
        for (index, compiled) in compilable() {
            let buckets = compiled.lookup_keys(self.knowledge).into_iter().filter_map(|key| by_key.get(&key));
            let mut others = buckets.flat_map(|bucket| bucket.iter().take(tries)).filter(|(_, other)| *other != index);
            covered[index] = others.any(|(_, other)| self.covers(&all[*other], &all[index]));
            if covered[index] {
                by_key.entry(compiled.index_key()).or_default().remove(&sort_key(index));
            }
        }
        covered
    }
}
