//! What a subscription wants, compiled.

use std::collections::BTreeSet;
use std::ops::Deref;
use std::sync::{Arc, LazyLock};

use arcstr::ArcStr;

use super::producer::ProducerTest;
use super::{
    EntryContent, EntryReference, EntryTable, Member, MemberDetails, ReferenceRule, Snapshot, VisibleRegistry,
};
use crate::engine::filter::{
    Catalogue, CatalogueWithDefault, FieldPaths, Filter, ParseContext, Selection, SubscriptionFilter,
};
use crate::engine::graph::record_terms;
use crate::engine::matching::CompiledQuery;
use crate::engine::patterns::PatternNfa;
use crate::engine::scalar::Place;
use crate::engine::xpath::XPath;
use crate::model::{Error, Id, Kind, Limits, Result, Subscription, Topics, excerpt};

pub struct Wants {
    /// Finds the events that its query matches or, if it has none, that may pass its filter.
    pub selector: Option<Arc<CompiledQuery>>,
    /// If it wants only records.
    pub filter: Option<Box<Filter>>,
    pub topics: Option<Box<Topics>>,
    rare: Option<Box<Rare>>,
}

/// What most subscriptions do without.
#[derive(Default)]
pub struct Rare {
    pub selection: Option<Box<Selection>>,
    pub area: Option<Box<Place>>,
    pub xpath: Option<Box<XPath>>,
    pub producer: Option<Box<ProducerTest>>,
    pub pattern: Option<Arc<PatternNfa>>,
    /// As the filter's own text names it.
    pub named_vocabulary: Option<ArcStr>,
}

impl Deref for Wants {
    type Target = Rare;

    fn deref(&self) -> &Rare {
        static NONE: LazyLock<Rare> = LazyLock::new(Rare::default);
        self.rare.as_deref().unwrap_or_else(|| &NONE)
    }
}

/// A field that a query names, and that its vocabulary names `before` and no longer does `after`. Plain field names are
/// taken for those of the vocabulary `assumed`.
pub(super) fn field_lost_to_query(
    text: &str,
    assumed: Option<&Id>,
    before: &VisibleRegistry<'_>,
    after: &VisibleRegistry<'_>,
) -> Option<String> {
    // Written out, a query has every IRI in full.
    let query = crate::engine::sparql::parse(text, &Limits::DEFAULT.for_stored_data()).ok()?.to_string();
    let lost = |id: &Id, namespace: Option<&Id>| {
        let old = before.vocabulary(id)?.outline.paths();
        let new = after.vocabulary(id)?.outline.paths();
        let name = |path: &String| path.rsplit('.').next().unwrap_or_default().to_owned();
        let kept: BTreeSet<_> = new.keys().map(name).collect();
        let is_named = |name: &String| query.contains(&record_terms::field(namespace, name).term().to_string());
        old.keys().map(name).find(|name| !kept.contains(name) && is_named(name))
    };
    record_terms::vocabularies_in(text).find_map(|id| lost(&id, Some(&id))).or_else(|| lost(assumed?, None))
}

impl MemberDetails for Subscription {
    const KIND: Kind = Kind::Subscription;
    type Plan = Wants;

    fn table(snapshot: &Snapshot) -> &EntryTable<Member<Self>> {
        &snapshot.subscriptions.table
    }

    fn into_content(member: Member<Self>) -> EntryContent {
        EntryContent::Subscription(member)
    }

