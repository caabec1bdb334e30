//! Files as people and their programs save them, and connections that go quiet.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;

use crate::client::Shell;
use crate::harness::*;

const JSON_LD: &str = "application/ld+json";

fn fuel() -> (Gateway, Client) {
    let gateway = Gateway::start();
    let fields =
        json!({"Town": "string", "Price": "number", "Open": "boolean", "Day": {"type": "string", "format": "date"}});
    gateway.admin().vocabulary("fuel", "data", record(fields)).ok();
    let user = gateway.user("user");
    user.enter("data-sources/s", json!({"vocabulary": "fuel"}));
    user.subscribe("c", json!({})).ok();
    (gateway, user)
}

#[test]
fn a_table_gives_the_same_records_however_it_was_saved() {
    let (gateway, user) = fuel();
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let files: [&[u8]; 9] = [
        "Town,Price,Open,Day\nTromsø,1019.5,true,2024-03-25\n".as_bytes(),
        "Town;Price;Open;Day\r\n Tromsø ;1.019,5;Yes;25.03.2024\r\n;;;\r\n".as_bytes(),
        "Town|Price|Open|Day\nTromsø|1019.5|true|25-Mar-24\n".as_bytes(),
        &utf16("\u{feff}TOWN\tprice\topen\tday\r\nTromsø\t1 019,5\tTRUE\t25 Mar 2024\r\n"),
        "Fuel prices,,,\n,,,\n town , PRICE ,Open,Day\nTromsø,\"1,019.5\",Y,3/25/2024\n".as_bytes(),
        "Fuel prices, March\r\nIn øre\r\n\r\nTown;Price;Open;Day\r\nTromsø;1019,5;1;2024/03/25\r\n".as_bytes(),
        "Fuel prices\nTown,Price,Open,Day\nTromsø,1019.5,t,2024-03-25 00:00:00\n".as_bytes(),
        "sep=;\nTown;Price;Open;Day\nTromsø;1019.5;on;25/3/2024".as_bytes(),
        "\n\nTown;Price;Open;Day\rTromsø;1019.5;true;March 25, 2024\r".as_bytes(),
    ];
    let expected = json!({"Town": "Tromsø", "Price": 1019.5, "Open": true, "Day": "2024-03-25"});
    let shell = Shell::of(&gateway, &user);
    for file in files {
        user.publish("s", "Text/CSV ; header=present", file).is(202);
        shell.write("fuel.csv", file);
        let run = shell.run("publish s fuel.csv");
        assert_eq!(
            user.got("c", "/data"),
            json!([expected, expected]),
            "{}: {}",
            String::from_utf8_lossy(file),
            run.err
        );
    }
}

#[test]
fn a_first_column_without_a_name_is_the_index_and_a_binary_file_is_refused_as_what_it_is() {
    let (_gateway, user) = untyped(json!({}));
    user.publish("s", CSV, ",item\n0,tea\n").is(202);
    user.publish("s", CSV, "\"\",\"index\"\n\"1\",\"a\"\n").is(202);
    assert_eq!(user.got("c", "/data"), json!([{"index": "0", "item": "tea"}, {"_index": "1", "index": "a"}]));
    user.publish("s", CSV, ",Sales\n\nitem,n\ntea,1\n").is(202);
    assert_eq!(user.got("c", "/data"), json!([{"item": "tea", "n": "1"}]));
    user.publish("s", CSV, "item,\ntea,0\n").refused(422, "column 2 has a value, and no name");
    user.publish("s", "text/tab-separated-values", "item;n\ntea;2\n").refused(422, "can be cut at `;`");
    for (file, words) in [
        (&b"PK\x03\x04\x14\x00\xff"[..], "Excel workbook"),
        (b"%PDF-1.7\n1,2\n", "a PDF document"),
        (b"{\n  \"a\": 1\n}", "not a table, but JSON"),
        (b"<!DOCTYPE html>\n<p>Down", "not a table, but HTML"),
        (b"PAR1\x15\x04", "a Parquet file"),
        (b"\x01\x02\x00\x00\x00,\x03\n", "binary"),
    ] {
        user.publish("s", CSV, file).refused(400, words);
    }
}

