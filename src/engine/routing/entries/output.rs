//! Compiling what a subscription delivers: its output, and its alert.

use std::sync::Arc;

use crate::engine::filter::{Output, OutputText, ParseContext, Selection};
use crate::engine::patterns::AlertPlan;
use crate::model::{Error, Json, Result, SubscriptionExtras};

/// The parts of a subscription that shape its notifications. A window has its output within its alert.
pub(super) struct Shaping {
    pub output: Option<Output>,
    pub alert: Option<Arc<AlertPlan>>,
}

/// Refuses two settings that each say what to deliver, and those that cannot be combined with a pattern or a window.
fn check_combination(extras: &SubscriptionExtras, has_filter_selection: bool, has_query_results: bool) -> Result<()> {
    let window = extras.alert.as_ref().and_then(|alert| alert.window);
    let outputs = [
        ("filter", has_filter_selection, "the filter says what to deliver already"),
        ("sparql", has_query_results, "the query says what to deliver already; make it an ASK"),
        ("select", extras.select.is_some(), "`select` says what to deliver already"),
        ("body", extras.body.is_some(), "`body` says what to deliver already"),
        ("deliver_as", extras.deliver_as.is_some(), ""),
    ];
    let given: Vec<_> = outputs.into_iter().filter(|(_, is_given, _)| *is_given).collect();
    let (field, problem) = match (&given[..], &extras.alert) {
        ([(_, _, first), (second, ..), ..], _) => (*second, *first),
        ([_], _) if extras.pattern.is_some() => (
            "pattern",
            "its MEASURES say what to deliver, so it goes with no `select`, `body`, `deliver_as`, SELECT or CONSTRUCT",
        ),
        (_, Some(alert)) if extras.pattern.is_some() => (
            alert.main_field(),
            "a `pattern` has its own partitions and times, so it goes with none of an alert's settings",
        ),
        _ if extras.pattern.is_some() && !extras.changes.is_empty() => {
            ("changes", "a match of a `pattern` is not added, changed or removed")
        }
        ([(field @ ("filter" | "sparql" | "deliver_as"), ..)], _) if window.is_some() => {
            (*field, "a `window` delivers aggregates and no record; say which in `select` or `body`")
        }
        _ => return Ok(()),
    };
    Err(Error::invalid(problem).in_field(field))
}

impl Shaping {
    /// `of_filter` is the selection in the filter's own text. `has_query_results` says whether `sparql` is a SELECT or a
    /// CONSTRUCT.
    pub fn compile(
        extras: &SubscriptionExtras,
        of_filter: Option<Selection>,
        has_query_results: bool,
        context: ParseContext<'_>,
    ) -> Result<Self> {
        check_combination(extras, of_filter.is_some(), has_query_results)?;
        let body = extras.body.as_ref().map(Json::value);
        let text = extras.select.as_deref().map(OutputText::Select).or(body.as_ref().map(OutputText::Body));
        let alert =
            extras.alert.as_ref().map(|alert| AlertPlan::compile(alert, &extras.changes, text, context)).transpose()?;
        let output = match (text, &extras.deliver_as) {
            _ if alert.as_ref().is_some_and(|alert| alert.window.is_some()) => None,
            (Some(text), _) => {
                Some(Output::parse(text, context).map_err(|error| error.in_field(output_field(extras)))?)
            }
            (None, Some(vocabulary)) => Some(Output::translation(vocabulary, context)),
            (None, None) => of_filter.map(Output::from),
        };
        Ok(Self { output, alert: alert.map(Arc::new) })
    }
}

/// The setting that an error in the output names.
pub(super) fn output_field(extras: &SubscriptionExtras) -> &'static str {
    match (&extras.select, &extras.body) {
        (Some(_), _) => "select",
        (_, Some(_)) => "body",
        _ => "filter",
    }
}
