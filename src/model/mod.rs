//! Plain types that every other module shares: ids, entries, events, notifications and errors.

mod audit;
mod claims;
mod delivery;
mod entry;
mod error;
mod event;
mod id;
mod label;
mod limits;
mod time;
mod vocabulary;

pub use audit::AuditRecord;
pub use claims::{Call, Claims, PrincipalRecord, Quota, Standing};
pub use delivery::{Attempt, BacklogBound, Bundle, DeliveryOptions, Overflow, RetiredSecret};
pub use entry::{
    Consumer, Derive, Endpoint, Entry, Json, Kind, Names, Profile, Publisher, Recipients, Source, Stamp, StandingQuery,
    Status, Subscriber, Subscription,
};
pub use error::{Error, ErrorKind, Result, excerpt, line_and_column, listing, nearest, suggestion, too_deep};
pub use event::{
    Bearing, Content, Data, DeadLetter, Event, EventKind, Notification, NotificationId, Priority, Queued, RecordChange,
};
pub use id::{Id, Key, Owner, Position, hex};
pub use label::{Category, CategoryKind, Choices, Label, Marking, is_subset, words_of};
pub use limits::Limits;
pub use time::{Period, Timestamp, now, parse_expiry, parse_time};
pub use vocabulary::{Language, Schemas, VocabularyKind, VocabularySpec};
