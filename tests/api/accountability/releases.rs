use super::*;

/// A secret source `tracks`, keyed by `unit`, and a partner who listens to all.
fn scene(gateway: &Gateway) -> (Client, Client) {
    let owner = releaser(gateway);
    owner.enter("data-sources/tracks", json!({"key": "unit", "label": secret()}));
    (owner, listener(gateway, "partner", json!({})))
}

fn track(unit: &str, callsign: &str, lat: f64) -> Value {
    json!({"unit": unit, "callsign": callsign, "lat": lat, "task": "raid"})
}

#[test]
fn a_copy_has_only_what_is_selected_and_follows_its_original() {
    let gateway = Gateway::start();
    let (owner, partner) = scene(&gateway);
    owner.enter("data-sources/coarse", coarse(json!({"filter": "lat < 70"})));
    let parameters = "tracks?topic=ops/north&area=POINT(10 60)&priority=9&time=2020-01-01T00:00:00Z&trust=1";
    let id = publish(&owner, parameters, track("seven", "Fox", 60.1234));
    let first = partner.pull("partner", json!({})).remove(0);
    let fetched = partner.get(&format!("/v1/events/{}", first["eventid"].as_str().unwrap())).ok();
    let seen = json!([first, fetched, partner.get("/v1/data-sources/coarse").ok()]).to_string();
    for secret in [&id, "seven", "raid", "60.1234", "north", "2020-01", "trust", "SECRET", "tracks", "round"] {
        assert!(!seen.contains(secret), "{secret} in {seen}");
    }
    partner.post("/v1/consumers/partner/ack", json!({"ids": [first["id"]]})).ok();

    for (callsign, lat) in [("Fox", 60.13), ("Fox", 60.27), ("Fox", 80.0), ("Fox", 61.0), ("Owl", 61.0)] {
        owner.report("tracks", track("seven", callsign, lat));
    }
    owner.delete("/v1/data-sources/tracks/records/seven").is(204);
    let record = |change, callsign, lat| format!(r#"{change} {callsign} {{"callsign":"{callsign}","lat":{lat}}}"#);
    let expected = [
        record("changed", "Fox", "60.3"),
        record("removed", "Fox", "60.3"),
        record("added", "Fox", "61"),
        record("added", "Owl", "61"),
        record("removed", "Fox", "61"),
        record("removed", "Owl", "61"),
    ];
    assert_eq!(changes(&partner, "partner").iter().map(|it| it.replace("61.0", "61")).collect::<Vec<_>>(), expected);
}

#[test]
fn a_key_that_several_originals_share_goes_with_the_last_of_them() {
    let gateway = Gateway::start();
    let (owner, partner) = scene(&gateway);
    owner.enter("data-sources/coarse", coarse(json!({})));
    owner.report("tracks", json!([track("a", "Fox", 1.5), track("b", "Fox", 2.5)]));
    owner.delete("/v1/data-sources/tracks/records/b").is(204);
    assert_eq!(partner.got("partner", "/data/lat"), json!([1.5, 2.5, 1.5]));
    owner.report("tracks?snapshot=true", json!([]));
    assert_eq!(partner.got("partner", "/change"), json!(["removed"]));
}

#[test]
fn a_copy_is_removed_when_its_original_expires() {
    let gateway = Gateway::start();
    let (owner, partner) = scene(&gateway);
    owner.enter("data-sources/coarse", coarse(json!({})));
    owner.report("tracks?lifetime=PT1S", track("a", "Fox", 1.5));
    assert_eq!([(); 2].map(|()| partner.next("partner")["change"].clone()), ["added", "removed"]);
}

#[test]
fn a_new_or_changed_release_goes_through_the_current_records() {
    let gateway = Gateway::start();
    let (owner, partner) = scene(&gateway);
    owner.report("tracks", (0..1100).map(|n| track(&format!("u{n}"), &format!("c{n}"), f64::from(n) + 0.5)).collect());
    owner.enter("data-sources/coarse", coarse(json!({})));
    assert_eq!(partner.drain("partner").len(), 1100);
    owner.enter("data-sources/coarse", coarse(json!({"select": ["callsign"], "filter": "lat < 2"})));
    assert_eq!(partner.drain("partner").len(), 1100);
    let current = partner.post("/v1/query", json!({})).items();
    assert_eq!(
        Value::from_iter(current.iter().map(|it| it["data"].clone())),
        json!([{"callsign": "c0"}, {"callsign": "c1"}])
    );
}

#[test]
fn what_is_marked_above_from_or_is_addressed_to_others_is_not_released() {
    let gateway = Gateway::start();
    let (owner, partner) = (releaser(&gateway), listener(&gateway, "partner", json!({})));
    gateway.officer().know("terms", "<urn:infod:field:agent> <urn:infod:classification> 'TOP SECRET' .").ok();
    owner.enter("consumers/own", json!({}));
    owner.enter("data-sources/tracks", json!({"label": secret()}));
    owner.enter("data-sources/coarse", json!({"release": {"of": "tracks", "select": ["n"]}}));
    let publish_all = || {
        owner.report("tracks", json!({"n": 1}));
        owner.report("tracks?classification=TOP SECRET", json!({"n": 2}));
        owner.report("tracks", json!({"n": 3, "agent": "x"}));
        owner.report("tracks?compartments=X", json!({"n": 4}));
        owner.report("tracks?to=own", json!({"n": 5}));
        owner.state("tracks", ":a :b :c .");
        partner.got("partner", "/data/n")
    };
    assert_eq!(publish_all(), json!([1]));
    let from = json!({"classification": "TOP SECRET"});
    owner.enter("data-sources/coarse", json!({"release": {"of": "tracks", "select": ["n"], "from": from}}));
    assert_eq!(publish_all(), json!([1, 2, 3]));
}

#[test]
fn a_release_stops_while_its_owner_may_not_make_it_and_then_catches_up() {
    let gateway = Gateway::start();
    let (owner, partner) = scene(&gateway);
    let officer = gateway.officer();
    owner.enter("data-sources/coarse", coarse(json!({})));
    let warnings = || officer.get("/v1/data-sources/coarse").ok()["warnings"].to_string();
    for (round, (record, words)) in
        [(json!({"roles": ["publisher"]}), "role `releaser`"), (json!({"clearance": "RESTRICTED"}), "no longer passes")]
            .into_iter()
            .enumerate()
    {
        owner.report("tracks?snapshot=true", track("old", "Old", 1.5));
        partner.drain("partner");
        officer.enter("admin/principals/owner", record);
        owner.report("tracks?snapshot=true", track("new", "New", round as f64));
        assert!(changes(&partner, "partner").is_empty());
        assert!(warnings().contains(words), "{}", warnings());
        officer.delete("/v1/admin/principals/owner").is(204);
        assert_eq!([(); 2].map(|()| partner.next("partner")["subject"].clone()), ["New", "Old"]);
    }
    owner.enter("data-sources/tracks", json!({"key": "unit", "label": {"classification": "TOP SECRET"}}));
    owner.report("tracks", track("higher", "Higher", 1.5));
    assert!(changes(&partner, "partner").is_empty());
    assert!(warnings().contains("label above"));
}

#[test]
fn writing_a_release_takes_the_role_the_claims_and_the_source() {
    let gateway = Gateway::start();
    let (owner, _) = scene(&gateway);
    let holder = |roles: Value, clearance| gateway.holding("other", json!({"roles": roles, "clearance": clearance}));
    let put = |client: &Client, source: Value| client.put("/v1/data-sources/coarse", source);
    put(&gateway.officer(), coarse(json!({}))).refused(403, "`releaser`");
    put(&gateway.cleared("owner", "SECRET"), coarse(json!({}))).refused(403, "`releaser`");
    put(&holder(json!(["releaser"]), "SECRET"), coarse(json!({}))).refused(403, "someone else");
    put(&holder(json!(["releaser", "admin"]), "RESTRICTED"), coarse(json!({}))).refused(403, "do not pass");
    let admin = holder(json!(["releaser", "admin"]), "SECRET");
    put(&admin, coarse(json!({"from": {"classification": "TOP SECRET"}}))).refused(403, "`from`");
    for (changes, words) in [
        (json!({"of": "none"}), "`of`"),
        (json!({"select": []}), "nothing"),
        (json!({"select": ["lat"]}), "`callsign`"),
        (json!({"select": ["callsign", "source.name AS origin"]}), "only the record"),
        (json!({"from": {"classification": "RESTRICTED"}}), "marked above"),
    ] {
        put(&owner, coarse(changes)).refused(422, words);
    }
    put(&admin, coarse(json!({}))).is(201);
    let why = |reader: Client| reader.get("/v1/admin/audit?target=coarse&action=created").items()[0]["why"].clone();
    let expected =
        r#"it releases ["callsign","round(lat, 1) AS lat"] of `tracks`, from {"classification":"SECRET"} to {}"#;
    assert!(why(gateway.officer()).as_str().unwrap().contains(expected));
    assert_eq!(why(gateway.caller("low", &["auditor"])), Value::Null);

    admin.publish("coarse", JSON, r#"{"callsign": "Fox"}"#).refused(409, "is a `release`");
    put(&admin, json!({"key": "callsign"})).refused(409, "delete it");
    owner.delete("/v1/data-sources/tracks").refused(409, "coarse");
    owner.delete("/v1/data-sources/tracks?cascade=true").is(204);
    admin.get("/v1/data-sources/coarse").refused(404, "");
}

#[test]
fn releases_may_form_a_chain_but_no_circle() {
    let gateway = Gateway::start();
    let (owner, partner) = scene(&gateway);
    let middle =
        |of| json!({"release": {"of": of, "select": ["callsign", "lat"]}, "key": "callsign", "label": secret()});
    owner.enter("data-sources/middle", middle("tracks"));
    owner.enter("data-sources/coarse", coarse(json!({"of": "middle"})));
    owner.report("tracks", track("a", "Fox", 1.54));
    owner.delete("/v1/data-sources/tracks/records/a").is(204);
    assert_eq!(partner.got("partner", "/data/lat"), json!([1.5, 1.5]));
    for of in ["coarse", "middle"] {
        owner.put("/v1/data-sources/middle", middle(of)).refused(422, "circle");
    }
}

#[test]
fn a_copy_that_fails_is_reported_and_does_not_hold_up_its_original() {
    let gateway = Gateway::start();
    let (owner, partner) = scene(&gateway);
    owner.enter("data-sources/coarse", coarse(json!({})));
    let records = json!([{"unit": "a", "lat": 1.5}, track("b", "Fox", 2.54)]);
    let preview = owner.post("/v1/data-sources/coarse/explain", records.clone()).ok();
    assert!(preview["records"][0]["reason"].as_str().unwrap().contains("lacks it"));
    assert_eq!(
        preview["records"][1],
        json!({"released": true, "data": {"callsign": "Fox", "lat": 2.5}, "subject": "Fox", "label": {}})
    );
    gateway.admin().post("/v1/data-sources/coarse/explain", records.clone()).refused(403, "");
    assert!(partner.drain("partner").is_empty());

    assert_eq!(owner.report("tracks", records)["ids"].as_array().unwrap().len(), 2);
    assert_eq!(partner.got("partner", "/subject"), json!(["Fox"]));
    assert!(owner.get("/v1/data-sources/coarse").ok()["warnings"][0].as_str().unwrap().contains("failed to copy 1 "));
    assert!(!partner.get("/v1/data-sources/coarse").text.contains("failed"));
}

#[test]
fn after_a_crash_each_original_has_exactly_one_copy() {
    let mut gateway = Gateway::start();
    let owner = releaser(&gateway);
    owner.enter("data-sources/tracks", json!({"label": secret()}));
    owner.enter("data-sources/coarse", json!({"release": {"of": "tracks", "select": ["n"]}}));
    let (started, has_started) = std::sync::mpsc::channel();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let send = |n| owner.try_send("POST", "/v1/data-sources/tracks/events", JSON, json!({"n": n}).to_string());
            (0..2000).map_while(send).for_each(|_| _ = started.send(()));
        });
        has_started.iter().nth(20);
        gateway.kill();
    });
    gateway.crash_and_restart();
    let [originals, copies] = ["tracks", "coarse"].map(|source| {
        let found =
            releaser(&gateway).post("/v1/query?limit=1000", json!({"since": "PT1H", "sources": [source]})).items();
        Vec::from_iter(found.iter().map(|it| it["data"].clone()))
    });
    assert!(originals.len() > 20);
    assert_eq!(originals, copies);
}

