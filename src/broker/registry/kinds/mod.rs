//! Each kind of entry: how its form is validated, stored and shown, and the operations that only it has.
//!
//! To add a field, declare it in the kind's form in [`model::forms`](crate::model::forms) and in its stored type in
//! [`model`](crate::model). Then carry it over in both directions here, in the kind's `build` and `show`.
//! [`Form`](super::Form) says when each method runs, and which of them holds the log's lock.

mod composition;
mod connection;
mod consumer;
mod faults;
mod input;
mod knowledge;
mod parties;
mod peer;
mod release;
mod source;
mod standing_query;
mod subscription;
mod vocabulary;

pub use self::consumer::RotatedSecret;
pub use self::knowledge::{
    CheckedChange, DocumentVersion, KnowledgeEdits, KnowledgeReport, LabelledDocument, document_label, preview_document,
};
pub use self::subscription::add_temporary_subscription;
pub use self::vocabulary::replacement::preview_importers;
