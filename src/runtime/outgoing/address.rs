//! Which addresses an outgoing request may reach.
//!
//! An endpoint's URL is checked when it is registered, so that a mistake is reported at once. It is checked again at
//! each connection, against the addresses that its name resolves to then. The second check is the one that protects.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use ipnet::IpNet;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use url::{Host, Url};

use crate::model::{Error, Result, excerpt};

/// The ranges that IANA's special-purpose registries do not mark as globally reachable, and multicast. In IPv6,
/// everything outside 2000::/3 is refused as well.
const NOT_PUBLIC: [&str; 17] = [
    "0.0.0.0/8",
    "10.0.0.0/8",
    "100.64.0.0/10",
    "127.0.0.0/8",
    "169.254.0.0/16",
    "172.16.0.0/12",
    "192.0.0.0/24",
    "192.0.2.0/24",
    "192.88.99.0/24",
    "192.168.0.0/16",
    "198.18.0.0/15",
    "198.51.100.0/24",
    "203.0.113.0/24",
    "224.0.0.0/3",
    "2001::/23",
    "2001:db8::/32",
    "3fff::/20",
];
/// The endings of names that only private networks have.
const PRIVATE_TOP_LEVELS: [&str; 10] =
    ["arpa", "corp", "home", "internal", "intranet", "lan", "local", "localdomain", "localhost", "svc"];
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);

/// Guards against server-side request forgery: only public addresses pass, and the ranges of `--allow-private`.
#[derive(Debug, Clone, Default)]
pub struct AddressGuard {
    allowed: Arc<[IpNet]>,
}

fn is_public(address: IpAddr) -> bool {
    static RANGES: LazyLock<Vec<IpNet>> =
        LazyLock::new(|| NOT_PUBLIC.iter().map(|net| net.parse().expect("a valid range")).collect());
    let is_unicast = !matches!(address, IpAddr::V6(address) if address.segments()[0] >> 13 != 1);
    is_unicast && !RANGES.iter().any(|range| range.contains(&address))
}

/// Unwraps the IPv4 address in an IPv4-mapped, NAT64 or 6to4 address. Any other address is returned unchanged.
fn embedded_ipv4(address: IpAddr) -> IpAddr {
    let IpAddr::V6(wrapper) = address else { return address };
    match wrapper.segments() {
        [0, 0, 0, 0, 0, 0xffff, high, low] | [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into()
        }
        _ => address,
    }
}

impl AddressGuard {
    pub fn allowing(ranges: &[IpNet]) -> Self {
        Self { allowed: ranges.into() }
    }

    pub fn check(&self, address: IpAddr) -> Result<()> {
        let address = embedded_ipv4(address);
        if is_public(address) || self.allowed.iter().any(|range| range.contains(&address)) {
            return Ok(());
        }
        Err(Error::invalid(
            "the address is not public; the gateway reaches such an address only if --allow-private covers it",
        ))
    }

    /// The addresses that pass. It is an error if there were some and none passes.
    fn keep_allowed(&self, found: impl Iterator<Item = SocketAddr>) -> Result<Vec<SocketAddr>> {
        let (passed, refused): (Vec<_>, Vec<_>) = found.partition(|address| self.check(address.ip()).is_ok());
        match refused.first() {
            Some(first) if passed.is_empty() => self.check(first.ip()).map(|()| passed),
            _ => Ok(passed),
        }
    }

