//! A subscription's joins, compiled. They are evaluated in `dispatch::joins`.

use std::sync::Arc;

use super::member::{AnyMember, Member};
use super::registry_view::RegistryView;
use crate::engine::filter::{Catalogue, ParseContext, PathRoot, ValueExpression};
use crate::engine::reasoning::Knowledge;
use crate::engine::scalar::Type;
use crate::engine::schema::Vocabulary;
use crate::model::{Error, Id, Join, Result, Subscription, VocabularyKind};

pub const MAX_JOINS: usize = 8;

pub struct CompiledJoin {
    pub name: String,
    pub source: Id,
    /// One expression for each field of the source's key.
    pub key: Vec<ValueExpression>,
}

impl CompiledJoin {
    pub(super) fn compile(name: &str, Join { source, key }: &Join, context: ParseContext<'_>) -> Result<Self> {
        let is_word = name.starts_with(|it: char| it.is_ascii_alphabetic())
            && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
        if !is_word {
            return Err(Error::invalid("its name must be a letter, followed by letters, digits or `_`"));
        }
        if PathRoot::NAMES.iter().any(|(taken, _)| taken.eq_ignore_ascii_case(name)) {
            return Err(Error::invalid(format!("`{name}.` has a meaning in filters already; choose another name")));
        }
        let key = ValueExpression::parse_list(key, context).map_err(|error| error.in_field("key"))?;
        if key.iter().any(|part| part.paths.mentions(PathRoot::Joined)) {
            return Err(Error::invalid("it is an expression on the event, and cannot read a join").in_field("key"));
        }
        Ok(Self { name: name.to_owned(), source: source.clone(), key })
    }

    /// Checks it against its source, and returns its warnings.
    pub(super) fn validate(&self, registry: &dyn RegistryView, catalogue: &dyn Catalogue) -> Result<Vec<String>> {
        let Self { source, key, .. } = self;
        match registry.key_length(source) {
            Some(0) => {
                Err(Error::invalid(format!("`{source}` has no `key`, so it holds no records")).in_field("source"))
            }
            Some(fields) if fields != key.len() => {
                let problem = format!("the key of `{source}` needs {fields} value(s), and this gives {}", key.len());
                Err(Error::invalid(problem).in_field("key"))
            }
            _ => {
                let checked = key.iter().map(|part| part.check(catalogue, Some(Type::Any)));
                Ok(checked.collect::<Result<Vec<_>>>().map_err(|error| error.in_field("key"))?.concat())
            }
        }
    }
}

impl Member<Subscription> {
    /// Refuses a join's name where it would silently be read as a field of the event, unless a key shows that there is one.
    pub fn check_join_names(&self) -> Result<()> {
        let joins = &self.plan.joins;
        let is_in_a_key =
            |name: &str| joins.iter().flat_map(|join| &join.key).any(|part| part.paths.reads_event_field(name));
        let is_misread =
            |name: &&String| !is_in_a_key(name) && self.paths().iter().any(|paths| paths.reads_event_field(name));
        joins.iter().map(|join| &join.name).find(is_misread).map_or(Ok(()), |name| Err(Error::invalid(format!(
  "`{name}` is a join, which only `filter` and `select` read, and only as `{name}.field`; to ask whether there is a record, test a field of its key with IS NOT NULL"))))
    }
}

/// A registry in which the names of a subscription's joins stand for their sources' vocabularies.
pub(super) struct WithJoins<'a>(pub &'a dyn RegistryView, pub &'a [CompiledJoin]);

impl Catalogue for WithJoins<'_> {
    fn vocabulary(&self, id: &Id) -> Option<&Vocabulary> {
        self.0.vocabulary(id)
    }

    fn vocabularies(&self, kind: VocabularyKind) -> Vec<&Vocabulary> {
        self.0.vocabularies(kind)
    }

    fn knowledge(&self) -> Arc<Knowledge> {
        self.0.knowledge()
    }

    fn joined_vocabulary(&self, name: &str) -> Option<&Id> {
        self.0.source_vocabulary(&self.1.iter().find(|join| join.name == name)?.source)
    }
}
