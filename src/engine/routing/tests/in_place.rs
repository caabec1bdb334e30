//! A record that is read in place must be routed and labelled exactly as its graph would be.

use fastrand::Rng;

use super::oracles::Generator;
use super::*;
use crate::engine::graph::Scope;
use crate::engine::reasoning::Entailed;
use crate::engine::testing::{QUERY_PREFIXES, seeds};
use crate::model::Composition;

const PREFIXES: &str = "PREFIX f: <urn:infod:field:> PREFIX v: <urn:infod:vocabulary:v#>
    PREFIX w: <urn:infod:vocabulary:w#> PREFIX infod: <urn:infod:> ";

/// Knowledge that concerns no record.
const UNRELATED: &[&str] = &[
    ":Truck rdfs:subClassOf :Vehicle ; rdfs:label 'a' . :Vehicle rdfs:label 'ab' . :partOf a owl:TransitiveProperty .",
    ":one owl:sameAs :two ; f:n 2 ; f:s 'a' ; a :Truck .",
    "CONSTRUCT { ?x :kind ?k } WHERE { ?x a ?k . ?k :isListed true }",
    "CONSTRUCT { ?x f:n 3 } WHERE { ?x f:s ?s ; a :Truck }",
    ":Secret infod:classification 'SECRET' . :plan infod:compartment 'P' .",
];

/// Rules, bridges and contradictions that some records set off.
const RULES: &[&str] = &[
    "f:rare rdfs:subPropertyOf f:n .",
    "v:rare rdfs:subPropertyOf f:s .",
    "f:rare owl:sameAs f:many .",
    "f:rare rdfs:domain w:Record . w:n owl:equivalentProperty f:rare .",
    "v:Record rdfs:subClassOf w:Record . v:n rdfs:subPropertyOf w:n .",
    "v:Record owl:sameAs w:Record .",
    "f:rare rdfs:domain :Hidden . :Hidden infod:compartment 'H' .",
    "f:rare a owl:FunctionalProperty .",
    "f:rare rdfs:range xsd:string .",
    "[ owl:onProperty f:rare ; owl:hasValue 2.0 ] rdfs:subClassOf w:Record .",
    "rdf:value rdfs:subPropertyOf f:s .",
    "CONSTRUCT { ?x f:n 3 } WHERE { ?x f:rare ?n FILTER(?n > 1) }",
    "CONSTRUCT { ?x f:s 'B' } WHERE { ?x ?p 2.5 }",
    "CONSTRUCT { ?x f:s 'B' } WHERE { ?x <urn:infod:field:odd%20name> ?o }",
    "CONSTRUCT { ?x f:tags 'ab' } WHERE { ?x ?p ?o . ?p :isWatched true }|f:rare :isWatched true .",
    "CONSTRUCT { ?x f:tags 'ab' } WHERE { ?x ?p ?o . :list :has ?o }|:list :has 'aab' .",
    "CONSTRUCT { ?x f:many 1 } WHERE { ?x a ?k . ?k :isListed true }|v:Record :isListed true .",
];

const LABELS: &[&str] = &[
    "f:rare infod:classification 'SECRET' .",
    "v:tags infod:compartment 'A' .",
    "f:at infod:compartment 'B' .",
    "w:n infod:compartment 'C' .",
    "v:Record infod:compartment 'D' .",
    "infod:Record infod:classification 'RESTRICTED' .",
    "rdf:value infod:compartment 'E' .",
    "<urn:infod:field:odd%20name> infod:compartment 'F' . <urn:infod:field:%6E> infod:compartment 'G' .",
];

/// Filters on what the [`Generator`] does not write.
const FILTERS: &[&str] = &[
    "is_a(s, 'ab') OR is_direct(tags, 'ab')",
    "is_a(stops, stops)",
    "note = 'a' OR note IS NULL",
    "place IS NOT NULL AND place.lat > 1",
    "distance_km(place, point(2, 1)) < 50",
    "day > DATE '2030-01-01' OR day LIKE '2029%'",
    "\"odd name\" = 'a\"b'",
    "stops.n = 1 AND stops.s = 'a'",
    "coordinates IS NULL AND trust() IS NULL",
    "SHOW (many * 2 AS twice, tags || '' AS texts, n || '' AS spelt, stops.s, rare) FOR n > 0",
];

const QUERIES: &[&str] =
    &["?x a :Truck", "?x a v:Record", "?x f:rare ?n FILTER(?n > 1)", "?x ?p 'B'", "?x rdf:value ?v"];

