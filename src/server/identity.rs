//! The settings that `serve` and `token` share. The doc comments are the text of `--help`.

use std::path::PathBuf;

use clap::Args;

use super::data_dir::DataDir;
use crate::engine::access::Tokens;
use crate::model::Result;

/// Where the key that signs tokens comes from.
#[derive(Args)]
pub struct Identity {
    /// The folder of the SQLite file and the generated signing key
    #[arg(long, env = "INFOD_DATA_DIR", value_name = "FOLDER", default_value = "./infod-data")]
    pub data_dir: PathBuf,

    /// The HS256 key of tokens, of at least 32 bytes [default: generated, in the data folder]
    #[arg(long, env = "INFOD_JWT_SECRET", value_name = "KEY", hide_env_values = true, hide_default_value = true)]
    pub jwt_secret: Option<String>,
}

impl Identity {
    pub(super) fn secret(&self, generate: bool) -> Result<String> {
        self.jwt_secret.clone().map_or_else(|| DataDir::at(&self.data_dir).signing_key(generate), Ok)
    }

    pub fn tokens(&self, generate: bool) -> Result<Tokens> {
        Tokens::new(&self.secret(generate)?)
    }
}
