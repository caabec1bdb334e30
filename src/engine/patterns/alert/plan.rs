//! An alert's settings, compiled and checked against each other.

use super::row::RowVerdict;
use crate::engine::filter::{Catalogue, FieldPaths, Filter, OutputText, ParseContext, ValueExpression, WindowOutput};
use crate::engine::scalar::Type;
use crate::model::{Alert, Error, Event, Period, RecordChange, Result, excerpt};

const MAX_BY: usize = 16;
/// Bounds the memory of one partition, and the work of closing one window. It allows a day by the minute.
const MAX_PANES: i64 = 1440;

/// A compiled alert. Its lengths are milliseconds.
pub struct AlertPlan {
    pub by: Vec<ValueExpression>,
    pub hold: Option<i64>,
    pub clear: Option<Filter>,
    pub(super) throttle: Option<i64>,
    pub window: Option<WindowPlan>,
    /// The changes that are sent, or none for all.
    changes: Vec<RecordChange>,
}

/// Windows of `size`, of which one starts at each multiple of `every`.
pub struct WindowPlan {
    pub(super) size: i64,
    pub(super) every: i64,
    /// The length of the parts that overlapping windows share. It divides both the others.
    pub(super) pane: i64,
    pub output: WindowOutput,
}

fn length(period: Option<Period>, field: &str) -> Result<Option<i64>> {
    let fixed = |period: Period| match period.has_months() {
        true => Err(Error::invalid("months and years vary in length; give days, such as P30D")),
        false => period.milliseconds(),
    };
    period.map(fixed).transpose().map_err(|error| error.in_field(field))
}

fn greatest_common_divisor(one: i64, other: i64) -> i64 {
    if other == 0 { one } else { greatest_common_divisor(other, one % other) }
}

/// Refuses the settings that make no sense together.
fn check_combination(alert: &Alert, changes: &[RecordChange]) -> Result<()> {
    let Alert { by, hold, clear, throttle, window, every, having, .. } = alert;
    let has_a_use = hold.is_some() || throttle.is_some() || window.is_some() || !changes.is_empty();
    let problems = [
        (clear.is_some() && hold.is_none(), "clear", "it ends what `for` has raised, and there is no `for`"),
        (every.is_some() && window.is_none(), "every", "it says how often a `window` starts, and there is none"),
        (
            having.is_some() && window.is_none(),
            "having",
            "it is a condition on a `window`, and there is none; use `filter`",
        ),
        (
            !by.is_empty() && !has_a_use,
            "by",
            "it divides records for `for`, `throttle`, `window` or `changes`, and none is given",
        ),
        (
            hold.is_some() && window.is_some(),
            "for",
            "it follows single records, so it goes with no `window`; use `having`",
        ),
        (window.is_some() && !changes.is_empty(), "changes", "a `window` is not added, changed or removed"),
        (hold.is_some() && changes == [RecordChange::Changed], "changes", "`for` sends only `added` and `removed`"),
    ];
    problems
        .into_iter()
        .find(|(applies, ..)| *applies)
        .map_or(Ok(()), |(_, field, why)| Err(Error::invalid(why).in_field(field)))
}

impl WindowPlan {
    fn compile(alert: &Alert, size: i64, output: OutputText<'_>, context: ParseContext<'_>) -> Result<Self> {
        let every = length(alert.every, "every")?.unwrap_or(size);
        let pane = greatest_common_divisor(size, every);
        if every > size {
            return Err(
                Error::invalid("it is longer than `window`, so records would fall between windows").in_field("every")
            );
        }
        if size / pane > MAX_PANES {
            let problem = format!(
                "`window` and `every` must both be multiples of a length that is at least 1/{MAX_PANES} of `window`"
            );
            return Err(Error::invalid(problem).in_field("every"));
        }
        Ok(Self {
            size,
            every,
            pane,
            output: WindowOutput::parse(output, alert.having.as_deref(), &alert.by, context)?,
        })
    }

    /// The end of the first window that ends after `time`.
    pub(super) fn end_after(&self, time: i64) -> i64 {
        ((time - self.size).div_euclid(self.every) + 1) * self.every + self.size
    }
}

