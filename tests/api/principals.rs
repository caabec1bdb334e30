use crate::harness::*;

#[test]
fn a_lowered_claim_holds_back_what_is_queued_on_every_gateway_until_it_is_restored() {
    let gateway = Gateway::start();
    let twin = gateway.twin();
    let admin = gateway.admin();
    let reader = twin.holding("r", json!({"clearance": "SECRET", "affiliations": ["NOR"]}));
    reader.source("s");
    reader.subscribe("r", json!({})).ok();
    for (n, source) in ["s?classification=SECRET", "s?releasable_to=NOR,SWE", "s"].iter().enumerate() {
        reader.report(source, json!({"n": n}));
    }
    admin.enter("admin/principals/r", json!({"clearance": "restricted", "affiliations": ["SWE"]}));
    let me = reader.get("/v1/whoami").ok();
    assert_eq!((&me["clearance"], &me["affiliations"]), (&json!("RESTRICTED"), &json!([])));
    assert_eq!(reader.got("r", "/data/n"), json!([2]));

    admin.enter("admin/principals/r", json!({"suspended": true}));
    reader.publish("s", JSON, "{}").refused(403, "suspended");
    reader.get("/v1/consumers").refused(403, "suspended");
    admin.enter("admin/principals/r", json!({"roles": ["consumer"]}));
    reader.publish("s", JSON, "{}").refused(403, "principal record");
    admin.delete("/v1/admin/principals/r").is(204);
    assert_eq!(reader.got("r", "/data/n"), json!([0, 1]));
}

#[test]
fn what_a_suspended_subscriber_has_queued_for_another_is_held_back_even_after_the_subscription() {
    let gateway = Gateway::start();
    let subscriber = gateway.user("subscriber");
    let inbox = gateway.user("inbox");
    let admin = gateway.admin();
    inbox.source("s");
    inbox.enter("consumers/c", json!({"shared": true}));
    subscriber.enter("subscriptions/a", json!({"consumers": ["c"]}));
    inbox.report("s", json!({"n": 1}));
    admin.enter("admin/principals/subscriber", json!({"suspended": true}));
    assert!(inbox.drain("c").is_empty() && inbox.get("/v1/routes").items().is_empty());
    admin.delete("/v1/subscriptions/a").is(204);
    assert!(inbox.drain("c").is_empty());
    admin.enter("admin/principals/subscriber", json!({}));
    assert_eq!(inbox.got("c", "/data/n"), json!([1]));
}

#[test]
fn an_administrator_alone_sets_up_and_shuts_off_a_partner_who_only_receives_webhooks() {
    let gateway = Gateway::posting("100ms,100ms,100ms,1s,1s,1s,1m");
    let hook = Receiver::answering(Some(200));
    let officer = gateway.officer();
    let sender = gateway.user("sender");
    let mut partner = json!({"clearance": "RESTRICTED", "affiliations": ["SWE"], "roles": ["consumer"]});
    officer.enter("admin/principals/urn:swe%2Fhq", partner.clone());
    officer.enter("consumers/swe", json!({"owner": "urn:swe/hq", "endpoint": {"url": hook.url}}));
    let subscription = json!({"owner": "urn:swe/hq", "consumers": ["swe"]});
    officer.put("/v1/subscriptions/swe", subscription.clone()).refused(403, "its owner `urn:swe/hq` lacks");
    partner["roles"] = json!(["consumer", "subscriber"]);
    officer.enter("admin/principals/urn:swe%2Fhq", partner.clone());
    officer.enter("subscriptions/swe", subscription);
    sender.source("s");
    for (n, source) in ["s?classification=SECRET", "s?releasable_to=NOR", "s?releasable_to=SWE"].iter().enumerate() {
        sender.report(source, json!({"n": n}));
    }
    assert_eq!(hook.answered(200, 1)[0].json()["data"]["n"], 2);

    let record = officer.get("/v1/admin/principals").items().remove(0);
    partner["suspended"] = true.into();
    officer.enter("admin/principals/urn:swe%2Fhq", partner);
    sender.report("s", json!({"n": 3}));
    officer.enter("admin/principals/urn:swe%2Fhq", record);
    sender.report("s", json!({"n": 4}));
    assert_eq!(hook.answered(200, 2)[1].json()["data"]["n"], 4);
}

