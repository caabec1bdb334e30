//! Reads axioms out of a graph, and puts a rule together from its atoms.

use hashbrown::HashSet;
use oxigraph::model::Term;

use super::triple as t;
use crate::graph::vocabulary::owl::*;
use crate::graph::vocabulary::rdf::TYPE;
use crate::graph::vocabulary::rdfs::DATATYPE;
use crate::graph::{Pattern, Scope, Slot, TermId, Triple, View};
use crate::reasoning::datatypes::is_datatype;
use crate::reasoning::rule::{Guard, Logic, MOST_PATTERNS, Role, Rule};

/// One condition of a rule's body.
pub(super) enum Atom {
    Triple(Pattern),
    /// Membership of a class or a data range.
    Is(Slot, TermId),
    Guard(Guard),
}

pub(super) struct Specialiser<'a> {
    pub view: View<'a>,
    pub shortcuts: &'a HashSet<Triple>,
    pub rules: Vec<Rule>,
}

impl<'a> Specialiser<'a> {
    /// The subject and the object of each axiom with this predicate that needs a rule.
    pub fn pairs(&self, predicate: TermId) -> impl Iterator<Item = (TermId, TermId)> + use<'a> {
        let (view, shortcuts) = (self.view, self.shortcuts);
        // A literal's type is checked but not kept, so nothing would pass it up to a datatype.
        let is_needed = move |triple: &Triple| !shortcuts.contains(triple) || is_datatype(view.term(triple[2]));
        view.matching([None, Some(predicate), None], Scope::Both).filter(is_needed).map(|[s, _, o]| (s, o))
    }

    /// Each axiom whose object is a list that is not empty: its triple, and the list's members.
    pub fn lists(&self, predicate: TermId) -> impl Iterator<Item = (Triple, Vec<TermId>)> + use<'a> {
        let view = self.view;
        self.pairs(predicate).filter_map(move |(subject, list)| {
            Some(([subject, predicate, list], view.list(list).filter(|members| !members.is_empty())?))
        })
    }

    /// Each axiom of a class such as `owl:AllDifferent`, with its members.
    pub fn members(&self, class: TermId) -> impl Iterator<Item = (TermId, Vec<TermId>)> + use<'a> {
        let view = self.view;
        let lists = self.lists(MEMBERS).chain(self.lists(DISTINCT_MEMBERS));
        lists.map(|([axiom, ..], members)| (axiom, members)).filter(move |(axiom, _)| view.is_a(*axiom, class))
    }

    /// Each restriction of a kind, with its property and its filler.
    pub fn restricted(&self, kind: TermId) -> impl Iterator<Item = (TermId, TermId, TermId)> + use<'a> {
        let view = self.view;
        self.pairs(kind)
            .flat_map(move |(class, filler)| view.objects(class, ON_PROPERTY).map(move |p| (class, p, filler)))
    }

    /// A triple with a property expression, which may be `[owl:inverseOf p]`.
    pub fn edge(&self, from: impl Into<Slot>, property: TermId, to: impl Into<Slot>) -> Pattern {
        match self.view.object(property, INVERSE_OF).filter(|_| self.view.term(property).is_blank_node()) {
            Some(inverse) => t(to, inverse, from),
            None => t(from, property, to),
        }
    }

    pub fn has(&self, from: impl Into<Slot>, property: TermId, to: impl Into<Slot>) -> Atom {
        Atom::Triple(self.edge(from, property, to))
    }

    /// The datatypes whose intersection a data range is; none if it is a class.
    fn datatypes(&self, range: TermId) -> Vec<TermId> {
        let is_named = |id: &TermId| is_datatype(self.view.term(*id));
        let parts =
            || self.view.list(self.view.object(range, INTERSECTION_OF).filter(|_| self.view.is_a(range, DATATYPE))?);
        if is_named(&range) {
            vec![range]
        } else {
            parts().filter(|parts| parts.iter().all(is_named)).unwrap_or_default()
        }
    }

    /// Adds a rule. With no head, its body is a contradiction.
    pub fn add(
        &mut self,
        name: &str,
        axiom: &[Triple],
        atoms: impl IntoIterator<Item = Atom>,
        head: impl IntoIterator<Item = Pattern>,
    ) {
        let mut logic = Logic { body: Vec::new(), guards: Vec::new(), head: head.into_iter().collect() };
        let mut is_fact = true;
        for atom in atoms {
            is_fact = false;
            match atom {
                Atom::Triple(pattern) => logic.body.push(pattern),
                Atom::Guard(guard) => logic.guards.push(guard),
                Atom::Is(_, THING) => {}
                Atom::Is(slot, class) => match self.datatypes(class).as_slice() {
                    [] => logic.body.push(t(slot, TYPE, class)),
                    parts => logic
                        .guards
                        .extend(parts.iter().map(|id| Guard::InDatatype(slot, self.view.hashed(*id).clone()))),
                },
            }
        }
        if (is_fact || !logic.body.is_empty()) && logic.body.len() <= MOST_PATTERNS {
            let role = if is_fact || logic.head.is_empty() { Role::Schema } else { Role::Data };
            self.rules.push(Rule { axiom: axiom.into(), ..Rule::specialised(name, role, logic) });
        }
    }
}

pub(super) fn cardinality(term: &Term) -> Option<u64> {
    if let Term::Literal(literal) = term { literal.value().parse().ok() } else { None }
}
