//! The registry's entries, the audit log, and the state that belongs to single entries.
//!
//! The table `entries` is a log that keeps only each entry's last change. A gateway catches up by reading the rows
//! after the position that it knows. A deleted entry keeps a row without a body, which tells other gateways of the
//! deletion. Entries are written only under the log's lock, and are read from any task.

mod audit;
mod demands;
mod entries;
mod entry_state;
mod history;
mod holds;
mod patches;
mod results;
mod sets;
mod tables;

pub use audit::AuditQuery;
pub use entries::{ChangeRow, StoredChange};
pub use results::StandingResults;
pub use sets::{SetMembers, SetName};

pub use patches::PatchRow;
pub use tables::TableChange;
