//! An event's time, area, lifetime, priority and labels: from the request, or else from the record.

use serde_json::Value;

use crate::engine::budget;
use crate::engine::filter::EvalContext;
use crate::engine::routing::{DerivedParameter, Member};
use crate::engine::scalar::{Number, Place, Scalar, timestamp};
use crate::model::{
    Error, Event, Limits, Marking, Period, Priority, Quality, Result, Source, Timestamp, Topic, excerpt, now,
};

/// What a publisher says about an event, beside its content.
#[derive(Clone, Default)]
pub struct Parameters {
    /// When it happened; by default, when it arrives.
    pub time: Option<Timestamp>,
    pub area: Option<Place>,
    pub lifetime: Option<Lifetime>,
    pub priority: Option<Priority>,
    pub topic: Option<Topic>,
    pub quality: Quality,
    /// The event's label is the join of these.
    pub labels: Vec<Marking>,
}

/// How long an event may still be delivered.
#[derive(Debug, Clone, Copy)]
pub enum Lifetime {
    /// Counted from the event's time.
    For(Period),
    Until(Timestamp),
}

impl Lifetime {
    pub fn end(self, start: Timestamp) -> Result<Timestamp> {
        match self {
            Self::For(period) => period.after(start).map_err(|error| error.in_field("lifetime")),
            Self::Until(end) => Ok(end),
        }
    }
}

impl Parameters {
    /// Computes the parameters that the request leaves open, from the source's `derive` expressions. Labels are always
    /// added. `record` gives the record, for an error message.
    pub fn derive<'a>(
        &mut self,
        source: &Member<Source>,
        record: impl Fn() -> Option<&'a Value>,
        [for_labels, for_others]: &[EvalContext<'_>; 2],
        limits: &Limits,
    ) -> Result<()> {
        for expressions in source.plan.derive.chunk_by(|(one, _), (next, _)| one == next) {
            let parameter = expressions[0].0;
            if self.has(parameter) {
                continue;
            }
            let context = if parameter.is_label_part() { for_labels } else { for_others };
            let evaluate = || match expressions.iter().find_map(|(_, expression)| expression.unusable_fields(context)) {
                Some(fields) => Err(unreadable(&fields, record().filter(|_| parameter == DerivedParameter::Area))),
                None if parameter.is_label_part() => {
                    let values = expressions.iter().map(|(_, expression)| expression.label_values(context));
                    Ok(values.collect::<Result<Vec<_>>>()?.concat())
                }
                None => Ok(expressions.iter().flat_map(|(_, expression)| expression.values(context)).collect()),
            };
            let overrun = |_| Err(Error::over_limit("it overran its budget on this event (--subscription-budget)"));
            let values = budget::run(&mut { limits.subscription_budget }, evaluate).unwrap_or_else(overrun);
            values
                .and_then(|values| self.fill(parameter, values))
                .map_err(|error| error.in_field(parameter.field()))?;
        }
        Ok(())
    }

    fn has(&self, parameter: DerivedParameter) -> bool {
        match parameter {
            DerivedParameter::Time => self.time.is_some(),
            DerivedParameter::Area => self.area.is_some(),
            DerivedParameter::Lifetime => self.lifetime.is_some(),
            DerivedParameter::Priority => self.priority.is_some(),
            DerivedParameter::Topic => self.topic.is_some(),
            DerivedParameter::Quality(aspect) => self.quality.contains_key(&aspect),
            DerivedParameter::Classification
            | DerivedParameter::ReleasableTo
            | DerivedParameter::Compartments
            | DerivedParameter::Roles => false,
        }
    }

