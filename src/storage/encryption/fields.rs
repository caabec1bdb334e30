//! Which fields of stored entries are credentials, and how they are taken out of a body and put back.

use serde_json::{Map, Value};

use super::EncryptionKey;
use crate::model::{Error, Kind, Result};

/// The credentials of a kind of entry, as JSON pointers into its stored form. An endpoint or an input counts as a
/// whole, because its URL or its reference parameters may hold a key.
pub fn credential_pointers(kind: Kind) -> &'static [&'static str] {
    match kind {
        Kind::Consumer => &["/details/endpoint", "/details/secret", "/details/retired"],
        Kind::Source => &["/details/registration/publisher", "/details/registration/demand_key", "/details/input"],
        Kind::Connection => &["/credentials"],
        Kind::Peer => &["/token"],
        Kind::Password => &["/secret"],
        _ => &[],
    }
}

/// The [context](EncryptionKey::encrypt) of an entry's credentials.
pub fn entry_context(kind: Kind, id: &str) -> String {
    format!("{}/{id}", kind.tag())
}

/// The object that holds the field which a pointer names, and that field's name.
fn parent<'a>(body: &'a mut Value, pointer: &'a str) -> Option<(&'a mut Map<String, Value>, &'a str)> {
    let (path, field) = pointer.rsplit_once('/')?;
    Some((body.pointer_mut(path)?.as_object_mut()?, field))
}

/// An entry in the two parts that its row stores.
pub struct SplitEntry {
    /// The entry without its credentials.
    pub body: Vec<u8>,
    /// An encrypted JSON object, which maps each pointer to its value.
    pub credentials: String,
}

impl EncryptionKey {
    /// Cuts the credentials out of an entry's body. Returns `None` if it has none, and is stored as it is.
    pub(in crate::storage) fn split_entry(&self, kind: Kind, id: &str, body: &[u8]) -> Result<Option<SplitEntry>> {
        let pointers = credential_pointers(kind);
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
        let credentials = self.encrypt(&entry_context(kind, id), Value::from(credentials).to_string().into())?;
        Ok(Some(SplitEntry { body: body.to_string().into(), credentials }))
    }

    /// Restores the body that [`Self::split_entry`] was given.
    pub(in crate::storage) fn join_entry(
        &self,
        kind: Kind,
        id: &str,
        body: &[u8],
        credentials: &str,
    ) -> Result<Vec<u8>> {
        let mut body: Value = serde_json::from_slice(body).map_err(Error::internal)?;
        let credentials = self.decrypt(&entry_context(kind, id), credentials)?;
        for (pointer, value) in serde_json::from_slice::<Map<_, _>>(&credentials).map_err(Error::internal)? {
            let (fields, name) = parent(&mut body, &pointer)
                .ok_or_else(|| Error::internal(format!("the stored {kind} `{id}` has no place for `{pointer}`")))?;
            fields.insert(name.to_owned(), value);
        }
        Ok(body.to_string().into())
    }
}
