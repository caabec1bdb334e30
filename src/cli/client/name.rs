//! What people call kinds and entries, and where those live.

use std::fmt::{self, Display};
use std::str::FromStr;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::model::{Error, ErrorKind, Id, Kind, Owner, Result, excerpt, suggestion};

/// Each kind after those that its entries may name; with its word, and then the others that are understood.
pub const KINDS: [(Kind, &[&str]); 11] = [
    (Kind::Principal, &["principal", "principals"]),
    (Kind::Knowledge, &["knowledge", "kb"]),
    (Kind::Vocabulary, &["vocabulary", "vocabularies", "vocab", "vocabs"]),
    (Kind::Consumer, &["consumer", "consumers", "con"]),
    (Kind::Publisher, &["publisher", "publishers", "pub", "pubs"]),
    (Kind::Subscriber, &["subscriber", "subscribers"]),
    (Kind::Source, &["data-source", "data-sources", "source", "sources", "ds"]),
    (Kind::Composition, &["composition", "compositions", "comp"]),
    (Kind::Subscription, &["subscription", "subscriptions", "sub", "subs"]),
    (Kind::Query, &["registry-query", "registry-queries", "standing-query", "standing-queries", "query", "queries"]),
    (Kind::Peer, &["peer", "peers", "link", "links"]),
];

/// Letter case and hyphens do not count, so `DataSource` does too.
pub fn kind_named(word: &str) -> Result<Kind> {
    let plain = |word: &str| word.replace(['-', '_', ' '], "").to_lowercase();
    let found = KINDS.iter().find(|(_, words)| words.iter().any(|known| plain(known) == plain(word)));
    found.map(|(kind, _)| *kind).ok_or_else(|| {
        let cure = suggestion(word, KINDS.map(|(_, words)| words[0]));
        Error::invalid(format!("`{}` is no kind of entry; {cure}", excerpt(word, 60)))
    })
}

pub fn word_for(kind: Kind) -> &'static str {
    KINDS.iter().find(|(other, _)| *other == kind).map_or(kind.tag(), |(_, words)| words[0])
}

/// Where any caller who may do so lists and reads the kind.
pub fn list_path(kind: Kind) -> &'static str {
    if kind == Kind::Vocabulary { "/v1/vocabularies" } else { kind.path() }
}

/// One entry, written as `consumer/outpost`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Name {
    pub kind: Kind,
    pub id: String,
}

impl Name {
    pub fn new(kind: Kind, id: &str) -> Result<Self> {
        if kind == Kind::Principal { id.parse::<Owner>().map(drop) } else { id.parse::<Id>().map(drop) }?;
        Ok(Self { kind, id: id.to_owned() })
    }

    /// Where it is written.
    pub fn path(&self) -> String {
        self.below(self.kind.path())
    }

    pub fn reading_path(&self) -> String {
        self.below(list_path(self.kind))
    }

    pub fn not_found(&self) -> Error {
        Error::new(ErrorKind::NotFound, format!("there is no {} `{}`", self.kind, self.id))
    }

    fn below(&self, path: &str) -> String {
        match self.kind {
            Kind::Principal => format!("{path}/{}", utf8_percent_encode(&self.id, NON_ALPHANUMERIC)),
            _ => format!("{path}/{}", self.id),
        }
    }
}

impl FromStr for Name {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let wrong =
            || Error::invalid(format!("`{}` is not a kind and an id, as in consumer/outpost", excerpt(text, 60)));
        let (kind, id) = text.split_once('/').ok_or_else(wrong)?;
        Self::new(kind_named(kind)?, id)
    }
}

impl Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", word_for(self.kind), self.id)
    }
}
