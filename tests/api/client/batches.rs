//! `infod apply` in one transaction, as a named set, and with values from the environment.

use super::manifests::{results, with_everything};
use super::*;

const DESK: &str = "- {kind: consumer, id: desk}\n";
const FAST: &str =
    "- {kind: subscription, id: fast, spec: {consumers: [desk], vocabulary: cars, filter: speed > 80}}\n";
const CARS: &str =
    "- {kind: vocabulary, id: cars, spec: {schema: {type: object, properties: {speed: {type: number}}}}}\n";

fn ids(caller: &Client, kind: &str) -> Vec<String> {
    each(&caller.get(&format!("/v1/{kind}")).items(), "id").into_iter().map(str::to_owned).collect()
}

#[test]
fn an_atomic_apply_makes_the_registry_that_single_writes_make() {
    let [one_by_one, mut at_once] = [Gateway::start(), Gateway::start()];
    let expected = with_everything(&one_by_one);
    expected.run("apply site").ok();
    let shell = with_everything(&at_once);
    assert!(shell.run("apply --dry-run=server site").ok().contains("subscription/fast created (server dry run)"));
    assert_eq!(shell.run("export").ok(), "");
    assert_eq!(results(&shell.run("apply --atomic site")), ["created"]);
    at_once.crash_and_restart();
    let shell = with_everything(&at_once);
    assert_eq!(shell.run("export").ok(), expected.run("export").ok());
    assert_eq!(results(&shell.run("apply --atomic site")), ["unchanged"]);
    assert!(at_once.admin().holds("<urn:x:a> <urn:x:p> <urn:x:b>"));
}

#[test]
fn every_fault_is_named_and_nothing_is_written() {
    let gateway = Gateway::start();
    let (shell, private) = (Shell::of(&gateway, &gateway.admin()), Mock::start(|_| ()));
    let hook = format!("- {{kind: consumer, id: hook, spec: {{endpoint: {{url: '{}'}}}}}}\n", private.url);
    shell.write("a.yaml", [CARS, DESK, &FAST.replace("speed", "sped"), &hook].concat());
    shell.run("apply --dry-run a.yaml").ok();
    for flag in ["--atomic", "--dry-run=server"] {
        let run = shell.run(&format!("apply {flag} a.yaml"));
        run.fails(1, "a.yaml:3: subscription/fast: `filter`");
        run.fails(1, "a.yaml:4: consumer/hook: `endpoint.url`");
        assert_eq!(shell.run("export").ok(), "");
    }
}

#[test]
fn a_vocabulary_changes_together_with_the_filters_that_read_it() {
    let gateway = Gateway::start();
    let (shell, admin) = (Shell::of(&gateway, &gateway.admin()), gateway.admin());
    let all = [CARS, DESK, FAST, "- {kind: source, id: s, spec: {vocabulary: cars}}\n"].concat();
    shell.pipe(&all, "apply -").ok();
    shell.pipe(&CARS.replace("speed", "pace"), "apply --atomic -").fails(1, "fast");
    shell.pipe(&all.replace("speed", "pace"), "apply --atomic -").ok();
    admin.report("s", json!([{"pace": 90}, {"pace": 70}]));
    assert_eq!(admin.got("desk", "/data/pace"), json!([90]));
}

#[test]
fn a_filter_sees_the_change_of_a_vocabulary_that_its_own_imports() {
    let gateway = Gateway::start();
    let shell = Shell::of(&gateway, &gateway.admin());
    let fleet = "- {kind: vocabulary, id: fleet, spec: {schema: {type: object, properties: {car: {$ref: cars}}}}}\n";
    let all = [CARS, fleet, DESK, &FAST.replace("cars, filter: ", "fleet, filter: car.")].concat();
    shell.pipe(&all, "apply --atomic -").ok();
    shell.pipe(&all.replace("speed", "speeds"), "apply --atomic -").ok();
    assert_eq!(gateway.admin().get("/v1/subscriptions/fast").ok()["status"], "active");
    assert_eq!(gateway.admin().get("/v1/vocabularies/fleet").ok()["fields"]["car.speeds"], "number");
}