#[test]
fn an_entry_stands_still_while_its_owner_lacks_the_role_for_it() {
    let gateway = Gateway::posting("1h");
    let hook = Receiver::answering(Some(410));
    let partner = gateway.user("partner");
    let sender = gateway.user("sender");
    let admin = gateway.admin();
    sender.source("s");
    partner.enter("consumers/hook", json!({"endpoint": {"url": hook.url}}));
    partner.enter("subscriptions/hook", json!({"consumers": ["hook"]}));
    sender.report("s", json!({"n": 1}));
    eventually("the endpoint's end", || {
        (partner.get("/v1/consumers/hook/queue").ok()["state"] == "disabled").then_some(())
    });
    hook.answer(200);
    for (roles, entry, role) in
        [(["consumer"], "subscriptions", "subscriber"), (["subscriber"], "consumers", "consumer")]
    {
        admin.enter("admin/principals/partner", json!({"roles": roles}));
        if roles == ["consumer"] {
            assert_eq!(partner.post("/v1/consumers/hook/enable", json!({})).ok()["backlog"], 0);
        }
        let cause = format!("`partner` no longer has the role `{role}`");
        assert!(admin.get(&format!("/v1/{entry}/hook")).ok()["warnings"].to_string().contains(&cause));
        let id = sender.report("s", json!({"n": 2}))["ids"][0].clone();
        let explained = admin.get(&format!("/v1/subscriptions/hook/explain?event={}", id.as_str().unwrap())).ok();
        assert!(explained["matched"] == false && explained["reasons"].to_string().contains(&cause), "{explained}");
        assert!(sender.get("/v1/routes").items().is_empty());
    }
    assert_eq!(hook.requests().len(), 1);

    admin.delete("/v1/admin/principals/partner").is(204);
    sender.report("s", json!({"n": 3}));
    assert_eq!(Vec::from_iter(hook.answered(200, 2).iter().map(|it| it.json()["data"]["n"].take())), [1, 3]);
}

#[test]
fn a_withdrawn_role_outlasts_a_restart_and_the_deletion_of_the_subscription() {
    let mut gateway = Gateway::start();
    let subscriber = gateway.user("subscriber");
    let inbox = gateway.user("inbox");
    inbox.source("s");
    inbox.enter("consumers/c", json!({"shared": true}));
    subscriber.enter("subscriptions/a", json!({"consumers": ["c"]}));
    inbox.report("s", json!({"n": 1}));
    gateway.admin().enter("admin/principals/subscriber", json!({"roles": []}));
    gateway.crash_and_restart();
    let inbox = gateway.user("inbox");
    let admin = gateway.admin();
    inbox.report("s", json!({"n": 2}));
    assert!(inbox.drain("c").is_empty());
    admin.delete("/v1/subscriptions/a").is(204);
    assert!(inbox.drain("c").is_empty());
    admin.enter("admin/principals/subscriber", json!({"roles": ["subscriber"]}));
    assert_eq!(inbox.got("c", "/data/n"), json!([1]));
}

#[test]
fn one_who_is_left_only_the_role_of_subscriber_can_still_search_the_past() {
    let gateway = Gateway::start();
    let reader = gateway.user("reader");
    let sender = gateway.user("sender");
    sender.source("s");
    sender.report("s", json!({"n": 1}));
    gateway.admin().enter("admin/principals/reader", json!({"roles": ["subscriber"]}));
    assert_eq!(reader.post("/v1/query", json!({"since": "PT1H"})).items().len(), 1);
}

#[test]
fn the_routes_of_a_publisher_who_may_not_publish_end_and_their_records_stay() {
    let gateway = Gateway::start();
    let sender = gateway.user("sender");
    let reader = gateway.user("reader");
    let admin = gateway.admin();
    sender.enter("data-sources/s", json!({"key": "id"}));
    sender.report("s", json!({"id": "a"}));
    reader.enter("consumers/news", json!({}));
    reader.subscribe("c", json!({"notify": "news"})).ok();
    reader.drain("news");
    for (late, record) in [("d", json!({"suspended": true})), ("e", json!({"roles": ["consumer"]}))] {
        admin.enter("admin/principals/sender", record);
        assert!(reader.get("/v1/routes").items().is_empty());
        assert!(reader.subscribe(late, json!({})).ok()["warnings"].to_string().contains("may not publish"));
        assert_eq!(reader.got(late, "/subject"), json!(["a"]));
        admin.delete("/v1/admin/principals/sender").is(204);
        assert_eq!(reader.got("news", "/type"), json!(["infod.route.removed", "infod.route.added"]));
        assert!(reader.drain(late).is_empty());
    }
}

#[test]
fn the_claims_that_a_record_vouched_for_go_with_it() {
    let gateway = Gateway::posting("1h");
    let hook = Receiver::answering(Some(200));
    let officer = gateway.officer();
    officer.enter("admin/principals/partner", json!({"clearance": "SECRET"}));
    officer.enter("admin/principals/partner/password", json!({"password": "a-password-of-length"}));
    officer.enter("consumers/c", json!({"owner": "partner", "endpoint": {"url": hook.url}}));
    officer.enter("subscriptions/c", json!({"owner": "partner", "consumers": ["c"]}));
    officer.enter("data-sources/hidden", json!({"label": secret()}));
    officer.source("s");
    let token = "<UsernameToken><Username>partner</Username><Password>a-password-of-length</Password></UsernameToken>";
    let sees_hidden = || {
        let query =
            "<i:GetMetadata><i:INFODQueryExpression>SELECT ?s { ?s ?p ?o }</i:INFODQueryExpression></i:GetMetadata>";
        let reply =
            gateway.anonymous().soap_with("/soap", &format!("<Security xmlns='{WSSE}'>{token}</Security>"), query);
        reply.is(200);
        reply.text.contains("data-sources/hidden")
    };
    assert!(sees_hidden());
    officer.delete("/v1/admin/principals/partner").is(204);
    assert!(!sees_hidden());
    officer.report("s?classification=SECRET", json!({"n": 1}));
    officer.report("s", json!({"n": 2}));
    assert_eq!(hook.answered(200, 1)[0].json()["data"]["n"], 2);
}

