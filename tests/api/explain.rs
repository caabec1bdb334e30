use fastrand::Rng;

use crate::harness::*;

const UNITS: &str = ":SupplyConvoy rdfs:subClassOf :Convoy . :Convoy rdfs:subClassOf :Unit .
    :belongsTo a owl:TransitiveProperty .
    :Armoured owl:equivalentClass [ owl:onProperty :has ; owl:someValuesFrom :Tank ] .";
const AREA: &str = ":bn36 :belongsTo :bde3 . :s8 :nextTo :s7 . :hq a :Unit .";
const NEAR: &str = "CONSTRUCT { ?u :nearing ?b } WHERE { ?u :entered ?a ; :speed ?v . ?a :nextTo ?b FILTER(?v > 10) }";

fn convoys() -> (Gateway, Client) {
    let gateway = Gateway::start();
    [("units", UNITS), ("area", AREA), ("near", NEAR)]
        .iter()
        .for_each(|(id, text)| _ = gateway.admin().know(id, text).ok());
    let user = gateway.user("user");
    user.source("road");
    (gateway, user)
}

impl Client {
    /// `query` is the query string.
    fn try_on(&self, subscription: &str, query: &str, media_type: &str, event: &str) -> Reply {
        self.send("POST", &format!("/v1/subscriptions/{subscription}/explain?{query}"), media_type, event)
    }

    fn why(&self, subscription: &str, turtle: &str) -> Value {
        self.try_on(subscription, "source=road", TURTLE, &prefixed(turtle)).ok()
    }

    fn why_past(&self, subscription: &str, event: &Value) -> Reply {
        self.get(&format!("/v1/subscriptions/{subscription}/explain?event={}", event.as_str().unwrap()))
    }
}

/// A line for each step, indented by its depth.
fn outline(steps: &Value, depth: usize) -> String {
    let line = |step: &Value| {
        let mark = if step["holds"] == true { "" } else { "NOT " };
        let notes: Vec<_> = ["kind", "rule", "document"].iter().filter_map(|name| step[name].as_str()).collect();
        let indent = "  ".repeat(depth);
        let statement = step["statement"].as_str().unwrap();
        format!("{indent}{mark}{statement} [{}]\n{}", notes.join(", "), outline(&step["because"], depth + 1))
    };
    steps.as_array().into_iter().flatten().map(line).collect()
}

#[track_caller]
fn assert_stopped(answer: &Value, stage: &str, words: &str) {
    assert_eq!((&answer["matched"], &answer["stage"]), (&json!(false), &json!(stage)), "{answer:#}");
    let mut reasons = answer["reasons"].as_array().unwrap().iter();
    assert!(reasons.any(|reason| reason.as_str().unwrap().contains(words)), "`{words}` is not in {answer:#}");
}

#[test]
fn a_match_is_proved_down_to_the_event_the_facts_the_axioms_and_the_rules_with_their_documents() {
    let (_gateway, user) = convoys();
    user.watch("s", "ASK { ?c a :Unit ; :belongsTo :bde3 ; :nearing :s7 ; :speed ?v FILTER(?v < 90) }");
    let answer = user.why("s", ":c1 a :Convoy ; :belongsTo :bn36 ; :entered :s8 ; :speed 40 .");
    assert_eq!((&answer["matched"], &answer["consumers"]), (&json!(true), &json!([{"id": "s", "notified": true}])));
    assert_eq!(
        outline(&answer["proof"], 0),
        "the query has a solution: ?c = :c1, ?v = 40 [pattern]
  :c1 a :Unit [rule, cax-sco]
    :c1 a :Convoy [event]
    :Convoy rdfs:subClassOf :Unit [axiom, units]
  :c1 :belongsTo :bde3 [rule, prp-trp]
    :c1 :belongsTo :bn36 [event]
    :bn36 :belongsTo :bde3 [knowledge, area]
    :belongsTo a owl:TransitiveProperty [axiom, units]
  :c1 :nearing :s7 [rule, the rule `near`, near]
    :c1 :entered :s8 [event]
    :c1 :speed 40 [event]
    :s8 :nextTo :s7 [knowledge, area]
  :c1 :speed 40 [event]
  FILTER(?v < 90), with ?v = 40 [condition]
"
    );
    assert_eq!(user.drain("s"), [] as [Value; 0]);
    assert_eq!(user.post("/v1/query", json!({"since": "PT1H"})).items(), [] as [Value; 0]);
}

