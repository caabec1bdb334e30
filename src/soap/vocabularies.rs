//! The INFOD operations on vocabularies and their instances, and queries of the registry.

use serde_json::{Value, json};

use super::call::{Answer, Call, Outcome, form, new_target};
use super::part::Part;
use super::{address, entries, in_proportion_to};
use crate::formats::markup::{element, standalone};
use crate::formats::soap::{SPARQL_DIALECT, reference};
use crate::model::{Content, Error, Id, Kind, Language, Result, VocabularyKind, excerpt};
use crate::registry::{Target, VocabularyForm};
use crate::vocabulary::xml_form;

fn language(part: Part<'_>) -> Result<Language> {
    match part.text()?.to_ascii_lowercase() {
        text if text.contains("json") => Ok(Language::JsonSchema),
        text if text.contains("xml") || text.contains("xsd") => Ok(Language::Xsd),
        _ => Err(part.refusal("give `XML Schema` or `JSON Schema`")),
    }
}

/// An XSD may stand in it as an element, and either language as text.
fn schema(body: Part<'_>, nesting: usize) -> Result<Value> {
    match (&body.children().take(2).collect::<Vec<_>>()[..], body.own_text()) {
        ([only], text) if text.is_empty() => Ok(standalone(only.0).into()),
        ([], text) if text.starts_with('{') => {
            crate::json::parse(&text, nesting).map_err(|error| error.in_field(body.name()))
        }
        ([], text) => Ok(text.into()),
        _ => Err(body.refusal("it holds one schema, as an element or as text")),
    }
}

pub async fn create(call: &Call<'_>, kind: VocabularyKind) -> Outcome {
    call.caller.may_handle(Kind::Vocabulary)?;
    let (mut fields, is_data) = (call.body.fields(), kind == VocabularyKind::Data);
    let (stated_id, name) = (entries::identifier(&mut fields)?, fields.text("VocabularyName")?);
    let vocabulary: VocabularyForm = form(json!({
        "kind": kind,
        "name": name,
        "description": fields.text(if is_data { "DataVocabularyDescription" } else { "PropertyVocabularyDescription" })?,
        "language": fields.optional("VocabularyLanguage")?.map(language).transpose()?,
        "schema": schema(fields.required("VocabularyBody")?, call.app.replica.limits.nesting)?,
        "attested": !is_data && fields.flag("Attested")?,
        "label": call.label()?.stated(),
    }))?;
    fields.finish()?;
    // Filters and ontologies name a vocabulary by its id, so one that can be read is worth having.
    let is_free = |id: &Id| call.app.replica.cached().stamp(Kind::Vocabulary, id).is_none();
    let id = stated_id.or_else(|| name?.parse().ok().filter(is_free)).unwrap_or_else(Id::generate);
    call.app.registry.put(&call.caller, &new_target(id.clone()), vocabulary).await?;
    Ok(reference("infod:INFODVocabularyIdentifier", &Kind::Vocabulary.url(call.public_url(), id)).into())
}

pub async fn drop(call: &Call<'_>, kind: VocabularyKind) -> Outcome {
    let id = entries::subject(call, Kind::Vocabulary, &mut call.body.fields())?;
    if call.read::<VocabularyForm>(&id).await.is_ok_and(|(vocabulary, _)| vocabulary["kind"] != json!(kind)) {
        return Err(call.body.refusal(format!("`{id}` is no {kind} vocabulary")).into());
    }
    entries::drop::<VocabularyForm>(call).await
}

/// An entry that can have properties.
fn holder(address: &str, reference: Part<'_>) -> Result<(Kind, Id)> {
    let found = address::entry_in(address).filter(|(kind, _)| *kind != Kind::Vocabulary);
    found.ok_or_else(|| reference.refusal(format!("`{}` is not the address of an entry", excerpt(address, 200))))
}

/// The record stands in it as its root, as its fields alone, or as text in XML or JSON.
fn record(body: Part<'_>, has_field: impl Fn(&str) -> bool) -> Content {
    let is_a_root =
        |only: Part<'_>| !has_field(only.name()) && (only.children().next().is_some() || only.0.attributes().len() > 0);
    match (&body.children().take(2).collect::<Vec<_>>()[..], body.own_text()) {
        ([], text) if text.starts_with('{') => Content::new("application/json", text),
        ([], text) if !text.is_empty() => Content::new("application/xml; charset=utf-8", text),
        ([only], _) if is_a_root(*only) => Content::new("application/xml", standalone(only.0)),
        _ => Content::new("application/xml", standalone(body.0)),
    }
}

pub async fn create_instance(call: &Call<'_>) -> Outcome {
    let mut fields = call.body.fields();
    let entry = fields.required("EntryReference")?;
    let (kind, id) = holder(&address::address(entry)?, entry)?;
    let vocabulary = address::id_of(Kind::Vocabulary, fields.required("PropertyVocabularyReference")?)?;
    let body = fields.required("PropertyVocabularyInstanceBody")?;
    fields.finish()?;
    call.app.registry.check_protection(&call.caller, (kind, &id), &vocabulary, &call.label()?).await?;

    let snapshot = call.app.replica.cached();
    let has_field =
        |name: &str| snapshot.vocabulary(&vocabulary).is_some_and(|it| it.outline.root().fields.contains_key(name));
    let content = in_proportion_to(call.content.bytes.len(), || record(body, has_field));
    call.app.registry.set_properties(&call.caller, kind, &Target::new(id.clone()), &vocabulary, Some(content)).await?;
    let url = format!("{}/properties/{vocabulary}", kind.url(call.public_url(), id));
    Ok(reference("infod:PropertyVocabularyInstanceReference", &url).into())
}

pub async fn drop_instance(call: &Call<'_>) -> Outcome {
    let mut fields = call.body.fields();
    let ((kind, id), vocabulary) = match fields.optional("PropertyVocabularyInstanceReference")? {
        Some(instance) => {
            let address = address::address(instance)?;
            let parts = address.rsplit_once("/properties/");
            let (entry, vocabulary) = parts.ok_or_else(|| instance.refusal("it is not the address of an instance"))?;
            (holder(entry, instance)?, vocabulary.parse()?)
        }
        None => {
            let (entry, vocabulary) =
                (fields.required("EntryReference")?, fields.required("PropertyVocabularyReference")?);
            (holder(&address::address(entry)?, entry)?, address::id_of(Kind::Vocabulary, vocabulary)?)
        }
    };
    fields.finish()?;
    call.app.registry.set_properties(&call.caller, kind, &Target::new(id), &vocabulary, None).await?;
    Ok(Answer::default())
}

pub async fn get_metadata(call: &Call<'_>) -> Outcome {
    let mut fields = call.body.fields();
    let query = fields.required("INFODQueryExpression")?;
    fields.finish()?;
    if let Some(other) = query.dialect().filter(|it| *it != SPARQL_DIALECT && !it.eq_ignore_ascii_case("sparql")) {
        let why = format!(
            "the dialect `{}` is not supported; the registry is queried in {SPARQL_DIALECT}",
            excerpt(other, 200)
        );
        return Err(Error::invalid(why).in_field(query.name()).into());
    }
    let accept = "application/sparql-results+json, application/n-triples".to_owned();
    let (result, label) = call.app.registry.labelled_query(&call.caller, query.text()?, accept).await?;
    let result = in_proportion_to(result.bytes.len(), || xml_form(&result, &Id::generate(), None));
    Ok(Answer { content: element("infod:MetadataQueryResult", &result), label })
}
