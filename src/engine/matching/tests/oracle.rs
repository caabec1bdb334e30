//! The index and its explanations against the textbook matcher, on random queries and events.

use fastrand::Rng;

use super::*;
use crate::engine::matching::textbook::TextbookMatcher;
use crate::engine::reasoning::Prover;

const ONTOLOGY: &str =
    ":A rdfs:subClassOf :B . :p rdfs:subPropertyOf :q . :r a owl:TransitiveProperty . :s owl:inverseOf :p .";

struct Generator(Rng);

impl Generator {
    fn pick(&mut self, choices: &[&str]) -> String {
        choices[self.0.usize(..choices.len())].to_owned()
    }

    fn individual(&mut self) -> String {
        self.pick(&[":a", ":b", ":c", ":d", ":e", ":f"])
    }

    fn literal(&mut self) -> String {
        self.pick(&["1", "2", "3", "2.5", "4e0", "'x'", "'y'"])
    }

    fn property(&mut self) -> String {
        self.pick(&[":p", ":q", ":r", ":s"])
    }

    fn variable(&mut self) -> String {
        self.pick(&["?x", "?x", "?y", "?y", "?z"])
    }

    fn facts(&mut self, max_facts: usize, stranger: &str) -> String {
        let facts = (0..self.0.usize(1..=max_facts)).map(|_| {
            let [subject, object] =
                [(); 2].map(|()| if self.0.u8(..6) == 0 { stranger.to_owned() } else { self.individual() });
            match self.0.u8(..4) {
                0 => format!("{subject} a {} .\n", self.pick(&[":A", ":B"])),
                1 => format!("{subject} :v {} .\n", self.literal()),
                _ => format!("{subject} {} {object} .\n", self.property()),
            }
        });
        facts.collect()
    }

    fn node(&mut self) -> String {
        match self.0.u8(..10) {
            0 | 1 => self.individual(),
            2 => "[]".to_owned(),
            _ => self.variable(),
        }
    }

    fn triple(&mut self) -> String {
        let subject = self.node();
        match self.0.u8(..12) {
            0 | 1 => format!("{subject} a {} .", self.pick(&[":A", ":B"])),
            2 | 3 => format!("{subject} :v ?n ."),
            4 => format!("{subject} :v {} .", self.literal()),
            5 => format!("{subject} ?w {} .", self.node()),
            _ => format!("{subject} {} {} .", self.property(), self.node()),
        }
    }

    fn condition(&mut self) -> String {
        match self.0.u8(..7) {
            0 | 1 => format!("?n {} {}", self.pick(&["<", "<=", "=", ">", ">=", "!="]), self.literal()),
            2 => format!("{} < ?n && ?n <= {}", self.literal(), self.literal()),
            3 => format!("{} IN ({}, {})", self.variable(), self.individual(), self.individual()),
            4 => format!("{} = {} || {} = {}", self.variable(), self.individual(), self.variable(), self.individual()),
            5 => format!("{} != {}", self.variable(), self.variable()),
            _ => format!("!BOUND({})", self.variable()),
        }
    }

    fn conjunction(&mut self) -> String {
        let triples: Vec<_> = (0..self.0.usize(1..=2)).map(|_| self.triple()).collect();
        let filter = if self.0.u8(..3) == 0 { format!("FILTER({})", self.condition()) } else { String::new() };
        format!("{} {filter}", triples.join(" "))
    }

