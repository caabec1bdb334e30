//! Vocabularies in Protobuf and Avro. The messages are written out byte by byte, from the specifications.

use crate::harness::*;

const PROTOBUF: &str = "application/protobuf";
const AVRO: &str = "application/avro";
/// Confluent's prefix for the schema with the id 7.
const FRAME: &[u8] = b"\0\0\0\0\x07";

const PLACE_PROTO: &str = "\u{feff}syntax = 'proto3';\r\npackage geo;\r\nmessage Place { float lat = 1; }\r\n";
const READING_PROTO: &str = "syntax = 'proto3'; import 'geo/place.proto'; import 'google/protobuf/timestamp.proto';
    message Reading { string id = 1; uint64 count = 2; geo.Place place = 3; Level level = 4; google.protobuf.Timestamp at = 5; }
    message Batch { repeated Reading readings = 1; }
    enum Level { LOW = 0; HIGH = 1; }";
const READING: &[u8] =
    b"\x0a\x01a\x10\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01\x1a\x05\x0d\xcd\xcc\xcc\x3d\x20\x01\x2a\x02\x08\x3c";

/// A user with the source `s` of this vocabulary, and the consumer `c` for a filter.
fn reading(gateway: &Gateway, vocabulary: Value, filter: &str) -> Client {
    gateway.admin().enter("admin/vocabularies/v", vocabulary);
    let user = gateway.user("ann");
    user.enter("data-sources/s", json!({"vocabulary": "v"}));
    user.subscribe("c", json!({"vocabulary": "v", "filter": filter})).ok();
    user
}

fn protobuf() -> Value {
    json!({"kind": "data", "language": "protobuf", "files": {"reading.proto": READING_PROTO, "geo/place.proto": PLACE_PROTO}})
}

#[test]
fn a_protobuf_message_is_a_record_with_or_without_framing_and_inside_a_wrapper() {
    let mut gateway = Gateway::start();
    reading(&gateway, protobuf(), "level = 'HIGH' AND place.lat < 1");
    gateway.crash_and_restart();
    let user = gateway.user("ann");
    user.enter("data-sources/batches", json!({"vocabulary": "v", "records": "readings"}));
    user.publish("s", PROTOBUF, READING).is(202);
    user.publish("s", PROTOBUF, &READING[..3]).is(202);
    user.publish("s", "application/x-protobuf", [FRAME, b"\0", READING].concat()).is(202);
    user.publish("batches", PROTOBUF, [&[0x0a, READING.len() as u8], READING].concat()).is(202);
    let record =
        json!({"id": "a", "count": u64::MAX, "place": {"lat": 0.1}, "level": "HIGH", "at": "1970-01-01T00:01:00Z"});
    user.report("s", record.clone());
    assert_eq!(user.got("c", "/data"), json!([record, record, record, record]));
    user.subscribe("c", json!({"vocabulary": "v", "filter": "levle = 'HIGH'"})).refused(422, "`level`");
}

#[test]
fn what_is_not_protobuf_of_the_schema_is_refused_with_the_cause() {
    let gateway = Gateway::start();
    let user = reading(&gateway, protobuf(), "count > 0");
    user.publish("s", PROTOBUF, &READING[..8]).refused(400, "not a Protobuf `Reading`");
    user.publish("s", PROTOBUF, [FRAME, b"\x02\x02", READING].concat()).refused(422, "it is a `Batch`");
    user.publish("s", "application/octet-stream", "").refused(400, "has no body");
    user.source("plain");
    user.publish("plain", PROTOBUF, READING).is(202);
    let admin = gateway.admin();
    for (schema, words) in [
        ("syntax = 'proto3'; message A { strin a = 1; }", "strin"),
        ("syntax = 'proto3'; import 'Cargo.toml'; message A {}", "Cargo.toml"),
        (&"message A { ".repeat(100_000), "schema"),
    ] {
        admin
            .put("/v1/admin/vocabularies/w", json!({"kind": "data", "language": "protobuf", "schema": schema}))
            .refused(422, words);
    }
}

fn avro() -> Value {
    let place =
        json!({"type": "record", "name": "Place", "namespace": "geo", "fields": [{"name": "lat", "type": "float"}]});
    let reading = json!({"type": "record", "name": "Reading", "fields": [
        {"name": "id", "type": "string"},
        {"name": "price", "type": {"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2}},
        {"name": "place", "type": ["null", "geo.Place"]},
        {"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}},
    ]});
    json!({"kind": "data", "files": {"A.AVSC": reading.to_string(), "b.avsc": place.to_string()}})
}

#[test]
fn an_avro_message_is_a_record_with_or_without_framing() {
    let gateway = Gateway::start();
    let user = reading(&gateway, avro(), "price > 12 AND place.lat < 1");
    let message = b"\x02a\x04\x04\xd2\x02\xcd\xcc\xcc\x3d\xd0\x0f";
    user.publish("s", AVRO, message).is(202);
    user.publish("s", AVRO, b"\x02b\x02\x01\0\0").is(202);
    user.publish("s", AVRO, [FRAME, message].concat()).is(202);
    let record = json!({"id": "a", "price": 12.34, "place": {"lat": 0.1}, "at": "1970-01-01T00:00:01Z"});
    assert_eq!(user.got("c", "/data"), json!([record, record]));

    user.publish("s", AVRO, [&message[..], b"x"].concat()).refused(400, "1 bytes are left over");
    user.publish("s", AVRO, &message[..4]).refused(400, "not Avro of this schema");
    // The text claims to be a terabyte long.
    user.publish("s", AVRO, b"\x80\x80\x80\x80\x80\x40").refused(400, "not Avro of this schema");
    user.publish("s", "application/avro; framing=confluent", message).refused(400, "lacks Confluent's prefix");
}

#[test]
fn a_small_avro_message_cannot_take_much_memory_or_stack() {
    let gateway = Gateway::start();
    let fields = json!([{"name": "next", "type": ["null", "Node"]}, {"name": "nulls", "type": {"type": "array", "items": "null"}}]);
    let schema = json!({"type": "record", "name": "Node", "fields": fields});
    let user = reading(&gateway, json!({"kind": "data", "schema": schema}), "TRUE");
    user.publish("s", AVRO, b"\0\0").is(202);
    user.publish("s", AVRO, vec![2; 100_000]).refused(400, "not Avro of this schema");
    let millions = [&b"\0"[..], &b"\x80\x89\x7a".repeat(1000), b"\0"].concat();
    user.publish("s", AVRO, millions).refused(400, "not Avro of this schema");
}