#[test]
fn a_proof_spells_out_anonymous_classes_paths_and_the_branch_that_matched() {
    let (_gateway, user) = convoys();
    user.watch("s", "ASK { { ?c a :Ship } UNION { ?c a :Armoured } ?c :entered/:nextTo+ :s7 }");
    let proof = outline(&user.why("s", ":c1 :has [ a :Tank ] ; :entered :s8 .")["proof"], 0);
    for line in [
        ":Armoured owl:equivalentClass [owl:onProperty :has; owl:someValuesFrom :Tank] [axiom, units]",
        ":s8 :nextTo :s7 [knowledge, area]",
    ] {
        assert!(proof.contains(line) && !proof.contains("Ship"), "{proof}");
    }
}

#[test]
fn a_missed_query_names_the_pattern_and_the_premise_that_would_have_given_it() {
    let (_gateway, user) = convoys();
    let cases = [
        (
            "?c a :Unit ; :belongsTo :bde3",
            ":c2 a :Convoy ; :belongsTo :coyC .",
            "`:c2 :belongsTo :bde3` has no solution; there is `:c2 :belongsTo :coyC`",
        ),
        (
            "?c a :Unit ; :belongsTo :bde3",
            ":c2 a :Convoy ; :belongsTo :coyC .",
            "if there were `:coyC :belongsTo :bde3`",
        ),
        ("?c a :Armoured", ":c2 :has :truck .", "if there were `:truck a :Tank`"),
        (
            "?c :nearing :s7",
            ":c2 :entered :s8 ; :speed 3 .",
            "the patterns of the rule `near` match, but its conditions",
        ),
        ("?c :nearing :s7", ":c2 :entered :s8 ; :speed 3 .", "with `:c2 :speed 3`"),
        ("?c :speed ?v FILTER(?v > 50 && ?v < 90)", ":c2 :speed 40 .", "`FILTER(?v > 50)` does not hold, with ?v = 40"),
        ("?c a :Convoy FILTER NOT EXISTS { ?c :speed 0 }", ":c2 a :Convoy ; :speed 0 .", "NOT EXISTS"),
        ("?c a :Convoy MINUS { ?c :speed 0 }", ":c2 a :Convoy ; :speed 0 .", "takes the solution away"),
        ("?c :speed ?v { ?c a :Ship } UNION { ?c a :Boat }", ":c2 :speed 1 .", "`:c2 a :Boat` has no solution"),
        ("?c :speed ?v ; :belongsTo+ :bde4", ":c2 :speed 1 .", "the path `:c2 (:belongsTo)+ :bde4`"),
        (":hq a :Unit", ":c2 :speed 1 .", "in the background knowledge already"),
    ];
    for (clause, event, words) in cases {
        user.watch("s", &format!("ASK {{ {clause} }}"));
        assert_stopped(&user.why("s", event), "sparql", words);
    }
    user.watch("s", "SELECT ?c { ?c :speed ?v } GROUP BY ?c HAVING (COUNT(*) > 1)");
    assert_stopped(&user.why("s", ":c2 :speed 1 ."), "sparql", "HAVING");
    assert_stopped(&user.try_on("s", "source=road", "image/png", "x").ok(), "sparql", "does not read");
}

#[test]
fn warnings_tell_of_axioms_in_an_event_and_of_parties_that_have_changed_since_a_past_one() {
    let (_gateway, user) = convoys();
    user.watch("s", "ASK { ?c a :Convoy }");
    let warnings = user.why("s", ":c a :Fleet . :Fleet rdfs:subClassOf :Convoy .")["warnings"].to_string();
    assert!(warnings.contains("states axioms"), "{warnings}");

    let event = user.publish("road", TURTLE, prefixed(":c a :Convoy .")).ok()["ids"][0].take();
    assert_eq!(user.why_past("s", &event).ok()["warnings"], json!([]));
    user.put("/v1/consumers/s", json!({"name": "Desk"})).ok();
    let warnings = user.why_past("s", &event).ok()["warnings"].to_string();
    assert!(warnings.contains("the consumer `s` has been made or changed"), "{warnings}");
}

