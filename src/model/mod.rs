//! Plain types that every other module shares: ids, entries, events, notifications and errors.

mod entry;
mod error;
mod event;
mod id;
mod label;
mod limits;
mod time;

pub use entry::{Consumer, Endpoint, Entry, Kind, Recipients, Source, Stamp, Status, Subscription};
pub use error::{Error, ErrorKind, Result, excerpt, line_and_column, listing};
pub use event::{Content, DeadLetter, Event, Notification, NotificationId, Priority, Queued};
pub use id::{Id, Key, Owner, Position};
pub use label::Label;
pub use limits::Limits;
pub use time::{Period, Timestamp, now, parse_expiry, parse_time};
