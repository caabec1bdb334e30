//! Plain types that every other module shares: ids, entries, events, notifications and errors.

mod audit;
mod claims;
mod delivery;
mod derived;
mod entry;
mod error;
mod event;
mod explanation;
mod fuzzy;
mod id;
mod label;
mod limits;
mod peer;
mod quality;
mod soap;
mod subscription;
mod tidings;
mod time;
mod topic;
mod vocabulary;

pub use audit::AuditRecord;
pub use claims::{Call, Claims, Password, PrincipalRecord, Quota, Standing};
pub use delivery::{Attempt, BacklogBound, Bundle, DeliveryOptions, Overflow, Payloads, RetiredSecret};
pub use derived::{Ancestor, Composition, Input, Lineage, Trouble};
pub use entry::{
    Consumer, Derive, Endpoint, EndpointFormat, Entry, Json, Kind, Lookup, Names, Profile, Publisher, Source, Stamp,
    StandingQuery, Subscriber,
};
pub use error::{Error, ErrorKind, Result, excerpt, line_and_column, listing, nearest, suggestion, too_deep};
pub use event::{
    Attachment, Bearing, Content, Data, DeadLetter, Event, EventKind, Notification, NotificationId, Originals,
    Priority, Queued, Readership, RecordChange,
};
pub use explanation::{Explanation, Fate, Ground, Obstacle, ProofStep, Verdict};
pub use fuzzy::{BoundTerm, Terms, Trapezoid};
pub use id::{Id, Key, Owner, Position, hex, random_text};
pub use label::{Category, CategoryKind, Choices, Label, Marking, is_subset, words_of};
pub use limits::Limits;
pub use peer::{LINK_PREFIX, Mode, Passage, Peer, Whence, link_id};
pub use quality::{Aspect, Quality};
pub use soap::{EndpointReference, Registration, SoapOptions, SoapVersion};
pub use subscription::{Extras, ProducerQuery, Recipients, RowPattern, Status, Subscription};
pub use tidings::{Advertisement, Fingerprint, Interest, News, Presence, Tiding, Tidings, is_usual};
pub use time::{Period, Timestamp, now, parse_expiry, parse_start, parse_time};
pub use topic::{Step, Topic, TopicPath, Topics, may_be_a_namespace};
pub use vocabulary::{Language, Schemas, VocabularyKind, VocabularySpec};
