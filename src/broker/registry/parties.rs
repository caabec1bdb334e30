//! Publishers and subscribers: the organisations behind sources and subscriptions.

use super::form::Reading;
use super::member::{MemberDraft, MemberForm, member_form};
use crate::engine::routing::Member;
use crate::model::{Entry, Publisher, Result, Subscriber};

member_form! {
    /// Who publishes. Its properties and its constraint hold for every data source that names it.
    #[schema(as = Publisher)]
    PublisherForm {
        /// Where its own service is, for others to read.
        #[serde(skip_serializing_if = "Option::is_none")]
        address: Option<String>,
    }
}

member_form! {
    /// Who subscribes. Its properties and its constraint hold for every subscription that names it.
    #[schema(as = Subscriber)]
    SubscriberForm {
        /// Where its own service is, for others to read.
        #[serde(skip_serializing_if = "Option::is_none")]
        address: Option<String>,
    }
}

impl MemberForm for PublisherForm {
    type Details = Publisher;

    fn details(self, _: &MemberDraft<'_, Publisher>) -> Result<Publisher> {
        Ok(Publisher { address: self.address })
    }

    fn shown(entry: &Entry<Member<Publisher>>, _: &Reading<'_>) -> Self {
        Self { address: entry.spec.address.clone(), ..Self::default() }
    }
}

impl MemberForm for SubscriberForm {
    type Details = Subscriber;

    fn details(self, _: &MemberDraft<'_, Subscriber>) -> Result<Subscriber> {
        Ok(Subscriber { address: self.address })
    }

    fn shown(entry: &Entry<Member<Subscriber>>, _: &Reading<'_>) -> Self {
        Self { address: entry.spec.address.clone(), ..Self::default() }
    }
}
