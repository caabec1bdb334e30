//! The entry that a request is about, and the conditions on its version.

use crate::model::{EntryMetadata, Error, ErrorKind, Id, Kind, Position, Result};

/// The entry that a request is about.
#[derive(Clone)]
pub struct Target {
    pub id: Id,
    pub precondition: Precondition,
    /// What stands in the change's way is to give way.
    pub cascade: bool,
}

/// `If-Match` and `If-None-Match`.
#[derive(Debug, Clone, Default)]
pub struct Precondition {
    pub if_match: Option<Versions>,
    pub if_none_match: Option<Versions>,
}

#[derive(Debug, Clone)]
pub enum Versions {
    Any,
    Listed(Vec<Position>),
}

impl Versions {
    pub fn matches(&self, current: Option<Position>) -> bool {
        current.is_some_and(|current| match self {
            Self::Any => true,
            Self::Listed(versions) => versions.contains(&current),
        })
    }
}

impl Target {
    pub fn new(id: Id) -> Self {
        Self { id, precondition: Precondition::default(), cascade: false }
    }

    pub fn check(&self, kind: Kind, current: Option<&EntryMetadata>) -> Result<()> {
        let version = current.map(|meta| meta.position);
        let Precondition { if_match: one_of, if_none_match: none_of } = &self.precondition;
        let problem = match current {
            _ if none_of.as_ref().is_some_and(|versions| versions.matches(version)) => {
                "exists already, against If-None-Match"
            }
            _ if one_of.as_ref().is_none_or(|versions| versions.matches(version)) => return Ok(()),
            Some(_) => "has changed since the ETag in If-Match; GET it again",
            None => "does not exist, against If-Match",
        };
        Err(Error::new(ErrorKind::PreconditionFailed, format!("the {kind} `{}` {problem}", self.id)))
    }
}