#[test]
fn what_can_be_read_in_two_ways_is_refused_with_both() {
    let (_gateway, user) = fuel();
    let publish = |text: &[u8]| user.publish("s", CSV, text);
    publish(b"Town;Price\nA;7\nB;1,234\n").refused(422, "row 2 (line 3): `Price`: `1,234` may be 1234 or 1.234");
    publish(b"Town;Price\nA;1.234\n").refused(422, "may be 1.234 or 1234");
    publish(b"Town:Price\nA:1\n").refused(422, "none of the vocabulary's fields");
    publish(b"Title\n\nTown,Day\nA,5/3/2024\n")
        .refused(422, "(line 4): `Day`: `5/3/2024` may be 2024-03-05 or 2024-05-03");
    publish(b"Town\nBergen, Norway\nVisby, Sweden\n").refused(422, "below a title");
    publish(b"Price\n19,5\n\n20,5\n").refused(422, "2 cells");
    publish(b"Town\n\xCC\xEE\xF1\xEA\xE2\xE0\n").refused(400, "charset=");
    publish(b"Town,price,Price\nA,1,2\n").refused(422, "`price`: it and another column are both the field `Price`");
    publish(b"Town;Price\nA;1,5\nB;2\nTotal:;3,5\n").refused(422, "row 3 (line 4): it is the total");
    publish(b"Town;Price\nA;1.234\nB;0,5\nTotal;2\n").is(202);
    assert_eq!(user.got("c", "/data/Price"), json!([1234, 0.5, 2]));
}

/// A source `s` without a vocabulary, and a subscription `c`.
fn untyped(subscription: Value) -> (Gateway, Client) {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.source("s");
    user.subscribe("c", subscription).ok();
    (gateway, user)
}

#[test]
fn a_filter_reads_a_table_without_a_vocabulary_however_it_was_saved() {
    let (_gateway, user) =
        untyped(json!({"filter": "price = -1019.5 AND open AND day = DATE '2024-03-05' AND item = 'tea'"}));
    for rows in [
        "tea;-1.019,5;Yes;05.03.2024",
        " tea ;(1 019,50);TRUE;5 Mar 2024",
        "tea;1019,5-;on;5/3/2024\nsalt;7;no;25/3/2024",
        "tea;-$1,019.50;y;3/5/2024\nsalt;$7;n;3/25/2024",
        "tea;-1019,5;1;Tue, 05 Mar 2024 02:00:00 +0200\nsalt;1,2,3;0;soon",
    ] {
        user.publish("s", CSV, format!("item;price;open;day\n{rows}")).is(202);
        assert_eq!(user.got("c", "/data/item"), json!(["tea"]), "{rows}");
    }
}

#[test]
fn without_a_vocabulary_numbers_and_dates_are_respelt_and_other_text_is_not() {
    let (_gateway, user) = untyped(json!({}));
    user.publish("s", CSV, "price;day\n1.019,5;25/3/2024\n").is(202);
    assert_eq!(user.got("c", "/data"), json!([{"price": "1019.5", "day": "2024-03-25"}]));
    let cells = [
        "007",
        "1.10",
        "1.2.10",
        "10.100.200.255",
        "555 123 456",
        "555.123.456",
        "1,2",
        "101,102,103",
        "3/4",
        " x ",
        "2024-03-05 14:30",
    ];
    for cell in cells {
        user.publish("s", CSV, format!("n,text\n1,\"{cell}\"\n")).is(202);
    }
    assert_eq!(user.got("c", "/data/text"), json!(cells));

    user.publish("s", CSV, "n;price\n1;1,234\n").refused(422, "`price`: `1,234` may be 1234 or 1.234");
    user.publish("s", CSV, "n,day\n1,5/3/2024\n").refused(422, "`csv.date_order`");
    user.publish("s", CSV, "n,day\n1,25/3/24\n").refused(422, "which part is its year");
    user.publish("s", CSV, "n,at\n1,2024-03-05 14:30 IST\n").refused(422, "`IST`");
    user.publish("s", CSV, "item,weight\n,kg\ntea,1\nsalt,2\n")
        .refused(422, "row 1 (line 2): it holds the columns' units");
}

