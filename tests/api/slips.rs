//! What people mistype in filters and queries, and what they are told.

use crate::harness::*;

#[test]
fn a_filter_that_cannot_mean_what_it_says_is_warned_of_without_a_vocabulary() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    user.source("s");
    let warnings = |filter: &str| user.subscribe("c", json!({"filter": filter})).ok()["warnings"].to_string();
    for (filter, words) in [
        (r#"Make = "Ferrari""#, "write it in single quotes: 'Ferrari'"),
        (r#"Make IN ("Fiat", "Ferrari")"#, "'Fiat'"),
        (r#"Make LIKE "F%""#, "'F%'"),
        ("status = open", "'open'"),
        ("content-length > 5", "`content-length` is read as arithmetic"),
        ("km/h > 80", "`km/h` is read as arithmetic"),
        ("day > 2024-01-31", "a date stands in quotes"),
        ("'Make' = 'Ferrari'", "the same for every event"),
        ("Make LIKE 'F*'", "'F%'"),
        ("Make = '%err%'", "write LIKE"),
        ("Make = 'F%'", "write LIKE"),
        ("day BETWEEN '2024-02-01' AND '2024-01-01'", "earlier end first"),
        ("Price BETWEEN 9 AND 1", "lower end first"),
        ("Make = 'Fiat' AND Make = 'Ferrari'", "use OR or IN"),
    ] {
        assert!(warnings(filter).contains(words), "{filter}: {}", warnings(filter));
    }
    for filter in [
        r#""unit price" > 5"#,
        "price - discount > 5",
        "used > quota",
        "old_state <> new_state",
        "a = 1 AND a = 1.0",
        "share = '5%'",
        "a = 1 OR a = 2",
        "t > -5",
    ] {
        assert_eq!(warnings(&format!("Make = 'Fiat' AND ({filter})")), "[]", "{filter}");
    }
}

#[test]
fn fields_of_a_vocabulary_are_not_doubted() {
    let gateway = Gateway::start();
    gateway.admin().vocabulary("v", "data", record(json!({"a": "number", "b": "number"}))).ok();
    let user = gateway.user("user");
    user.enter("data-sources/s", json!({"vocabulary": "v"}));
    let entry = user.subscribe("c", json!({"vocabulary": "v", "filter": r#"a = 1 AND (a-b > 0 OR a = "b")"#})).ok();
    assert_eq!(entry["warnings"], json!([]));
}

#[test]
fn a_sparql_error_names_its_token_its_place_and_its_cure() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    for (query, place, words) in [
        ("ASK { ?c :speed ?s FILTR(?s > 80) }", 20, "`FILTR` is no keyword or function; did you mean FILTER?"),
        ("ASK { ?c ex:speed ?s }", 10, "the prefix `ex:` is not declared"),
        ("ASK { ?c :p ?s FILTER(?s > 1 AND ?s < 3) }", 30, "write `&&`"),
        ("ASK { ?c :p ?s FILTER(?s == 1) }", 26, "write `=`"),
        ("ASK { ?c :p ?s FILTER(?s > 1 }", 22, "this `(` is not closed"),
        ("ASK { ?c :p ?s ?c :q ?t }", 16, "`?c` is not expected here; a `.` or a `;` may be missing"),
        ("ASK { ?c :p ?s FILTER ?s > 1 }", 23, "needs brackets"),
        (r#"ASK { ?c :p ?s FILTER REGEX(?s, "\d") }"#, 33, "write each backslash twice"),
        ("SELECT * { ?c :p ?s };", 22, "`;` cannot stand outside brackets"),
        ("SELECT ?c, ?s { ?c :p ?s }", 10, "`,` cannot stand outside brackets"),
        ("SELECT * { ?c :p ?s } ORDER BY ?s DESC", 35, "DESC(?x)"),
        ("SELECT * { ?c :p ?s } LIMIT -1", 29, "a whole number"),
        ("ASK { ?c :p <http://a b> }", 13, "has a space"),
        ("ASK { ?c :p ?s OPTIONAL ?c :q ?t }", 25, "needs braces"),
        ("ASK { ?c :p }", 13, "a triple needs"),
        ("ASK { ?c a http://example.org/Car }", 12, "needs angle brackets"),
        ("SELECT * { ?c :p ?s } LIMIT 1 ORDER BY ?s", 31, "the order is"),
    ] {
        let reply = user.query(query);
        reply.refused(400, &format!("line 2, column {place}"));
        reply.refused(400, words);
    }
}

#[test]
fn no_syntax_error_is_in_the_words_of_a_parser() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    for (field, text, words) in [
        ("filter", "a && b", "column 3: filters have no such operator; conditions are joined with AND"),
        ("filter", "a IS EMPTY", "IS is followed by NULL"),
        ("filter", "a = 'x", "column 5: the quote that starts here is not closed"),
        ("filter", "a = \"x", "column 5: the quote that starts here is not closed"),
        ("filter", "a => 3", "write `>=`"),
        ("filter", "SELECT * FROM t WHERE a = 1", "give only the condition"),
        ("xpath", "//a[", "it ends too early"),
        ("xpath", "//a[b=='c']", "column 7: `='c']` is not expected here"),
    ] {
        user.subscribe("c", json!({field: text})).refused(422, words);
    }
    user.source("s");
    for (media_type, body, words) in [
        (XML, "<a></b>", "expected `</a>`, but `</b>` was found"),
        (XML, "<a>R&D</a>", "column 5: the XML is not well formed: write this `&` as `&amp;`"),
        (TURTLE, "<urn:a> <urn:b> <urn:c>", "a `.` may be missing"),
        (JSON, r#"{"ø": NaN}"#, "no NaN and no Infinity"),
        (JSON, "// Orders\n{}", "no comments"),
        ("application/cloudevents+json", "{\"id\": 1,\n}", "a comma before a closing bracket"),
        (JSON, "{'a': 1}", "a name is expected, in \"double\" quotes"),
        (JSON, r#"{"a": "C:\Users"}"#, "write a backslash as"),
    ] {
        user.publish("s", media_type, body).refused(400, words);
    }
    user.put("/v1/consumers/c", json!({"shared": 1.5}))
        .refused(422, "`shared`: give `true` or `false`, and not a number");
}
