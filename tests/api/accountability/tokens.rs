use super::*;

#[test]
fn not_before_ends_the_earlier_tokens_of_one_principal_and_nothing_else() {
    let gateway = Gateway::start();
    let issued = |name: &str, second: Option<i64>| gateway.holding(name, json!({"iat": second}));
    let (old, new) = (issued("ann", Some(1_599_999_999)), issued("ann", Some(1_600_000_000)));
    old.subscribe("c", json!({})).ok();
    let record = gateway.admin().enter("admin/principals/ann", json!({"not_before": "2020-09-13T12:26:40Z"}));
    assert_eq!(record["not_before"], "2020-09-13T12:26:40Z");
    for stolen in [old, issued("ann", None)] {
        stolen.get("/v1/whoami").refused(401, "`iat`");
        stolen.publish("s", JSON, "{}").refused(401, "`iat`");
    }
    let bob = issued("bob", Some(1));
    bob.source("s");
    bob.report("s", json!({"n": 1}));
    assert_eq!(new.got("c", "/data/n"), json!([1]));
    gateway.admin().put("/v1/admin/principals/ann", json!({"not_before": "yesterday"})).refused(422, "not_before");
}

#[test]
fn nobody_lifts_a_not_before_of_their_own() {
    let gateway = Gateway::start();
    let admin = gateway.holding("root", json!({"roles": ["admin"], "iat": 1_700_000_000}));
    admin.enter("admin/principals/root", json!({"not_before": "2020-01-01T00:00:00Z"}));
    admin.put("/v1/admin/principals/root", json!({})).refused(403, "their own");
}
