//! Tests row patterns by example, and compares the NFA with a backtracking search that starts again at each row.

use fastrand::Rng;
use serde_json::{Value, json};

use super::*;
use crate::engine::access::Policy;
use crate::engine::filter::{Absence, ParseContext, PatternExpr};
use crate::engine::patterns::{InputState, InputStates};
use crate::engine::schema::lift;
use crate::engine::testing::{knowledge, seeds};
use crate::model::{Content, Event, EventKind, Limits, Position, Result, RowPattern, StreamInput, Timestamp};

fn compile(text: &str, within: Option<i64>) -> Result<PatternNfa> {
    let pattern = RowPattern {
        text: text.to_owned(),
        within: within.map(|seconds| format!("PT{seconds}S").parse().unwrap()),
        run: 0,
        trouble: None,
    };
    PatternNfa::compile(&pattern, ParseContext::plain(&Limits::DEFAULT))
}

/// The measures of the matches among the records, each of which comes with its time in seconds. The stream then ends.
/// Before each record whose index is in `kills`, the matcher is rebuilt as after a restart.
fn matches(text: &str, within: Option<i64>, records: &[(i64, Value)], kills: &[usize]) -> Vec<Value> {
    let known = knowledge(&[]);
    let limits = &Limits::DEFAULT;
    let registry = crate::engine::routing::Snapshot::new(Default::default());
    let nfa = std::sync::Arc::new(compile(text, within).unwrap_or_else(|error| panic!("{text}: {error}")));
    let mut context = SearchContext {
        knowledge_for: Box::new(|_| known.clone()),
        policy: &Policy::default(),
        limits,
        input_states: &mut InputStates::new(),
        matches: Vec::new(),
    };
    let row = |matcher: &mut PatternMatcher, index: usize| {
        let (second, record) = &records[index];
        let event =
            Event::new(EventKind::Published, &"s".parse().unwrap(), &"owner".parse().unwrap(), Content::default());
        let event = Event { time: Timestamp::from_second(*second).unwrap(), ..event };
        let entailed =
            known.entail(&lift(record.as_object().unwrap(), None, 100).unwrap(), event.received, limits).unwrap();
        let input = StreamInput::default();
        matcher.read_row(Position(index as i64), &input, &event, &entailed, limits).unwrap()
    };
    let mut matcher = PatternMatcher::new(nfa.clone(), &registry);
    for index in 0..records.len() {
        if kills.contains(&index) {
            matcher = PatternMatcher::new(nfa.clone(), &registry);
            for (held, state) in (0..index)
                .map(|held| (held, context.input_states[&Position(held as i64)]))
                .filter(|(_, state)| *state != InputState::Dropped)
            {
                let row = row(&mut matcher, held);
                matcher.restore(row, state == InputState::LookbackOnly, context.policy);
            }
            matcher.resume(Watermark::default(), &mut context);
        }
        let row = row(&mut matcher, index);
        matcher.push(row, &mut context);
    }
    matcher.resume(Watermark::end(Some(Timestamp::MAX)), &mut context);
    assert!(matcher.overruns.is_empty());
    context.matches.into_iter().map(|found| found.measures).collect()
}

fn over_values(text: &str, within: Option<i64>, values: &[i64]) -> Value {
    let records: Vec<_> = (0..).zip(values).map(|(second, value)| (second, json!({"v": value}))).collect();
    matches(text, within, &records, &[]).into()
}

#[test]
fn measures_navigate_and_aggregate() {
    let text = "MEASURES FIRST(B.v) AS first, LAST(B.v, 1) AS before, PREV(A.v) AS earlier, COUNT(B.*) AS n, COUNT(*) AS every, AVG(U.v) AS mean,
        SUM(B.v * 2) AS twice, MIN(v) AS low, MAX(B.v) - A.v AS rise, C.v, CLASSIFIER() AS name, event_time(C) - FIRST(event_time()) AS took, source.id
        ONE ROW PER MATCH AFTER MATCH SKIP PAST LAST ROW PATTERN (A B+ C) SUBSET U = (A, C) DEFINE B AS v > PREV(v), C AS C.v < PREV(C.v)";
    let expected = json!([{"first": 3, "before": 4, "earlier": 9, "n": 3, "every": 5, "mean": 3.5, "twice": 28, "low": 1, "rise": 6, "v": 6, "name": "C", "took": "PT4S", "id": "s"}]);
    assert_eq!(over_values(text, None, &[9, 1, 3, 4, 7, 6]), expected);
}

