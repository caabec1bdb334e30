//! Compiles a PATTERN into a nondeterministic finite automaton (NFA), each of whose states consumes one row.
//!
//! Thompson's construction first gives a graph of row nodes and forks. The forks (epsilon transitions) are then
//! eliminated, so that each state lists the states that may follow it, in SQL's order of preference. For `A B+ C`, the
//! state of `A` leads to `[B]`, and that of `B` leads to `[B, C]`, as the greedy `+` prefers to take another `B`.

use crate::engine::filter::{MatchRecognize, ParseContext, PatternExpr};
use crate::model::{Error, Result, RowPattern};

/// Counted repetitions are unrolled, so `A{100}` has a hundred nodes.
const MAX_NODES: usize = 4000;
const MAX_TRANSITIONS: usize = 100_000;

/// A compiled row pattern. It is immutable, and may be shared between threads.
pub struct PatternNfa {
    pub definition: MatchRecognize,
    /// The longest time that a match may span, in milliseconds.
    pub(super) within: Option<i64>,
    /// The states that a match may start in, the most preferred first.
    pub(super) first: Vec<usize>,
    pub(super) states: Vec<State>,
    /// The greatest number of rows that any PREV goes back.
    pub(super) lookback: usize,
}

#[derive(Default)]
pub(super) struct State {
    /// The variable whose condition a row must satisfy to enter this state.
    pub variable: u8,
    /// The states that may follow, the most preferred first.
    pub next: Vec<usize>,
    /// Whether the pattern may end here.
    pub is_final: bool,
    /// Whether a run in this state is or has been complete, and a greedy quantifier at the end of the pattern may still
    /// take more rows.
    pub may_grow: bool,
}

/// A node of Thompson's construction. Nodes refer to each other by index.
enum Node {
    End,
    /// Consumes a row for a variable, and goes on to a node.
    Row(u8, usize),
    /// Goes on to any of these without consuming a row, the first by preference.
    Fork(Vec<usize>),
}

/// Adds the nodes for `pattern`, to be followed by the node `then`, and returns the first. It builds from the end
/// backwards, so that each node's successor already exists.
fn build(pattern: &PatternExpr, mut then: usize, nodes: &mut Vec<Node>) -> Result<usize> {
    let add = |nodes: &mut Vec<Node>, node| {
        nodes.push(node);
        let too_large =
            || Error::over_limit(format!("with its counts written out, the PATTERN has more than {MAX_NODES} parts"));
        (nodes.len() <= MAX_NODES).then_some(nodes.len() - 1).ok_or_else(too_large)
    };
    match pattern {
        PatternExpr::Row(variable) => add(nodes, Node::Row(*variable, then)),
        PatternExpr::Concat(parts) => parts.iter().rev().try_fold(then, |then, part| build(part, then, nodes)),
        PatternExpr::Alternation(parts) => {
            let starts = parts.iter().map(|part| build(part, then, nodes)).collect::<Result<_>>()?;
            add(nodes, Node::Fork(starts))
        }
        PatternExpr::Repeat { part, min, max, is_greedy } => {
            let exit = then;
            let fork = |more, exit| Node::Fork(if *is_greedy { vec![more, exit] } else { vec![exit, more] });
            if max.is_none() {
                then = add(nodes, Node::End)?;
                let more = build(part, then, nodes)?;
                nodes[then] = fork(more, exit);
            }
            for _ in *min..max.unwrap_or(0) {
                let more = build(part, then, nodes)?;
                then = add(nodes, fork(more, exit))?;
            }
            (0..*min).try_fold(then, |then, _| build(part, then, nodes))
        }
    }
}

/// The epsilon closure of a node: what can come next without consuming a row.
struct Successors {
    /// The row nodes, in order of preference.
    rows: Vec<usize>,
    /// If the pattern can end here, how many of `rows` are preferred to ending.
    before_end: Option<usize>,
}

fn successors(from: usize, nodes: &[Node]) -> Successors {
    let mut stack = vec![from];
    let mut seen = hashbrown::HashSet::new();
    let mut found = Successors { rows: Vec::new(), before_end: None };
    while let Some(node) = stack.pop() {
        match &nodes[node] {
            _ if !seen.insert(node) => {}
            Node::End => found.before_end = Some(found.rows.len()),
            Node::Row(..) => found.rows.push(node),
            Node::Fork(branches) => stack.extend(branches.iter().rev()),
        }
    }
    found
}

/// Sets `may_grow` on each state that is final or can follow a final one, and that has a successor.
fn mark_growing(states: &mut [State]) {
    let mut stack: Vec<_> = (0..states.len()).filter(|state| states[*state].is_final).collect();
    while let Some(state) = stack.pop() {
        let state = &mut states[state];
        if !state.may_grow && !state.next.is_empty() {
            state.may_grow = true;
            stack.extend(&state.next);
        }
    }
}

impl PatternNfa {
    pub fn compile(spec: &RowPattern, context: ParseContext<'_>) -> Result<Self> {
        let within =
            spec.within.map(|within| within.milliseconds()).transpose().map_err(|error| error.in_field("within"))?;
        MatchRecognize::parse(&spec.text, context)
            .and_then(|it| Self::from_definition(it, within))
            .map_err(|error| error.in_field("pattern"))
    }

    fn from_definition(definition: MatchRecognize, within: Option<i64>) -> Result<Self> {
        if definition.absence.is_some() && within.is_none() {
            return Err(Error::invalid("NOT and `$` need `within`, which says how long to wait"));
        }
        let mut nodes = vec![Node::End];
        let mut transitions = 0;
        let start = build(&definition.pattern, 0, &mut nodes)?;
        let state = |node: &Node| {
            let &Node::Row(variable, then) = node else { return Ok(State::default()) };
            let Successors { rows: mut next, before_end } = successors(then, &nodes);
            // A state that is less preferred than ending is never chosen, unless an absence can still cancel the match.
            if let Some(preferred) = before_end.filter(|_| definition.absence.is_none()) {
                next.truncate(preferred);
            }
            transitions += next.len();
            match transitions {
                ..=MAX_TRANSITIONS => Ok(State { variable, next, is_final: before_end.is_some(), may_grow: false }),
                _ => Err(Error::over_limit("the PATTERN has too many optional parts in a row")),
            }
        };
        let mut states = nodes.iter().map(state).collect::<Result<Vec<_>>>()?;
        mark_growing(&mut states);
        let lookback = definition
            .define_references
            .iter()
            .chain(&definition.measure_references)
            .map(|reference| reference.back)
            .max()
            .unwrap_or(0);
        Ok(Self { within, first: successors(start, &nodes).rows, states, lookback, definition })
    }
}
