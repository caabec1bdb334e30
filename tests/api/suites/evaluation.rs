//! The W3C's cases of query evaluation, each with its query as a subscription and its data as the event.

use oxigraph::model::dataset::CanonicalizationAlgorithm;

use super::*;

const RESULTS: &str = "http://www.w3.org/2001/sw/DataAccess/tests/result-set#";

/// Of a file in the RDF vocabulary for results.
fn described(file: &Manifest) -> Option<Vec<String>> {
    let class = format!("{RESULTS}ResultSet");
    let set = file.0.subject_for_predicate_object(rdf::TYPE, NamedNodeRef::new(&class).unwrap())?.into_owned().into();
    let values = |subject: &Term, name: &str| file.values(subject, &format!("{RESULTS}{name}"));
    let text = |term: &Term| term.to_string().split('"').nth(1).unwrap().to_owned();
    let cell = |binding: &Term| {
        let value = values(binding, "value").pop().unwrap_or(rdf::NIL.into());
        (text(&values(binding, "variable")[0]), value)
    };
    let rows = values(&set, "solution").into_iter().map(|solution| row(values(&solution, "binding").iter().map(cell)));
    let mut rows: Vec<_> = rows.chain(values(&set, "boolean").iter().map(text)).collect();
    rows.sort();
    Some(rows)
}

fn triples(graph: &Graph) -> Vec<String> {
    let plain =
        |it: oxigraph::model::TripleRef<'_>| Triple::new(it.subject, it.predicate, by_value(it.object.into_owned()));
    let mut graph: Graph = graph.iter().map(plain).collect();
    graph.canonicalize(CanonicalizationAlgorithm::Unstable);
    let mut lines: Vec<_> = graph.iter().map(|triple| triple.to_string()).collect();
    lines.sort();
    lines
}

/// No solution is no notification.
fn expected(file: &Path) -> Vec<String> {
    let mut lines = match QueryResultsFormat::from_extension(file.extension().unwrap().to_str().unwrap()) {
        Some(format) => solutions(&std::fs::read(file).unwrap(), format),
        None => {
            let graph = Manifest(read_rdf(file));
            described(&graph).unwrap_or_else(|| triples(&graph.0))
        }
    };
    lines.retain(|line| line != "false");
    lines
}

fn delivered(user: &Client, query: &Path, data: &Path) -> Result<Vec<String>, String> {
    let based = |file: &Path| {
        format!("BASE <{}>\n{}", Url::from_file_path(file).unwrap(), std::fs::read_to_string(file).unwrap())
    };
    let accepted = |reply: Reply| if reply.status < 300 { Ok(reply.ok()) } else { Err(reply.text) };
    let text = based(query);
    accepted(user.subscribe("c", json!({"sparql": text})))?;
    accepted(match data.extension().is_some_and(|it| it == "rdf") {
        true => user.publish("s", "application/rdf+xml", std::fs::read(data).unwrap()),
        false => user.publish("s", TURTLE, based(data)),
    })?;
    let Some(data) = user.drain("c").pop().map(|mut it| it["data"].take()) else { return Ok(Vec::new()) };
    Ok(match spargebra::SparqlParser::new().parse_query(&text).unwrap() {
        spargebra::Query::Select { .. } => solutions(data.to_string().as_bytes(), QueryResultsFormat::Json),
        spargebra::Query::Construct { .. } => {
            let quads = RdfParser::from_format(RdfFormat::Turtle).for_slice(data.as_str().unwrap());
            triples(&quads.map(|quad| Triple::from(quad.unwrap())).collect())
        }
        _ => vec!["true".to_owned()],
    })
}

#[test]
#[ignore = "reads SUITES_DIR"]
fn the_cases_of_query_evaluation_pass_as_subscriptions() {
    let gateway = Gateway::start();
    let user = gateway.user("user");
    let mut outcomes = BTreeMap::new();
    user.source("s");
    for file in files(&suite("w3c-sparql"))
        .iter()
        .filter(|file| file.ends_with("manifest.ttl") && !file.ends_with("entailment/manifest.ttl"))
    {
        let manifest = Manifest(read_rdf(file));
        let folder = file.parent().unwrap().strip_prefix(suite("w3c-sparql")).unwrap();
        for (name, case) in manifest.cases() {
            if !manifest
                .values(&case, rdf::TYPE.as_str())
                .iter()
                .any(|class| local_name(class) == "QueryEvaluationTest")
            {
                continue;
            }
            let action = &manifest.values(&case, &format!("{MANIFEST}action"))[0];
            let [query, data] = ["query", "data"].map(|name| format!("{QUERY}{name}"));
            let outcome = match manifest.values(action, &data).len() {
                1 => delivered(&user, &manifest.file(action, &query), &manifest.file(action, &data)),
                _ => Err("it has no one default graph".to_owned()),
            };
            let outcome = outcome.and_then(|found| {
                let expected = expected(&manifest.file(&case, &format!("{MANIFEST}result")));
                (found == expected).then_some(()).ok_or(format!("{found:?}\n    for {expected:?}"))
            });
            outcomes.insert(format!("{}/{name}", folder.display()), outcome);
        }
    }
    judge(&outcomes, include_str!("evaluation.skip"));
}
