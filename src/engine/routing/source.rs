//! A data source's paths and derived parameters, compiled.

use super::{
    EntryContent, EntryReference, EntryTable, Member, MemberDetails, ReferenceRule, Snapshot, VisibleRegistry,
};
use crate::engine::filter::{Catalogue, FieldPaths, Filter, ParseContext, PathRoot, ValueExpression, parse_field_path};
use crate::engine::scalar::{Scalar, Type};
use crate::engine::schema::{Openness, Outline};
use crate::model::{Aspect, Choices, Error, Id, KeyFields, Kind, Marking, Result, Source, suggestion, words_of};

const MAX_KEY_FIELDS: usize = 16;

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

    pub fn is_label_part(self) -> bool {
        matches!(self, Self::Classification | Self::ReleasableTo | Self::Compartments | Self::Roles)
    }

    /// What the values of a part of the label ask of a reader.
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

    fn compile(self, text: &str, scope: ParseContext<'_>) -> Result<Vec<ValueExpression>> {
        let expressions = ValueExpression::parse_list(text, scope)?;
        for ValueExpression { paths, .. } in &expressions {
            if paths.mentions(PathRoot::Subscriber) || paths.mentions(PathRoot::Consumer) {
                return Err(Error::invalid("it is the same for every subscriber and consumer, so it cannot read them"));
            }
            // An administrator could lower the label by changing the party.
            if self.is_label_part() && paths.mentions_a_party() {
                return Err(Error::invalid(
                    "it reads only the record; what holds of all events goes in the source's `label`",
                ));
            }
        }
        Ok(expressions)
    }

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

/// How a source's records are read.
pub struct Intake {
    /// The path of each of its fields.
    pub key: Option<Vec<Vec<String>>>,
    /// This and the next are paths.
    pub records: Option<Vec<String>>,
    pub replaces: Option<Vec<String>>,
    /// Those of one parameter stand together. `time` comes before `lifetime`, which counts from it.
    pub derive: Vec<(DerivedParameter, ValueExpression)>,
    pub offer: Option<Filter>,
}

impl MemberDetails for Source {
    const KIND: Kind = Kind::Source;
    type Plan = Intake;

    fn table(snapshot: &Snapshot) -> &EntryTable<Member<Self>> {
        &snapshot.sources
    }

    fn into_content(member: Member<Self>) -> EntryContent {
        EntryContent::Source(member)
    }

    fn plan(&self, scope: ParseContext<'_>) -> Result<Intake> {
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
            let expressions = parameter.compile(text, scope).map_err(|error| error.in_field(parameter.field()))?;
            derive.extend(expressions.into_iter().map(|expression| (parameter, expression)));
        }
        let offer = self.offer.as_deref().map(|text| Filter::parse(text, scope)).transpose();
        if self.replaces.is_some() && self.key.is_none() {
            return Err(Error::invalid("`replaces`: it lists keys, and the source has no `key`"));
        }
        let path = |field, text: &Option<String>| {
            text.as_deref().map(parse_field_path).transpose().map_err(|error| error.in_field(field))
        };
        Ok(Intake {
            offer: offer.map_err(|error| error.in_field("offer"))?,
            key: self.key.as_ref().map(key_paths).transpose().map_err(|error| error.in_field("key"))?,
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

    fn references(&self) -> Vec<EntryReference> {
        EntryReference::each("publisher", Kind::Publisher, ReferenceRule::SameOwner, &self.publisher).collect()
    }

    fn paths(intake: &Intake) -> Vec<&FieldPaths> {
        intake
            .derive
            .iter()
            .map(|(_, expression)| &expression.paths)
            .chain(intake.offer.iter().map(|offer| &*offer.paths))
            .collect()
    }

    fn validate(&self, intake: &Intake, seen: &VisibleRegistry<'_>) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        if let Some(vocabulary) =
            self.vocabulary.as_ref().filter(|_| self.mirrors.is_none()).and_then(|id| seen.vocabulary(id))
        {
            let of_key = intake.key.iter().flatten().map(|path| ("key", path));
            for (field, path) in of_key.chain(intake.replaces.iter().map(|path| ("replaces", path))) {
                let doubt = check_path(path, field == "replaces", &vocabulary.outline)
                    .map_err(|error| error.in_field(field))?;
                warnings.extend(doubt.map(|doubt| format!("`{field}`: {doubt}")));
            }
        }
        let checked = intake.derive.iter().map(|(parameter, expression)| {
            parameter.check(expression, seen).map_err(|error| error.in_field(parameter.field()))
        });
        let of_offer = intake.offer.iter().map(|offer| offer.check(seen).map_err(|error| error.in_field("offer")));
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

/// Gives a warning, if the vocabulary allows a step that it does not name.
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
