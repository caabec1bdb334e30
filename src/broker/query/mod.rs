//! Answers questions about events and the registry.
