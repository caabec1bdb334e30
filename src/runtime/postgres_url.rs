//! Reads a [connection URL](https://www.postgresql.org/docs/current/libpq-connect.html#LIBPQ-CONNSTRING-URIS) as libpq
//! does.
//!
//! sqlx ignores the parameters that it does not know, and logs them with their values. It also ignores a root
//! certificate under `sslmode=require`. So each parameter is looked at here first.

use std::path::PathBuf;
use std::time::Duration;

use sqlx::ConnectOptions;
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use url::Url;

use crate::model::{Error, Result, excerpt};

const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// The parameters that sqlx reads as libpq does, and its own spellings of them.
const READ_BY_SQLX: [&str; 18] = [
    "host",
    "hostaddr",
    "port",
    "dbname",
    "user",
    "password",
    "options",
    "application_name",
    "sslmode",
    "sslrootcert",
    "sslcert",
    "sslkey",
    "ssl-mode",
    "ssl-root-cert",
    "ssl-ca",
    "ssl-cert",
    "ssl-key",
    "statement-cache-capacity",
];

/// Whether a connection is one session of the server for as long as it lasts.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum PoolMode {
    /// It is: there is no pooler, or one in session mode.
    Session,
    /// Each transaction may run in another session. So settings, prepared statements and `LISTEN` do not last.
    Transaction,
}

/// Where a Postgres database is, and how to connect to it.
#[derive(Clone)]
pub struct PostgresUrl {
    /// It has only the parameters that sqlx reads.
    url: Url,
    /// `None` if that is to be found out.
    pub pool_mode: Option<PoolMode>,
    pub connect_timeout: Duration,
    /// Set by `sslrootcert=system`.
    trusts_public_roots: bool,
}

fn unsupported(name: &str, advice: &str) -> Error {
    Error::invalid(format!("the URL's parameter `{}` is not supported{advice}", excerpt(name, 40)))
}

impl PostgresUrl {
    /// Its errors quote no value, as any may be a secret.
    pub fn parse(text: &str) -> Result<Self> {
        let invalid = |error: &dyn std::fmt::Display| Error::invalid(format!("the URL cannot be read: {error}"));
        let whole: Url = text.parse().map_err(|error| invalid(&error))?;
        let has_key = whole.query_pairs().any(|(name, _)| name == "sslkey");
        let mut url = whole.clone();
        url.set_query(None);
        let mut parsed =
            Self { url, pool_mode: None, connect_timeout: DEFAULT_CONNECT_TIMEOUT, trusts_public_roots: false };
        for (name, value) in whole.query_pairs() {
            match (&*name, &*value) {
                ("sslrootcert", "system") => parsed.trusts_public_roots = true,
                _ if READ_BY_SQLX.contains(&&*name) || name.starts_with("options[") => {
                    parsed.url.query_pairs_mut().append_pair(&name, &value);
                }
                ("pool_mode", "session") => parsed.pool_mode = Some(PoolMode::Session),
                ("pool_mode", "transaction") => parsed.pool_mode = Some(PoolMode::Transaction),
                ("connect_timeout", seconds) if let Ok(seconds @ 1..) = seconds.parse::<u16>() => {
                    parsed.connect_timeout = Duration::from_secs(seconds.into());
                }
                ("sslpassword", _) if has_key => {
                    return Err(unsupported(&name, "; give `sslkey` a key that is not encrypted"));
                }
                // These ask for nothing that a gateway does not do anyway.
                ("sslpassword", _)
                | ("target_session_attrs", "any" | "read-write" | "primary")
                | ("gssencmode" | "channel_binding", "disable" | "prefer") => {}
                ("pool_mode" | "connect_timeout" | "target_session_attrs" | "gssencmode" | "channel_binding", _) => {
                    return Err(unsupported(&name, " with that value"));
                }
                _ => return Err(unsupported(&name, "; leave it out")),
            }
        }
        let options = parsed.options().map_err(|error| invalid(&error))?;
        if options.get_host().contains(',') {
            return Err(Error::invalid("the URL has several hosts; give one name that always leads to the primary"));
        }
        Ok(parsed)
    }

    /// The options for one connection. They are read anew each time, as `~/.pgpass` or a certificate may have changed.
    pub fn options(&self) -> sqlx::Result<PgConnectOptions> {
        // PgBouncer refuses a connection that sets `extra_float_digits`.
        let mut options = PgConnectOptions::from_url(&self.url)?.extra_float_digits(None).disable_statement_logging();
        if options.get_application_name().is_none() {
            options = options.application_name("infod");
        }
        if self.trusts_public_roots {
            return Ok(options.ssl_mode(PgSslMode::VerifyFull));
        }
        let is_root = |name: &str| matches!(name, "sslrootcert" | "ssl-root-cert" | "ssl-ca");
        let mut has_root =
            self.url.query_pairs().any(|(name, _)| is_root(&name)) || std::env::var_os("PGSSLROOTCERT").is_some();
        if let Some(file) = default_root_certificate().filter(|_| !has_root) {
            options = options.ssl_root_cert(file);
            has_root = true;
        }
        Ok(match options.get_ssl_mode() {
            PgSslMode::Require if has_root => options.ssl_mode(PgSslMode::VerifyCa),
            _ => options,
        })
    }
}

fn default_root_certificate() -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(".postgresql/root.crt")).filter(|file| file.exists())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(parameters: &str) -> Result<PostgresUrl> {
        PostgresUrl::parse(&format!("postgres://user@db.example/infod?{parameters}"))
    }

    #[test]
    fn a_root_certificate_makes_require_verify_the_server() {
        let mode = |parameters| parse(parameters).unwrap().options().unwrap().get_ssl_mode();
        assert!(matches!(mode("sslmode=require&sslrootcert=ca.pem"), PgSslMode::VerifyCa));
        assert!(matches!(mode("sslmode=verify-full&sslrootcert=ca.pem"), PgSslMode::VerifyFull));
        assert!(matches!(mode("sslrootcert=system"), PgSslMode::VerifyFull));
    }

    #[test]
    fn a_parameter_that_would_be_ignored_is_refused_by_name_and_never_by_value() {
        for (parameters, name) in [
            ("sslkey=key.pem&sslpassword=Nightjar", "sslpassword"),
            ("pasword=Nightjar", "pasword"),
            ("channel_binding=Nightjar", "channel_binding"),
        ] {
            let message = parse(parameters).err().unwrap().to_string();
            assert!(message.contains(name) && !message.contains("Nightjar"), "{message}");
        }
        assert!(!parse("sslpassword=Nightjar&target_session_attrs=read-write").unwrap().url.as_str().contains('?'));
    }
}
