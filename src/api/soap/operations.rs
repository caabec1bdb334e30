//! The table of all SOAP operations. Both dispatch and the WSDL are driven by it.

use std::pin::Pin;

use super::call::{Call, OperationResult};
use super::element::Element;
use super::fault::Fault;
use super::fault_names::{
    BASE_FAULT, INVALID_CONTENT, INVALID_FILTER, INVALID_PRODUCER, INVALID_TOPIC, MULTIPLE_TOPICS, NO_CURRENT_MESSAGE,
    REGISTRATION_REJECTED, RESOURCE_UNKNOWN, UNACCEPTABLE_INITIAL_TERMINATION, UNACCEPTABLE_TERMINATION,
    UNKNOWN_PROPERTY, UNKNOWN_TOPIC_DIALECT, UNRECOGNIZED_POLICY, UNSUPPORTED_POLICY,
};
use super::{
    entries, instances, metadata, names, notify, properties, pull_points, registrations, subscriptions, vocabularies,
};
use crate::model::forms::{ConsumerForm, PublisherForm, SourceForm, SubscriberForm, SubscriptionForm};
use crate::model::{Error, VocabularyKind, nearest};

/// One row of [`OPERATIONS`].
pub struct Operation {
    /// The qualified name of the request's element.
    pub name: &'static str,
    /// The path of the port type in the operation's OASIS action URI. It is empty for an INFOD operation.
    port: &'static str,
    /// The faults that the operation declares. The first is the default for an error that has not been given a name.
    faults: &'static [&'static str],
    handler: for<'a> fn(&'a Call<'a>) -> Pin<Box<dyn Future<Output = OperationResult> + Send + 'a>>,
}

/// Builds the table. A row is `"ELEMENT" in "PORT" => handler, with ARGUMENT, or [FAULTS];`, in which `in`, `with` and
/// `or` are optional.
macro_rules! operations {
    ($($name:literal $(in $port:literal)? => $handler:path $(, with $argument:expr)? $(, or [$($fault:expr),*])?;)*) => {
        &[$(Operation {
            name: $name,
            port: concat!($($port)?),
            faults: &[$($($fault),*)?],
            handler: |call| Box::pin($handler(call $(, $argument)?)),
        }),*]
    };
}

