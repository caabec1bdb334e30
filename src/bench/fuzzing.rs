//! One way in for a fuzzer to all the parsers and translators.

use std::sync::LazyLock;

use serde_json::{Value, json};

use super::{Core, Entry, LIMITS, SOURCE, Sent};
use crate::formats::{stanag, text};
use crate::model::{Content, ErrorKind, Kind, Result};

const KNOWLEDGE: &str = "<urn:Truck> <http://www.w3.org/2000/01/rdf-schema#subClassOf> <urn:Vehicle> .";
const CONTEXT: &str = r#"{"@context": {"@vocab": "http://example.org/", "to": {"@id": "urn:to", "@type": "@id"}}}"#;
const RECORD: &str =
    r#"{"a": 2, "b": [1.5, 4], "s": "text", "t": "2024-03-05T10:00:00Z", "o": {"p": true}, "at": "POINT(10 60)"}"#;

fn vocabulary(language: &str, schema: Value) -> Entry {
    let content = Content::json(
        &json!({"kind": "data", "language": language, "schema": schema, "attested": false, "imports": {}}),
    );
    Entry { kind: Kind::Vocabulary, id: "v".to_owned(), owner: "o".to_owned(), content }
}

fn source(details: Value) -> Entry {
    Entry::member(Kind::Source, SOURCE.to_owned(), "o".to_owned(), details)
}

static CORE: LazyLock<Core> = LazyLock::new(|| {
    let fields = json!({"a": {"type": "number"}, "d": {"type": "string", "format": "date"}, "y": {"type": "boolean"}});
    let entries = vec![
        Entry::document("k".to_owned(), "text/turtle", KNOWLEDGE.to_owned()),
        Entry::document("context".to_owned(), "application/ld+json", CONTEXT.to_owned()),
        vocabulary("json-schema", json!({"type": "object", "properties": fields})),
        source(json!({})),
        Entry::consumer("c".to_owned(), "o".to_owned()),
    ];
    Core::new(entries).expect("the entries are valid")
});

/// Routes a record and a graph past one more entry.
fn with(entry: Entry) -> Result<()> {
    let (mut core, change) = (CORE.clone(), entry.compiled(crate::model::Position(100))?);
    core.0.apply(change);
    let seen = core.0.seen_by(core.0.access.behind(&core.0.sources.require(&SOURCE.parse()?)?.stamp));
    for filter in core.0.subscriptions.shelf.after(None).filter_map(|it| it.spec.plan.filter.as_ref()) {
        filter.to_sparql(&seen);
    }
    core.publish(&Sent::new("application/json", Some("t/u"), RECORD.to_owned())?.within("60,10 5")?)?;
    core.publish(&Sent::new("text/turtle", None, "<urn:x> a <urn:Truck> ; <urn:n> 3, 'x'@en .".to_owned())?).map(drop)
}

fn read(kind: &str, bytes: &[u8]) -> Result<()> {
    let content = Content::new("text/plain", bytes.to_vec());
    let text = || text::decode(&content).map(String::from);
    let subscription = |mut fields: Value| {
        fields["consumers"] = json!(["c"]);
        with(Entry::subscription("u".to_owned(), "o".to_owned(), fields))
    };
    match kind {
        "filter" | "sparql" | "topic" => subscription(json!({kind: text()?})),
        "xpath" | "area" => subscription(json!({"extras": {kind: text()?}})),
        "select" => subscription(json!({"extras": {"select": [text()?]}})),
        "pattern" => subscription(json!({"extras": {"pattern": {"text": text()?, "within": "PT1M", "run": 0}}})),
        "composition" => with(Entry::composition("o", "PT1M", &text()?)),
        "rule" => Core::new(vec![Entry::document("r".to_owned(), "application/sparql-query", text()?)]).map(drop),
        "xsd" => with(vocabulary("xsd", text()?.into())),
        "yaml" => crate::client::yaml::read(&text()?, &|_| Ok(Value::Null)).map(drop),
        "label" => stanag::read_label(&text()?, LIMITS.nesting).map(drop),
        media_type => {
            let (mut core, mut sent) = (CORE.clone(), Sent::new(media_type, None, String::new())?);
            sent.0.content.bytes = content.bytes.clone();
            let plain = core.publish(&sent);
            core.0.apply(source(json!({"vocabulary": "v"})).compiled(crate::model::Position(4))?);
            let typed = core.publish(&sent).err().filter(|error| error.kind == ErrorKind::Internal);
            typed.map_or(plain.map(drop), Err)
        }
    }
}

/// The first line says what the rest is: a field of a subscription, another kind of text, or an event's media type.
///
/// # Panics
///
/// Where a gateway would, or would answer 500.
pub fn fuzz(input: &[u8]) {
    let (kind, rest) = input.split_at(input.iter().position(|byte| *byte == b'\n').unwrap_or(0));
    if let Err(error) = read(&String::from_utf8_lossy(kind), rest.get(1..).unwrap_or_default()) {
        assert!(error.kind != ErrorKind::Internal, "{error}");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_seed_is_read_and_each_finding_is_refused() {
        for file in
            std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.ci/fuzz/seeds")).unwrap().map(Result::unwrap)
        {
            let (input, name) = (std::fs::read(file.path()).unwrap(), file.file_name().into_string().unwrap());
            let (kind, rest) = input.split_at(input.iter().position(|byte| *byte == b'\n').unwrap());
            let outcome = read(std::str::from_utf8(kind).unwrap(), &rest[1..]);
            assert_eq!(outcome.is_err(), name.starts_with("refused"), "{name}: {outcome:?}");
        }
    }
}
