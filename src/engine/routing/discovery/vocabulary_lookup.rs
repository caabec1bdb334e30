//! Ranking vocabularies by their likeness to a name and some field names.
//!
//! Names are split into words, and words are compared by spelling and by the ontology's synonyms. The fields asked for
//! are then mapped to a vocabulary's fields greedily, the most alike pair first. The score is a weighted mean of the
//! likeness of the name and that of the fields.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;
use serde::Serialize;
use utoipa::ToSchema;

use crate::engine::budget;
use crate::engine::filter::Catalogue;
use crate::engine::graph::record_terms;
use crate::engine::reasoning::Taxonomy;
use crate::engine::routing::snapshot::VisibleRegistry;
use crate::engine::schema::Vocabulary;
use crate::model::{Error, Id, Label, Limits, Lookup, Result, VocabularyKind};

/// The name's share of the score, if both a name and fields are asked for.
const NAME_WEIGHT: f64 = 0.4;
/// The likeness of two names that the ontology gives to the same thing.
const SYNONYM_LIKENESS: f64 = 0.9;
/// Fields that are less alike than this are not mapped to each other.
const MIN_LIKENESS: f64 = 0.3;
const MAX_WORDS: usize = 12;

/// How closely one vocabulary matches the name and the fields of a lookup.
#[derive(Serialize, ToSchema)]
pub struct Likeness {
    pub id: Id,
    /// How well the vocabulary matches the lookup, from 0 to 1.
    pub score: f64,
    /// For each field that was asked for, the path of the vocabulary's field that is most like it. No path is used
    /// twice.
    #[schema(value_type = std::collections::BTreeMap<String, String>)]
    mapping: IndexMap<String, String>,
}

/// Splits a name into words in lower case: `roadLinkID_2` gives `road`, `link`, `id` and `2`.
fn words(name: &str) -> Vec<String> {
    let letters: Vec<char> = name.chars().take(200).collect();
    let mut spaced = String::new();
    for (index, letter) in letters.iter().enumerate() {
        let before = letters[index.saturating_sub(1)];
        let after = letters.get(index + 1);
        let starts_word = letter.is_uppercase() && (before.is_lowercase() || after.is_some_and(|it| it.is_lowercase()));
        spaced.extend((starts_word || letter.is_numeric() != before.is_numeric()).then_some(' '));
        spaced.extend(if letter.is_alphanumeric() { *letter } else { ' ' }.to_lowercase());
    }
    spaced.split_whitespace().take(MAX_WORDS).map(str::to_owned).collect()
}

/// The likeness of two words by their spelling, from 0 to 1.
fn spelling_likeness(a: &str, b: &str) -> f64 {
    let (short, long) = if a.len() <= b.len() { (a, b) } else { (b, a) };
    match long.strip_prefix(short) {
        Some("") => 1.0,
        Some("s" | "es") => 0.95,
        Some(_) if short.len() >= 3 => 0.75,
        _ if short.len() >= 4 && long.ends_with(short) => 0.65,
        _ if short.len() >= 5 && strsim::normalized_damerau_levenshtein(a, b) >= 0.8 => 0.7,
        _ => 0.0,
    }
}

/// A name that is asked for, with its synonyms in the ontology.
struct SearchName {
    /// Each word of the name, with the synonyms of that word.
    words: Vec<(String, BTreeSet<String>)>,
    /// The words joined without spaces.
    whole: String,
    /// The synonyms of the whole name, also without spaces.
    synonyms: BTreeSet<String>,
}

impl SearchName {
    fn new(name: &str, taxonomy: Taxonomy<'_>) -> Self {
        let synonyms =
            |name: &str| taxonomy.synonyms(name).iter().map(|it| words(it).concat()).collect::<BTreeSet<_>>();
        let own = words(name);
        let all = [name.to_owned(), own.join(" "), own.concat()].iter().flat_map(|it| synonyms(it)).collect();
        Self {
            whole: own.concat(),
            synonyms: all,
            words: own.into_iter().map(|word| (word.clone(), synonyms(&word))).collect(),
        }
    }

    /// The likeness to another name, from 0 to 1. Each word on either side scores by its best partner on the other
    /// side.
    fn likeness(&self, name: &str) -> f64 {
        let others = words(name);
        budget::charge((1 + others.len() * self.words.len()) as u64);
        let of_words = |(word, synonyms): &(String, BTreeSet<_>), other: &String| {
            spelling_likeness(word, other).max(if synonyms.contains(other) { SYNONYM_LIKENESS } else { 0.0 })
        };
        let ours = self.words.iter().map(|word| others.iter().map(|other| of_words(word, other)).fold(0.0, f64::max));
        let theirs = others.iter().map(|other| self.words.iter().map(|word| of_words(word, other)).fold(0.0, f64::max));
        let by_words = ours.chain(theirs).sum::<f64>() / (self.words.len() + others.len()).max(1) as f64;
        match others.concat() {
            whole if whole == self.whole && !whole.is_empty() => 1.0,
            whole if self.synonyms.contains(&whole) => by_words.max(SYNONYM_LIKENESS),
            _ => by_words,
        }
    }