pub static OPERATIONS: &[Operation] = operations! {
    "wsnt:Notify" in "wsn/bw-2/NotificationConsumer" => notify::notify;
    "wsnt:Subscribe" in "wsn/bw-2/NotificationProducer" => subscriptions::subscribe, or [
        "wsnt:SubscribeCreationFailedFault", INVALID_FILTER, UNKNOWN_TOPIC_DIALECT, INVALID_TOPIC, INVALID_PRODUCER,
        INVALID_CONTENT, UNACCEPTABLE_INITIAL_TERMINATION, UNRECOGNIZED_POLICY, UNSUPPORTED_POLICY
    ];
    "wsnt:GetCurrentMessage" in "wsn/bw-2/NotificationProducer" => notify::get_current_message,
        or [BASE_FAULT, UNKNOWN_TOPIC_DIALECT, INVALID_TOPIC, MULTIPLE_TOPICS, NO_CURRENT_MESSAGE];
    "wsnt:Renew" in "wsn/bw-2/SubscriptionManager" => subscriptions::renew, or [BASE_FAULT, UNACCEPTABLE_TERMINATION];
    "wsnt:Unsubscribe" in "wsn/bw-2/SubscriptionManager" => subscriptions::unsubscribe,
        or ["wsnt:UnableToDestroySubscriptionFault"];
    "wsnt:PauseSubscription" in "wsn/bw-2/SubscriptionManager" => subscriptions::set_paused, with true,
        or ["wsnt:PauseFailedFault"];
    "wsnt:ResumeSubscription" in "wsn/bw-2/SubscriptionManager" => subscriptions::set_paused, with false,
        or ["wsnt:ResumeFailedFault"];
    "wsnt:CreatePullPoint" in "wsn/bw-2/CreatePullPoint" => pull_points::create, or ["wsnt:UnableToCreatePullPointFault"];
    "wsnt:GetMessages" in "wsn/bw-2/PullPoint" => pull_points::get_messages, or ["wsnt:UnableToGetMessagesFault"];
    "wsnt:DestroyPullPoint" in "wsn/bw-2/PullPoint" => pull_points::destroy, or ["wsnt:UnableToDestroyPullPointFault"];
    "wsn-br:RegisterPublisher" in "wsn/brw-2/RegisterPublisher" => registrations::register, or [
        "wsn-br:PublisherRegistrationFailedFault", REGISTRATION_REJECTED, UNKNOWN_TOPIC_DIALECT, INVALID_TOPIC,
        UNACCEPTABLE_INITIAL_TERMINATION
    ];
    "wsn-br:DestroyRegistration" in "wsn/brw-2/PublisherRegistrationManager" => registrations::destroy,
        or ["wsn-br:ResourceNotDestroyedFault"];
    "wsrf-rp:GetResourceProperty" in "wsrf/rpw-2/GetResourceProperty" => properties::get,
        or [BASE_FAULT, UNKNOWN_PROPERTY];

    "infod:CreatePublisherEntry" => entries::create::<PublisherForm>;
    "infod:ReplacePublisherEntry" => entries::replace::<PublisherForm>;
    "infod:DropPublisherEntry" => entries::drop::<PublisherForm>;
    "infod:CreateSubscriberEntry" => entries::create::<SubscriberForm>;
    "infod:ReplaceSubscriberEntry" => entries::replace::<SubscriberForm>;
    "infod:DropSubscriberEntry" => entries::drop::<SubscriberForm>;
    "infod:CreateConsumerEntry" => entries::create::<ConsumerForm>;
    "infod:ReplaceConsumerEntry" => entries::replace::<ConsumerForm>;
    "infod:DropConsumerEntry" => entries::drop::<ConsumerForm>;
    "infod:CreateSubscription" => entries::create::<SubscriptionForm>;
    "infod:ReplaceSubscription" => entries::replace::<SubscriptionForm>;
    "infod:DropSubscription" => entries::drop::<SubscriptionForm>;
    "infod:CreateDataSourceEntry" => entries::create::<SourceForm>;
    "infod:DropDataSourceEntry" => entries::drop::<SourceForm>;
    "infod:CreateDataVocabulary" => vocabularies::create, with VocabularyKind::Data;
    "infod:DropDataVocabulary" => vocabularies::drop, with VocabularyKind::Data;
    "infod:CreatePropertyVocabulary" => vocabularies::create, with VocabularyKind::Property;
    "infod:DropPropertyVocabulary" => vocabularies::drop, with VocabularyKind::Property;
    "infod:CreatePropertyVocabularyInstance" => instances::create;
    "infod:DropPropertyVocabularyInstance" => instances::drop;
    "infod:GetMetadata" => metadata::get;
};

impl Operation {
    /// Finds the operation for the Body's element. The fault for an unknown one suggests the nearest.
    pub fn for_element(body: Element<'_>) -> Result<&'static Self, Fault> {
        OPERATIONS.iter().find(|operation| body.is(operation.name)).ok_or_else(|| {
            let nearest = nearest(body.name(), OPERATIONS.iter().map(|operation| names::local(operation.name)));
            let hint = match OPERATIONS.iter().find(|operation| Some(names::local(operation.name)) == nearest) {
                Some(Self { name, .. }) => {
                    format!("did you mean `{{{}}}{}`?", names::namespace(name), names::local(name))
                }
                None => "/soap?wsdl lists those that there are".to_owned(),
            };
            Fault::unknown_operation(Error::invalid(format!("{} is no operation; {hint}", body.display_name())))
        })
    }

    /// Whether the operation has no response envelope.
    pub fn is_one_way(&self) -> bool {
        self.name == "wsnt:Notify"
    }

    /// The `wsa:Action` of one of the operation's messages. `message` is `Request` or `Response`.
    pub fn action(&self, message: &str) -> String {
        let name = names::local(self.name);
        let message = if self.is_one_way() { "" } else { message };
        match self.port {
            "" => format!("{}:{name}{message}", names::namespace(self.name)),
            port => format!("http://docs.oasis-open.org/{port}/{name}{message}"),
        }
    }

    /// The faults that the WSDL declares. Two are added to every list, because any operation may meet an unknown
    /// resource, or fail before its handler is reached.
    pub fn faults(&self) -> impl Iterator<Item = &'static str> {
        let own = self.faults.iter().copied().filter(|fault| *fault != BASE_FAULT);
        own.chain([RESOURCE_UNKNOWN, BASE_FAULT]).filter(|_| !self.is_one_way())
    }

    pub async fn run(&self, call: &Call<'_>) -> OperationResult {
        (self.handler)(call).await.map_err(|fault| fault.or_named(self.faults.first().unwrap_or(&BASE_FAULT)))
    }
}
