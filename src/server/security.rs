//! The settings that bear on access. The doc comments are the text of `--help`.

use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use serde::Deserialize;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::read_toml;
use super::tls::{Tls, TlsFiles};
use super::values::duration;
use crate::engine::access::{Issuer, Policy};
use crate::engine::formats::{stanag, text};
use crate::model::{Content, Error, Quota, Result, hex};
use crate::runtime::outgoing::{AddressGuard, Outgoing, Proxy, ProxyException, read_file};

/// What labels mean. Gateways on one database must agree on it.
#[derive(Args)]
pub struct Levels {
    /// The classifications, from the lowest up [default: UNCLASSIFIED,RESTRICTED,CONFIDENTIAL,SECRET,TOP SECRET]
    #[arg(long, env = "INFOD_LEVELS", value_name = "LEVELS", value_delimiter = ',')]
    levels: Vec<String>,
    /// An XML SPIF, with the levels and the categories of STANAG 4774 labels
    #[arg(long, env = "INFOD_SECURITY_POLICY", value_name = "FILE")]
    security_policy: Option<PathBuf>,
}

impl Levels {
    pub fn policy(&self) -> Result<Policy> {
        let levels: Vec<_> = self.levels.iter().map(|level| level.trim().to_owned()).collect();
        match &self.security_policy {
            Some(_) if !levels.is_empty() => {
                Err(Error::invalid("--security-policy has the levels, so leave --levels out"))
            }
            Some(path) => {
                let content = Content::new("application/xml", read_file(path, "--security-policy")?);
                text::decode(&content)
                    .and_then(|text| stanag::read_policy(&text))
                    .map_err(|error| error.within(path.display()))
            }
            None if levels.is_empty() => Ok(Policy::default()),
            None => Policy::with_levels(&levels).map_err(|error| error.within("--levels")),
        }
    }
}

#[derive(Args)]
pub struct Security {
    #[command(flatten)]
    levels: Levels,
    /// A TOML file with an [[issuer]] for each identity provider whose tokens are accepted
    #[arg(long, env = "INFOD_ISSUERS", value_name = "FILE")]
    issuers: Option<PathBuf>,
    /// How long an entry's stored claims last after its owner's last call with them [default: P7D for an
    /// identity provider's, and for ever for the gateway's own]
    #[arg(long, env = "INFOD_CLAIMS_LIFETIME", value_name = "DURATION", value_parser = duration)]
    claims_lifetime: Option<Duration>,
    /// How long a line of the audit log, and the record of a delivery, are kept
    #[arg(long, env = "INFOD_AUDIT_RETENTION", value_name = "DURATION", default_value = "P1Y", value_parser = duration)]
    pub audit_retention: Duration,
    /// The default quota of events that a principal publishes in a second
    #[arg(long, env = "INFOD_QUOTA_EVENTS_PER_SECOND", value_name = "N")]
    quota_events_per_second: Option<NonZeroU64>,
    /// The default quota of bytes that a principal publishes in a second
    #[arg(long, env = "INFOD_QUOTA_BYTES_PER_SECOND", value_name = "N")]
    quota_bytes_per_second: Option<NonZeroU64>,
    /// The default quota of a principal's subscriptions
    #[arg(long, env = "INFOD_QUOTA_SUBSCRIPTIONS", value_name = "N")]
    quota_subscriptions: Option<u64>,
    /// The default quota of undelivered notifications of a principal's subscriptions
    #[arg(long, env = "INFOD_QUOTA_BACKLOG", value_name = "N")]
    quota_backlog: Option<u64>,
    /// Serve HTTPS with this certificate chain, in PEM; it is read again when it changes
    #[arg(long, env = "INFOD_TLS_CERT", value_name = "FILE")]
    tls_cert: Option<PathBuf>,
    /// The key of --tls-cert, in PEM
    #[arg(long, env = "INFOD_TLS_KEY", value_name = "FILE")]
    tls_key: Option<PathBuf>,
    /// Require of every client a certificate from one of these authorities, in PEM
    #[arg(long, env = "INFOD_TLS_CLIENT_CA", value_name = "FILE")]
    tls_client_ca: Option<PathBuf>,
    /// Authorities that outgoing requests trust beside the machine's own, in PEM
    #[arg(long, env = "INFOD_OUTGOING_CA", value_name = "FILE")]
    outgoing_ca: Option<PathBuf>,
    /// The certificate chain that outgoing requests show to a server that asks, in PEM
    #[arg(long, env = "INFOD_OUTGOING_CERT", value_name = "FILE")]
    outgoing_cert: Option<PathBuf>,
    /// The key of --outgoing-cert, in PEM
    #[arg(long, env = "INFOD_OUTGOING_KEY", value_name = "FILE")]
    outgoing_key: Option<PathBuf>,
    /// An HTTP proxy for webhooks, peers, feeds and identity providers, with any user name and password in its URL
    #[arg(long, env = "INFOD_OUTGOING_PROXY", value_name = "URL", hide_env_values = true, hide_default_value = true)]
    outgoing_proxy: Option<String>,
    /// Domains, addresses and ranges that are reached without --outgoing-proxy
    #[arg(long, env = "INFOD_OUTGOING_NO_PROXY", value_name = "HOSTS", value_delimiter = ',', num_args = 1..)]
    outgoing_no_proxy: Vec<ProxyException>,
}

