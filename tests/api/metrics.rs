use crate::harness::*;

fn value(page: &str, series: &str) -> f64 {
    let line = page.lines().find_map(|line| line.strip_prefix(&format!("infod_{series} ")));
    line.unwrap_or_else(|| panic!("no {series} in {page}")).parse().unwrap()
}

#[test]
fn metrics_count_each_stage_and_for_a_token_only_what_it_passes() {
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let gateway = Gateway::with(&["--metrics-listen", &port, "--allow-private", "127.0.0.1"]);
    let receiver = Receiver::answering(Some(200));
    let user = gateway.holding("user", json!({"clearance": "SECRET", "compartments": ["Nightjar"]}));
    crate::webhooks::hook(&user, "posted", &receiver);
    user.subscribe("pulled", json!({})).ok();
    ["s", "s?classification=SECRET", "s?compartments=Nightjar"]
        .iter()
        .for_each(|source| _ = user.report(source, json!({})));
    let operator = Client::new(&format!("http://{port}"), None);
    eventually("the posts", || (value(&operator.get("/metrics").text, "backlog") == 3.0).then_some(()));

    for (reader, count) in [(gateway.admin(), 1.0), (gateway.officer(), 2.0), (operator, 3.0)] {
        let page = reader.get("/metrics").text;
        let stages = ["wait", "lift", "reason", "match", "commit", "post", "delivery"]
            .map(|stage| format!("stage_seconds_count{{stage=\"{stage}\"}}"));
        let others = ["events_total", "notifications_posted_total", "backlog", "consumer_backlog{consumer=\"pulled\"}"];
        stages
            .iter()
            .map(String::as_str)
            .chain(others)
            .for_each(|series| assert_eq!(value(&page, series), count, "{series}"));
        assert!(value(&page, "backlog_age_seconds") > 0.0 && !page.contains("Nightjar") && !page.contains("SECRET"));
    }
}

#[test]
fn a_subscription_that_the_index_cannot_narrow_down_says_so_and_is_counted() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    let admin = gateway.admin();
    let indexed = [
        json!({}),
        json!({"filter": "a = 1 OR b > 2"}),
        json!({"filter": "a LIKE '%x%'", "topic": "weather"}),
        json!({"filter": "a ILIKE 'x%' OR ends_with(b, 'y') OR lower(c) = 'z' OR d > 5"}),
        json!({"sparql": prefixed("ASK { ?x :speed ?n FILTER(?n > 5) }")}),
    ];
    let scanned = [
        json!({"filter": "a LIKE '%x%'"}),
        json!({"filter": "a = 1 OR b + c > 2"}),
        json!({"xpath": "/a/b > 1"}),
        json!({"sparql": prefixed("ASK { ?x :name ?n FILTER(REGEX(?n, 'x')) }")}),
    ];
    for (number, fields) in indexed.iter().chain(&scanned).enumerate() {
        let warnings = user.subscribe(&format!("s{number}"), fields.clone()).ok()["warnings"].to_string();
        assert_eq!(warnings.contains("indexed"), number >= indexed.len(), "{fields}: {warnings}");
    }
    assert_eq!(value(&admin.get("/metrics").text, "unindexed_subscriptions"), 4.0);
    user.delete("/v1/subscriptions/s5").is(204);
    user.subscribe("s6", json!({"filter": "a = 1"})).ok();
    assert_eq!(value(&admin.get("/metrics").text, "unindexed_subscriptions"), 2.0);
}

#[test]
fn each_family_is_declared_once_and_has_samples() {
    let gateway = Gateway::start();
    let page = gateway.admin().get("/metrics").text;
    for name in page.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()) {
        let (_, rest) = page.split_once(&format!("# TYPE {name} ")).unwrap();
        assert!(rest.lines().nth(1).is_some_and(|line| line.starts_with(name)), "{name} has no sample");
        assert!(!rest.contains(&format!("# TYPE {name} ")), "{name} is declared twice");
    }
}
