//! A subscription's filter, query, topic and other conditions, compiled.

use std::collections::BTreeSet;
use std::ops::Deref;
use std::sync::{Arc, LazyLock};

use arcstr::ArcStr;

use super::join::{CompiledJoin, MAX_JOINS, WithJoins};
use super::member::MemberDetails;
use super::output::{Shaping, output_field};
use super::producer_filter::ProducerFilter;
use super::reference::{EntryReference, ReferenceRule};
use super::registry_view::RegistryView;
use crate::engine::filter::{
    CatalogueWithDefault, EvalContext, FieldPaths, Filter, Output, ParseContext, PathRoot, SubscriptionFilter,
};
use crate::engine::graph::record_terms;
use crate::engine::matching::CompiledQuery;
use crate::engine::patterns::{AlertPlan, PatternNfa};
use crate::engine::scalar::Place;
use crate::engine::xpath::XPath;
use crate::model::{Error, Event, Id, Kind, Limits, Result, Subscription, Topics, VocabularyKind, excerpt};

/// The compiled conditions of a subscription. It dereferences to the [`OptionalParts`].
pub struct SubscriptionPlan {
    /// What the index holds for the subscription: its SPARQL query or, if it has none, a query that finds the events
    /// which may pass its filter.
    pub query: Option<Arc<CompiledQuery>>,
    /// Present if the subscription wants only records, or [goes by attributes](Self::goes_by_attributes). Without a filter text, it passes every record.
    pub filter: Option<Box<Filter>>,
    pub topics: Option<Box<Topics>>,
    optional: Option<Box<OptionalParts>>,
}

/// The parts that most subscriptions do not have. They are boxed together to keep a plain subscription small.
#[derive(Default)]
pub struct OptionalParts {
    pub output: Option<Box<Output>>,
    pub alert: Option<Arc<AlertPlan>>,
    /// For an alert that needs the records which fail its filter, a query that finds those of the partitions where the
    /// filter can hold at all. `None` if that may be any partition.
    pub partition_query: Option<Arc<CompiledQuery>>,
    pub area: Option<Box<Place>>,
    pub xpath: Option<Box<XPath>>,
    pub producer: Option<Box<ProducerFilter>>,
    pub pattern: Option<Arc<PatternNfa>>,
    pub joins: Vec<CompiledJoin>,
    /// The name of the vocabulary in the filter's own text, for the notations that have one.
    pub named_vocabulary: Option<ArcStr>,
}

impl Deref for SubscriptionPlan {
    type Target = OptionalParts;

    fn deref(&self) -> &OptionalParts {
        static NONE: LazyLock<OptionalParts> = LazyLock::new(OptionalParts::default);
        self.optional.as_deref().unwrap_or_else(|| &NONE)
    }
}

impl SubscriptionPlan {
    /// Whether it takes any event whose attributes pass its filter, whether or not that is a record.
    pub fn goes_by_attributes(&self) -> bool {
        self.filter.as_ref().is_some_and(|filter| filter.paths.reads_only_attributes())
            && self.output.is_none()
            && self.pattern.is_none()
    }

    /// Whether its records go to a stream processor, which makes its notifications.
    pub fn is_processed(&self) -> bool {
        self.pattern.is_some() || self.alert.is_some()
    }

    /// Whether it reads the past versions of keyed records, and not only which are current.
    pub fn reads_versions(&self) -> bool {
        self.pattern.is_some() || self.alert.as_ref().is_some_and(|alert| alert.window.is_some())
    }

    /// Whether a keyed record that is published again unchanged counts for it.
    pub fn reads_repeats(&self) -> bool {
        self.pattern.is_some() || self.alert.as_ref().is_some_and(|alert| alert.reads_repeats())
    }

    /// Whether it needs the records that fail its conditions too, so that nobody on their way may leave those out.
    pub fn needs_failing_records(&self) -> bool {
        self.alert.as_ref().is_some_and(|alert| alert.follows_unkeyed_records())
    }

    /// The conditions whose result on a keyed record may change with time alone.
    pub fn clock_conditions(&self) -> impl Iterator<Item = &Filter> {
        let all = self.filter.as_deref().into_iter().chain(self.alert.iter().flat_map(|alert| &alert.clear));
        all.filter(|filter| filter.paths.uses_now() && !self.reads_versions())
    }

    /// What its output and its alert read, and so what its notifications may show.
    pub fn shaping_paths(&self) -> impl Iterator<Item = &FieldPaths> {
        self.output.iter().flat_map(|output| output.paths()).chain(self.alert.iter().flat_map(|alert| alert.paths()))
    }

    /// Whether its filter applies to this event even if that is no record.
    pub fn needs_no_record_in(&self, event: &Event) -> bool {
        self.goes_by_attributes() && !event.attributes.is_empty()
    }

    /// Whether the event passes the filter, if there is one.
    pub fn passes_filter(&self, event: &Event, context: &EvalContext<'_>) -> bool {
        self.filter.as_ref().is_none_or(|filter| match self.needs_no_record_in(event) {
            true => filter.allows(context),
            false => filter.matches(context),
        })
    }
}

