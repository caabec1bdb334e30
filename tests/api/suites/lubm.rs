use super::*;

/// The rows below the header, sorted.
fn rows(csv: &str) -> Vec<&str> {
    let mut rows: Vec<_> = csv.lines().skip(1).map(str::trim).filter(|row| !row.is_empty()).collect();
    rows.sort_unstable();
    rows
}

#[test]
#[ignore = "reads SUITES_DIR"]
fn the_fourteen_lubm_queries_give_exactly_the_reference_rows() {
    let gateway = Gateway::start();
    let admin = gateway.admin().with_header("Accept", "text/csv");
    upload(&admin, "ontology", &suite("lubm/ontology/univ-bench.ttl"));
    for department in 0..15 {
        upload(&admin, &format!("d{department}"), &suite(&format!("lubm/data/University0_{department}.owl")));
    }
    for number in 1..=14 {
        let read = |path: String| std::fs::read_to_string(suite(&path)).unwrap();
        let answer = admin.send("POST", "/v1/knowledge/sparql", SPARQL, read(format!("lubm/queries/q{number}.rq")));
        answer.is(200);
        let reference = read(format!("lubm/answers/answers_query{number}.csv"));
        let found = rows(&answer.text);
        let expected = rows(&reference);
        assert!(found == expected, "query {number}: {} rows for {}", found.len(), expected.len());
    }
}
