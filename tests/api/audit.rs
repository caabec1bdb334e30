use crate::harness::*;

fn lines(reader: &Client, query: &str) -> Vec<String> {
    let show =
        |line: &Value| ["who", "action", "target", "why"].map(|field| line[field].as_str().unwrap_or("-")).join(" | ");
    reader.get(&format!("/v1/admin/audit?{query}")).items().iter().rev().map(show).collect()
}

#[test]
fn each_change_and_each_refusal_is_logged_with_who_what_and_why() {
    let mut gateway = Gateway::start();
    let user = gateway.user("user");
    let admin = gateway.admin();
    user.subscribe("c", json!({})).ok();
    user.subscribe("c", json!({"up_to": "SECRET"})).refused(403, "");
    user.put("/v1/consumers/c", json!({"secret": "Nightjar"})).refused(422, "");
    admin.enter("admin/principals/user", json!({"suspended": true}));
    admin.delete("/v1/consumers/c?cascade=true").is(204);
    gateway.crash_and_restart();

    let all = lines(&gateway.admin(), "");
    assert!(all[0].starts_with("- | configured | policy | {\"levels\":[\"UNCLASSIFIED\""), "{all:?}");
    let expected = [
        "user | created | /v1/consumers/c | requested",
        "user | created | /v1/subscriptions/c | requested",
        "user | refused | PUT /v1/subscriptions/c | `up_to`: SECRET is above the clearance of `user`, as their token or principal record and the caller's own give it",
        "user | refused | PUT /v1/consumers/c | Unprocessable Entity",
        "admin | created | /v1/admin/principals/user | requested: {\"suspended\":true}",
        "admin | deleted | /v1/consumers/c | requested; its owner is `user`",
        "admin | deleted | /v1/subscriptions/c | the consumer `c`, which it named, was deleted; its owner is `user`",
    ];
    assert_eq!(all[1..], expected);
    let admin = gateway.admin();
    assert_eq!(lines(&admin, "who=user&action=created&target=/subscriptions/"), expected[1..2]);
    assert!(lines(&admin, "until=2001-01-01T00:00:00Z").is_empty());
    let next = admin.get("/v1/admin/audit?limit=6").ok()["next"].as_str().unwrap().to_owned();
    assert_eq!(lines(&admin, &format!("cursor={next}")), all[..2]);
}

#[test]
fn the_log_gives_away_no_label_no_key_of_a_record_and_no_secret() {
    let gateway = Gateway::posting("1s");
    let high = gateway.cleared("high", "SECRET");
    high.enter("data-sources/s", json!({"key": "id", "label": secret()}));
    let created = high.enter(
        "consumers/c",
        json!({"endpoint": {"url": "http://127.0.0.1:9/?k=Nightjar", "headers": {"X-Key": "Nightjar"}}}),
    );
    gateway.user("high").delete("/v1/data-sources/s/records/Nightjar").refused(404, "");
    gateway.user("low").delete("/v1/data-sources/s/records/Nightjar").refused(403, "");
    assert_eq!(lines(&gateway.admin(), "target=sources/s&action=created"), ["high | created | /v1/data-sources/s | -"]);
    let all = lines(&gateway.officer(), "").join("\n");
    assert!(all.contains(r#"its label goes from {} to {"classification":"SECRET"}"#), "{all}");
    for hidden in ["Nightjar", created["secret"].as_str().unwrap(), SECRET] {
        assert!(!all.contains(hidden) && !gateway.log().contains(hidden), "{hidden}");
    }
}

#[test]
fn a_flood_of_refusals_is_counted_and_not_written_one_by_one() {
    let gateway = Gateway::start();
    (0..40).for_each(|_| gateway.anonymous().get("/v1/consumers").refused(401, ""));
    let lines = gateway.admin().get("/v1/admin/audit?action=refused").items();
    assert_eq!(lines.iter().map(|line| line["count"].as_u64().unwrap()).sum::<u64>(), 40);
    assert!(lines.len() < 40 && lines[0]["who"].is_null() && lines[0]["status"] == 401);
}
