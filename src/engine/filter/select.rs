//! A subscription's `select`: the fields and computed values that it delivers in place of the whole record.
//!
//! A selected field keeps its place in the record's structure, so `Car.Make` gives `{"Car": {"Make": "Fiat"}}`. An item
//! with `AS name` goes to the top level under that name. A field is copied from the published JSON if it is there, and
//! is otherwise read back from the event's graph, where rules may have derived it.

use serde_json::Value as Json;

use super::check::Catalogue;
use super::evaluate::{Availability, Element, EvalContext};
use super::graph_reader::{GraphReader, charged_clone, one_or_more};
use super::lower::ParseContext;
use super::paths::{FieldPaths, PathRoot};
use super::tree::{Body, Value, ValueExpression};
use crate::engine::budget;
use crate::engine::formats::records::Record;
use crate::engine::graph::HashedTerm;
use crate::engine::scalar::Scalar;
use crate::engine::schema::Outline;
use crate::model::{Error, Id, Result, excerpt};

/// A compiled `select`. It is immutable; apply it inside [`budget::run`].
pub struct Selection {
    vocabulary: Option<Id>,
    items: Box<[SelectionItem]>,
}

/// One item of a selection: an expression, and the name after its `AS`.
pub(super) struct SelectionItem {
    expression: ValueExpression,
    alias: Option<String>,
}

impl SelectionItem {
    pub fn new(expression: ValueExpression, alias: Option<String>) -> Result<Self> {
        let item = Self { expression, alias };
        if item.alias.is_none() && item.path().is_none() && item.joined_path().is_none() {
            return Err(Error::invalid("what is not a field of the record needs a name; add `AS name`"));
        }
        Ok(item)
    }

    /// If the item is just a field of the record, the name and RDF predicate of each step of its path.
    fn path(&self) -> Option<Vec<(&str, &HashedTerm)>> {
        let Body::Values(_, Value::Field(step)) = &self.expression.body else { return None };
        let paths = &self.expression.paths;
        let steps = paths.steps_to(*step).into_iter().map(|step| &paths.steps[step]);
        steps
            .map(|step| Some((&*step.name, step.predicate.as_ref().filter(|_| step.root == PathRoot::Event)?)))
            .collect()
    }

    /// If the item is just a field of a joined record, the names on its path. The first is that of the join.
    fn joined_path(&self) -> Option<Vec<&str>> {
        let Body::Values(_, Value::Field(step)) = &self.expression.body else { return None };
        let paths = &self.expression.paths;
        let names = paths.steps_to(*step).into_iter().map(|step| &*paths.steps[step].name);
        (paths.steps[*step].root == PathRoot::Joined).then(|| names.collect())
    }

    /// Adds what was found along the item's path to the record that is delivered.
    fn deliver(&self, found: Option<Json>, names: &[&str], selected: &mut Json) {
        match (found, &self.alias) {
            (Some(found), Some(alias)) => merge(selected, Json::from_iter([(alias.as_str(), innermost(found, names))])),
            (Some(found), None) => merge(selected, found),
            (None, _) => {}
        }
    }

    fn name(&self) -> &str {
        self.alias.as_deref().unwrap_or_else(|| &self.expression.paths.steps[0].name)
    }
}

impl Selection {
    pub(super) fn new(items: Vec<SelectionItem>, context: ParseContext<'_>) -> Result<Self> {
        let mut names = hashbrown::HashMap::new();
        for item in &items {
            if names.insert(item.name(), item.alias.is_some()).is_some_and(|is_alias| is_alias || item.alias.is_some())
            {
                return Err(Error::invalid(format!("two items have the name `{}`", excerpt(item.name(), 60))));
            }
        }
        drop(names);
        Ok(Self { vocabulary: context.vocabulary.cloned(), items: items.into() })
    }

    pub fn paths(&self) -> impl Iterator<Item = &FieldPaths> {
        self.items.iter().map(|item| &item.expression.paths)
    }