    /// Reads an endpoint's URL, and checks its host if that is an address.
    pub fn parse(&self, text: &str) -> Result<Url> {
        let url = Url::parse(text).map_err(|_| {
            Error::invalid(format!("`{}` is not a URL such as https://host.example/path", excerpt(text, 100)))
        })?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(Error::invalid("the URL must start with https:// or http://"));
        }
        if !url.username().is_empty() || url.password().is_some() {
            return Err(Error::invalid(
                "the URL holds a user name or password; give an Authorization header in `headers` instead",
            ));
        }
        match url.host() {
            Some(Host::Ipv4(address)) => self.check(address.into())?,
            Some(Host::Ipv6(address)) => self.check(address.into())?,
            _ => {}
        }
        Ok(url)
    }

    /// Like [`Self::parse`], but also checks the addresses that a host name resolves to. A name that does not resolve
    /// passes.
    pub async fn check_on_registration(&self, text: &str) -> Result<()> {
        match self.parse(text)?.host() {
            Some(host) => self.check_host(&host.to_owned()).await,
            None => Ok(()),
        }
    }

    /// Checks the addresses of a host, as far as they can be found at present.
    pub async fn check_host(&self, host: &Host) -> Result<()> {
        match tokio::time::timeout(LOOKUP_TIMEOUT, look_up(host, 0)).await {
            Ok(Ok(found)) => self.keep_allowed(found.into_iter()).map(drop),
            _ => Ok(()),
        }
    }

    /// Checks a name that a proxy will resolve. The proxy may take any of its addresses, so all must pass. A network
    /// behind a proxy often cannot resolve public names, so one that is not found passes, unless it is of a private kind.
    pub async fn check_for_proxy(&self, name: &str) -> Result<()> {
        if let Ok(Ok(mut found)) = tokio::time::timeout(LOOKUP_TIMEOUT, tokio::net::lookup_host((name, 0))).await {
            return found.try_for_each(|address| self.check(address.ip()));
        }
        match name.trim_end_matches('.').rsplit_once('.') {
            Some((_, top)) if !PRIVATE_TOP_LEVELS.contains(&top) => Ok(()),
            _ => {
                Err(Error::invalid(format!("the name `{name}` is not public, and the gateway cannot find its address")))
            }
        }
    }

    /// The addresses of a host that may be connected to.
    pub async fn addresses_of(&self, host: &Host, port: u16) -> Result<Vec<SocketAddr>> {
        let found = look_up(host, port).await;
        self.keep_allowed(found.map_err(|_| Error::unavailable(format!("the name `{host}` is not found")))?.into_iter())
    }
}

async fn look_up(host: &Host, port: u16) -> std::io::Result<Vec<SocketAddr>> {
    Ok(match host {
        Host::Domain(name) => tokio::net::lookup_host((name.as_str(), port)).await?.collect(),
        Host::Ipv4(address) => vec![(*address, port).into()],
        Host::Ipv6(address) => vec![(*address, port).into()],
    })
}

impl Resolve for AddressGuard {
    fn resolve(&self, name: Name) -> Resolving {
        let guard = self.clone();
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await?;
            Ok(Box::new(guard.keep_allowed(found)?.into_iter()) as Addrs)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_public_addresses_pass_however_they_are_spelt() {
        let guard = AddressGuard::default();
        for host in ["8.8.8.8", "[2606:4700::1]", "[64:ff9b::808:808]", "partner.example"] {
            assert!(guard.parse(&format!("https://{host}/")).is_ok(), "{host}");
        }
        for host in [
            "127.0.0.1",
            "2130706433",
            "0x7f.1",
            "0",
            "10.1.2.3",
            "100.64.0.1",
            "169.254.1.1",
            "255.255.255.255",
            "[::1]",
            "[::]",
            "[::ffff:127.0.0.1]",
            "[64:ff9b::a00:1]",
            "[2002:7f00:1::]",
            "[fd00::1]",
            "[fe80::1]",
            "[ff02::1]",
        ] {
            assert!(guard.parse(&format!("http://{host}/")).unwrap_err().detail.contains("--allow-private"), "{host}");
        }
    }

    #[test]
    fn an_allowed_range_opens_only_itself() {
        let guard = AddressGuard::allowing(&["10.1.0.0/16".parse().unwrap()]);
        let found = ["10.2.0.1:0", "10.1.0.1:0", "[::1]:0"].map(|address| address.parse::<SocketAddr>().unwrap());
        assert_eq!(guard.keep_allowed(found.into_iter()).unwrap(), [found[1]]);
        assert!(guard.keep_allowed([found[0]].into_iter()).is_err());
    }
}
