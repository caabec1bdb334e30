//! Compiles [SWRL](https://www.w3.org/submissions/SWRL/) rules, in the RDF form that Protégé saves.
//!
//! Class and property atoms become triple patterns. Built-ins become SPARQL expressions, ordered so that each comes
//! after those that compute its inputs. So `kg(?t, ?w) ∧ swrlb:greaterThan(?w, 7500) →
//! Heavy(?t)` becomes the same rule as `CONSTRUCT { ?t a :Heavy } WHERE { ?t :kg ?w FILTER(?w > 7500) }`.
//!
//! These are pure functions of a document.

mod atoms;
mod builtins;

use oxigraph::model::{Term, Variable};
use spargebra::algebra;

use self::atoms::{Argument, Atom, SwrlReader, SwrlRule};
use self::builtins::Translation;
use super::rule::{ParsedRule, Step};
use crate::engine::graph::vocabulary::{iri, show};
use crate::engine::graph::{Layer, Slot, Statements, datatypes};
use crate::engine::sparql::Expression;
use crate::model::{Error, Id, Result};

const SWRL: &str = "http://www.w3.org/2003/11/swrl#";
const SQWRL: &str = "http://sqwrl.stanford.edu/ontologies/built-ins/";
const SAME_AS: &str = "http://www.w3.org/2002/07/owl#sameAs";
/// Each `sameAs` atom of a body doubles the number of compiled rules.
const MAX_SAME_AS_ATOMS: usize = 6;

/// The SWRL rules of one document.
#[derive(Default)]
pub struct Rules {
    /// How many rules the document states, has not switched off, and can be run.
    pub count: usize,
    pub compiled: Vec<ParsedRule>,
    /// Whether the body of some rule has a `differentFrom` atom.
    pub asks_for_differences: bool,
    /// One for each rule that cannot be run.
    pub warnings: Vec<String>,
}

/// Whether a term is one of SWRL's own.
pub fn is_in_namespace(term: &Term) -> bool {
    matches!(term, Term::NamedNode(iri) if iri.as_str().starts_with(SWRL))
}

/// Compiles all the enabled SWRL rules among a document's triples.
pub fn compile(document: &Id, statements: &Statements) -> Rules {
    let mut rules = Rules::default();
    if !statements.mentions(&iri(&format!("{SWRL}head"))) {
        return rules;
    }
    let mut graph = Layer::bottom();
    graph.add_statements(None, statements);
    let reader = SwrlReader { view: graph.view() };
    for (number, node) in reader.enabled_rules().into_iter().enumerate() {
        let name =
            format!("the SWRL rule {} of `{document}`", reader.title(node).unwrap_or_else(|| (number + 1).to_string()));
        match reader.rule(node).and_then(|written| Ok((variants(&name, &written)?, written))) {
            Ok((compiled, written)) => {
                rules.count += 1;
                rules.asks_for_differences |= written.asks_for_differences;
                rules.compiled.extend(compiled);
            }
            Err(cause) => rules.warnings.push(format!("{name} cannot be run: {cause}")),
        }
    }
    rules
}

/// `x owl:sameAs x` is never stored, so a body's `sameAs(x, y)` gives two rules: one that looks for
/// the triple, and one in which x and y are the same variable.
fn variants(name: &str, written: &SwrlRule) -> Result<Vec<ParsedRule>> {
    let is_query =
        |atom: &Atom| matches!(atom, Atom::Builtin(Term::NamedNode(name), _) if name.as_str().starts_with(SQWRL));
    if written.body.iter().chain(&written.head).any(is_query) {
        return Err(Error::invalid("it is a query in SQWRL, which concludes nothing"));
    }
    let equalities = written.body.iter().filter(|atom| matches!(atom, Atom::Same(..))).count();
    if equalities > MAX_SAME_AS_ATOMS {
        return Err(Error::over_limit(format!("a body may have {MAX_SAME_AS_ATOMS} sameAs atoms")));
    }
    let mut rules = vec![build_rule(name, written)?];
    for merged in 1..1_u32 << equalities {
        // Merging may leave a variable unbound; that variant would hold of everything.
        rules.extend(merge(written.clone(), merged).and_then(|variant| build_rule(name, &variant).ok()));
    }
    Ok(rules)
}

/// Unifies the two sides of each `sameAs` atom that has its bit set in `merged`. `None` if two of them are different
/// constants.
fn merge(mut rule: SwrlRule, merged: u32) -> Option<SwrlRule> {
    let positions: Vec<_> = (0..rule.body.len()).filter(|index| matches!(rule.body[*index], Atom::Same(..))).collect();
    for (_, position) in positions.into_iter().enumerate().rev().filter(|(bit, _)| merged & (1 << bit) != 0) {
        let Atom::Same(a, b) = rule.body.remove(position) else { continue };
        let (old, new) = match (a, b) {
            (variable @ Slot::Variable(_), other) | (other, variable @ Slot::Variable(_)) => (variable, other),
            (a, b) => (a == b).then_some((a, b))?,
        };
        let arguments = rule.body.iter_mut().chain(&mut rule.head).flat_map(Atom::arguments_mut);
        arguments.filter(|argument| **argument == old).for_each(|argument| *argument = new.clone());
    }
    Some(rule)
}

