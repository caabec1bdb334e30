//! The tools that `axioms.rs` uses: they read axioms out of a graph, and put a rule together from its atoms.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::triple as t;
use crate::engine::budget;
use crate::engine::graph::datatypes::is_datatype;
use crate::engine::graph::vocabulary::owl::*;
use crate::engine::graph::vocabulary::rdf::{FIRST, TYPE};
use crate::engine::graph::vocabulary::rdfs::{DATATYPE, DOMAIN, RANGE, SUB_CLASS_OF, SUB_PROPERTY_OF};
use crate::engine::graph::{Layer, Pattern, Scope, Slot, TermId, Triple, View};
use crate::engine::reasoning::rule::{Guard, Logic, MAX_PATTERNS, Role, Rule};

/// One condition of a rule's body.
pub enum Atom {
    Triple(Pattern),
    /// Membership of a class or a data range.
    Is(Slot, TermId),
    Guard(Guard),
}

/// The class expression `class owl:onProperty property ; KIND filler`.
pub struct Restriction {
    pub class: TermId,
    pub property: TermId,
    /// A class, a data range, a value or a cardinality, according to the kind.
    pub filler: TermId,
}

/// Makes the rules for the axioms of a graph that have none yet.
pub struct Specialiser<'a> {
    pub view: View<'a>,
    /// The top layer of `view`.
    pub layer: &'a Layer,
    /// Whether a rule has been made before.
    pub is_known: &'a dyn Fn(&Logic) -> bool,
    /// How many more bytes the new rules may take.
    pub bytes_left: usize,
    /// The new rules. It becomes `None` once they would take more than `bytes_left`.
    pub rules: Option<Vec<Rule>>,
}

impl<'a> Specialiser<'a> {
    /// The subject and the object of each axiom with this predicate that needs a rule.
    pub fn pairs(&self, predicate: TermId) -> impl Iterator<Item = (TermId, TermId)> + use<'a> {
        self.pairs_in(predicate, Scope::Both)
    }

    /// As [`Self::pairs`], but only from the top layer. This is enough for an axiom that is a single triple, since
    /// those of the shared knowledge have their rules already.
    pub fn top_layer_pairs(&self, predicate: TermId) -> impl Iterator<Item = (TermId, TermId)> + use<'a> {
        self.pairs_in(predicate, Scope::Top)
    }

    fn pairs_in(&self, predicate: TermId, scope: Scope) -> impl Iterator<Item = (TermId, TermId)> + use<'a> {
        let view = self.view;
        let layer = self.layer;
        // The rules of the axioms that such a shortcut cuts short do its work too.
        let may_be_redundant = [SUB_CLASS_OF, SUB_PROPERTY_OF, DOMAIN, RANGE].contains(&predicate);
        let is_redundant =
            move |triple| may_be_redundant && layer.row_of(triple).is_some_and(|it| layer.is_shortcut(it));
        // A literal's type is checked but not stored, so no chain of rules would pass it up to a datatype.
        let is_needed = move |triple: &Triple| !is_redundant(*triple) || is_datatype(view.term(triple[2]));
        view.matching([None, Some(predicate), None], scope).filter(is_needed).map(|[s, _, o]| (s, o))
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

    /// Each restriction of a kind, such as `owl:someValuesFrom`.
    pub fn restrictions_of_kind(&self, kind: TermId) -> impl Iterator<Item = Restriction> + use<'a> {
        let view = self.view;
        self.pairs(kind).flat_map(move |(class, filler)| {
            view.objects(class, ON_PROPERTY).map(move |property| Restriction { class, property, filler })
        })
    }

    /// A triple pattern with a property expression, which may be `[owl:inverseOf p]`.
    pub fn edge(&self, from: impl Into<Slot>, property: TermId, to: impl Into<Slot>) -> Pattern {
        match self.view.object(property, INVERSE_OF).filter(|_| self.view.term(property).is_blank_node()) {
            Some(inverse) => t(to, inverse, from),
            None => t(from, property, to),
        }
    }

    /// As [`Self::edge`], as an atom of a body.
    pub fn has(&self, from: impl Into<Slot>, property: TermId, to: impl Into<Slot>) -> Atom {
        Atom::Triple(self.edge(from, property, to))
    }

    /// The datatypes of which a data range is the intersection. Empty if `range` is a class.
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

    /// The canonical values of a data range that lists its values, or that is equivalent to one that does.
    pub fn enumeration(&self, range: TermId) -> Option<Arc<BTreeSet<TermId>>> {
        let view = self.view;
        let mut alike = std::iter::once(range).chain(view.objects(range, EQUIVALENT_CLASS));
        let list = alike.find_map(|range| view.object(range, ONE_OF))?;
        let values =
            view.object(list, FIRST).filter(|first| view.term(*first).is_literal()).and_then(|_| view.list(list))?;
        budget::charge(values.len() as u64);
        Some(Arc::new(values.into_iter().map(|value| view.canonical(value)).collect()))
    }

    /// Adds a rule, unless it was made before. With no head, its body is a contradiction. With no atoms, its head is a
    /// list of facts.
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
                    [] => match self.enumeration(class) {
                        Some(values) => logic.guards.push(Guard::OneOf(slot, values)),
                        None => logic.body.push(t(slot, TYPE, class)),
                    },
                    parts => logic
                        .guards
                        .extend(parts.iter().map(|id| Guard::InDatatype(slot, self.view.hashed(*id).clone()))),
                },
            }
        }
        budget::charge(1 + (logic.body.len() + logic.head.len()) as u64 / 4);
        if (is_fact || !logic.body.is_empty()) && logic.body.len() <= MAX_PATTERNS && !(self.is_known)(&logic) {
            match self.bytes_left.checked_sub(logic.bytes()) {
                Some(bytes_left) => self.bytes_left = bytes_left,
                None => self.rules = None,
            }
            let Some(rules) = &mut self.rules else { return };
            let role = if is_fact || logic.head.is_empty() { Role::Schema } else { Role::Data };
            rules.push(Rule { axiom: axiom.into(), is_specialised: true, ..Rule::specialised(name, role, logic) });
        }
    }
}
