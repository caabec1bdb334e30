//! What only Kafka has.

use std::net::TcpListener;

use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};

use super::*;
use crate::harness::buses::{Kafka, Message};

#[test]
fn a_record_keeps_its_key_and_its_removal_is_a_tombstone() {
    let bus = Kafka::start();
    let (_gateway, ann) = connected(&bus);
    ann.enter("data-sources/s", json!({"key": "id"}));
    forward(&ann, json!({"endpoint": {"format": "data"}}));
    bus.cluster().request_errors(RDKafkaApiKey::Produce, &[RDKafkaRespErr::RD_KAFKA_RESP_ERR_NOT_ENOUGH_REPLICAS; 2]);
    ann.report("s", json!({"id": "a"}));
    bus.written(1);
    ann.delete("/v1/data-sources/s/records/a").ok();
    let written = Vec::from_iter(bus.written(2).into_iter().map(|it| (it.key, String::from_utf8(it.payload).unwrap())));
    assert_eq!(json!(written), json!([["a", r#"{"id":"a"}"#], ["a", ""]]));
}

#[test]
#[ignore = "waits for the rebalances of a mock cluster"]
fn gateways_share_the_partitions_of_the_topics_that_a_pattern_matches() {
    let bus = Kafka::start();
    let (gateway, ann) = connected(&bus);
    ann.subscribe("c", json!({})).ok();
    ann.enter("data-sources/s", json!({"input": {"connection": "bus", "topic": "^none"}}));
    input_fails(&ann, "the cluster has no topic");
    ann.enter("data-sources/s", json!({"input": {"connection": "bus", "topic": "^i.*"}}));
    let _second = gateway.twin();
    input_is(&ann, |it| it["gateways"] == 2);
    bus.send(&Vec::from_iter((0..20).map(|n| Message::new(&n.to_string(), json!({"n": n})))));
    let mut numbers: Vec<u64> = serde_json::from_value(next(&ann, 20, "/data/n")).unwrap();
    numbers.sort();
    assert_eq!(numbers, Vec::from_iter(0..20));
}

#[test]
#[ignore = "waits for the timeouts of a mock cluster"]
fn an_advertised_address_is_under_the_guard() {
    let bus = Kafka::start();
    let beyond = TcpListener::bind("127.0.0.2:0").unwrap();
    beyond.set_nonblocking(true).unwrap();
    let url = bus.url();
    let gateway = Gateway::with(&["--allow-private", "127.0.0.1/32"]);
    bus.advertise(beyond.local_addr().unwrap());
    let admin = gateway.admin();
    admin.enter("admin/connections/bus", json!({"url": url}));
    let tested = admin.post("/v1/admin/connections/bus/test", json!({})).ok();
    assert!(tested["error"].as_str().unwrap().contains("the cluster advertises `127.0.0.2`"), "{tested}");
}
