//! What requests to the registry and their answers have in common. Plain data, no locks.

mod paging;
mod response;
mod target;

pub use self::paging::{ListRequest, Listed, Page};
pub use self::response::{EntryView, Versioned};
pub use self::target::{Precondition, Target, Versions};
