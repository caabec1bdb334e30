//! HTTP clients: where they may connect, whom they trust, and who they say they are.

mod address;
mod client;
mod proxy;
mod response;

use std::path::Path;
use std::time::Duration;

pub use address::AddressGuard;
pub use client::HttpClient;
use client::ProxiedClient;
pub use proxy::{Proxy, ProxyException};
use reqwest::{Certificate, Client, ClientBuilder, Identity, redirect};
pub use response::{causes, header, read_body, start_of};
use rustls::crypto::CryptoProvider;

use crate::model::{Error, Result};

/// Makes the HTTP clients for all requests that the gateway sends.
#[derive(Clone, Default)]
pub struct Outgoing {
    pub guard: AddressGuard,
    /// Certificate authorities that are trusted in addition to the machine's own.
    authorities: Vec<Certificate>,
    identity: Option<Identity>,
    proxy: Option<Proxy>,
}

#[allow(deprecated, reason = "ring needs only a C compiler to build, and sqlx links it anyway")]
pub fn cryptography() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

pub fn read_file(path: &Path, flag: &str) -> Result<Vec<u8>> {
    std::fs::read(path).map_err(|error| Error::invalid(format!("cannot read {} ({flag}): {error}", path.display())))
}

impl Outgoing {
    /// `identity` is a certificate chain and its key.
    pub fn new(
        guard: AddressGuard,
        authorities: Option<&Path>,
        identity: Option<(&Path, &Path)>,
        proxy: Option<Proxy>,
    ) -> Result<Self> {
        let authorities = authorities.map(|path| {
            let found = Certificate::from_pem_bundle(&read_file(path, "--outgoing-ca")?).ok();
            found
                .filter(|found| !found.is_empty())
                .ok_or_else(|| Error::invalid("--outgoing-ca has no certificate in PEM"))
        });
        let identity = identity.map(|(chain, key)| {
            let pem = [read_file(chain, "--outgoing-cert")?, read_file(key, "--outgoing-key")?].join(&b'\n');
            Identity::from_pem(&pem).map_err(|_| {
                Error::invalid("--outgoing-cert and --outgoing-key must be certificates and a key, in PEM")
            })
        });
        Ok(Self {
            guard,
            authorities: authorities.transpose()?.unwrap_or_default(),
            identity: identity.transpose()?,
            proxy,
        })
    }

    /// A client for the addresses that users give, which the guard checks. `timeout` is for each whole exchange.
    pub fn guarded_client(&self, timeout: Duration) -> Result<HttpClient> {
        self.client(timeout, Some(&self.guard))
    }

    /// A client for the addresses that the operator gives, which may be private.
    pub fn trusting_client(&self, timeout: Duration) -> Result<HttpClient> {
        self.client(timeout, None)
    }

    fn client(&self, timeout: Duration, guard: Option<&AddressGuard>) -> Result<HttpClient> {
        let direct = self.build(timeout, |builder| match guard {
            Some(guard) => builder.dns_resolver(guard.clone()),
            None => builder,
        })?;
        // This client resolves only the proxy's own name, which may be private.
        let through = |proxy: &Proxy| {
            let client = self.build(timeout, |builder| builder.proxy(proxy.route.clone()))?;
            Ok::<_, Error>(ProxiedClient::new(client, proxy.clone()).into())
        };
        Ok(HttpClient { direct, proxied: self.proxy.as_ref().map(through).transpose()?, guard: guard.cloned() })
    }

    fn build(&self, timeout: Duration, route: impl Fn(ClientBuilder) -> ClientBuilder) -> Result<Client> {
        // It fails only if a provider is installed already.
        let _ = cryptography().install_default();
        let builder = || {
            // The environment's proxy or a redirect would connect to an address that the guard has not seen.
            let mut builder = route(Client::builder().no_proxy().redirect(redirect::Policy::none()));
            if let Some(identity) = &self.identity {
                builder = builder.identity(identity.clone());
            }
            builder.timeout(timeout).user_agent(concat!("infod/", env!("CARGO_PKG_VERSION")))
        };
        builder().tls_certs_merge(self.authorities.clone()).build().or_else(|first| {
            let client = builder().tls_certs_only(self.authorities.clone()).build();
            let client = client.map_err(|error| Error::invalid(format!("cannot set up outgoing TLS: {}", causes(&error))))?;
            tracing::warn!(error = %causes(&first), "this machine has no root certificates, so only --outgoing-ca is trusted");
            Ok(client)
        })
    }
}

/// A URL's scheme, host and port, which say who gets the secrets that are sent to it.
///
/// It is meant for HTTP and HTTPS. For most other schemes, no two origins are equal.
pub fn origin(url: &str) -> Option<url::Origin> {
    url::Url::parse(url).ok().map(|url| url.origin())
}