#[test]
fn a_reluctant_match_is_sent_when_it_is_complete_and_the_search_goes_on_after_it() {
    let text = "MEASURES A.v AS a, B.v AS b PATTERN (A B+?) DEFINE B AS B.v > A.v";
    assert_eq!(
        over_values(text, None, &[1, 2, 3, 4, 0, 5]),
        json!([{"a": 1, "b": 2}, {"a": 3, "b": 4}, {"a": 0, "b": 5}])
    );
}

#[test]
fn a_quantifier_at_the_end_takes_all_the_rows_that_fit() {
    let lengths = |pattern: &str, within, values: &[i64]| {
        let text = format!("MEASURES COUNT(*) AS n PATTERN ({pattern}) DEFINE A AS v = 1, B AS v >= 2, C AS v = 3");
        over_values(&text, within, values)
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["n"].as_i64().unwrap())
            .collect::<Vec<_>>()
    };
    assert_eq!(lengths("A B C+", None, &[1, 2, 3, 3, 1, 2, 3]), [4, 3]);
    assert_eq!(lengths("A B* C*", None, &[1, 1, 2, 3, 0, 1]), [1, 3, 1]);
    assert_eq!(lengths("A B C{1,2}", None, &[1, 2, 3, 3, 3]), [4]);
    assert_eq!(lengths("A B C+", Some(3), &[1, 2, 3, 3, 3, 3]), [4]);
    // The rows of a repetition that is left unfinished can start the next match.
    assert_eq!(lengths("(A B C)+", None, &[1, 2, 3, 1, 2, 3, 1, 1, 2, 3, 1, 2]), [6, 3]);
    assert_eq!(lengths("A (B B B)? | C", None, &[1, 3, 3, 0]), [1, 1, 1]);
    // As in SQL, the earlier quantifier has the first choice.
    let text = "MEASURES COUNT(B.*) AS b, COUNT(C.*) AS c PATTERN (B+ C+) DEFINE B AS v >= 2, C AS v = 3";
    assert_eq!(over_values(text, None, &[2, 3, 3, 3, 0]), json!([{"b": 3, "c": 1}]));
}

#[test]
fn an_order_that_is_no_time_is_obeyed() {
    let text = "ORDER BY v MEASURES A.v AS a, B.v AS b, C.v AS c PATTERN (A B C)";
    assert_eq!(over_values(text, Some(60), &[10, 9, 100]), json!([{"a": 9, "b": 10, "c": 100}]));
    let texts = |values: [&str; 3]| (0..).zip(values.map(|v| json!({"v": v}))).collect::<Vec<_>>();
    assert_eq!(matches(text, None, &texts(["10", "9", "100"]), &[2]), [json!({"a": "9", "b": "10", "c": "100"})]);
    assert_eq!(matches(text, None, &texts(["b", "c", "a"]), &[]), [json!({"a": "a", "b": "b", "c": "c"})]);
}

#[test]
fn min_and_max_deliver_the_type_that_they_compared() {
    let records: Vec<_> = (0..).zip(["n/a", "9", "10"].map(|v| json!({"v": v}))).collect();
    let found = matches("MEASURES MIN(v) AS low, MAX(v) AS high PATTERN (A{3})", None, &records, &[]);
    assert_eq!(found, [json!({"low": 9, "high": 10})]);
}

#[test]
fn a_late_row_takes_its_place_unless_a_match_was_sent_that_is_later() {
    let text = "MEASURES A.v AS a, B.v AS b PATTERN (A B) DEFINE A AS v < 5, B AS v >= 5";
    let records = [(10, 7), (5, 1), (6, 2), (20, 3), (21, 8)].map(|(second, v)| (second, json!({"v": v})));
    assert_eq!(matches(text, Some(60), &records, &[]), [json!({"a": 1, "b": 7}), json!({"a": 3, "b": 8})]);
}

