//! Which record of a keyed source an event is, which version of it, and which others it supersedes.

use hashbrown::HashMap;
use indexmap::IndexSet;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::engine::formats::records::{self, TEXT};
use crate::engine::formats::{Format, text};
use crate::engine::knowledge::compose_key;
use crate::engine::routing::{RoutedEvent, is_in_future};
use crate::engine::scalar::Scalar;
use crate::model::{Content, CsvOptions, Error, Event, Result, Topic, excerpt, hex, parse_time};

const MAX_KEY_BYTES: usize = 1024;
const MAX_REPLACED: usize = 1000;
/// CAP refers to a message as `sender,identifier,sent`.
const CAP_PARTS: [&str; 3] = ["sender", "identifier", "sent"];
const CAP_SENT: usize = 2;

fn may_be_a_key(text: &str) -> bool {
    (1..=MAX_KEY_BYTES).contains(&text.len()) && !text.contains(char::is_control)
}

fn as_text(value: &Value) -> Option<String> {
    match Scalar::of_json(value.get(TEXT).unwrap_or(value))? {
        Scalar::Place(_) => None,
        Scalar::Number(number) => Some(number.canonical()),
        other => Some(other.to_string()),
    }
}

/// The key of a record whose key's `fields` have these values.
pub fn join_key(values: &[impl AsRef<str>], fields: &[Vec<String>]) -> String {
    let part = |(value, path): (&str, &Vec<String>)| match parse_time(value) {
        // A reference may write the same time in a different format from its record.
        Ok(time) if cap_part(path) == Some(CAP_SENT) => time.to_string(),
        _ => value.to_owned(),
    };
    match values {
        [only] => only.as_ref().to_owned(),
        _ => compose_key(&Vec::from_iter(values.iter().map(AsRef::as_ref).zip(fields).map(part))),
    }
}

fn key_names(fields: &[Vec<String>]) -> String {
    fields.iter().map(|path| path.join(".")).collect::<Vec<_>>().join(",")
}

pub fn key_of(record: &Value, fields: &[Vec<String>]) -> Result<String> {
    let value_of = |path: &Vec<String>| {
        let value = path.iter().fold(record, |value, name| &value[name]);
        let problem = match as_text(value) {
            None if value.is_null() => "the record lacks it",
            None => "it must be one text or number",
            Some(text) if may_be_a_key(&text) => return Ok(text),
            Some(_) => "it must have 1 to 1,024 bytes, and no control character",
        };
        let role = if fields.len() == 1 { "is" } else { "is part of" };
        Err(Error::invalid(format!("`{}` {role} the source's key, and {problem}", path.join("."))))
    };
    let key = join_key(&fields.iter().map(value_of).collect::<Result<Vec<_>>>()?, fields);
    if !may_be_a_key(&key) {
        let names = key_names(fields);
        return Err(Error::invalid(format!("`{names}` is the source's key, and it must have at most 1,024 bytes")));
    }
    Ok(key)
}

/// Which part of a reference in CAP's form a field is, by its name.
fn cap_part(path: &[String]) -> Option<usize> {
    CAP_PARTS.iter().position(|part| path.last().is_some_and(|name| name.eq_ignore_ascii_case(part)))
}

/// The parts between commas, with the escapes of [`join_key`] undone.
fn split_key(text: &str) -> Vec<String> {
    let mut parts = Vec::new();
    let mut part = String::new();
    let mut chars = text.chars().peekable();
    while let Some(char) = chars.next() {
        match char {
            ',' => parts.push(std::mem::take(&mut part)),
            '\\' => part.push(chars.next_if(|next| matches!(next, ',' | '\\')).unwrap_or(char)),
            _ => part.push(char),
        }
    }
    parts.push(part);
    parts.iter().map(|part| part.trim().to_owned()).collect()
}

/// Gathers the keys that a record's references name.
struct References<'a> {
    /// The paths of the fields that make the source's key.
    fields: &'a [Vec<String>],
    keys: IndexSet<String>,
}