#[test]
fn a_filter_shows_the_value_of_each_comparison_and_the_links_between_concepts() {
    let gateway = Gateway::start();
    let admin = gateway.admin();
    let user = gateway.user("user");
    admin
        .know("makes", ":Ferrari rdfs:label 'Ferrari' ; rdfs:subClassOf :Italian . :Italian rdfs:label 'Italian' .")
        .ok();
    user.source("lot");
    user.subscribe("s", json!({"filter": "is_a(Make, 'Italian') AND (Price * 2 < 500 OR Owner.Name LIKE 'A%')"})).ok();
    let why = |record: Value| user.try_on("s", "source=lot", JSON, &record.to_string()).ok();

    let proof = outline(&why(json!({"Make": "Ferrari", "Price": 100}))["proof"], 0);
    for line in [
        "Price * 2 < 500, where Price = 100, Price * 2 = 200",
        "field:Price 100 [event]",
        "subClassOf <http://example.org/Italian> [axiom, makes]",
    ] {
        assert!(proof.contains(line), "{proof}");
    }
    let miss = why(json!({"Make": "Ferrari", "Price": 300, "owner": {"Name": "Al"}}));
    assert_stopped(&miss, "filter", "`Price * 2 < 500` is false, as Price = 300, Price * 2 = 600");
    assert_stopped(&miss, "filter", "is unknown, as Owner.Name has no value (the record has `owner`)");

    let batch = user.try_on("s", "source=lot", CSV, "Make,Price\nFord,1\nFerrari,1").ok();
    assert_eq!(
        (&batch["matched"], &batch["record"], &batch["records"][0]["stage"]),
        (&json!(true), &json!(2), &json!("filter"))
    );
    user.try_on("s", "source=lot", CSV, &format!("Make\n{}", "Ford\n".repeat(500))).refused(413, "up to 100 records");
    user.try_on("s", "source=lot", JSON, "{").refused(400, "line 1");
}

