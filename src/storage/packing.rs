//! The encoding of the columns that hold many events or notifications.
//!
//! A packed value is [postcard](https://postcard.jamesmunns.com/wire-format), behind a version number. Postcard stores
//! no field names, so the order and the types of a packed struct's fields are a stored format: to change one, add a
//! version.
//!
//! The items of one value have most of their texts in common, such as their source and their label. So each text is
//! stored once, in a table at the start of the value, and the items have its number. Positions are stored as offsets
//! from the position of their row.

use std::borrow::Cow;
use std::str::FromStr;

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::model::{Error, Id, Label, Owner, Priority, Result, Timestamp};

/// The size that a packed row is kept under, unless one item is larger. Postgres then stores it within one page.
pub const MAX_ROW_BYTES: usize = 7000;
/// About how many texts an event or an entry has.
const TEXTS_PER_ITEM: usize = 7;

#[derive(Serialize, Deserialize)]
enum Versioned<T> {
    V1(T),
}

/// Encodes `items`, after the texts that they refer to.
pub fn pack(texts: &TextWriter<'_>, items: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_extend(&Versioned::V1((&texts.texts, items)), Vec::with_capacity(1024)).map_err(Error::internal)
}

pub fn unpack<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<(TextReader<'a>, T)> {
    let Versioned::V1((texts, items)) = postcard::from_bytes(bytes).map_err(Error::internal)?;
    Ok((TextReader { texts, ids: Vec::new(), owners: Vec::new(), labels: Vec::new() }, items))
}

pub fn timestamp(milliseconds: i64) -> Result<Timestamp> {
    Timestamp::from_millisecond(milliseconds).map_err(Error::internal)
}

pub fn priority(number: u8) -> Result<Priority> {
    let urgent = Some(Priority::URGENT).filter(|urgent| urgent.get() == number);
    Priority::new(number).or(urgent).ok_or_else(|| Error::internal("a stored priority is out of range"))
}

/// The number of a text in its value's table.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct TextId(usize);

/// Collects the texts of a value that is being packed.
#[derive(Default)]
pub struct TextWriter<'a> {
    texts: IndexSet<Cow<'a, str>, hashbrown::DefaultHashBuilder>,
    bytes: usize,
}

impl<'a> TextWriter<'a> {
    pub fn add(&mut self, text: impl Into<Cow<'a, str>>) -> TextId {
        let text = text.into();
        // The first texts are those of the first item. As a rule, later items have most of the very same.
        if let Some(index) = self.texts.iter().take(TEXTS_PER_ITEM).position(|known| std::ptr::eq(&**known, &*text)) {
            return TextId(index);
        }
        let length = text.len();
        let (index, is_new) = self.texts.insert_full(text);
        self.bytes += if is_new { length } else { 0 };
        TextId(index)
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

/// The texts of an unpacked value. Each is parsed at most once, however many items refer to it.
pub struct TextReader<'a> {
    texts: Vec<&'a str>,
    ids: Vec<Option<Id>>,
    owners: Vec<Option<Owner>>,
    labels: Vec<Option<Label>>,
}

fn parse_once<T: Clone>(
    texts: &[&str],
    parsed: &mut Vec<Option<T>>,
    TextId(index): TextId,
    parse: impl FnOnce(&str) -> Result<T>,
) -> Result<T> {
    parsed.resize(texts.len(), None);
    let (text, slot) = texts.get(index).zip(parsed.get_mut(index)).ok_or_else(missing_text)?;
    match slot {
        Some(value) => Ok(value.clone()),
        None => Ok(slot.insert(parse(text).map_err(Error::internal)?).clone()),
    }
}

fn missing_text() -> Error {
    Error::internal("a packed value refers to a text that it lacks")
}

impl<'a> TextReader<'a> {
    pub fn text(&self, TextId(index): TextId) -> Result<&'a str> {
        self.texts.get(index).copied().ok_or_else(missing_text)
    }

    pub fn parsed<T: FromStr<Err = Error>>(&self, id: TextId) -> Result<T> {
        self.text(id)?.parse().map_err(Error::internal)
    }

    pub fn id(&mut self, id: TextId) -> Result<Id> {
        parse_once(&self.texts, &mut self.ids, id, str::parse)
    }

    pub fn owner(&mut self, id: TextId) -> Result<Owner> {
        parse_once(&self.texts, &mut self.owners, id, str::parse)
    }

    pub fn label(&mut self, id: TextId) -> Result<Label> {
        parse_once(&self.texts, &mut self.labels, id, |json| Label::from_json(json).map_err(Error::internal))
    }
}

/// An event's id. Those that a gateway makes are UUIDs, which take less than half the room as bytes.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum PackedId<'a> {
    Uuid([u8; 16]),
    Text(&'a str),
}

impl<'a> PackedId<'a> {
    pub fn of(id: &'a Id) -> Self {
        let text = id.as_str();
        // Only the usual spelling comes back the same.
        let is_canonical = text.len() == 36 && !text.bytes().any(|byte| byte.is_ascii_uppercase());
        match Uuid::try_parse(text) {
            Ok(uuid) if is_canonical => Self::Uuid(uuid.into_bytes()),
            _ => Self::Text(text),
        }
    }

    pub fn to_id(self) -> Result<Id> {
        match self {
            Self::Uuid(bytes) => Ok(Uuid::from_bytes(bytes).into()),
            Self::Text(text) => text.parse(),
        }
        .map_err(Error::internal)
    }

    /// The time in a UUID of version 7, in milliseconds since 1970.
    pub fn time(self) -> Option<i64> {
        let Self::Uuid(bytes) = self else { return None };
        let uuid = Uuid::from_bytes(bytes);
        (uuid.get_version_num() == 7).then(|| (uuid.as_u128() >> 80) as i64)
    }
}

/// Covers sorted numbers with ranges, in which no two neighbours are more than `max_gap` apart.
pub fn clusters(sorted: &[i64], max_gap: i64) -> impl Iterator<Item = (i64, i64)> {
    sorted.chunk_by(move |one, next| next.saturating_sub(*one) <= max_gap).map(|run| (run[0], run[run.len() - 1]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_comes_back_as_it_was_spelt() {
        let generated = Id::generate();
        let shouted = generated.as_str().to_uppercase();
        let unbroken = generated.as_str().replace('-', "");
        for text in [generated.as_str(), &shouted, &unbroken, "a"] {
            let id: Id = text.parse().unwrap();
            assert_eq!(PackedId::of(&id).to_id().unwrap(), id);
        }
        assert!(matches!(PackedId::of(&generated), PackedId::Uuid(_)));
    }

    #[test]
    fn a_later_version_is_refused() {
        let mut bytes = pack(&TextWriter::default(), &7_u8).unwrap();
        assert_eq!(bytes, [0, 0, 7]);
        bytes[0] = 1;
        assert!(unpack::<u8>(&bytes).is_err());
    }
}
