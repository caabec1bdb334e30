//! The forms of publishers and subscribers.

use super::common::member_form;

member_form! {
    /// The organisation behind some data sources. Its properties and its constraint apply to every source that names
    /// it.
    #[schema(as = Publisher)]
    PublisherForm {
        /// The address of the publisher's own service, for others to read.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub address: Option<String>,
    }
}

member_form! {
    /// The organisation behind some subscriptions. Its properties and its constraint apply to every subscription that
    /// names it.
    #[schema(as = Subscriber)]
    SubscriberForm {
        /// The address of the subscriber's own service, for others to read.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub address: Option<String>,
    }
}
