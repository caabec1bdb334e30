use crate::harness::*;

#[test]
fn an_entry_is_created_read_written_back_and_deleted() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    let subscription = json!({"consumers": "*", "sparql": "ASK { ?s ?p ?o }", "expires": "P1D"});
    for (kind, body) in [
        ("data-sources", json!({"name": "Tromsø\0"})),
        ("consumers", json!({})),
        ("publishers", json!({"location": "POINT(1 2)"})),
        ("subscribers", json!({"constraint": "n > 1"})),
        ("subscriptions", subscription),
    ] {
        let path = format!("/v1/{kind}/one");
        let created = user.put(&path, body.clone());
        assert_eq!(created.header("location"), format!("{}{path}", gateway.url));
        let read = user.get(&path).ok();
        assert_eq!((&read, &read["id"], &read["owner"]), (&created.is(201), &json!("one"), &json!("user")));
        assert_eq!(user.put(&path, read.clone()).is(200), read);
        user.delete(&path).is(204);
        user.get(&path).refused(404, "`one`");

        let picked = user.post(&format!("/v1/{kind}"), body).is(201);
        assert_eq!(user.get(&format!("/v1/{kind}")).items(), [picked]);
    }
}

#[test]
fn a_write_can_be_made_to_depend_on_the_version() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    let path = "/v1/data-sources/a";
    let only_new = user.with_header("If-None-Match", "*");
    let first = user.with_header("If-Match", only_new.put(path, json!({})).header("etag"));
    only_new.put(path, json!({})).refused(412, "exists");
    first.put(path, json!({"name": "second"})).is(200);
    first.put(path, json!({"name": "third"})).refused(412, "has changed");
    first.delete(path).refused(412, "has changed");
    assert_eq!(user.get(path).ok()["name"], "second");
}

#[test]
fn lists_come_in_pages_and_by_owner() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    ["d", "a", "c"].into_iter().for_each(|id| user.source(id));
    gateway.user("other").source("b");
    let first = user.get("/v1/data-sources?limit=2&owner=user");
    assert_eq!(each(&first.items(), "id"), ["a", "c"]);
    let second = user.get(&format!("/v1/data-sources?limit=2&cursor={}", first.ok()["next"].as_str().unwrap()));
    assert_eq!((each(&second.items(), "id"), &second.ok()["next"]), (vec!["d"], &Value::Null));
}

#[test]
fn lists_are_searched_by_id_and_name_and_counted_across_pages() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    ["north-road", "rail", "south-ROAD"].into_iter().for_each(|id| user.source(id));
    user.put("/v1/data-sources/e6", json!({"name": "Östra Road"})).ok();
    let first = user.get("/v1/data-sources?search=road&count=true&limit=2");
    assert_eq!((each(&first.items(), "id"), &first.ok()["total"]), (vec!["e6", "north-road"], &json!(3)));
    let second = user.get("/v1/data-sources?search=road&count=true&cursor=north-road");
    assert_eq!((each(&second.items(), "id"), &second.ok()["total"]), (vec!["south-ROAD"], &json!(3)));
    assert_eq!(each(&user.get("/v1/data-sources?search=%C3%B6stra").items(), "id"), ["e6"]);
    assert_eq!(user.get("/v1/data-sources").ok().get("total"), None);
}

#[test]
fn a_search_and_a_count_leave_out_what_the_caller_may_not_see() {
    let gateway = Gateway::start();
    let spy = gateway.cleared("spy", "SECRET");
    spy.put("/v1/data-sources/s", json!({"name": "Nightjar", "label": {"classification": "SECRET"}})).ok();
    assert_eq!(spy.get("/v1/data-sources?search=nightjar&count=true").ok()["total"], 1);
    for query in ["count=true", "count=true&search=nightjar"] {
        let page = gateway.admin().get(&format!("/v1/data-sources?{query}")).ok();
        assert_eq!(page, json!({"items": [], "next": null, "total": 0}));
    }
}

