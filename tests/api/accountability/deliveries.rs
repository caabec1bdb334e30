use std::io::{BufRead, BufReader};

use super::*;

#[test]
fn every_way_out_is_recorded_and_survives_a_crash() {
    let mut gateway = Gateway::posting("1h");
    let [taking, failing, refusing, silent] = [Some(200), Some(503), Some(400), None].map(Receiver::answering);
    for (name, receiver) in [("taking", &taking), ("failing", &failing), ("refusing", &refusing), ("silent", &silent)] {
        hooked(&gateway, name, &receiver.url);
    }
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    hooked(&gateway, "away", &format!("http://{closed}/"));
    let [acking, pulling, streaming, _] =
        ["acking", "pulling", "streaming", "idle"].map(|name| listener(&gateway, name, json!({})));
    let user = gateway.user("user");
    user.source("s");
    let id = publish(&user, "s", json!({"n": 1}));
    acking.drain("acking");
    pulling.pull("pulling", json!({}));
    BufReader::new(streaming.open("/v1/consumers/streaming/stream"))
        .lines()
        .find(|line| line.as_ref().unwrap().starts_with("data:"));
    gateway.user("fetching").get(&format!("/v1/events/{id}")).ok();
    gateway.user("querying").post("/v1/query", json!({"since": "PT1H"})).ok();
    gateway
        .user("searching")
        .post("/v1/query", json!({"since": "PT1H", "pattern": "MEASURES A.n AS n PATTERN (A) DEFINE A AS n = 1"}))
        .ok();
    gateway.user("missing").post("/v1/query", json!({"since": "PT1H", "filter": "n = 2"})).ok();
    gateway.user("explaining").post("/v1/explain", json!({"subscription": {}, "event": id})).ok();

    let expected = [
        "acking pull delivered",
        "away webhook queued",
        "explaining fetch delivered",
        "failing webhook sent",
        "fetching fetch delivered",
        "idle pull queued",
        "pulling pull sent",
        "querying query delivered",
        "refusing webhook dead_letter",
        "searching query delivered",
        "silent webhook sent",
        "streaming stream sent",
        "taking webhook delivered",
    ];
    let has_all =
        |gateway: &Gateway| (who_had(&gateway.caller("auditor", &["auditor"]), &id) == expected).then_some(());
    eventually("all deliveries", || has_all(&gateway));
    gateway.crash_and_restart();
    eventually("the same deliveries", || has_all(&gateway));
}

#[test]
fn what_a_dead_sender_may_have_sent_is_in_doubt() {
    let mut gateway = Gateway::posting("1h");
    let endpoint = ManualEndpoint::start();
    hooked(&gateway, "hook", &endpoint.url);
    gateway.user("user").source("s");
    let ids = [1, 2].map(|n| publish(&gateway.user("user"), "s", json!({"n": n})));
    let _first = endpoint.next();
    assert_eq!(who_had(&gateway.admin(), &ids[1]), ["hook webhook queued"]);
    gateway.crash_and_restart();
    let _again = endpoint.next();
    let later = publish(&gateway.user("user"), "s", json!({"n": 3}));
    let states = [&ids[0], &ids[1], &later].map(|id| who_had(&gateway.admin(), id).remove(0));
    assert_eq!(states, ["hook webhook sent", "hook webhook in_doubt", "hook webhook queued"]);
}

#[test]
fn the_record_leads_on_to_what_was_made_and_shows_an_auditor_only_what_they_pass() {
    let gateway = Gateway::start();
    let owner = releaser(&gateway);
    owner.enter("data-sources/tracks", json!({"label": secret()}));
    owner.enter("data-sources/coarse", coarse(json!({})));
    let pattern = "MEASURES A.lat AS lat PATTERN (A) DEFINE A AS lat > 0";
    let partner = listener(&gateway, "partner", json!({"pattern": pattern, "within": "PT1M"}));
    let id = publish(&owner, "tracks", json!({"callsign": "Fox", "lat": 1.5}));
    let matched = partner.next("partner")["eventid"].as_str().unwrap().to_owned();

    let auditor =
        |clearance| gateway.bearing(json!({"sub": "auditor", "roles": ["auditor"], "clearance": clearance}), SECRET);
    let answer = auditor("SECRET").get(&format!("/v1/events/{id}/deliveries")).ok();
    assert_eq!(each(answer["derived"].as_array().unwrap(), "kind"), ["release", "match"]);
    assert_eq!(each(answer["items"].as_array().unwrap(), "eventid"), [&matched]);
    let low = auditor("RESTRICTED");
    low.get(&format!("/v1/events/{id}/deliveries")).refused(404, "may see");
    assert_eq!(who_had(&low, &matched), ["partner pull delivered"]);
    assert!(!low.get(&format!("/v1/events/{matched}/deliveries")).text.contains(&id));

    partner.get(&format!("/v1/events/{matched}/deliveries")).refused(403, "`auditor`");
    partner.get("/v1/deliveries?owner=partner").refused(403, "`auditor`");
    low.get("/v1/admin/audit").ok();
    low.get(&format!("/v1/events/{matched}")).refused(403, "");
    low.put("/v1/admin/principals/partner", json!({})).refused(403, "");
    recall(&low, &matched, false).refused(403, "");
}

