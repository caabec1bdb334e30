//! The kinds of message broker, and the syntax of their topics.

use std::fmt::{self, Display};

use super::{Error, Result, excerpt};

const MAX_TOPIC_BYTES: usize = 1024;
const MAX_KAFKA_TOPIC_BYTES: usize = 249;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    Kafka,
    Nats,
    Mqtt,
}

/// Only a topic that is read may have wildcards.
#[derive(Clone, Copy, PartialEq)]
pub enum TopicUse {
    Read,
    Write,
}

impl Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Kafka => "Kafka",
            Self::Nats => "NATS",
            Self::Mqtt => "MQTT",
        })
    }
}

/// How NATS and MQTT write a hierarchy of topics.
struct Hierarchy {
    separator: char,
    one_level: &'static str,
    all_levels: &'static str,
}

impl Hierarchy {
    fn is_wildcard(&self, level: &str) -> bool {
        level == self.one_level || level == self.all_levels
    }

    fn problem(&self, topic: &str, usage: TopicUse) -> Option<String> {
        let Self { separator, one_level, all_levels } = self;
        let has_wildcard = |text: &str| text.contains(one_level) || text.contains(all_levels);
        let is_partial = |level: &str| has_wildcard(level) && !self.is_wildcard(level);
        if usage == TopicUse::Write && has_wildcard(topic) {
            Some("a notification goes to one topic, so it has no wildcards".to_owned())
        } else if topic.split(*separator).any(is_partial) {
            Some(format!("`{one_level}` and `{all_levels}` each stand for whole levels, between `{separator}`"))
        } else {
            topic.rsplit(*separator).skip(1).any(|it| it == *all_levels).then(|| format!("`{all_levels}` comes last"))
        }
    }
}

fn is_in_kafka_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || "._-".contains(c)
}

/// The text that all matches of a regular expression start with. It may be shorter than it could be.
fn literal_start(pattern: &str) -> String {
    let mut start = String::new();
    let mut chars = pattern.chars().filter(|_| !pattern.contains('|')).peekable();
    while let Some(c) = chars.next() {
        match c {
            '\\' if chars.next_if_eq(&'.').is_some() => start.push('.'),
            _ if c != '.' && is_in_kafka_name(c) => start.push(c),
            // These make the character before them optional.
            '*' | '?' | '{' => return start[..start.len().saturating_sub(1)].to_owned(),
            _ => break,
        }
    }
    start
}

impl Protocol {
    fn hierarchy(self) -> Option<Hierarchy> {
        match self {
            Self::Kafka => None,
            Self::Nats => Some(Hierarchy { separator: '.', one_level: "*", all_levels: ">" }),
            Self::Mqtt => Some(Hierarchy { separator: '/', one_level: "+", all_levels: "#" }),
        }
    }

    /// What stands between the levels of a topic, if topics have levels.
    pub fn separator(self) -> Option<char> {
        self.hierarchy().map(|hierarchy| hierarchy.separator)
    }

    /// Whether writing to a topic would give the broker itself an order.
    fn is_reserved(self, topic: &str) -> bool {
        match self {
            Self::Kafka => topic.starts_with("__"),
            Self::Nats => topic.starts_with("_INBOX") || (topic.starts_with('$') && !topic.starts_with("$KV.")),
            Self::Mqtt => topic.starts_with('$'),
        }
    }

