//! The operator's HTTP proxy, and the hosts that are reached without it.

use std::net::IpAddr;
use std::str::FromStr;

use ipnet::IpNet;
use url::{Host, Url};

use crate::model::{Error, Result, excerpt};

#[derive(Clone)]
pub struct Proxy {
    pub(super) route: reqwest::Proxy,
    exceptions: Vec<ProxyException>,
}

/// One item of `--outgoing-no-proxy`, in the usual notation of `NO_PROXY`.
#[derive(Clone)]
pub enum ProxyException {
    /// A name, and all names below it.
    Domain(String),
    /// It applies to a URL that has an address as its host.
    Range(IpNet),
    Nothing,
}

impl FromStr for ProxyException {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        // A variable may be empty, or end in a comma.
        if text.is_empty() {
            return Ok(Self::Nothing);
        }
        let address = || text.trim_matches(['[', ']']).parse::<IpAddr>().map(IpNet::from);
        if let Ok(range) = text.parse().or_else(|_| address()) {
            return Ok(Self::Range(range));
        }
        match Host::parse(text.trim_start_matches("*.").trim_matches('.')) {
            Ok(Host::Domain(name)) if !name.contains('*') => Ok(Self::Domain(name)),
            _ => Err(Error::invalid(format!(
                "`{}` is no domain, address or range, such as corp.example or 10.0.0.0/8",
                excerpt(text, 80)
            ))),
        }
    }
}

impl Proxy {
    /// The URL may have a user name and a password, so no error quotes it.
    pub fn new(url: &str, exceptions: &[ProxyException]) -> Result<Self> {
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let route = url.and_then(|url| reqwest::Proxy::all(url).ok());
        let route =
            route.ok_or_else(|| Error::invalid("--outgoing-proxy must be a URL such as http://proxy.example:3128"))?;
        Ok(Self { route, exceptions: exceptions.to_vec() })
    }

    pub(super) fn is_used_for(&self, host: &Host<&str>) -> bool {
        !self.exceptions.iter().any(|exception| match (exception, host) {
            (ProxyException::Domain(domain), Host::Domain(name)) => name
                .trim_end_matches('.')
                .strip_suffix(domain)
                .is_some_and(|rest| rest.is_empty() || rest.ends_with('.')),
            (ProxyException::Range(range), Host::Ipv4(address)) => range.contains(&IpAddr::V4(*address)),
            (ProxyException::Range(range), Host::Ipv6(address)) => range.contains(&IpAddr::V6(*address)),
            _ => false,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_exception_covers_its_domain_or_its_range_and_no_more() {
        let exceptions = [".Corp.example", "10.0.0.0/8", "::1", ""].map(|text| text.parse().unwrap());
        let proxy = Proxy::new("http://proxy.example:3128", &exceptions).unwrap();
        let is_used = |host: &str| proxy.is_used_for(&Url::parse(&format!("http://{host}/")).unwrap().host().unwrap());
        assert!(!["corp.example", "a.corp.example.", "10.1.2.3", "[::1]"].into_iter().any(is_used));
        assert!(["notcorp.example", "corp.example.org", "11.0.0.1"].into_iter().all(is_used));
        assert!(["a.example:80", "*", "http://a.example"].iter().all(|text| text.parse::<ProxyException>().is_err()));
    }
}