#[test]
fn an_odd_cell_does_not_keep_the_others_from_being_read() {
    let (_gateway, user) = untyped(json!({}));
    let publish = |cells: &str| user.publish("s", CSV, format!("n;v\n1;{}\n", cells.replace(' ', "\n1;")));
    let first = |cells: &str| {
        let is_warned = publish(cells).is(202)["warnings"].to_string().contains("`v`: a cell with two readings");
        (user.got("c", "/data/v")[0].take(), is_warned)
    };
    assert_eq!(first("1.234 19,5 2,5 <0,5"), (json!("1234"), false));
    assert_eq!(first("5/3/2024 25/3/2024 open open"), (json!("2024-03-05"), false));
    assert_eq!(first("1,234 10-20"), (json!("1,234"), true));
    assert_eq!(first("1.234 19,5 1,2,3"), (json!("1.234"), true));
    assert_eq!(first("5/3/2024 open open"), (json!("5/3/2024"), true));
    assert_eq!(first("10.11.12"), (json!("10.11.12"), true));
    publish("1,234 7 10-20").refused(422, "may be 1234 or 1.234");
    publish("25.03.23").refused(422, "which part is its year");

    user.enter("data-sources/s", json!({"csv": {"decimal": ",", "date_order": "day-first"}}));
    for (cells, read) in [
        ("1.234 19,5 2,5 <0,5", "1234"),
        ("1.234 1,2,3", "1234"),
        ("1.234.567", "1234567"),
        ("1,234 10-20", "1.234"),
        ("5/3/2024 open open", "2024-03-05"),
        ("25.03.23 open open", "2023-03-25"),
    ] {
        assert_eq!(first(cells), (json!(read), false), "{cells}");
    }
}

#[test]
fn a_cell_equals_the_text_that_it_was_written_as() {
    let (_gateway, user) = untyped(json!({"filter": "p = '19,5' OR p IN ('$1,019.50', '1.234.567', '7')"}));
    user.publish("s", CSV, "n;p\n1;19,5\n2;$1,019.50\n3;1.234.567\n4;007\n5;19,50\n6;€1,019.50\n").is(202);
    assert_eq!(user.got("c", "/data/n"), json!(["1", "2", "3"]));
    let warnings = user.subscribe("d", json!({"filter": "p = '1,500'"})).ok()["warnings"].take();
    assert!(warnings.to_string().contains("has two readings"), "{warnings}");
}

#[test]
fn a_key_stays_as_it_is_written_whatever_the_other_rows_are() {
    let (_gateway, user) = untyped(json!({}));
    user.enter("data-sources/s", json!({"key": "id", "replaces": "old"}));
    for key in ["1,5", "25/3/2024", "5/3/2024"] {
        user.publish("s", CSV, format!("id;old\n{key};\n")).is(202);
        assert_eq!(user.got("c", "/subject"), json!([key]));
    }
    user.publish("s", CSV, "id;old\nx;25/3/2024\n").is(202);
    assert_eq!(user.got("c", "/change"), json!(["changed"]));
}

#[test]
fn a_keyed_row_that_repeats_is_read_again_if_its_column_reads_otherwise() {
    let (_gateway, user) = untyped(json!({}));
    user.enter("data-sources/s", json!({"key": "id"}));
    for (other, dates) in [("25/3/2024", ["2024-03-05", "2024-03-25"]), ("3/26/2024", ["2024-05-03", "2024-03-26"])] {
        user.publish("s", CSV, format!("id,d\na,5/3/2024\nb,{other}\n")).is(202);
        assert_eq!(user.got("c", "/data/d"), json!(dates));
    }
}

