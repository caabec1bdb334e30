//! A data source's key and derived parameters, compiled.

use super::{Details, Item, Member, Need, Reference, Seen, Shelf, Snapshot};
use crate::filter::{Catalogue, Computed, Filter, Paths, Root, Scope, path};
use crate::model::{Aspect, Error, Id, Kind, Result, Source, suggestion};
use crate::scalar::Type;
use crate::vocabulary::{Openness, Outline};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Parameter {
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

impl Parameter {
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

    pub fn is_of_the_label(self) -> bool {
        matches!(self, Self::Classification | Self::ReleasableTo | Self::Compartments | Self::Roles)
    }

    fn check(self, expression: &Computed, catalogue: &dyn Catalogue) -> Result<Vec<String>> {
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

pub struct Intake {
    /// The path of the key.
    pub key: Option<Vec<String>>,
    /// `time` comes before `lifetime`, which counts from it.
    pub derive: Vec<(Parameter, Computed)>,
    pub offer: Option<Filter>,
}

impl Details for Source {
    const KIND: Kind = Kind::Source;
    type Plan = Intake;

    fn shelf(snapshot: &Snapshot) -> &Shelf<Member<Self>> {
        &snapshot.sources
    }

    fn item(member: Member<Self>) -> Item {
        Item::Source(member)
    }

    fn plan(&self, scope: Scope<'_>) -> Result<Intake> {
        let stated = self.derive.iter().flat_map(|derive| {
            [
                (Parameter::Time, &derive.time),
                (Parameter::Area, &derive.area),
                (Parameter::Lifetime, &derive.lifetime),
                (Parameter::Priority, &derive.priority),
                (Parameter::Topic, &derive.topic),
                (Parameter::Quality(Aspect::Precision), &derive.precision),
                (Parameter::Quality(Aspect::Accuracy), &derive.accuracy),
                (Parameter::Quality(Aspect::Importance), &derive.importance),
                (Parameter::Quality(Aspect::Trust), &derive.trust),
                (Parameter::Classification, &derive.classification),
                (Parameter::ReleasableTo, &derive.releasable_to),
                (Parameter::Compartments, &derive.compartments),
                (Parameter::Roles, &derive.roles),
            ]
        });
        let compile = |parameter: Parameter, text: &str| match Computed::parse(text, scope) {
            Ok(expression)
                if [Root::Subscriber, Root::Consumer].into_iter().any(|root| expression.paths.mentions(root)) =>
            {
                Err(Error::invalid("it is the same for every subscriber and consumer, so it cannot read them")
                    .in_field(parameter.field()))
            }
            // An administrator could lower the label by changing the party.
            Ok(expression) if parameter.is_of_the_label() && expression.paths.mentions_a_party() => {
                Err(Error::invalid("it reads only the record; what holds of all events goes in the source's `label`")
                    .in_field(parameter.field()))
            }
            outcome => Ok((parameter, outcome.map_err(|error| error.in_field(parameter.field()))?)),
        };
        let offer = self.offer.as_deref().map(|text| Filter::parse(text, scope)).transpose();
        Ok(Intake {
            offer: offer.map_err(|error| error.in_field("offer"))?,
            key: self.key.as_deref().map(path).transpose().map_err(|error| error.in_field("key"))?,
            derive: stated
                .filter_map(|(parameter, text)| Some(compile(parameter, text.as_deref()?)))
                .collect::<Result<_>>()?,
        })
    }

    fn vocabulary(&self) -> Option<&Id> {
        self.vocabulary.as_ref()
    }

    fn names_a_field(&self) -> bool {
        self.key.is_some()
    }

    fn references(&self) -> Vec<Reference> {
        Reference::each("publisher", Kind::Publisher, Need::Own, &self.publisher).collect()
    }

    fn paths(intake: &Intake) -> Vec<&Paths> {
        intake
            .derive
            .iter()
            .map(|(_, expression)| &expression.paths)
            .chain(intake.offer.iter().map(|offer| &*offer.paths))
            .collect()
    }

    fn check(&self, intake: &Intake, seen: &Seen<'_>) -> Result<Vec<String>> {
        if let Some((key, vocabulary)) =
            intake.key.as_ref().zip(self.vocabulary.as_ref().and_then(|id| seen.vocabulary(id)))
        {
            check_key(key, &vocabulary.outline).map_err(|error| error.in_field("key"))?;
        }
        let checked = intake.derive.iter().map(|(parameter, expression)| {
            parameter.check(expression, seen).map_err(|error| error.in_field(parameter.field()))
        });
        let of_offer = intake.offer.iter().map(|offer| offer.check(seen).map_err(|error| error.in_field("offer")));
        Ok(checked.chain(of_offer).collect::<Result<Vec<_>>>()?.concat())
    }
}

fn check_key(path: &[String], outline: &Outline) -> Result<()> {
    let mut shape = Some(outline.root());
    for name in path {
        let Some(current) = shape else { break };
        match current.fields.get(name) {
            Some(field) if field.repeats => {
                return Err(Error::invalid(format!("`{name}` may have several values, and a key is one")));
            }
            Some(field) => shape = outline.shape_of(field),
            None if current.openness == Openness::Stated => break,
            None => {
                return Err(Error::invalid(format!(
                    "the vocabulary names no field `{name}`; {}",
                    suggestion(name, current.names())
                )));
            }
        }
    }
    Ok(())
}