fn build_rule(name: &str, written: &SwrlRule) -> Result<ParsedRule> {
    let rule = ParsedRule { name: name.to_owned(), variables: written.variables.len(), ..ParsedRule::default() };
    let mut builder = RuleBuilder { names: &written.variables, bound: Vec::new(), rule };
    let mut waiting = Vec::new();
    for atom in &written.body {
        match atom.as_triple() {
            Some(triple) => {
                builder.bound.extend(triple.iter().cloned());
                builder.rule.body.push(triple);
            }
            None => waiting.push(atom),
        }
    }
    // Built-ins may be written in any order; each goes after those that compute its inputs.
    while !waiting.is_empty() {
        let ready = waiting.iter().position(|atom| builder.unbound(atom.inputs()).is_none());
        builder.constrain(waiting.remove(ready.unwrap_or(0)))?;
    }
    for atom in &written.head {
        let triple =
            atom.as_triple().ok_or_else(|| Error::invalid("a built-in or a data range cannot stand in a head"))?;
        builder.require_bound(&triple)?;
        builder.rule.head.push(triple);
    }
    builder.rule.validated()
}

/// A rule that is being compiled, with the arguments that are bound so far.
struct RuleBuilder<'a> {
    names: &'a [String],
    bound: Vec<Argument>,
    rule: ParsedRule,
}

impl RuleBuilder<'_> {
    /// The first of the arguments that is a variable and is not bound yet.
    fn unbound(&self, arguments: &[Argument]) -> Option<u16> {
        arguments.iter().find_map(|argument| match argument {
            Slot::Variable(variable) if !self.bound.contains(argument) => Some(*variable),
            _ => None,
        })
    }

    /// Fails if one of the arguments is not bound yet.
    fn require_bound(&self, arguments: &[Argument]) -> Result<()> {
        self.unbound(arguments).map_or(Ok(()), |variable| {
            Err(Error::invalid(format!("nothing in the body gives {} a value", self.names[usize::from(variable)])))
        })
    }

    /// Adds the guard or the steps for a data range or a built-in.
    fn constrain(&mut self, atom: &Atom) -> Result<()> {
        self.require_bound(atom.inputs())?;
        match atom {
            Atom::InDatatype(Slot::Variable(variable), datatype) => {
                self.rule.ranges.push((*variable, datatype.clone()))
            }
            Atom::InDatatype(Slot::Term(value), datatype) => {
                let holds = datatypes::contains(datatype.term(), value.term()) == Some(true);
                self.filter(&oxigraph::model::Literal::from(holds).into());
            }
            Atom::OneOf(Slot::Variable(variable), values) => self.rule.enumerations.push((*variable, values.clone())),
            Atom::OneOf(Slot::Term(value), values) => {
                let holds = values.contains(&value.canonical());
                self.filter(&oxigraph::model::Literal::from(holds).into());
            }
            Atom::Builtin(builtin, arguments) => {
                let translation = builtins::translate(builtin, arguments.iter().map(operand).collect::<Result<_>>()?)?;
                self.builtin(translation, arguments)?;
            }
            Atom::Triple(_) | Atom::Same(..) => {}
        }
        Ok(())
    }

    /// A built-in's first argument is its result. If that is still unbound, the result binds it; otherwise the two are
    /// compared.
    fn builtin(&mut self, translation: Translation, arguments: &[Argument]) -> Result<()> {
        let first = &arguments[..1];
        let equals = |value: algebra::Expression| {
            Ok::<_, Error>(algebra::Expression::Equal(operand(&first[0])?.into(), value.into()))
        };
        match (translation, self.unbound(first)) {
            (Translation::Test(test), _) => {
                self.require_bound(first)?;
                self.filter(&test);
            }
            (Translation::Value(value), None) => self.filter(&equals(value)?),
            (Translation::Value(value), Some(into)) => {
                self.rule.steps.push(Step::Bind(Expression::for_binding(&value, slot), into));
                self.filter(&algebra::Expression::Bound(variable(into)));
            }
            (Translation::Tokens(text, separator), free) => {
                let into = free.unwrap_or(self.rule.variables as u16);
                self.rule.steps.push(Step::Tokenize { text: compiled(&text), separator: compiled(&separator), into });
                if free.is_none() {
                    self.rule.variables += 1;
                    self.filter(&equals(variable(into).into())?);
                }
            }
        }
        self.bound.extend_from_slice(first);
        Ok(())
    }

    fn filter(&mut self, test: &algebra::Expression) {
        self.rule.steps.push(Step::Filter(compiled(test)));
    }
}

/// The SPARQL variable for an index in the bindings. Its name is that number.
fn variable(slot: u16) -> Variable {
    Variable::new_unchecked(slot.to_string())
}

fn slot(variable: &Variable) -> Option<u16> {
    variable.as_str().parse().ok()
}

fn compiled(expression: &algebra::Expression) -> Expression {
    Expression::new(expression, slot)
}

fn operand(argument: &Argument) -> Result<algebra::Expression> {
    match argument {
        Slot::Variable(slot) => Ok(variable(*slot).into()),
        Slot::Term(term) => match term.term() {
            Term::NamedNode(iri) => Ok(iri.clone().into()),
            Term::Literal(literal) => Ok(literal.clone().into()),
            blank => Err(Error::invalid(format!("{} cannot be an argument of a built-in", show(blank)))),
        },
    }
}
