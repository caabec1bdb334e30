use crate::harness::*;

const FILTER: &str = "urn:infod:dialect:filter";
const SPARQL: &str = "urn:infod:dialect:sparql";
const XPATH: &str = "http://www.w3.org/TR/1999/REC-xpath-19991116";
const CONCRETE_SET: &str = "http://www.onvif.org/ver10/tev/topicExpression/ConcreteSet";

fn expression(name: &str, dialect: &str, text: &str) -> String {
    let stem = if dialect.contains(':') { "" } else { DIALECT };
    format!("<n:{name} Dialect='{stem}{dialect}'><![CDATA[{text}]]></n:{name}>")
}

fn topic(dialect: &str, text: &str) -> String {
    expression("TopicExpression", dialect, text)
}

fn content(dialect: &str, text: &str) -> String {
    expression("MessageContent", dialect, text)
}

#[test]
fn topics_match_in_each_dialect_by_namespace_and_not_by_prefix() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    let cases = [
        (topic("Simple", "t:a"), "0"),
        (topic("Concrete", "t:a/b"), "1"),
        (topic("Full", "t:a//."), "012"),
        (topic("Full", "t:a/*/c | w:*"), "23"),
        (topic("Full", "//b"), "14"),
        (topic(CONCRETE_SET, "t:a/b//.|w:a"), "123"),
        (topic("Full", "t:a//.") + &topic("Full", "//c"), "2"),
        ("<n:TopicExpression xmlns:x='urn:t'>x:a/b</n:TopicExpression>".to_owned(), "1"),
        ("<n:TopicExpression xmlns='urn:t'>a/b</n:TopicExpression>".to_owned(), "1"),
        ("<TopicExpression xmlns='http://docs.oasis-open.org/wsn/b-2'>a/b</TopicExpression>".to_owned(), "4"),
    ];
    let points: Vec<_> = cases.iter().map(|(filter, _)| user.pull_point(filter)).collect();
    user.subscribe("rest", json!({"topic": "{urn:t}a/*"})).is(201);
    for (speed, topic) in (0..).zip(["t:a", "t:a/b", "t:a/b/c", "w:a", "a/b", ""]) {
        user.notify(topic, &wind(speed)).is(202);
    }
    for ((filter, expected), point) in cases.iter().zip(&points) {
        assert_eq!(user.taken(point, "Speed").concat(), *expected, "{filter}");
    }
    assert_eq!(user.got("rest", "/topic"), json!(["{urn:t}a/b"]));
}

#[test]
fn a_topic_comes_from_a_parameter_or_from_the_record() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.enter("data-sources/s", json!({"derive": {"topic": "kind"}}));
    user.subscribe("c", json!({"topic": "weather//."})).is(201);
    user.report("s", json!([{"kind": "weather/wind"}, {"kind": "traffic"}, {}]));
    user.report("s?topic=weather", json!({"kind": "traffic"}));
    assert_eq!(user.got("c", "/topic"), json!(["weather/wind", "weather"]));
    user.publish("s?topic=a/*", JSON, "{}").refused(422, "not one topic");
    user.subscribe("c", json!({"topic": "t:a"})).refused(422, "braces");
}

#[test]
fn content_is_matched_in_three_dialects_and_through_the_knowledge() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    gateway.admin().know("k", ":Convoy rdfs:subClassOf :Unit .").ok();
    let cases = [
        (content(XPATH, "/w:Wind/w:Speed > 20"), "3050"),
        (content(XPATH, "//w:Speed > 20") + &content(XPATH, "//w:Speed < 40"), "30"),
        (content(FILTER, "Speed > 20 -- gale") + &content(FILTER, "Speed > 40"), "50"),
        (content(FILTER, "Speed > 20 -- a) gale") + &content(FILTER, "Speed < 40"), "30"),
        (content(XPATH, "//Speed"), "60"),
        (content(SPARQL, "ASK { ?unit a <http://example.org/Unit> }"), "70"),
    ];
    let points: Vec<_> = cases.iter().map(|(filter, _)| user.pull_point(filter)).collect();
    user.subscribe("rest", json!({"xpath": "//x:Speed = 30", "namespaces": {"x": "urn:w"}})).is(201);
    [10, 30, 50].into_iter().for_each(|speed| _ = user.notify("", &wind(speed)).is(202));
    user.source("s");
    user.report("s", json!({"inner": {"Speed": 60}}));
    let rdf = "<r:RDF xmlns:r='http://www.w3.org/1999/02/22-rdf-syntax-ns#' xmlns='http://example.org/'><Convoy><Speed>70</Speed></Convoy></r:RDF>";
    user.notify("", rdf).is(202);
    for ((filter, expected), point) in cases.iter().zip(&points) {
        assert_eq!(user.taken(point, "Speed").concat(), *expected, "{filter}");
    }
    assert_eq!(user.got("rest", "/data/Speed"), json!(["30"]));
    user.subscribe("rest", json!({"xpath": "//x:Speed"})).refused(422, "`xpath`");
}

