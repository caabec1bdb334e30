//! A data source's field paths and `derive` expressions, compiled.

use super::member::{Member, MemberDetails};
use super::reference::{EntryReference, ReferenceRule};
use super::registry_view::RegistryView;
use super::release::ReleasePlan;
use crate::engine::filter::{Catalogue, FieldPaths, Filter, ParseContext, PathRoot, ValueExpression, parse_field_path};
use crate::engine::scalar::{Scalar, Type};
use crate::engine::schema::{Openness, Outline};
use crate::model::{Aspect, Choices, Error, Id, KeyFields, Kind, Marking, Result, Source, suggestion, words_of};

const MAX_KEY_FIELDS: usize = 16;

/// A parameter of an event that a source can compute from the record, with an expression under `derive`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DerivedParameter {
    Time,
    Area,
    Lifetime,
    Priority,
    Topic,
    Quality(Aspect),
    Classification,
    ReleasableTo,
    Compartments,
    Roles,
}

impl DerivedParameter {
    /// The name of the source's field that holds the expression, for error messages.
    pub fn field(self) -> &'static str {
        match self {
            Self::Time => "derive.time",
            Self::Area => "derive.area",
            Self::Lifetime => "derive.lifetime",
            Self::Priority => "derive.priority",
            Self::Topic => "derive.topic",
            Self::Quality(aspect) => {
                ["derive.precision", "derive.accuracy", "derive.importance", "derive.trust"][aspect as usize]
            }
            Self::Classification => "derive.classification",
            Self::ReleasableTo => "derive.releasable_to",
            Self::Compartments => "derive.compartments",
            Self::Roles => "derive.roles",
        }
    }

    /// Whether the parameter goes into the event's label.
    pub fn is_label_part(self) -> bool {
        matches!(self, Self::Classification | Self::ReleasableTo | Self::Compartments | Self::Roles)
    }

    /// Turns the computed values of a label part into markings. Any other parameter gives none.
    pub fn markings(self, values: &[Scalar]) -> Vec<Marking> {
        let words = || values.iter().flat_map(|value| words_of(&value.to_string())).collect();
        let level = |level: &Scalar| Marking { classification: Some(level.to_string()), ..Marking::default() };
        match self {
            Self::Classification => values.iter().map(level).collect(),
            Self::ReleasableTo => vec![Marking { releasable_to: Choices::one_of(words()), ..Marking::default() }],
            Self::Compartments => vec![Marking { compartments: words(), ..Marking::default() }],
            Self::Roles => vec![Marking { roles: Choices::one_of(words()), ..Marking::default() }],
            _ => Vec::new(),
        }
    }

    fn compile(self, text: &str, context: ParseContext<'_>) -> Result<Vec<ValueExpression>> {
        let expressions = ValueExpression::parse_list(text, context)?;
        for ValueExpression { paths, .. } in &expressions {
            if paths.mentions(PathRoot::Subscriber) || paths.mentions(PathRoot::Consumer) {
                return Err(Error::invalid("it is the same for every subscriber and consumer, so it cannot read them"));
            }
            // If a label's expression could read a party, an administrator could lower the label by changing that
            // party.
            if self.is_label_part() && paths.mentions_a_party() {
                return Err(Error::invalid(
                    "it reads only the record; what holds of all events goes in the source's `label`",
                ));
            }
        }
        Ok(expressions)
    }

    /// Checks that the expression has the type that the parameter needs, and returns its warnings.
    fn check(self, expression: &ValueExpression, catalogue: &dyn Catalogue) -> Result<Vec<String>> {
        let check = |kind| expression.check(catalogue, Some(kind));
        match self {
            Self::Time => check(Type::Time),
            Self::Area => check(Type::Place),
            Self::Lifetime => check(Type::Time).or_else(|_| check(Type::Duration)),
            Self::Priority | Self::Quality(_) => check(Type::Number),
            Self::Topic | Self::Classification | Self::ReleasableTo | Self::Compartments | Self::Roles => {
                check(Type::Text)
            }
        }
    }
}

/// How a source's records are read. A path is the list of the field names that lead to a value.
pub struct SourcePlan {
    /// The path of each field of the key.
    pub key: Option<Vec<Vec<String>>>,
    /// The path to the records within a published document.
    pub records: Option<Vec<String>>,
    /// The path to the keys of the records that a record replaces.
    pub replaces: Option<Vec<String>>,
    /// The expressions of one parameter are adjacent. `time` comes before `lifetime`, which counts from it.
    pub derive: Vec<(DerivedParameter, ValueExpression)>,
    pub offer: Option<Filter>,
    pub release: Option<Box<ReleasePlan>>,
}

impl MemberDetails for Source {
    const KIND: Kind = Kind::Source;
    type Plan = SourcePlan;