    /// Of several values, the event takes the earliest time, the latest end, the highest priority and the lowest
    /// quality.
    fn fill(&mut self, parameter: DerivedParameter, mut values: Vec<Scalar>) -> Result<()> {
        values.retain(|value| !matches!(value, Scalar::Text(text) if text.trim().is_empty()));
        fn each<T>(values: &[Scalar], what: &str, read: impl Fn(&Scalar) -> Option<T>) -> Result<Vec<T>> {
            let refuse =
                |value: &Scalar| Error::invalid(format!("`{}` is not {what}", excerpt(&value.to_string(), 80)));
            values.iter().map(|value| read(&value.interpreted()).ok_or_else(|| refuse(value))).collect()
        }
        let time = |value: &Scalar| if let Scalar::Time(time) = value { timestamp(time) } else { None };
        match parameter {
            _ if values.is_empty() => {}
            DerivedParameter::Time => {
                self.time = each(&values, "a time; epoch(seconds) makes one of a number", time)?.into_iter().min()
            }
            DerivedParameter::Area => {
                let place = |value: Scalar| {
                    if let Scalar::Place(place) = value { Ok(Place::clone(&place)) } else { value.to_string().parse() }
                };
                self.area = Some(values.into_iter().map(place).collect::<Result<_>>()?);
            }
            DerivedParameter::Lifetime => {
                let start = self.time.unwrap_or_else(now);
                let with_end = |value: &Scalar| {
                    let lifetime = time(value)
                        .map(Lifetime::Until)
                        .or_else(|| value.to_string().parse().ok().map(Lifetime::For))?;
                    Some((lifetime, lifetime.end(start).ok()?))
                };
                let all = each(&values, "a duration or a time", with_end)?;
                self.lifetime = all.into_iter().max_by_key(|(_, end)| *end).map(|(lifetime, _)| lifetime);
            }
            DerivedParameter::Priority => {
                let priority = |value: &Scalar| {
                    if let Scalar::Number(number) = value { number.canonical().parse().ok() } else { None }
                };
                self.priority = each(&values, "a whole number from 0 to 9", priority)?.into_iter().max();
            }
            DerivedParameter::Quality(aspect) => {
                let number =
                    |value: &Scalar| if let Scalar::Number(number) = value { Some(number.clone()) } else { None };
                self.quality
                    .extend(each(&values, "a number", number)?.into_iter().min().map(|it| (aspect, it.canonical())));
            }
            DerivedParameter::Topic if values.len() > 1 => {
                return Err(Error::invalid("it has several values, and an event has one topic"));
            }
            DerivedParameter::Topic => {
                self.topic = values.first().map(|topic| topic.to_string().parse()).transpose()?
            }
            DerivedParameter::Classification
            | DerivedParameter::ReleasableTo
            | DerivedParameter::Compartments
            | DerivedParameter::Roles => self.labels.extend(parameter.markings(&values)),
        }
        Ok(())
    }

    pub fn apply(&self, event: &mut Event) -> Result<()> {
        if let Some((aspect, _)) = self.quality.iter().find(|(_, text)| Number::parse(text).is_none()) {
            return Err(Error::invalid("the number lies too far from 1").in_field(aspect.name()));
        }
        event.time = self.time.unwrap_or(event.received);
        event.area = self.area.as_ref().map(Place::to_string);
        event.topic.clone_from(&self.topic);
        event.priority = self.priority.unwrap_or_default();
        event.expires = self.lifetime.map(|lifetime| lifetime.end(event.time)).transpose()?;
        Ok(())
    }
}

/// The error for fields that an expression cannot use. `places` is the record, if the fields were meant to be places.
fn unreadable(fields: &[(String, Option<String>)], places: Option<&Value>) -> Error {
    let show = |(path, value): &(String, Option<String>)| match (value, places.and_then(Place::first_error_in)) {
        (Some(value), _) => format!("`{path}` is `{}`", excerpt(value, 80)),
        (None, Some(fault)) => format!("in `{path}`, {fault}"),
        (None, None) => format!("`{path}` is an object"),
    };
    let values: Vec<_> = fields.iter().take(5).map(show).collect();
    Error::invalid(format!(
        "it cannot be computed from values of the wrong kind or out of range: {}",
        values.join(", ")
    ))
}
