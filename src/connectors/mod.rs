//! The protocols that notifications are sent by.