#[test]
fn an_entry_in_use_is_deleted_only_by_cascade() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.subscribe("a", json!({})).ok();
    user.put("/v1/consumers/b", json!({})).ok();
    user.put("/v1/subscriptions/both", json!({"consumers": ["a", "b"]})).ok();
    user.delete("/v1/consumers/a").refused(409, "`a`, `both`");
    user.delete("/v1/consumers/a?cascade=true").is(204);
    user.get("/v1/subscriptions/a").refused(404, "");
    assert_eq!(user.get("/v1/subscriptions/both").ok()["consumers"], json!(["b"]));
}

#[test]
fn a_consumer_that_is_made_again_has_an_empty_queue() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.source("s");
    user.subscribe("a", json!({})).ok();
    user.state("s", ":a :p 1 .");
    user.delete("/v1/consumers/a?cascade=true").ok();
    user.put("/v1/consumers/a", json!({})).is(201);
    assert!(user.drain("a").is_empty());
}

#[test]
fn a_put_keeps_the_secrets_that_it_does_not_give() {
    let gateway = Gateway::posting("1s");
    let user = gateway.user("user");
    let url = "http://127.0.0.1:9/hook";
    let first = user.put("/v1/consumers/a", json!({"endpoint": {"url": url, "headers": {"X-Key": "k"}}})).ok();
    assert_eq!(user.put("/v1/consumers/a", json!({"endpoint": {"url": url}})).ok(), first);
}

#[test]
fn an_endpoints_credentials_follow_it_to_another_path_and_to_no_other_server() {
    let gateway = Gateway::posting("1s");
    let old = Receiver::answering(Some(200));
    let new = Receiver::answering(Some(200));
    let user = gateway.user("user");
    let admin = gateway.admin();
    let parameters = json!({"reference_parameters": ["<k:Key xmlns:k='urn:k'>Nightjar</k:Key>"]});
    let whole = json!({"url": old.url, "format": "wsn", "headers": {"X-Key": "Nightjar"}, "soap": parameters});
    let credentials_sent_to = |receiver: &Receiver| {
        user.post("/v1/consumers/a/ping", json!({})).ok();
        let ping = receiver.requests().pop().unwrap();
        [ping.headers.contains_key("x-key"), ping.body.contains("Nightjar")]
    };
    for writer in [&user, &admin] {
        user.enter("consumers/a", json!({"endpoint": whole}));
        assert!(!admin.get("/v1/consumers/a").text.contains("Nightjar"));
        writer.enter("consumers/a", json!({"endpoint": {"url": format!("{}/2", old.url), "format": "wsn"}}));
        assert_eq!(credentials_sent_to(&old), [true; 2]);
        writer.enter("consumers/a", json!({"endpoint": {"url": new.url, "format": "wsn"}}));
        assert_eq!(credentials_sent_to(&new), [false; 2]);

        for (receiver, sent) in [(&new, [false; 2]), (&old, [true, false])] {
            user.enter("consumers/a", json!({"endpoint": whole}));
            let content = reference("i:ConsumerEntryReference", "a") + &reference("i:WSReference", &receiver.url);
            writer.soap(&format!("<i:ReplaceConsumerEntry>{content}</i:ReplaceConsumerEntry>")).is(200);
            assert_eq!(credentials_sent_to(receiver), sent);
        }
    }
}

#[test]
fn a_peers_token_is_not_kept_for_another_server() {
    let gateway = Gateway::posting("1s");
    let old = Receiver::answering(Some(500));
    let new = Receiver::answering(Some(500));
    let admin = gateway.admin();
    admin.enter("admin/peers/far", json!({"url": old.url, "token": "Nightjar"}));
    admin.enter("admin/peers/far", json!({"url": old.url, "merge": true}));
    admin.put("/v1/admin/peers/far", json!({"url": new.url})).refused(422, "not sent to another");
    admin.enter("admin/peers/far", json!({}));
    admin.put("/v1/admin/peers/far", json!({"url": new.url})).refused(422, "`token`");
}

#[test]
fn a_list_does_not_pass_for_an_object() {
    let gateway = Gateway::start();
    for field in ["label", "endpoint", "delivery"] {
        let refusal = gateway.user("user").put("/v1/consumers/c", json!({field: []}));
        refusal.refused(422, &format!("`{field}`: give "));
        refusal.refused(422, "and not a list");
    }
}

