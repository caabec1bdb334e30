//! What filters mean, by example.

use super::*;

const MAKES: &str = "PREFIX skos: <http://www.w3.org/2004/02/skos/core#>
    :Italian skos:prefLabel 'Italian' ; skos:narrower :Alfa . :Alfa skos:altLabel 'Alfa' .
    :Ferrari rdfs:label 'Ferrari'@it ; rdfs:subClassOf :Italian . :Dino rdfs:label 'Dino' ; rdfs:subClassOf :Ferrari .
    :d246 a :Dino ; rdfs:label '246 GT' . <urn:infod:field:engine> rdfs:domain :Dino .";

/// Checks filters on a record. A leading `?` marks a filter whose value is unknown, so that neither it nor its negation
/// passes. The filter's translation to SPARQL must agree.
#[track_caller]
fn check(record: &str, cases: &[(&str, bool)]) {
    let record: Value = record.parse().unwrap();
    for (text, holds) in cases {
        let mut registry = Registry::new(MAKES, None);
        let condition = text.trim_start_matches('?');
        for (number, text) in [(0, condition.to_owned()), (2, format!("NOT ({condition})"))] {
            let sparql = registry.filter(number, &text).unwrap_or_else(|error| panic!("{text}: {error}"));
            registry.sparql(number + 1, &sparql);
        }
        let expected: &[usize] = if text.starts_with('?') {
            &[]
        } else if *holds {
            &[0, 1]
        } else {
            &[2, 3]
        };
        assert_eq!(Vec::from_iter(registry.matches(&record)), expected, "{text}");
    }
}

#[test]
fn a_comparison_holds_if_one_value_satisfies_it_and_is_unknown_without_any() {
    check(
        r#"{"tags": ["a", "b"], "n": [1, 9], "none": null, "empty": [], "text": "abc"}"#,
        &[
            ("tags = 'b'", true),
            ("tags <> 'b'", true),
            ("tags NOT IN ('b')", false),
            ("tags = 'a' AND tags = 'b'", true),
            ("n BETWEEN 4 AND 6", false),
            ("n > 4 AND n < 6", true),
            ("n * n = 9", false),
            ("?none = 1", false),
            ("?empty = 1", false),
            ("?missing LIKE '%'", false),
            ("?n IN (5, NULL)", false),
            ("?n / 0 = 1", false),
            ("none IS NULL AND tags IS NOT NULL", true),
            ("(none = 1) IS NOT TRUE", true),
            ("none = 1 OR n = 1", true),
            ("text > 5", false),
            ("text <> 5", true),
        ],
    );
}

#[test]
fn text_that_reads_as_a_number_a_time_or_a_truth_compares_as_one() {
    check(
        r#"{"n": "010", "code": 66, "at": "2030-01-01T01:00:00+01:00", "on": "true", "span": "PT90M"}"#,
        &[
            ("n = 10.0", true),
            ("n > 9", true),
            ("n > '9'", true),
            ("n + 1 = 11", true),
            ("code = '66'", true),
            ("on", true),
            ("at = TIMESTAMP '2030-01-01 00:00:00'", true),
            ("at > DATE '2029-12-31'", true),
            ("at < '2030-01-01T00:30:00Z'", true),
            ("span > INTERVAL '1' HOUR", true),
        ],
    );
}

#[test]
fn two_numerals_are_ordered_as_numbers_and_equal_only_by_their_spelling() {
    check(
        r#"{"stock": "9", "minimum": "10", "code": "007", "seven": "7.0", "price": "19,5", "word": "1a"}"#,
        &[
            ("stock < minimum", true),
            ("stock >= minimum", false),
            ("stock BETWEEN seven AND minimum", true),
            ("stock BETWEEN '8' AND '10' AND '9' < '10'", true),
            ("code = seven OR code IN ('7')", false),
            ("code <= seven AND code >= seven", true),
            ("code < seven OR code > seven", false),
            ("price > minimum AND price = 19.5 AND price * 2 = 39", true),
            ("max(stock, minimum) = 10", true),
            ("word < stock AND word > minimum", true),
        ],
    );
}

