use super::*;

#[test]
fn exactly_those_who_may_have_had_it_are_told_ahead_of_their_backlog() {
    let gateway = Gateway::start();
    let [quick, unsure, slow] = ["quick", "unsure", "slow"].map(|name| listener(&gateway, name, json!({})));
    let [curious, stranger] = ["curious", "stranger"].map(|name| listener(&gateway, name, json!({"filter": "n = 0"})));
    let user = gateway.user("user");
    user.source("s");
    let id = publish(&user, "s?topic=a/b", json!({"n": 1}));
    quick.drain("quick");
    unsure.pull("unsure", json!({}));
    curious.get(&format!("/v1/events/{id}")).ok();
    publish(&user, "s?priority=9", json!({"n": 2}));

    for _ in 0..2 {
        assert_eq!(recall(&user, &id, false).ok(), json!({"events": 1}));
    }
    let notice = quick.next("quick");
    assert_eq!(
        (&notice["type"], &notice["data"]),
        (&json!(RECALLED), &json!({"eventid": id, "reason": "wrong label", "erase": false}))
    );
    let other = r#"{"n":2}"#;
    assert_eq!(changes(&quick, "quick"), [other]);
    assert_eq!(changes(&unsure, "unsure"), ["recalled", other]);
    assert_eq!(changes(&slow, "slow"), [other]);
    assert_eq!(changes(&curious, "curious"), ["recalled"]);
    assert!(changes(&stranger, "stranger").is_empty());
    let expected = ["curious fetch delivered", "quick pull delivered", "slow pull recalled", "unsure pull sent"];
    assert_eq!(who_had(&gateway.admin(), &id), expected);

    user.get(&format!("/v1/events/{id}")).refused(404, "");
    assert_eq!(user.post("/v1/query", json!({"since": "PT1H"})).items().len(), 1);
    user.subscribe("replay", json!({"since": "PT1H"})).ok();
    assert_eq!(user.next("replay")["data"], json!({"n": 2}));
    let line = gateway.admin().get("/v1/admin/audit?action=recalled").items().remove(0);
    assert_eq!([&line["who"], &line["target"]], [&json!("user"), &json!(format!("/v1/events/{id}"))]);

    recall(&user, &id, true).ok();
    assert_eq!(quick.got("quick", "/data/erase"), json!([true]));
}

#[test]
fn a_request_under_way_is_followed_by_a_notice_and_what_waits_behind_it_is_never_sent() {
    let gateway = Gateway::posting("1h");
    let endpoint = ManualEndpoint::start();
    hooked(&gateway, "hook", &endpoint.url);
    let user = gateway.user("user");
    user.source("s");
    let ids = [1, 2, 3].map(|n| publish(&user, "s", json!({"n": n})));
    let first = endpoint.next();
    ids[..2].iter().for_each(|id| _ = recall(&user, id, false).ok());
    first.answer(200);
    let notice = endpoint.next();
    assert_eq!(notice.body["data"]["eventid"], json!(ids[0]));
    notice.answer(200);
    assert_eq!(endpoint.next().number(), 3);
}

#[test]
fn a_dead_letter_is_recalled_too() {
    let gateway = Gateway::posting("1h");
    let receiver = Receiver::answering(Some(200));
    hooked(&gateway, "hook", &receiver.url);
    let (user, hook) = (gateway.user("user"), gateway.user("hook"));
    user.source("s");
    let id = publish(&user, "s", json!({"word": "poison"}));
    eventually("a dead letter", || hook.dead_letters("hook").pop());
    recall(&user, &id, false).ok();
    assert!(hook.dead_letters("hook").is_empty());
    assert_eq!(receiver.answered(200, 1)[0].json()["type"], RECALLED);
}

#[test]
fn only_its_publisher_or_an_administrator_who_passes_its_label_recalls_an_event() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.source("s");
    let ids = [1, 2].map(|n| publish(&user, "s?classification=SECRET", json!({"n": n})));
    recall(&gateway.admin(), &ids[0], false).refused(404, "");
    recall(&gateway.cleared("reader", "SECRET"), &ids[0], false).refused(403, "publisher");
    recall(&user, "0198a1f0-0000-7000-8000-000000000000", false).refused(404, "");
    user.post(&format!("/v1/events/{}/recall", ids[0]), json!({"reason": " "})).refused(422, "reason");
    let many = json!({"since": "PT1H", "reason": "all"});
    gateway.user("other").post("/v1/data-sources/s/recall", many.clone()).refused(403, "");
    assert_eq!(gateway.admin().post("/v1/data-sources/s/recall", many).ok()["events"], 0);
    recall(&user, &ids[0], false).ok();
    recall(&gateway.officer(), &ids[1], false).ok();
    assert!(gateway.officer().post("/v1/query", json!({"since": "PT1H"})).items().is_empty());
}

