//! Which record of a keyed source an event is, which version of it, and which others it supersedes.

use hashbrown::HashMap;
use indexmap::IndexSet;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::formats::records::{self, TEXT};
use crate::formats::{Format, text};
use crate::model::{Content, Error, Event, Result, Topic, hex};
use crate::routing::Routed;
use crate::scalar::Scalar;

const LONGEST_KEY: usize = 1024;
const MOST_REPLACED: usize = 1000;

fn may_be_a_key(text: &str) -> bool {
    (1..=LONGEST_KEY).contains(&text.len()) && !text.contains(char::is_control)
}

fn as_text(value: &Value) -> Option<String> {
    match Scalar::of_json(value.get(TEXT).unwrap_or(value))? {
        Scalar::Place(_) => None,
        Scalar::Number(number) => Some(number.canonical()),
        other => Some(other.to_string()),
    }
}

pub fn key_of(record: &Value, path: &[String]) -> Result<String> {
    let value = path.iter().fold(record, |value, name| &value[name]);
    let problem = match as_text(value) {
        None if value.is_null() => "the record lacks it",
        None => "it must be one text or number",
        Some(key) if may_be_a_key(&key) => return Ok(key),
        Some(_) => "it must have 1 to 1,024 bytes, and no control character",
    };
    Err(Error::invalid(format!("`{}` is the source's key, and {problem}", path.join("."))))
}

/// Text is split at commas and spaces. An item of a list may be a key with spaces, so it is split only if it has a comma.
pub fn replaced_by(record: &Value, path: &[String]) -> Result<Vec<String>> {
    fn gather(value: &Value, path: &[String], is_item: bool, keys: &mut IndexSet<String>) -> Option<()> {
        match (value, path) {
            (Value::Null, _) => {}
            (Value::Array(items), _) => items.iter().try_for_each(|item| gather(item, path, path.is_empty(), keys))?,
            (_, [name, rest @ ..]) => gather(&value[name], rest, false, keys)?,
            (_, []) => {
                let text = as_text(value)?;
                let is_whole = is_item && !text.contains(',');
                let parts = text.split(|c: char| !is_whole && (c == ',' || c.is_whitespace()));
                keys.extend(parts.filter(|part| may_be_a_key(part)).map(str::to_owned));
            }
        }
        Some(())
    }
    let (mut keys, field) =
        (IndexSet::new(), || format!("`{}` lists the keys that the record replaces", path.join(".")));
    match gather(record, path, false, &mut keys) {
        None => Err(Error::invalid(format!("{}, and must hold text or numbers", field()))),
        Some(()) if keys.len() > MOST_REPLACED => {
            Err(Error::over_limit(format!("{}, and has more than {MOST_REPLACED}", field())))
        }
        Some(()) => Ok(keys.into_iter().collect()),
    }
}

/// The same for two events that tell the same. Under another label a record is for other readers, and so is news.
pub fn version_of(record: &Value, event: &Event) -> String {
    let attached = event.attachment.as_ref().and_then(|it| it.bytes.as_ref()).map(|bytes| hex(&Sha256::digest(bytes)));
    let quality = (!event.quality.is_empty()).then(|| serde_json::json!(event.quality).to_string());
    let beside = [
        event.area.as_deref(),
        event.topic.as_ref().map(Topic::as_str),
        Some(event.label.json()).filter(|_| !event.label.is_empty()),
        attached.as_deref(),
        quality.as_deref(),
    ];
    beside.into_iter().flatten().fold(records::digest(record), |so_far, text| so_far + &records::digest(&text.into()))
}

/// A snapshot without records removes them all. An error page reads as a table's header, and a failed download as no lines.
pub fn check_empty_snapshot(content: &Content, format: Format, key: &[String]) -> Result<()> {
    let key = key.join(".");
    let problem = match format {
        Format::Csv if !records::has_column(&text::decode(content)?, &key) => {
            format!("no rows, and its header lacks the key `{key}`")
        }
        Format::JsonLines => "no lines".to_owned(),
        _ => return Ok(()),
    };
    Err(Error::invalid(format!("the snapshot has {problem}; to remove every record, publish `[]` as application/json")))
}

/// Of the records with one key, it keeps the latest. Else each snapshot would go through them all again.
pub fn keep_latest(events: &mut Vec<Routed>) {
    let mut latest = HashMap::new();
    for (index, routed) in events.iter().enumerate() {
        let rank = (routed.is_time_stated.then_some(routed.event.time), index);
        let best = latest.entry(routed.event.subject.clone()).or_insert(rank);
        *best = rank.max(*best);
    }
    let mut indices = 0..;
    events.retain(|routed| latest.get(&routed.event.subject).map(|(_, index)| *index) == indices.next());
}
