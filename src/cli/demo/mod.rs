//! `infod demo`: a real gateway and a real webhook receiver on loopback, and a scenario played over HTTP.

mod player;
mod receiver;
mod scenario;
mod stage;

use std::io::Write;
use std::path::Path;

use futures_util::future::join_all;
use tokio_util::sync::CancellationToken;

use self::player::Player;
use self::receiver::Receiver;
use self::scenario::{Example, Scenario};
pub use self::stage::DemoGateway;
use self::stage::{Stage, VISIT};
use crate::cli::client::ALL_ROLES;
use crate::engine::access::Policy;
use crate::model::{Claims, Error, Result};

pub struct Options {
    /// Serve on after the scenario, until stopped.
    pub keep: bool,
    pub port: Option<u16>,
}

pub async fn play(
    name: &str,
    Options { keep, port }: Options,
    stop: impl Future<Output = ()>,
    out: &mut dyn Write,
) -> Result<()> {
    let example = Example::find(name)?;
    let scenario = example.scenario()?;
    let folder = tempfile::tempdir().map_err(Error::internal)?;
    let (stage, gateways) = Stage::open(&scenario, port, folder.path()).await?;
    let receiver = Receiver::start().await?;
    let invitation = invitation(&scenario, &stage, folder.path())?;
    let done = CancellationToken::new();
    let playing = async {
        let _done = done.clone().drop_guard();
        let mut stop = std::pin::pin!(stop);
        tokio::select! {
            played = Player::new(&example, &scenario, &stage, receiver, out)?.play() => played?,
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

/// With a token for an administrator who sees all that anyone in the cast does.
fn invitation(scenario: &Scenario, stage: &Stage, folder: &Path) -> Result<String> {
    let (_, DemoGateway { url, tokens }) = stage.site(None)?;
    let mut claims = Claims {
        clearance: Policy::default().levels().last().cloned(),
        roles: ALL_ROLES.map(str::to_owned).into(),
        ..Claims::default()
    };
    for part in scenario.cast.values().map(|part| part.claims()) {
        for (all, own) in [
            (&mut claims.affiliations, part.affiliations),
            (&mut claims.compartments, part.compartments),
            (&mut claims.roles, part.roles),
        ] {
            all.extend(own);
            all.sort();
            all.dedup();
        }
    }
    let token = tokens.issue(&"admin".parse()?, &claims, VISIT)?;
    let folder = folder.display();
    let cast: Vec<_> = scenario.cast.keys().map(|name| name.as_str()).collect();
    let mut links = String::new();
    for (name, part) in scenario.cast.iter().filter(|(name, _)| name.as_str() != "admin") {
        links += &format!("  {name}: {url}/console#token={}\n", tokens.issue(name, &part.claims(), VISIT)?);
    }
    for (node, DemoGateway { url, tokens }) in stage.0.iter().skip(1) {
        links +=
            &format!("  admin at {node}: {url}/console#token={}\n", tokens.issue(&"admin".parse()?, &claims, VISIT)?);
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
