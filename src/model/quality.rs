//! The quality of an event, as its publisher states it. Each community agrees on its own scales.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::Error;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Aspect {
    Precision,
    Accuracy,
    Importance,
    Trust,
}

/// The value of each stated aspect, as the text of a decimal number.
pub type Quality = BTreeMap<Aspect, String>;

impl Aspect {
    pub const ALL: [Self; 4] = [Self::Precision, Self::Accuracy, Self::Importance, Self::Trust];

    pub fn name(self) -> &'static str {
        match self {
            Self::Precision => "precision",
            Self::Accuracy => "accuracy",
            Self::Importance => "importance",
            Self::Trust => "trust",
        }
    }

    /// The property by which an event's graph states it.
    pub fn iri(self) -> String {
        format!("urn:infod:{}", self.name())
    }
}

impl FromStr for Aspect {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::ALL.into_iter().find(|aspect| aspect.name() == text).ok_or_else(|| Error::invalid("no aspect of quality"))
    }
}
