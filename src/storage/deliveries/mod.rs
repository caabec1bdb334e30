//! The delivery record: who has had which event, and what was made from it.
//!
//! Records are only ever appended, many to a row, until retention deletes the row. There is no index entry for each event.
//! An event's id starts with a time, its *locator*, and the records of a row have locators that lie close together. So
//! one index on the rows' ranges of locators leads to all that is known of an event.
//!
//! | File | What it does |
//! |---|---|
//! | `rows` | Packs records into rows, and unpacks them |
//! | `write` | Appends records, and makes those of a journal's derived events |
//! | `read` | Finds records by event, or by owner and time |

mod read;
mod rows;
mod write;

pub use read::{DeliveryCursor, Descent};
pub(super) use write::append_records;
