//! The gateways that a scenario is played on.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use clap::{Args, Command, FromArgMatches};
use indexmap::IndexMap;
use serde_json::Value;

use super::scenario::Scenario;
use crate::cli::client::{ApiRequest, Client, Credential, TlsFiles, items};
use crate::engine::access::Tokens;
use crate::model::{Claims, Error, Id, Owner, Result};
use crate::server::{self, Gateway};

/// How long the tokens of links and of visitors last.
pub const TOKEN_LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);

/// The address and key of a gateway in this process.
pub struct DemoGateway {
    pub url: String,
    pub tokens: Arc<Tokens>,
}

/// The gateways of a scenario, by node id. There is at least one.
pub struct DemoNetwork(pub IndexMap<String, DemoGateway>);

impl DemoGateway {
    /// Opens a gateway on loopback. It ignores the `INFOD_*` variables, so that it never touches a real gateway's
    /// database.
    pub async fn open(node: &Id, port: Option<u16>, folder: &Path) -> Result<(Self, Gateway)> {
        let address = format!("127.0.0.1:{}", port.unwrap_or(0));
        let flags = server::Options::augment_args(Command::new("demo")).mut_args(|flag| flag.env(None));
        let flags = flags.try_get_matches_from(["demo", "--listen", &address, "--allow-private", "127.0.0.1"]);
        let mut options =
            server::Options::from_arg_matches(&flags.map_err(Error::internal)?).map_err(Error::internal)?;
        options.node_id = Some(node.clone());
        options.identity.data_dir = folder.to_owned();
        let tokens = options.identity.tokens(true)?.into();
        let gateway = Gateway::open(options).await?;
        Ok((Self { url: gateway.public_url.clone(), tokens }, gateway))
    }

    pub fn client(&self, name: &Owner, claims: Claims) -> Result<Client> {
        Client::new(
            &self.url,
            Credential::Key { tokens: Arc::clone(&self.tokens), caller: name.clone(), claims },
            &TlsFiles::default(),
        )
    }
}

impl DemoNetwork {
    /// Opens the scenario's gateways, for the caller to serve. The first gets `port` and `folder`, and the others
    /// subfolders.
    pub async fn open(scenario: &Scenario, port: Option<u16>, folder: &Path) -> Result<(Self, Vec<Gateway>)> {
        let mut handles = IndexMap::new();
        let mut gateways = Vec::new();
        let default_node = ["demo".parse()?];
        for node in if scenario.gateways.is_empty() { &default_node[..] } else { &scenario.gateways } {
            let (handle, gateway) = match handles.is_empty() {
                true => DemoGateway::open(node, port, folder).await?,
                false => DemoGateway::open(node, None, &folder.join(format!("node-{node}"))).await?,
            };
            handles.insert(node.to_string(), handle);
            gateways.push(gateway);
        }
        Ok((Self(handles), gateways))
    }

    /// The gateway with this node id, or else the first, together with its id.
    pub fn gateway(&self, node: Option<&str>) -> Result<(&String, &DemoGateway)> {
        let handle = node.map_or_else(|| self.0.first(), |node| self.0.get_key_value(node));
        handle.ok_or_else(|| Error::invalid("`at` is none of the `gateways`"))
    }

    /// Replaces each `{url NODE}` with that gateway's URL, and each `{token NODE}` with a token that lets the gateway
    /// `own` call it as a peer with these claims.
    pub fn expand_placeholders(&self, text: String, own: &str, claims: Claims) -> Result<String> {
        let claims = Claims { roles: vec!["peer".to_owned()], ..claims };
        self.0.iter().try_fold(text, |text, (node, DemoGateway { url, tokens })| {
            let token = tokens.issue(&own.parse()?, &claims, TOKEN_LIFETIME)?;
            Ok(text.replace(&format!("{{url {node}}}"), url).replace(&format!("{{token {node}}}"), &token))
        })
    }

    /// Whether each gateway's peers hold its subscriptions.
    ///
    /// A subscription may cross one link while a round of asking is under way, so there is a round for each possible
    /// hop.
    pub async fn is_settled(&self) -> Result<bool> {
        let claims = Claims { roles: vec!["admin".to_owned()], ..Claims::default() };
        for handle in (1..self.0.len()).flat_map(|_| self.0.values()) {
            let node: Value =
                handle.client(&"demo".parse()?, claims.clone())?.json(&ApiRequest::get("/v1/admin/node")).await?;
            if !items(&node["peers_behind"]).is_empty() {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
