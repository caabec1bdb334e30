//! Knowledge that has labels, is patched, and comes from tables; and joins.

mod joins;
mod labelled;
mod patches;
mod tables;

use crate::harness::*;

const IN_BRIGADE: &str = "ASK { ?u :reports ?r ; :in :brigade }";

/// An administrator who is cleared for SECRET, and has every party's role too.
fn chief(gateway: &Gateway) -> Client {
    let roles = ["admin", "publisher", "subscriber", "consumer"];
    gateway.holding("chief", json!({"roles": roles, "clearance": "SECRET", "compartments": ["A", "B"]}))
}

/// A user with the source `s`, on a gateway that knows of a battalion in the brigade.
fn scene(gateway: &Gateway) -> Client {
    gateway.admin().know("terms", ":in a owl:TransitiveProperty . :battalion :in :brigade .").ok();
    let user = gateway.user("user");
    user.source("s");
    user
}
