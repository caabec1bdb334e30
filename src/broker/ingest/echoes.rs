//! What each keyed source's last batch came to, so that a polled feed's records are not worked out again each time.
//!
//! This is only a guess at what is no news. The ledger decides, under the log's lock, and if it disagrees the batch is read in full.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use hashbrown::HashMap;
use sha2::{Digest, Sha256};

use super::Lifetime;
use super::basis::Basis;
use crate::engine::formats::records::{Origin, Row};
use crate::engine::routing::Sighting;
use crate::model::{Error, Key, Result, Timestamp, now};

/// Of all sources together. Each takes about 300 bytes.
const MAX_ECHOES: usize = 250_000;

/// A digest of a row as it came, with all else in the request that bears on its event.
pub type Print = [u8; 32];
pub type Echoes = HashMap<Print, Arc<Echo>>;

pub struct Echo {
    pub key: String,
    pub digest: String,
    /// If it is stated.
    pub time: Option<Timestamp>,
    pub lifetime: Option<Lifetime>,
}

impl Echo {
    /// Whether each time that the record comes gives it a later end.
    pub fn renews_lifetime(&self) -> bool {
        self.time.is_none() && matches!(self.lifetime, Some(Lifetime::For(_)))
    }

    pub fn heard_now(&self) -> Result<Sighting> {
        let received = now();
        let time = self.time.unwrap_or(received);
        Ok(Sighting {
            key: self.key.clone(),
            digest: self.digest.clone(),
            version: None,
            is_repeat: false,
            time,
            is_time_stated: self.time.is_some(),
            received,
            expires: self.lifetime.map(|lifetime| lifetime.end(time)).transpose()?,
        })
    }
}

pub fn print(request: &Sha256, row: &Row) -> Result<Print> {
    let mut digest = request.clone();
    if let Origin::Csv(habits) = &row.origin {
        // The other rows may have a cell read otherwise than last time.
        row.fields.keys().filter_map(|name| habits.get(name)).for_each(|habit| digest.update(habit.fingerprint()));
    }
    let digest = match &row.origin {
        Origin::Xml(text) => digest.chain_update(text.as_bytes()),
        _ => digest.chain_update(serde_json::to_vec(&row.fields).map_err(Error::internal)?),
    };
    Ok(digest.finalize().into())
}

type BySource = HashMap<Key, (Basis, Arc<Echoes>)>;

#[derive(Default)]
pub struct Memory(Mutex<BySource>);

impl Memory {
    fn lock(&self) -> MutexGuard<'_, BySource> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn recall(&self, source: Key, basis: &Basis) -> Arc<Echoes> {
        self.lock()
            .get(&source)
            .filter(|(then, _)| then == basis)
            .map(|(_, echoes)| Arc::clone(echoes))
            .unwrap_or_default()
    }

    pub fn keep(&self, source: Key, basis: Basis, echoes: Echoes) {
        let mut all = self.lock();
        all.remove(&source);
        if all.values().map(|(_, it)| it.len()).sum::<usize>() + echoes.len() > MAX_ECHOES {
            all.clear();
        }
        all.insert(source, (basis, echoes.into()));
    }
}