#[test]
fn producer_properties_choose_the_sources_in_three_dialects() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    gateway.admin().vocabulary("station", "property", record(json!({"Rating": "integer"}))).ok();
    for (id, rating) in [("good", 5), ("poor", 1)] {
        user.enter(&format!("publishers/{id}"), json!({"properties": {"station": {"Rating": rating}}}));
        user.enter(&format!("data-sources/{id}"), json!({"publisher": id}));
    }
    let points = [
        (XPATH, "//i:Publisher//Rating > 3"),
        (FILTER, "publisher.Rating > 3"),
        (SPARQL, "ASK { ?record <urn:infod:field:Rating> ?rating FILTER(?rating > 3) }"),
    ];
    let points = points.map(|(dialect, text)| user.pull_point(&expression("ProducerProperties", dialect, text)));
    user.report("good", json!({"Speed": 1}));
    user.report("poor", json!({"Speed": 2}));
    user.notify("", &wind(3)).is(202);
    points.iter().for_each(|point| assert_eq!(user.taken(point, "Speed"), ["1"]));
    assert_eq!(each(&user.get("/v1/routes").items(), "source"), ["good"; 3]);
}

#[test]
fn each_bad_subscription_gets_its_own_fault_and_leaves_nothing() {
    let gateway = Gateway::posting("1s");
    let receiver = Receiver::answering(Some(200));
    let user = gateway.user("user");
    let end = |text: &str| format!("<n:InitialTerminationTime>{text}</n:InitialTerminationTime>");
    let none = String::new;
    for (filters, rest, fault) in [
        (topic("urn:none", "a"), none(), "TopicExpressionDialectUnknownFault"),
        (topic("Simple", "t:a/b"), none(), "InvalidTopicExpressionFault"),
        (topic("Concrete", "t:a/*"), none(), "InvalidTopicExpressionFault"),
        (topic(CONCRETE_SET, "t:a//b"), none(), "InvalidTopicExpressionFault"),
        (topic("Full", "undeclared:a"), none(), "InvalidTopicExpressionFault"),
        (topic("Full", "a b"), none(), "InvalidTopicExpressionFault"),
        (topic("Full", ""), none(), "InvalidTopicExpressionFault"),
        (content(XPATH, "//["), none(), "InvalidMessageContentExpressionFault"),
        (content(XPATH, "//undeclared:a"), none(), "InvalidMessageContentExpressionFault"),
        (content(XPATH, "false()") + &content(XPATH, "1) or (1"), none(), "InvalidMessageContentExpressionFault"),
        (
            content(FILTER, "a = 1") + &content(FILTER, "a = 2 /* ( */) OR (a = 3"),
            none(),
            "InvalidMessageContentExpressionFault",
        ),
        (content(FILTER, "a >"), none(), "InvalidMessageContentExpressionFault"),
        (content(SPARQL, "ASK {"), none(), "InvalidMessageContentExpressionFault"),
        (content("urn:none", "a"), none(), "InvalidMessageContentExpressionFault"),
        (expression("ProducerProperties", XPATH, "//["), none(), "InvalidProducerPropertiesExpressionFault"),
        (
            expression("ProducerProperties", FILTER, "publisher.No = 1"),
            none(),
            "InvalidProducerPropertiesExpressionFault",
        ),
        ("<w:Near/>".to_owned(), none(), "UnknownFilter"),
        ("Speed".to_owned(), none(), "InvalidFilterFault"),
        (none(), end("2001-01-01T00:00:00"), "MinimumTime"),
        (none(), end("-PT1M"), "UnacceptableInitialTerminationTimeFault"),
        (none(), end("soon"), "UnacceptableInitialTerminationTimeFault"),
        (none(), "<n:SubscriptionPolicy><w:Fast/></n:SubscriptionPolicy>".to_owned(), "UnrecognizedPolicyRequestFault"),
        (none(), "<n:Filters/>".to_owned(), "SubscribeCreationFailedFault"),
    ] {
        user.soap_subscribe(&receiver.url, &filters, &rest).faults(500, fault, "");
    }
    user.soap_subscribe("ftp://127.0.0.1/x", "", "").faults(500, "SubscribeCreationFailedFault", "http");
    assert!(user.get("/v1/consumers").items().is_empty() && user.get("/v1/subscriptions").items().is_empty());

    let point = user.soap("<n:CreatePullPoint/>").address();
    let raw = "<n:SubscriptionPolicy><n:UseRaw/></n:SubscriptionPolicy>";
    user.soap_subscribe(&point, "", raw).faults(500, "UnsupportedPolicyRequestFault", "pull point");
    gateway.user("other").soap_subscribe(&point, "", "").faults(500, "SubscribeCreationFailedFault", "someone else");
}