#[test]
fn nobody_lifts_a_cap_of_their_own() {
    let gateway = Gateway::start();
    let officer = gateway.officer();
    officer.enter("admin/principals/officer", json!({"clearance": "SECRET"}));
    officer.put("/v1/admin/principals/officer", json!({})).refused(403, "of their own");
    officer.delete("/v1/admin/principals/officer").refused(403, "of their own");
    gateway.admin().enter("admin/principals/officer", json!({"roles": []}));
    officer.get("/v1/admin/principals").refused(403, "`admin`");
}

#[test]
fn stored_claims_lapse_unless_their_owner_calls_with_them() {
    let gateway = Gateway::with(&["--claims-lifetime", "PT2S"]);
    let high = gateway.cleared("high", "SECRET");
    let lower = gateway.user("high");
    let admin = gateway.admin();
    lower.source("s");
    high.subscribe("c", json!({})).ok();
    // Calls with a lower token do not keep them alive.
    eventually("the lapse", || {
        lower.get("/v1/whoami").ok();
        Some(()).filter(|()| admin.get("/v1/admin/audit?target=principals/high").text.contains("lapsed"))
    });
    lower.report("s?classification=SECRET", json!({"n": 1}));
    lower.report("s", json!({"n": 2}));
    assert!(admin.get("/v1/subscriptions/c").ok()["warnings"].to_string().contains("have lapsed"));
    let numbers = |client: &Client| client.got("c", "/data/n").as_array().unwrap().iter().find_map(Value::as_u64);
    assert_eq!(eventually("what needs no clearance", || numbers(&lower)), 2);
    assert_eq!(eventually("what was held back", || numbers(&high)), 1);
}

#[test]
fn a_rate_is_the_default_for_all_or_one_principals_own() {
    let gateway = Gateway::with(&["--quota-events-per-second", "1"]);
    let admin = gateway.admin();
    admin.enter("admin/principals/bulk", json!({"quota": {"events_per_second": 1_000_000}}));
    admin.enter("admin/principals/thin", json!({"quota": {"events_per_second": 1_000_000, "bytes_per_second": 1}}));
    let batch = Value::from(vec![json!({}); 500]);
    for (name, refusal) in [("anyone", Some("events_per_second")), ("bulk", None), ("thin", Some("bytes_per_second"))] {
        let user = gateway.user(name);
        user.source(name);
        user.report(name, batch.clone());
        let reply = user.publish(name, JSON, "{}");
        let Some(words) = refusal else {
            reply.is(202);
            continue;
        };
        reply.refused(429, words);
        assert!(reply.header("retry-after").parse::<u32>().unwrap() > 100);
    }
    admin.put("/v1/admin/principals/a", json!({"quota": {"events_per_second": 0}})).refused(422, "events_per_second");
}

#[test]
fn a_backlog_is_charged_to_the_subscriptions_owner_and_never_to_the_publisher() {
    let gateway = Gateway::start();
    let sender = gateway.user("sender");
    let greedy = gateway.user("greedy");
    let inbox = gateway.user("inbox");
    gateway.admin().enter("admin/principals/greedy", json!({"quota": {"subscriptions": 1, "backlog": 2}}));
    sender.source("s");
    inbox.enter("consumers/c", json!({"shared": true}));
    inbox.subscribe("c", json!({"filter": "n = 9"})).ok();
    greedy.enter("subscriptions/a", json!({"consumers": ["c"]}));
    greedy.put("/v1/subscriptions/a", json!({"consumers": ["c"]})).is(200);
    greedy.put("/v1/subscriptions/b", json!({"consumers": ["c"]})).refused(429, "`subscriptions`");

    sender.report("s", json!([{"n": 1}, {"n": 2}, {"n": 3}]));
    let paused =
        eventually("the pause", || Some(greedy.get("/v1/subscriptions/a").ok()).filter(|it| it["status"] == "paused"));
    assert!(paused["warnings"][0].as_str().unwrap().contains("backlog"));
    let reply = greedy.post("/v1/subscriptions/a/resume", json!({}));
    reply.refused(429, "`backlog`");
    assert!(!reply.header("retry-after").is_empty());
    sender.report("s", json!({"n": 9}));
    assert_eq!(inbox.got("c", "/data/n"), json!([1, 2, 3, 9]));
    assert_eq!(greedy.post("/v1/subscriptions/a/resume", json!({})).ok()["warnings"], json!([]));
}
