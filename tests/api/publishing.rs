use std::io::Write;

use crate::harness::*;

fn listening(flags: &[&str]) -> (Gateway, Client) {
    let gateway = Gateway::with(flags);
    let user = gateway.user("user");
    user.source("s");
    user.subscribe("all", json!({})).ok();
    (gateway, user)
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn a_notification_is_a_cloud_event() {
    let (_gateway, user) = listening(&["--public-url", "https://infod.example/base/"]);
    let id = user.state("s?time=2030-01-01T01:00:00%2B01:00", ":a :p 1 .");
    let notification = user.drain("all").remove(0);
    let expected = json!({
        "specversion": "1.0", "id": notification["id"], "type": "infod.event",
        "source": "https://infod.example/base/v1/data-sources/s", "time": "2030-01-01T00:00:00Z",
        "subscription": "all", "consumer": "all", "eventid": id, "classification": "UNCLASSIFIED", "label": "{}",
        "datacontenttype": TURTLE, "data": prefixed(":a :p 1 ."),
    });
    assert_eq!(notification, expected);
}

#[test]
fn an_event_matches_alike_in_every_syntax_and_encoding() {
    let (_gateway, user) = listening(&[]);
    user.watch("a", "ASK { ?x :name 'Tromsø' }");
    let triple = "<urn:a> <http://example.org/name> \"Tromsø\" .\r\n";
    let xml = b"<?xml version='1.0' encoding='ISO-8859-1'?>
        <Town xmlns='http://example.org/'><name>Troms\xF8</name></Town>";
    let utf16 = format!("\u{feff}{triple}").encode_utf16().flat_map(u16::to_be_bytes).collect();
    let events: [(_, Vec<u8>); 4] = [
        ("application/n-triples", triple.into()),
        ("Text/Turtle", utf16),
        ("application/rdf+xml", xml.into()),
        ("application/ld+json", r#"{"http://example.org/name": "Tromsø"}"#.into()),
    ];
    for (media_type, body) in events {
        user.publish("s", media_type, body).is(202);
    }
    user.with_header("Content-Encoding", "gzip").publish("s", TURTLE, gzip(triple.as_bytes())).is(202);
    let notifications = user.drain("a");
    assert_eq!(notifications.iter().filter(|found| found["data"].to_string().contains("Tromsø")).count(), 5);
}

#[test]
fn gzip_is_read_to_its_last_member_or_refused() {
    let (_gateway, user) = listening(&[]);
    let zipped = user.with_header("Content-Encoding", "GZIP");
    let joined = [gzip(b"n\n1\n"), gzip(b""), gzip(b"2\n")].concat();
    zipped.publish("s", CSV, joined.clone()).is(202);
    for broken in [&joined[..joined.len() - 3], &[&joined[..], b"3\n"].concat(), b"n\n1\n"] {
        zipped.publish("s", CSV, broken).refused(400, "Content-Encoding");
    }
    user.with_header("Content-Encoding", "br").publish("s", CSV, joined).refused(415, "`br`");
    assert_eq!(user.got("all", "/data/n"), json!(["1", "2"]));
}

#[test]
fn line_ends_in_rdf_xml_are_read_alike_from_every_system() {
    let (_gateway, user) = listening(&[]);
    user.watch("a", "ASK { ?x :text 'one\\ntwo\\nthree' }");
    user.publish("s", "application/rdf+xml", "<Note xmlns='http://example.org/'><text>one\r\ntwo\rthree</text></Note>")
        .ok();
    assert_eq!(user.drain("a").len(), 1);
}

#[test]
fn an_opaque_payload_arrives_unchanged_and_matches_no_query() {
    let (_gateway, user) = listening(&[]);
    user.watch("anything", "ASK { ?s ?p ?o }");
    user.publish("s", "image/png", [0, 255, 1]).is(202);
    user.publish("s", "text/plain", "hello").is(202);
    let notifications = user.drain("all");
    assert_eq!((&notifications[0]["data_base64"], &notifications[1]["data"]), (&json!("AP8B"), &json!("hello")));
    assert!(user.drain("anything").is_empty());
}

#[test]
fn higher_priorities_come_first_and_nothing_comes_after_its_lifetime() {
    let (_gateway, user) = listening(&[]);
    let ids = ["", "priority=0", "priority=9", "lifetime=PT1H", "time=2001-01-01T00:00:00Z&lifetime=PT1H"]
        .map(|parameters| user.state(&format!("s?{parameters}"), ":a :p 1 ."));
    assert_eq!(user.event_ids("all"), [2, 0, 3, 1].map(|index| &*ids[index]));
}

#[test]
fn a_bad_event_is_refused_with_its_cause_and_reaches_nobody() {
    let (_gateway, user) = listening(&[]);
    let good = "<urn:a> <urn:b> <urn:c> .";
    for (source, media_type, body, status, words) in [
        ("s", TURTLE, "<urn:a> <urn:b> <urn:c> .\n<urn:a> oops", 400, "line 2, column 9"),
        ("s", "application/rdf+xml", "<a>\n<b></a>", 400, "line 2"),
        ("s", "application/ld+json", r#"{"@context": "http://127.0.0.1:9/"}"#, 422, "remote"),
        ("s", "application/ld+json", r#"{"name": "x"}"#, 422, "no triple"),
        ("s", "application/ld+json", r#"[{"@id": "urn:a b", "urn:p": 1}, {"urn:p": 2}]"#, 422, "`urn:a b`"),
        ("s", "application/ld+json", r#"{"urn:p": {"@value": "a", "@language": "en_US"}}"#, 422, "language tag"),
        ("s", TURTLE, "", 400, "no body"),
        ("s", "", good, 415, "Content-Type"),
        ("s", "application/trig", good, 415, "text/turtle"),
        ("s?priority=10", TURTLE, good, 422, "`priority`"),
        ("s?time=yesterday", TURTLE, good, 422, "RFC 3339"),
        ("s?lifetime=5m", TURTLE, good, 422, "ISO 8601"),
        ("gone", TURTLE, good, 404, "`gone`"),
    ] {
        user.publish(source, media_type, body).refused(status, words);
    }
    assert!(user.drain("all").is_empty());
}

#[test]
fn past_a_limit_the_refusal_names_its_flag() {
    let (gateway, user) = listening(&["--max-request-bytes", "2000", "--max-event-triples", "20"]);
    let chain = |length| (0..length).map(|n| format!(":a{n} :in :a{} . ", n + 1)).collect::<String>();
    user.publish("s", TURTLE, " ".repeat(2001)).refused(413, "--max-request-bytes");
    let zipped = user.with_header("Content-Encoding", "gzip");
    zipped.publish("s", TURTLE, gzip(&[b' '; 50_000])).refused(413, "--max-request-bytes");
    user.publish("s", TURTLE, prefixed(&chain(21))).refused(413, "--max-event-triples");
    user.state("s", &chain(10));
    gateway.admin().know("k", ":in a owl:TransitiveProperty .").ok();
    user.publish("s", TURTLE, prefixed(&chain(10))).refused(413, "with its entailments");
    assert_eq!(user.drain("all").len(), 1);
}