#[test]
fn strings_of_a_vocabulary_are_ordered_by_their_letters_unless_they_are_times() {
    let text = json!({"type": "string"});
    let record = json!({"a": "9", "b": "10", "early": "2030-01-01T05:00:00+0200", "late": "2030-01-01T04:00:00Z"});
    let schema = json!({"properties": {"a": text, "b": text, "early": text, "late": text}});
    for filter in ["a > b", "b BETWEEN '1' AND '2'", "early < late"] {
        let mut registry = Registry::new("", Some(schema.clone()));
        let sparql = registry.filter(0, filter).unwrap();
        registry.sparql(1, &sparql);
        assert_eq!(registry.matches(&record), [0, 1].into(), "{filter}");
    }
}

#[test]
fn two_spellings_of_a_numeral_are_equal_and_one_with_two_readings_is_in_no_order() {
    let text = json!({"type": "string"});
    let record = json!({"comma": "19,5", "point": "19.5", "twofold": "1,500", "day": "5/3/2024", "digits": "20240325",
        "time": "2024-01-01", "version": "10.11.12"});
    let fields: serde_json::Map<_, _> =
        record.as_object().unwrap().keys().map(|it| (it.clone(), text.clone())).collect();
    check(
        &record.to_string(),
        &[
            ("comma = point AND comma = '19.5' AND point IN ('19,5')", true),
            ("point = '19,50' OR point <> comma", false),
            ("twofold > point OR twofold <= point", false),
            ("day > time OR day <= time OR digits > time OR digits <= time", false),
            ("time > '2023' AND time < '2024-02' AND digits > '20240101'", true),
        ],
    );
    for filter in [
        "comma = point AND comma = '19.5' AND point IN ('19,5')",
        "twofold < point AND twofold > '1,400' AND version < '10.11.13'",
        "NOT (day > time OR digits > time OR time < '20240325' OR time > '10.11.13')",
    ] {
        let mut registry = Registry::new("", Some(json!({"properties": fields})));
        let sparql = registry.filter(0, filter).unwrap();
        registry.sparql(1, &sparql);
        assert_eq!(registry.matches(&record), [0, 1].into(), "{filter}");
    }
}

#[test]
fn infinities_are_numbers() {
    check(
        r#"{"high": "INF", "low": "-Infinity", "n": 5}"#,
        &[
            ("high > 1000000 AND low < -1000000 AND low < high", true),
            ("high BETWEEN 0 AND 1000000", false),
            ("n < 'INF' AND high + 1 = 'INF' AND -high = low AND abs(low) > n AND n / high = 0", true),
            ("?high + low = 0", false),
        ],
    );
}

#[test]
fn times_of_day_mind_their_zones() {
    check(
        r#"{"opens": "12:00:00+02:00", "closes": "11:00:00Z", "break": "9:30", "verse": "3:16"}"#,
        &[
            ("opens < closes AND opens = '10:00:00Z'", true),
            ("opens = TIME '10:00:00' AND break < '10:00'", true),
            ("closes - opens = INTERVAL '1' HOUR AND opens + INTERVAL '1' HOUR = closes", true),
            ("EXTRACT(HOUR FROM opens) = 12", true),
            ("verse = '03:16'", false),
        ],
    );
}

#[test]
fn an_accent_is_the_same_whether_or_not_it_is_a_character_of_its_own() {
    check(
        "{\"town\": \"Malmo\u{308}\"}",
        &[("town = 'Malmö'", true), ("town LIKE '%ö'", true), ("town = 'Malmo'", false)],
    );
}

#[test]
fn times_have_arithmetic_and_parts() {
    check(
        r#"{"time": 1517966773840, "end": "2030-01-31T23:30:00-05:00", "start": "2030-01-31T12:00:00Z"}"#,
        &[
            ("epoch(time / 1000) = '2018-02-07T01:26:13.84Z'", true),
            ("EXTRACT(HOUR FROM end) = 23", true),
            ("extract(dow from start) = 4", true),
            ("end - start = INTERVAL '16 hours 30 minutes'", true),
            ("start + INTERVAL '1' MONTH = '2030-02-28T12:00:00Z'", true),
            ("epoch(time / 1000) > now() - INTERVAL 5 MINUTE", false),
            ("?epoch(1e300) > start", false),
        ],
    );
}