#[test]
fn a_copy_that_goes_with_a_recalled_version_is_made_again_from_the_current_one() {
    let gateway = Gateway::start();
    let (owner, partner) = scene(&gateway);
    owner.enter("data-sources/coarse", coarse(json!({})));
    let wrong = publish(&owner, "tracks", track("a", "Fox", 1.51));
    owner.report("tracks", track("a", "Fox", 1.52));
    recall(&owner, &wrong, false).ok();
    assert_eq!(partner.next("partner")["change"], "added");
}

#[test]
fn a_recalled_copy_stays_away_until_its_original_changes() {
    let gateway = Gateway::start();
    let (owner, partner) = scene(&gateway);
    owner.enter("data-sources/coarse", coarse(json!({})));
    owner.report("tracks", track("a", "Fox", 1.5));
    recall(&owner, partner.next("partner")["eventid"].as_str().unwrap(), false).ok();
    let mut renamed = coarse(json!({}));
    renamed["name"] = "Rough positions".into();
    owner.enter("data-sources/coarse", renamed);
    owner.report("tracks", track("b", "Fox", 2.5));
    owner.delete("/v1/data-sources/tracks/records/b").ok();
    let current = || partner.post("/v1/query", json!({"sources": ["coarse"]})).items();
    assert!(current().is_empty());
    owner.report("tracks", track("a", "Fox", 3.5));
    assert_eq!(current()[0]["data"]["lat"], 3.5);
}