#[test]
fn text_with_two_readings_is_in_no_order_with_what_it_looks_like() {
    let (_gateway, user) = untyped(json!({"filter": "d > '2024-01-01' OR p > '1'"}));
    let dates = ["25.03.23", "5/3/2020", "20240325", "2024-03-25 10:00 IST", "25.03.2024"];
    user.report("s", json!(dates.map(|date| json!({"d": date, "p": "1,500"}))));
    assert_eq!(user.got("c", "/data/d"), json!(["25.03.2024"]));
    for (filter, cure) in [
        ("d > '1/3/2024'", "year-month-day"),
        ("d BETWEEN '2024-01-01' AND '25.03.24'", "year-month-day"),
        ("'1,500' < p", "decimal point"),
    ] {
        user.subscribe("d", json!({"filter": filter})).refused(422, cure);
    }
}

#[test]
fn a_time_matches_as_any_program_prints_it() {
    let (_gateway, user) = untyped(json!({"filter": "at = '2030-01-01T03:30:00Z'"}));
    let times = [
        "2030-01-01 03:30:00 Etc/UTC",
        "20300101T0330Z",
        "20300101 03:30:00",
        "01JAN2030:03:30:00",
        "2030:01:01 03:30:00",
    ];
    user.report("s", json!(times.map(|time| json!({"at": time}))));
    assert_eq!(user.got("c", "/data/at"), json!(times));
}

#[test]
fn a_bar_is_a_delimiter_beside_a_comma_only_if_the_rows_have_it() {
    let (gateway, user) = untyped(json!({}));
    user.publish("s", CSV, "item|weight, kg\ntea|2,5\n").refused(422, "at `|` into `item`, `weight, kg`");
    user.publish("s", CSV, "a|b,c\n1,2\n").is(202);
    user.publish("s", CSV, "a|b,c\n1|2\n").is(202);
    assert_eq!(user.got("c", "/data"), json!([{"a|b": "1", "c": "2"}, {"a": "1", "b,c": "2"}]));
    Shell::of(&gateway, &user).pipe("a|b,c\nx|y,1\nz,2\n", "publish s -t csv --batch-size 1").ok();
    assert_eq!(user.got("c", "/data/c"), json!(["1", "2"]));
}

#[test]
fn json_is_utf8_whatever_the_charset_of_its_source() {
    let (gateway, user) = untyped(json!({}));
    user.enter("data-sources/s", json!({"charset": "windows-1252"}));
    let shell = Shell::of(&gateway, &user);
    let record = json!({"town": "Tromsø"});
    let feature = json!({"type": "Feature", "properties": record, "geometry": null});
    user.publish("s", "application/json", record.to_string()).is(202);
    user.publish("s", "application/x-ndjson", record.to_string()).is(202);
    user.publish("s", "application/geo+json", feature.to_string()).is(202);
    shell.write("a.json", record.to_string().as_bytes());
    shell.run("publish s a.json").ok();
    shell.run("explain --source s -f a.json --filter 'length(town) = 6'").ok();

    let legacy = &b"{\"town\": \"Troms\xF8\"}"[..];
    user.publish("s", "application/json", legacy).refused(400, "unless it is JSON");
    user.publish("s", "application/json; charset=windows-1252", legacy).is(202);
    assert_eq!(user.got("c", "/data/town"), json!(vec!["Tromsø"; 5]));
}