#[test]
fn each_stage_that_can_stop_an_event_is_named() {
    let gateway = Gateway::start();
    let admin = gateway.admin();
    let user = gateway.cleared("user", "SECRET");
    admin.vocabulary("cars", "data", record(json!({"n": "number"}))).ok();
    admin.vocabulary("buyer", "property", record(json!({"Rating": "number"}))).ok();
    user.source("plain");
    user.enter("data-sources/picky", json!({"constraint": "consumer.Rating > 700"}));
    user.enter("data-sources/keyed", json!({"key": "n"}));
    user.report("keyed", json!({"n": 1}));
    user.enter("consumers/s", json!({"properties": {"buyer": {"Rating": 600}}}));
    let cases = [
        (json!({"status": "paused"}), "source=plain", "subscription", "paused"),
        (json!({"sources": ["picky"]}), "source=plain", "source", "listens only to `picky`"),
        (json!({"sources": ["picky"]}), "", "source", "names no `source`"),
        (json!({}), "source=plain&to=s", "address", "named consumers"),
        (json!({"topic": "a/*"}), "source=plain&topic=b/c", "topic", "topic is `b/c`"),
        (json!({}), "source=plain&time=2020-01-01T00:00:00Z&lifetime=PT1H", "time", "2020-01-01T01:00:00Z"),
        (json!({"area": "POINT(0 0)"}), "source=plain&area=POINT(1%200)", "area", "111.319 km"),
        (json!({"vocabulary": "cars"}), "source=plain", "vocabulary", "no record of the vocabulary `cars`"),
        (json!({"xpath": "/*/n = 2"}), "source=plain", "xpath", "<n>1</n>"),
        (json!({"up_to": "RESTRICTED"}), "source=plain&classification=SECRET", "label", "`up_to` is RESTRICTED"),
        (json!({}), "source=plain&compartments=ALPHA", "label", "the compartment `ALPHA`"),
        (
            json!({}),
            "source=picky",
            "constraint",
            "the data source `picky`, for the consumer `s`: `consumer.buyer.Rating > 700` is false, as consumer.buyer.Rating = 600",
        ),
        (json!({"filter": "n > consumer.Rating"}), "source=plain", "filter", "n = 1, consumer.buyer.Rating = 600"),
        (json!({}), "source=keyed", "state", "an equal or a later record"),
    ];
    for (mut fields, query, stage, words) in cases {
        fields["status"] = fields.get("status").cloned().unwrap_or("active".into());
        user.subscribe("s", fields).ok();
        assert_stopped(&user.try_on("s", query, JSON, r#"{"n": 1}"#).ok(), stage, words);
    }
}

#[test]
fn an_overrun_and_a_row_of_a_pattern_are_told_as_such() {
    let gateway = Gateway::with(&["--subscription-budget", "2000"]);
    let user = gateway.user("user");
    user.source("road");
    user.watch("heavy", "SELECT * { ?a :p ?b . ?c :p ?d . ?e :p ?f }");
    let event: String = (0..40).map(|n| format!(":a :p {n} . ")).collect();
    assert_stopped(&user.why("heavy", &event), "budget", "--subscription-budget");
    user.subscribe(
        "rows",
        json!({"pattern": "MEASURES B.n AS n PATTERN (A B) DEFINE B AS B.n > A.n", "within": "PT1H"}),
    )
    .ok();
    let answer = user.try_on("rows", "source=road", JSON, r#"{"n": 1}"#).ok();
    assert!(answer["matched"] == true && answer["reasons"].to_string().contains("a row of the `pattern`"), "{answer}");
}

#[test]
fn a_past_event_is_explained_by_its_id_with_what_has_changed_since() {
    let (_gateway, user) = convoys();
    let early = json!(user.state("road", ":c1 a :Convoy ."));
    user.watch("s", "ASK { ?c a :Unit }");
    let late = json!(user.state("road", ":bus a :Bus ."));
    let answer = user.why_past("s", &early).ok();
    assert_eq!((&answer["matched"], &answer["event"]), (&json!(true), &early));
    assert!(answer["warnings"].to_string().contains("before the subscription was made"), "{answer}");
    assert_stopped(&user.why_past("s", &late).ok(), "sparql", "there is `:bus a :Bus`");
    user.why_past("s", &json!("nothing")).refused(404, "no event `nothing`");
    user.try_on("s", &format!("event={}&topic=a", late.as_str().unwrap()), "", "").refused(422, "give none of them");
}

#[test]
fn a_past_opaque_event_that_its_source_let_out_is_explained_as_delivered() {
    let gateway = Gateway::start();
    let owner = gateway.user("owner");
    let user = gateway.user("user");
    owner.enter("data-sources/files", json!({"constraint": "embargo IS NULL"}));
    user.subscribe("s", json!({})).ok();
    let id = owner.publish("files", "application/octet-stream", "bytes").ok()["ids"][0].clone();
    assert_eq!(user.next("s")["eventid"], id);
    assert_eq!(user.why_past("s", &id).ok()["matched"], true);
}

#[test]
fn a_draft_is_explained_with_nothing_registered() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    let draft = |more: Value| {
        let mut body =
            json!({"subscription": {"filter": "speed > 80", "topic": "road"}, "payload": r#"{"speed": 90}"#});
        body.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        user.post("/v1/explain", body)
    };
    let answer = draft(json!({"parameters": {"topic": "road"}})).ok();
    assert_eq!((&answer["matched"], &answer["consumers"]), (&json!(true), &json!([])));
    assert_stopped(&draft(json!({})).ok(), "topic", "no topic");
    draft(json!({"parameters": {"topik": "road"}})).refused(422, "did you mean `topic`");
    draft(json!({"subscription": {"filtre": "a"}})).refused(422, "`subscription`: the field `filtre` is unknown");
    draft(json!({"subscription": {"filter": "a >"}})).refused(422, "`filter`");
    draft(json!({"vocabulary": "cars"})).refused(422, "no data vocabulary `cars`");
    assert_eq!(user.get("/v1/data-sources").items().len() + user.get("/v1/subscriptions").items().len(), 0);
}

#[test]
fn explain_reveals_nothing_that_its_caller_may_not_see() {
    let gateway = Gateway::start();
    let high = gateway.cleared("high", "SECRET");
    let low = gateway.user("low");
    high.enter("publishers/agency", json!({"label": secret(), "constraint": "n > 4711"}));
    high.enter("data-sources/hidden", json!({"label": secret()}));
    high.enter("data-sources/front", json!({"publisher": "agency"}));
    high.enter("data-sources/picky", json!({"constraint": "consumer.id = 'other'"}));
    high.enter("data-sources/keyed", json!({"key": "n"}));
    high.source("open");
    high.subscribe("theirs", json!({})).ok();
    low.subscribe("s", json!({"filter": "n = 0"})).ok();
    let event = |source: &str| high.report(source, json!({"n": 1234}))["ids"][0].clone();

    low.try_on("theirs", "source=open", JSON, "{}").refused(403, "belongs to someone else");
    low.try_on("s", "source=hidden", JSON, "{}").refused(403, "has a label");
    low.try_on("s", "source=front", JSON, "{}").refused(403, "has a label");
    for source in ["hidden", "open?classification=SECRET"] {
        low.why_past("s", &event(source)).refused(404, "that the caller may see");
        gateway.admin().why_past("theirs", &event(source)).refused(404, "that the caller may see");
    }
    low.why_past("s", &event("open?to=theirs")).refused(404, "that the caller may see");
    for (source, words) in
        [("picky", "the constraint of the data source `picky`"), ("front", "that the caller may not see")]
    {
        let mut answer = low.why_past("s", &event(source)).ok();
        assert_stopped(&answer, "constraint", words);
        answer["event"].take();
        assert!(!["1234", "4711", "agency", "filter"].iter().any(|word| answer.to_string().contains(word)), "{answer}");
    }
    high.report("keyed?time=2030-01-01T00:00:00Z", json!({"n": 1234}));
    let answer = low.try_on("s", "source=keyed", JSON, r#"{"n": 1234}"#).ok();
    assert!(!answer.to_string().contains("later record"), "{answer}");
}

#[test]
fn a_subscription_shows_its_counts_and_last_match_to_those_who_may_see_them() {
    let mut gateway = Gateway::start();
    let user = gateway.cleared("user", "SECRET");
    user.source("road");
    ["a", "b"].iter().for_each(|id| _ = user.enter(&format!("consumers/{id}"), json!({})));
    let created = user.enter("subscriptions/s", json!({"consumers": ["a", "b"], "filter": "n > 0"}));
    assert_eq!(created["activity"], json!({"matches": 0, "queued": 0, "dead_letters": 0}));
    let open = user.report("road", json!([{"n": 1}, {"n": 2}, {"n": 0}]))["ids"][1].clone();
    let secret = user.report("road?classification=SECRET", json!({"n": 3}))["ids"][0].clone();
    user.drain("a");
    gateway.crash_and_restart();

    let counts = |reader: Client| {
        let activity = reader.get("/v1/subscriptions").items()[0]["activity"].clone();
        json!([activity["matches"], activity["queued"], activity["last_match"]["event"]])
    };
    assert_eq!(counts(gateway.cleared("user", "SECRET")), json!([3, 3, secret]));
    assert_eq!(counts(gateway.admin()), json!([2, 2, open]));
    assert_eq!(counts(gateway.cleared("other", "SECRET")), json!([null, null, null]));
    let user = gateway.cleared("user", "SECRET");
    assert_eq!(user.enter("subscriptions/s", user.get("/v1/subscriptions/s").ok())["activity"]["matches"], 3);
}

#[test]
fn a_subscription_is_warned_of_unknown_terms_a_satisfied_query_and_having_no_route() {
    let (gateway, user) = convoys();
    gateway.admin().vocabulary("cars", "data", record(json!({"Price": "number"}))).ok();
    let warnings = |fields: Value| user.subscribe("s", fields).ok()["warnings"].to_string();
    let of_query = |clause: &str| warnings(json!({"sparql": prefixed(&format!("ASK {{ {clause} }}"))}));
    assert_eq!(of_query("?c a :Convoy ; :nearing :elsewhere"), "[]");
    for (clause, words) in [
        ("?c a :Convoi", "no ontology knows :Convoi; did you mean :Convoy?"),
        ("?c a <https://example.org/Convoy>", "did you mean :Convoy?"),
        ("?c :belongTo+ :bde3", "did you mean :belongsTo?"),
        ("?c a :Zeppelin", "no ontology knows :Zeppelin, so"),
        ("?c <urn:infod:vocabulary:cars#Prize> 1", "did you mean `Price`?"),
        ("?c a :Unit", "already satisfies"),
    ] {
        assert!(of_query(clause).contains(words), "{clause}: {}", of_query(clause));
    }
    user.enter("data-sources/road", json!({"constraint": "consumer.id = 'other'"}));
    assert!(warnings(json!({})).contains(
        "it has no route, so nothing reaches it yet: from `road` to `s`, the constraint of the data source `road`"
    ));
    user.source("lane");
    assert_eq!(user.get("/v1/subscriptions/s").ok()["warnings"], json!([]));
}

fn pick(random: &mut Rng, choices: Value) -> Value {
    random.choice(choices.as_array().unwrap()).unwrap().clone()
}

/// Each field with one of its choices, or left out.
fn some_of(random: &mut Rng, fields: Value) -> Value {
    let fields = fields.as_object().unwrap().clone().into_iter();
    fields.filter_map(|(name, choices)| (random.u8(..4) == 0).then(|| (name, pick(random, choices)))).collect()
}

#[test]
fn the_verdict_is_always_that_of_the_pipeline() {
    let gateway = Gateway::start();
    let admin = gateway.admin();
    let user = gateway.cleared("user", "SECRET");
    admin.vocabulary("v", "data", record(json!({"n": "number", "k": "string"}))).ok();
    admin.vocabulary("p", "property", record(json!({"rank": "number"}))).ok();
    admin.know("big", "CONSTRUCT { ?r a :Big } WHERE { ?r <urn:infod:field:n> ?n FILTER(?n > 2) }").ok();
    let constraints = json!(["n > 1", "consumer.rank > 1", "n <> consumer.rank", "k = 'a' OR n = 0"]);
    let mut stages = std::collections::BTreeSet::new();
    let mut matches = 0;
    for seed in 0..std::env::var("TEST_SEEDS").map_or(6, |count| count.parse().unwrap()) {
        let random = &mut Rng::with_seed(seed);
        let sources = ["a", "b", "c"].map(|name| format!("{name}{seed}"));
        for id in &sources {
            let fields = json!({"vocabulary": ["v"], "key": ["k"], "constraint": constraints});
            user.enter(&format!("data-sources/{id}"), some_of(random, fields));
        }
        let subscriptions: Vec<_> = (0..8).map(|number| format!("s{seed}-{number}")).collect();
        for id in &subscriptions {
            let fields = json!({"properties": [{"p": {"rank": 1}}, {"p": {"rank": 2}}], "constraint": constraints});
            user.enter(&format!("consumers/{id}"), some_of(random, fields));
            let fields = json!({
                "filter": ["n > 1", "n IN (0, 3) OR k = 'b'", "n < consumer.rank + 2", "NOT k LIKE 'a'"],
                "sparql": [prefixed("ASK { ?r a :Big }"), prefixed("ASK { ?r <urn:infod:field:k> ?k MINUS { ?r a :Big } }")],
                "vocabulary": ["v"], "topic": ["x//.", "*"], "up_to": ["RESTRICTED"], "sources": [[sources[0], sources[1]]],
                "xpath": ["/*/n < 3"],
            });
            user.subscribe(id, some_of(random, fields)).ok();
        }
        user.post(&format!("/v1/subscriptions/{}/pause", subscriptions[0]), json!({})).ok();
        subscriptions.iter().for_each(|id| _ = user.drain(id));
        for _ in 0..8 {
            let source = random.choice(&sources).unwrap();
            let is_keyed = user.get(&format!("/v1/data-sources/{source}")).ok()["key"].is_string();
            let labels =
                if is_keyed { json!([""]) } else { json!(["", "", "&classification=SECRET", "&compartments=X"]) };
            let query = [json!(["topic=x", "topic=x/y", "topic=z"]), labels]
                .map(|it| pick(random, it).as_str().unwrap().to_owned())
                .concat();
            let event = json!({"n": random.u8(..4), "k": pick(random, json!(["a", "b"]))});
            let explain =
                |id: &String| user.try_on(id, &format!("source={source}&{query}"), JSON, &event.to_string()).ok();
            let before: Vec<_> = subscriptions.iter().map(explain).collect();
            let published = user.report(&format!("{source}?{query}"), event.clone())["ids"][0].clone();
            for (id, answer) in subscriptions.iter().zip(before) {
                let is_sent = user.drain(id).iter().any(|item| item["change"] != "removed");
                let case = format!(
                    "seed {seed}: {event} through {source}?{query} on {}: {answer:#}",
                    user.get(&format!("/v1/subscriptions/{id}")).text
                );
                assert_eq!(answer["matched"], is_sent, "{case}");
                assert!(answer["stage"] != "budget" && answer["reasons"][0].is_string(), "{case}");
                assert!(
                    !is_sent || answer["proof"].as_array().unwrap().iter().all(|step| step["holds"] == true),
                    "{case}"
                );
                if published.is_string() && !query.contains("compartments") {
                    assert_eq!(user.why_past(id, &published).ok()["matched"], is_sent, "{case}");
                }
                stages.extend(answer["stage"].as_str().map(str::to_owned));
                matches += usize::from(is_sent);
            }
        }
    }
    assert!(stages.len() >= 8 && matches >= 20, "{matches} matches and the stages {stages:?} test too little");
}