    fn group(&mut self, depth: u8) -> String {
        let Some(depth) = depth.checked_sub(1) else { return self.conjunction() };
        let [left, right] = [(); 2].map(|()| {
            let depth = self.0.u8(..=depth);
            self.group(depth)
        });
        let variable = self.variable();
        let own = self.0.u32(..);
        match self.0.u8(..12) {
            0 => format!("{{ {left} }} UNION {{ {right} }}"),
            1 | 2 => format!("{left} OPTIONAL {{ {right} }}"),
            3 => format!("{left} MINUS {{ {right} }}"),
            4 => format!("{left} FILTER NOT EXISTS {{ {} }}", self.conjunction()),
            5 => format!("{left} FILTER EXISTS {{ {} }}", self.conjunction()),
            6 => {
                format!("{left} VALUES {variable} {{ {} {} }}", self.individual(), self.pick(&[":a", ":new", "UNDEF"]))
            }
            7 => format!("{left} BIND({} AS ?b{own})", self.pick(&[":a", "?n + 1", "IRI('http://example.org/b')"])),
            8 => format!("{left} {{ SELECT {variable} (COUNT(*) AS ?c{own}) {{ {right} }} GROUP BY {variable} }}"),
            9 => format!("{{ SELECT DISTINCT {variable} {{ {right} }} }} {left}"),
            10 => format!(
                "{left} {} {} {} .",
                self.node(),
                self.pick(&[":p+", ":r*", ":p/:q?", "(:p|:r)", "(!:q)+"]),
                self.node()
            ),
            _ => format!("{{ {left} }} {{ {right} }}"),
        }
    }

    fn query(&mut self, depth: u8) -> String {
        let clause = if depth == 0 { format!("{} {}", self.triple(), self.conjunction()) } else { self.group(depth) };
        match self.0.u8(..4) {
            0 => format!("ASK {{ {clause} }}"),
            1 => format!("CONSTRUCT {{ ?x :made ?y }} WHERE {{ {clause} }}"),
            _ => format!("SELECT ?x ?y ?z ?n {{ {clause} }}"),
        }
    }
}

fn assert_explained(query: &str, event: &Entailed, is_a_match: bool, case: &str) {
    let query = format!("{QUERY_PREFIXES}{query}");
    let mut prover = Prover::new(event, &[], None, now());
    let step =
        crate::engine::matching::explain(&query, &"owner".parse().unwrap(), &mut prover, &Limits::DEFAULT).unwrap();
    assert_eq!((step.holds, step.reasons().is_empty()), (is_a_match, false), "{case}\n{step:#?}");
}

fn agree_on_random_cases(depth: u8, seeds: u64) {
    let mut hits = 0;
    let mut misses = 0;
    for seed in crate::engine::testing::seeds(seeds) {
        let mut generator = Generator(Rng::with_seed(seed));
        let facts = generator.facts(12, ":known");
        let known = knowledge(&[ONTOLOGY, &facts]);
        let queries: Vec<_> = (0..40).map(|_| generator.query(depth)).collect();
        let entries: Vec<_> = queries.iter().enumerate().map(|(key, query)| entry(key, "owner", query)).collect();
        let mut index = QueryIndex::default();
        entries.iter().for_each(|entry| index.insert(entry));
        entries[..8].iter().for_each(|entry| index.remove(entry));
        for round in 0..5 {
            let text = generator.facts(3, ":new");
            let event = entailed(&known, &text);
            let unlimited = Limits { subscription_budget: u64::MAX, owner_budget: u64::MAX, ..Limits::DEFAULT };
            let found = matches(&index, &event, &unlimited);
            let textbook = TextbookMatcher::new(&event);
            for (key, query) in queries.iter().enumerate() {
                let expected =
                    textbook.evaluate(&format!("{QUERY_PREFIXES}{query}")).unwrap().filter(|_| key >= 8).map(Ok);
                let actual = found.iter().find(|(found, _)| *found == Key(key as i64)).map(|(_, outcome)| outcome);
                assert_eq!(
                    delivered(actual),
                    delivered(expected.as_ref()),
                    "seed {seed}: {query}\nknown:\n{facts}event:\n{text}"
                );
                if key >= 8 && key % 4 == round % 4 && !query.starts_with("CONSTRUCT") {
                    assert_explained(
                        query,
                        &event,
                        actual.is_some(),
                        &format!("seed {seed}: {query}\n{facts}\n{text}"),
                    );
                }
                *if actual.is_some() { &mut hits } else { &mut misses } += 1;
            }
        }
    }
    assert!(hits * 20 > misses && misses * 20 > hits, "{hits} matches and {misses} misses test too little");
}

