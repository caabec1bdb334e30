//! Which gateway a command calls, and as whom.

use std::path::PathBuf;

use clap::Args;

use super::client::{ALL_ROLES, Client, Credential, TlsFiles};
use super::config_file::ConfigFile;
use crate::cli::output::Output;
use crate::model::{Claims, Error, ErrorKind, Owner, Result};
use crate::server::{DataDir, Identity, base_url};

#[derive(Args)]
#[command(next_help_heading = "Gateway")]
pub struct Connection {
    /// The gateway's address [default: that of the one that runs on --data-dir]
    #[arg(long, env = "INFOD_URL", value_name = "URL", value_parser = base_url)]
    url: Option<String>,
    /// A bearer token [default: one that is signed with the key of the gateway that runs on --data-dir]
    #[arg(long, env = "INFOD_TOKEN", value_name = "TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// Whom that signed token names [default: admin]
    #[arg(long = "as", value_name = "NAME")]
    caller: Option<Owner>,
    /// Trust these authorities in place of the machine's own, in PEM
    #[arg(long, env = "INFOD_CA", value_name = "FILE")]
    ca: Option<PathBuf>,
    /// A certificate chain for a gateway that asks for one, in PEM
    #[arg(long, env = "INFOD_CERT", value_name = "FILE", requires = "key")]
    cert: Option<PathBuf>,
    /// The key of --cert, in PEM
    #[arg(long, env = "INFOD_KEY", value_name = "FILE", requires = "cert")]
    key: Option<PathBuf>,
    #[command(flatten)]
    identity: Identity,
    #[command(flatten)]
    config: ConfigFile,
}

/// A command's own arguments, with those that all of the client's have.
#[derive(Args)]
pub struct ClientCommand<T: Args> {
    #[command(flatten)]
    pub command: T,
    /// Print JSON, for scripts
    #[arg(long, help_heading = None)]
    json: bool,
    #[command(flatten)]
    pub connection: Connection,
}

impl<T: Args> ClientCommand<T> {
    pub fn output(&self) -> Output {
        Output::new(self.json)
    }
}

impl Connection {
    /// Makes a client. Without `--url` and `--token`, it calls the gateway that runs on `--data-dir`, with that one's
    /// key.
    pub fn client(&self) -> Result<Client> {
        let folder = self.identity.data_dir.display();
        let running = DataDir::at(&self.identity.data_dir).addresses();
        let url = self.url.as_ref().or(running.first()).ok_or_else(|| {
            let advice = "start `infod serve`, or give its --data-dir, or --url and --token";
            Error::new(ErrorKind::Unavailable, format!("no gateway runs on {folder}; {advice}"))
        })?;
        let unauthenticated = |problem: String| Error::new(ErrorKind::Unauthenticated, problem);
        let credential = match self.token.as_deref().map(str::trim).filter(|token| !token.is_empty()) {
            Some(_) if self.caller.is_some() => {
                return Err(Error::usage("a token says who calls, so give --as without --token and INFOD_TOKEN"));
            }
            Some(token) => Credential::Token(token.to_owned()),
            // Whoever gets a signed token can use it against the gateway whose key signed it, so it goes to no other
            // address.
            None if !running.contains(url) => {
                return Err(unauthenticated(format!(
                    "{url} is not the address of a gateway that runs on {folder}, so it needs --token or INFOD_TOKEN; \
                     `infod token` makes one"
                )));
            }
            None => {
                let no_key = |error| unauthenticated(format!("give --token, as none can be signed: {error}"));
                let roles = ALL_ROLES.map(str::to_owned).into();
                let caller = self.caller.clone().map_or_else(|| "admin".parse(), Ok)?;
                Credential::Key {
                    tokens: self.identity.tokens(false).map_err(no_key)?.into(),
                    caller,
                    claims: Claims { roles, ..Claims::default() },
                }
            }
        };
        Client::new(
            url,
            credential,
            &TlsFiles { authorities: self.ca.clone(), identity: self.cert.clone().zip(self.key.clone()) },
        )
    }
}