/// Finds a field that a SPARQL query names, and that its vocabulary has in `before` but not in `after`. A field that is
/// named without a vocabulary is taken to belong to `default_vocabulary`.
pub(super) fn field_removed_from_query(
    text: &str,
    default_vocabulary: Option<&Id>,
    before: &dyn RegistryView,
    after: &dyn RegistryView,
) -> Option<String> {
    // Serialized again, the query has every IRI in full, so that a text search finds it.
    let query = crate::engine::sparql::parse(text, &Limits::DEFAULT.for_stored_data()).ok()?.to_string();
    let lost = |id: &Id, namespace: Option<&Id>| {
        let old = before.vocabulary(id)?.outline.paths();
        let new = after.vocabulary(id)?.outline.paths();
        let name = |path: &String| path.rsplit('.').next().unwrap_or_default().to_owned();
        let kept: BTreeSet<_> = new.keys().map(name).collect();
        let is_named = |name: &String| query.contains(&record_terms::field(namespace, name).term().to_string());
        old.keys().map(name).find(|name| !kept.contains(name) && is_named(name))
    };
    record_terms::vocabularies_in(text).find_map(|id| lost(&id, Some(&id))).or_else(|| lost(default_vocabulary?, None))
}

impl MemberDetails for Subscription {
    const KIND: Kind = Kind::Subscription;
    type Plan = SubscriptionPlan;

    fn plan(&self, context: ParseContext<'_>) -> Result<SubscriptionPlan> {
        let extras = self.extras();
        if extras.join.len() > MAX_JOINS {
            return Err(Error::over_limit(format!("a subscription may have {MAX_JOINS} of them")).in_field("join"));
        }
        let join_names: Vec<_> = extras.join.keys().map(String::as_str).collect();
        let with_joins = ParseContext { joins: &join_names, ..context };
        let joins = extras.join.iter().map(|(name, join)| {
            CompiledJoin::compile(name, join, with_joins)
                .map_err(|error| error.in_field(&format!("join.{}", excerpt(name, 60))))
        });
        let joins = joins.collect::<Result<_>>()?;
        let parsed_filter = self
            .filter
            .as_deref()
            .map(|text| SubscriptionFilter::parse(text, with_joins))
            .transpose()
            .map_err(|error| error.in_field("filter"))?;
        let mut filter = None;
        let mut filter_selection = None;
        let mut named_vocabulary = None;
        if let Some(parsed) = parsed_filter {
            filter = Some(parsed.filter);
            filter_selection = parsed.selection;
            named_vocabulary = parsed.vocabulary;
        }
        let sparql = self.sparql.as_deref().map(|text| CompiledQuery::compile(text, context.limits));
        let sparql = sparql.transpose().map_err(|error| error.in_field("sparql"))?;
        let has_query_results = sparql.as_ref().is_some_and(CompiledQuery::produces_data);
        let Shaping { output, alert } = Shaping::compile(extras, filter_selection, has_query_results, with_joins)?;
        let pattern =
            extras.pattern.as_ref().map(|pattern| PatternNfa::compile(pattern, context).map(Arc::new)).transpose()?;
        let reads_fields = alert.iter().flat_map(|alert| alert.paths()).any(|paths| paths.mentions(PathRoot::Event));
        let needs_record = self.vocabulary.is_some() || output.is_some() || pattern.is_some() || reads_fields;
        let filter = filter.or_else(|| needs_record.then(|| Filter::always(context)));
        let compiled_query = sparql.or_else(|| filter.as_ref().map(CompiledQuery::from_filter));
        let partition_query = alert.as_ref().zip(filter.as_ref()).and_then(|(alert, filter)| {
            let probes = filter.probes_of_fields(&Vec::from_iter(alert.by.iter().filter_map(|it| it.as_event_field())));
            probes.iter().all(|probe| !probe.tests.is_empty()).then(|| CompiledQuery::from_probes(probes).into())
        });
        let area = extras
            .area
            .as_ref()
            .map(|area| Place::of_json(&area.value()))
            .transpose()
            .map_err(|error| error.in_field("area"))?;
        let topics =
            self.topic.as_deref().map(str::parse).transpose().map_err(|error: Error| error.in_field("topic"))?;
        let xpath =
            extras.xpath.as_deref().map(|text| XPath::compile(text, &extras.namespaces, context.limits).map(Box::new));
        let producer = extras
            .producer
            .as_ref()
            .map(|query| ProducerFilter::compile(query, &extras.namespaces, context.limits).map(Box::new));
        let optional = OptionalParts {
            output: output.map(Box::new),
            alert,
            partition_query,
            area: area.map(Box::new),
            pattern,
            joins,
            xpath: xpath.transpose().map_err(|error| error.in_field("xpath"))?,
            producer: producer.transpose().map_err(|error| error.in_field("producer"))?,
            named_vocabulary: named_vocabulary.map(ArcStr::from),
        };
        let has_optional_parts =
            self.extras.is_some() || optional.output.is_some() || optional.named_vocabulary.is_some();
        Ok(SubscriptionPlan {
            query: compiled_query.map(Arc::new),
            filter: filter.map(Box::new),
            topics: topics.map(Box::new),
            optional: has_optional_parts.then(|| optional.into()),
        })
    }

