use super::*;

fn ann(gateway: &Gateway) -> (Shell, Client) {
    let ann = gateway.user("ann");
    ann.source("road");
    (Shell::of(gateway, &ann), ann)
}

fn is_tidy(caller: &Client) -> bool {
    caller.get("/v1/consumers").items().is_empty() && caller.get("/v1/subscriptions").items().is_empty()
}

#[test]
fn a_table_has_a_row_for_each_entry_and_no_control_character() {
    let gateway = Gateway::start();
    let (shell, ann) = ann(&gateway);
    let name = "\u{1b}[2J\u{9b}\u{202e}\nx";
    ann.enter("publishers/a", json!({"name": name}));
    ann.enter("publishers/patrol", json!({}));
    let table = "ID      OWNER  NAME\na       ann    \\u001b[2J\\u009b\\u202e\\nx\npatrol  ann    -\n";
    assert_eq!(shell.run("get pubs").ok(), table);
    for line in ["get publisher a", "get publishers --json", "export"] {
        assert!(shell.run(line).ok().is_ascii() && !shell.run(line).out.contains('\u{1b}'), "{line}");
    }
    assert_eq!(shell.run("get publisher/a --json").json(0)["name"], name);
}

#[test]
fn routes_and_dead_letters_are_listed_too() {
    let gateway = Gateway::with(&["--subscription-budget", "1"]);
    let (shell, ann) = ann(&gateway);
    ann.watch("heavy", "SELECT * { ?a ?b ?c OPTIONAL { ?d ?e ?f } }");
    ann.state("road", ":a :b :c , :d , :e .");
    assert!(shell.run("get routes --source road").ok().contains("road    heavy"));
    assert!(shell.run("get dead-letters heavy").ok().contains("budget"));
    assert_eq!(shell.run("get attempts heavy --json").json(0), json!([]));
}

#[test]
fn a_query_reads_all_pages_and_a_closed_pipe_ends_it_quietly() {
    let gateway = Gateway::start();
    let (shell, ann) = ann(&gateway);
    ann.report("road", (0..1100).map(|n| json!({"n": n})).collect());
    assert_eq!(shell.run("query --since 1h --filter 'n >= 50' --json").ok().lines().count(), 1050);
    assert!(shell.run("query --since 1h --limit 1").ok().ends_with("\n  {\"n\":0}\n"));
    shell.run("query --since 1h --filter 'n < 0'").fails(3, "No event matches");

    let mut query = shell.start("query --since 1h --json");
    drop(query.0.stdout.take());
    let run = query.finish();
    assert_eq!((run.code, run.err.as_str()), (0, ""));
}

#[test]
fn the_knowledge_and_the_registry_are_asked_in_sparql() {
    let gateway = Gateway::start();
    let (shell, _) = ann(&gateway);
    gateway.admin().know("k", "<urn:x:a> <urn:x:p> 5 .").ok();
    shell.write("q.rq", "SELECT ?s ?o { ?s <urn:x:p> ?o }");
    assert_eq!(shell.run("query --knowledge @q.rq").ok(), "s          o\n<urn:x:a>  5\n");
    assert_eq!(shell.run("query --registry 'ASK { ?s a <urn:infod:Consumer> }'").ends(3), "false\n");
    shell.run("query --knowledge @q.rq --since 1h").fails(2, "`since`");
}

#[test]
fn subscribe_prints_its_own_matches_and_leaves_nothing_behind() {
    let gateway = Gateway::start();
    let (shell, ann) = ann(&gateway);
    shell.run("subscribe --filter 'n >'").fails(1, "`filter`");
    assert_eq!(shell.run("subscribe --timeout 10ms").ends(3), "");
    assert!(is_tidy(&ann));

    ann.enter("subscriptions/everyone", json!({"consumers": "*"}));
    let mut subscriber = shell.start("subscribe --filter 'n > 1' --count 2 --json");
    subscriber.notes("Subscribed");
    ann.report("road", json!([{"n": 1}, {"n": 2}, {"n": 3}, {"n": 4}]));
    let numbers: Value =
        subscriber.finish().ok().lines().map(|line| line.parse::<Value>().unwrap()["data"]["n"].take()).collect();
    assert_eq!(numbers, json!([2, 3]));
    ann.delete("/v1/subscriptions/everyone").ok();
    assert!(is_tidy(&ann));
}

#[cfg(unix)]
#[test]
fn what_a_killed_subscribe_leaves_expires_and_is_swept_by_the_next() {
    let gateway = Gateway::start();
    let (shell, ann) = ann(&gateway);
    shell.start("subscribe").notes("Subscribed");
    let left = ann.get("/v1/subscriptions").items().remove(0);
    assert!(left["expires"].is_string());
    let path = format!("/v1/subscriptions/{}", left["id"].as_str().unwrap());
    ann.post(&format!("{path}/renew"), json!({"expires": "PT0.1S"})).ok();
    eventually("its end", || (ann.get(&path).ok()["status"] == "expired").then_some(()));

    let mut subscriber = shell.start("subscribe");
    subscriber.notes("Subscribed");
    subscriber.interrupt().ok();
    assert!(is_tidy(&ann));
}

#[test]
fn lookups_mining_demand_and_announcements_have_their_commands() {
    let gateway = Gateway::start();
    let admin = gateway.admin();
    let shell = Shell::of(&gateway, &admin);
    admin.vocabulary("cars", "data", record(json!({"Price": "number"}))).ok();
    admin.enter("data-sources/s", json!({"vocabulary": "cars", "offer": "Price > 0"}));
    admin.enter("consumers/c", json!({"location": "1,1"}));
    admin.subscribe("c", json!({"filter": "Price < 0.5", "qos": {"rate": 2}})).ok();
    assert!(shell.run("lookup car --fields prices").ok().contains("prices=Price"));
    assert!(shell.run("get demand s").ok().contains(r#"{"rate":2}"#));
    shell.run("mine cars Price").ends(3);
    admin.report("s", (0..60).map(|n| json!({"Price": 10 + n % 2 * 90 + n % 7})).collect());
    assert!(shell.run("mine cars Price --names cheap,dear").ok().contains("dear:"));
    shell.run(r#"publish s -d '{"Price": 1}' --announce --area '1,1 5' --trust 0.5"#).ok();
    assert_eq!(admin.got("c", "/trust"), json!(["0.5"]));
}
