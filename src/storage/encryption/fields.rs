//! Which fields of stored entries are credentials, and taking them out of a body and putting them back.

use serde_json::{Map, Value};

use super::EncryptionKey;
use crate::model::{Error, Kind, Result};

/// As JSON pointers into the stored form. An endpoint counts whole, as its URL or its reference parameters may hold a key.
pub(super) fn credentials_of(kind: Kind) -> &'static [&'static str] {
    match kind {
        Kind::Consumer => &["/details/endpoint", "/details/secret", "/details/retired"],
        Kind::Source => &["/details/registration/publisher", "/details/registration/demand_key"],
        Kind::Peer => &["/token"],
        Kind::Password => &["/secret"],
        _ => &[],
    }
}

pub(super) fn place_of(kind: Kind, id: &str) -> String {
    format!("{}/{id}", kind.tag())
}

/// The object that a pointer ends in, and the name of its field.
fn parent<'a>(body: &'a mut Value, pointer: &'a str) -> Option<(&'a mut Map<String, Value>, &'a str)> {
    let (path, field) = pointer.rsplit_once('/')?;
    Some((body.pointer_mut(path)?.as_object_mut()?, field))
}

/// An entry as its row has it.
pub struct SplitEntry {
    /// Without its credentials.
    pub body: Vec<u8>,
    /// Encrypted: a JSON object with the value of each pointer.
    pub credentials: String,
}

impl EncryptionKey {
    /// `None` if the entry has no credentials, and is stored as it is.
    pub(in crate::storage) fn split(&self, kind: Kind, id: &str, body: &[u8]) -> Result<Option<SplitEntry>> {
        let pointers = credentials_of(kind);
        if pointers.is_empty() {
            return Ok(None);
        }
        let mut body: Value = serde_json::from_slice(body).map_err(Error::internal)?;
        let mut credentials = Map::new();
        for pointer in pointers {
            let value = parent(&mut body, pointer).and_then(|(fields, name)| fields.shift_remove(name));
            credentials.extend(value.filter(|value| !value.is_null()).map(|value| (pointer.to_string(), value)));
        }
        if credentials.is_empty() {
            return Ok(None);
        }
        let credentials = self.encrypt(&place_of(kind, id), Value::from(credentials).to_string().into())?;
        Ok(Some(SplitEntry { body: body.to_string().into(), credentials }))
    }

    /// The body that [`Self::split`] was given.
    pub(in crate::storage) fn join(&self, kind: Kind, id: &str, body: &[u8], credentials: &str) -> Result<Vec<u8>> {
        let mut body: Value = serde_json::from_slice(body).map_err(Error::internal)?;
        let credentials = self.decrypt(&place_of(kind, id), credentials)?;
        for (pointer, value) in serde_json::from_slice::<Map<_, _>>(&credentials).map_err(Error::internal)? {
            let (fields, name) = parent(&mut body, &pointer)
                .ok_or_else(|| Error::internal(format!("the stored {kind} `{id}` has no place for `{pointer}`")))?;
            fields.insert(name.to_owned(), value);
        }
        Ok(body.to_string().into())
    }
}
