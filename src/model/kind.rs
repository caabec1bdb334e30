//! The kinds of entry, with their names in the database, in URLs and in messages.

use std::fmt::{self, Display};

use super::{Error, ErrorKind, Id};

/// What a registry entry is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Knowledge,
    Vocabulary,
    Publisher,
    Source,
    Subscriber,
    Consumer,
    Subscription,
    Query,
    Composition,
    /// An administrator's record of a principal.
    Principal,
    /// When a principal last called.
    Calls,
    Password,
    Peer,
    /// What a peer has declared to this gateway.
    Declarations,
    Connection,
}

impl Kind {
    pub const ALL: [Self; 15] = [
        Self::Knowledge,
        Self::Vocabulary,
        Self::Publisher,
        Self::Source,
        Self::Subscriber,
        Self::Consumer,
        Self::Subscription,
        Self::Query,
        Self::Composition,
        Self::Principal,
        Self::Calls,
        Self::Password,
        Self::Peer,
        Self::Declarations,
        Self::Connection,
    ];

    /// The kind's name in the database.
    pub fn tag(self) -> &'static str {
        match self {
            Self::Knowledge => "knowledge",
            Self::Vocabulary => "vocabulary",
            Self::Publisher => "publisher",
            Self::Source => "source",
            Self::Subscriber => "subscriber",
            Self::Consumer => "consumer",
            Self::Subscription => "subscription",
            Self::Query => "query",
            Self::Composition => "composition",
            Self::Principal => "principal",
            Self::Calls => "calls",
            Self::Password => "password",
            Self::Peer => "peer",
            Self::Declarations => "tidings",
            Self::Connection => "connection",
        }
    }

    /// The path of this kind's collection, below the gateway's public URL.
    pub fn path(self) -> &'static str {
        match self {
            Self::Knowledge => "/v1/admin/knowledge",
            Self::Vocabulary => "/v1/admin/vocabularies",
            Self::Publisher => "/v1/publishers",
            Self::Source => "/v1/data-sources",
            Self::Subscriber => "/v1/subscribers",
            Self::Consumer => "/v1/consumers",
            Self::Subscription => "/v1/subscriptions",
            Self::Query => "/v1/registry/queries",
            Self::Composition => "/v1/compositions",
            Self::Principal | Self::Calls | Self::Password => "/v1/admin/principals",
            Self::Peer | Self::Declarations => "/v1/admin/peers",
            Self::Connection => "/v1/admin/connections",
        }
    }

    /// The URL at which any caller reads an entry.
    pub fn url(self, public_url: &str, id: impl Display) -> String {
        format!("{public_url}{}/{id}", if self == Self::Vocabulary { "/v1/vocabularies" } else { self.path() })
    }

    pub fn not_found(self, id: &Id) -> Error {
        Error::new(ErrorKind::NotFound, format!("there is no {self} `{id}`; PUT {}/{id} creates it", self.path()))
    }
}

impl Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Knowledge => "knowledge document",
            Self::Source => "data source",
            Self::Query => "standing query",
            Self::Principal => "principal record",
            other => other.tag(),
        })
    }
}
