//! The form of a composition.

use super::common::entry_form;
use crate::model::{Id, Marking, Period};

entry_form! {
    /// A rule over the knowledge and a window of recent events. Each of its solutions is published once, as a composite
    /// event.
    ///
    /// An administrator's composition sees every event and serves everyone. Anyone else's sees only what its owner may
    /// see, and serves only the owner's subscriptions.
    #[schema(as = Composition)]
    CompositionForm {
        /// Only readers who pass this label see the composition. Its composite events carry the label too.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub label: Option<Marking>,
        /// How long an event stays in the window after it arrives, and how far apart in time two events may be.
        pub window: Period,
        /// A SPARQL CONSTRUCT that uses triple patterns, GRAPH, FILTER and BIND.
        #[schema(examples(
            "CONSTRUCT { [] a <urn:x:Meeting> } WHERE { ?a <urn:x:at> ?place . ?b <urn:x:at> ?place FILTER(STR(?a) < STR(?b)) }"
        ))]
        pub construct: String,
        /// An ontology, facts and SWRL rules in Turtle, for this composition alone.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub knowledge: Option<String>,
        /// Rules for this composition alone, each a SPARQL CONSTRUCT.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub rules: Vec<String>,
        /// One of the owner's consumers. It gets a notice when the composition has to give something up.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub notify: Option<Id>,
        /// Whose subscriptions get the composite events: `everyone` or `owner`.
        #[schema(read_only)]
        pub serves: Option<String>,
        #[serde(default)]
        #[schema(read_only)]
        pub warnings: Vec<String>,
    }
}
