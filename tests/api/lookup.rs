use crate::harness::*;

fn add(admin: &Client, id: &str, fields: &[&str], label: Value) {
    let schema = record(fields.iter().map(|name| (*name, "string")).collect());
    admin.enter(&format!("admin/vocabularies/{id}"), json!({"schema": schema, "label": label}));
}

#[test]
fn vocabularies_are_ranked_by_names_word_parts_and_synonyms_with_a_mapping() {
    let gateway = Gateway::start();
    let admin = gateway.officer();
    let user = gateway.user("user");
    let words = ":Speed rdfs:label 'speed', 'velocity' . :Road owl:equivalentClass :Highway .
        <urn:infod:vocabulary:maaling#fart> rdfs:subPropertyOf :speed .";
    admin.know("words", words).ok();
    add(&admin, "Velocity", &["trafficFlow", "HIGHWAY_NAME", "timestamp"], json!({}));
    add(&admin, "buses", &["route", "time"], json!({}));
    add(&admin, "maaling", &["fart"], json!({}));
    add(&admin, "weather", &["temperature"], json!({}));
    add(&admin, "speed", &["flow", "road_name", "time"], secret());
    let found =
        user.post("/v1/lookup", json!({"name": "traffic speed", "fields": ["FLOW", "road name", "TIME"]})).items();
    assert_eq!(each(&found, "id"), ["Velocity", "buses"]);
    assert_eq!(found[0]["mapping"], json!({"FLOW": "trafficFlow", "road name": "HIGHWAY_NAME", "TIME": "timestamp"}));
    assert_eq!(user.post("/v1/lookup", json!({"fields": ["Speed"]})).items()[0]["mapping"], json!({"Speed": "fart"}));
    assert_eq!(admin.post("/v1/lookup", json!({"name": "Speed", "fields": ["Flow"]})).items()[0]["score"], 1.0);
    user.post("/v1/lookup", json!({})).refused(422, "give a `name`");
    user.post("/v1/lookup", json!({"name": "a", "expires": "PT1H"})).refused(422, "`notify`");
}

#[test]
fn a_standing_lookup_tells_once_of_each_new_vocabulary_that_fits_until_it_expires() {
    let gateway = Gateway::start();
    let admin = gateway.officer();
    let user = gateway.user("user");
    user.enter("consumers/c", json!({}));
    add(&admin, "old-speed", &["flow"], json!({}));
    let answer =
        user.post("/v1/lookup", json!({"name": "speed", "fields": ["flow"], "notify": "c", "expires": "PT1H"})).ok();
    assert_eq!(answer["items"][0]["id"], "old-speed");
    add(&admin, "weather", &["wind"], json!({}));
    add(&admin, "secret-speed", &["flow"], secret());
    add(&admin, "new-speed", &["flow"], json!({}));
    let notice = user.next("c");
    assert_eq!(
        json!([notice["type"], notice["data"]["id"], notice["data"]["mapping"]]),
        json!(["infod.vocabulary.found", "new-speed", {"flow": "flow"}])
    );
    add(&admin, "new-speed", &["flows"], json!({}));
    add(&admin, "top-speed", &["flow"], json!({}));
    assert_eq!(user.next("c")["data"]["id"], "top-speed");

    let path = format!("/v1/registry/queries/{}", answer["standing"].as_str().unwrap());
    let mut standing = user.get(&path).ok();
    standing["expires"] = "PT0.5S".into();
    user.put(&path, standing).ok();
    eventually("its end", || (user.get(&path).status == 404).then_some(()));
    assert_eq!(user.drain("c"), [] as [Value; 0]);
    gateway.user("other").post("/v1/lookup", json!({"name": "a", "notify": "c"})).refused(403, "someone else");
}
