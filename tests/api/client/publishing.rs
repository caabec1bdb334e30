use std::net::{Shutdown, TcpListener, TcpStream};

use super::*;

/// With the source `road`, whose records have a whole number `n`, and the queue `all` of its events.
fn road(gateway: &Gateway) -> (Shell, Client) {
    let ann = gateway.cleared("ann", "SECRET");
    gateway.admin().vocabulary("counts", "data", record(json!({"n": "integer", "note": "string"}))).ok();
    ann.enter("data-sources/road", json!({"vocabulary": "counts"}));
    ann.subscribe("all", json!({})).ok();
    (Shell::of(gateway, &ann), ann)
}

fn places(summary: &Value) -> Vec<(u64, u64)> {
    let place = |refusal: &Value| (refusal["row"].as_u64().unwrap(), refusal["line"].as_u64().unwrap());
    summary["refused"].as_array().unwrap().iter().map(place).collect()
}

#[test]
fn good_rows_go_through_in_order_and_bad_ones_are_listed_by_row_and_line() {
    let gateway = Gateway::with(&["--max-batch-events", "7", "--max-request-bytes", "4000"]);
    let (shell, ann) = road(&gateway);
    let row = |n: u64| match n {
        2 => "2;\"two\r\nlines\"\r\n\r\n".to_owned(),
        5 | 6 => "many;x\r\n".to_owned(),
        30 => "30\r\n".to_owned(),
        40 => format!("40;{}\r\n", "x".repeat(4000)),
        n => format!("{n};x\r\n"),
    };
    shell.write("a.csv", format!("\u{feff}n;note\r\n{}", (1..=50).map(row).collect::<String>()));
    let summary = shell.run("publish road a.csv --batch-size 20 --json").json(7);
    assert_eq!((&summary["published"], places(&summary)), (&json!(46), vec![(5, 8), (6, 9), (30, 33), (40, 43)]));
    assert_eq!(ann.got("all", "/data/n"), (1..=50).filter(|n| ![5, 6, 30, 40].contains(n)).collect::<Value>());
    shell.run("publish road a.csv --max-refused 1").fails(1, "a.csv: stopped after row 6");
}

#[test]
fn nothing_is_published_of_a_table_whose_title_would_pass_for_its_header() {
    let gateway = Gateway::start();
    let (shell, ann) = road(&gateway);
    shell
        .pipe("Counts\nMonday\nday,note\nx,a\ny,b\n", "publish road -t csv --idempotency-key k")
        .fails(1, "below a title");
    assert!(ann.drain("all").is_empty());
}

