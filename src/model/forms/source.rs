//! The form of a data source.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::common::member_form;
use crate::model::{CsvOptions, Derive, Id, KeyFields, OAuth2, Period, Registration, Release, Start};

member_form! {
    /// A stream of events. Only its owner publishes through it.
    #[schema(as = DataSource)]
    SourceForm {
        /// The publisher behind this source. It must have the same owner.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub publisher: Option<Id>,
        /// A data vocabulary. If it is set, every event must be a valid record of it.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub vocabulary: Option<Id>,
        /// The path of a field that identifies a record, or a list of such paths. A source with a key holds the current
        /// record for each of its values.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub key: Option<KeyFields>,
        /// The path to the records, if they are inside a wrapper document.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schema(examples("entity", "entry.content.alert"))]
        pub records: Option<String>,
        /// The path of a field that lists the keys which a record supersedes. CAP's `sender,identifier,sent` is read by
        /// its parts.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schema(examples("references"))]
        pub replaces: Option<String>,
        /// The encoding of files that do not state one in a byte order mark, their Content-Type or an XML declaration;
        /// by default UTF-8.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schema(examples("windows-1252"))]
        pub charset: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub csv: Option<CsvOptions>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub derive: Option<Derive>,
        /// A filter that describes what the source can publish. If it is set, the `notify` consumer also gets notices
        /// about demand.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schema(examples("pixels BETWEEN 256 AND 1024 AND sector IN ('north', 'east')"))]
        pub offer: Option<String>,
        /// Where the source reads its events by itself. Only the owner and `admin` are shown it.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub input: Option<InputForm>,
        /// With `false`, the broker of the `input` is the log. An event is then stored only if a queue needs it.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schema(default = true)]
        pub history: Option<bool>,
        /// Puts the current records of a keyed source in the knowledge, under the source's label. It needs `admin`.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        pub knowledge: bool,
        /// Makes the source publish a reduced copy of another's records. It needs the role `releaser`, and is shown only to
        /// those who pass the labels that it lowers.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub release: Option<Release>,
        /// Only RegisterPublisher sets it, and a `PUT` keeps it.
        #[serde(skip)]
        pub registration: Option<Registration>,
    }
}

/// A topic of a message broker, given by `connection` and `topic`, or a feed to poll, given by `url` and `every`.
#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(remote = "Self", default, deny_unknown_fields, expecting = "an object with a `connection` or a `url`")]
#[schema(as = Input)]
pub struct InputForm {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connection: Option<Id>,
    /// It may have the broker's wildcards. For Kafka, that is a regular expression which starts with `^`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(examples("sensors/+/temperature"))]
    pub topic: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start: Option<Start>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// The time between two polls, at least a second.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub every: Option<Period>,
    /// Whether each answer of the feed is the whole state of the keyed source.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<bool>,
    /// Headers to send with each poll. Only the owner is shown them. A `PUT` that leaves them out keeps them, unless
    /// the URL's scheme, host or port changes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub headers: Option<BTreeMap<String, String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub oauth2: Option<OAuth2>,
    /// For a topic, the type of the messages that state none; by default JSON, or the vocabulary's binary form. For a
    /// feed, the type to assume whatever its server says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub media_type: Option<String>,
}