    fn vocabulary(&self) -> Option<&Id> {
        self.vocabulary.as_ref()
    }

    fn default_vocabulary<'a>(&self, registry: &'a dyn RegistryView) -> Option<&'a Id> {
        let of_sources = self.sources.iter().flatten().map(|id| registry.source_vocabulary(id));
        of_sources.reduce(|one, other| one.filter(|_| one == other)).flatten()
    }

    fn joined_sources(&self) -> BTreeSet<Id> {
        self.extras().join.values().map(|join| join.source.clone()).collect()
    }

    fn vocabularies_in_query(&self) -> BTreeSet<Id> {
        self.sparql
            .iter()
            .flat_map(|text| record_terms::vocabularies_in(text))
            .chain(self.extras().deliver_as.clone())
            .collect()
    }

    fn find_removed_field(
        &self,
        _: &SubscriptionPlan,
        before: &dyn RegistryView,
        after: &dyn RegistryView,
    ) -> Option<String> {
        field_removed_from_query(
            self.sparql.as_ref()?,
            self.vocabulary.as_ref().or(self.default_vocabulary(before)),
            before,
            after,
        )
    }

    fn references(&self) -> Vec<EntryReference> {
        EntryReference::each("consumers", Kind::Consumer, ReferenceRule::SameOwnerOrShared, self.consumers.named())
            .chain(EntryReference::each("sources", Kind::Source, ReferenceRule::Exists, self.sources.iter().flatten()))
            .chain(EntryReference::each("join", Kind::Source, ReferenceRule::Exists, &self.joined_sources()))
            .chain(EntryReference::each(
                "deliver_as",
                Kind::Vocabulary,
                ReferenceRule::Exists,
                &self.extras().deliver_as,
            ))
            .chain(EntryReference::each("subscriber", Kind::Subscriber, ReferenceRule::SameOwner, &self.subscriber))
            .collect()
    }

    fn paths(plan: &SubscriptionPlan) -> Vec<&FieldPaths> {
        plan.filter
            .iter()
            .map(|filter| &*filter.paths)
            .chain(plan.shaping_paths())
            .chain(plan.pattern.iter().flat_map(|pattern| pattern.definition.paths()))
            .chain(plan.joins.iter().flat_map(|join| &join.key).map(|part| &part.paths))
            .collect()
    }

    fn validate(&self, plan: &SubscriptionPlan, registry: &dyn RegistryView) -> Result<Vec<String>> {
        let mut warnings =
            plan.query.iter().flat_map(|compiled_query| compiled_query.warnings()).cloned().collect::<Vec<_>>();
        let with_joins = WithJoins(registry, &plan.joins);
        let catalogue = CatalogueWithDefault(&with_joins, self.default_vocabulary(registry));
        for join in &plan.joins {
            let checked = join.validate(registry, &catalogue);
            warnings.extend(checked.map_err(|error| error.in_field(&format!("join.{}", join.name)))?);
        }
        if let Some(filter) = &plan.filter {
            warnings.extend(filter.check(&catalogue).map_err(|error| error.in_field("filter"))?);
        }
        let extras = self.extras();
        if let Some(output) = &plan.output {
            warnings.extend(output.check(&catalogue).map_err(|error| error.in_field(output_field(extras)))?);
        }
        if let Some(id) = extras.deliver_as.as_ref().filter(|id| registry.is_visible(Kind::Vocabulary, id)) {
            registry.vocabulary_of_kind(id, VocabularyKind::Data).map_err(|error| error.in_field("deliver_as"))?;
        }
        if let Some(alert) = &plan.alert {
            warnings.extend(alert.check(&catalogue, |path| registry.is_key_field(self.sources.as_deref(), path))?);
        }
        let has_no_key =
            self.sources.as_ref().is_some_and(|ids| ids.iter().all(|id| registry.key_length(id) == Some(0)));
        if !extras.changes.is_empty()
            && has_no_key
            && !plan.alert.as_ref().is_some_and(|it| it.follows_unkeyed_records())
        {
            let problem = "its sources have no `key`, so nothing is added, changed or removed; give `by` or `for`";
            return Err(Error::invalid(problem).in_field("changes"));
        }
        if let Some(pattern) = &plan.pattern {
            warnings.extend(pattern.definition.check(&catalogue).map_err(|error| error.in_field("pattern"))?);
        }
        if let Some((named, used)) = plan.named_vocabulary.as_ref().zip(self.vocabulary.as_ref())
            && !named.starts_with(used.as_str())
        {
            warnings.push(format!("the filter names `{}`, and is read by the vocabulary `{used}`", excerpt(named, 80)));
        }
        Ok(warnings)
    }
}
