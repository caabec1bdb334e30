//! JSON-LD contexts that an administrator has uploaded, and writing them into the documents that name them.

use hashbrown::HashSet;
use serde_json::{Map, Value};

use super::rdf::swelling_allowance;
use super::{Format, RdfSyntax, text};
use crate::engine::json;
use crate::model::{Content, Error, Id, Result};

type Terms = Map<String, Value>;

pub struct JsonLdContext {
    id: Id,
    /// Its `@id`, and its `@vocab`.
    addresses: Vec<String>,
    parts: Vec<Terms>,
}

/// Without the scheme and the last slash, in which documents differ.
fn bare(url: &str) -> &str {
    url.split_once("://").map_or(url, |(_, rest)| rest).trim_end_matches(['/', '#'])
}

fn as_list(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn is_only_a_context(document: &Value) -> bool {
    document
        .as_object()
        .is_some_and(|it| it.contains_key("@context") && it.keys().all(|key| key == "@context" || key == "@id"))
}

impl JsonLdContext {
    /// `None` unless the document is a context and nothing else.
    pub fn read(id: &Id, content: &Content, nesting: usize) -> Result<Option<Self>> {
        if Format::of(&content.media_type)? != Format::Rdf(RdfSyntax::JsonLd) {
            return Ok(None);
        }
        let document = json::parse(&text::decode(content)?, nesting)?;
        let parts =
            is_only_a_context(&document).then(|| as_list(&document["@context"]).iter().filter_map(Value::as_object));
        Ok(parts.map(|parts| {
            let addresses = parts.clone().filter_map(|part| part.get("@vocab")).chain(document.get("@id"));
            let addresses = addresses.filter_map(|it| Some(bare(it.as_str()?).to_owned())).collect();
            Self { id: id.clone(), addresses, parts: parts.cloned().collect() }
        }))
    }

    /// Whether it could spell an IRI: it has that, or a beginning of it.
    pub fn may_expand_to(&self, iri: &str) -> bool {
        let mut words = Vec::new();
        self.parts.iter().flat_map(Terms::values).for_each(|value| gather(value, &mut words));
        words.iter().any(|word| word.contains(':') && iri.starts_with(word))
    }

    /// Whether it has an address by which documents may mean the other.
    pub fn competes_with(&self, other: &Self) -> bool {
        self.addresses.iter().any(|address| other.addresses.contains(address) || other.has_the_name_of(address))
    }

    fn has_the_name_of(&self, url: &str) -> bool {
        let file = bare(url).rsplit('/').next().unwrap_or_default();
        [".jsonld", ".json", ""].iter().any(|ending| file.strip_suffix(ending) == Some(self.id.as_str()))
    }
}

/// Each key and string, and the prefix of each that has one.
fn gather<'a>(value: &'a Value, words: &mut Vec<&'a str>) {
    let of_text = |text: &'a str| [text, text.split_once(':').map_or(text, |(prefix, _)| prefix)];
    match value {
        Value::String(text) => words.extend(of_text(text)),
        Value::Array(items) => items.iter().for_each(|item| gather(item, words)),
        Value::Object(fields) => fields.iter().for_each(|(key, value)| {
            words.extend(of_text(key));
            gather(value, words);
        }),
        _ => {}
    }
}

struct Writer<'a> {
    contexts: &'a [&'a JsonLdContext],
    /// The terms to write; without it, all.
    used: Option<HashSet<&'a str>>,
    /// In bytes.
    allowance: usize,
    has_written: bool,
}

