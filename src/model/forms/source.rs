//! The form of a data source.

use super::common::member_form;
use crate::model::{CsvOptions, Derive, Id, KeyFields, Registration};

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
        /// Only RegisterPublisher sets it, and a `PUT` keeps it.
        #[serde(skip)]
        pub registration: Option<Registration>,
    }
}
