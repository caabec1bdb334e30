//! `infod demo`: a real gateway and a real webhook receiver on loopback, and a scenario played over HTTP.

mod player;
mod receiver;
mod scenario;

use std::io::Write;

use clap::{Args, Command, FromArgMatches};
use tokio_util::sync::CancellationToken;

use self::player::Player;
use self::receiver::Receiver;
use self::scenario::Example;
use crate::model::{Error, Result};
use crate::server::{Gateway, Options};

pub async fn play(name: &str, out: &mut dyn Write) -> Result<()> {
    let example = Example::find(name)?;
    let folder = tempfile::tempdir().map_err(Error::internal)?;
    // Without the environment, so that a demo never touches a real gateway's database.
    let flags = Options::augment_args(Command::new("demo")).mut_args(|flag| flag.env(None));
    let flags = flags.try_get_matches_from(["demo", "--listen", "127.0.0.1:0", "--allow-private", "127.0.0.1"]);
    let mut options = Options::from_arg_matches(&flags.map_err(Error::internal)?).map_err(Error::internal)?;
    options.identity.data_dir = folder.path().to_owned();

    let (gateway, receiver) = (Gateway::open(&options).await?, Receiver::start().await?);
    let player = Player::new(&example, gateway.public_url.clone(), options.identity.tokens(false)?, receiver, out)?;
    let done = CancellationToken::new();
    let playing = async {
        let _done = done.clone().drop_guard();
        player.play().await
    };
    tokio::join!(playing, gateway.serve(done.cancelled())).0
}
