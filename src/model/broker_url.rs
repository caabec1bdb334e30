//! The address of a message broker, such as `kafka+tls://one.example:9093,two.example:9093`.

use std::fmt::{self, Display};
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use url::{Host, Url};

use super::{Error, Protocol, Result, excerpt};

const MAX_SERVERS: usize = 32;
/// Each scheme with its protocol, whether it uses TLS, and its default port.
const SCHEMES: [(&str, Protocol, bool, u16); 11] = [
    ("kafka", Protocol::Kafka, false, 9092),
    ("kafka+tls", Protocol::Kafka, true, 9093),
    ("kafka+ssl", Protocol::Kafka, true, 9093),
    ("kafkas", Protocol::Kafka, true, 9093),
    ("nats", Protocol::Nats, false, 4222),
    ("nats+tls", Protocol::Nats, true, 4222),
    ("natss", Protocol::Nats, true, 4222),
    ("tls", Protocol::Nats, true, 4222),
    ("mqtt", Protocol::Mqtt, false, 1883),
    ("mqtt+tls", Protocol::Mqtt, true, 8883),
    ("mqtts", Protocol::Mqtt, true, 8883),
];

/// A kind of broker, and the servers at which it is reached.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct BrokerUrl {
    text: String,
    pub protocol: Protocol,
    pub uses_tls: bool,
    /// There is at least one.
    pub servers: Vec<Server>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Server {
    pub host: Host,
    pub port: u16,
}

impl Server {
    /// The host as a certificate names it: an IPv6 address has no brackets.
    pub fn name(&self) -> String {
        self.host.to_string().trim_matches(['[', ']']).to_owned()
    }
}

impl Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

impl BrokerUrl {
    /// Whether all that is sent to this URL goes, as well protected, to a server that `other` has too.
    pub fn is_within(&self, other: &Self) -> bool {
        (self.protocol, self.uses_tls) == (other.protocol, other.uses_tls)
            && self.servers.iter().all(|server| other.servers.contains(server))
    }
}

fn parse_server(text: &str, default_port: u16) -> Result<Server> {
    let refuse = || Error::invalid(format!("`{}` is not a host with an optional port", excerpt(text, 100)));
    let url = Url::parse(&format!("broker://{text}")).map_err(|_| refuse())?;
    if !matches!(url.path(), "" | "/") || url.query().is_some() || url.fragment().is_some() {
        return Err(Error::invalid("it has only hosts and ports; a source or a consumer names the topic"));
    }
    let host = Host::parse(url.host_str().ok_or_else(refuse)?).map_err(|_| refuse())?;
    Ok(Server { host, port: url.port().unwrap_or(default_port) })
}

impl FromStr for BrokerUrl {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.contains('@') {
            return Err(Error::invalid("it holds a user name or a password; give those in `credentials`"));
        }
        let (scheme, hosts) = text.trim().split_once("://").unwrap_or_default();
        let Some(&(_, protocol, uses_tls, port)) = SCHEMES.iter().find(|known| known.0.eq_ignore_ascii_case(scheme))
        else {
            return Err(Error::invalid(
                "it must start with kafka://, nats:// or mqtt://, or with kafka+tls://, nats+tls:// or mqtt+tls://",
            ));
        };
        // Lists of NATS servers repeat the scheme.
        let repeated = format!("{scheme}://");
        let servers = hosts.split(',').map(|host| parse_server(host.trim().trim_start_matches(&repeated), port));
        let servers = servers.collect::<Result<Vec<_>>>()?;
        if servers.len() > MAX_SERVERS {
            return Err(Error::invalid(format!("it may have up to {MAX_SERVERS} hosts")));
        }
        Ok(Self { text: text.trim().to_owned(), protocol, uses_tls, servers })
    }
}

impl TryFrom<String> for BrokerUrl {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<BrokerUrl> for String {
    fn from(url: BrokerUrl) -> Self {
        url.text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_lists_its_servers() {
        let servers =
            |text: &str| Vec::from_iter(text.parse::<BrokerUrl>().unwrap().servers.iter().map(Server::to_string));
        assert_eq!(servers("kafka+tls://a.example, b.example:1"), ["a.example:9093", "b.example:1"]);
        assert_eq!(servers("nats://a:1,nats://[::1]/"), ["a:1", "[::1]:4222"]);
        assert_eq!(servers("MQTT://0x7f.1"), ["127.0.0.1:1883"]);
        for bad in
            ["", "a:1", "amqp://a", "mqtt://", "mqtt://a/topic", "mqtt://u:p@a", "nats://a,tls://b", "mqtt://a:x"]
        {
            assert!(bad.parse::<BrokerUrl>().is_err(), "{bad}");
        }
    }
}