#[test]
fn a_recalled_record_leaves_the_state_and_its_removal_shows_nothing_of_it() {
    let gateway = Gateway::start();
    let [both, older, neither] = ["both", "older", "neither"].map(|name| listener(&gateway, name, json!({})));
    let user = gateway.user("user");
    user.enter("data-sources/k", json!({"key": "id"}));
    publish(&user, "k", json!({"id": "a", "v": "right"}));
    older.drain("older");
    let wrong = publish(&user, "k", json!({"id": "a", "v": "wrongly-sent"}));
    both.drain("both");
    recall(&user, &wrong, true).ok();
    assert_eq!(changes(&both, "both"), ["recalled", "removed a {}"]);
    assert_eq!(changes(&older, "older"), ["removed a {}"]);
    assert_eq!(changes(&neither, "neither"), [r#"added a {"id":"a","v":"right"}"#, "removed a {}"]);
    assert_eq!(
        who_had(&gateway.admin(), &wrong),
        ["both pull delivered", "neither pull recalled", "older pull recalled"]
    );
    assert!(user.post("/v1/query", json!({})).items().is_empty());
    assert!(!gateway.has_stored("wrongly-sent"));

    // The record has been removed already, and that removal is still queued.
    let gone = publish(&user, "k", json!({"id": "b", "v": "wrongly-sent"}));
    both.drain("both");
    user.delete("/v1/data-sources/k/records/b").is(204);
    recall(&user, &gone, false).ok();
    assert_eq!(changes(&both, "both"), ["recalled", "removed b {}"]);
    assert!(changes(&neither, "neither").is_empty());

    publish(&user, "k", json!({"id": "a", "v": "wrongly-sent"}));
    assert_eq!(both.got("both", "/change"), json!(["added"]));
}

#[test]
fn a_recalled_record_leaves_the_tables_that_are_joined() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.enter("data-sources/k", json!({"key": "id"}));
    user.source("s");
    user.subscribe(
        "c",
        json!({"sources": ["s"], "join": {"k": {"source": "k", "key": "id"}}, "select": ["id", "k.v AS v"]}),
    )
    .ok();
    let id = publish(&user, "k", json!({"id": "a", "v": 1}));
    recall(&user, &id, false).ok();
    publish(&user, "s", json!({"id": "a"}));
    assert_eq!(user.got("c", "/data"), json!([{"id": "a"}]));
}

#[test]
fn an_event_leaves_windows_and_partial_matches_and_what_was_made_from_it_is_recalled() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.source("s");
    let construct =
        prefixed("CONSTRUCT { [] a :Meeting ; :of ?a, ?b } WHERE { ?a :at ?p . ?b :at ?p FILTER(STR(?a) < STR(?b)) }");
    gateway.admin().enter("compositions/meeting", json!({"construct": construct, "window": "PT1H"}));
    user.watch("meetings", "SELECT ?who { [] a :Meeting ; :of ?who } ORDER BY ?who");
    let pattern = "MEASURES A.n AS a, B.n AS b PATTERN (A B) DEFINE B AS n > PREV(n)";
    user.subscribe("rises", json!({"pattern": pattern, "within": "PT1H"})).ok();

    let wrong = user.state("s", ":a :at :bridge .");
    user.state("s", ":b :at :bridge .");
    let composite = user.next("meetings")["eventid"].as_str().unwrap().to_owned();
    recall(&user, &wrong, false).ok();
    assert_eq!(user.next("meetings")["data"]["eventid"], json!(composite));
    user.get(&format!("/v1/events/{composite}")).refused(404, "");
    user.state("s", ":c :at :bridge .");
    user.state("s", ":y :at :ford . :z :at :ford .");
    let names = |it: Value| {
        Vec::from_iter(
            it["data"]["results"]["bindings"]
                .as_array()
                .unwrap()
                .iter()
                .map(|row| row["who"]["value"].as_str().unwrap().chars().last().unwrap()),
        )
    };
    assert_eq!([(); 2].map(|()| names(user.next("meetings"))), [['b', 'c'], ['y', 'z']]);

    recall(&user, &publish(&user, "s", json!({"n": 1})), false).ok();
    user.report("s", json!([{"n": 2}, {"n": 3}]));
    assert_eq!(user.next("rises")["data"], json!({"a": 2, "b": 3}));
}

#[test]
fn a_copy_is_recalled_with_its_original_and_its_readers_learn_nothing_of_that() {
    let gateway = Gateway::start();
    let (owner, partner) = (releaser(&gateway), listener(&gateway, "partner", json!({})));
    owner.enter("data-sources/tracks", json!({"key": "unit", "label": secret()}));
    owner.enter("data-sources/coarse", coarse(json!({})));
    let id = publish(&owner, "tracks", json!({"unit": "seven", "callsign": "Fox", "lat": 1.5}));
    let copy = partner.next("partner")["eventid"].clone();
    recall(&owner, &id, false).ok();
    let notice = partner.next("partner");
    assert_eq!(notice["data"], json!({"eventid": copy, "reason": "it was sent in error", "erase": false}));
    assert_eq!(notice["classification"], "UNCLASSIFIED");
    assert_eq!(changes(&partner, "partner"), ["removed Fox {}"]);
    assert!(partner.post("/v1/query", json!({"since": "PT1H"})).items().is_empty());
}

