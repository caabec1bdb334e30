use super::*;

fn chain() -> Network {
    let mut network = Network::of("abc");
    network.link("a-b b-c", json!({}));
    network.user('c').subscribe("all", json!({})).ok();
    network.user('a').enter("data-sources/k", json!({"key": "id"}));
    network.user('a').source("s");
    network.settle();
    network
}

#[test]
fn a_recall_follows_an_event_over_links() {
    let network = chain();
    let (a, c) = (network.user('a'), network.user('c'));
    let ids = [publish(&a, "s", json!({"n": 1})), publish(&a, "k", json!({"id": "x"}))];
    network.settle();
    assert_eq!(c.drain("all").len(), 2);
    assert_eq!(who_had(&network.officer('a'), &ids[0]), ["urn:infod:peer:b peer delivered"]);

    for id in &ids {
        recall(&a, id, true).ok();
        network.settle();
        let notices =
            Vec::from_iter(c.drain("all").into_iter().filter(|it| it["type"] == RECALLED).map(|it| it["data"].clone()));
        assert_eq!(notices, [json!({"eventid": id, "reason": "wrong label", "erase": true})]);
        network.officers().for_each(|officer| officer.get(&format!("/v1/events/{id}")).refused(404, ""));
    }
    assert!(c.post("/v1/query", json!({})).items().is_empty());
}

#[test]
fn a_peer_that_holds_only_an_earlier_version_removes_it() {
    let network = chain();
    let (a, c) = (network.user('a'), network.user('c'));
    publish(&a, "k", json!({"id": "x", "v": 1}));
    network.settle();
    network.cut("a-b", true);
    recall(&a, &publish(&a, "k", json!({"id": "x", "v": 2})), false).ok();
    network.cut("a-b", false);
    network.settle();
    assert_eq!(c.got("all", "/data/v"), json!([1, 1]));
    assert!(c.post("/v1/query", json!({})).items().is_empty());
}

#[test]
fn a_recall_does_not_travel_back_to_where_the_event_came_from() {
    let network = chain();
    let id = publish(&network.user('a'), "s", json!({"n": 1}));
    network.settle();
    recall(&network.officer('b'), &id, false).ok();
    network.settle();
    assert_eq!(
        ['a', 'b', 'c'].map(|node| network.officer(node).get(&format!("/v1/events/{id}")).status),
        [200, 404, 404]
    );
}
