//! What each keyed source's last batch came to, so that a polled feed's records are not worked out again each time.
//!
//! This is only a guess at what is no news. The ledger decides, under the log's lock, and if it disagrees the batch is read in full.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use hashbrown::HashMap;
use sha2::{Digest, Sha256};

use super::Lifetime;
use super::basis::ReasoningBasis;
use crate::engine::formats::records::{Row, RowFormat};
use crate::engine::routing::IncomingRecord;
use crate::model::{Error, Key, Result, Timestamp, now};

/// Of all sources together. Each takes about 300 bytes.
const MAX_ECHOES: usize = 250_000;

/// A digest of a row as it came, with all else in the request that bears on its event.
pub type RowDigest = [u8; 32];
pub type KnownRows = HashMap<RowDigest, Arc<KnownRow>>;

pub struct KnownRow {
    pub key: String,
    pub digest: String,
    /// If it is stated.
    pub time: Option<Timestamp>,
    pub lifetime: Option<Lifetime>,
}

impl KnownRow {
    /// Whether each time that the record comes gives it a later end.
    pub fn renews_lifetime(&self) -> bool {
        self.time.is_none() && matches!(self.lifetime, Some(Lifetime::For(_)))
    }

    pub fn received_now(&self) -> Result<IncomingRecord> {
        let received = now();
        let time = self.time.unwrap_or(received);
        Ok(IncomingRecord {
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

pub fn row_digest(request: &Sha256, row: &Row) -> Result<RowDigest> {
    let mut digest = request.clone();
    if let RowFormat::Csv(habits) = &row.format {
        // The other rows may have a cell read otherwise than last time.
        row.fields.keys().filter_map(|name| habits.get(name)).for_each(|habit| digest.update(habit.fingerprint()));
    }
    let digest = match &row.format {
        RowFormat::Xml(text) => digest.chain_update(text.as_bytes()),
        _ => digest.chain_update(serde_json::to_vec(&row.fields).map_err(Error::internal)?),
    };
    Ok(digest.finalize().into())
}

type BySource = HashMap<Key, (ReasoningBasis, Arc<KnownRows>)>;

#[derive(Default)]
pub struct RowCache(Mutex<BySource>);

impl RowCache {
    fn lock(&self) -> MutexGuard<'_, BySource> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn get(&self, source: Key, basis: &ReasoningBasis) -> Arc<KnownRows> {
        self.lock()
            .get(&source)
            .filter(|(then, _)| then == basis)
            .map(|(_, echoes)| Arc::clone(echoes))
            .unwrap_or_default()
    }

    pub fn insert(&self, source: Key, basis: ReasoningBasis, echoes: KnownRows) {
        let mut all = self.lock();
        all.remove(&source);
        if all.values().map(|(_, it)| it.len()).sum::<usize>() + echoes.len() > MAX_ECHOES {
            all.clear();
        }
        all.insert(source, (basis, echoes.into()));
    }
}
