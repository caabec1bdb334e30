//! The INFOD operations that create and drop data vocabularies and property vocabularies.

use serde_json::{Value, json};

use super::call::{Call, OperationResult, form_from_json, new_target};
use super::element::Element;
use super::entries;
use crate::engine::formats::markup::standalone_xml;
use crate::engine::formats::soap::reference;
use crate::model::forms::VocabularyForm;
use crate::model::{Id, Kind, Language, Result, VocabularyKind};

fn language(element: Element<'_>) -> Result<Language> {
    match element.text()?.to_ascii_lowercase() {
        text if text.contains("json") => Ok(Language::JsonSchema),
        text if text.contains("xml") || text.contains("xsd") => Ok(Language::Xsd),
        text if text.contains("proto") => Ok(Language::Protobuf),
        text if text.contains("avro") => Ok(Language::Avro),
        _ => Err(element.invalid("give `XML Schema`, `JSON Schema`, `Protobuf` or `Avro`")),
    }
}

/// Reads a `VocabularyBody`. It holds an XML Schema as an element, or a schema in any language as text.
fn schema(body: Element<'_>, nesting: usize) -> Result<Value> {
    match (&body.children().take(2).collect::<Vec<_>>()[..], body.own_text()) {
        ([only], text) if text.is_empty() => Ok(standalone_xml(only.0).into()),
        ([], text) if text.starts_with('{') => {
            crate::engine::json::parse(&text, nesting).map_err(|error| error.in_field(body.name()))
        }
        ([], text) => Ok(text.into()),
        _ => Err(body.invalid("it holds one schema, as an element or as text")),
    }
}

pub async fn create(call: &Call<'_>, kind: VocabularyKind) -> OperationResult {
    call.caller.require_role_for(Kind::Vocabulary)?;
    let mut fields = call.body.fields();
    let is_data = kind == VocabularyKind::Data;
    let stated_id = entries::identifier(&mut fields)?;
    let name = fields.text("VocabularyName")?;
    let vocabulary: VocabularyForm = form_from_json(json!({
        "kind": kind,
        "name": name,
        "description": fields.text(if is_data { "DataVocabularyDescription" } else { "PropertyVocabularyDescription" })?,
        "language": fields.optional("VocabularyLanguage")?.map(language).transpose()?,
        "schema": schema(fields.required("VocabularyBody")?, call.app.replica.limits.nesting)?,
        "attested": !is_data && fields.flag("Attested")?,
        "label": call.label()?.to_marking(),
    }))?;
    fields.finish()?;
    // Filters and ontologies refer to a vocabulary by its id, so its name is a better id than a generated one.
    let is_free = |id: &Id| call.app.replica.cached().meta(Kind::Vocabulary, id).is_none();
    let id = stated_id.or_else(|| name?.parse().ok().filter(is_free)).unwrap_or_else(Id::generate);
    call.app.registry.put(&call.caller, &new_target(id.clone()), vocabulary).await?;
    Ok(reference("infod:INFODVocabularyIdentifier", &Kind::Vocabulary.url(call.public_url(), id)).into())
}

pub async fn drop(call: &Call<'_>, kind: VocabularyKind) -> OperationResult {
    let id = entries::subject_id(call, Kind::Vocabulary, &mut call.body.fields())?;
    if call.read::<VocabularyForm>(&id).await.is_ok_and(|vocabulary| vocabulary.fields["kind"] != json!(kind)) {
        return Err(call.body.invalid(format!("`{id}` is no {kind} vocabulary")).into());
    }
    entries::drop::<VocabularyForm>(call).await
}
