//! Parsers of the values of flags.

use std::net::IpAddr;
use std::time::Duration;

use ipnet::IpNet;
use url::Url;

use crate::model::{Error, Period, Result};

/// An HTTP URL that paths are appended to. It comes back without a slash at its end.
pub fn base_url(text: &str) -> Result<String> {
    let is_base =
        |url: &Url| matches!(url.scheme(), "http" | "https") && url.query().is_none() && url.fragment().is_none();
    let url = Url::parse(text)
        .ok()
        .filter(is_base)
        .ok_or_else(|| Error::invalid("give a URL such as https://infod.example.org"))?;
    Ok(url.as_str().trim_end_matches('/').to_owned())
}

/// A range of addresses in CIDR notation, or a single address.
pub fn range(text: &str) -> Result<IpNet> {
    let text = text.trim();
    text.parse()
        .or_else(|_| text.parse::<IpAddr>().map(IpNet::from))
        .map_err(|_| Error::invalid("give a range such as 10.0.0.0/8"))
}

/// An ISO 8601 duration.
pub fn duration(text: &str) -> Result<Duration> {
    text.parse::<Period>()?.length()
}
