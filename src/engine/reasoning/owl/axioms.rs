//! Turns each axiom of an ontology into rules about data.
//!
//! Equivalence, and the easy direction of intersections and unions, need no rules about data: the schema rules first
//! restate them as `rdfs:subClassOf` and `rdfs:subPropertyOf`.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::specialiser::{Atom, Restriction, Specialiser};
use super::{X, Y, Z, triple as t};
use crate::engine::budget;
use crate::engine::graph::datatypes::cardinality;
use crate::engine::graph::vocabulary::owl::*;
use crate::engine::graph::vocabulary::rdf::TYPE;
use crate::engine::graph::vocabulary::rdfs::{DOMAIN, RANGE, SUB_CLASS_OF, SUB_PROPERTY_OF};
use crate::engine::graph::{Slot, TermId, Triple};
use crate::engine::reasoning::rule::{Guard, MAX_PATTERNS, Rule};

impl Specialiser<'_> {
    /// The new rules of all axioms in the graph, or `None` if they would take too much memory.
    ///
    /// With `materialises_differences`, `owl:differentFrom` is also derived in both directions, and from
    /// `owl:AllDifferent`. OWL 2 RL does without that, but a SWRL rule that tests for the property expects it.
    pub fn specialise(mut self, materialises_differences: bool) -> Option<Vec<Rule>> {
        self.hierarchies();
        self.characteristics();
        self.chains_and_keys();
        self.set_operations();
        self.restrictions();
        self.enumerated_ranges();
        self.disjointness();
        self.individuals(materialises_differences);
        self.rules
    }

    fn hierarchies(&mut self) {
        for (sub, sup) in
            self.top_layer_pairs(SUB_CLASS_OF).filter(|&(sub, sup)| sub != sup && sub != NOTHING && sup != THING)
        {
            self.add("cax-sco", &[[sub, SUB_CLASS_OF, sup]], [Atom::Triple(t(X, TYPE, sub))], [t(X, TYPE, sup)]);
        }
        for (sub, sup) in self.top_layer_pairs(SUB_PROPERTY_OF).filter(|(sub, sup)| sub != sup) {
            self.add("prp-spo1", &[[sub, SUB_PROPERTY_OF, sup]], [self.has(X, sub, Y)], [self.edge(X, sup, Y)]);
        }
        for (property, class) in self.top_layer_pairs(DOMAIN).filter(|(_, class)| *class != THING) {
            self.add("prp-dom", &[[property, DOMAIN, class]], [self.has(X, property, Y)], [t(X, TYPE, class)]);
        }
        for (property, class) in self.top_layer_pairs(RANGE).filter(|(_, class)| *class != THING) {
            self.add(
                "prp-rng (a property's range)",
                &[[property, RANGE, class]],
                [self.has(X, property, Y)],
                [t(Y, TYPE, class)],
            );
        }
        for (one, other) in self.pairs(INVERSE_OF) {
            self.add("prp-inv1", &[[one, INVERSE_OF, other]], [self.has(X, one, Y)], [self.edge(Y, other, X)]);
            self.add("prp-inv2", &[[one, INVERSE_OF, other]], [self.has(X, other, Y)], [self.edge(Y, one, X)]);
        }
    }

    fn characteristics(&mut self) {
        let view = self.view;
        for p in view.instances(FUNCTIONAL_PROPERTY) {
            self.add(
                "prp-fp (a functional property)",
                &[[p, TYPE, FUNCTIONAL_PROPERTY]],
                [self.has(X, p, Y), self.has(X, p, Z)],
                [t(Y, SAME_AS, Z)],
            );
        }
        for p in view.instances(INVERSE_FUNCTIONAL_PROPERTY) {
            self.add(
                "prp-ifp",
                &[[p, TYPE, INVERSE_FUNCTIONAL_PROPERTY]],
                [self.has(Y, p, X), self.has(Z, p, X)],
                [t(Y, SAME_AS, Z)],
            );
        }
        for p in view.instances(SYMMETRIC_PROPERTY) {
            self.add("prp-symp", &[[p, TYPE, SYMMETRIC_PROPERTY]], [self.has(X, p, Y)], [self.edge(Y, p, X)]);
        }
        for p in view.instances(TRANSITIVE_PROPERTY) {
            self.add(
                "prp-trp",
                &[[p, TYPE, TRANSITIVE_PROPERTY]],
                [self.has(X, p, Y), self.has(Y, p, Z)],
                [self.edge(X, p, Z)],
            );
        }
        for p in view.instances(IRREFLEXIVE_PROPERTY) {
            self.add("prp-irp (an irreflexive property)", &[[p, TYPE, IRREFLEXIVE_PROPERTY]], [self.has(X, p, X)], []);
        }
        for p in view.instances(ASYMMETRIC_PROPERTY) {
            self.add(
                "prp-asyp (an asymmetric property)",
                &[[p, TYPE, ASYMMETRIC_PROPERTY]],
                [self.has(X, p, Y), self.has(Y, p, X)],
                [],
            );
        }
    }

    fn chains_and_keys(&mut self) {
        let is_short = |(_, properties): &(Triple, Vec<TermId>)| properties.len() <= MAX_PATTERNS;
        for (axiom @ [property, ..], chain) in self.lists(PROPERTY_CHAIN_AXIOM).filter(is_short) {
            let links: Vec<_> =
                (0..).zip(&chain).map(|(n, p)| self.has(Slot::Variable(n), *p, Slot::Variable(n + 1))).collect();
            self.add("prp-spo2", &[axiom], links, [self.edge(X, property, Slot::Variable(chain.len() as u16))]);
        }
        for (axiom @ [class, ..], key) in self.lists(HAS_KEY).filter(is_short) {
            let shared = (2..).zip(key).flat_map(|(n, p)| [X, Y].map(|one| self.has(one, p, Slot::Variable(n))));
            let atoms: Vec<_> =
                shared.chain([Atom::Is(X, class), Atom::Is(Y, class), Atom::Guard(Guard::Differ(X, Y))]).collect();
            self.add("prp-key", &[axiom], atoms, [t(X, SAME_AS, Y)]);
        }
    }

    fn set_operations(&mut self) {
        for (axiom @ [class, ..], parts) in self.lists(INTERSECTION_OF) {
            self.add("cls-int1", &[axiom], parts.iter().map(|part| Atom::Is(X, *part)), [t(X, TYPE, class)]);
            self.add("scm-int", &[axiom], [], parts.iter().map(|part| t(class, SUB_CLASS_OF, *part)));
        }
        for (axiom @ [class, ..], parts) in self.lists(UNION_OF) {
            self.add("scm-uni", &[axiom], [], parts.iter().map(|part| t(*part, SUB_CLASS_OF, class)));
        }
        for (axiom @ [class, ..], members) in self.lists(ONE_OF) {
            self.add("cls-oo", &[axiom], [], members.iter().map(|member| t(*member, TYPE, class)));
        }
    }

    fn restrictions(&mut self) {
        for Restriction { class, property: p, filler } in self.restrictions_of_kind(SOME_VALUES_FROM) {
            self.add(
                "cls-svf",
                &[[class, ON_PROPERTY, p], [class, SOME_VALUES_FROM, filler]],
                [self.has(X, p, Y), Atom::Is(Y, filler)],
                [t(X, TYPE, class)],
            );
        }
        for Restriction { class, property: p, filler } in self.restrictions_of_kind(ALL_VALUES_FROM) {
            self.add(
                "cls-avf (owl:allValuesFrom)",
                &[[class, ON_PROPERTY, p], [class, ALL_VALUES_FROM, filler]],
                [Atom::Is(X, class), self.has(X, p, Y)],
                [t(Y, TYPE, filler)],
            );
        }
        for Restriction { class, property: p, filler: value } in self.restrictions_of_kind(HAS_VALUE) {
            self.add(
                "cls-hv1",
                &[[class, ON_PROPERTY, p], [class, HAS_VALUE, value]],
                [Atom::Is(X, class)],
                [self.edge(X, p, value)],
            );
            self.add(
                "cls-hv2",
                &[[class, ON_PROPERTY, p], [class, HAS_VALUE, value]],
                [self.has(X, p, value)],
                [t(X, TYPE, class)],
            );
        }
        for Restriction { class, property: p, filler: max } in self.restrictions_of_kind(MAX_CARDINALITY) {
            self.max_cardinality("cls-maxc", [class, MAX_CARDINALITY, max], p, THING);
        }
        for Restriction { class, property: p, filler: max } in self.restrictions_of_kind(MAX_QUALIFIED_CARDINALITY) {
            for filler in self.view.objects(class, ON_CLASS).chain(self.view.objects(class, ON_DATA_RANGE)) {
                self.max_cardinality("cls-maxqc", [class, MAX_QUALIFIED_CARDINALITY, max], p, filler);
            }
        }
    }

    /// A value outside a list of data values is a contradiction.
    fn enumerated_ranges(&mut self) {
        for (p, range) in self.pairs(RANGE) {
            let Some(values) = self.enumeration(range) else { continue };
            let atoms = [self.has(X, p, Y), Atom::Guard(Guard::NoneOf(Y, values))];
            self.add("prp-rng (a property's range does not list the value)", &[[p, RANGE, range]], atoms, []);
        }
        for Restriction { class, property: p, filler: range } in self.restrictions_of_kind(ALL_VALUES_FROM) {
            let Some(values) = self.enumeration(range) else { continue };
            let atoms = [Atom::Is(X, class), self.has(X, p, Y), Atom::Guard(Guard::NoneOf(Y, values))];
            let axiom = [[class, ON_PROPERTY, p], [class, ALL_VALUES_FROM, range]];
            self.add("cls-avf (owl:allValuesFrom does not list the value)", &axiom, atoms, []);
        }
    }

    /// The rule for a maximum cardinality of 0 or 1. `bound` is the triple that states the number.
    fn max_cardinality(&mut self, name: &str, bound: Triple, property: TermId, filler: TermId) {
        let [class, _, max] = bound;
        let one = [Atom::Is(X, class), self.has(X, property, Y), Atom::Is(Y, filler)];
        let another = [self.has(X, property, Z), Atom::Is(Z, filler)];
        let axiom = [[class, ON_PROPERTY, property], bound];
        match cardinality(self.view.term(max)) {
            Some(0) => self.add(&format!("{name} (no value is allowed)"), &axiom, one, []),
            Some(1) => self.add(
                &format!("{name} (one value is allowed)"),
                &axiom,
                one.into_iter().chain(another),
                [t(Y, SAME_AS, Z)],
            ),
            _ => {}
        }
    }

    fn disjointness(&mut self) {
        for (name, predicate) in
            [("cax-dw (disjoint classes)", DISJOINT_WITH), ("cls-com (a complement)", COMPLEMENT_OF)]
        {
            for (one, other) in self.pairs(predicate) {
                self.add(name, &[[one, predicate, other]], [Atom::Is(X, one), Atom::Is(X, other)], []);
            }
        }
        for (one, other) in self.pairs(PROPERTY_DISJOINT_WITH) {
            self.add(
                "prp-pdw (disjoint properties)",
                &[[one, PROPERTY_DISJOINT_WITH, other]],
                [self.has(X, one, Y), self.has(X, other, Y)],
                [],
            );
        }
        for (axiom, classes) in self.members(ALL_DISJOINT_CLASSES) {
            let all = Arc::new(BTreeSet::from_iter(classes.iter().copied()));
            for one in classes {
                let other = [Guard::Among(Y, Arc::clone(&all)), Guard::Differ(Y, one.into())].map(Atom::Guard);
                let atoms = [Atom::Is(X, one), Atom::Triple(t(X, TYPE, Y))].into_iter().chain(other);
                self.add("cax-adc (disjoint classes)", &[[axiom, TYPE, ALL_DISJOINT_CLASSES]], atoms, []);
            }
        }
        for (axiom, properties) in self.members(ALL_DISJOINT_PROPERTIES) {
            for (index, one) in properties.iter().enumerate() {
                for other in &properties[..index] {
                    budget::charge(100);
                    self.add(
                        "prp-adp (disjoint properties)",
                        &[[axiom, TYPE, ALL_DISJOINT_PROPERTIES]],
                        [self.has(X, *one, Y), self.has(X, *other, Y)],
                        [],
                    );
                }
            }
        }
    }

    fn individuals(&mut self, materialises_differences: bool) {
        let view = self.view;
        for (axiom, source) in self.pairs(SOURCE_INDIVIDUAL) {
            for p in view.objects(axiom, ASSERTION_PROPERTY) {
                for target in view.objects(axiom, TARGET_INDIVIDUAL).chain(view.objects(axiom, TARGET_VALUE)) {
                    self.add(
                        "prp-npa (a negative assertion)",
                        &[[axiom, SOURCE_INDIVIDUAL, source], [axiom, ASSERTION_PROPERTY, p]],
                        [self.has(source, p, target)],
                        [],
                    );
                }
            }
        }
        for (axiom, individuals) in self.members(ALL_DIFFERENT) {
            let mut all = BTreeSet::new();
            for twice in individuals.iter().filter(|individual| !all.insert(**individual)).collect::<Vec<_>>() {
                self.add("eq-diff2", &[[axiom, TYPE, ALL_DIFFERENT]], [], [t(*twice, DIFFERENT_FROM, *twice)]);
            }
            for one in all.iter().skip(1).filter(|_| materialises_differences) {
                budget::charge(10 * all.len() as u64);
                self.add(
                    "owl:AllDifferent",
                    &[[axiom, TYPE, ALL_DIFFERENT]],
                    [],
                    all.range(..*one).map(|other| t(*one, DIFFERENT_FROM, *other)),
                );
            }
            let all = Arc::new(all);
            let both = [X, Y].map(|one| Atom::Guard(Guard::Among(one, Arc::clone(&all))));
            let atoms = [Atom::Triple(t(X, SAME_AS, Y)), Atom::Guard(Guard::Differ(X, Y))].into_iter().chain(both);
            self.add("eq-diff2 (different individuals are the same)", &[[axiom, TYPE, ALL_DIFFERENT]], atoms, []);
        }
        if materialises_differences {
            self.add("owl:differentFrom", &[], [Atom::Triple(t(X, DIFFERENT_FROM, Y))], [t(Y, DIFFERENT_FROM, X)]);
        }
    }
}
