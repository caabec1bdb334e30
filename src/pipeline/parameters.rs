//! An event's time, area, lifetime, priority, labels and key: from the request, or else from the record.

use serde_json::Value;

use crate::budget;
use crate::filter::Situation;
use crate::formats::records::TEXT;
use crate::model::{
    Choices, Error, Event, Limits, Marking, Period, Priority, Quality, Result, Source, Timestamp, Topic, excerpt,
    words_of,
};
use crate::routing::{Member, Parameter};
use crate::scalar::{Place, Scalar, timestamp};

const LONGEST_KEY: usize = 1024;

#[derive(Clone, Default)]
pub struct Parameters {
    /// When it happened; by default, when it arrives.
    pub time: Option<Timestamp>,
    pub area: Option<Place>,
    pub lifetime: Option<Lifetime>,
    pub priority: Option<Priority>,
    pub topic: Option<Topic>,
    pub quality: Quality,
    /// All of them hold.
    pub labels: Vec<Marking>,
}

#[derive(Clone, Copy)]
pub enum Lifetime {
    /// Counted from the event's time.
    For(Period),
    Until(Timestamp),
}

impl Parameters {
    /// Fills in what the request leaves open.
    pub fn derive(&mut self, source: &Member<Source>, situation: &Situation<'_>, limits: &Limits) -> Result<()> {
        for (parameter, expression) in &source.plan.derive {
            if self.has(*parameter) {
                continue;
            }
            let evaluate = || match expression.fails(situation) {
                true => Err(Error::invalid(
                    "it cannot be computed from this record's values, which are of the wrong kind or out of range",
                )),
                false => Ok(expression.values(situation)),
            };
            let overrun = |_| Err(Error::over_limit("it overran its budget on this event (--subscription-budget)"));
            let values = budget::run(&mut { limits.subscription_budget }, evaluate).unwrap_or_else(overrun);
            values
                .and_then(|values| self.fill(*parameter, values))
                .map_err(|error| error.in_field(parameter.field()))?;
        }
        Ok(())
    }

    fn has(&self, parameter: Parameter) -> bool {
        match parameter {
            Parameter::Time => self.time.is_some(),
            Parameter::Area => self.area.is_some(),
            Parameter::Lifetime => self.lifetime.is_some(),
            Parameter::Priority => self.priority.is_some(),
            Parameter::Topic => self.topic.is_some(),
            Parameter::Quality(aspect) => self.quality.contains_key(&aspect),
            Parameter::Classification | Parameter::ReleasableTo | Parameter::Compartments | Parameter::Roles => false,
        }
    }

    /// Of several values, the event takes the earliest time, the latest end, the highest priority and the lowest quality.
    fn fill(&mut self, parameter: Parameter, mut values: Vec<Scalar>) -> Result<()> {
        values.retain(|value| !matches!(value, Scalar::Text(text) if text.trim().is_empty()));
        fn each<T>(values: &[Scalar], what: &str, read: impl Fn(&Scalar) -> Option<T>) -> Result<Vec<T>> {
            let refuse =
                |value: &Scalar| Error::invalid(format!("`{}` is not {what}", excerpt(&value.to_string(), 80)));
            values.iter().map(|value| read(&value.interpreted()).ok_or_else(|| refuse(value))).collect()
        }
        let time = |value: &Scalar| if let Scalar::Time(time) = value { timestamp(time) } else { None };
        let words = || values.iter().flat_map(|value| words_of(&value.to_string())).collect();
        match parameter {
            _ if values.is_empty() => {}
            Parameter::Time => {
                self.time = each(&values, "a time; epoch(seconds) makes one of a number", time)?.into_iter().min()
            }
            Parameter::Area => {
                let place = |value: Scalar| {
                    if let Scalar::Place(place) = value { Ok(Place::clone(&place)) } else { value.to_string().parse() }
                };
                self.area = Some(values.into_iter().map(place).collect::<Result<_>>()?);
            }
            Parameter::Lifetime => {
                let start = self.time.unwrap_or_else(crate::model::now);
                let end = |value: &Scalar| {
                    time(value).or_else(|| value.to_string().parse::<Period>().ok()?.after(start).ok())
                };
                self.lifetime = each(&values, "a duration or a time", end)?.into_iter().max().map(Lifetime::Until);
            }
            Parameter::Priority => {
                let priority = |value: &Scalar| {
                    if let Scalar::Number(number) = value { number.canonical().parse().ok() } else { None }
                };
                self.priority = each(&values, "a whole number from 0 to 9", priority)?.into_iter().max();
            }
            Parameter::Quality(aspect) => {
                let number =
                    |value: &Scalar| if let Scalar::Number(number) = value { Some(number.clone()) } else { None };
                self.quality
                    .extend(each(&values, "a number", number)?.into_iter().min().map(|it| (aspect, it.canonical())));
            }
            Parameter::Topic if values.len() > 1 => {
                return Err(Error::invalid("it has several values, and an event has one topic"));
            }
            Parameter::Topic => self.topic = values.first().map(|topic| topic.to_string().parse()).transpose()?,
            Parameter::Classification => self.labels.extend(
                values.iter().map(|level| Marking { classification: Some(level.to_string()), ..Marking::default() }),
            ),
            Parameter::ReleasableTo => {
                self.labels.push(Marking { releasable_to: Choices::one_of(words()), ..Marking::default() })
            }
            Parameter::Compartments => self.labels.push(Marking { compartments: words(), ..Marking::default() }),
            Parameter::Roles => self.labels.push(Marking { roles: Choices::one_of(words()), ..Marking::default() }),
        }
        Ok(())
    }

    pub fn apply(&self, event: &mut Event) -> Result<()> {
        event.time = self.time.unwrap_or(event.received);
        event.area = self.area.as_ref().map(Place::to_string);
        event.topic.clone_from(&self.topic);
        event.priority = self.priority.unwrap_or_default();
        event.expires = match self.lifetime {
            Some(Lifetime::For(period)) => Some(period.after(event.time).map_err(|error| error.in_field("lifetime"))?),
            Some(Lifetime::Until(end)) => Some(end),
            None => None,
        };
        Ok(())
    }
}

pub fn key_of(record: &Value, path: &[String]) -> Result<String> {
    let value = path.iter().fold(record, |value, name| &value[name]);
    let problem = match Scalar::of_json(value.get(TEXT).unwrap_or(value)).filter(|key| !matches!(key, Scalar::Place(_)))
    {
        None if value.is_null() => "the record lacks it",
        None => "it must be one text or number",
        Some(Scalar::Number(number)) => return Ok(number.canonical()),
        Some(key) => match key.to_string() {
            key if key.is_empty() || key.len() > LONGEST_KEY || key.contains(char::is_control) => {
                "it must have 1 to 1,024 bytes, and no control character"
            }
            key => return Ok(key),
        },
    };
    Err(Error::invalid(format!("`{}` is the source's key, and {problem}", path.join("."))))
}
