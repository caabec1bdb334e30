//! Input that would abort, hang or swell the libraries underneath.

use crate::harness::*;

fn nested(open: &str, core: &str, close: &str, depth: usize) -> String {
    format!("{}{core}{}", open.repeat(depth), close.repeat(depth))
}

/// Each construct that can hold itself, as the content of a WHERE clause.
fn nestings(depth: usize) -> Vec<String> {
    let patterns =
        ["{ ", "?s ?p ?o OPTIONAL { ", "?s ?p ?o MINUS { ", "{} UNION { ", "GRAPH ?g { ", "FILTER NOT EXISTS { "];
    let calls =
        ["(", "!(", "-(", "STR(", "SUBSTR(?o, ", "REGEX(?o, ", "IF(?o, 1, ", "COALESCE(", "?o IN (", "xsd:string("];
    let patterns = patterns.map(|open| nested(open, "?s ?p ?o", " }", depth));
    let calls = calls.map(|open| format!("?s ?p ?o FILTER({})", nested(open, "?o", ")", depth)));
    let others = [
        nested("{ SELECT * { ", "?s ?p ?o", " } }", depth / 2),
        format!("?s {} ?o", nested("(", ":p", ")*", depth)),
        format!("?s {} ?o", nested("^(", ":p", ")", depth)),
        format!("?s :p {}", nested("[ :p ", "?o", " ]", depth)),
        format!("?s :p {}", nested("( ", "?o", " )", depth)),
    ];
    [&patterns[..], &calls[..], &others[..]].concat()
}

#[test]
fn no_query_ends_the_process_or_makes_it_fail() {
    let gateway =
        Gateway::with(&["--max-nesting", "256", "--query-budget", "200000", "--subscription-budget", "50000"]);
    let user = gateway.user("user");
    gateway.admin().know("k", ":a :p :a .").ok();
    user.source("s");
    let chains = [
        vec!["{ ?s ?p ?o }"; 3000].join("UNION"),
        vec!["?s ?p ?o"; 3000].join("."),
        format!("?s ?p ?o FILTER(?o{})", "+1".repeat(20_000)),
        format!("?s ?p ?o FILTER(?o{})", "||?o".repeat(10_000)),
        format!("?s :p{} ?o", "/:p".repeat(10_000)),
        format!("?s :p{} ?o", "|:p".repeat(10_000)),
        format!("?s ?p ?o {}", "OPTIONAL{?s ?p ?o}".repeat(3000)),
        (0..20).map(|n| format!("VALUES ?v{n} {{ 1 2 3 4 5 6 7 8 9 }}")).collect(),
    ];
    for clause in [nestings(60), nestings(254), nestings(2000), chains.into()].concat() {
        // A syntax error at the core makes the parser try every other reading on its way out.
        for clause in [clause.replacen("?o)", "?o?)", 1).replacen("?o }", "?o ? }", 1), clause] {
            let query = format!("SELECT (COUNT(*) AS ?n) {{ {clause} }}");
            for reply in [user.query(&query), user.subscribe("a", json!({"sparql": prefixed(&query)}))] {
                assert!(reply.status < 500, "{}: {}", &clause[..60], reply.text);
            }
        }
        user.state("s", ":b :p :b .");
    }
}

#[test]
fn a_document_that_would_recurse_or_swell_is_refused() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.source("s");
    let laughs: String =
        (1..12).map(|n| format!("<!ENTITY e{n} \"{}\">", format!("&e{};", n - 1).repeat(10))).collect();
    let chained: Vec<_> = (0..5000).map(|n| format!("\"t{n}\": \"t{}:x\"", n + 1)).collect();
    let long = "x".repeat(1 << 20);
    for (media_type, body, status, words) in [
        (TURTLE, format!("<urn:a> <urn:p> {} .", nested("[ <urn:p> ", "1", " ]", 5000)), 413, "--max-nesting"),
        (TURTLE, format!("@prefix : <urn:{long}> . {}", ":a :b :c . ".repeat(5000)), 413, "out of proportion"),
        ("application/ld+json", nested("{\"urn:p\": ", "1", "}", 5000), 413, "--max-nesting"),
        (
            "application/ld+json",
            format!("{{\"@context\": {{{}}}, \"t0\": 1}}", chained.join(",")),
            413,
            "--max-nesting",
        ),
        ("application/rdf+xml", nested("<a>", "", "</a>", 5000), 413, "--max-nesting"),
        ("application/rdf+xml", format!("<!DOCTYPE a [<!ENTITY e0 \"ha\">{laughs}]><a>&e11;</a>"), 413, "entities"),
        ("application/rdf+xml", "<!DOCTYPE a [<!ENTITY e SYSTEM \"a.txt\">]><a>&e;</a>".into(), 422, "external"),
    ] {
        user.publish("s", media_type, body.clone()).refused(status, words);
        gateway.admin().send("PUT", "/v1/admin/knowledge/k", media_type, body).refused(status, words);
    }
}

