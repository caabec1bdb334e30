//! The names of kinds and entries in manifests and on the command line, and their paths in the API.

use std::fmt::{self, Display};
use std::str::FromStr;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::{Error, ErrorKind, Id, Kind, Owner, Result, excerpt, suggestion};

/// Each kind with its name, followed by the other spellings that are understood.
///
/// A kind comes after those that its entries may refer to, so this is the order in which entries are applied.
pub const KINDS: [(Kind, &[&str]); 12] = [
    (Kind::Principal, &["principal", "principals"]),
    (Kind::Knowledge, &["knowledge", "kb"]),
    (Kind::Vocabulary, &["vocabulary", "vocabularies", "vocab", "vocabs"]),
    (Kind::Connection, &["connection", "connections", "conn"]),
    (Kind::Consumer, &["consumer", "consumers", "con"]),
    (Kind::Publisher, &["publisher", "publishers", "pub", "pubs"]),
    (Kind::Subscriber, &["subscriber", "subscribers"]),
    (Kind::Source, &["data-source", "data-sources", "source", "sources", "ds"]),
    (Kind::Composition, &["composition", "compositions", "comp"]),
    (Kind::Subscription, &["subscription", "subscriptions", "sub", "subs"]),
    (Kind::Query, &["registry-query", "registry-queries", "standing-query", "standing-queries", "query", "queries"]),
    (Kind::Peer, &["peer", "peers", "link", "links"]),
];

/// Finds a kind by any of its spellings. Letter case and hyphens are ignored, so `DataSource` is understood too.
pub fn parse_kind(word: &str) -> Result<Kind> {
    let normalize = |word: &str| word.replace(['-', '_', ' '], "").to_lowercase();
    let found = KINDS.iter().find(|(_, words)| words.iter().any(|known| normalize(known) == normalize(word)));
    found.map(|(kind, _)| *kind).ok_or_else(|| {
        let advice = suggestion(word, KINDS.map(|(_, words)| words[0]));
        Error::invalid(format!("`{}` is no kind of entry; {advice}", excerpt(word, 60)))
    })
}

/// The name under which a kind is printed.
pub fn kind_name(kind: Kind) -> &'static str {
    KINDS.iter().find(|(other, _)| *other == kind).map_or(kind.tag(), |(_, words)| words[0])
}

/// The path at which a kind is listed and read. Vocabularies are read by all, but written under `/v1/admin`.
pub fn list_path(kind: Kind) -> &'static str {
    if kind == Kind::Vocabulary { "/v1/vocabularies" } else { kind.path() }
}

/// The kind and id of one entry, written as `consumer/outpost`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct EntryName {
    pub kind: Kind,
    pub id: String,
}

impl EntryName {
    pub fn new(kind: Kind, id: &str) -> Result<Self> {
        if kind == Kind::Principal { id.parse::<Owner>().map(drop) } else { id.parse::<Id>().map(drop) }?;
        Ok(Self { kind, id: id.to_owned() })
    }

    /// The path at which the entry is written and deleted.
    pub fn path(&self) -> String {
        self.path_below(self.kind.path())
    }

    /// The path at which the entry is read.
    pub fn read_path(&self) -> String {
        self.path_below(list_path(self.kind))
    }

    /// The id under which the registry keeps the entry. A principal's name may not be one.
    pub fn stored_id(&self) -> Result<Id> {
        if self.kind == Kind::Principal { Ok(self.id.parse::<Owner>()?.record_id()) } else { self.id.parse() }
    }

    /// Its kind's place in [`KINDS`].
    pub fn rank(&self) -> usize {
        KINDS.iter().take_while(|(kind, _)| *kind != self.kind).count()
    }

    pub fn not_found(&self) -> Error {
        Error::new(ErrorKind::NotFound, format!("there is no {} `{}`", self.kind, self.id))
    }

    fn path_below(&self, path: &str) -> String {
        match self.kind {
            Kind::Principal => format!("{path}/{}", utf8_percent_encode(&self.id, NON_ALPHANUMERIC)),
            _ => format!("{path}/{}", self.id),
        }
    }
}

impl FromStr for EntryName {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let wrong =
            || Error::invalid(format!("`{}` is not a kind and an id, as in consumer/outpost", excerpt(text, 60)));
        let (kind, id) = text.split_once('/').ok_or_else(wrong)?;
        Self::new(parse_kind(kind)?, id)
    }
}

impl Display for EntryName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", kind_name(self.kind), self.id)
    }
}
