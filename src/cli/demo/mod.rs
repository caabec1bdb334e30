//! `infod demo`: playing an example's scenario over HTTP, against real gateways and a real webhook receiver on
//! loopback.
//!
//! The gateways and the player run side by side in one task. All data is in a temporary folder, which is deleted at the
//! end.

mod network;
mod player;
mod receiver;
mod scenario;

use std::io::Write;
use std::path::Path;

use futures_util::future::join_all;
use tokio_util::sync::CancellationToken;

pub use self::network::DemoGateway;
use self::network::{DemoNetwork, TOKEN_LIFETIME};
use self::player::Player;
use self::receiver::WebhookReceiver;
use self::scenario::{Example, Scenario};
use super::client::ALL_ROLES;
use crate::engine::access::Policy;
use crate::model::{Claims, Error, Result};

/// The flags of `infod demo`.
pub struct Options {
    /// Whether to go on serving after the scenario, until stopped.
    pub keep: bool,
    pub port: Option<u16>,
}

/// Plays the example `name`, and narrates it on `out`. It ends early when `stop` does.
pub async fn play(
    name: &str,
    Options { keep, port }: Options,
    stop: impl Future<Output = ()>,
    out: &mut dyn Write,
) -> Result<()> {
    let example = Example::find(name)?;
    let scenario = example.scenario()?;
    let folder = tempfile::tempdir().map_err(Error::internal)?;
    let (network, gateways) = DemoNetwork::open(&scenario, port, folder.path()).await?;
    let receiver = WebhookReceiver::start().await?;
    let invitation = invitation(&scenario, &network, folder.path())?;
    let done = CancellationToken::new();
    let playing = async {
        let _done = done.clone().drop_guard();
        let mut stop = std::pin::pin!(stop);
        tokio::select! {
            played = Player::new(&example, &scenario, &network, receiver, out)?.play() => played?,
            () = &mut stop => return Err(Error::invalid("the demo was interrupted")),
        }
        if keep {
            writeln!(out, "{invitation}").map_err(Error::internal)?;
            stop.await;
        }
        Ok(())
    };
    tokio::join!(playing, join_all(gateways.into_iter().map(|gateway| gateway.serve(done.cancelled())))).0
}

/// The text that `--keep` prints. Its links have tokens for the cast, and for an administrator with all of their
/// claims.
fn invitation(scenario: &Scenario, network: &DemoNetwork, folder: &Path) -> Result<String> {
    let (_, DemoGateway { url, tokens }) = network.gateway(None)?;
    let mut claims = Claims {
        clearance: Policy::default().levels().last().cloned(),
        roles: ALL_ROLES.map(str::to_owned).into(),
        ..Claims::default()
    };
    for member in scenario.cast.values().map(|member| member.claims()) {
        for (all, own) in [
            (&mut claims.affiliations, member.affiliations),
            (&mut claims.compartments, member.compartments),
            (&mut claims.roles, member.roles),
        ] {
            all.extend(own);
            all.sort();
            all.dedup();
        }
    }
    let token = tokens.issue(&"admin".parse()?, &claims, TOKEN_LIFETIME)?;
    let folder = folder.display();
    let cast: Vec<_> = scenario.cast.keys().map(|name| name.as_str()).collect();
    let mut links = String::new();
    for (name, member) in scenario.cast.iter().filter(|(name, _)| name.as_str() != "admin") {
        links += &format!("  {name}: {url}/console#token={}\n", tokens.issue(name, &member.claims(), TOKEN_LIFETIME)?);
    }
    for (node, DemoGateway { url, tokens }) in network.0.iter().skip(1) {
        links += &format!(
            "  admin at {node}: {url}/console#token={}\n",
            tokens.issue(&"admin".parse()?, &claims, TOKEN_LIFETIME)?
        );
    }
    Ok(format!(
        "\nThe gateway stays up until Ctrl-C, and is then deleted with all that it holds.\n\
         \nThe console:\n  {url}/console#token={token}\n\
         \nOr as one of the cast, with their own sources and queues:\n{links}\
         \nThe command, in another terminal:\n  export INFOD_URL={url} INFOD_TOKEN={token}\n  infod get subscriptions\n\
         \nOr without those two, as one of the cast ({}), who alone publish through their sources:\n  \
         infod publish --data-dir '{folder}' --as NAME SOURCE FILE",
        cast.join(", ")
    ))
}
