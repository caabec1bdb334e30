//! Advertisements say what the sources at a gateway may publish, so that interests go only where they could match.
//!
//! An advertisement has a source's vocabulary, and its `offer`, which is a filter that all its records pass. An
//! interest is left out only if it provably matches no advertisement from beyond the link.

use super::covering::{Candidate, CoverChecker};
use super::interests::{AnonymousFilter, anonymous_filter};
use crate::engine::budget;
use crate::engine::filter::{Availability, EvalContext, Filter, ParseContext, Region};
use crate::engine::routing::Snapshot;
use crate::model::{Advertisement, Limits, Marking};

/// The budget of applying one filter to one region.
const MAX_STEPS: u64 = 50_000;

/// The advertisements of this gateway's sources, and of its administrators' compositions.
///
/// A composition, or a source without a vocabulary, advertises that it may publish anything.
pub fn own_advertisements(snapshot: &Snapshot, limits: &Limits) -> Vec<Advertisement> {
    let sources = snapshot.sources.iter().filter(|it| it.spec.mirrors.is_none()).map(|entry| {
        let source = &entry.spec;
        let vocabulary = entry.spec.vocabulary.as_ref();
        let offer = source.offer.as_deref().filter(|_| vocabulary.is_some());
        let AnonymousFilter { text: offer, terms } = anonymous_filter(offer, vocabulary, &[], &source.profile, limits);
        let label =
            snapshot.join_labels(&snapshot.source_event_label(entry), &snapshot.member_label(&entry.meta, source));
        Advertisement { vocabulary: vocabulary.cloned(), offer, terms, label: Marking::clone(&label) }
    });
    let compositions = snapshot.compositions.table.iter().filter(|it| snapshot.access.is_owned_by_admin(&it.meta));
    sources
        .chain(compositions.map(|it| Advertisement {
            label: Marking::clone(&snapshot.composition_label(it)),
            ..Advertisement::default()
        }))
        .collect()
}

/// The advertisements from beyond one link, each with the region of records that its `offer` allows.
pub struct Offers<'a>(Vec<(&'a Advertisement, Region)>);

/// The part of a region of an advertisement's records that passes a filter, or `None` if that cannot be told.
fn narrowed(region: &Region, filter: &Filter, advertisement: &Advertisement, snapshot: &Snapshot) -> Option<Region> {
    // This needs the schema, as without it any field may repeat. It cannot use the taxonomy, which may differ at the
    // peer.
    let outline = &snapshot.vocabulary(advertisement.vocabulary.as_ref()?)?.outline;
    let context = EvalContext {
        parties: [Availability::Pending; 4],
        ..EvalContext::new(snapshot.knowledge.common(), Availability::Pending, None)
    };
    let fits = filter.paths.applies_to_vocabulary(advertisement.vocabulary.as_ref()) && !filter.paths.uses_taxonomy();
    fits.then(|| budget::run(&mut { MAX_STEPS }, || filter.narrow(region, &context, Some(outline))).ok()).flatten()
}

impl<'a> Offers<'a> {
    pub fn new(all: impl Iterator<Item = &'a Advertisement>, snapshot: &Snapshot, limits: &Limits) -> Self {
        let region = |it @ Advertisement { vocabulary, offer, terms, .. }: &Advertisement| {
            let context = ParseContext { vocabulary: vocabulary.as_ref(), terms, ..ParseContext::plain(limits) };
            narrowed(&Region::everything(), &Filter::parse(offer.as_deref()?, context).ok()?, it, snapshot)
        };
        Self(all.map(|it| (it, region(it).unwrap_or_else(Region::everything))).collect())
    }

    /// Whether an advertised source could publish an event that the candidate matches. In doubt, it could.
    pub fn may_match(
        &self,
        Candidate { interest, compiled, .. }: &Candidate,
        checker: CoverChecker<'_>,
        snapshot: &Snapshot,
    ) -> bool {
        let filter = compiled.as_ref().and_then(|it| it.filter.as_ref());
        self.0.iter().any(|(advertisement, region)| {
            let Some(offered) = &advertisement.vocabulary else { return true };
            let is_bridged = |wanted| checker.knowledge.is_none_or(|it| it.may_bridge(Some(offered), wanted));
            interest.vocabulary.as_ref().is_none_or(is_bridged)
                && filter
                    .and_then(|filter| narrowed(region, filter, advertisement, snapshot))
                    .is_none_or(|left| !left.is_empty())
        })
    }
}