#[test]
fn a_consumer_is_told_even_if_the_label_has_been_put_right_since() {
    let gateway = Gateway::start();
    let (user, reader) = (gateway.cleared("user", "SECRET"), listener(&gateway, "reader", json!({})));
    user.source("s");
    let id = publish(&user, "s", json!({"n": 1}));
    reader.drain("reader");
    user.enter("data-sources/s", json!({"label": secret()}));
    recall(&gateway.admin(), &id, false).refused(404, "");
    recall(&user, &id, false).ok();
    assert_eq!(changes(&reader, "reader"), ["recalled"]);
}

#[test]
fn erasing_leaves_no_copy_of_an_event_and_all_of_its_neighbours() {
    let mut gateway = Gateway::start();
    let taker = listener(&gateway, "taker", json!({"select": ["word"]}));
    listener(&gateway, "waiter", json!({"select": ["word", "long"]}));
    listener(
        &gateway,
        "counter",
        json!({"pattern": "MEASURES A.word AS word PATTERN (A) DEFINE A AS n > 0", "within": "PT1H"}),
    );
    let user = gateway.user("user");
    user.enter("data-sources/k", json!({"key": "n"}));
    let record = |n: u32, word: &str| json!({"n": n, "word": word, "long": word.repeat(if n == 7 { 2000 } else { 1 })});
    let records = || Value::from_iter((1..=20).map(|n| record(n, if n == 7 { "wrongly-sent" } else { "harmless" })));
    let id = user.report("k", records())["ids"][6].as_str().unwrap().to_owned();
    // The pattern reads the repeats too.
    user.report("k", records());
    user.report("k?topic=wrongly-sent", record(21, "harmless"));
    taker.drain("taker");
    eventually("all matches", || {
        (gateway.user("counter").get("/v1/consumers/counter/queue").ok()["backlog"] == 41).then_some(())
    });
    assert!(gateway.has_stored("wrongly-sent"));

    assert_eq!(recall(&user, &id, true).ok(), json!({"events": 1, "erased": true}));
    user.post("/v1/data-sources/k/recall", json!({"key": "21", "reason": "its topic", "erase": true})).ok();
    assert!(!gateway.has_stored("wrongly-sent"));
    gateway.crash_and_restart();
    assert_eq!(gateway.user("user").post("/v1/query", json!({})).items().len(), 19);
    assert_eq!(gateway.user("waiter").drain("waiter").len(), 19);
    assert_eq!(gateway.user("counter").drain("counter").len(), 38);
}

#[test]
fn many_events_are_counted_and_recalled_by_time_or_by_key() {
    let gateway = Gateway::start();
    let (user, reader) = (gateway.user("user"), listener(&gateway, "reader", json!({"sources": null})));
    user.source("s");
    user.enter("data-sources/k", json!({"key": "id"}));
    for (source, day, count) in [("s", 1, 3), ("s", 2, 1200), ("s", 3, 3), ("k", 2, 2)] {
        user.report(
            &format!("{source}?time=2020-01-0{day}T12:00:00Z"),
            (0..count).map(|id| json!({"id": id})).collect(),
        );
    }
    user.report("k", json!({"id": 0, "v": 2}));
    assert_eq!(reader.pull("reader", json!({"max": 10})).len(), 10);
    let send = |source: &str, body: Value| user.post(&format!("/v1/data-sources/{source}/recall"), body);
    let mut day = json!({"since": "2020-01-02T00:00:00Z", "until": "2020-01-03T00:00:00Z", "dry_run": true});
    assert_eq!(send("s", day.clone()).ok(), json!({"events": 1200}));
    day["dry_run"] = false.into();
    send("s", day.clone()).refused(422, "reason");
    day["reason"] = "bad day".into();
    assert_eq!([(); 2].map(|()| send("s", day.clone()).ok()["events"].clone()), [1200, 0]);
    assert_eq!(send("k", json!({"key": "0", "reason": "bad key"})).ok()["events"], 2);
    let rest = reader.drain("reader");
    assert_eq!((rest.iter().filter(|it| it["type"] == RECALLED).count(), rest.len()), (7, 7 + 3 + 1));

    send("s", json!({"reason": "all"})).refused(422, "`since`");
    send("s", json!({"key": "0", "reason": "all"})).refused(422, "no `key`");
}

#[test]
fn what_another_gateway_has_sent_is_recalled() {
    let gateway = Gateway::posting("1h");
    let twin = gateway.twin();
    let receiver = Receiver::answering(Some(200));
    hooked(&gateway, "hook", &receiver.url);
    gateway.user("user").source("s");
    for (round, (publisher, recaller)) in [(&gateway, &twin), (&twin, &gateway)].into_iter().enumerate() {
        let id = publish(&publisher.user("user"), "s", json!({"n": round}));
        receiver.answered(200, 2 * round + 1);
        recall(&recaller.user("user"), &id, false).ok();
        assert_eq!(receiver.answered(200, 2 * round + 2)[2 * round + 1].json()["data"]["eventid"], json!(id));
    }
}