    /// The best likeness to any of a vocabulary's `own` names for a thing, or of the `others` that the ontology gives
    /// it.
    fn best(&self, own: &[&str], others: &[String]) -> f64 {
        own.iter()
            .map(|name| self.likeness(name))
            .chain(others.iter().map(|name| SYNONYM_LIKENESS * self.likeness(name)))
            .fold(0.0, f64::max)
    }
}

/// One of the fields asked for, paired with one field of a vocabulary.
struct FieldPair<'a> {
    likeness: f64,
    /// The index among the fields asked for.
    index: usize,
    /// The path of the vocabulary's field.
    path: &'a String,
}

fn score_vocabulary(
    vocabulary: &Vocabulary,
    name: Option<&SearchName>,
    fields: &[(&String, SearchName)],
    taxonomy: Taxonomy<'_>,
) -> Likeness {
    let ontology_names = |name: &str| taxonomy.names_of(&record_terms::field(Some(&vocabulary.id), name));
    let paths = vocabulary.outline.paths();
    let mut pairs = Vec::new();
    for path in paths.keys() {
        let last = path.rsplit('.').next().unwrap_or(path);
        let others = ontology_names(last);
        pairs.extend(fields.iter().enumerate().map(|(index, (_, wanted))| FieldPair {
            likeness: wanted.best(&[path, last], &others),
            index,
            path,
        }));
    }
    // The most alike pairs are mapped first.
    pairs.retain(|pair| pair.likeness >= MIN_LIKENESS);
    pairs.sort_by(|a, b| b.likeness.total_cmp(&a.likeness));
    let mut mapped = BTreeMap::new();
    let mut sum = 0.0;
    for FieldPair { likeness, index, path } in pairs {
        if !mapped.contains_key(&index) && mapped.values().all(|taken| *taken != path) {
            mapped.insert(index, path);
            sum += likeness;
        }
    }
    let titles: Vec<_> =
        [Some(vocabulary.id.as_str()), vocabulary.spec.name.as_deref(), vocabulary.spec.schema["title"].as_str()]
            .into_iter()
            .flatten()
            .collect();
    let score = match (name.map(|name| name.best(&titles, &ontology_names("Record"))), sum / fields.len().max(1) as f64)
    {
        (Some(of_name), _) if fields.is_empty() => of_name,
        (Some(of_name), of_fields) => NAME_WEIGHT * of_name + (1.0 - NAME_WEIGHT) * of_fields,
        (None, of_fields) => of_fields,
    };
    let mapping = mapped.into_iter().map(|(index, path)| (fields[index].0.clone(), path.clone())).collect();
    Likeness { id: vocabulary.id.clone(), score: (score * 1000.0).round() / 1000.0, mapping }
}

impl VisibleRegistry<'_> {
    /// The data vocabularies that the reader may see and that reach the lookup's minimum score, with the best first.
    /// With a `label`, it uses only the knowledge that all readers of that may know.
    pub fn rank_vocabularies(&self, lookup: &Lookup, label: Option<&Label>, limits: &Limits) -> Result<Vec<Likeness>> {
        let rank = || {
            let base = &self.snapshot.knowledge;
            let knowledge = label.map_or_else(|| self.knowledge(), |label| base.view(&base.labels_covered_by(label)));
            let taxonomy = knowledge.taxonomy();
            let name = lookup.name.as_deref().map(|name| SearchName::new(name, taxonomy));
            let fields: Vec<_> = lookup.fields.iter().map(|field| (field, SearchName::new(field, taxonomy))).collect();
            let all = self
                .vocabularies(VocabularyKind::Data)
                .into_iter()
                .map(|it| score_vocabulary(it, name.as_ref(), &fields, taxonomy));
            all.filter(|found| found.score > 0.0 && found.score >= lookup.min_score.unwrap_or(0.0)).collect::<Vec<_>>()
        };
        let overrun = |_| Error::over_limit("the lookup overran its budget (--query-budget); ask for fewer fields");
        let mut found = budget::run(&mut { limits.query_budget }, rank).map_err(overrun)?;
        found.sort_by(|a, b| b.score.total_cmp(&a.score));
        Ok(found)
    }
}
