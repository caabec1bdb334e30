//! Entries as callers write and read them.

pub use crate::broker::registry::{
    CompositionForm, ConsumerForm, PasswordForm, PeerForm, PrincipalForm, PublisherForm, QueryForm, SourceForm,
    SubscriberForm, SubscriptionForm, VocabularyForm,
};
