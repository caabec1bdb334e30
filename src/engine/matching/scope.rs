//! Scopes, by which the index passes over the entries that do not want an event's source or topic.

/// A class of events, by something other than their content, such as their source or topic. It is a hash, so two
/// classes may collide: a scope narrows the candidates, but the caller must still check them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct EventScope(pub u64);

impl EventScope {
    /// The scope that every event is in.
    pub const ALL: Self = Self(0);
}