    fn plan(&self, context: ParseContext<'_>) -> Result<SourcePlan> {
        let stated = self.derive.iter().flat_map(|derive| {
            [
                (DerivedParameter::Time, &derive.time),
                (DerivedParameter::Area, &derive.area),
                (DerivedParameter::Lifetime, &derive.lifetime),
                (DerivedParameter::Priority, &derive.priority),
                (DerivedParameter::Topic, &derive.topic),
                (DerivedParameter::Quality(Aspect::Precision), &derive.precision),
                (DerivedParameter::Quality(Aspect::Accuracy), &derive.accuracy),
                (DerivedParameter::Quality(Aspect::Importance), &derive.importance),
                (DerivedParameter::Quality(Aspect::Trust), &derive.trust),
                (DerivedParameter::Classification, &derive.classification),
                (DerivedParameter::ReleasableTo, &derive.releasable_to),
                (DerivedParameter::Compartments, &derive.compartments),
                (DerivedParameter::Roles, &derive.roles),
            ]
        });
        let mut derive = Vec::new();
        for (parameter, text) in stated.filter_map(|(parameter, text)| Some((parameter, text.as_deref()?))) {
            let expressions = parameter.compile(text, context).map_err(|error| error.in_field(parameter.field()))?;
            derive.extend(expressions.into_iter().map(|expression| (parameter, expression)));
        }
        let offer = self.offer.as_deref().map(|text| Filter::parse(text, context)).transpose();
        if self.replaces.is_some() && self.key.is_none() {
            return Err(Error::invalid("it lists keys, and the source has no `key`").in_field("replaces"));
        }
        if self.is_knowledge && self.key.is_none() {
            return Err(Error::invalid("only current records can be knowledge, and the source has no `key`")
                .in_field("knowledge"));
        }
        let path = |field, text: &Option<String>| {
            text.as_deref().map(parse_field_path).transpose().map_err(|error| error.in_field(field))
        };
        let key = self.key.as_ref().map(key_paths).transpose().map_err(|error| error.in_field("key"))?;
        let release = self.release.as_ref().map(|release| {
            ReleasePlan::compile(&release.stated, key.as_deref().unwrap_or_default(), context).map(Box::new)
        });
        Ok(SourcePlan {
            release: release.transpose().map_err(|error| error.in_field("release"))?,
            offer: offer.map_err(|error| error.in_field("offer"))?,
            key,
            records: path("records", &self.records)?,
            replaces: path("replaces", &self.replaces)?,
            derive,
        })
    }

    fn vocabulary(&self) -> Option<&Id> {
        self.vocabulary.as_ref()
    }

    fn names_a_field(&self) -> bool {
        self.key.is_some()
    }

    fn find_removed_field(
        &self,
        plan: &SourcePlan,
        before: &dyn RegistryView,
        after: &dyn RegistryView,
    ) -> Option<String> {
        plan.release.as_ref()?.find_removed_field(before, after)
    }

    fn references(&self) -> Vec<EntryReference> {
        let connection = self.input_topic().map(|input| &input.connection);
        EntryReference::each("publisher", Kind::Publisher, ReferenceRule::SameOwner, &self.publisher)
            .chain(EntryReference::each("input.connection", Kind::Connection, ReferenceRule::Exists, connection))
            .chain(EntryReference::each(
                "release.of",
                Kind::Source,
                ReferenceRule::Exists,
                self.release.as_ref().map(|it| &it.stated.of),
            ))
            .collect()
    }

    fn paths(plan: &SourcePlan) -> Vec<&FieldPaths> {
        plan.derive
            .iter()
            .map(|(_, expression)| &expression.paths)
            .chain(plan.offer.iter().map(|offer| &*offer.paths))
            .collect()
    }

    fn validate(&self, plan: &SourcePlan, registry: &dyn RegistryView) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        if let Some(vocabulary) =
            self.vocabulary.as_ref().filter(|_| self.mirrors.is_none()).and_then(|id| registry.vocabulary(id))
        {
            let of_key = plan.key.iter().flatten().map(|path| ("key", path));
            for (field, path) in of_key.chain(plan.replaces.iter().map(|path| ("replaces", path))) {
                let doubt = check_path(path, field == "replaces", &vocabulary.outline)
                    .map_err(|error| error.in_field(field))?;
                warnings.extend(doubt.map(|doubt| format!("`{field}`: {doubt}")));
            }
        }
        let checked = plan.derive.iter().map(|(parameter, expression)| {
            parameter.check(expression, registry).map_err(|error| error.in_field(parameter.field()))
        });
        let of_offer = plan.offer.iter().map(|offer| offer.check(registry).map_err(|error| error.in_field("offer")));
        Ok([Ok(warnings)].into_iter().chain(checked).chain(of_offer).collect::<Result<Vec<_>>>()?.concat())
    }
}

fn key_paths(key: &KeyFields) -> Result<Vec<Vec<String>>> {
    if !(1..=MAX_KEY_FIELDS).contains(&key.paths().len()) {
        return Err(Error::invalid(format!("the list must have 1 to {MAX_KEY_FIELDS} fields")));
    }
    let paths = key.paths().iter().map(|text| parse_field_path(text)).collect::<Result<Vec<_>>>()?;
    match paths.iter().enumerate().find(|(index, path)| paths[..*index].contains(path)) {
        Some((_, path)) => Err(Error::invalid(format!("the list has `{}` twice", path.join(".")))),
        None => Ok(paths),
    }
}

/// Checks a path against a vocabulary. A field that the vocabulary allows but does not name gives a warning.
fn check_path(path: &[String], may_repeat: bool, outline: &Outline) -> Result<Option<String>> {
    let mut shape = Some(outline.root());
    for name in path {
        let Some(current) = shape else { break };
        match current.fields.get(name) {
            Some(field) if field.repeats && !may_repeat => {
                return Err(Error::invalid(format!("`{name}` may have several values, and a key is one")));
            }
            Some(field) => shape = outline.shape_of(field),
            None if current.openness == Openness::ExplicitlyOpen && current.fields.is_empty() => break,
            None => {
                let doubt = format!("the vocabulary names no field `{name}`; {}", suggestion(name, current.names()));
                return if current.openness == Openness::ExplicitlyOpen {
                    Ok(Some(doubt))
                } else {
                    Err(Error::invalid(doubt))
                };
            }
        }
    }
    Ok(None)
}

impl Member<Source> {
    /// Whether the two sources have the same key and vocabulary, so that the records of one are valid for the other.
    pub fn has_same_record_keys(&self, other: &Self) -> bool {
        (&self.plan.key, &self.vocabulary) == (&other.plan.key, &other.vocabulary)
    }
}
