//! Holds incremental maintenance, and the views, to full recomputation from just the documents that a reader passes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fastrand::Rng;

use super::*;
use crate::engine::access::Policy;
use crate::engine::graph::{Scope, View};
use crate::engine::reasoning::{Document, Knowledge};
use crate::engine::testing::{QUERY_PREFIXES, document, entailed, knowledge_base, random_axiom, random_facts, seeds};
use crate::model::{Id, Kind, Label, Limits, Marking};

const RULES: [&str; 4] = [
    "CONSTRUCT { ?x :p0 ?z } WHERE { ?x :p1 ?y . ?y :p2 ?z }",
    "CONSTRUCT { ?y a :C1 } WHERE { ?x a :C1 ; :p3 ?y }",
    "CONSTRUCT { ?x owl:sameAs ?y } WHERE { ?x :p2 ?y . ?y :p2 ?x }",
    "CONSTRUCT { ?x :size ?n } WHERE { ?x :p1 ?y BIND(STRLEN(STR(?y)) AS ?n) FILTER(?x != ?y) }",
];

/// One statement. There are few individuals and classes, so circles are common.
fn statement(random: &mut Rng) -> String {
    let [one, other] = [(); 2].map(|()| random.u8(..8));
    match random.u8(..16) {
        0..4 => {
            let number = random.usize(..1000);
            random_axiom(random, number).0
        }
        4 => format!(":i{one} owl:sameAs :i{other} ."),
        5 => format!(":C{} owl:disjointWith :C{} .", one % 5, other % 5),
        6 => format!(":p{} a owl:TransitiveProperty .", one % 4),
        _ => random_facts(random, 1),
    }
}

fn triples(view: View<'_>) -> BTreeSet<String> {
    let all = view.matching([None; 3], Scope::Both).map(|triple| triple.map(|id| view.term(id).to_string()).join(" "));
    all.collect()
}

fn assert_same(found: View<'_>, expected: View<'_>, case: &str) {
    let [found, expected] = [found, expected].map(triples);
    let [extra, missing] =
        [found.difference(&expected), expected.difference(&found)].map(|it| Vec::from_iter(it.take(4)));
    assert!(found == expected, "{case}\nextra: {extra:#?}\nmissing: {missing:#?}");
}

/// Some documents that change at random, with the knowledge that has followed each change.
struct World {
    random: Rng,
    labels: Vec<Label>,
    /// The label, the statements and the parsed form of each document.
    documents: BTreeMap<usize, (Label, Vec<String>, Arc<Document>)>,
    base: KnowledgeBase,
    history: String,
}

impl World {
    fn new(seed: u64, compartments: &[&str]) -> Self {
        let policy = Policy::default();
        let label =
            |name: &&str| policy.parse_label(&Marking { compartments: vec![name.to_string()], ..Marking::default() });
        let labels = compartments.iter().map(|name| label(name).unwrap()).chain([Label::default()]).collect();
        let base = KnowledgeBase::empty(policy.into());
        Self { random: Rng::with_seed(seed), labels, documents: BTreeMap::new(), base, history: format!("seed {seed}") }
    }

    fn put(&mut self, number: usize, label: Label, statements: Vec<String>) {
        let text = statements.concat();
        self.history += &format!("\nput {number} {}: {text}", label.json());
        self.documents.insert(number, (label, statements, document(number, &text).unwrap().into()));
    }

    fn patch(&mut self, number: usize) {
        let Some((_, _, document)) = self.documents.get_mut(&number).filter(|it| it.2.is_graph()) else { return };
        let [old, new] = [(); 2].map(|()| random_facts(&mut self.random, 1));
        let subject = old.split(' ').next().unwrap();
        let update = format!("DELETE WHERE {{ {subject} ?p ?o }} ; INSERT DATA {{ {new} }}");
        self.history += &format!("\npatch {number}: {update}");
        let id = format!("d{number}").parse().unwrap();
        match apply_update(&id, document, &format!("{QUERY_PREFIXES}{update}"), &Limits::DEFAULT).unwrap().0 {
            Updated::Unchanged => {}
            Updated::Patched(patched, stored) => {
                assert_eq!(as_written(&stored.apply_to(document).unwrap()).unwrap(), as_written(&patched).unwrap());
                *document = patched;
            }
            Updated::Rewritten(text) => *document = Document::parse(&id, &text, &Limits::DEFAULT).unwrap().into(),
        }
    }