/// Checks that a certificate and its key are given together. Clap's own `requires` would not see the values of a
/// configuration file, which are defaults to it.
fn both<'a>(
    one: &'a Option<PathBuf>,
    other: &'a Option<PathBuf>,
    prefix: &str,
) -> Result<Option<(&'a Path, &'a Path)>> {
    if one.is_some() != other.is_some() {
        return Err(Error::invalid(format!("give both {prefix}-cert and {prefix}-key, or neither")));
    }
    Ok(one.as_deref().zip(other.as_deref()))
}

impl Security {
    pub fn policy(&self, issuers: &[Issuer]) -> Result<Policy> {
        if self.claims_lifetime.is_some_and(|lifetime| lifetime < Duration::from_secs(1)) {
            return Err(Error::invalid("--claims-lifetime must be at least PT1S"));
        }
        let mut policy = self.levels.policy()?;
        policy.claims_lifetime = self.claims_lifetime;
        policy.providers = issuers.iter().map(|issuer| issuer.name.clone()).collect();
        policy.default_quota = Quota {
            events_per_second: self.quota_events_per_second,
            bytes_per_second: self.quota_bytes_per_second,
            subscriptions: self.quota_subscriptions,
            backlog: self.quota_backlog,
        };
        Ok(policy)
    }

    pub fn issuers(&self) -> Result<Vec<Issuer>> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct File {
            issuer: Vec<Issuer>,
        }
        self.issuers.as_deref().map_or(Ok(Vec::new()), |path| read_toml::<File>(path).map(|file| file.issuer))
    }

    pub fn tls(&self) -> Result<Option<Tls>> {
        let files = both(&self.tls_cert, &self.tls_key, "--tls")?;
        if files.is_none() && self.tls_client_ca.is_some() {
            return Err(Error::invalid("--tls-client-ca needs --tls-cert and --tls-key"));
        }
        let client_authorities = self.tls_client_ca.clone();
        files
            .map(|(chain, key)| Tls::load(TlsFiles { chain: chain.into(), key: key.into(), client_authorities }))
            .transpose()
    }

    pub fn outgoing(&self, guard: AddressGuard) -> Result<Outgoing> {
        let url = self.outgoing_proxy.as_deref().filter(|url| !url.is_empty());
        if url.is_none() && !self.outgoing_no_proxy.iter().all(|it| matches!(it, ProxyException::Nothing)) {
            return Err(Error::invalid("--outgoing-no-proxy needs --outgoing-proxy"));
        }
        let proxy = url.map(|url| Proxy::new(url, &self.outgoing_no_proxy)).transpose()?;
        let identity = both(&self.outgoing_cert, &self.outgoing_key, "--outgoing")?;
        Outgoing::new(guard, self.outgoing_ca.as_deref(), identity, proxy)
    }

    /// The security settings as JSON, for the audit log. It has no secret.
    pub fn summary(&self, policy: &Policy, issuers: &[Issuer]) -> Result<String> {
        let file =
            self.levels.security_policy.as_deref().map(|path| read_file(path, "--security-policy")).transpose()?;
        let digest = file.map(|bytes| hex(&Sha256::digest(bytes)));
        let summary = json!({
            "levels": policy.levels(), "security_policy_sha256": digest, "issuers": issuers,
            "claims_lifetime_seconds": policy.claims_lifetime.map(|lifetime| lifetime.as_secs()), "quota": policy.default_quota,
            "tls": self.tls_cert.is_some(), "client_certificates": self.tls_client_ca.is_some(),
        });
        Ok(summary.to_string())
    }
}
