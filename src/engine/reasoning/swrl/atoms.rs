//! Reads the atoms of SWRL rules from their [RDF syntax](https://www.w3.org/submissions/SWRL/#5).

use indexmap::IndexSet;
use oxigraph::model::Term;

use super::{SAME_AS, SWRL};
use crate::engine::graph::datatypes::is_datatype;
use crate::engine::graph::vocabulary::{iri, owl, rdf, show};
use crate::engine::graph::{HashedTerm, Pattern, Scope, Slot, TermId, View};
use crate::engine::reasoning::rule::MAX_PATTERNS;
use crate::model::{Error, Result, excerpt};

const LABEL: &str = "http://www.w3.org/2000/01/rdf-schema#label";
const IS_ENABLED: &str = "http://swrl.stanford.edu/ontologies/3.3/swrla.owl#isRuleEnabled";

pub type Argument = Slot<HashedTerm>;

/// One condition or conclusion of a SWRL rule.
#[derive(Clone)]
pub enum Atom {
    /// A class, property or `differentFrom` atom.
    Triple(Pattern<HashedTerm>),
    /// A `sameAs` atom.
    Same(Argument, Argument),
    InDatatype(Argument, HashedTerm),
    OneOf(Argument, Vec<HashedTerm>),
    /// A built-in, with at least one argument.
    Builtin(Term, Vec<Argument>),
}

impl Atom {
    /// The atom as a triple pattern, unless it is a built-in or a data range.
    pub fn as_triple(&self) -> Option<Pattern<HashedTerm>> {
        match self {
            Self::Triple(triple) => Some(triple.clone()),
            Self::Same(a, b) => Some([a.clone(), Slot::Term(iri(SAME_AS)), b.clone()]),
            _ => None,
        }
    }

    /// The arguments that other atoms must bind first.
    pub fn inputs(&self) -> &[Argument] {
        match self {
            Self::Triple(_) | Self::Same(..) => &[],
            Self::InDatatype(argument, _) | Self::OneOf(argument, _) => std::slice::from_ref(argument),
            Self::Builtin(name, arguments) => &arguments[usize::from(!super::builtins::is_test(name))..],
        }
    }

    pub fn arguments_mut(&mut self) -> Vec<&mut Argument> {
        match self {
            Self::Triple(triple) => triple.iter_mut().collect(),
            Self::Same(a, b) => vec![a, b],
            Self::InDatatype(argument, _) | Self::OneOf(argument, _) => vec![argument],
            Self::Builtin(_, arguments) => arguments.iter_mut().collect(),
        }
    }
}

/// A SWRL rule as its document states it.
#[derive(Clone)]
pub struct SwrlRule {
    pub body: Vec<Atom>,
    pub head: Vec<Atom>,
    /// The variables' names, by their indexes.
    pub variables: Vec<String>,
    /// Whether the body has a `differentFrom` atom.
    pub asks_for_differences: bool,
}

/// Reads SWRL rules from the graph of one document.
pub struct SwrlReader<'a> {
    pub view: View<'a>,
}

