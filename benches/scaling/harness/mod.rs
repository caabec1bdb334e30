//! What the end-to-end parts are built from: servers, their databases, and the load that is put on them.
//!
//! All traffic is on loopback. The load generator and the webhook receiver share the machine's cores with the server
//! that they measure, so they use raw sockets, run on one thread, and scan JSON instead of parsing it.

pub mod bare;
pub mod buses;
pub mod bystander;
pub mod caller;
pub mod churn;
pub mod consumers;
pub mod database;
pub mod delay;
pub mod gateway;
pub mod http;
pub mod load;
pub mod nats;
pub mod process;
pub mod procfs;
pub mod receiver;
pub mod tracker;

/// The value of an environment variable. An empty one counts as unset.
fn setting(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The whole number that follows the first `prefix` in `text`. It reads a field of compact JSON without parsing it.
pub fn number_after(text: &str, prefix: &str) -> Option<usize> {
    text.split_once(prefix)?.1.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}
