//! Publishers and subscribers: the organisations behind sources and subscriptions.

use crate::broker::registry::entries::{MemberBuildContext, MemberForm, ViewContext};
use crate::engine::routing::Member;
use crate::model::forms::{PublisherForm, SubscriberForm};
use crate::model::{Entry, Publisher, Result, Subscriber};

impl MemberForm for PublisherForm {
    type Details = Publisher;

    fn build_details(self, _: &MemberBuildContext<'_, Publisher>) -> Result<Publisher> {
        Ok(Publisher { address: self.address })
    }

    fn show_details(entry: &Entry<Member<Publisher>>, _: &ViewContext<'_>) -> Self {
        Self { address: entry.spec.address.clone(), ..Self::default() }
    }
}

impl MemberForm for SubscriberForm {
    type Details = Subscriber;

    fn build_details(self, _: &MemberBuildContext<'_, Subscriber>) -> Result<Subscriber> {
        Ok(Subscriber { address: self.address })
    }

    fn show_details(entry: &Entry<Member<Subscriber>>, _: &ViewContext<'_>) -> Self {
        Self { address: entry.spec.address.clone(), ..Self::default() }
    }
}