#[test]
fn a_table_with_two_readings_is_refused_unless_it_or_its_rows_say_which() {
    let (gateway, user) = untyped(json!({}));
    let shell = Shell::of(&gateway, &user);
    let table = "item;weight, kg\ntea;2,5\n";
    let both = "at `;` into `item`, `weight, kg`, or at `,` into `item;weight`, `kg`";
    user.publish("s", CSV, table).refused(422, both);
    user.publish("s", CSV, format!("Stock, March\n\n{table}")).refused(422, "`Stock`, `March`, or at `;` into `item`");
    shell.pipe(table, "publish s -t csv").fails(1, both);
    for table in
        [format!("sep=;\r\n{table}"), format!("{table}salt;3\n"), table.replace("weight, kg", "\"weight, kg\"")]
    {
        user.publish("s", CSV, table.clone()).is(202);
        shell.pipe(&table, "publish s -t csv --batch-size 1").ok();
        let sent = user.drain("c").into_iter().map(|mut it| it["data"].take()).filter(|it| it["item"] != "salt");
        assert_eq!(Vec::from_iter(sent), vec![json!({"item": "tea", "weight, kg": "2.5"}); 2], "{table}");
    }
    user.publish("s", CSV, "sep=,\na;b;c,d\n1;2;3,4\n").is(202);
    user.publish("s", "text/tab-separated-values", "a,b,c\td\n1,2,3\t4\n").is(202);
    assert_eq!(user.got("c", "/data/d"), json!(["4", "4"]));
}

#[test]
fn an_encoding_is_named_and_never_guessed() {
    let (gateway, user) = untyped(json!({}));
    let shell = Shell::of(&gateway, &user);
    let table = &b"town;n\nOslo;1\nPlze\xF2;2\n"[..];
    shell.write("towns.csv", table);
    user.publish("s", CSV, table).refused(400, "line 3, column 5: the text is not UTF-8");
    shell.run("publish s towns.csv").fails(1, "line 3, column 5: the text is not UTF-8");
    shell.run("propose towns.csv").fails(1, "--charset");
    user.publish("s", CSV, &b"a\0,\0b\0\n\0"[..]).refused(400, "`charset`");
    user.publish("s", "text/csv; charset=utf-16", &b"\0a\0,\0b\0\n"[..]).refused(400, "not UTF-16LE");

    user.publish("s", "text/csv; charset=windows-1250", table).is(202);
    shell.run("publish s towns.csv --charset windows-1250").ok();
    assert_eq!(user.got("c", "/data/town"), json!(["Oslo", "Plzeň", "Oslo", "Plzeň"]));
    shell.run("propose towns.csv --charset windows-1250").ok();
    shell.run("explain -f towns.csv --charset cp1250 --filter 'length(town) = 5'").ok();
}

#[test]
fn a_source_says_once_how_all_its_files_are_written() {
    let (gateway, user) = untyped(json!({}));
    let settings =
        json!({"charset": "windows-1250", "csv": {"delimiter": ";", "decimal": ",", "date_order": "day-first"}});
    user.enter("data-sources/s", settings.clone());
    assert_eq!(user.get("/v1/data-sources/s").ok()["csv"], settings["csv"]);
    let shell = Shell::of(&gateway, &user);
    let table = &b"town;weight, kg, net;day\nPlze\xF2;1,234;5/3/24\n"[..];
    let record = json!({"town": "Plzeň", "weight, kg, net": "1.234", "day": "2024-03-05"});
    shell.write("a.csv", table);
    user.publish("s", CSV, table).is(202);
    shell.run("publish s a.csv").ok();
    shell.run("publish s a.csv --atomic").ok();
    shell.run(&format!("publish s -d '{record}'")).ok();
    user.publish("s", "application/json; charset=utf-8", record.to_string()).is(202);
    assert_eq!(user.got("c", "/data"), json!(vec![record; 5]));
    shell.run("explain --source s -f a.csv --filter 'length(town) = 5 AND EXTRACT(MONTH FROM day) = 3'").ok();

    user.publish("s", TURTLE, &b"<urn:a> <urn:b> 'Plze\xF2' ."[..]).is(202);
    assert_eq!(user.got("c", "/data"), json!(["<urn:a> <urn:b> 'Plzeň' ."]));
    user.publish("s", CSV, "n;day\n1;5/3/2024\n2;3/25/2024\n").refused(422, "speak for both");
    user.enter("data-sources/k", json!({"key": "id", "csv": {"delimiter": ":"}}));
    user.publish("k", CSV, "id:n\na:1\n").is(202);
    assert_eq!(user.publish("k?snapshot=true", CSV, "id:n\n").is(202)["removed"], 1);
    for (wrong, words) in [
        (json!({"charset": "klingon"}), "`charset`"),
        (json!({"csv": {"delimiter": "ab"}}), "one sign"),
        (json!({"csv": {"date_order": "iso"}}), "day-first"),
    ] {
        user.put("/v1/data-sources/s", wrong).refused(422, words);
    }
}

