//! Networks of real gateways, joined by proxies on loopback.

mod content;
mod guarding;
mod links;
mod random;
mod records;
mod routing;
mod thin;

use crate::harness::*;

const VEHICLES: &str =
    ":Truck rdfs:subClassOf :Vehicle . :Tank rdfs:subClassOf :Vehicle . :Bus rdfs:subClassOf :Vehicle .";
const ANY_VEHICLE: &str = "ASK { ?v a :Vehicle }";

/// Each gateway knows of vehicles, and its user has a source `s`.
fn network(nodes: &str, links: &str, fields: Value) -> Network {
    let mut network = Network::of(nodes);
    network.officers().for_each(|officer| _ = officer.know("vehicles", VEHICLES).ok());
    nodes.chars().for_each(|node| network.user(node).source("s"));
    network.link(links, fields);
    network.settle();
    network
}

/// What `explain` has to say of a subscription, whatever the event.
fn warnings(client: &Client, subscription: &str) -> String {
    client.post(&format!("/v1/subscriptions/{subscription}/explain?source=s"), json!({})).ok()["warnings"].to_string()
}
