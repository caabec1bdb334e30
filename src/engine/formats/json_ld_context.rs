//! JSON-LD contexts that an administrator has uploaded, and inlining them into the documents that name them.
//!
//! The gateway never fetches a remote context. Instead, a URL in a document's `@context` is matched with an uploaded
//! context, by address or by file name, and replaced with the terms of it that the document uses.

use hashbrown::HashSet;
use serde_json::{Map, Value};

use super::expansion::max_expanded_bytes;
use super::{Format, RdfSyntax, text};
use crate::engine::json;
use crate::model::{Content, Error, Id, Result};

type Terms = Map<String, Value>;

/// A knowledge document that holds a JSON-LD context and nothing else.
pub struct JsonLdContext {
    id: Id,
    /// The normalized URLs by which documents may name it: its `@id` and its `@vocab`.
    addresses: Vec<String>,
    /// The objects of its `@context`, which may be a list.
    parts: Vec<Terms>,
}

/// Drops the scheme and any trailing `/` or `#`, which documents write inconsistently.
fn normalize_url(url: &str) -> &str {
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
    /// Returns `None` unless the document is a context and nothing else.
    pub fn read(id: &Id, content: &Content, nesting: usize) -> Result<Option<Self>> {
        if Format::of(&content.media_type)? != Format::Rdf(RdfSyntax::JsonLd) {
            return Ok(None);
        }
        let document = json::parse(&text::decode(content)?, nesting)?;
        let parts =
            is_only_a_context(&document).then(|| as_list(&document["@context"]).iter().filter_map(Value::as_object));
        Ok(parts.map(|parts| {
            let addresses = parts.clone().filter_map(|part| part.get("@vocab")).chain(document.get("@id"));
            let addresses = addresses.filter_map(|it| Some(normalize_url(it.as_str()?).to_owned())).collect();
            Self { id: id.clone(), addresses, parts: parts.cloned().collect() }
        }))
    }

    /// Whether a term of this context could expand to `iri`: the context holds that IRI, or a beginning of it.
    pub fn may_expand_to(&self, iri: &str) -> bool {
        let mut words = Vec::new();
        self.parts.iter().flat_map(Terms::values).for_each(|value| collect_words(value, &mut words));
        words.iter().any(|word| word.contains(':') && iri.starts_with(word))
    }

    /// Whether this context has an address by which documents may mean `other`.
    pub fn competes_with(&self, other: &Self) -> bool {
        self.addresses.iter().any(|address| other.addresses.contains(address) || other.matches_file_name(address))
    }

    fn matches_file_name(&self, url: &str) -> bool {
        let file = normalize_url(url).rsplit('/').next().unwrap_or_default();
        [".jsonld", ".json", ""].iter().any(|ending| file.strip_suffix(ending) == Some(self.id.as_str()))
    }
}

/// Adds each key and string in `value` to `words`, along with its prefix if it has one.
fn collect_words<'a>(value: &'a Value, words: &mut Vec<&'a str>) {
    let of_text = |text: &'a str| [text, text.split_once(':').map_or(text, |(prefix, _)| prefix)];
    match value {
        Value::String(text) => words.extend(of_text(text)),
        Value::Array(items) => items.iter().for_each(|item| collect_words(item, words)),
        Value::Object(fields) => fields.iter().for_each(|(key, value)| {
            words.extend(of_text(key));
            collect_words(value, words);
        }),
        _ => {}
    }
}

/// Replaces the context URLs in one document.
struct Inliner<'a> {
    contexts: &'a [&'a JsonLdContext],
    /// The terms to inline. `None` means all of them.
    used: Option<HashSet<&'a str>>,
    /// How many more bytes of work the inlining may cost.
    allowance: usize,
    has_inlined: bool,
}

