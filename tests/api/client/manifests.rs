use std::path::Path;

use super::*;

/// One entry of each kind, each before those that it needs.
const EVERYTHING: &str = r#"
kind: registry-query
id: watch
spec: {consumer: desk, sparql: "SELECT * { ?c a <urn:infod:Consumer> }"}
---
kind: Subscription
id: fast
spec:
  consumers: [desk]
  subscriber: office
  vocabulary: cars
  filter: !file parts/fast.sql
  status: paused
---
kind: composition
id: pairs
spec: {window: PT10M, construct: "CONSTRUCT { ?a <urn:x:q> ?b } WHERE { ?a <urn:x:p> ?b }"}
---
kind: DataSource
id: road
spec: {publisher: patrol, vocabulary: cars}
---
- {kind: subscriber, id: office}
- {kind: publisher, id: patrol, spec: {name: NO, description: on}}
- {kind: consumer, id: desk, spec: {notify: night, delivery: {latest_only: true}}}
- {kind: consumer, id: night, spec: {notify: desk, owner: admin}}
---
kind: vocabulary
id: cars
spec:
  schema: {type: object, properties: {speed: {$ref: "units#/properties/speed"}}}
---
kind: vocabulary
id: units
spec:
  schema:
    type: object
    properties: {speed: {type: number, maximum: 123456789012345678901234567890.000000000000000000001}}
---
kind: knowledge
id: facts
spec: {document: !file parts/facts.ttl}
---
kind: principal
id: ann@example.org
spec: {affiliations: [NO]}
"#;

pub fn with_everything(gateway: &Gateway) -> Shell {
    let shell = Shell::of(gateway, &gateway.admin());
    shell.write("site/all.yaml", EVERYTHING);
    shell.write("site/parts/fast.sql", "speed > 80");
    shell.write("site/parts/facts.ttl", "<urn:x:a> <urn:x:p>\r\n\t<urn:x:b> .\n");
    shell
}

pub fn results(run: &Run) -> Vec<String> {
    let mut results: Vec<_> = run.ok().lines().map(|line| line.split(' ').nth(1).unwrap().to_owned()).collect();
    results.dedup();
    results
}

