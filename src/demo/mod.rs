//! `infod demo`: a real gateway and a real webhook receiver on loopback, and a scenario played over HTTP.

mod player;
mod receiver;
mod scenario;

use std::io::Write;
use std::path::Path;
use std::time::Duration;

use clap::{Args, Command, FromArgMatches};
use tokio_util::sync::CancellationToken;

use self::player::Player;
use self::receiver::Receiver;
use self::scenario::{Example, Scenario};
use crate::access::{Policy, Tokens};
use crate::client::ALL_ROLES;
use crate::model::{Claims, Error, Result};
use crate::server::{self, Gateway};

const VISIT: Duration = Duration::from_secs(7 * 24 * 3600);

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
    let (scenario, address) = (example.scenario()?, format!("127.0.0.1:{}", port.unwrap_or(0)));
    let folder = tempfile::tempdir().map_err(Error::internal)?;
    // Without the environment, so that a demo never touches a real gateway's database.
    let flags = server::Options::augment_args(Command::new("demo")).mut_args(|flag| flag.env(None));
    let flags = flags.try_get_matches_from(["demo", "--listen", &address, "--allow-private", "127.0.0.1"]);
    let mut options = server::Options::from_arg_matches(&flags.map_err(Error::internal)?).map_err(Error::internal)?;
    options.identity.data_dir = folder.path().to_owned();

    let (gateway, receiver) = (Gateway::open(&options).await?, Receiver::start().await?);
    let (url, tokens) = (gateway.public_url.clone(), options.identity.tokens(false)?);
    let invitation = invitation(&scenario, &url, &tokens, folder.path())?;
    let done = CancellationToken::new();
    let playing = async {
        let _done = done.clone().drop_guard();
        let mut stop = std::pin::pin!(stop);
        tokio::select! {
            played = Player::new(&example, &scenario, url, tokens, receiver, out)?.play() => played?,
            () = &mut stop => return Err(Error::invalid("the demo was interrupted")),
        }
        if keep {
            writeln!(out, "{invitation}").map_err(Error::internal)?;
            stop.await;
        }
        Ok(())
    };
    tokio::join!(playing, gateway.serve(done.cancelled())).0
}

/// With a token for an administrator who sees all that anyone in the cast does.
fn invitation(scenario: &Scenario, url: &str, tokens: &Tokens, folder: &Path) -> Result<String> {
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
    let (token, folder) = (tokens.issue(&"admin".parse()?, &claims, VISIT)?, folder.display());
    let cast: Vec<_> = scenario.cast.keys().map(|name| name.as_str()).collect();
    let mut links = String::new();
    for (name, part) in scenario.cast.iter().filter(|(name, _)| name.as_str() != "admin") {
        links += &format!("  {name}: {url}/console#token={}\n", tokens.issue(name, &part.claims(), VISIT)?);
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
