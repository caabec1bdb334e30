use std::collections::BTreeSet;
use std::sync::Mutex;
use std::thread;

use crate::harness::*;
use crate::webhooks::hook;

#[test]
fn a_restart_keeps_knowledge_entries_and_queues() {
    let mut gateway = Gateway::start();
    gateway.admin().know("k", ":Convoy rdfs:subClassOf :Unit .").ok();
    gateway.admin().know("rule", "CONSTRUCT { ?x a :Seen } WHERE { ?x a :Unit }").ok();
    let user = gateway.user("user");
    user.source("s");
    user.watch("a", "ASK { ?x a :Seen }");
    let before = user.state("s", ":c a :Convoy .");
    let entry = user.get("/v1/consumers/a").ok();

    gateway.crash_and_restart();
    let user = gateway.user("user");
    let after = user.state("s", ":d a :Convoy .");
    assert_eq!((user.event_ids("a"), user.get("/v1/consumers/a").ok()), (vec![before, after], entry));
}

#[test]
fn all_that_was_accepted_before_a_crash_is_delivered_after_it() {
    let mut gateway = Gateway::posting("100ms,1s,1s");
    let receiver = Receiver::answering(Some(200));
    let user = gateway.user("user");
    let accepted = Mutex::new(BTreeSet::new());
    hook(&user, "c", &receiver);
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let publish = || user.try_send("POST", "/v1/data-sources/s/events", TURTLE, "<urn:a> <urn:b> 1 .");
                for reply in std::iter::from_fn(publish).take(2000) {
                    accepted.lock().unwrap().insert(reply.is(202)["ids"][0].as_str().unwrap().to_owned());
                }
            });
        }
        eventually("some publishing", || (accepted.lock().unwrap().len() >= 100).then_some(()));
        gateway.kill();
    });
    gateway.crash_and_restart();
    let accepted = accepted.into_inner().unwrap();
    eventually("every accepted event", || {
        accepted.is_subset(&receiver.event_ids(0).into_iter().collect()).then_some(())
    });
}

#[test]
fn a_change_on_one_gateway_is_in_force_on_another_when_it_is_answered() {
    let one = Gateway::start();
    let other = one.twin();
    let here = one.user("user");
    let there = other.user("user");
    here.source("s");
    for round in 0..5 {
        one.admin().know("k", &format!(":C{round} rdfs:subClassOf :D{round} .")).ok();
        here.watch("a", &format!("ASK {{ ?x a :D{round} }}"));
        let id = there.state("s", &format!(":x a :C{round} ."));
        assert_eq!(here.event_ids("a"), [id]);
    }
    here.delete("/v1/data-sources/s").ok();
    there.publish("s", TURTLE, "<urn:a> <urn:b> 1 .").refused(404, "`s`");
}

#[test]
fn two_gateways_post_one_queue_once_and_in_order() {
    let one = Gateway::posting("1s");
    let receiver = Receiver::answering(Some(200));
    let other = one.twin();
    let users = [one.user("user"), other.user("user")];
    hook(&users[0], "c", &receiver);
    let ids: Vec<_> = (0..40).map(|n| users[n % 2].state("s", ":a :p 1 .")).collect();
    assert_eq!(receiver.event_ids(40), ids);
}

#[test]
fn retention_spares_what_is_still_queued() {
    let gateway = Gateway::with(&["--retention", "PT0S"]);
    let user = gateway.user("user");
    user.source("s");
    user.watch("waiting", "ASK { ?x :p 1 }");
    user.watch("failing", "SELECT * { ?a :q ?v . ?b :q ?w . ?c :q ?x . ?d :q ?y . ?e :q ?z }");
    let id = user.state("s", ":a :p 1 .");
    // A dead letter that goes at the end of its lifetime shows that retention has run since.
    user.state("s?lifetime=PT2S", &(0..50).map(|n| format!(":a{n} :q {n} . ")).collect::<String>());
    eventually("retention", || user.dead_letters("failing").is_empty().then_some(()));
    assert_eq!(user.event_ids("waiting"), [id]);
}