#[test]
fn the_answer_warns_of_columns_that_filters_will_not_read_as_they_look() {
    let (gateway, user) = untyped(json!({}));
    let answer = user.publish("s", CSV, "item,weight\ntea,12 kg\n").is(202);
    assert!(answer["warnings"][0].as_str().unwrap().starts_with("`weight`: its cells have a unit"), "{answer}");
    assert_eq!(user.got("c", "/data/weight"), json!(["12 kg"]));
    let answer = user.publish("s", CSV, "stock,due date\n45376,45376\n").is(202);
    assert!(answer["warnings"].to_string().starts_with("[\"`due date`: its cells look like"), "{answer}");

    gateway.admin().vocabulary("v", "data", record(json!({"at": "string"}))).ok();
    user.enter("data-sources/s", json!({"vocabulary": "v"}));
    let answer = user.publish("s", CSV, "at\n5/3/2024 09:05\n").is(202);
    assert!(answer["warnings"][0].as_str().unwrap().starts_with("`at`: it is a string"), "{answer}");
}

#[test]
fn a_manifest_in_another_encoding_needs_its_charset() {
    let (gateway, user) = untyped(json!({}));
    let shell = Shell::of(&gateway, &user);
    shell.write("a.yaml", b"kind: consumer\nid: d\nspec: {name: Plze\xF2}\n");
    shell.run("apply a.yaml").fails(1, "--charset");
    shell.run("apply a.yaml --charset windows-1250").ok();
    assert_eq!(user.get("/v1/consumers/d").ok()["name"], "Plzeň");
}

#[test]
fn a_vocabulary_is_proposed_with_the_types_that_a_table_spells_in_its_own_way() {
    let gateway = Gateway::start();
    let table =
        "Price;Open;Day;Phone;Zip\n1.019,5;TRUE;25.03.2024;555 123 456;0150\n7;FALSE;1.4.2024;555 123 457;0151\n";
    let proposed = gateway.admin().send("POST", "/v1/admin/vocabulary-proposals", CSV, table).ok();
    let day = json!({"type": "string", "format": "date"});
    let expected =
        record(json!({"Price": "number", "Open": "boolean", "Day": day, "Phone": "string", "Zip": "string"}));
    assert_eq!(proposed["schema"]["properties"], expected["properties"]);
}

#[test]
fn an_uploaded_context_serves_the_documents_that_name_it() {
    let gateway = Gateway::start();
    let admin = gateway.admin();
    let user = gateway.user("user");
    let put = |id: &str, document: Value| {
        admin.send("PUT", &format!("/v1/admin/knowledge/{id}"), JSON_LD, document.to_string())
    };
    user.source("s");
    user.subscribe("all", json!({})).ok();
    user.watch("c", "ASK { ?t a :Vehicle ; :tows :t2 }");
    let event = |context: Value| json!({"@context": context, "type": "Truck", "pulls": "ex:t2"}).to_string();
    user.publish("s", JSON_LD, event(json!("https://example.org"))).refused(422, "uploaded");

    let terms = json!({"@vocab": "http://example.org/", "type": "@type", "ex": "http://example.org/", "unused": "ex:unused",
        "pulls": {"@id": "ex:tows", "@type": "@id"}, "below": {"@id": "http://www.w3.org/2000/01/rdf-schema#subClassOf", "@type": "@vocab"}});
    assert_eq!(put("terms", json!({"@context": terms})).is(201)["triples"], 0);
    put("trucks", json!({"@context": "https://example.org/", "@id": "ex:Truck", "below": "Vehicle"})).is(201);
    let names = [
        json!("https://example.org"),
        json!(["https://cdn.example/terms.jsonld", {"x": "ex:x"}]),
        json!({"@import": "http://example.org/"}),
    ];
    let ids = names.map(|context| user.publish("s", JSON_LD, event(context)).is(202)["ids"][0].take());
    assert_eq!(user.got("c", "/eventid"), json!(ids));
    let written = user.next("all")["data"]["@context"].take();
    assert!(written["pulls"].is_object() && written.get("unused").is_none(), "{written}");

    admin.delete("/v1/admin/knowledge/terms").is(204);
    assert!(gateway.twin().admin().holds(":Truck rdfs:subClassOf :Vehicle"));
    assert_eq!(
        user.get(&format!("/v1/subscriptions/c/explain?event={}", ids[0].as_str().unwrap())).ok()["matched"],
        true
    );
}

