//! The names of the faults that operations raise. Each is the qualified name of the element in the fault's detail, with
//! a prefix from [`super::names`].

/// For an error that no more specific fault describes.
pub const BASE_FAULT: &str = "wsrf-bf:BaseFault";
pub const RESOURCE_UNKNOWN: &str = "wsrf-r:ResourceUnknownFault";
pub const UNKNOWN_PROPERTY: &str = "wsrf-rp:InvalidResourcePropertyQNameFault";

pub const INVALID_FILTER: &str = "wsnt:InvalidFilterFault";
pub const INVALID_CONTENT: &str = "wsnt:InvalidMessageContentExpressionFault";
pub const INVALID_PRODUCER: &str = "wsnt:InvalidProducerPropertiesExpressionFault";

pub const UNKNOWN_TOPIC_DIALECT: &str = "wsnt:TopicExpressionDialectUnknownFault";
pub const INVALID_TOPIC: &str = "wsnt:InvalidTopicExpressionFault";
pub const MULTIPLE_TOPICS: &str = "wsnt:MultipleTopicsSpecifiedFault";
pub const NO_CURRENT_MESSAGE: &str = "wsnt:NoCurrentMessageOnTopicFault";

pub const UNACCEPTABLE_INITIAL_TERMINATION: &str = "wsnt:UnacceptableInitialTerminationTimeFault";
pub const UNACCEPTABLE_TERMINATION: &str = "wsnt:UnacceptableTerminationTimeFault";
pub const UNRECOGNIZED_POLICY: &str = "wsnt:UnrecognizedPolicyRequestFault";
pub const UNSUPPORTED_POLICY: &str = "wsnt:UnsupportedPolicyRequestFault";

pub const REGISTRATION_REJECTED: &str = "wsn-br:PublisherRegistrationRejectedFault";

/// The faults that blame one expression in the request, and not the request as a whole.
pub const EXPRESSION_FAULTS: [&str; 4] = [INVALID_CONTENT, INVALID_PRODUCER, UNKNOWN_TOPIC_DIALECT, INVALID_TOPIC];