#[test]
fn all_that_a_principal_has_had_is_listed_by_time_and_in_pages() {
    let gateway = Gateway::start();
    let (user, admin) = (gateway.user("user"), gateway.admin());
    let high = gateway.cleared("ann", "SECRET");
    high.subscribe("ann", json!({})).ok();
    let bob = listener(&gateway, "bob", json!({}));
    user.source("s");
    publish(&user, "s", json!({"n": 0}));
    high.drain("ann");
    let since = jiff::Timestamp::now() + std::time::Duration::from_millis(1);
    eventually("a later time", || (jiff::Timestamp::now() > since).then_some(()));
    let ids = Vec::from_iter((1..=5).map(|n| publish(&user, "s", json!({"n": n}))));
    publish(&user, "s?classification=SECRET", json!({"n": 6}));
    high.drain("ann");
    bob.drain("bob");
    publish(&user, "s", json!({"n": 7}));

    let mut found = std::collections::BTreeSet::new();
    let mut cursor = String::new();
    loop {
        let page = admin.get(&format!("/v1/deliveries?owner=ann&since={since}&limit=2{cursor}")).ok();
        assert!(page["items"].as_array().unwrap().len() <= 2);
        found.extend(each(page["items"].as_array().unwrap(), "eventid").into_iter().map(str::to_owned));
        let Some(next) = page["next"].as_str() else { break };
        cursor = format!("&cursor={next}");
    }
    assert_eq!(Vec::from_iter(found), ids);
    assert_eq!(gateway.officer().get("/v1/deliveries?owner=ann").items().len(), 7);
    assert_eq!(
        admin
            .get(&format!("/v1/deliveries?owner=ann&until={}", since - std::time::Duration::from_millis(1)))
            .items()
            .len(),
        1
    );
    admin.get("/v1/deliveries?owner=ann&cursor=x").refused(422, "cursor");
}

#[test]
fn the_record_outlasts_its_event_until_the_audit_retention_ends() {
    let gateway = Gateway::with(&["--retention", "PT1S"]);
    let (user, reader) = (gateway.user("user"), listener(&gateway, "reader", json!({})));
    user.source("s");
    let id = publish(&user, "s", json!({"n": 1}));
    reader.drain("reader");
    let is_gone =
        || user.post("/v1/data-sources/s/recall", json!({"since": "PT1H", "dry_run": true})).ok()["events"] == 0;
    eventually("retention", || is_gone().then_some(()));
    assert_eq!(who_had(&gateway.admin(), &id), ["reader pull delivered"]);
    recall(&reader, &id, false).refused(403, "");
    recall(&user, &id, false).ok();
    assert_eq!(changes(&reader, "reader"), ["recalled"]);

    let gateway = Gateway::with(&["--audit-retention", "PT1S"]);
    gateway.user("user").source("s");
    let id = publish(&gateway.user("user"), "s", json!({"n": 1}));
    gateway.user("reader").get(&format!("/v1/events/{id}")).ok();
    eventually("retention", || who_had(&gateway.admin(), &id).is_empty().then_some(()));
}

#[test]
fn a_principals_delivery_is_listed_once_and_in_its_present_state_whatever_the_pages() {
    let gateway = Gateway::start();
    let partner = listener(&gateway, "partner", json!({}));
    partner.source("s");
    partner.report("s", json!([{"n": 1}, {"n": 2}, {"n": 3}]));
    partner.drain("partner");
    let (mut lines, mut cursor) = (Vec::new(), String::new());
    loop {
        let page = gateway.admin().get(&format!("/v1/deliveries?owner=partner&limit=2{cursor}")).ok();
        lines.extend(page["items"].as_array().unwrap().clone());
        let Some(next) = page["next"].as_str() else { break };
        cursor = format!("&cursor={next}");
    }
    assert_eq!(each(&lines, "state"), ["delivered"; 3]);
}