#[test]
fn rdf_xml_may_leave_its_own_attributes_unqualified() {
    let (_gateway, user) = fuel();
    user.source("plain");
    user.watch(
        "old",
        "ASK { :t a :Truck ; :tows :u . :u :colour 'red' . :t :note ?note FILTER(CONTAINS(STR(?note), ' type=')) }",
    );
    let truck = "<rdf:Description xmlns:rdf='http://www.w3.org/1999/02/22-rdf-syntax-ns#' xmlns='http://example.org/' \
        about='http://example.org/t' type='http://example.org/Truck'><tows resource='http://example.org/u' colour='red'/>\
        <note parseType='Literal'><a type='b'/></note></rdf:Description>";
    user.publish("plain", "application/rdf+xml", truck).is(202);
    assert_eq!(user.drain("old").len(), 1);
}

#[test]
fn a_quiet_connection_is_closed_and_a_waiting_pull_is_not() {
    let gateway = Gateway::with(&["--idle-timeout", "PT1S"]);
    let starts = ["", "GET /healthz HTTP/1.1\r\nHost: a\r\n", "GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n"];
    let connections = starts.map(|start| {
        let mut connection = TcpStream::connect(gateway.url.trim_start_matches("http://")).unwrap();
        connection.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
        connection.write_all(start.as_bytes()).unwrap();
        connection
    });
    let user = gateway.user("user");
    user.enter("consumers/c", json!({}));
    assert!(user.pull("c", json!({"wait": "PT2S"})).is_empty());
    connections
        .into_iter()
        .for_each(|mut connection| _ = connection.read_to_end(&mut Vec::new()).expect("it is closed"));
}

#[test]
fn a_connection_that_leaves_its_answers_unread_is_closed() {
    let gateway = Gateway::with(&["--idle-timeout", "PT1S"]);
    let mut connection = TcpStream::connect(gateway.url.trim_start_matches("http://")).unwrap();
    connection.set_write_timeout(Some(std::time::Duration::from_secs(1))).unwrap();
    // There is always a next request, so only the writing can time out.
    let requests = "GET /openapi.json HTTP/1.1\r\nHost: a\r\n\r\n".repeat(10);
    let is_closed = |error: &std::io::Error| matches!(error.kind(), ErrorKind::ConnectionReset | ErrorKind::BrokenPipe);
    eventually("the gateway to hang up", || connection.write_all(requests.as_bytes()).err().filter(is_closed));
}

#[test]
fn a_heading_that_filters_read_only_in_another_letter_case_is_warned_of() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.source("s");
    user.subscribe("c", json!({"filter": "price > 10"})).ok();
    gateway.officer().subscribe("hidden", json!({"filter": "item = 'tea'", "label": secret()})).ok();
    let warnings = |table: &str| user.publish("s", CSV, table).is(202)["warnings"].take();
    let [warning] = &warnings("ITEM,PRICE\ntea,19\n").as_array().unwrap().clone()[..] else {
        panic!("not one warning")
    };
    assert!(warning.as_str().unwrap().contains("`PRICE` is not the field `price`"), "{warning}");
    assert_eq!(warnings("ITEM,price\ntea,19\n"), Value::Null);
    user.delete("/v1/subscriptions/c").is(204);
    assert_eq!(warnings("ITEM,PRICE\ntea,19\n"), Value::Null);
}
