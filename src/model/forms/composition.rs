//! The form of a composition.

use super::common::entry_form;
use crate::model::{Id, Marking, Period};

entry_form! {
    /// A rule over the knowledge and a window of events. Each of its solutions fires once, as an event.
    ///
    /// An administrator's sees every event and serves everyone. Another's sees what its owner may, and serves only their subscriptions.
    #[schema(as = Composition)]
    CompositionForm {
        /// It is shown only to those who pass this, which its composites carry too.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub label: Option<Marking>,
        /// How long an event stays after it arrives, and how far apart in time two may be.
        pub window: Period,
        /// A CONSTRUCT of triple patterns, GRAPH, FILTER and BIND.
        #[schema(examples(
            "CONSTRUCT { [] a <urn:x:Meeting> } WHERE { ?a <urn:x:at> ?place . ?b <urn:x:at> ?place FILTER(STR(?a) < STR(?b)) }"
        ))]
        pub construct: String,
        /// An ontology, facts and SWRL rules in Turtle, for this composition alone.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub knowledge: Option<String>,
        /// Likewise, rules as CONSTRUCTs.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub rules: Vec<String>,
        /// One of the owner's consumers, which is told when the composition has to give something up.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub notify: Option<Id>,
        /// `everyone`, or `owner`.
        #[schema(read_only)]
        pub serves: Option<String>,
        #[serde(default)]
        #[schema(read_only)]
        pub warnings: Vec<String>,
    }
}
