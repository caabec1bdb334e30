use super::*;

fn convoys(gateway: &Gateway) -> (Shell, Client) {
    let ann = gateway.user("ann");
    gateway.admin().know("units", ":Convoy rdfs:subClassOf :Unit .").ok();
    ann.source("road");
    ann.watch("units", "ASK { ?unit a :Unit }");
    (Shell::of(gateway, &ann), ann)
}

#[test]
fn a_match_is_proved_down_to_its_documents_and_a_miss_has_its_own_exit_code() {
    let gateway = Gateway::start();
    let (shell, ann) = convoys(&gateway);
    shell.write("convoy.ttl", prefixed(":c a :Convoy ."));
    let run = shell.run("explain units --source road -f convoy.ttl");
    assert!(
        run.ok().starts_with("Verdict: match") && run.out.contains("└─ ✓") && run.out.contains("in units"),
        "{}",
        run.out
    );
    assert!(ann.drain("units").is_empty());

    let bus = ann.state("road", ":b a :Bus .");
    assert!(shell.run(&format!("explain units --event {bus}")).ends(3).starts_with("Verdict: no match"));
}

#[test]
fn flags_stand_for_a_subscription_that_does_not_exist() {
    let gateway = Gateway::start();
    let (shell, _) = convoys(&gateway);
    let line = r#"explain --filter 'speed > 80' --match-topic a/b --topic a/b --json -d"#;
    assert_eq!(shell.run(&format!(r#"{line} '{{"speed": 90}}'"#)).json(0)["matched"], true);
    assert_eq!(shell.run(&format!(r#"{line} '{{"speed": 60}}'"#)).json(3)["stage"], "filter");
    shell.run("explain units --filter 'a = 1' -d {}").fails(2, "`units` has its own `filter`");
}

#[test]
fn the_table_of_subscriptions_counts_their_matches() {
    let gateway = Gateway::start();
    let (shell, ann) = convoys(&gateway);
    ann.state("road", ":c a :Convoy .");
    eventually("the last match", || {
        shell.run("get subs").ok().contains("MATCHES  QUEUED  DEAD  LAST MATCH").then_some(())
    });
    assert!(!shell.run("export").ok().contains("activity"));
}
