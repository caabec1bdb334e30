//! The forms of publishers and subscribers.

use super::common::member_form;

member_form! {
    /// Who publishes. Its properties and its constraint hold for every data source that names it.
    #[schema(as = Publisher)]
    PublisherForm {
        /// Where its own service is, for others to read.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub address: Option<String>,
    }
}

member_form! {
    /// Who subscribes. Its properties and its constraint hold for every subscription that names it.
    #[schema(as = Subscriber)]
    SubscriberForm {
        /// Where its own service is, for others to read.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub address: Option<String>,
    }
}