#[test]
fn each_kind_of_json_batch_is_cut_into_its_records() {
    let gateway = Gateway::start();
    let (shell, ann) = road(&gateway);
    let records = [r#"{"n": 1}"#, r#"{"n": "x"}"#, "{n}", r#"{"n": 12345678901234567890123}"#];
    let features = records.map(|record| format!(r#"{{"type": "Feature", "properties": {record}}}"#)).join(",\n");
    for (name, text) in [
        ("a.ndjson", records.join("\n")),
        ("a.json", format!("[{}]", records.join(",\n"))),
        ("a.geojson", format!(r#"{{"features": [{features}], "type": "FeatureCollection"}}"#)),
    ] {
        shell.write(name, text);
        assert_eq!(places(&shell.run(&format!("publish road {name} --json")).json(7)), [(2, 2), (3, 3)], "{name}");
        assert_eq!(ann.got("all", "/data/n").to_string(), "[1,12345678901234567890123]", "{name}");
    }
}

#[test]
fn a_snapshot_or_an_atomic_file_is_never_split() {
    let gateway = Gateway::with(&["--max-batch-events", "2"]);
    let (shell, ann) = road(&gateway);
    ann.enter("data-sources/stock", json!({"key": "n"}));
    shell.pipe("n\n1\n2\n3", "publish stock -t csv").ok();
    shell.pipe("n\n1\n2\n4", "publish stock -t csv --snapshot").fails(1, "--max-batch-events");
    let run = shell.pipe("n\n1\n2", "publish stock -t csv --snapshot");
    assert_eq!(run.ok(), "0 events published, 2 unchanged, 1 removed\n");
    ann.drain("all");
    shell.pipe("n\n1\nx", "publish road -t csv --atomic").fails(1, "row 2");
    assert!(ann.drain("all").is_empty());
}

#[test]
fn parameters_and_payloads_reach_the_gateway_and_a_wrong_one_refuses_no_row() {
    let gateway = Gateway::start();
    let (shell, ann) = road(&gateway);
    shell.write("photo.bin", [0, 255, 13, 10]);
    let flags = "--topic a/b --time 2020-01-01T01:00:00+01:00 --classification SECRET --payload photo.bin";
    let summary = shell.run(&format!(r#"publish road -d '{{"n": 1}}' {flags} --json"#)).json(0);
    let got = ann.next("all");
    assert_eq!(
        json!([got["topic"], got["time"], got["classification"]]),
        json!(["a/b", "2020-01-01T00:00:00Z", "SECRET"])
    );
    assert_eq!((&got["eventid"], &got["payloadsize"]), (&summary["event"], &json!(4)));

    shell.pipe("n\n1\n2", "publish road -t csv --priority 12").fails(1, "standard input: `priority`");
    shell.run("publish road photo.bin").fails(2, "--type");
}

#[test]
fn a_row_from_a_pipe_is_published_while_the_pipe_is_open() {
    let gateway = Gateway::start();
    let (shell, ann) = road(&gateway);
    let mut publishing = shell.start("publish road -t ndjson");
    publishing.feed("{\"n\": 1}\n");
    assert_eq!(ann.next("all")["data"]["n"], 1);
    publishing.feed("{\"n\": 2}\n");
    assert_eq!(publishing.finish().ok(), "2 events published\n");
}

#[test]
fn a_quota_is_waited_out_and_a_second_run_with_the_same_key_publishes_nothing() {
    let gateway = Gateway::with(&["--quota-events-per-second", "2"]);
    let (shell, ann) = road(&gateway);
    shell.write("a.csv", "n\n1\n2\n3\n4\n");
    for _ in 0..2 {
        shell.run("publish road a.csv --batch-size 2 --idempotency-key monday").ok();
    }
    assert_eq!(ann.got("all", "/data/n"), json!([1, 2, 3, 4]));
}

#[test]
fn a_batch_whose_answer_is_lost_is_sent_again_and_published_once() {
    let gateway = Gateway::start();
    let (shell, ann) = road(&gateway);
    let relay = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = relay.local_addr().unwrap();
    let target = gateway.url.replace("http://", "");
    std::thread::spawn(move || {
        let mut has_lost_one = false;
        for mut near in relay.incoming().map(Result::unwrap) {
            let mut far = TcpStream::connect(&target).unwrap();
            let mut requests = near.try_clone().unwrap();
            let mut onward = far.try_clone().unwrap();
            std::thread::spawn(move || (std::io::copy(&mut requests, &mut onward), onward.shutdown(Shutdown::Both)));
            let mut answer = [0; 4096];
            while let Ok(length @ 1..) = far.read(&mut answer) {
                if answer.starts_with(b"HTTP/1.1 202") && !std::mem::replace(&mut has_lost_one, true) {
                    break;
                }
                near.write_all(&answer[..length]).unwrap();
            }
            let _ = near.shutdown(Shutdown::Both);
        }
    });
    let run = shell.pipe("n\n1\n2", &format!("publish road -t csv --url http://{address}"));
    assert!(run.ok() == "2 events published\n" && run.err.contains("trying again"), "{}", run.err);
    assert_eq!(ann.got("all", "/data/n"), json!([1, 2]));
}
