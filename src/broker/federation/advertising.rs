//! What sources say that they publish, and whether an interest could match any of that.

use super::cover::{Candidate, Judge};
use super::interests::without_parties;
use crate::engine::budget;
use crate::engine::filter::{Availability, EvalContext, Filter, ParseContext, Region};
use crate::engine::routing::Snapshot;
use crate::model::{Advertisement, Limits, Marking, PropertyVocabularies};

const STEPS: u64 = 50_000;

/// Those of this gateway's sources and compositions. Only a source with a vocabulary is held to anything.
pub fn own(snapshot: &Snapshot, limits: &Limits) -> Vec<Advertisement> {
    let sources = snapshot.sources.iter().filter(|it| it.spec.mirrors.is_none()).map(|entry| {
        let source = &entry.spec;
        let vocabulary = entry.spec.vocabulary.as_ref();
        let offer = source.offer.as_deref().filter(|_| vocabulary.is_some());
        let (offer, terms) = without_parties(offer, vocabulary, &source.profile, limits);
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

/// The advertisements from beyond one link, each with the region that it offers.
pub struct Offers<'a>(Vec<(&'a Advertisement, Region)>);

/// What a filter leaves of a region of an advertisement's records. `None` if that is not known.
fn narrowed(region: &Region, filter: &Filter, advertisement: &Advertisement, snapshot: &Snapshot) -> Option<Region> {
    // Without the schema, any field may repeat. A taxonomy may differ there.
    let outline = &snapshot.vocabulary(advertisement.vocabulary.as_ref()?)?.outline;
    let situation = EvalContext {
        parties: [Availability::Pending; 4],
        ..EvalContext::new(&snapshot.knowledge, Availability::Pending, None)
    };
    let fits = filter.paths.applies_to_vocabulary(advertisement.vocabulary.as_ref()) && !filter.paths.uses_taxonomy();
    fits.then(|| budget::run(&mut { STEPS }, || filter.narrow(region, &situation, Some(outline))).ok()).flatten()
}

impl<'a> Offers<'a> {
    pub fn new(all: impl Iterator<Item = &'a Advertisement>, snapshot: &Snapshot, limits: &Limits) -> Self {
        let region = |it @ Advertisement { vocabulary, offer, terms, .. }: &Advertisement| {
            let scope =
                ParseContext { vocabulary: vocabulary.as_ref(), names: &PropertyVocabularies::new(), terms, limits };
            narrowed(&Region::everything(), &Filter::parse(offer.as_deref()?, scope).ok()?, it, snapshot)
        };
        Self(all.map(|it| (it, region(it).unwrap_or_else(Region::everything))).collect())
    }

    pub fn may_match(
        &self,
        Candidate { interest, analysis, .. }: &Candidate,
        judge: Judge<'_>,
        snapshot: &Snapshot,
    ) -> bool {
        let filter = analysis.as_ref().and_then(|it| it.filter.as_ref());
        self.0.iter().any(|(advertisement, region)| {
            let Some(offered) = &advertisement.vocabulary else { return true };
            let is_bridged = |wanted| judge.knowledge.is_none_or(|it| it.may_bridge(Some(offered), wanted));
            interest.vocabulary.as_ref().is_none_or(is_bridged)
                && filter
                    .and_then(|filter| narrowed(region, filter, advertisement, snapshot))
                    .is_none_or(|left| !left.is_empty())
        })
    }
}