#[test]
fn pruning_deletes_only_what_the_set_had() {
    let gateway = Gateway::start();
    let (shell, admin) = (Shell::of(&gateway, &gateway.admin()), gateway.admin());
    let extra = "- {kind: consumer, id: moved}\n- {kind: consumer, id: remade}\n";
    shell.pipe(&[CARS, DESK, FAST, extra].concat(), "apply --set site -").ok();
    shell.pipe("{kind: consumer, id: moved}", "apply --set other -").ok();
    admin.delete("/v1/consumers/remade").ok();
    ["remade", "manual"].into_iter().for_each(|id| _ = admin.enter(&format!("consumers/{id}"), json!({})));
    let ann = Shell::of(&gateway, &gateway.user("ann"));
    assert_eq!(ann.pipe("{kind: consumer, id: own}", "apply --set site --prune -").ok(), "consumer/own created\n");

    assert!(
        shell.pipe(DESK, "apply --set site --prune --dry-run -").ok().contains("subscription/fast pruned (dry run)")
    );
    shell.pipe(&FAST.replace("speed", "sped"), "apply --set site --prune -").fails(1, "nothing is pruned");
    shell.pipe(&[CARS, FAST].concat(), "apply --set site --prune -").fails(1, "pruning consumer/desk");
    shell.pipe(DESK, "apply --prune -").fails(2, "--set");
    assert_eq!(ids(&admin, "subscriptions"), ["fast"]);

    let run = shell.pipe(DESK, "apply --set site --prune --atomic -");
    assert_eq!(run.ok(), "consumer/desk unchanged\nsubscription/fast pruned\nvocabulary/cars pruned\n");
    assert_eq!(ids(&admin, "consumers"), ["desk", "manual", "moved", "own", "remade"]);
}

#[test]
fn a_batch_has_the_checks_of_access_that_single_writes_have() {
    let gateway = Gateway::start();
    let (ann, bob) = (gateway.cleared("ann", "SECRET"), gateway.user("bob"));
    ann.enter("consumers/desk", json!({}));
    let send = |batch: Value| bob.post("/v1/registry/changes", batch);
    let own = json!({"kind": "consumer", "id": "own", "spec": {}});
    for (change, status) in [
        (json!({"kind": "consumer", "id": "desk", "spec": {}}), 403),
        (json!({"kind": "consumer", "id": "desk", "delete": true}), 403),
        (json!({"kind": "consumer", "id": "new", "spec": {"owner": "ann"}}), 403),
        (json!({"kind": "subscription", "id": "new", "spec": {"consumers": ["desk"]}}), 403),
        (json!({"kind": "principal", "id": "bob", "spec": {}}), 403),
        (json!({"kind": "knowledge", "id": "k", "spec": {"media_type": TURTLE, "document": ""}}), 403),
        (json!({"kind": "consumer", "id": "new", "spec": {}, "if_match": "\"1\""}), 412),
        (own.clone(), 422),
    ] {
        send(json!({"changes": [own, change]})).refused(status, "changes[1]");
    }
    send(json!({"set": {"name": "mine", "members": ["consumer/desk"]}})).refused(403, "set.members");
    assert_eq!(ids(&ann, "consumers"), ["desk"]);
}

#[test]
fn a_variable_is_text_and_is_never_shown() {
    let gateway = Gateway::start();
    let ann = gateway.user("ann");
    let mut shell = Shell::of(&gateway, &ann);
    let manifest = "kind: consumer\nid: desk\nspec:\n  description: !env NOTE";
    shell.pipe(manifest, "apply -").fails(1, "NOTE");
    shell.variables.push(("NOTE", "Nightjar is: [1".into()));
    let shown = shell.pipe(manifest, "apply --dry-run -");
    assert!(shown.ok().contains("(hidden, new)") && !shown.out.contains("Nightjar"), "{}", shown.out);
    for (field, flag) in [("endpoint:\n    url", "--dry-run=server"), ("shared", "--dry-run"), ("notify", "")] {
        let refused = shell.pipe(&manifest.replace("description", field), &format!("apply {flag} -"));
        assert!(refused.ends(1).is_empty() && !refused.err.contains("Nightjar"), "{}", refused.err);
    }
    shell.pipe(manifest, "apply -").ok();
    assert_eq!(ann.get("/v1/consumers/desk").ok()["description"], "Nightjar is: [1");
    Shell::of(&gateway, &ann).pipe(manifest, "delete -f -").ok();
}

#[test]
fn the_refusal_of_a_batch_is_audited_under_its_forms_labels() {
    let gateway = Gateway::start();
    let spec = json!({"label": secret(), "consumers": ["nightjar"]});
    gateway.user("bob").enter("consumers/nightjar", json!({}));
    let batch = json!({"changes": [{"kind": "subscription", "id": "s", "spec": spec}]});
    gateway.cleared("ann", "SECRET").post("/v1/registry/changes", batch).refused(403, "nightjar");
    let shows = |reader: Client| reader.get("/v1/admin/audit?who=ann").text.contains("nightjar");
    eventually("the refusal's line", || shows(gateway.officer()).then_some(()));
    assert!(!shows(gateway.admin()));
}