impl<'a> Writer<'a> {
    fn named(&self, url: &str) -> Option<&'a JsonLdContext> {
        let all = || self.contexts.iter().copied();
        all()
            .find(|it| it.addresses.iter().any(|own| own == bare(url)))
            .or_else(|| all().find(|it| it.has_the_name_of(url)))
    }

    /// A context such as schema.org's has thousands of terms, and a document needs few of them.
    fn keep_to(&mut self, document: &'a Value) {
        let mut open = Vec::new();
        let mut used = HashSet::new();
        gather(document, &mut open);
        let parts: Vec<_> = self.contexts.iter().flat_map(|it| &it.parts).collect();
        parts.iter().filter_map(|part| part.get("@vocab")).for_each(|vocabulary| gather(vocabulary, &mut open));
        while let Some(word) = open.pop() {
            if used.insert(word) {
                parts.iter().filter_map(|part| part.get(word)).for_each(|definition| gather(definition, &mut open));
            }
        }
        self.used = Some(used);
    }

    /// `None` if no context has the address, which the parser's guard then refuses.
    fn parts(&mut self, url: Option<&Value>) -> Result<Option<Vec<Terms>>> {
        let Some(context) = url.and_then(|url| self.named(url.as_str()?)) else { return Ok(None) };
        let is_used = |term: &str| term.starts_with('@') || self.used.as_ref().is_none_or(|used| used.contains(term));
        let kept =
            |part: &Terms| part.iter().filter(|(term, _)| is_used(term)).map(|(a, b)| (a.clone(), b.clone())).collect();
        let parts: Vec<Terms> = context.parts.iter().map(kept).collect();
        let work = serde_json::to_vec(&parts).map_err(Error::internal)?.len()
            + 8 * context.parts.iter().map(Map::len).sum::<usize>();
        self.allowance = self.allowance.checked_sub(work).ok_or_else(|| {
            Error::over_limit("the JSON-LD would swell out of proportion to its size; name its @context once")
        })?;
        self.has_written = true;
        Ok(Some(parts))
    }

    fn write_context(&mut self, context: &mut Value) -> Result<()> {
        let mut all = Vec::new();
        for mut one in as_list(context).iter().cloned() {
            if let Some(imported) = self.parts(one.get("@import"))? {
                let own = one.as_object().into_iter().flatten().filter(|(key, _)| *key != "@import");
                one = imported.into_iter().flatten().chain(own.map(|(a, b)| (a.clone(), b.clone()))).collect();
            }
            match self.parts(Some(&one))? {
                Some(parts) => all.extend(parts.into_iter().map(Value::from)),
                None => self.write(&mut one).map(|()| all.push(one))?,
            }
        }
        *context = if all.len() == 1 { all.swap_remove(0) } else { all.into() };
        Ok(())
    }

    fn write(&mut self, value: &mut Value) -> Result<()> {
        match value {
            Value::Array(items) => items.iter_mut().try_for_each(|item| self.write(item)),
            Value::Object(fields) => fields.iter_mut().try_for_each(|(key, value)| match key.as_str() {
                "@context" => self.write_context(value),
                "@value" => Ok(()),
                _ => self.write(value),
            }),
            _ => Ok(()),
        }
    }
}

/// The document with the contexts that it names written into it, so that it no longer needs them. `None` if it names none of them.
pub fn inline_contexts<'a>(
    content: &Content,
    contexts: impl Iterator<Item = &'a JsonLdContext>,
    nesting: usize,
) -> Result<Option<Content>> {
    let is_json_ld = Format::of(&content.media_type)? == Format::Rdf(RdfSyntax::JsonLd);
    let contexts: Vec<_> = if is_json_ld { contexts.collect() } else { Vec::new() };
    if contexts.is_empty() {
        return Ok(None);
    }
    let text = text::decode(content)?;
    let given = json::parse(&text, nesting)?;
    let mut writer =
        Writer { contexts: &contexts, used: None, allowance: swelling_allowance(text.len()), has_written: false };
    if !is_only_a_context(&given) {
        writer.keep_to(&given);
    }
    let mut document = given.clone();
    writer.write(&mut document)?;
    Ok(writer.has_written.then(|| Content::new(text::without_charset(&content.media_type), document.to_string())))
}
