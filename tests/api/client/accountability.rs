use super::*;

const MANIFESTS: &str = "
- {kind: data-source, id: coarse, spec: {release: {of: tracks, select: [callsign]}}}
- {kind: data-source, id: tracks, spec: {label: {classification: SECRET}}}
";

#[test]
fn a_record_is_previewed_released_traced_and_recalled() {
    let gateway = Gateway::start();
    let officer = gateway.holding("officer", json!({"roles": ["releaser", "auditor"], "clearance": "SECRET"}));
    let partner = gateway.user("partner");
    partner.subscribe("desk", json!({})).ok();
    let shell = Shell::of(&gateway, &officer);
    shell.write("sources.yaml", MANIFESTS);
    shell.run("apply -f sources.yaml").ok();
    assert_eq!(shell.run("apply -f sources.yaml").ok().matches("unchanged").count(), 2);
    let preview = r#"explain --release coarse -d '{"callsign": "Fox", "task": "raid"}'"#;
    assert_eq!(shell.run(preview).ok().trim(), r#"released as {"callsign":"Fox"} under the label {}"#);
    assert!(shell.run(&format!("{preview} --compartments X")).ends(3).contains("above `from`"));

    let ids = officer.report("tracks", json!([{"callsign": "Fox"}, {"callsign": "Owl"}]))["ids"].clone();
    let id = ids[0].as_str().unwrap();
    partner.drain("desk");
    assert_eq!(shell.run(&format!("deliveries {id} --json")).json(0)["owner"], "partner");
    assert_eq!(shell.run("deliveries --owner partner --since 1h").ok().matches("delivered").count(), 2);
    shell.run("deliveries --owner nobody").ends(3);

    assert_eq!(shell.run("recall --source tracks --since 1h --dry-run").ok().trim(), "2 events would be recalled");
    shell.run(&format!("recall {id}")).fails(2, "--reason");
    assert_eq!(shell.run(&format!("recall {id} --reason mistake --erase")).ok().trim(), "1 event recalled and erased");
    assert_eq!(shell.run("recall --source tracks --since 1h --reason mistake").ok().trim(), "1 event recalled");
    assert_eq!(partner.got("desk", "/type"), json!(["infod.event.recalled", "infod.event.recalled"]));
}
