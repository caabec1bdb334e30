//! Vocabularies, ranked by their likeness to a name and some fields.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;
use serde::Serialize;
use utoipa::ToSchema;

use super::VisibleRegistry;
use crate::engine::budget;
use crate::engine::filter::Catalogue;
use crate::engine::graph::record_terms;
use crate::engine::reasoning::Taxonomy;
use crate::engine::schema::Vocabulary;
use crate::model::{Error, Id, Limits, Lookup, Result, VocabularyKind};

/// Of the score, where both a name and fields are asked for.
const NAME_SHARE: f64 = 0.4;
/// How alike two names are that the ontology gives to one thing.
const SYNONYM: f64 = 0.9;
/// Fields that are less alike are not mapped.
const LEAST_LIKENESS: f64 = 0.3;
const MAX_WORDS: usize = 12;

#[derive(Serialize, ToSchema)]
pub struct Likeness {
    pub id: Id,
    /// From 0 to 1.
    pub score: f64,
    /// For each field that was asked for, the vocabulary's that is most like it. None is used twice.
    #[schema(value_type = std::collections::BTreeMap<String, String>)]
    mapping: IndexMap<String, String>,
}

/// In lower case: `roadLinkID_2` is `road`, `link`, `id` and `2`.
fn words(name: &str) -> Vec<String> {
    let (letters, mut spaced): (Vec<char>, _) = (name.chars().take(200).collect(), String::new());
    for (index, letter) in letters.iter().enumerate() {
        let before = letters[index.saturating_sub(1)];
        let after = letters.get(index + 1);
        let starts_word = letter.is_uppercase() && (before.is_lowercase() || after.is_some_and(|it| it.is_lowercase()));
        spaced.extend((starts_word || letter.is_numeric() != before.is_numeric()).then_some(' '));
        spaced.extend(if letter.is_alphanumeric() { *letter } else { ' ' }.to_lowercase());
    }
    spaced.split_whitespace().take(MAX_WORDS).map(str::to_owned).collect()
}

fn of_spelling(a: &str, b: &str) -> f64 {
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

/// A name that is asked for, with what the ontology also calls it and each of its words.
struct Sought {
    words: Vec<(String, BTreeSet<String>)>,
    whole: String,
    /// Without spaces, as `whole` is.
    synonyms: BTreeSet<String>,
}

impl Sought {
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

    /// Each word on either side counts for its best partner on the other.
    fn likeness(&self, name: &str) -> f64 {
        let others = words(name);
        budget::charge((1 + others.len() * self.words.len()) as u64);
        let of_words = |(word, synonyms): &(String, BTreeSet<_>), other: &String| {
            of_spelling(word, other).max(if synonyms.contains(other) { SYNONYM } else { 0.0 })
        };
        let ours = self.words.iter().map(|word| others.iter().map(|other| of_words(word, other)).fold(0.0, f64::max));
        let theirs = others.iter().map(|other| self.words.iter().map(|word| of_words(word, other)).fold(0.0, f64::max));
        let by_words = ours.chain(theirs).sum::<f64>() / (self.words.len() + others.len()).max(1) as f64;
        match others.concat() {
            whole if whole == self.whole && !whole.is_empty() => 1.0,
            whole if self.synonyms.contains(&whole) => by_words.max(SYNONYM),
            _ => by_words,
        }
    }

    /// To a vocabulary's own names for a thing, or to what the ontology calls its term.
    fn best(&self, own: &[&str], others: &[String]) -> f64 {
        own.iter()
            .map(|name| self.likeness(name))
            .chain(others.iter().map(|name| SYNONYM * self.likeness(name)))
            .fold(0.0, f64::max)
    }
}

fn likeness(
    vocabulary: &Vocabulary,
    name: Option<&Sought>,
    fields: &[(&String, Sought)],
    taxonomy: Taxonomy<'_>,
) -> Likeness {
    let called = |name: &str| taxonomy.names_of(&record_terms::field(Some(&vocabulary.id), name));
    let paths = vocabulary.outline.paths();
    let mut pairs = Vec::new();
    for path in paths.keys() {
        let last = path.rsplit('.').next().unwrap_or(path);
        let others = called(last);
        pairs.extend(
            fields.iter().enumerate().map(|(index, (_, sought))| (sought.best(&[path, last], &others), index, path)),
        );
    }
    // The most alike are mapped first.
    pairs.retain(|(likeness, ..)| *likeness >= LEAST_LIKENESS);
    pairs.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut mapped = BTreeMap::new();
    let mut sum = 0.0;
    for (likeness, index, path) in pairs {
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
    let score = match (name.map(|name| name.best(&titles, &called("Record"))), sum / fields.len().max(1) as f64) {
        (Some(of_name), _) if fields.is_empty() => of_name,
        (Some(of_name), of_fields) => NAME_SHARE * of_name + (1.0 - NAME_SHARE) * of_fields,
        (None, of_fields) => of_fields,
    };
    let mapping = mapped.into_iter().map(|(index, path)| (fields[index].0.clone(), path.clone())).collect();
    Likeness { id: vocabulary.id.clone(), score: (score * 1000.0).round() / 1000.0, mapping }
}

impl VisibleRegistry<'_> {
    /// The data vocabularies that the reader sees and that reach the lookup's least score, the best first.
    pub fn rank_vocabularies(&self, lookup: &Lookup, limits: &Limits) -> Result<Vec<Likeness>> {
        let rank = || {
            let taxonomy = self.snapshot.knowledge.taxonomy();
            let name = lookup.name.as_deref().map(|name| Sought::new(name, taxonomy));
            let fields: Vec<_> = lookup.fields.iter().map(|field| (field, Sought::new(field, taxonomy))).collect();
            let all = self
                .vocabularies(VocabularyKind::Data)
                .into_iter()
                .map(|it| likeness(it, name.as_ref(), &fields, taxonomy));
            all.filter(|found| found.score > 0.0 && found.score >= lookup.min_score.unwrap_or(0.0)).collect::<Vec<_>>()
        };
        let overrun = |_| Error::over_limit("the lookup overran its budget (--query-budget); ask for fewer fields");
        let mut found = budget::run(&mut { limits.query_budget }, rank).map_err(overrun)?;
        found.sort_by(|a, b| b.score.total_cmp(&a.score));
        Ok(found)
    }
}
