use std::collections::BTreeMap;

use super::{Client, Gateway, Line, SECRET, Value, eventually, json};

/// Gateways whose node ids are letters, each link by way of a [`Line`] for each end that dials.
pub struct Network {
    gateways: BTreeMap<char, Gateway>,
    /// By who dials whom.
    lines: BTreeMap<(char, char), Line>,
}

fn ends(link: &str) -> (char, char) {
    (link.chars().next().unwrap(), link.chars().last().unwrap())
}

impl Network {
    pub fn of(nodes: &str) -> Self {
        let start = |node: char| {
            let id = node.to_string();
            (node, Gateway::with(&["--node-id", &id, "--allow-private", "127.0.0.0/8", "--retry-schedule", "200ms"]))
        };
        Self { gateways: nodes.chars().map(start).collect(), lines: BTreeMap::new() }
    }

    pub fn gateway(&self, node: char) -> &Gateway {
        &self.gateways[&node]
    }

    pub fn officer(&self, node: char) -> Client {
        self.gateway(node).officer()
    }

    pub fn officers(&self) -> impl Iterator<Item = Client> {
        self.gateways.values().map(Gateway::officer)
    }

    pub fn user(&self, node: char) -> Client {
        self.gateway(node).user("user")
    }

    /// Each is `a-b`, or `a>b` where `a` alone dials. Both ends get the fields.
    pub fn link(&mut self, links: &str, fields: Value) {
        for link in links.split(' ') {
            let (one, other) = ends(link);
            for (here, there, dials) in [(one, other, true), (other, one, link.contains('-'))] {
                let mut entry = fields.clone();
                if dials {
                    let gateway = &self.gateways[&there];
                    let claims = json!({"sub": here, "roles": ["peer"], "clearance": "TOP SECRET", "affiliations": ["NOR", "SWE"]});
                    entry["token"] = gateway.bearing(claims, SECRET).token.into();
                    entry["url"] =
                        self.lines.entry((here, there)).or_insert_with(|| Line::to(&gateway.url)).url.clone().into();
                }
                self.officer(here).enter(&format!("admin/peers/{there}"), entry);
            }
        }
    }

    /// The first end's entry for the second.
    pub fn peer(&self, link: &str) -> Value {
        let (here, there) = ends(link);
        self.officer(here).get(&format!("/v1/admin/peers/{there}")).ok()
    }

    pub fn amend(&self, link: &str, field: &str, value: Value) {
        let (here, there) = ends(link);
        let mut entry = self.peer(link);
        entry[field] = value;
        self.officer(here).enter(&format!("admin/peers/{there}"), entry);
    }

    pub fn line(&self, link: &str) -> &Line {
        &self.lines[&ends(link)]
    }

    fn lines_between(&self, (one, other): (char, char)) -> impl Iterator<Item = &Line> {
        [(one, other), (other, one)].into_iter().filter_map(|pair| self.lines.get(&pair))
    }

    pub fn cut(&self, links: &str, is_cut: bool) {
        links.split(' ').flat_map(|link| self.lines_between(ends(link))).for_each(|line| line.cut(is_cut));
    }

    pub fn crash_and_restart(&mut self, node: char) {
        let gateway = self.gateways.get_mut(&node).unwrap();
        gateway.crash_and_restart();
        self.lines.iter().filter(|((_, to), _)| *to == node).for_each(|(_, line)| line.lead_to(&gateway.url));
    }

    /// With an empty database, and no links.
    pub fn reinstall(&mut self, node: char) {
        let gateway = Self::of(&node.to_string()).gateways.remove(&node).unwrap();
        self.lines.iter().filter(|((_, to), _)| *to == node).for_each(|(_, line)| line.lead_to(&gateway.url));
        self.gateways.insert(node, gateway);
    }

    /// The counts of each link that is not cut, if none has anything left to send.
    fn at_rest(&self) -> Option<Vec<Value>> {
        let mut counts = Vec::new();
        for (node, officer) in self.gateways.keys().zip(self.officers()) {
            let behind = officer.get("/v1/admin/node").ok()["peers_behind"].take();
            for peer in officer.get("/v1/admin/peers").items() {
                if self.lines_between((*node, ends(peer["id"].as_str()?).0)).all(|line| !line.is_cut()) {
                    let waits = peer["backlog"] != 0 && peer["mode"] != "mobile";
                    (!waits && !behind.as_array()?.contains(&peer["id"])).then_some(())?;
                    let names = ["events_sent", "subscriptions_sent", "subscriptions_held", "gateways", "differences"];
                    counts.extend(names.map(|name| peer[name].clone()));
                }
            }
        }
        Some(counts)
    }

    /// Waits for three rounds at rest with nothing sent in between. What is carried may stay in a mobile link's queue.
    #[track_caller]
    pub fn settle(&self) {
        eventually("the network to settle", || {
            let first = self.at_rest()?;
            (self.at_rest()? == first && self.at_rest()? == first).then_some(())
        });
    }
}