#[test]
fn text_has_patterns_and_functions() {
    check(
        r#"{"name": "O'Hara 5%_ø", "odd name": "x", "user": "\" } . ?s ?p ?o #", "value": 2.50}"#,
        &[
            ("name LIKE 'O''H%_'", true),
            ("name LIKE 'o%'", false),
            ("name ILIKE 'o%Ø'", true),
            ("name LIKE '%!%!__' ESCAPE '!'", true),
            ("name NOT LIKE '%a%a%a%'", true),
            ("\"odd name\" || '-' || length(name) = 'x-11'", true),
            ("upper(substr(name, 3, 4)) = 'HARA'", true),
            ("user = '\" } . ?s ?p ?o #'", true),
            ("round(value) = 3 AND floor(-value) = -3 AND 7 / 2 = 3.5 AND -7 % 4 = -3", true),
            ("CASE WHEN missing > 1 THEN 'a' WHEN value > 2 THEN 'b' END = 'b'", true),
            ("CASE value WHEN 1 THEN 1 ELSE coalesce(missing, 0) END = 0", true),
        ],
    );
}

#[test]
fn taxonomies_go_by_labels_and_iris_and_by_what_is_entailed() {
    check(
        r#"{"make": "DINO", "car": "246 gt", "other": "alfa", "iri": "http://example.org/Ferrari", "part": {"engine": "V6"}}"#,
        &[
            ("is_a(make, 'Italian')", true),
            ("is_a(other, 'italian')", true),
            ("is_a(other, 'Ferrari')", false),
            ("is_a(car, iri)", true),
            ("is_direct(make, 'Ferrari')", true),
            ("is_direct(make, 'Italian')", false),
            ("is_direct(make, 'Dino')", false),
            ("is_direct(car, 'Dino')", true),
            ("is_above(iri, 'Dino')", true),
            ("is_above(make, 'Ferrari')", false),
            ("is_a(part, 'Italian')", true),
            ("?is_a(missing, 'Dino')", false),
        ],
    );
}

#[test]
fn places_come_in_every_form() {
    check(
        r#"{"at": {"lat": 59.91, "lon": 10.75}, "geometry": {"type": "Point", "coordinates": [5.32, 60.39, 12]}, "zone": "59,10 59,11 60,11 60,10 59,10"}"#,
        &[
            ("distance_km(at, geometry) BETWEEN 305 AND 307", true),
            ("distance_mi(at, point(10.75, 59.91)) = 0", true),
            ("within(at, zone) AND at.lat > 59", true),
            ("intersects(geometry, zone)", false),
            ("within(geometry, '60.4,5.3 5')", true),
            ("?distance_km(at, missing) > 0", false),
        ],
    );
}

#[test]
fn numbers_keep_all_their_digits() {
    let mut registry = Registry::new("", None);
    for (number, text) in [
        "id = 123456789012345678901234567890",
        "id = 123456789012345678901234567891",
        "a + 0.2 = 0.3",
        "big > 9007199254740992",
    ]
    .into_iter()
    .enumerate()
    {
        registry.filter(number, text).unwrap();
    }
    let record = r#"{"id": 123456789012345678901234567891, "a": 0.1, "big": 9007199254740993}"#;
    assert_eq!(registry.matches(&record.parse().unwrap()), [1, 2, 3].into());
}