#[test]
fn no_filter_ends_the_process_or_makes_it_fail() {
    let gateway = Gateway::with(&["--max-nesting", "256", "--subscription-budget", "50000"]);
    let user = gateway.user("user");
    user.source("s");
    let wrappers = [
        ("(", ")"),
        ("NOT ", ""),
        ("NOT (", ")"),
        ("- ", ""),
        ("abs(", ")"),
        ("a IN (", ")"),
        ("CASE WHEN ", " THEN 1 END = 1"),
        ("CASE ", " WHEN 1 THEN 1 WHEN 2 THEN 2 END"),
        ("EXTRACT(DAY FROM ", ")"),
        ("INTERVAL '1' ", ""),
        ("a BETWEEN (", ") AND 1"),
        ("a = NOT ", ""),
    ];
    let nestings = [30, 250, 3000].into_iter().flat_map(|depth| {
        wrappers
            .into_iter()
            .flat_map(move |(open, close)| ["a", "a = 1", "a ="].map(|core| nested(open, core, close, depth)))
    });
    let chains = [
        ("a", "+1"),
        ("a=1", " OR a=2"),
        ("a=1", " AND a>0"),
        ("a", ".a"),
        ("a", "||a"),
        ("a", " IS NULL"),
        ("a=1", " IS TRUE"),
        ("a", "*1e300"),
        ("a LIKE '", "%a"),
    ];
    let chains = chains.into_iter().flat_map(|(first, link)| {
        [200, 60_000 / link.len()]
            .map(|count| format!("{first}{}{}", link.repeat(count), if first.ends_with('\'') { "b'" } else { "" }))
    });
    let product: Vec<_> = (0..12).map(|n| format!("f{n}.v")).collect();
    let many: Value = (0..12)
        .map(|n| (format!("f{n}"), json!(vec![json!({"v": 1}); 10])))
        .chain([("a".to_owned(), "a".repeat(5000).into())])
        .collect();
    for text in nestings.chain(chains).chain([product.join("+") + " < 0"]) {
        let entry = json!({"filter": text, "constraint": text, "select": [format!("{text} AS x")]});
        for reply in [
            user.subscribe("a", entry),
            user.subscribe("b", json!({"filter": format!("for $a in doc('a') where {text} return $a")})),
        ] {
            assert!(reply.status < 500, "{}: {}", &text[..20], reply.text);
        }
        user.report("s", json!([{"a": 1}, many]));
    }
    assert!(user.dead_letters("a").iter().all(|letter| letter["reason"].as_str().unwrap().contains("budget")));
}

#[test]
fn a_record_or_a_schema_that_would_recurse_or_swell_is_refused() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    let admin = gateway.admin();
    user.source("s");
    let attributes: String = (0..2000).map(|n| format!(" a{n}=''")).collect();
    for (media_type, body, status, words) in [
        (JSON, nested("{\"a\": ", "1", "}", 5000), 413, "--max-nesting"),
        (JSON, r#"{"a": 1e999999999}"#.into(), 422, "`a`"),
        (JSON, r#"{"a": {"\u0024serde_json::private::RawValue": "1"}}"#.into(), 422, "no key may"),
        (JSON, format!("{{\"a\": [{}0]}}", "0,".repeat(100_000)), 413, "--max-event-triples"),
        ("application/x-ndjson", nested("[", "", "]", 5000), 413, "--max-nesting"),
        (XML, nested("<a>", "", "</a>", 5000), 413, "--max-nesting"),
        (XML, format!("<!DOCTYPE a [<!ENTITY e '{}'>]><a>&e;</a>", nested("<a>", "", "</a>", 5000)), 422, "markup"),
        (XML, format!("<a{attributes}/>"), 413, "attributes"),
        (CSV, format!("{}\n{}", "n".repeat(100_000), "1\n".repeat(5000)), 413, "out of proportion"),
    ] {
        user.publish("s", media_type, body).refused(status, words);
    }
    user.put("/v1/consumers/c", json!({"location": nested("GEOMETRYCOLLECTION(", "", ")", 5000)}))
        .refused(422, "collections");

    let chain: Value =
        (0..5000).map(|n| (format!("d{n}"), json!({"$ref": format!("#/$defs/d{}", (n + 1) % 5000)}))).collect();
    let circle = "<xs:complexType name='A'><xs:complexContent><xs:extension base='A'/></xs:complexContent></xs:complexType><xs:element name='a' type='A'/>";
    for schema in [
        json!({"$ref": "#"}),
        json!({"allOf": [{"$ref": "#"}]}),
        json!({"$ref": "#/$defs/d0", "$defs": chain}),
        xsd("", circle),
    ] {
        let reply = admin.vocabulary("v", "data", schema);
        assert!(reply.status < 500, "{}", reply.text);
        assert!(
            user.put("/v1/data-sources/s", json!({"vocabulary": "v"})).status < 500
                && user.publish("s", JSON, "{}").status < 500
        );
    }
}