#[test]
fn a_copy_is_removed_when_a_term_marks_its_original_above_from() {
    let gateway = Gateway::start();
    let (owner, partner) = scene(&gateway);
    owner.enter("data-sources/coarse", coarse(json!({})));
    owner.report("tracks", json!({"unit": "a", "callsign": "Fox", "lat": 1.5, "informant": "x"}));
    assert_eq!(partner.next("partner")["change"], "added");
    owner.report("tracks", track("b", "Owl", 2.5));
    partner.drain("partner");
    gateway
        .officer()
        .know("terms?cascade=true", "<urn:infod:field:informant> <urn:infod:classification> 'TOP SECRET' .")
        .ok();
    assert_eq!(partner.next("partner")["change"], "removed");
    assert_eq!(each(&partner.post("/v1/query", json!({"sources": ["coarse"]})).items(), "subject"), ["Owl"]);
}

#[test]
fn the_warning_of_a_failed_copy_quotes_nothing_of_its_record() {
    let gateway = Gateway::start();
    let (owner, _) = scene(&gateway);
    gateway.admin().vocabulary("v", "data", record(json!({"lat": "number"}))).ok();
    owner.enter("data-sources/coarse", json!({"vocabulary": "v", "release": {"of": "tracks", "select": ["lat"]}}));
    let id = publish(&owner, "tracks", json!({"unit": "a", "lat": "not-for-anyone"}));
    assert!(owner.get("/v1/data-sources/coarse").text.contains(&id));
    recall(&owner, &id, true).ok();
    assert!(!gateway.has_stored("not-for-anyone"));
}
