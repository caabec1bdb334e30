//! The gateways that a scenario is played on.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use clap::{Args, Command, FromArgMatches};
use indexmap::IndexMap;
use serde_json::Value;

use super::scenario::Scenario;
use crate::cli::client::{ApiRequest, Client, Credential, Trust, items};
use crate::engine::access::Tokens;
use crate::model::{Claims, Error, Id, Owner, Result};
use crate::server::{self, Gateway};

/// How long the tokens of links and visitors last.
pub const VISIT: Duration = Duration::from_secs(7 * 24 * 3600);

pub struct DemoGateway {
    pub url: String,
    pub tokens: Arc<Tokens>,
}

/// By node id. It has at least one.
pub struct Stage(pub IndexMap<String, DemoGateway>);

impl DemoGateway {
    /// On loopback, and without the environment, so that it never touches a real gateway's database.
    pub async fn open(node: &Id, port: Option<u16>, folder: &Path) -> Result<(Self, Gateway)> {
        let address = format!("127.0.0.1:{}", port.unwrap_or(0));
        let flags = server::Options::augment_args(Command::new("demo")).mut_args(|flag| flag.env(None));
        let flags = flags.try_get_matches_from(["demo", "--listen", &address, "--allow-private", "127.0.0.1"]);
        let mut options =
            server::Options::from_arg_matches(&flags.map_err(Error::internal)?).map_err(Error::internal)?;
        (options.node_id, options.identity.data_dir) = (Some(node.clone()), folder.to_owned());
        let gateway = Gateway::open(&options).await?;
        Ok((Self { url: gateway.public_url.clone(), tokens: options.identity.tokens(false)?.into() }, gateway))
    }

    pub fn client(&self, name: &Owner, claims: Claims) -> Result<Client> {
        Client::new(&self.url, Credential::Key(Arc::clone(&self.tokens), name.clone(), claims), &Trust::default())
    }
}

impl Stage {
    /// The first has the port, and the folder itself.
    pub async fn open(scenario: &Scenario, port: Option<u16>, folder: &Path) -> Result<(Self, Vec<Gateway>)> {
        let mut sites = IndexMap::new();
        let mut gateways = Vec::new();
        let lone = ["demo".parse()?];
        for node in if scenario.gateways.is_empty() { &lone[..] } else { &scenario.gateways } {
            let (site, gateway) = match sites.is_empty() {
                true => DemoGateway::open(node, port, folder).await?,
                false => DemoGateway::open(node, None, &folder.join(format!("node-{node}"))).await?,
            };
            sites.insert(node.to_string(), site);
            gateways.push(gateway);
        }
        Ok((Self(sites), gateways))
    }

    pub fn site(&self, node: Option<&str>) -> Result<(&String, &DemoGateway)> {
        let site = node.map_or_else(|| self.0.first(), |node| self.0.get_key_value(node));
        site.ok_or_else(|| Error::invalid("`at` is none of the `gateways`"))
    }

    /// Puts in each `{url NODE}`, and for each `{token NODE}` one that lets `own` call there as a peer with the claims.
    pub fn fill_in(&self, text: String, own: &str, claims: Claims) -> Result<String> {
        let claims = Claims { roles: vec!["peer".to_owned()], ..claims };
        self.0.iter().try_fold(text, |text, (node, DemoGateway { url, tokens })| {
            let token = tokens.issue(&own.parse()?, &claims, VISIT)?;
            Ok(text.replace(&format!("{{url {node}}}"), url).replace(&format!("{{token {node}}}"), &token))
        })
    }

    /// Whether each gateway's peers hold its subscriptions. One may be on its way for as many rounds as there are gateways.
    pub async fn is_settled(&self) -> Result<bool> {
        let claims = Claims { roles: vec!["admin".to_owned()], ..Claims::default() };
        for site in (1..self.0.len()).flat_map(|_| self.0.values()) {
            let node: Value =
                site.client(&"demo".parse()?, claims.clone())?.json(&ApiRequest::get("/v1/admin/node")).await?;
            if !items(&node["peers_behind"]).is_empty() {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
