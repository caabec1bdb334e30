use crate::harness::*;

const ENTRIES: [&str; 5] = ["publishers/p", "data-sources/s", "subscribers/b", "consumers/c", "subscriptions/u"];

/// One route, through an entry of each kind, each with the `level` of its place in [`ENTRIES`].
fn route() -> (Gateway, Client) {
    let gateway = Gateway::start();
    gateway.admin().vocabulary("party", "property", record(json!({"level": "integer"}))).ok();
    let user = gateway.user("user");
    let own =
        [json!({}), json!({"publisher": "p"}), json!({}), json!({}), json!({"subscriber": "b", "consumers": ["c"]})];
    for (level, (path, mut entry)) in ENTRIES.into_iter().zip(own).enumerate() {
        entry["properties"] = json!({"party": {"level": level}});
        user.enter(path, entry);
    }
    (gateway, user)
}

pub fn amend(user: &Client, path: &str, field: &str, value: Value) -> Value {
    let mut entry = user.get(&format!("/v1/{path}")).ok();
    entry[field] = value;
    user.enter(path, entry)
}

#[test]
fn each_entrys_constraint_sees_every_party_and_the_event_and_all_must_hold() {
    let (_gateway, user) = route();
    for (level, path) in ENTRIES.into_iter().enumerate() {
        let parties = "publisher.level = 0 AND source.party.level = 1 AND subscriber.id = 'b' AND consumer.level = 3";
        amend(&user, path, "constraint", format!("{parties} AND event.n <> {level}").into());
    }
    user.report("s", (0..6).map(|n| json!({"n": n})).collect());
    user.state("s", ":a :n 9 .");
    assert_eq!(user.got("c", "/data/n"), json!([5]));

    user.enter("subscribers/b/properties/party", json!({"level": 7}));
    user.delete("/v1/consumers/c/properties/party").is(204);
    user.report("s", json!({"n": 5}));
    assert!(user.drain("c").is_empty() && user.get("/v1/routes").items().is_empty());
}

#[test]
fn a_name_keeps_the_vocabulary_that_it_had_at_entry() {
    let (mut gateway, user) = route();
    amend(&user, "publishers/p", "constraint", "consumer.level > 5".into());
    gateway.admin().vocabulary("boast", "property", record(json!({"level": "integer"}))).ok();
    user.enter("consumers/c/properties/boast", json!({"level": 9}));
    amend(&user, "publishers/p", "name", "written again".into());
    gateway.crash_and_restart();
    let user = gateway.user("user");
    assert!(user.get("/v1/routes").items().is_empty());

    for (constraint, words) in [
        ("consumer.level > 5", "`consumer.boast.level`"),
        ("consumer.levle > 5", "did you mean `level`"),
        ("consumer.party.level = 'high'", "cannot be compared"),
    ] {
        user.put("/v1/publishers/q", json!({"constraint": constraint})).refused(422, words);
    }
}

#[test]
fn only_admin_changes_attested_properties_and_replacing_the_entry_keeps_them() {
    let gateway = Gateway::start();
    let admin = gateway.admin();
    let user = gateway.user("user");
    let path = "/v1/consumers/c/properties/rating";
    let vocabulary = |attested| json!({"kind": "property", "attested": attested, "schema": xsd("", "<xs:element name='stars' type='xs:int'/>")});
    admin.enter("admin/vocabularies/rating", vocabulary(false));
    user.enter("consumers/c", json!({"properties": {"rating": {"stars": 5}}}));
    admin.put("/v1/admin/vocabularies/rating", vocabulary(true)).refused(409, "`c`");
    admin.enter("admin/vocabularies/rating?cascade=true", vocabulary(true));
    user.get(path).refused(404, "no properties");

    admin.send("PUT", path, XML, "<r><stars>many</stars></r>").refused(422, "`stars`");
    assert_eq!(admin.send("PUT", path, XML, "<r><stars>2</stars></r>").is(201), json!({"stars": 2}));
    user.put(path, json!({"stars": 5})).refused(403, "attested");
    user.delete(path).refused(403, "attested");
    user.put("/v1/consumers/c", json!({"properties": {"rating": {"stars": 5}}})).refused(403, "attested");
    amend(&user, "consumers/c", "name", "written back".into());
    assert_eq!(user.enter("consumers/c", json!({}))["properties"], json!({"rating": {"stars": 2}}));
}

#[test]
fn an_entry_names_only_its_owners_publisher_subscriber_and_consumer_for_notices() {
    let (gateway, _) = route();
    let other = gateway.user("other");
    other.put("/v1/data-sources/x", json!({"publisher": "p"})).refused(403, "someone else");
    other.put("/v1/subscriptions/x", json!({"consumers": "*", "subscriber": "b"})).refused(403, "someone else");
    other.put("/v1/publishers/x", json!({"notify": "c"})).refused(403, "someone else");
    other.put("/v1/consumers/c/properties/party", json!({"level": 1})).refused(403, "someone else");
}

#[test]
fn a_publisher_names_consumers_in_place_of_subscriptions_and_their_constraints_hold() {
    let (gateway, user) = route();
    let other = gateway.user("other");
    other.enter("consumers/open", json!({"shared": true, "constraint": "n > 1 AND publisher.id = 'p'"}));
    other.enter("consumers/picky", json!({"shared": true, "constraint": "subscriber.id = 'b'"}));
    other.enter("consumers/closed", json!({}));
    user.report("s?to=open,picky", json!([{"n": 1}, {"n": 2}]));
    user.publish("s?to=open,closed", JSON, r#"{"n": 3}"#).refused(403, "`closed`");
    user.publish("s?to=nobody", JSON, r#"{"n": 3}"#).refused(422, "`nobody`");
    let sent = other.drain("open");
    assert_eq!((sent.len(), &sent[0]["data"]["n"], sent[0].get("subscription")), (1, &json!(2), None));
    assert!(other.drain("picky").is_empty() && user.drain("c").is_empty());
}

#[test]
fn a_cascade_never_widens_what_gets_through() {
    let (gateway, user) = route();
    amend(&user, "subscriptions/u", "constraint", "consumer.level = 3".into());
    gateway.admin().delete("/v1/admin/vocabularies/party").refused(409, "the publisher `p`");
    gateway.admin().delete("/v1/admin/vocabularies/party?cascade=true").is(204);
    user.report("s", json!({}));
    assert!(user.drain("c").is_empty() && user.get("/v1/subscriptions/u").text.contains("no longer fits"));

    for (party, behind) in [("publishers/p", "data-sources/s"), ("subscribers/b", "subscriptions/u")] {
        user.delete(&format!("/v1/{party}?cascade=true")).is(204);
        user.get(&format!("/v1/{behind}")).refused(404, "");
    }
}
