//! What federation stores: this node's identity, its links to peers, and the events that cross those links.
//!
//! A link's outgoing events wait in an ordinary queue, and its declarations are registry entries, so neither is here.
//! Arrivals and parking change under the log's lock. A link's row changes without it, from the gateway that holds the
//! link's lease or that the peer has called.

mod events;
mod links;
mod node;

pub use events::CausingEvent;
pub use links::{LinkState, LinkTraffic, PeerExchange};
