//! A connection to a message broker: where that is, how to sign in, and who may use it.
//!
//! The `Serialize` form of the types here is how they are stored: add fields with defaults, and never rename one.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{BrokerUrl, Claims, Error, Id, Owner, Protocol, Result, TopicUse, listing};

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Connection {
    pub name: Option<String>,
    pub description: Option<String>,
    pub url: BrokerUrl,
    /// Stored apart, in encrypted form.
    pub credentials: Option<Credentials>,
    /// If set without `credentials`, those were discarded with a lost encryption key.
    pub has_credentials: bool,
    pub users: Vec<ConnectionUser>,
    /// These claims limit what leaves over the connection.
    pub claims: Claims,
}

/// A principal who may name a connection.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(untagged, deny_unknown_fields, expecting = "a principal's name, or an object with a `name` and `topics`")]
pub enum ConnectionUser {
    /// A principal who may use any topic.
    Name(Owner),
    /// A principal who may use only the topics that start with one of these prefixes.
    Limited { name: Owner, topics: Vec<String> },
}

/// How the gateway signs in to a broker, and which authority it trusts there.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(remote = "Self", default, deny_unknown_fields)]
pub struct Credentials {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub username: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub password: Option<String>,
    /// For Kafka: how the password is proved. By default it is `plain`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mechanism: Option<SaslMechanism>,
    /// For NATS: a token.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
    /// For NATS: the text of a credentials file, which holds a user's JWT and seed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// A client certificate with its chain, in PEM.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub certificate: Option<String>,
    /// The private key of the certificate, in PEM.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// The authorities that may sign the broker's certificate, in PEM. They take the place of the machine's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub authority: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub enum SaslMechanism {
    #[serde(rename = "plain", alias = "PLAIN")]
    Plain,
    #[serde(rename = "scram-sha-256", alias = "SCRAM-SHA-256")]
    ScramSha256,
    #[serde(rename = "scram-sha-512", alias = "SCRAM-SHA-512")]
    ScramSha512,
}

impl Credentials {
    /// Refuses credentials that would not be used with this URL, or that lack a part.
    pub fn check(&self, url: &BrokerUrl) -> Result<()> {
        let Self { username, password, mechanism, token, file, certificate, key, authority } = self;
        let ways_to_sign_in = [username, token, file].into_iter().flatten().count();
        let is_for_tls = certificate.is_some() || authority.is_some();
        Err(Error::invalid(match url.protocol {
            _ if password.is_some() && username.is_none() => "a `password` needs a `username`",
            Protocol::Kafka | Protocol::Nats if username.is_some() && password.is_none() => {
                "a `username` needs a `password`"
            }
            Protocol::Kafka if mechanism.is_some() && username.is_none() => {
                "a `mechanism` needs a `username` and a `password`"
            }
            Protocol::Nats | Protocol::Mqtt if mechanism.is_some() => "`mechanism` is for Kafka",
            Protocol::Kafka | Protocol::Mqtt if token.is_some() || file.is_some() => {
                "`token` and `file` are for NATS; this broker takes a token as the `password`"
            }
            _ if ways_to_sign_in > 1 => "give only one of `username`, `token` and `file`",
            _ if certificate.is_some() != key.is_some() => "`certificate` and `key` go together",
            _ if is_for_tls && !url.uses_tls => {
                "`certificate` and `authority` need a `url` with TLS: kafka+tls://, nats+tls:// or mqtt+tls://"
            }
            _ => return Ok(()),
        }))
    }
}

impl Connection {
    /// Fails if its credentials have been lost. It must not sign in without them.
    pub fn check_credentials_kept(&self) -> Result<()> {
        if self.has_credentials && self.credentials.is_none() {
            return Err(Error::invalid("its `credentials` were discarded with a lost encryption key; PUT it again"));
        }
        Ok(())
    }

    /// Requires that `owner` may use a topic of the connection `id`, and that the topic is valid there.
    pub fn check_use(&self, id: &Id, owner: &Owner, topic: &str, usage: TopicUse) -> Result<()> {
        let mut prefixes = Vec::new();
        for user in &self.users {
            match user {
                ConnectionUser::Name(name) if name == owner => prefixes.push(""),
                ConnectionUser::Limited { name, topics } if name == owner => {
                    prefixes.extend(topics.iter().map(String::as_str))
                }
                _ => {}
            }
        }
        if prefixes.is_empty() {
            return Err(Error::forbidden(format!("`{owner}` is not among the `users` of the connection `{id}`")));
        }
        self.url.protocol.check_topic(topic, usage)?;
        let start = self.url.protocol.literal_prefix(topic);
        if prefixes.iter().any(|prefix| start.starts_with(prefix)) {
            return Ok(());
        }
        Err(Error::forbidden(format!(
            "on the connection `{id}`, `{owner}` may use only topics that start with {}",
            listing(prefixes)
        )))
    }
}