    /// Whether the record that it builds may have a field of this name at its top.
    pub fn has_field(&self, name: &str) -> bool {
        self.items.iter().any(|item| item.name() == name)
    }

    pub fn check(&self, catalogue: &dyn Catalogue) -> Result<Vec<String>> {
        Ok(self.items.iter().map(|item| item.expression.check(catalogue, None)).collect::<Result<Vec<_>>>()?.concat())
    }

    /// Builds the record to deliver.
    ///
    /// `published` is the record as it was published, if its names are those of the selection's vocabulary. It is
    /// preferred to the graph, which loses the order of values and their duplicates. `outline` describes that
    /// vocabulary's schema.
    pub fn apply(&self, context: &EvalContext<'_>, published: Option<&Json>, outline: Option<&Outline>) -> Record {
        let mut selected = Json::Object(Record::new());
        for item in &self.items {
            if let Some(names) = item.joined_path() {
                let found = context.joined.known().and_then(|joined| projected(&joined.json, &names));
                item.deliver(found, &names, &mut selected);
                continue;
            }
            let Some(path) = item.path() else {
                let values = item.expression.values(context).iter().map(Scalar::to_json).collect();
                merge(&mut selected, Json::from_iter(one_or_more(values, false).map(|value| (item.name(), value))));
                continue;
            };
            let names: Vec<_> = path.iter().map(|(name, _)| *name).collect();
            let found = published.and_then(|record| projected(record, &names)).or_else(|| {
                let Availability::Known(Element::Term(record)) =
                    *context.on_graph().records(&item.expression.paths).first()?
                else {
                    return None;
                };
                let reader = GraphReader { view: context.view(), vocabulary: self.vocabulary.as_ref(), outline };
                reader.read_path(record, &path, outline.and_then(|outline| outline.root().fields.get(names[0])))
            });
            item.deliver(found, &names, &mut selected);
        }
        selected.as_object_mut().map(std::mem::take).unwrap_or_default()
    }
}

/// A copy of the value with only what lies on the path. An array element that lacks the path stays as an empty object,
/// so that the arrays of several items line up when they are merged.
fn projected(value: &Json, path: &[&str]) -> Option<Json> {
    budget::charge(1);
    match (value, path) {
        (Json::Null, _) => None,
        (_, []) => Some(charged_clone(value)),
        (Json::Array(items), _) => {
            let items: Vec<_> = items.iter().map(|item| projected(item, path)).collect();
            items
                .iter()
                .any(Option::is_some)
                .then(|| items.into_iter().map(|item| item.unwrap_or_else(|| Record::new().into())).collect())
        }
        (_, [name, rest @ ..]) => Some(Json::from_iter([(*name, projected(value.get(name)?, rest)?)])),
    }
}

/// The value at the end of a projection's path. It is a list if the path goes through an array.
fn innermost(mut value: Json, path: &[&str]) -> Json {
    match (&mut value, path) {
        (_, []) => value,
        (Json::Array(items), _) => {
            let found = items.drain(..).map(|item| innermost(item, path)).filter(|item| !item.is_null());
            found.flat_map(|item| if let Json::Array(items) = item { items } else { vec![item] }).collect()
        }
        (_, [name, rest @ ..]) => value.get_mut(name).map_or(Json::Null, |inner| innermost(inner.take(), rest)),
    }
}

/// Merges objects by key and arrays by position. Where both have a value, the first stays.
pub(super) fn merge(into: &mut Json, more: Json) {
    match (into, more) {
        (Json::Object(fields), Json::Object(more)) => {
            more.into_iter().for_each(|(name, value)| merge(fields.entry(name).or_insert(Json::Null), value))
        }
        (Json::Array(items), Json::Array(more)) => {
            items.iter_mut().zip(more).for_each(|(item, more)| merge(item, more))
        }
        (empty @ Json::Null, more) => *empty = more,
        _ => {}
    }
}
