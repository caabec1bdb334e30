//! `infod token`: signing a token with a gateway's key.

use std::io::{self, Write};

use clap::Args;

use crate::cli::config_file::ConfigFile;
use crate::model::{Claims, Error, Owner, Period, Result};
use crate::server::{Identity, Levels};

#[derive(Args)]
pub struct Token {
    /// Whom the token names; they own what they create
    #[arg(long, value_name = "NAME")]
    sub: Owner,
    /// admin, publisher, subscriber, consumer, announcer, releaser, auditor, peer, or a role of the organisation's own
    #[arg(long, value_name = "ROLE", num_args = 1.., value_delimiter = ',')]
    role: Vec<String>,
    /// The highest classification that they may see [default: the lowest level]
    #[arg(long, value_name = "LEVEL")]
    clearance: Option<String>,
    /// A nation or body that they belong to
    #[arg(long, alias = "affiliations", value_name = "NAME", num_args = 1.., value_delimiter = ',')]
    affiliation: Vec<String>,
    /// A compartment that they are read into
    #[arg(long, alias = "compartments", value_name = "NAME", num_args = 1.., value_delimiter = ',')]
    compartment: Vec<String>,
    /// How long it is valid, as an ISO 8601 duration
    #[arg(long, value_name = "DURATION", default_value = "P1D")]
    lifetime: Period,
    #[command(flatten)]
    config: ConfigFile,
    #[command(flatten)]
    identity: Identity,
    #[command(flatten)]
    levels: Levels,
}

impl Token {
    pub fn run(self) -> Result<()> {
        let Self { sub, role, clearance, affiliation, compartment, lifetime, identity, levels, .. } = self;
        let clearance = clearance
            .map(|level| levels.policy()?.level(&level).cloned().map_err(|error| error.within("--clearance")))
            .transpose()?;
        let claims = Claims { clearance, affiliations: affiliation, compartments: compartment, roles: role };
        let token = identity.tokens(false)?.issue(&sub, &claims, lifetime.length()?)?;
        writeln!(io::stdout(), "{token}").map_err(Error::internal)
    }
}