    pub fn check_topic(self, topic: &str, usage: TopicUse) -> Result<()> {
        let problem = match self {
            _ if !(1..=MAX_TOPIC_BYTES).contains(&topic.len()) || topic.contains(char::is_control) => {
                Some(format!("it must have 1 to {MAX_TOPIC_BYTES} bytes, and no control character"))
            }
            _ if usage == TopicUse::Write && self.is_reserved(topic) => Some("it is the broker's own".to_owned()),
            Self::Kafka if usage == TopicUse::Read && topic.starts_with('^') => {
                regex::Regex::new(topic).is_err().then(|| "after `^` it must be a regular expression".to_owned())
            }
            Self::Kafka => (!topic.chars().all(is_in_kafka_name) || topic.len() > MAX_KAFKA_TOPIC_BYTES).then(|| {
                "use up to 249 letters, digits, `.`, `_` and `-`; a source may give a regular expression after `^`"
                    .into()
            }),
            Self::Nats if topic.contains(char::is_whitespace) || topic.split('.').any(str::is_empty) => {
                Some("it has a space or an empty level".to_owned())
            }
            Self::Mqtt if topic.starts_with("$share/") => Some("the gateways share an input by themselves".to_owned()),
            _ => self.hierarchy().and_then(|hierarchy| hierarchy.problem(topic, usage)),
        };
        problem.map_or(Ok(()), |problem| {
            Err(Error::invalid(format!("`{}` is no topic for {self}: {problem}", excerpt(topic, 100))))
        })
    }

    /// The text that every topic starts with which matches a valid `topic`.
    pub fn literal_prefix(self, topic: &str) -> String {
        match self.hierarchy() {
            Some(Hierarchy { one_level, all_levels, .. }) => {
                let end = [one_level, all_levels].into_iter().filter_map(|wildcard| topic.find(wildcard)).min();
                topic[..end.unwrap_or(topic.len())].to_owned()
            }
            None => topic.strip_prefix('^').map_or_else(|| topic.to_owned(), literal_start),
        }
    }

    /// The levels of `topic` that the wildcards of `pattern` stand for. They serve as the key where messages have none.
    pub fn wildcard_part(self, pattern: &str, topic: &str) -> Option<String> {
        let hierarchy = self.hierarchy()?;
        let count = pattern.split(hierarchy.separator).count();
        let levels = pattern.split(hierarchy.separator).zip(topic.splitn(count, hierarchy.separator));
        let matched: Vec<_> = levels.filter(|(wanted, _)| hierarchy.is_wildcard(wanted)).map(|(_, it)| it).collect();
        (!matched.is_empty()).then(|| matched.join(hierarchy.separator.encode_utf8(&mut [0; 4])))
    }
}

#[cfg(test)]
mod tests {
    use super::Protocol::*;
    use super::*;

    #[test]
    fn a_prefix_holds_for_every_topic_that_a_pattern_matches() {
        for (protocol, topic, prefix) in [
            (Kafka, "plant.a", "plant.a"),
            (Kafka, r"^plant\.a.*", "plant.a"),
            (Kafka, "^plant.a", "plant"),
            (Kafka, "^plants?", "plant"),
            (Kafka, "^plant|^secret", ""),
            (Nats, "plant.*.heat", "plant."),
            (Mqtt, "plant/#", "plant/"),
        ] {
            protocol.check_topic(topic, TopicUse::Read).unwrap();
            assert_eq!(protocol.literal_prefix(topic), prefix, "{topic}");
        }
    }

    #[test]
    fn a_topic_cannot_break_out_of_its_protocol_or_command_the_broker() {
        for (protocol, topic) in [
            (Nats, "a b"),
            (Nats, "a\r\nPUB b"),
            (Nats, "a.>"),
            (Nats, "$JS.API.STREAM.DELETE.a"),
            (Mqtt, "a/+"),
            (Mqtt, "$CONTROL/a"),
            (Kafka, "^a"),
            (Kafka, "__consumer_offsets"),
        ] {
            assert!(protocol.check_topic(topic, TopicUse::Write).is_err(), "{topic}");
        }
        for (protocol, topic) in [(Nats, "a.>.b"), (Nats, "a..b"), (Mqtt, "a+/b"), (Kafka, "a*"), (Kafka, "^(")] {
            assert!(protocol.check_topic(topic, TopicUse::Read).is_err(), "{topic}");
        }
    }

    #[test]
    fn the_wildcards_give_the_key() {
        assert_eq!(Mqtt.wildcard_part("rooms/+/heat", "rooms/17/heat").as_deref(), Some("17"));
        assert_eq!(Nats.wildcard_part("$KV.cars.>", "$KV.cars.a.b").as_deref(), Some("a.b"));
        assert_eq!(Mqtt.wildcard_part("rooms", "rooms"), None);
    }
}