#[test]
fn a_folder_is_applied_in_the_order_of_its_dependencies_and_only_once() {
    let gateway = Gateway::start();
    let shell = with_everything(&gateway);
    let admin = gateway.admin();
    shell.write("site/more/extra.json", r#"{"kind": "consumer", "id": "extra", "spec": {"name": "\ud83d\ude00"}}"#);
    shell.write("site/more/event.json", r#"{"speed": 90}"#);
    let first = shell.run("apply -f site");
    assert_eq!((first.ok().lines().count(), results(&first)), (13, vec!["created".to_owned()]));
    assert!(first.err.contains("event.json is no manifest"), "{}", first.err);
    assert_eq!(admin.get("/v1/publishers/patrol").ok()["name"], "NO");
    assert_eq!(admin.get("/v1/consumers/extra").ok()["name"], "😀");

    let version = || admin.get("/v1/subscriptions/fast").header("etag").to_owned();
    let before = version();
    assert_eq!(results(&shell.run("apply site")), ["unchanged"]);
    assert_eq!(version(), before);
    shell.write("site/parts/fast.sql", "speed > 90");
    assert!(shell.run("apply site").ok().contains("subscription/fast configured"));
    assert_eq!(admin.get("/v1/subscriptions/fast").ok()["filter"], "speed > 90");
}

#[test]
fn an_export_makes_the_same_registry_elsewhere_and_changes_nothing_at_home() {
    let home = Gateway::start();
    let elsewhere = Gateway::start();
    let here = with_everything(&home);
    let there = Shell::of(&elsewhere, &elsewhere.admin());
    here.run("apply site").ok();
    let exported = here.run("export").ok().to_owned();
    assert!(exported.contains("maximum: 123456789012345678901234567890.000000000000000000001"), "{exported}");
    assert!(!["whsec_", "compiled", "activity"].iter().any(|word| exported.contains(word)), "{exported}");
    assert_eq!(results(&here.pipe(&exported, "apply -")), ["unchanged"]);

    assert_eq!(results(&there.pipe(here.run("export --secrets --json").ok(), "apply -")), ["created"]);
    assert_eq!(there.run("export --secrets").ok(), here.run("export --secrets").ok());
    assert_eq!(elsewhere.admin().get("/v1/consumers").items(), home.admin().get("/v1/consumers").items());
}

#[test]
fn a_dry_run_shows_the_difference_without_secrets_and_changes_nothing() {
    let gateway = Gateway::start();
    let ann = gateway.user("ann");
    let shell = Shell::of(&gateway, &ann);
    let before = ann.enter("consumers/desk", json!({"name": "Old"}));
    let manifests =
        "- {kind: consumer, id: desk, spec: {name: New, secret: whsec_c2VjcmV0}}\n- {kind: source, id: road}";
    let run = shell.pipe(manifests, "apply --dry-run -");
    for words in ["desk configured (dry run)", "-name: Old", "+name: New", "(hidden, new)", "road created (dry run)"] {
        assert!(run.ok().contains(words) && !run.out.contains("whsec_"), "{}", run.out);
    }
    assert_eq!((ann.get("/v1/consumers/desk").ok(), ann.get("/v1/data-sources/road").status), (before, 404));
    shell
        .pipe("kind: consumer\nid: desk\nspec:\n  shred: true", "apply --dry-run -")
        .fails(1, "input:4: consumer/desk");
}

#[test]
fn a_manifest_that_moves_an_endpoint_to_another_server_leaves_its_headers_behind() {
    let gateway = Gateway::posting("1s");
    let ann = gateway.user("ann");
    ann.enter("consumers/desk", json!({"endpoint": {"url": "http://127.0.0.1:9/", "headers": {"X-Key": "Nightjar"}}}));
    let shell = Shell::of(&gateway, &ann);
    let moved = shell.run("export consumer/desk").ok().replace(":9/", ":10/");
    assert!(shell.pipe(&moved, "apply --dry-run -").ok().contains("-  headers:"));
    assert_eq!(results(&shell.pipe(&moved, "apply -")), ["configured"]);
    assert!(!ann.get("/v1/consumers/desk").text.contains("Nightjar"));
}

#[test]
fn another_spelling_of_the_same_entry_is_unchanged() {
    let gateway = Gateway::start();
    let shell = Shell::of(&gateway, &gateway.cleared("ann", "SECRET"));
    let manifest = "{kind: consumer, id: desk, spec: {shared: false, label: {classification: secret}}}";
    assert_eq!(results(&shell.pipe(manifest, "apply -")), ["created"]);
    assert_eq!(results(&shell.pipe(manifest, "apply -")), ["unchanged"]);
}

#[test]
fn a_refusal_names_the_file_the_line_and_the_field_and_the_rest_is_applied() {
    let gateway = Gateway::start();
    let shell = Shell::of(&gateway, &gateway.admin());
    let subscription = "kind: subscription\nid: s\nspec:\n  consumers: [desk]\n  filter: speed >\n";
    shell.write("a.yaml", format!("{subscription}---\nkind: consumer\nid: desk\n"));
    let run = shell.run("apply a.yaml --json");
    run.fails(1, "a.yaml:5: subscription/s: `filter`");
    assert_eq!(each(run.json(1).as_array().unwrap(), "result"), ["created", "refused"]);
}

#[test]
fn a_manifest_that_cannot_be_read_stops_all_of_them() {
    let gateway = Gateway::start();
    let shell = Shell::of(&gateway, &gateway.admin());
    for (second, words) in [
        ("kind: consumr\nid: b", "a.yaml:4: `kind`: `consumr` is no kind of entry; did you mean `consumer`?"),
        ("kind: consumer\nid: b\nshared: true", "a.yaml:6: `shared`"),
        ("kind: consumer\nid: ../b", "a.yaml:5: `id`"),
        ("kind: consumer\nid: a", "consumer/a is stated at a.yaml:1 too"),
        ("kind: knowledge\nid: b\nspec: {document: !file gone.ttl}", "cannot read gone.ttl"),
        ("kind: subscription\nid: b\nspec:\n  filter:", "`spec.filter`: it is empty"),
        ("kind: [", "not valid YAML"),
    ] {
        shell.write("a.yaml", format!("kind: consumer\nid: a\n---\n{second}"));
        shell.run("apply a.yaml").fails(1, words);
    }
    assert!(gateway.admin().get("/v1/consumers").items().is_empty());
}

#[test]
fn a_manifest_as_windows_saves_it_is_the_same() {
    let gateway = Gateway::start();
    let shell = Shell::of(&gateway, &gateway.admin());
    let text = "kind: consumer\nid: a\nspec:\n  description: |\n    Tromsø\n    harbour\n";
    shell.pipe(text, "apply -").ok();
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    for bytes in [windows.encode_utf16().flat_map(u16::to_le_bytes).collect(), windows.into_bytes()] {
        shell.write("a.yaml", bytes);
        assert_eq!(results(&shell.run("apply a.yaml")), ["unchanged"]);
    }
}

#[test]
fn what_is_in_use_is_deleted_after_its_users_or_by_cascade() {
    let gateway = Gateway::start();
    let shell = with_everything(&gateway);
    shell.run("apply site").ok();
    assert_eq!(shell.run("export sub/fast").ok(), shell.run("export subscription fast").ok());
    shell.run("delete consumer desk").fails(1, "with --cascade");
    assert_eq!(shell.run("delete consumer/desk --cascade").ok(), "consumer/desk deleted\n");
    shell.run("delete subs fast").fails(4, "there is no subscription `fast`");
    shell.run("delete -f site --ignore-not-found").ok();
    assert_eq!(shell.run("export").ok(), "");
}

#[test]
fn every_example_can_be_applied_to_ones_own_gateway() {
    let gateway = Gateway::start();
    let claims = json!({"roles": ["admin", "releaser"], "clearance": "TOP SECRET", "affiliations": ["NOR", "SWE"]});
    let shell = Shell::of(&gateway, &gateway.holding("officer", claims));
    let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples");
    for example in examples.read_dir().unwrap().map(|entry| entry.unwrap().path().join("registry.yaml")) {
        if example.is_file() {
            let file = example.display();
            assert_eq!(results(&shell.run(&format!("apply '{file}'"))), ["created"], "{file}");
            assert_eq!(results(&shell.run(&format!("apply --dry-run '{file}'"))), ["unchanged"], "{file}");
            assert_eq!(results(&shell.run(&format!("delete -f '{file}'"))), ["deleted"], "{file}");
        }
    }
}

#[test]
fn a_document_keeps_its_label_through_a_patch_and_an_export() {
    let gateway = Gateway::start();
    let shell = Shell::of(&gateway, &gateway.officer());
    let manifest =
        "{kind: knowledge, id: units, spec: {label: {classification: SECRET}, document: '<urn:a> <urn:in> <urn:b> .'}}";
    shell.pipe(manifest, "apply -").ok();
    assert_eq!(results(&shell.pipe(manifest, "apply -")), ["unchanged"]);
    shell.write("move.ru", "INSERT DATA { <urn:c> <urn:in> <urn:b> }");
    assert!(shell.run("patch units @move.ru").ok().contains("2 triples"));
    shell.run("patch none @move.ru").fails(4, "none");

    let exported = shell.run("export").ok().to_owned();
    shell.run("delete knowledge/units").ok();
    shell.pipe(&exported, "apply -").ok();
    assert!(gateway.officer().holds("<urn:c> <urn:in> ?b") && !gateway.admin().holds("?a <urn:in> ?b"));
}
