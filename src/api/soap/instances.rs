//! The INFOD operations on property vocabulary instances. An instance is one entry's record in one property vocabulary.

use super::address;
use super::blocking::block_if_large;
use super::call::{Call, OperationResult, ResponseBody};
use super::element::Element;
use crate::broker::registry::Target;
use crate::engine::formats::markup::standalone_xml;
use crate::engine::formats::soap::reference;
use crate::model::{Content, Id, Kind, Result, excerpt};

/// One entry's record in one property vocabulary.
struct Instance {
    kind: Kind,
    id: Id,
    vocabulary: Id,
}

/// The entry that an address names, which must be of a kind that can have properties.
fn property_holder(address: &str, reference: Element<'_>) -> Result<(Kind, Id)> {
    let found = address::parse_entry_address(address).filter(|(kind, _)| *kind != Kind::Vocabulary);
    found.ok_or_else(|| reference.invalid(format!("`{}` is not the address of an entry", excerpt(address, 200))))
}

/// Extracts the record from an instance's body. The body may hold the record's root element, its fields without a root,
/// or text in XML or JSON. `has_field` tells a lone field from a root.
fn read_record(body: Element<'_>, has_field: impl Fn(&str) -> bool) -> Content {
    let is_a_root = |only: Element<'_>| {
        !has_field(only.name()) && (only.children().next().is_some() || only.0.attributes().len() > 0)
    };
    match (&body.children().take(2).collect::<Vec<_>>()[..], body.own_text()) {
        ([], text) if text.starts_with('{') => Content::new("application/json", text),
        ([], text) if !text.is_empty() => Content::new("application/xml; charset=utf-8", text),
        ([only], _) if is_a_root(*only) => Content::new("application/xml", standalone_xml(only.0)),
        _ => Content::new("application/xml", standalone_xml(body.0)),
    }
}

pub async fn create(call: &Call<'_>) -> OperationResult {
    let mut fields = call.body.fields();
    let entry = fields.required("EntryReference")?;
    let (kind, id) = property_holder(&address::address(entry)?, entry)?;
    let vocabulary = address::id_of(Kind::Vocabulary, fields.required("PropertyVocabularyReference")?)?;
    let body = fields.required("PropertyVocabularyInstanceBody")?;
    fields.finish()?;
    call.app.registry.check_properties_label(&call.caller, (kind, &id), &vocabulary, &call.label()?).await?;

    let snapshot = call.app.replica.cached();
    let has_field =
        |name: &str| snapshot.vocabulary(&vocabulary).is_some_and(|it| it.outline.root().fields.contains_key(name));
    let content = block_if_large(call.content.bytes.len(), || read_record(body, has_field));
    call.app.registry.set_properties(&call.caller, kind, &Target::new(id.clone()), &vocabulary, Some(content)).await?;
    let url = format!("{}/properties/{vocabulary}", kind.url(call.public_url(), id));
    Ok(reference("infod:PropertyVocabularyInstanceReference", &url).into())
}

pub async fn drop(call: &Call<'_>) -> OperationResult {
    let mut fields = call.body.fields();
    let Instance { kind, id, vocabulary } = match fields.optional("PropertyVocabularyInstanceReference")? {
        Some(instance) => {
            let address = address::address(instance)?;
            let parts = address.rsplit_once("/properties/");
            let (entry, vocabulary) = parts.ok_or_else(|| instance.invalid("it is not the address of an instance"))?;
            let (kind, id) = property_holder(entry, instance)?;
            Instance { kind, id, vocabulary: vocabulary.parse()? }
        }
        None => {
            let entry = fields.required("EntryReference")?;
            let vocabulary = fields.required("PropertyVocabularyReference")?;
            let (kind, id) = property_holder(&address::address(entry)?, entry)?;
            Instance { kind, id, vocabulary: address::id_of(Kind::Vocabulary, vocabulary)? }
        }
    };
    fields.finish()?;
    call.app.registry.set_properties(&call.caller, kind, &Target::new(id), &vocabulary, None).await?;
    Ok(ResponseBody::default())
}