#[test]
fn a_backlog_behind_a_newer_report_raises_no_alarm_and_a_wrong_clock_makes_no_record_late() {
    let records = |rows: &[(i64, i64)]| rows.iter().map(|(second, v)| (*second, json!({"v": v}))).collect::<Vec<_>>();
    let silence = "MEASURES v PATTERN (A $)";
    let far = 200_000_000_000;
    assert_eq!(matches(silence, Some(10), &records(&[(30, 3), (0, 0), (5, 1), (15, 2)]), &[]), [json!({"v": 3})]);
    assert_eq!(matches(silence, Some(10), &records(&[(far, 9), (0, 0), (5, 1)]), &[]), [json!({"v": 1})]);
    let rise = "MEASURES B.v PATTERN (A B) DEFINE B AS B.v > A.v";
    assert_eq!(
        matches(rise, None, &records(&[(far, 9), (0, 0), (1, 1), (2, 2)]), &[]),
        [json!({"v": 9}), json!({"v": 2})]
    );
}

#[test]
fn untyped_text_that_is_a_number_compares_as_one() {
    let records = [(0, json!({"v": "9"})), (1, json!({"v": "10"}))];
    assert_eq!(matches("MEASURES v PATTERN (B) DEFINE B AS v > PREV(v)", None, &records, &[]), [json!({"v": "10"})]);
}

#[test]
fn what_is_wrong_or_not_supported_is_refused_by_name() {
    for (text, words) in [
        ("MEASURES A.v AS v", "needs a PATTERN"),
        ("v > 1", "PATTERN (…) is expected"),
        ("PATTERN (A B", "but it ends"),
        ("PATTERN (A{3,2})", "allows no row"),
        ("PATTERN ((A{100}){100})", "more than 4000"),
        ("PATTERN (A NOT B C)", "only at the very end"),
        ("PATTERN (A $)", "need `within`"),
        ("PATTERN (PERMUTE(A, B))", "PERMUTE"),
        ("PATTERN (A) DEFINE B AS v > 1", "`B` is not a variable"),
        ("PATTERN (A) DEFINE A AS C.v > 1", "`C` is not a variable"),
        ("PATTERN (A) DEFINE A AS NEXT(v) > 1", "NEXT"),
        ("PATTERN (A B) DEFINE B AS SUM(A.v + B.v) > 1", "one variable"),
        ("PATTERN (A) DEFINE A AS consumer.id = 'x'", "only `source.id`"),
        ("MEASURES A.v + 1 PATTERN (A)", "needs a name"),
        ("ALL ROWS PER MATCH PATTERN (A)", "ALL ROWS"),
        ("AFTER MATCH SKIP TO NEXT ROW PATTERN (A)", "PAST LAST ROW"),
        ("ORDER BY at DESC PATTERN (A)", "the earliest first"),
        ("PARTITION BY PATTERN (A)", "empty"),
        ("MEASURES COUNT(DISTINCT A.v) AS n PATTERN (A)", "DISTINCT"),
    ] {
        let refusal = compile(text, None).err().unwrap_or_else(|| panic!("{text} is accepted")).detail;
        assert!(refusal.contains(words), "{text}: {refusal}");
    }
}

/// All rows of a partition, and the variables of those from `start` on. The last of these is being tried.
struct Trial<'a> {
    values: &'a [i64],
    start: usize,
    path: &'a [u8],
}

impl Trial<'_> {
    fn of(&self, variable: u8) -> Vec<i64> {
        self.path
            .iter()
            .zip(&self.values[self.start..])
            .filter(|(own, _)| **own == variable)
            .map(|(_, value)| *value)
            .collect()
    }

    fn back(&self, rows: usize) -> Option<i64> {
        (self.start + self.path.len() - 1).checked_sub(rows).map(|row| self.values[row])
    }
}

type Condition = (&'static str, fn(&Trial<'_>) -> bool);

