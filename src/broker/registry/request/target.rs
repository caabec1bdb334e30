//! The entry that a request is about, and the conditions on its version.

use crate::model::{EntryMetadata, Error, ErrorKind, Id, Kind, Position, Result};

/// The entry that a request is about.
#[derive(Clone)]
pub struct Target {
    pub id: Id,
    pub precondition: Precondition,
    /// Whether to change or delete other entries that stand in the way, where the request would otherwise be refused.
    pub cascade: bool,
}

/// The conditions of HTTP's `If-Match` and `If-None-Match` headers (RFC 9110, section 13.1).
#[derive(Debug, Clone, Default)]
pub struct Precondition {
    pub if_match: Option<Versions>,
    pub if_none_match: Option<Versions>,
}

/// The value of such a header: `*`, or a list of entity tags.
#[derive(Debug, Clone)]
pub enum Versions {
    Any,
    Listed(Vec<Position>),
}

impl Precondition {
    /// The entry must have this version.
    pub fn at(version: Position) -> Self {
        Self { if_match: Some(Versions::Listed(vec![version])), if_none_match: None }
    }
}

impl Versions {
    /// `current` is `None` if the entry does not exist, which nothing matches.
    pub fn matches(&self, current: Option<Position>) -> bool {
        current.is_some_and(|current| match self {
            Self::Any => true,
            Self::Listed(versions) => versions.contains(&current),
        })
    }
}

impl Target {
    /// A target without conditions, and without `cascade`.
    pub fn new(id: Id) -> Self {
        Self { id, precondition: Precondition::default(), cascade: false }
    }

    /// Fails if the precondition does not hold for the entry as it is. `current` is `None` if there is no such entry.
    pub fn check(&self, kind: Kind, current: Option<&EntryMetadata>) -> Result<()> {
        let version = current.map(|meta| meta.position);
        let Precondition { if_match, if_none_match } = &self.precondition;
        let problem = match current {
            _ if if_none_match.as_ref().is_some_and(|versions| versions.matches(version)) => {
                "exists already, against If-None-Match"
            }
            _ if if_match.as_ref().is_none_or(|versions| versions.matches(version)) => return Ok(()),
            Some(_) => "has changed since the ETag in If-Match; GET it again",
            None => "does not exist, against If-Match",
        };
        Err(Error::new(ErrorKind::PreconditionFailed, format!("the {kind} `{}` {problem}", self.id)))
    }
}