impl References<'_> {
    /// An item of a list is one reference, which may have spaces. Any other text is split at spaces.
    fn gather(&mut self, value: &Value, path: &[String], is_item: bool) -> Result<()> {
        match (value, path) {
            (Value::Null, _) => Ok(()),
            (Value::Array(items), _) => items.iter().try_for_each(|item| self.gather(item, path, path.is_empty())),
            (_, [name, rest @ ..]) => self.gather(&value[name], rest, false),
            (Value::Object(_), []) if self.fields.len() > 1 && value.get(TEXT).is_none() => {
                self.keys.insert(key_of(value, self.fields)?);
                Ok(())
            }
            (_, []) => {
                let text = as_text(value).ok_or_else(|| Error::invalid("it must hold text or numbers"))?;
                let is_blank = text.trim().is_empty();
                let parts = split_key(&text);
                if is_item && !is_blank && (parts.len() == self.fields.len() || is_in_cap_form(&parts)) {
                    return self.read(&text);
                }
                let text = text.split(',').map(str::trim).collect::<Vec<_>>().join(",");
                text.split_whitespace().try_for_each(|reference| self.read(reference))
            }
        }
    }

    fn read(&mut self, reference: &str) -> Result<()> {
        let fields = self.fields;
        let parts = split_key(reference);
        if parts.chunks(CAP_PARTS.len()).all(is_in_cap_form) && fields.len() <= CAP_PARTS.len() {
            parts.chunks(CAP_PARTS.len()).for_each(|parts| self.add_cap_form(parts));
        } else if fields.len() == 1 {
            reference.split(',').for_each(|key| self.add(&[key]));
        } else if parts.len() == fields.len() {
            self.add(&parts);
        } else if parts.len() == CAP_PARTS.len() && fields.len() < parts.len() {
            self.add_cap_form(&parts);
        } else {
            let shown = excerpt(reference, 80);
            let names = key_names(fields);
            return Err(Error::invalid(format!("`{shown}` does not have the form of the source's key, `{names}`")));
        }
        Ok(())
    }

    /// Adds the key for a reference in CAP's form. Key fields with CAP's names take the parts of those names. Other
    /// fields take the parts in order, and a single field takes the identifier.
    fn add_cap_form(&mut self, parts: &[String]) {
        let named = self.fields.iter().map(|path| parts.get(cap_part(path)?)).collect::<Option<Vec<_>>>();
        let first = usize::from(self.fields.len() == 1);
        self.add(&named.unwrap_or_else(|| parts.iter().skip(first).take(self.fields.len()).collect()));
    }

    /// A reference that could not be a key is skipped, as it can replace no record.
    fn add(&mut self, values: &[impl AsRef<str>]) {
        self.keys.extend(Some(join_key(values, self.fields)).filter(|key| may_be_a_key(key)));
    }
}

fn is_in_cap_form(parts: &[String]) -> bool {
    parts.len() == CAP_PARTS.len() && parse_time(&parts[CAP_SENT]).is_ok()
}

/// In CAP, an `Ack` and an `Error` answer the messages in their `references`, and supersede none.
fn is_cap_answer(record: &Value, path: &[String]) -> bool {
    let Some((_, parents)) = path.split_last().filter(|(name, _)| *name == "references") else { return false };
    let message = parents.iter().fold(record, |value, name| &value[name]);
    as_text(&message["msgType"]).is_some_and(|kind| matches!(kind.trim(), "Ack" | "Error"))
}

/// The keys that the field at `path` lists. `key` has the fields of the source's key.
pub fn replaced_by(record: &Value, path: &[String], key: &[Vec<String>]) -> Result<Vec<String>> {
    if is_cap_answer(record, path) {
        return Ok(Vec::new());
    }
    let mut references = References { fields: key, keys: IndexSet::new() };
    let field = || format!("`{}` lists the keys that the record replaces", path.join("."));
    match references.gather(record, path, false) {
        Err(error) => Err(Error::invalid(format!("{}: {}", field(), error.detail))),
        Ok(()) if references.keys.len() > MAX_REPLACED => {
            Err(Error::over_limit(format!("{}, and has more than {MAX_REPLACED}", field())))
        }
        Ok(()) => Ok(references.keys.into_iter().collect()),
    }
}

/// A digest that is equal for two events that say the same. It covers the label, as a relabelled record has other
/// readers.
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

/// Refuses an empty snapshot that may be an accident, as it would remove every record: an error page reads as a table
/// with only a header, and a failed download as no lines.
pub fn check_empty_snapshot(content: &Content, format: Format, csv: CsvOptions, key: &[Vec<String>]) -> Result<()> {
    let problem = match format {
        Format::Csv => {
            let table = text::decode(content)?;
            let csv = records::csv_options_for(&content.media_type, csv);
            let lacking = key.iter().map(|path| path.join(".")).find(|name| !records::has_column(&table, name, csv));
            let Some(name) = lacking else { return Ok(()) };
            format!("no rows, and its header lacks the key `{name}`")
        }
        Format::JsonLines => "no lines".to_owned(),
        _ => return Ok(()),
    };
    Err(Error::invalid(format!("the snapshot has {problem}; to remove every record, publish `[]` as application/json")))
}

/// Of a snapshot's records with one key, keeps the latest that is not dated in the future. Otherwise each poll of the
/// same snapshot would send all the versions again.
pub fn keep_latest(events: &mut Vec<RoutedEvent>) {
    let mut latest = HashMap::new();
    for (index, routed) in events.iter().enumerate() {
        let Event { time, received, .. } = routed.event;
        let rank = ((!is_in_future(time, received), routed.is_time_stated.then_some(time)), index);
        let best = latest.entry(routed.event.subject.clone()).or_insert(rank);
        *best = rank.max(*best);
    }
    let mut indices = 0..;
    events.retain(|routed| latest.get(&routed.event.subject).map(|(_, index)| *index) == indices.next());
}
