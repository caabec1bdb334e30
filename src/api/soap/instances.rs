//! The INFOD operations on an entry's records in property vocabularies.

use super::call::{Answer, Call, Outcome};
use super::part::Part;
use super::{address, in_proportion_to};
use crate::broker::registry::Target;
use crate::engine::formats::markup::standalone_xml;
use crate::engine::formats::soap::reference;
use crate::model::{Content, Id, Kind, Result, excerpt};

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
        ([only], _) if is_a_root(*only) => Content::new("application/xml", standalone_xml(only.0)),
        _ => Content::new("application/xml", standalone_xml(body.0)),
    }
}

pub async fn create(call: &Call<'_>) -> Outcome {
    let mut fields = call.body.fields();
    let entry = fields.required("EntryReference")?;
    let (kind, id) = holder(&address::address(entry)?, entry)?;
    let vocabulary = address::id_of(Kind::Vocabulary, fields.required("PropertyVocabularyReference")?)?;
    let body = fields.required("PropertyVocabularyInstanceBody")?;
    fields.finish()?;
    call.app.registry.check_properties_label(&call.caller, (kind, &id), &vocabulary, &call.label()?).await?;

    let snapshot = call.app.replica.cached();
    let has_field =
        |name: &str| snapshot.vocabulary(&vocabulary).is_some_and(|it| it.outline.root().fields.contains_key(name));
    let content = in_proportion_to(call.content.bytes.len(), || record(body, has_field));
    call.app.registry.set_properties(&call.caller, kind, &Target::new(id.clone()), &vocabulary, Some(content)).await?;
    let url = format!("{}/properties/{vocabulary}", kind.url(call.public_url(), id));
    Ok(reference("infod:PropertyVocabularyInstanceReference", &url).into())
}

pub async fn drop(call: &Call<'_>) -> Outcome {
    let mut fields = call.body.fields();
    let ((kind, id), vocabulary) = match fields.optional("PropertyVocabularyInstanceReference")? {
        Some(instance) => {
            let address = address::address(instance)?;
            let parts = address.rsplit_once("/properties/");
            let (entry, vocabulary) = parts.ok_or_else(|| instance.refusal("it is not the address of an instance"))?;
            (holder(entry, instance)?, vocabulary.parse()?)
        }
        None => {
            let entry = fields.required("EntryReference")?;
            let vocabulary = fields.required("PropertyVocabularyReference")?;
            (holder(&address::address(entry)?, entry)?, address::id_of(Kind::Vocabulary, vocabulary)?)
        }
    };
    fields.finish()?;
    call.app.registry.set_properties(&call.caller, kind, &Target::new(id), &vocabulary, None).await?;
    Ok(Answer::default())
}