#[test]
fn a_bad_request_is_told_what_is_wrong_and_changes_nothing() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    for (path, body, status, words) in [
        ("consumers/a", r#"{"shraed": true}"#, 422, "did you mean `shared`"),
        ("consumers/a", r#"{"shared": "yes"}"#, 422, "`shared`"),
        ("consumers/a", "{\n  \"shared\": tru}", 400, "line 2, column"),
        ("consumers/a", "[]", 422, "JSON object"),
        ("consumers/a", r#"{"id": "b"}"#, 422, "`id`"),
        ("consumers/a", r#"{"secret": "plain"}"#, 422, "whsec_"),
        ("consumers/a", r#"{"endpoint": {"url": "ftp://example.org/"}}"#, 422, "https://"),
        ("consumers/a", r#"{"endpoint": {"url": "https://example.org/", "headers": {"Host": "x"}}}"#, 422, "`Host`"),
        (
            "consumers/a",
            r#"{"endpoint": {"url": "https://example.org/", "headers": {"A": "x\r\nB: y"}}}"#,
            422,
            "line break",
        ),
        ("consumers/-a", "{}", 422, "not an id"),
        ("consumers/a?dry=1", "{}", 422, "`dry`"),
        ("subscriptions/a", "{}", 422, "consumers"),
        ("subscriptions/a", r#"{"consumers": []}"#, 422, "empty"),
        ("subscriptions/a", r#"{"consumers": ["gone"]}"#, 422, "`gone`"),
        ("subscriptions/a", r#"{"consumers": "*", "sources": ["gone"]}"#, 422, "`gone`"),
        ("subscriptions/a", r#"{"consumers": "*", "expires": "2001-01-01T00:00:00Z"}"#, 422, "past"),
        ("subscriptions/a", r#"{"consumers": "*", "max_age": "a minute"}"#, 422, "`max_age`"),
    ] {
        user.send("PUT", &format!("/v1/{path}"), "application/json", body).refused(status, words);
    }
    user.send("PUT", "/v1/consumers/a", TURTLE, "{}").refused(415, "application/json");
    let patched = user.send("PATCH", "/v1/consumers/a", "", "");
    patched.refused(405, "PATCH");
    assert!(patched.header("allow").contains("PUT"));
    user.get("/v1/nothing").refused(404, "/docs");
    assert!(user.get("/v1/consumers").items().is_empty() && user.get("/v1/subscriptions").items().is_empty());
}

#[test]
fn a_field_that_is_read_is_not_taken_out_of_an_open_schema_unasked() {
    let gateway = Gateway::start();
    let admin = gateway.admin();
    let user = gateway.user("user");
    let replace = |query: &str, schema: Value| {
        admin.put(&format!("/v1/admin/vocabularies/order{query}"), json!({"schema": schema}))
    };
    let old = record(json!({"amount": "number", "unread": "string"}));
    let new = record(json!({"total": "number"}));
    replace("", old.clone()).ok();
    user.enter("data-sources/s", json!({"vocabulary": "order"}));
    for fields in [
        json!({"vocabulary": "order", "filter": "amount > 1"}),
        json!({"vocabulary": "order", "select": ["amount"]}),
        json!({"sources": ["s"], "filter": "amount > 1"}),
        json!({"sparql": "PREFIX o: <urn:infod:vocabulary:order#> ASK { ?r o:amount 1 }"}),
    ] {
        user.subscribe("c", fields).ok();
        for schema in [new.clone(), json!({"type": "object", "additionalProperties": true})] {
            replace("", schema).refused(409, "`amount`");
        }
        replace("", record(json!({"amount": "number"}))).ok();
        replace("?cascade=true", new.clone()).ok();
        assert_eq!(user.get("/v1/subscriptions/c").ok()["status"], "paused");
        replace("", old.clone()).ok();
        user.delete("/v1/subscriptions/c").is(204);
    }
    user.enter("data-sources/s", json!({"vocabulary": "order", "derive": {"priority": "amount"}}));
    replace("", new).refused(409, "data source `s`");
}
