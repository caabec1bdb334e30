//! Which interests stay home because another asks for all that they do. In doubt, they go.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use hashbrown::HashMap;

use crate::engine::access::Policy;
use crate::engine::budget;
use crate::engine::filter::{Filter, ParseContext};
use crate::model::collections::hash;

use crate::engine::matching::ContainmentQuery;
use crate::engine::reasoning::Knowledge;
use crate::engine::scalar::Place;
use crate::model::{Id, Interest, Limits, PropertyVocabularies, Result, Topic, Topics};

/// For one question about one or two interests.
const STEPS: u64 = 20_000;
/// How many pairs are tried in all, as long as each interest gets from 16 to 4,096 tries.
const PAIRS: usize = 2_000_000;

/// An interest's selectors, compiled.
#[derive(Default)]
pub struct Analysis {
    pub filter: Option<Filter>,
    pub sketch: Option<ContainmentQuery>,
    topics: Option<Topics>,
    /// Where it asks for just one.
    topic: Option<Topic>,
    area: Option<Place>,
    /// Of the sketch, under the knowledge that it was made for.
    may_cover: OnceLock<bool>,
}

/// An interest on its way over one link.
pub struct Candidate {
    pub interest: Interest,
    pub via: BTreeSet<Id>,
    /// `None` if it cannot be read here.
    pub analysis: Option<Arc<Analysis>>,
}

#[derive(Clone, Copy)]
pub struct Judge<'a> {
    pub policy: &'a Policy,
    /// If every gateway beyond the link has it too.
    pub knowledge: Option<&'a Knowledge>,
    pub limits: &'a Limits,
}

/// An overrun gives the default, which always says that nothing is covered.
pub fn bounded<T: Default>(work: impl FnOnce() -> T) -> T {
    budget::run(&mut { STEPS }, work).unwrap_or_default()
}

impl Analysis {
    pub fn of(
        Interest { vocabulary, filter, terms, sparql, topic, area, .. }: &Interest,
        limits: &Limits,
    ) -> Result<Self> {
        let scope =
            ParseContext { vocabulary: vocabulary.as_ref(), names: &PropertyVocabularies::new(), terms, limits };
        let filter = filter.as_deref().map(|text| Filter::parse(text, scope)).transpose()?;
        Ok(Self {
            filter: filter.or_else(|| vocabulary.is_some().then(|| Filter::always(scope))),
            sketch: sparql.as_deref().map(|text| ContainmentQuery::parse(text, limits)).transpose()?,
            topics: topic.as_deref().map(str::parse).transpose()?,
            topic: topic.as_deref().filter(|text| !text.contains(['|', '&'])).and_then(|text| text.parse().ok()),
            area: area.as_deref().map(str::parse).transpose()?,
            may_cover: OnceLock::new(),
        })
    }

    /// It is among the [marks](Self::marks) of those that it covers.
    fn anchor(&self) -> u64 {
        let of_filter = || self.filter.as_ref()?.equality_digests().pop();
        self.sketch
            .as_ref()
            .and_then(ContainmentQuery::anchor_digest)
            .or_else(of_filter)
            .or_else(|| Some(hash(self.topic.as_ref()?.as_str())))
            .unwrap_or(0)
    }

    /// The anchors of all that might cover it.
    fn marks(&self, knowledge: Option<&Knowledge>) -> BTreeSet<u64> {
        let of_query =
            self.sketch.as_ref().zip(knowledge).map(|(sketch, it)| bounded(|| sketch.constant_digests(it.view())));
        let of_filter = self.filter.iter().flat_map(Filter::equality_digests);
        let of_topic = self.topic.iter().map(|topic| hash(topic.as_str()));
        of_query.into_iter().flatten().chain(of_filter).chain(of_topic).chain([0, self.anchor()]).collect()
    }
}

/// Whether the wide one asks nothing of a kind, or else both do and `holds`.
fn is_met<T>(wide: &Option<T>, narrow: &Option<T>, holds: impl FnOnce(&T, &T) -> bool) -> bool {
    wide.as_ref().is_none_or(|wide| narrow.as_ref().is_some_and(|narrow| holds(wide, narrow)))
}

impl Judge<'_> {
    /// Whether the wide one goes wherever the narrow one would, and brings back all that that would.
    pub fn covers(self, wide: &Candidate, narrow: &Candidate) -> bool {
        let a = &wide.interest;
        let b = &narrow.interest;
        let goes_as_far = wide.via.is_subset(&narrow.via)
            && a.mode.includes(b.mode)
            && (a.wants_repeats || !b.wants_repeats)
            && self.policy.covers(&b.label, &a.label)
            && self.policy.holds_all(&a.claims, &b.claims)
            && is_met(&a.max_age, &b.max_age, |a, b| a >= b)
            && is_met(&a.sources, &b.sources, BTreeSet::is_superset)
            && is_met(&a.xpath, &b.xpath, |x, y| x == y && a.namespaces == b.namespaces);
        let Some((x, y)) = wide.analysis.as_deref().zip(narrow.analysis.as_deref()).filter(|_| goes_as_far) else {
            return false;
        };
        let covers_query = |wide: &ContainmentQuery, narrow: &ContainmentQuery| {
            let Some(view) = self.knowledge.map(Knowledge::view) else { return false };
            bounded(|| wide.covers(narrow, view)) && *x.may_cover.get_or_init(|| bounded(|| wide.may_cover(view)))
        };
        let covers_topics =
            |wide: &Topics, _: &Topics| a.topic == b.topic || y.topic.as_ref().is_some_and(|one| wide.matches(one));
        is_met(&x.topics, &y.topics, covers_topics)
            && is_met(&x.filter, &y.filter, |wide, narrow| bounded(|| narrow.implies(wide, self.knowledge)))
            && is_met(&x.area, &y.area, |wide, narrow| bounded(|| narrow.is_within_by_margin(wide)))
            && is_met(&x.sketch, &y.sketch, |wide, narrow| a.sparql == b.sparql || covers_query(wide, narrow))
    }

    /// Which are covered. One that is covers no other from then on, so each has a cover that is not.
    pub fn covered(self, all: &[Candidate]) -> Vec<bool> {
        let mut covered = vec![false; all.len()];
        let tries = (PAIRS / all.len().max(1)).clamp(16, 4096);
        let analysed = || all.iter().enumerate().filter_map(|(index, it)| Some((index, it.analysis.as_deref()?)));
        // The shorter are tried first, as they tend to be the wider.
        let place = |index: usize| {
            let Interest { filter, sparql, topic, area, .. } = &all[index].interest;
            ([filter, sparql, topic, area].into_iter().flatten().map(String::len).sum::<usize>(), index)
        };
        let mut filed = HashMap::<u64, BTreeSet<_>>::new();
        analysed().for_each(|(index, analysis)| _ = filed.entry(analysis.anchor()).or_default().insert(place(index)));
        for (index, analysis) in analysed() {
            let buckets = analysis.marks(self.knowledge).into_iter().filter_map(|mark| filed.get(&mark));
            let mut others = buckets.flat_map(|bucket| bucket.iter().take(tries)).filter(|(_, other)| *other != index);
            covered[index] = others.any(|(_, other)| self.covers(&all[*other], &all[index]));
            if covered[index] {
                filed.entry(analysis.anchor()).or_default().remove(&place(index));
            }
        }
        covered
    }
}
