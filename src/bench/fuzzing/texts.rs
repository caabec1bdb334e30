//! The parsers and translators, without a gateway round them.

use std::sync::LazyLock;

use serde_json::{Value, json};

use super::head_and_rest;
use crate::bench::{Core, Entry, LIMITS, SOURCE, Sent};
use crate::cli::client::publish::{OpenedInput, RowReader};
use crate::cli::client::yaml;
use crate::engine::formats::{Format, records, stanag, text};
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
    let mut core = CORE.clone();
    let change = entry.compiled(crate::model::Position(100))?;
    core.0.apply(change);
    let seen = core.0.visible_to(core.0.access.entry_reader(&core.0.sources.require(&SOURCE.parse()?)?.meta));
    for filter in core.0.subscriptions.table.iter_after(None).filter_map(|it| it.spec.plan.filter.as_ref()) {
        filter.to_sparql(&seen);
    }
    core.publish(&Sent::new("application/json", Some("t/u"), RECORD.to_owned())?.within("60,10 5")?)?;
    core.publish(&Sent::new("text/turtle", None, "<urn:x> a <urn:Truck> ; <urn:n> 3, 'x'@en .".to_owned())?).map(drop)
}

/// What the gateway reads whole, it must read the same as the command cuts and frames it.
fn cut(media_type: &str, text: &str) -> Result<()> {
    let format = Format::of(media_type)?;
    let records_of = |bytes: Vec<u8>| {
        let rows =
            records::read(&Content::new(media_type, bytes), format, Default::default(), &LIMITS)?.unwrap_or_default();
        Ok::<Vec<_>, crate::model::Error>(rows.into_iter().map(|row| row.fields).collect())
    };
    let OpenedInput::Rows(mut rows) = RowReader::open(text.as_bytes(), format, Default::default())? else {
        return Ok(());
    };
    let mut texts = Vec::new();
    while let Some(row) = rows.next_row()? {
        texts.push(row.bytes?);
    }
    let whole = records_of(text.into())?;
    let framed = records_of(rows.frame.wrap(texts.iter().map(Vec::as_slice)))?;
    assert_eq!(whole, framed);
    Ok(())
}

/// What is read must be written so that it reads the same.
fn manifest(text: &str) -> Result<()> {
    let read = |text: &str| yaml::read(text, &|_| Ok(Value::Null));
    for yaml::Document { value, .. } in read(text)? {
        let again: Vec<_> = read(&yaml::write(&value))?.into_iter().map(|document| document.value).collect();
        assert_eq!(again, [value]);
    }
    Ok(())
}

pub(super) fn read(kind: &str, bytes: &[u8]) -> Result<()> {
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
        "yaml" => manifest(&text()?),
        "cut csv" => cut("text/csv", &text()?),
        "cut json" => cut("application/json", &text()?),
        "cut ndjson" => cut("application/x-ndjson", &text()?),
        "cut geojson" => cut("application/geo+json", &text()?),
        "knowledge" => Core::new(vec![Entry::document("k".to_owned(), "text/turtle", text()?)]).map(drop),
        "json-schema" => with(vocabulary("json-schema", crate::engine::json::parse(&text()?, LIMITS.nesting)?)),
        "label" => stanag::read_label(&text()?, LIMITS.nesting).map(drop),
        media_type => {
            let mut core = CORE.clone();
            let mut sent = Sent::new(media_type, None, String::new())?;
            sent.0.content.bytes = content.bytes.clone();
            let plain = core.publish(&sent);
            core.0.apply(source(json!({"vocabulary": "v"})).compiled(crate::model::Position(4))?);
            let typed = core.publish(&sent).err().filter(|error| error.kind == ErrorKind::Internal);
            typed.map_or(plain.map(drop), Err)
        }
    }
}

/// The first line names a field of a subscription, another kind of text, or an event's media type.
pub fn fuzz_text(input: &[u8]) {
    let (kind, rest) = head_and_rest(input);
    if let Err(error) = read(&kind, rest) {
        assert!(error.kind != ErrorKind::Internal, "{error}");
    }
}