impl<'a> Inliner<'a> {
    fn find_context(&self, url: &str) -> Option<&'a JsonLdContext> {
        let all = || self.contexts.iter().copied();
        all()
            .find(|it| it.addresses.iter().any(|own| own == normalize_url(url)))
            .or_else(|| all().find(|it| it.matches_file_name(url)))
    }

    /// Finds the terms that the document uses, and those that their definitions use in turn. A context such as
    /// schema.org's has thousands of terms, and a document needs few of them.
    fn restrict_to_used_terms(&mut self, document: &'a Value) {
        let mut pending = Vec::new();
        let mut used = HashSet::new();
        collect_words(document, &mut pending);
        let parts: Vec<_> = self.contexts.iter().flat_map(|it| &it.parts).collect();
        parts
            .iter()
            .filter_map(|part| part.get("@vocab"))
            .for_each(|vocabulary| collect_words(vocabulary, &mut pending));
        while let Some(word) = pending.pop() {
            if used.insert(word) {
                parts
                    .iter()
                    .filter_map(|part| part.get(word))
                    .for_each(|definition| collect_words(definition, &mut pending));
            }
        }
        self.used = Some(used);
    }

    /// The terms to put in place of `url`. Returns `None` if no context has that address; the URL then stays, and
    /// `json_ld::check` refuses it.
    fn parts(&mut self, url: Option<&Value>) -> Result<Option<Vec<Terms>>> {
        let Some(context) = url.and_then(|url| self.find_context(url.as_str()?)) else { return Ok(None) };
        let is_used = |term: &str| term.starts_with('@') || self.used.as_ref().is_none_or(|used| used.contains(term));
        let kept =
            |part: &Terms| part.iter().filter(|(term, _)| is_used(term)).map(|(a, b)| (a.clone(), b.clone())).collect();
        let parts: Vec<Terms> = context.parts.iter().map(kept).collect();
        let work = serde_json::to_vec(&parts).map_err(Error::internal)?.len()
            + 8 * context.parts.iter().map(Map::len).sum::<usize>();
        self.allowance = self.allowance.checked_sub(work).ok_or_else(|| {
            Error::over_limit("the JSON-LD would swell out of proportion to its size; name its @context once")
        })?;
        self.has_inlined = true;
        Ok(Some(parts))
    }

    fn inline_context(&mut self, context: &mut Value) -> Result<()> {
        let mut all = Vec::new();
        for mut one in as_list(context).iter().cloned() {
            if let Some(imported) = self.parts(one.get("@import"))? {
                let own = one.as_object().into_iter().flatten().filter(|(key, _)| *key != "@import");
                one = imported.into_iter().flatten().chain(own.map(|(a, b)| (a.clone(), b.clone()))).collect();
            }
            match self.parts(Some(&one))? {
                Some(parts) => all.extend(parts.into_iter().map(Value::from)),
                None => self.inline(&mut one).map(|()| all.push(one))?,
            }
        }
        *context = if all.len() == 1 { all.swap_remove(0) } else { all.into() };
        Ok(())
    }

    fn inline(&mut self, value: &mut Value) -> Result<()> {
        match value {
            Value::Array(items) => items.iter_mut().try_for_each(|item| self.inline(item)),
            Value::Object(fields) => fields.iter_mut().try_for_each(|(key, value)| match key.as_str() {
                "@context" => self.inline_context(value),
                "@value" => Ok(()),
                _ => self.inline(value),
            }),
            _ => Ok(()),
        }
    }
}

/// Returns the document with the contexts that it names written into it, so that it stands alone. Returns `None` if it
/// is not JSON-LD, or names none of `contexts`.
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
    let mut inliner =
        Inliner { contexts: &contexts, used: None, allowance: max_expanded_bytes(text.len()), has_inlined: false };
    if !is_only_a_context(&given) {
        inliner.restrict_to_used_terms(&given);
    }
    let mut document = given.clone();
    inliner.inline(&mut document)?;
    Ok(inliner.has_inlined.then(|| Content::new(text::without_charset(&content.media_type), document.to_string())))
}