fn schema() -> Value {
    let [number, integer, text] = ["number", "integer", "string"].map(|kind| json!({"type": kind}));
    let list = |items: &Value| json!({"type": "array", "items": items});
    let stop = json!({"properties": {"n": number, "s": text, "at": {"properties": {"n": list(&number)}}}});
    let day = json!({"type": "string", "format": "date"});
    json!({"properties": {"n": number, "rare": integer, "many": list(&number), "s": text, "tags": list(&text), "stops": list(&stop), "day": day}})
}

fn random_record(generator: &mut Generator) -> Value {
    fn some(generator: &mut Generator, make: impl Fn(&mut Generator) -> Value) -> Value {
        (0..generator.random.u8(..4)).map(|_| make(generator)).collect()
    }
    let number = |generator: &mut Generator| generator.value(false);
    let text = |generator: &mut Generator| generator.value(true);
    let stop = |it: &mut Generator| json!({"n": number(it), "s": text(it), "at": {"n": some(it, number)}});
    let it = generator;
    let mut record = json!({"n": number(it), "many": some(it, number), "s": text(it), "tags": some(it, text)});
    let optional = [
        ("stops", some(it, stop)),
        ("rare", some(it, number)),
        ("day", it.pick(&["2029-05-01", "2030-02-01", "soon"]).into()),
        ("note", json!({"#text": text(it), "by": "me"})),
        ("place", json!({"lat": number(it), "lon": 2})),
        ("odd name", json!([["a\"b", null], [], true])),
        ("area", json!({"type": "LineString", "coordinates": [[0, 0], [1, 1]]})),
    ];
    for (name, value) in optional.into_iter().filter(|_| it.random.u8(..5) == 0) {
        record[name] = value;
    }
    record
}

impl Registry {
    fn with_knowledge(texts: &[&str], schema: Option<Value>) -> Self {
        let mut registry = Self::new("", schema);
        // `knowledge` recognises a rule by its first word, so a rule cannot declare prefixes.
        let in_full = |rule: &str| {
            let prefixes = [("f:", "field:"), ("v:", "vocabulary:v#"), ("w:", "vocabulary:w#")];
            let word = |word: &str| {
                let expanded = |(short, long)| Some(format!("<urn:infod:{long}{}>", word.strip_prefix(short)?));
                prefixes.into_iter().find_map(expanded).unwrap_or(word.to_owned())
            };
            rule.split(' ').map(word).collect::<Vec<_>>().join(" ")
        };
        let document =
            |text: &str| if text.starts_with("CONSTRUCT") { in_full(text) } else { [PREFIXES, text].concat() };
        let documents: Vec<_> = texts.iter().flat_map(|text| text.split('|')).map(document).collect();
        registry.know(&documents.iter().map(String::as_str).collect::<Vec<_>>());
        registry
    }

    /// Adds a filter without checking it against its vocabulary, which need not exist.
    fn unchecked_filter(&mut self, number: usize, text: &str, vocabulary: Option<&str>) {
        let details = Subscription { vocabulary: vocabulary.map(id), filter: Some(text.into()), ..Default::default() };
        let member = Member::compile(&id("any"), Profile::default(), details, &Limits::DEFAULT);
        let member = member.unwrap_or_else(|error| panic!("{text}: {error}"));
        self.apply(Kind::Subscription, &number.to_string(), EntryContent::Subscription(member));
    }

    fn ask(&mut self, number: usize, clause: &str) {
        self.sparql(number, &format!("{QUERY_PREFIXES}{PREFIXES} ASK {{ {clause} }}"));
    }

    fn compose(&mut self, clause: &str) {
        let construct = format!("{QUERY_PREFIXES}{PREFIXES} CONSTRUCT {{ :a :b :c }} WHERE {{ {clause} }}");
        let spec: Composition =
            serde_json::from_value(json!({"window": "PT1M", "construct": construct, "rules": []})).unwrap();
        let compiled = CompiledComposition::compile(&id("c"), spec, &Limits::DEFAULT).unwrap();
        self.apply(Kind::Composition, "c", EntryContent::Composition(compiled));
    }
}

/// All that labelling and routing an event shows, as text. It is routed without its label, which nobody here passes.
fn outcome(snapshot: &Snapshot, routed: &mut RoutedEvent) -> String {
    let label = snapshot.event_label(&routed.event, routed.reasoned.as_ref());
    snapshot.route(routed, &Limits::DEFAULT).unwrap();
    let sent: Vec<_> = routed.notifications.iter().map(|it| (&it.subscription, &it.data, &it.failure)).collect();
    let follow_ups = (routed.follow_ups.has_inconsistency(), routed.follow_ups.composition_inputs.len());
    format!("{:?} {:?} {follow_ups:?} {sent:?}", label.classification, BTreeSet::from_iter(&label.compartments))
}