impl SwrlReader<'_> {
    fn swrl(&self, name: &str) -> Option<TermId> {
        self.view.find(&iri(&format!("{SWRL}{name}")))
    }

    fn is_a(&self, node: TermId, class: &str) -> bool {
        self.swrl(class).is_some_and(|class| self.view.is_a(node, class))
    }

    fn required(&self, node: TermId, property: &str) -> Result<TermId> {
        let value = self.swrl(property).and_then(|property| self.view.object(node, property));
        value.ok_or_else(|| Error::invalid(format!("swrl:{property} is missing")))
    }

    fn list(&self, node: TermId, property: &str) -> Result<Vec<TermId>> {
        let members = self.view.list(self.required(node, property)?).filter(|members| members.len() <= MAX_PATTERNS);
        members.ok_or_else(|| {
            Error::invalid(format!("swrl:{property} is not a well-formed list of up to {MAX_PATTERNS} members"))
        })
    }

    fn text(&self, node: TermId, property: &str) -> Option<&str> {
        match self.view.term(self.view.object(node, self.view.find(&iri(property))?)?) {
            Term::Literal(literal) => Some(literal.value()),
            _ => None,
        }
    }

    /// The nodes of the rules in the order of the document, without those that were switched off in the editor.
    pub fn enabled_rules(&self) -> Vec<TermId> {
        let heads =
            self.swrl("head").into_iter().flat_map(|head| self.view.matching([None, Some(head), None], Scope::Both));
        let mut rules: Vec<_> = heads.map(|[rule, ..]| rule).collect();
        rules.retain(|rule| !matches!(self.text(*rule, IS_ENABLED), Some("false" | "0")));
        rules.sort_unstable();
        rules.dedup();
        rules
    }

    /// The rule's label or IRI, for messages.
    pub fn title(&self, rule: TermId) -> Option<String> {
        let label =
            self.text(rule, LABEL).filter(|label| !label.is_empty()).map(|label| format!("\"{}\"", excerpt(label, 80)));
        label.or_else(|| Some(self.view.term(rule)).filter(|term| term.is_named_node()).map(show))
    }

    pub fn rule(&self, rule: TermId) -> Result<SwrlRule> {
        let mut variables = IndexSet::new();
        let mut read = |part: &str| -> Result<Vec<Atom>> {
            self.list(rule, part)?.into_iter().map(|atom| self.atom(atom, &mut variables)).collect()
        };
        let mut body = read("body")?;
        let head = read("head")?;
        // Membership of owl:Thing is not stored, so such an atom is dropped if another atom binds its variable.
        let thing = [rdf::TYPE, owl::THING].map(|id| Slot::Term(self.view.hashed(id).clone()));
        let is_thing_atom = |atom: &Atom| matches!(atom, Atom::Triple([_, rest @ ..]) if *rest == thing);
        let bound: Vec<_> =
            body.iter().filter(|atom| !is_thing_atom(atom)).filter_map(Atom::as_triple).flatten().collect();
        body.retain(|atom| {
            !is_thing_atom(atom) || !matches!(atom, Atom::Triple([member, ..]) if bound.contains(member))
        });
        Ok(SwrlRule {
            asks_for_differences: self
                .list(rule, "body")?
                .iter()
                .any(|atom| self.is_a(*atom, "DifferentIndividualsAtom")),
            variables: variables.iter().map(|id| show(self.view.term(*id))).collect(),
            body,
            head,
        })
    }

    fn atom(&self, atom: TermId, variables: &mut IndexSet<TermId>) -> Result<Atom> {
        let constant = |id: TermId| Slot::Term(self.view.hashed(id).clone());
        let mut argument = |id: TermId| match self.is_variable(id) {
            true => Slot::Variable(variables.insert_full(id).0 as u16),
            false => constant(id),
        };
        if let Ok(builtin) = self.required(atom, "builtin") {
            let arguments: Vec<_> = self.list(atom, "arguments")?.into_iter().map(argument).collect();
            if arguments.is_empty() {
                return Err(Error::invalid(format!("{} has no arguments", show(self.view.term(builtin)))));
            }
            return Ok(Atom::Builtin(self.view.term(builtin).clone(), arguments));
        }
        let first = argument(self.required(atom, "argument1")?);
        if let Ok(class) = self.required(atom, "classPredicate") {
            let counts =
                [owl::MIN_CARDINALITY, owl::CARDINALITY, owl::MIN_QUALIFIED_CARDINALITY, owl::QUALIFIED_CARDINALITY];
            if counts.into_iter().any(|count| self.view.object(class, count).is_some()) {
                return Err(Error::invalid("a class with a minimum or an exact cardinality is outside OWL 2 RL"));
            }
            return Ok(Atom::Triple([first, constant(rdf::TYPE), constant(class)]));
        }
        if let Ok(range) = self.required(atom, "dataRange") {
            return match self.view.object(range, owl::ONE_OF).and_then(|list| self.view.list(list)) {
                Some(values) => {
                    Ok(Atom::OneOf(first, values.iter().map(|id| self.view.hashed(*id).canonical()).collect()))
                }
                None if is_datatype(self.view.term(range)) => {
                    Ok(Atom::InDatatype(first, self.view.hashed(range).clone()))
                }
                None => Err(Error::invalid(
                    "a data range must be an XSD datatype or owl:oneOf; write facets as comparisons",
                )),
            };
        }
        let second = argument(self.required(atom, "argument2")?);
        Ok(if self.is_a(atom, "SameIndividualAtom") {
            Atom::Same(first, second)
        } else if self.is_a(atom, "DifferentIndividualsAtom") {
            Atom::Triple([first, constant(owl::DIFFERENT_FROM), second])
        } else {
            let property = self.required(atom, "propertyPredicate")?;
            match self.view.object(property, owl::INVERSE_OF).filter(|_| self.view.term(property).is_blank_node()) {
                Some(inverse) => Atom::Triple([second, constant(inverse), first]),
                None => Atom::Triple([first, constant(property), second]),
            }
        })
    }

    /// Editors put variables in `urn:swrl`, and a file cut from a larger one may lack their declarations.
    fn is_variable(&self, id: TermId) -> bool {
        self.is_a(id, "Variable")
            || matches!(self.view.term(id), Term::NamedNode(iri) if iri.as_str().starts_with("urn:swrl"))
    }
}