#[test]
fn the_notations_of_infod_say_the_same_as_sql() {
    let record = json!({"Project": "Toy Story 3", "Status": "Done", "Frames": 24, "By": {"Name": "A & B"}});
    for (text, data) in [
        (
            "jobs: SHOW (Frames, By.Name) FOR Project = Toy Story 3, Status = Done OR Frames < 0",
            Some(json!({"Frames": 24, "By": {"Name": "A & B"}})),
        ),
        ("show (Frames * 2 AS twice) for Status IN ('Done', 'Late') and Frames = 24", Some(json!({"twice": 48}))),
        ("SHOW (*) FOR Status = event.Project", None),
        (
            "for $j in doc('jobs')//Job where $j/Status = (\"Done\", 'Late') and $j/Frames div 2 ge 12 return $j",
            Some(record.clone()),
        ),
        (
            "for $j in fn:collection(“jobs”) (: all :) where not($j/Late = 1) and exists($j/By) and starts-with($j/By/@Name, 'A &amp;') return $j/Status $j/Frames",
            Some(json!({"Status": "Done", "Frames": 24})),
        ),
        (
            "for $j in doc('jobs') where $j/Frames<30 return <Job>{ $j/Status/text() }</Job>",
            Some(json!({"Status": "Done"})),
        ),
        ("for $j in doc('jobs') where empty($j/Status) return $j", None),
    ] {
        let mut registry = Registry::new("", None);
        registry.filter(0, text).unwrap_or_else(|error| panic!("{text}: {error}"));
        let routed = registry.routed(&record);
        let sent = routed.notifications.first().map(|sent| {
            serde_json::from_slice::<Value>(&sent.data.made().unwrap_or(&routed.event.content).bytes).unwrap()
        });
        assert_eq!(sent, data, "{text}");
    }
}

#[test]
fn what_cannot_be_meant_is_refused_with_the_reason() {
    let text = json!({"type": "string"});
    let seller = json!({"type": "object", "properties": {"Town": text}, "additionalProperties": false});
    let schema = json!({"properties": {"Make": text, "Price": {"type": "integer"}, "Sold": {"type": "string", "format": "date"}, "Seller": seller}});
    for (text, words) in [
        ("Prise < 5", "did you mean `Price`"),
        ("Seller.Country = 'NO'", "no field `Seller.Country`"),
        ("Price.Net > 1", "no field `Price.Net`"),
        ("Price = 'dear'", "`Price`, which is a number, cannot be compared with the text 'dear'"),
        ("Make IN ('a', 1)", "cannot be compared"),
        ("Sold > 'spring'", "cannot be compared"),
        ("Seller = 1", "is an object"),
        ("Make * 2 > 1", "cannot multiply"),
        ("Price LIKE '1%'", "needs text"),
        ("Price", "needs a truth value"),
        ("within(Make, 'Oslo')", "not a place"),
        ("within(point(0, 91), Make)", "latitude"),
        ("Price >", "it ends"),
        ("Price > 1 Make", "line 1, column 11"),
        ("Make = ‘Ford’", "curly"),
        ("Make = 'Ford", "line 1, column 8"),
        (" ", "empty"),
        ("is_aa(Make, 'x')", "did you mean `is_a`"),
        ("lower(Make, 1) = 'x'", "takes (text)"),
        ("possibly(Price) > 0", "is given 1 arguments"),
        ("(Price > 1) = TRUE", "condition where a value"),
        ("Price IN (SELECT 1)", "line 1"),
        ("EXTRACT(CENTURY FROM Sold) = 1", "no part"),
        ("SHOW (Price + 1) FOR Price > 1", "AS name"),
        ("SHOW (Make) WHERE Price > 1", "expected FOR"),
        ("for $c in doc('v') let $p := $c/Price return $p", "`let` goes beyond"),
        ("for $c in doc('v'), $d in doc('w') return $c", "`,` goes beyond"),
        ("for $c in doc('v') where $c/Price > 1 order by $c/Price return $c", "`order` goes beyond"),
        ("for $c in doc('v')/Car[1] return $c", "`[` goes beyond"),
        ("for $c in doc('v') where $c//Price > 1 return $c", "goes beyond"),
        ("for $c in doc('v') return count($c)", "`count` goes beyond"),
    ] {
        let refusal = Registry::new("", Some(schema.clone())).filter(0, text).expect_err(text);
        assert!(refusal.detail.contains(words), "{text}: {refusal}");
    }
}