fn triples(entailed: &Entailed) -> Vec<String> {
    let view = entailed.view();
    view.matching([None; 3], Scope::Top).flatten().map(|id| view.term(id).to_string()).collect()
}

#[test]
fn a_record_is_routed_and_labelled_in_place_as_it_is_on_its_graph() {
    let [mut records, mut in_place, mut without_graph] = [0; 3];
    for seed in seeds(3 * RULES.len() as u64) {
        let numbers = &["n", "many", "rare", "stops.n", "stops.at.n"];
        let mut generator = Generator { random: Rng::with_seed(seed), numbers, texts: &["s", "tags", "stops.s"] };
        let random = &mut generator.random;
        let mut texts = random.choose_multiple(UNRELATED.iter().copied(), 3);
        texts.extend(random.choose_multiple(LABELS.iter().copied(), 2));
        texts.push(RULES[seed as usize % RULES.len()]);
        let mut registry = Registry::with_knowledge(&texts, (seed % 2 == 0).then(schema));
        for (number, text) in random.choose_multiple(FILTERS, 4).into_iter().enumerate() {
            registry.unchecked_filter(100 + number, text, None);
        }
        match (random.u8(..3), random.choice(QUERIES).unwrap()) {
            (0, clause) => registry.ask(200, clause),
            (1, clause) => registry.compose(clause),
            _ => {}
        }
        for number in 0..20 {
            let text = generator.condition(number as u8 % 3);
            registry.unchecked_filter(number, &text, [None, None, Some("v"), Some("w")][number % 4]);
        }

        let snapshot = &registry.snapshot;
        for _ in 0..30 {
            let record = random_record(&mut generator);
            let event = registry.event(Content::json(&record));
            let event_triples = if generator.random.u8(..8) == 0 { generator.random.usize(..40) } else { 1000 };
            let limits = Limits { event_triples, ..Limits::DEFAULT };
            let lazily = snapshot.parse_and_reason(&event, None, &limits);
            let at_once = snapshot.parse_and_reason_with(snapshot.knowledge.common(), &event, None, &limits);
            let case = format!("seed {seed}: {record} with {texts:#?}");
            assert_eq!(
                lazily.as_ref().err().map(|it| &it.detail),
                at_once.as_ref().err().map(|it| &it.detail),
                "{case}"
            );
            let (Ok(lazily), Ok(at_once)) = (lazily, at_once) else { continue };
            assert_eq!(lazily.record(), at_once.record(), "{case}");
            let [mut lazily, mut at_once] = [lazily, at_once].map(|it| RoutedEvent::new(event.clone(), Some(it)));
            assert_eq!(outcome(snapshot, &mut lazily), outcome(snapshot, &mut at_once), "{case}");
            let [lazily, at_once] = [&lazily, &at_once].map(|routed| routed.entailed().unwrap());
            records += 1;
            in_place += usize::from(lazily.record_in_place().is_some());
            without_graph += usize::from(!lazily.has_graph());
            assert_eq!(triples(lazily), triples(at_once), "{case}");
        }
    }
    assert!(
        without_graph * 8 > records && in_place * 5 < records * 4,
        "of {records} records, {in_place} were read in place, and {without_graph} got no graph"
    );
}

#[test]
fn a_record_gets_a_graph_only_if_something_needs_it() {
    let texts = [UNRELATED, &[RULES[0], "v:s infod:classification 'SECRET' ."]].concat();
    let mut registry = Registry::with_knowledge(&texts, Some(schema()));
    registry.unchecked_filter(0, "n = 1 AND stops.n > 2 AND is_a(s, 'ab')", Some("v"));
    registry.unchecked_filter(1, "distance_km(place, point(2, 1)) < 50", None);
    registry.ask(2, "?x a :Truck");
    registry.ask(3, "?x f:asked ?n");
    registry.compose("?x f:composed ?n");
    for (extra, matches, has_graph) in [
        ("other", vec![0], false),
        ("rare", vec![0], true),
        ("place", vec![0], true),
        ("asked", vec![0, 3], true),
        ("composed", vec![0], true),
    ] {
        let event = registry.event(Content::json(&json!({"n": 1, "s": "a", "stops": [{"n": 3}], extra: 5})));
        let snapshot = &registry.snapshot;
        let reasoned = snapshot.parse_and_reason(&event, None, &Limits::DEFAULT).unwrap();
        assert_eq!(snapshot.event_label(&event, Some(&reasoned)).classification.as_deref(), Some("SECRET"));
        let mut routed = RoutedEvent::new(event, Some(reasoned));
        snapshot.route(&mut routed, &Limits::DEFAULT).unwrap();
        assert_eq!((numbers(&routed), routed.entailed().unwrap().has_graph()), (matches, has_graph), "{extra}");
    }
}