/// A is variable 0, as each pattern starts with it.
const CONDITIONS: [Condition; 9] = [
    ("TRUE", |_| true),
    ("v < 2", |it| it.back(0) < Some(2)),
    ("v >= 2", |it| it.back(0) >= Some(2)),
    ("v > PREV(v)", |it| it.back(1).is_some() && it.back(0) > it.back(1)),
    ("v <> PREV(v, 2)", |it| it.back(2).is_some() && it.back(0) != it.back(2)),
    ("v >= FIRST(v)", |it| it.back(0) >= Some(it.values[it.start])),
    ("v <= A.v", |it| it.of(0).last().is_some_and(|a| it.back(0) <= Some(*a))),
    ("SUM(A.v) > 2", |it| it.of(0).iter().sum::<i64>() > 2),
    ("COUNT(*) > 2 AND MAX(A.v) > v", |it| it.path.len() > 2 && it.of(0).into_iter().max() > it.back(0)),
];

fn pattern(random: &mut Rng, depth: u8) -> String {
    let parts = (0..random.usize(1..=2)).map(|_| {
        let part = match (depth, random.u8(..3)) {
            (1.., 0) => format!("({} | {})", pattern(random, depth - 1), pattern(random, depth - 1)),
            _ => ["A", "B", "C"][random.usize(..3)].to_owned(),
        };
        // An optional group that may itself be empty has no one order of preference.
        let quantifiers: &[&str] = if part.contains(['*', '?']) {
            &[""]
        } else {
            &["", "", "*", "+", "?", "*?", "+?", "{2}", "{1,2}", "{2,}"]
        };
        part + quantifiers[random.usize(..quantifiers.len())]
    });
    parts.collect::<Vec<_>>().join(" ")
}

/// All the extensions of `path` that the pattern allows, in order of preference.
fn extensions(pattern_expr: &PatternExpr, path: Vec<u8>, holds: &dyn Fn(&[u8]) -> bool) -> Vec<Vec<u8>> {
    match pattern_expr {
        PatternExpr::Row(variable) => {
            Some([&path[..], &[*variable]].concat()).filter(|path| holds(path)).into_iter().collect()
        }
        PatternExpr::Concat(parts) => parts
            .iter()
            .fold(vec![path], |paths, part| paths.into_iter().flat_map(|path| extensions(part, path, holds)).collect()),
        PatternExpr::Alternation(parts) => {
            parts.iter().flat_map(|part| extensions(part, path.clone(), holds)).collect()
        }
        PatternExpr::Repeat { max: Some(0), .. } => vec![path],
        PatternExpr::Repeat { part, min, max, is_greedy } => {
            let rest = PatternExpr::Repeat {
                part: part.clone(),
                min: min.saturating_sub(1),
                max: max.map(|max| max - 1),
                is_greedy: *is_greedy,
            };
            let more =
                extensions(part, path.clone(), holds).into_iter().flat_map(|path| extensions(&rest, path, holds));
            let stop = (*min == 0).then_some(path);
            if *is_greedy { more.chain(stop).collect() } else { stop.into_iter().chain(more).collect() }
        }
    }
}