    fn plan(&self, scope: ParseContext<'_>) -> Result<Wants> {
        let extras = self.extras();
        let wish = self
            .filter
            .as_deref()
            .map(|text| SubscriptionFilter::parse(text, scope))
            .transpose()
            .map_err(|error| error.in_field("filter"))?;
        let (filter, shown, named_vocabulary) =
            wish.map_or((None, None, None), |wish| (Some(wish.filter), wish.selection, wish.vocabulary));
        let selection = match (&extras.select, shown) {
            (Some(_), Some(_)) => return Err(Error::invalid("`select`: the filter says what to deliver already")),
            (Some(items), None) => Some(Selection::parse(items, scope).map_err(|error| error.in_field("select"))?),
            (None, shown) => shown,
        };
        let pattern =
            extras.pattern.as_ref().map(|pattern| PatternNfa::compile(pattern, scope).map(Arc::new)).transpose()?;
        let filter = filter.or_else(|| {
            (self.vocabulary.is_some() || selection.is_some() || pattern.is_some()).then(|| Filter::always(scope))
        });
        let selector = match &self.sparql {
            Some(text) => Some(CompiledQuery::compile(text, scope.limits).map_err(|error| error.in_field("sparql"))?),
            None => filter.as_ref().map(CompiledQuery::from_filter),
        };
        if selection.is_some() && selector.as_ref().is_some_and(CompiledQuery::produces_data) {
            return Err(Error::invalid("`select`: the query says what to deliver already; make it an ASK"));
        }
        if pattern.is_some() && (selection.is_some() || selector.as_ref().is_some_and(CompiledQuery::produces_data)) {
            return Err(Error::invalid(
                "`pattern`: its MEASURES say what to deliver, so it goes with no `select`, SELECT or CONSTRUCT",
            ));
        }
        let area = extras
            .area
            .as_ref()
            .map(|area| Place::of_json(&area.value()))
            .transpose()
            .map_err(|error| error.in_field("area"))?;
        let topics =
            self.topic.as_deref().map(str::parse).transpose().map_err(|error: Error| error.in_field("topic"))?;
        let xpath =
            extras.xpath.as_deref().map(|text| XPath::compile(text, &extras.namespaces, scope.limits).map(Box::new));
        let producer = extras
            .producer
            .as_ref()
            .map(|query| ProducerTest::compile(query, &extras.namespaces, scope.limits).map(Box::new));
        let rare = Rare {
            selection: selection.map(Box::new),
            area: area.map(Box::new),
            pattern,
            xpath: xpath.transpose().map_err(|error| error.in_field("xpath"))?,
            producer: producer.transpose().map_err(|error| error.in_field("producer"))?,
            named_vocabulary: named_vocabulary.map(ArcStr::from),
        };
        let has_rare = self.extras.is_some() || rare.selection.is_some() || rare.named_vocabulary.is_some();
        Ok(Wants {
            selector: selector.map(Arc::new),
            filter: filter.map(Box::new),
            topics: topics.map(Box::new),
            rare: has_rare.then(|| rare.into()),
        })
    }

    fn vocabulary(&self) -> Option<&Id> {
        self.vocabulary.as_ref()
    }

    fn assumed<'a>(&self, seen: &VisibleRegistry<'a>) -> Option<&'a Id> {
        let of_sources = self.sources.iter().flatten().map(|id| {
            let source = seen.snapshot.sources.get(id).filter(|_| seen.is_visible(Kind::Source, id))?;
            source.spec.vocabulary.as_ref().filter(|id| seen.is_visible(Kind::Vocabulary, id))
        });
        of_sources.reduce(|one, other| one.filter(|_| one == other)).flatten()
    }

    fn vocabularies_in_query(&self) -> BTreeSet<Id> {
        self.sparql.iter().flat_map(|text| record_terms::vocabularies_in(text)).collect()
    }

    fn find_removed_field(
        &self,
        _: &Wants,
        before: &VisibleRegistry<'_>,
        after: &VisibleRegistry<'_>,
    ) -> Option<String> {
        field_lost_to_query(self.sparql.as_ref()?, self.vocabulary.as_ref().or(self.assumed(before)), before, after)
    }

    fn references(&self) -> Vec<EntryReference> {
        EntryReference::each("consumers", Kind::Consumer, ReferenceRule::SameOwnerOrShared, self.consumers.named())
            .chain(EntryReference::each("sources", Kind::Source, ReferenceRule::Exists, self.sources.iter().flatten()))
            .chain(EntryReference::each("subscriber", Kind::Subscriber, ReferenceRule::SameOwner, &self.subscriber))
            .collect()
    }

    fn paths(wants: &Wants) -> Vec<&FieldPaths> {
        wants
            .filter
            .iter()
            .map(|filter| &*filter.paths)
            .chain(wants.selection.iter().flat_map(|selection| selection.paths()))
            .chain(wants.pattern.iter().flat_map(|pattern| pattern.definition.paths()))
            .collect()
    }

    fn validate(&self, wants: &Wants, seen: &VisibleRegistry<'_>) -> Result<Vec<String>> {
        let mut warnings = wants.selector.iter().flat_map(|selector| selector.warnings()).cloned().collect::<Vec<_>>();
        let catalogue = CatalogueWithDefault(seen, self.assumed(seen));
        if let Some(filter) = &wants.filter {
            warnings.extend(filter.check(&catalogue).map_err(|error| error.in_field("filter"))?);
        }
        if let Some(selection) = &wants.selection {
            let field = if self.extras().select.is_some() { "select" } else { "filter" };
            warnings.extend(selection.check(&catalogue).map_err(|error| error.in_field(field))?);
        }
        if let Some(pattern) = &wants.pattern {
            warnings.extend(pattern.definition.check(&catalogue).map_err(|error| error.in_field("pattern"))?);
        }
        if let Some((named, used)) = wants.named_vocabulary.as_ref().zip(self.vocabulary.as_ref())
            && !named.starts_with(used.as_str())
        {
            warnings.push(format!("the filter names `{}`, and is read by the vocabulary `{used}`", excerpt(named, 80)));
        }
        Ok(warnings)
    }
}
