//! `infod get`: lists as tables, and single things in full.

mod tables;

use clap::Args;
use serde_json::json;

use crate::cli::arguments::non_empty_fields;
use crate::cli::arguments::{query_pairs, time_or_duration};
use crate::cli::client::{ApiRequest, Client, mask_secrets, yaml};
use crate::cli::output::{Exit, Output};
use crate::engine::formats::text;
use crate::model::{
    EntryName, Error, ErrorKind, Id, KINDS, Kind, Result, excerpt, list_path, nearest, now, parse_kind, parse_start,
};

#[derive(Args)]
pub struct Get {
    /// knowledge, vocabularies, publishers, sources, subscribers, consumers, subscriptions, compositions, queries,
    /// principals, connections, peers, node, routes, audit or whoami; dead-letters, attempts or queue, with a consumer's
    /// id; demand, input or rejected, with a data source's; or event, with its id
    #[arg(value_name = "KIND")]
    what: String,
    /// Show this one in full
    #[arg(value_name = "ID")]
    id: Option<String>,
    /// List no more than this many
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Only this owner's entries or routes
    #[arg(long, value_name = "NAME")]
    owner: Option<String>,
    /// Only the routes of this subscription
    #[arg(long, value_name = "ID")]
    subscription: Option<String>,
    /// Only the routes from this data source
    #[arg(long, value_name = "ID")]
    source: Option<String>,
    /// Only the routes to this consumer; or the consumer that an event was sent to
    #[arg(long, value_name = "ID")]
    consumer: Option<String>,
    /// Only the audit log's lines of this caller
    #[arg(long, value_name = "NAME")]
    who: Option<String>,
    /// Only those of this action, such as refused
    #[arg(long, value_name = "ACTION")]
    action: Option<String>,
    /// Only those about this target
    #[arg(long, value_name = "TARGET")]
    target: Option<String>,
    /// Only those from this time on, or from this long ago
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<String>,
    /// Only those up to this time, or to this long ago
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<String>,
}

fn parse_time(given: &str) -> Result<String> {
    Ok(parse_start(&time_or_duration(given)?, now())?.to_string())
}

/// What can be asked for.
#[derive(Clone, Copy, PartialEq)]
enum Subject {
    Entries(Kind),
    Routes,
    Audit,
    DeadLetters,
    Attempts,
    Queue,
    Demand,
    Input,
    Rejected,
    Event,
    Whoami,
    Node,
}

/// The spellings of the subjects that are not kinds of entry.
const OTHER_SUBJECTS: [(Subject, &[&str]); 11] = [
    (Subject::Routes, &["routes", "route"]),
    (Subject::Audit, &["audit"]),
    (Subject::DeadLetters, &["dead-letters", "dead-letter", "deadletters", "dl"]),
    (Subject::Attempts, &["attempts", "attempt"]),
    (Subject::Queue, &["queue"]),
    (Subject::Demand, &["demand"]),
    (Subject::Input, &["input"]),
    (Subject::Rejected, &["rejected"]),
    (Subject::Event, &["event", "events"]),
    (Subject::Whoami, &["whoami"]),
    (Subject::Node, &["node"]),
];

/// Where a subject is in the API.
struct Resource {
    path: String,
    is_list: bool,
}

impl Subject {
    fn named(word: &str) -> Result<Self> {
        let other = OTHER_SUBJECTS.iter().find(|(_, words)| words.contains(&word)).map(|(subject, _)| *subject);
        other.or_else(|| parse_kind(word).ok().map(Self::Entries)).ok_or_else(|| {
            let known = KINDS.map(|(_, words)| words).into_iter().chain(OTHER_SUBJECTS.map(|(_, words)| words));
            let advice = nearest(word, known.flatten().copied())
                .map_or("`infod get --help` lists what is".to_owned(), |near| format!("did you mean `{near}`?"));
            Error::usage(format!("`{}` is nothing to get; {advice}", excerpt(word, 60)))
        })
    }

