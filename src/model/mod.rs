//! Plain types that every other module shares: ids, entries, events, notifications and errors.
//!
//! Three of them carry the product. An [`Entry`] is something in the registry, such as a source or a subscription. An
//! [`Event`] is what a publisher said. A [`Notification`] is one event on its way to one consumer. All three take their
//! order from a [`Position`] in the log, and have a [`Label`] that says who may see them.
//!
//! They are values, with no I/O. Those that recur, such as labels and owners' names, are interned in process-wide
//! tables under a short lock, so that a million subscriptions share one copy.

mod alert;
mod attributes;
mod audit;
mod broker_url;
mod claims;
pub mod collections;
mod connection;
mod consumer;
mod csv;
mod declaration;
mod delivery;
mod delivery_record;
mod derived;
mod entry;
mod entry_name;
mod error;
mod event;
mod explanation;
mod fingerprint;
pub mod forms;
mod fuzzy;
mod id;
mod input;
mod kind;
mod label;
mod limits;
mod member;
mod notification;
mod oauth2;
mod object;
mod peer;
mod protocol;
mod quality;
mod query;
mod recall;
mod release;
mod signature;
mod soap;
mod subscription;
mod time;
mod topic;
mod vocabulary;

pub use alert::{Alert, PartitionId, PartitionStatus};
pub use attributes::Attributes;
pub use audit::AuditRecord;
pub use broker_url::{BrokerUrl, Server};
pub use claims::{Claims, LastCall, Password, PrincipalRecord, Quota, StoredClaims};
#[cfg(feature = "kafka")]
pub use connection::SaslMechanism;
pub use connection::{Connection, ConnectionUser, Credentials};
pub use consumer::{Consumer, Endpoint, EndpointFormat, Originals};
pub use csv::{CsvOptions, DateOrder, DecimalMark, Delimiter};
pub use declaration::{Advertisement, Declaration, DeclarationBody, DeclarationSet, Interest, Presence, is_default};
pub use delivery::{Attempt, BacklogBound, Bundle, DeliveryOptions, Overflow, Payloads, RetiredSecret};
pub use delivery_record::{DeliveryFact, DeliveryRecord, DeliveryState, DeliveryStep, DeliverySummary, Recipient, Via};
pub use derived::{Ancestor, Composition, Lineage, OrderValue, Origins, StreamInput, Trouble};
pub use entry::{Entry, EntryMetadata, Json};
pub use entry_name::{EntryName, KINDS, kind_name, list_path, parse_kind};
pub use error::{
    Error, ErrorCode, ErrorKind, Result, excerpt, line_and_column, listing, nearest, suggestion, too_deep,
};
pub use event::{Attachment, Audience, Content, Event, EventKind, Priority, RecordChange};
pub use explanation::{ConsumerVerdict, Explanation, Ground, Obstacle, ProofStep, Verdict};
pub use fingerprint::Fingerprint;
pub use fuzzy::{BoundTerm, Terms, Trapezoid};
pub use id::{Id, Key, Owner, Position, RegistryVersion, hex, random_text};
pub use input::{
    FeedInput, InputMessage, InputOrigin, MessagePosition, RejectedMessage, ResumePosition, SourceInput, Start,
    TOMBSTONE_HEADER, TopicInput,
};
pub use kind::Kind;
pub use label::{Category, CategoryKind, Choices, Label, Marking, is_subset, words_of};
pub use limits::Limits;
pub use member::{Derive, KeyFields, Profile, PropertyVocabularies, Publisher, Source, Subscriber};
pub use notification::{
    AccessAttributes, DeadLetter, Notification, NotificationData, NotificationId, QueuedNotification,
};
pub use oauth2::OAuth2;
pub use peer::{LINK_PREFIX, Mode, Peer, PeerProvenance, RemoteSource, link_id};
pub use protocol::{Protocol, TopicUse};
pub use quality::{Aspect, Quality};
pub use query::{Lookup, StandingQuery};
pub use recall::{Recall, RecallNotice, RecallRequest};
pub use release::{Release, StoredRelease};
pub use signature::WebhookSecret;
pub use soap::{EndpointReference, Registration, SoapOptions, SoapVersion};
pub use subscription::{Join, ProducerQuery, Recipients, RowPattern, Status, Subscription, SubscriptionExtras};
pub use time::{Period, Timestamp, now, parse_expiry, parse_start, parse_time};
pub use topic::{Step, Topic, TopicPath, TopicSpelling, Topics, may_be_a_namespace};
pub use vocabulary::{Language, SchemaFiles, Schemas, VocabularyKind, VocabularySpec};
