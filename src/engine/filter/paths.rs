//! The fields that a filter reads, stored as a trie of steps.
//!
//! `Car.Make = 'Fiat' AND Car.Year > consumer.Since` reads the event's `Car` with its children `Make` and `Year`, and
//! the consumer's `Since`. Paths with a common prefix share its steps, and the tree refers to a field by the id of its
//! last step. This is plain, immutable data.

use crate::engine::graph::HashedTerm;
use crate::model::Id;

/// Where a path starts: at a party, or at the event's record. The parties are in the order of
/// [`EvalContext::parties`](super::EvalContext::parties).
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum PathRoot {
    Publisher,
    Source,
    Subscriber,
    Consumer,
    Event,
    /// The records that a subscription joins to the event. The first step is the name of a join. Like a party, they are known
    /// only on a route, so they count as one wherever a filter is analysed.
    Joined,
}

impl PathRoot {
    fn is_party(self) -> bool {
        !matches!(self, Self::Event | Self::Joined)
    }

    pub const NAMES: [(&str, Self); 5] = [
        ("publisher", Self::Publisher),
        ("source", Self::Source),
        ("subscriber", Self::Subscriber),
        ("consumer", Self::Consumer),
        ("event", Self::Event),
    ];
}

/// All the fields that a filter reads, and what else its result depends on.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct FieldPaths {
    /// The vocabulary of the event's fields.
    pub(super) vocabulary: Option<Id>,
    /// The RDF class of that vocabulary's records.
    pub(super) class: HashedTerm,
    /// A parent comes before its children.
    pub(super) steps: Box<[Step]>,
    pub(super) uses_taxonomy: bool,
    pub(super) uses_now: bool,
    pub(super) uses_quality: bool,
    pub(super) uses_attributes: bool,
    /// The names of the fuzzy terms that the filter uses, each with its field.
    pub(super) fuzzy_terms: Box<[(StepId, Box<str>)]>,
    /// What was written like one name or one date, and is read as arithmetic.
    pub(super) compounds: Box<[Box<str>]>,
}

/// An index into [`FieldPaths::steps`].
pub(super) type StepId = usize;

/// One name in a path.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Step {
    pub root: PathRoot,
    pub parent: Option<StepId>,
    /// The field's name. A party's first step is `id`, `name`, `location`, or [`PROPERTIES_PREFIX`] followed by a
    /// vocabulary's id.
    pub name: Box<str>,
    /// The [digest](crate::engine::graph::record_terms::name_digest) of `name`.
    pub name_digest: u64,
    /// The RDF predicate, for a field of the event.
    pub predicate: Option<HashedTerm>,
    /// Whether the step has children. If so, it refers to the same element throughout the filter.
    pub is_shared: bool,
    /// Whether the name was written in double quotes, which turns off the check for misspellings.
    pub is_quoted: bool,
}

impl Step {
    /// If the step leads from a party to its properties in a vocabulary, that vocabulary's id.
    pub fn property_vocabulary(&self) -> Option<&str> {
        self.name.strip_prefix(PROPERTIES_PREFIX).filter(|_| self.root.is_party() && self.parent.is_none())
    }
}

/// Marks a step that names a property vocabulary. No id starts with it, so a vocabulary cannot be mistaken for one of
/// the [`BUILT_IN_FIELDS`].
pub(super) const PROPERTIES_PREFIX: char = '#';

/// The fields that every party has, outside any vocabulary.
pub(super) const BUILT_IN_FIELDS: [&str; 3] = ["id", "name", "location"];

impl FieldPaths {
    /// The names of the top-level fields that are read from the event, if the filter has no vocabulary.
    pub fn fields_without_vocabulary(&self) -> impl Iterator<Item = &str> {
        let is_plain =
            |step: &&Step| self.vocabulary.is_none() && step.root == PathRoot::Event && step.parent.is_none();
        self.steps.iter().filter(is_plain).map(|step| &*step.name)
    }

    /// Whether any path starts at this root.
    pub fn mentions(&self, root: PathRoot) -> bool {
        self.steps.iter().any(|step| step.root == root)
    }

