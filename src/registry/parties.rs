//! Publishers and subscribers: the organisations behind sources and subscriptions.

use super::form::Reading;
use super::member::{MemberDraft, MemberForm, member_form};
use crate::model::{Entry, Id, Owner, Publisher, Result, Subscriber};
use crate::routing::Member;

member_form! {
    /// Who publishes. Its properties and its constraint hold for every data source that names it.
    #[schema(as = Publisher)]
    PublisherForm {}
}

member_form! {
    /// Who subscribes. Its properties and its constraint hold for every subscription that names it.
    #[schema(as = Subscriber)]
    SubscriberForm {}
}

impl MemberForm for PublisherForm {
    type Details = Publisher;

    fn details(self, _: &MemberDraft<'_, Publisher>) -> Result<Publisher> {
        Ok(Publisher {})
    }

    fn shown(_: &Entry<Member<Publisher>>, _: &Reading<'_>) -> Self {
        Self::default()
    }
}

impl MemberForm for SubscriberForm {
    type Details = Subscriber;

    fn details(self, _: &MemberDraft<'_, Subscriber>) -> Result<Subscriber> {
        Ok(Subscriber {})
    }

    fn shown(_: &Entry<Member<Subscriber>>, _: &Reading<'_>) -> Self {
        Self::default()
    }
}