impl AlertPlan {
    /// `output` is the subscription's `select` or `body`, which a window computes itself. Without one, a window gives the
    /// fields of `by` and its `count`.
    pub fn compile(
        alert: &Alert,
        changes: &[RecordChange],
        output: Option<OutputText<'_>>,
        context: ParseContext<'_>,
    ) -> Result<Self> {
        check_combination(alert, changes)?;
        if alert.by.len() > MAX_BY {
            return Err(Error::over_limit(format!("it may have {MAX_BY} expressions")).in_field("by"));
        }
        let parse = |text: &String| {
            let within = |error: Error| error.within(format_args!("`{}`", excerpt(text, 60))).in_field("by");
            ValueExpression::parse(text, context).map_err(within)
        };
        let by: Vec<_> = alert.by.iter().map(parse).collect::<Result<_>>()?;
        if by.iter().any(|it| it.paths.uses_now()) {
            return Err(Error::invalid("now() would give each record a partition of its own").in_field("by"));
        }
        let window = length(alert.window, "window")?.map(|size| {
            let fields = alert
                .by
                .iter()
                .zip(&by)
                .filter(|(_, it)| it.as_event_field().is_some_and(|field| field != "count"))
                .map(|(text, _)| text.clone());
            let default: Vec<_> = fields.chain(["COUNT(*) AS count".to_owned()]).collect();
            WindowPlan::compile(alert, size, output.unwrap_or(OutputText::Select(&default)), context)
        });
        let clear = alert.clear.as_deref().map(|text| Filter::parse(text, context));
        Ok(Self {
            hold: length(alert.hold, "for")?,
            clear: clear.transpose().map_err(|error| error.in_field("clear"))?,
            throttle: length(alert.throttle, "throttle")?,
            window: window.transpose()?,
            changes: changes.to_vec(),
            by,
        })
    }

    /// What it reads of each record.
    pub fn paths(&self) -> impl Iterator<Item = &FieldPaths> {
        let of_window = self.window.iter().flat_map(|window| window.output.paths());
        self.by.iter().map(|it| &it.paths).chain(self.clear.iter().map(|it| &*it.paths)).chain(of_window)
    }

    /// Checks names and types, and returns the warnings. `is_key` says whether a field is part of a source's key.
    pub fn check(&self, catalogue: &dyn Catalogue, is_key: impl Fn(&str) -> bool) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        for expression in &self.by {
            let wanted = expression.as_event_field().map(|_| Type::Any);
            warnings.extend(expression.check(catalogue, wanted).map_err(|error| error.in_field("by"))?);
        }
        if let Some(clear) = &self.clear {
            warnings.extend(clear.check(catalogue).map_err(|error| error.in_field("clear"))?);
        }
        let Some(window) = &self.window else { return Ok(warnings) };
        let is_grouped = |field: &String| match self.by.is_empty() {
            true => is_key(field),
            false => self.by.iter().any(|it| it.as_event_field().as_ref() == Some(field)),
        };
        if let Some(field) = window.output.bare_fields().find(|field| !is_grouped(field)) {
            let problem = format!(
                "`{field}` may differ within a window; put it in `by`, or in an aggregate such as LAST({field})"
            );
            return Err(Error::invalid(problem).in_field("window"));
        }
        Ok([warnings, window.output.check(catalogue)?].concat())
    }

    pub(super) fn wants(&self, change: RecordChange) -> bool {
        self.changes.is_empty() || self.changes.contains(&change)
    }

    /// Whether a keyed record that is published again unchanged counts.
    pub fn reads_repeats(&self) -> bool {
        self.hold.is_some() || self.window.is_some()
    }

    /// Whether it follows if its filter goes on holding for records without a key. It then needs those that fail it too.
    pub fn follows_unkeyed_records(&self) -> bool {
        self.hold.is_some() || !(self.by.is_empty() || self.changes.is_empty())
    }

    /// Whether it needs keyed records that fail its filter. As a rule it is enough that the source says when one that
    /// passed no longer does.
    pub fn needs_failing_keyed_records(&self) -> bool {
        self.clear.is_some()
    }

    /// The verdict on an event that matches.
    pub fn verdict_on_match(&self, event: &Event) -> RowVerdict {
        let is_followed = self.window.is_none() && (event.subject.is_some() || self.follows_unkeyed_records());
        if is_followed { RowVerdict::Holds } else { RowVerdict::Passes }
    }

    /// Whether it needs an event that does not match. No source says which past records have stopped matching.
    pub fn needs_failing(&self, event: &Event, is_past: bool) -> bool {
        match event.subject {
            Some(_) => self.needs_failing_keyed_records() || (is_past && self.window.is_none()),
            None => self.follows_unkeyed_records(),
        }
    }
}