    /// `word` is the subject as the user spelled it, for error messages.
    fn resource(self, word: &str, id: Option<&str>) -> Result<Resource> {
        let part_of = |kind, id, part: &str| Ok::<_, Error>(format!("{}/{part}", EntryName::new(kind, id)?.path()));
        let list = |path| Resource { path, is_list: true };
        let single = |path| Resource { path, is_list: false };
        Ok(match (self, id) {
            (Self::Entries(kind), None) => list(list_path(kind).to_owned()),
            (Self::Entries(kind), Some(id)) => single(EntryName::new(kind, id)?.read_path()),
            (Self::Routes, None) => list("/v1/routes".to_owned()),
            (Self::Audit, None) => list("/v1/admin/audit".to_owned()),
            (Self::Whoami, None) => single("/v1/whoami".to_owned()),
            (Self::Node, None) => single("/v1/admin/node".to_owned()),
            (Self::DeadLetters, Some(id)) => list(part_of(Kind::Consumer, id, "dead-letters")?),
            (Self::Attempts, Some(id)) => list(part_of(Kind::Consumer, id, "attempts")?),
            (Self::Queue, Some(id)) => single(part_of(Kind::Consumer, id, "queue")?),
            (Self::Demand, Some(id)) => list(part_of(Kind::Source, id, "demand")?),
            (Self::Input, Some(id)) => single(part_of(Kind::Source, id, "input")?),
            (Self::Rejected, Some(id)) => list(part_of(Kind::Source, id, "rejected")?),
            (Self::Demand | Self::Input | Self::Rejected, None) => {
                return Err(Error::usage(format!("give a data source's id after `{word}`")));
            }
            (Self::Event, Some(id)) => single(format!("/v1/events/{}", id.parse::<Id>()?)),
            (Self::Event, None) => {
                return Err(Error::usage("give an event's id; `infod query --since 1h` lists events"));
            }
            (_, None) => return Err(Error::usage(format!("give a consumer's id after `{word}`"))),
            (_, Some(_)) => {
                return Err(Error::usage(format!("`{word}` takes no id; --help lists the flags that narrow it")));
            }
        })
    }
}

impl Get {
    pub async fn run(&self, client: &Client, out: &Output) -> Result<Exit> {
        let (word, id) = match (self.what.split_once('/'), &self.id) {
            (Some((word, id)), None) => (word, Some(id)),
            (_, id) => (self.what.as_str(), id.as_deref()),
        };
        let subject = Subject::named(word)?;
        let Resource { path, is_list } = subject.resource(word, id)?;
        // All flags are passed on, and the gateway refuses those that this list does not have.
        let request = ApiRequest::get(path).query(query_pairs([
            ("owner", &self.owner),
            ("subscription", &self.subscription),
            ("source", &self.source),
            ("consumer", &self.consumer),
            ("who", &self.who),
            ("action", &self.action),
            ("target", &self.target),
            ("since", &self.since),
            ("until", &self.until),
        ]));
        if is_list {
            return tables::list(subject, client.list(request, self.limit).await?, out).map(|()| Exit::Success);
        }
        let answer = match (client.send(&request).await, subject, id) {
            (Err(error), Subject::Entries(kind), Some(id)) if error.kind == ErrorKind::NotFound => {
                return Err(EntryName::new(kind, id)?.not_found());
            }
            (answer, ..) => answer?,
        };
        match (subject == Subject::Entries(Kind::Knowledge), out.wants_json) {
            (true, true) => out.json(
                &non_empty_fields(json!({"id": id, "media_type": answer.content.media_type, "label": answer.label()?, "document": text::decode(&answer.content)?})).into(),
            ),
            (true, false) => out.text(&text::decode(&answer.content)?),
            (false, true) => out.json(&answer.json()?),
            (false, false) => {
                let mut entry = answer.json()?;
                mask_secrets(&mut entry, |_| "(shown by --json)");
                out.text(&yaml::write(&entry))
            }
        }?;
        Ok(Exit::Success)
    }
}
