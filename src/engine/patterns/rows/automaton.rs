//! A pattern as states, each of which takes one row.

use crate::engine::filter::{MatchRecognize, ParseContext, Sequence};
use crate::model::{Error, Result, RowPattern};

/// Counts are written out, so `A{100}` has a hundred.
const MAX_NODES: usize = 4000;
const MAX_TRANSITIONS: usize = 100_000;

pub struct PatternNfa {
    pub definition: MatchRecognize,
    /// In milliseconds.
    pub(super) within: Option<i64>,
    /// Those that a match may start with, the preferred first.
    pub(super) first: Vec<usize>,
    pub(super) states: Vec<State>,
    /// How far PREV goes back.
    pub(super) lookback: usize,
}

#[derive(Default)]
pub(super) struct State {
    pub variable: u8,
    /// The preferred first.
    pub next: Vec<usize>,
    pub is_final: bool,
    /// A run here is complete, or was, and a greedy quantifier at the pattern's end may take more rows.
    pub may_grow: bool,
}

enum Node {
    End,
    Row(u8, usize),
    Fork(Vec<usize>),
}

/// Thompson's construction, from the end backwards. It gives the node with which `sequence` starts.
fn build(sequence: &Sequence, mut then: usize, nodes: &mut Vec<Node>) -> Result<usize> {
    let add = |nodes: &mut Vec<Node>, node| {
        nodes.push(node);
        let refusal =
            || Error::over_limit(format!("with its counts written out, the PATTERN has more than {MAX_NODES} parts"));
        (nodes.len() <= MAX_NODES).then_some(nodes.len() - 1).ok_or_else(refusal)
    };
    match sequence {
        Sequence::Row(variable) => add(nodes, Node::Row(*variable, then)),
        Sequence::All(parts) => parts.iter().rev().try_fold(then, |then, part| build(part, then, nodes)),
        Sequence::Any(parts) => {
            let starts = parts.iter().map(|part| build(part, then, nodes)).collect::<Result<_>>()?;
            add(nodes, Node::Fork(starts))
        }
        Sequence::Repeat { part, least, most, is_greedy } => {
            let (exit, fork) =
                (then, |more, exit| Node::Fork(if *is_greedy { vec![more, exit] } else { vec![exit, more] }));
            if most.is_none() {
                then = add(nodes, Node::End)?;
                let more = build(part, then, nodes)?;
                nodes[then] = fork(more, exit);
            }
            for _ in *least..most.unwrap_or(0) {
                let more = build(part, then, nodes)?;
                then = add(nodes, fork(more, exit))?;
            }
            (0..*least).try_fold(then, |then, _| build(part, then, nodes))
        }
    }
}

/// What can come next from a node.
struct Successors {
    /// In the order of preference.
    rows: Vec<usize>,
    /// If the pattern can end here: how many of the rows are preferred to that.
    before_end: Option<usize>,
}

fn successors(from: usize, nodes: &[Node]) -> Successors {
    let mut open = vec![from];
    let mut seen = hashbrown::HashSet::new();
    let mut found = Successors { rows: Vec::new(), before_end: None };
    while let Some(node) = open.pop() {
        match &nodes[node] {
            _ if !seen.insert(node) => {}
            Node::End => found.before_end = Some(found.rows.len()),
            Node::Row(..) => found.rows.push(node),
            Node::Fork(ways) => open.extend(ways.iter().rev()),
        }
    }
    found
}

/// Marks the states that are final, or follow a final one, and that have a next.
fn mark_growing(states: &mut [State]) {
    let mut open: Vec<_> = (0..states.len()).filter(|state| states[*state].is_final).collect();
    while let Some(state) = open.pop() {
        let state = &mut states[state];
        if !state.may_grow && !state.next.is_empty() {
            state.may_grow = true;
            open.extend(&state.next);
        }
    }
}

impl PatternNfa {
    pub fn compile(pattern: &RowPattern, scope: ParseContext<'_>) -> Result<Self> {
        let within =
            pattern.within.map(|within| within.milliseconds()).transpose().map_err(|error| error.in_field("within"))?;
        MatchRecognize::parse(&pattern.text, scope)
            .and_then(|it| Self::of(it, within))
            .map_err(|error| error.in_field("pattern"))
    }

    fn of(recognition: MatchRecognize, within: Option<i64>) -> Result<Self> {
        if recognition.absence.is_some() && within.is_none() {
            return Err(Error::invalid("NOT and `$` need `within`, which says how long to wait"));
        }
        let mut nodes = vec![Node::End];
        let mut transitions = 0;
        let start = build(&recognition.sequence, 0, &mut nodes)?;
        let state = |node: &Node| {
            let &Node::Row(variable, then) = node else { return Ok(State::default()) };
            let Successors { rows: mut next, before_end } = successors(then, &nodes);
            // What comes after the end in preference is never chosen, unless an absence can still undo the match.
            if let Some(preferred) = before_end.filter(|_| recognition.absence.is_none()) {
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
        let lookback =
            recognition.defining.iter().chain(&recognition.measured).map(|reference| reference.back).max().unwrap_or(0);
        Ok(Self { within, first: successors(start, &nodes).rows, states, lookback, definition: recognition })
    }
}