#[test]
fn conjunctions_match_as_in_the_textbook() {
    agree_on_random_cases(0, 40);
}

#[test]
fn queries_with_one_operator_match_as_in_the_textbook() {
    agree_on_random_cases(1, 30);
}

#[test]
fn queries_with_nested_operators_match_as_in_the_textbook() {
    agree_on_random_cases(3, 20);
}

#[test]
fn many_queries_of_one_shape_match_as_in_the_textbook() {
    let mut generator = Generator(Rng::with_seed(7));
    let known = knowledge(&[ONTOLOGY, &generator.facts(60, ":known")]);
    let queries: Vec<_> = (0..600)
        .map(|_| {
            let one = generator.individual();
            let other = generator.individual();
            let low = generator.0.u8(..4);
            let high = generator.0.u8(..6);
            format!("SELECT * {{ ?x :q {one} ; :v ?n ; :r ?y . ?y :q {other} FILTER(?n > {low} && ?n <= {high}) }}")
        })
        .collect();
    let mut index = QueryIndex::default();
    queries.iter().enumerate().for_each(|(key, query)| index.insert(&entry(key, "owner", query)));
    let mut hits = 0;
    for _ in 0..6 {
        let event = entailed(&known, &generator.facts(8, ":new"));
        let found = matches(&index, &event, &Limits::DEFAULT);
        let textbook = TextbookMatcher::new(&event);
        let expected =
            queries.iter().map(|query| textbook.evaluate(&format!("{QUERY_PREFIXES}{query}")).unwrap().map(Ok));
        let expected: Vec<_> =
            (0..).zip(expected).filter_map(|(key, outcome)| Some((key, delivered(outcome.as_ref())?))).collect();
        assert_eq!(
            found.iter().map(|(key, outcome)| (key.0, delivered(Some(outcome)).unwrap())).collect::<Vec<_>>(),
            expected
        );
        hits += found.len();
    }
    assert!(hits > 0);
}

#[test]
fn bounds_match_as_in_the_textbook_where_rounding_matters() {
    let numbers = [
        "0.1",
        "0.1e0",
        "'0.1'^^xsd:float",
        "0.100000001",
        "1",
        "1.0",
        "'1'^^xsd:byte",
        "9007199254740992",
        "9007199254740993",
        "9007199254740992e0",
        "0",
        "-0e0",
        "0.000000000000000001",
        "'NaN'^^xsd:double",
        "'INF'^^xsd:double",
        "'x'^^xsd:integer",
        "'1'",
        "'1970-01-01T00:00:01Z'^^xsd:dateTime",
    ];
    let bounds = numbers.iter().flat_map(|bound| ["<", "<=", ">", ">="].map(|operator| format!("{operator} {bound}")));
    let queries: Vec<_> = bounds.map(|bound| format!("ASK {{ ?x :v ?n FILTER(?n {bound}) }}")).collect();
    let known = knowledge(&[]);
    let mut index = QueryIndex::default();
    queries.iter().enumerate().for_each(|(key, query)| index.insert(&entry(key, "owner", query)));
    for number in numbers {
        let event = entailed(&known, &format!(":a :v {number} ."));
        let found = matches(&index, &event, &Limits::DEFAULT);
        let textbook = TextbookMatcher::new(&event);
        for (key, query) in (0..).zip(&queries) {
            let expected = textbook.evaluate(&format!("{QUERY_PREFIXES}{query}")).unwrap().is_some();
            assert_eq!(found.iter().any(|(found, _)| *found == Key(key)), expected, "{query} on {number}");
        }
    }
}