    /// Whether any path starts at this field of the event.
    pub fn reads_event_field(&self, name: &str) -> bool {
        self.steps.iter().any(|step| step.root == PathRoot::Event && step.parent.is_none() && *step.name == *name)
    }

    /// The paths of the event's fields that are read, with dots between their names.
    pub fn event_fields(&self) -> Vec<String> {
        let is_leaf = |step: &StepId| self.steps[*step].root == PathRoot::Event && !self.steps[*step].is_shared;
        (0..self.steps.len()).filter(is_leaf).map(|step| self.display_path(step)).collect()
    }

    pub fn mentions_a_party(&self) -> bool {
        self.steps.iter().any(|step| step.root != PathRoot::Event)
    }

    /// Whether the filter calls a taxonomy function, so that its result can change with the knowledge.
    pub fn uses_taxonomy(&self) -> bool {
        self.uses_taxonomy
    }

    pub fn uses_now(&self) -> bool {
        self.uses_now
    }

    pub fn uses_attributes(&self) -> bool {
        self.uses_attributes
    }

    /// The compound, such as `content-type`, that has `name` as one of its parts.
    pub(super) fn compound_with(&self, name: &str) -> Option<&str> {
        self.compounds.iter().map(|it| &**it).find(|compound| compound.split(['-', '/']).any(|part| part == name))
    }

    /// Whether the filter reads attributes, and no field of a record or of a party.
    pub fn reads_only_attributes(&self) -> bool {
        self.uses_attributes && self.vocabulary.is_none() && self.steps.is_empty()
    }

    /// Whether the filter needs an event, and so cannot be decided from the registry alone.
    pub fn needs_event(&self) -> bool {
        self.uses_now
            || self.uses_quality
            || self.uses_attributes
            || self.steps.iter().any(|step| !step.root.is_party())
    }

    /// The property vocabularies that the filter reads.
    pub fn property_vocabularies(&self) -> impl Iterator<Item = Id> {
        self.steps.iter().filter_map(|step| step.property_vocabulary()?.parse().ok())
    }

    /// The RDF properties of the fields that are read, and the class of the records.
    pub fn rdf_terms(&self) -> impl Iterator<Item = &HashedTerm> {
        self.rdf_properties().chain([&self.class])
    }

    /// The RDF properties of the event's fields that are read.
    pub fn rdf_properties(&self) -> impl Iterator<Item = &HashedTerm> {
        self.steps.iter().filter_map(|step| step.predicate.as_ref())
    }

    pub fn names_fuzzy_terms(&self) -> bool {
        !self.fuzzy_terms.is_empty()
    }

    /// Whether the filter can apply to records of this vocabulary: it names that one, or none.
    pub fn applies_to_vocabulary(&self, vocabulary: Option<&Id>) -> bool {
        self.vocabulary.is_none() || self.vocabulary.as_ref() == vocabulary
    }

    pub(super) fn steps_to(&self, step: StepId) -> Vec<StepId> {
        steps_to(&self.steps, step)
    }

    pub(super) fn display_path(&self, step: StepId) -> String {
        display_path(&self.steps, step)
    }
}

/// The steps from the root down to `step`.
fn steps_to(steps: &[Step], step: StepId) -> Vec<StepId> {
    let mut chain: Vec<_> = std::iter::successors(Some(step), |step| steps[*step].parent).collect();
    chain.reverse();
    chain
}

/// The path to a step, as a user could write it.
pub(super) fn display_path(steps: &[Step], step: StepId) -> String {
    let root = steps[step].root;
    let party =
        PathRoot::NAMES.iter().find(|(_, named)| *named == root && root != PathRoot::Event).map(|(name, _)| *name);
    let names = steps_to(steps, step).into_iter().map(|step| match &steps[step] {
        Step { name, parent: None, .. } if party.is_some() => name.trim_start_matches(PROPERTIES_PREFIX),
        step => &step.name,
    });
    crate::model::excerpt(&party.into_iter().chain(names).collect::<Vec<_>>().join("."), 200)
}