/// With `is_greedy`, the pattern ends in a variable that may repeat without bound.
fn naive(
    nfa: &PatternNfa,
    is_greedy: bool,
    conditions: &[Condition],
    times: &[i64],
    values: &[i64],
) -> Vec<(usize, Vec<u8>)> {
    let definition = &nfa.definition;
    let within = nfa.within.map(|ms| ms / 1000);
    let mut from = 0;
    let mut found = Vec::new();
    loop {
        let all = (from..values.len()).flat_map(|start| {
            let is_in_time =
                move |row: usize| row < times.len() && within.is_none_or(|within| times[row] <= times[start] + within);
            let holds = |path: &[u8]| {
                is_in_time(start + path.len() - 1)
                    && conditions[usize::from(path[path.len() - 1])].1(&Trial { values, start, path })
            };
            let is_unbroken = |path: &Vec<u8>| {
                (start + path.len()..).take_while(|row| is_in_time(*row)).all(|row| match definition.absence {
                    Some(Absence::Of(variable)) => {
                        !conditions[usize::from(variable)].1(&Trial { values, start: row, path: &[variable] })
                    }
                    other => other.is_none(),
                })
            };
            let paths = extensions(&definition.pattern, Vec::new(), &holds).into_iter().filter(is_unbroken);
            paths.map(|path| (start, path)).collect::<Vec<_>>()
        });
        let first = match definition.absence {
            None => {
                let all: Vec<_> = all.collect();
                let end = |index: usize| all[index].0 + all[index].1.len();
                // It gives way to a preferred match that is one row longer, for as long as there is one.
                let longer = |best: &usize| (0..*best).find(|other| is_greedy && end(*other) == end(*best) + 1);
                let first = (0..all.len()).min_by_key(|index| end(*index));
                std::iter::successors(first, longer).last().map(|best| all[best].clone())
            }
            Some(_) => all.min_by_key(|(start, path)| (*start, std::cmp::Reverse(path.len()))),
        };
        let Some((start, path)) = first else { return found };
        from = start + path.len();
        found.push((start, path));
    }
}

#[test]
fn the_automaton_finds_what_a_backtracking_search_finds_also_across_kills() {
    let mut hits = 0;
    for seed in seeds(600) {
        let mut random = Rng::with_seed(seed);
        let within = (random.u8(..4) > 0).then(|| random.i64(2..12));
        let endings = [" E", " E+?", " E+", " E*", " E{2,}", " $", " NOT D"];
        let ending = endings[random.usize(..if within.is_some() { 7 } else { 5 })];
        let is_greedy = endings[2..5].contains(&ending);
        let pattern_expr = format!("PATTERN (A {}{ending})", pattern(&mut random, 1));
        let variables = compile(&pattern_expr, within).unwrap().definition.variables;
        let conditions: Vec<_> =
            variables.iter().map(|name| CONDITIONS[random.usize(if name == "D" { 1..5 } else { 0..9 })]).collect();
        let defines = variables
            .iter()
            .zip(&conditions)
            .map(|(name, (text, _))| format!("{name} AS {text}"))
            .collect::<Vec<_>>()
            .join(", ");
        let counts: String =
            variables.iter().map(|name| format!(", COUNT({name}.*) AS {name}, SUM({name}.n) AS sum{name}")).collect();
        let text = format!("PARTITION BY p MEASURES p, FIRST(n) AS start{counts} {pattern_expr} DEFINE {defines}");

        let mut second = 0;
        let mut rows = [(); 2].map(|()| (Vec::new(), Vec::new()));
        let mut records = Vec::new();
        for _ in 0..18 {
            let partition = random.usize(..2);
            let value = random.i64(0..4);
            second += random.i64(0..3);
            records.push((second, json!({"p": partition, "n": rows[partition].0.len(), "v": value})));
            rows[partition].0.push(second);
            rows[partition].1.push(value);
        }
        let got = matches(&text, within, &records, &[random.usize(..18), random.usize(..18)]);
        for (partition, (times, values)) in rows.iter().enumerate() {
            let expected = naive(&compile(&text, within).unwrap(), is_greedy, &conditions, times, values)
                .into_iter()
                .map(|(start, path)| {
                    let mut measures = json!({"p": partition, "start": start});
                    for (variable, name) in (0..).zip(&variables) {
                        let own: Vec<_> =
                            (start..).zip(&path).filter(|(_, own)| **own == variable).map(|(row, _)| row).collect();
                        measures[name] = own.len().into();
                        measures[format!("sum{name}")] = json!((!own.is_empty()).then(|| own.iter().sum::<usize>()));
                    }
                    measures
                });
            let got: Vec<_> = got.iter().filter(|measures| measures["p"] == partition).cloned().collect();
            assert_eq!(
                got,
                expected.collect::<Vec<_>>(),
                "seed {seed}: {text} within {within:?} on {values:?} at {times:?}"
            );
            hits += got.len();
        }
    }
    assert!(hits > 300, "{hits} matches test too little");
}