    fn change(&mut self) {
        let number = self.random.usize(..5);
        let label = self.labels[self.random.usize(..self.labels.len())].clone();
        match (self.random.u8(..10), self.documents.get(&number).filter(|it| it.2.is_graph()).cloned()) {
            (0, _) => {
                self.history += &format!("\ndelete {number}");
                self.documents.remove(&number);
            }
            (1, _) => {
                let rule = RULES[self.random.usize(..RULES.len())].to_owned();
                self.put(number, label, vec![rule]);
            }
            (2 | 3, Some(_)) => self.patch(number),
            (4..9, Some((label, mut statements, _))) => {
                let index = self.random.usize(..statements.len());
                statements[index] = statement(&mut self.random);
                self.put(number, label, statements);
            }
            _ => {
                let statements = (0..self.random.usize(1..9)).map(|_| statement(&mut self.random)).collect();
                self.put(number, label, statements);
            }
        }
        let contributions = self.documents.iter().map(|(number, (label, _, document))| {
            let contribution =
                Contribution { label: label.clone(), contributor: Contributor::Document(Arc::clone(document)) };
            ((Kind::Knowledge, format!("d{number}").parse::<Id>().unwrap()), contribution)
        });
        self.base = self.base.updated(contributions.collect(), &Limits::DEFAULT).unwrap().0;
    }

    fn views(&self) -> Vec<LabelSet> {
        let subset = |bits: usize| {
            self.base.labels().filter(|label| bits >> self.labels.iter().position(|it| it == label).unwrap() & 1 == 1)
        };
        (0..1 << (self.labels.len() - 1)).map(subset).collect()
    }

    /// The knowledge of a gateway that has only the documents of a view.
    fn recomputed(&self, view: &LabelSet) -> Arc<Knowledge> {
        let visible = self.documents.values().filter(|it| view.includes(&it.0)).map(|it| Document::clone(&it.2));
        Arc::clone(knowledge_base(visible.collect(), &Limits::DEFAULT).unwrap().common())
    }

    fn check(&mut self) {
        let event = random_facts(&mut self.random, 2);
        for view in self.views() {
            let case = format!("{}\nview {:?}", self.history, Vec::from_iter(view.iter().map(Label::json)));
            let [found, expected] = [self.base.view(&view), self.recomputed(&view)];
            assert_same(found.view(), expected.view(), &case);
            assert_eq!(found.inconsistencies().is_empty(), expected.inconsistencies().is_empty(), "{case}");
            assert_same(
                entailed(&found, &event).view(),
                entailed(&expected, &event).view(),
                &format!("{case}\nevent {event}"),
            );
        }
    }
}

#[test]
fn a_change_leaves_what_full_recomputation_gives() {
    // With the seed 84, a stated `x owl:sameAs x` is taken back.
    for seed in seeds(40).chain([84]) {
        let mut world = World::new(seed, &[]);
        for _ in 0..25 {
            world.change();
            world.check();
        }
    }
}

#[test]
fn each_view_stays_what_a_gateway_with_only_its_documents_has() {
    for seed in seeds(15) {
        let mut world = World::new(seed, &["A", "B"]);
        for _ in 0..25 {
            world.change();
            world.check();
        }
    }
}

#[test]
fn work_is_shared_only_between_views_that_give_the_same() {
    let (mut shared, mut repeated) = (0, 0);
    for seed in seeds(60) {
        let mut world = World::new(seed, &["A", "B"]);
        (0..6).for_each(|_| world.change());
        let event = format!(":new :p{} :i{} .", world.random.u8(..4), world.random.u8(..8));
        let work = |knowledge: &Arc<Knowledge>| {
            let event = entailed(knowledge, &event);
            let (view, subject) = (event.view(), event.subjects().next());
            let about = view.matching([subject, None, None], Scope::Both);
            about.map(|triple| triple.map(|id| view.term(id).to_string())).collect::<BTreeSet<_>>()
        };
        let mut runs = ViewRuns::new(&world.base, work);
        for view in world.views().into_iter().filter(|view| !view.is_empty()) {
            let expected = work(&world.recomputed(&view));
            assert_eq!(*runs.under(&view), expected, "{}\n{event}", world.history);
            *(if runs.run_of(&view) == 0 { &mut shared } else { &mut repeated }) += 1;

            let needed = runs.labels_needed(&view, |found| *found == expected);
            assert_eq!(work(&world.recomputed(&needed)), expected);
            for label in needed.iter() {
                assert_ne!(work(&world.recomputed(&needed.filter(|other| other != label))), expected);
            }
        }
    }
    assert!(shared > 10 && repeated > 10, "{shared} and {repeated}");
}
