//! Remembers the rows of each keyed source's last batch, so that a polled feed's unchanged rows skip reasoning and
//! matching.
//!
//! A hit is only a guess that a row is unchanged. The ledger decides under the log's lock, and if it disagrees the
//! batch is read in full. So an entry may be lost or outdated at any time, and requests use the cache without
//! coordination.

use std::sync::Arc;

use hashbrown::HashMap;
use quick_cache::sync::Cache;
use quick_cache::{OptionsBuilder, Weighter};
use sha2::{Digest, Sha256};

use super::basis::ReasoningBasis;
use super::parameters::Lifetime;
use crate::engine::formats::records::{Row, RowFormat};
use crate::engine::routing::IncomingRecord;
use crate::model::{Error, Key, Result, Timestamp, now};

/// The most rows that are cached, for all sources together. Each takes about 300 bytes.
const MAX_ROWS: u64 = 250_000;

/// A digest of a row as it came, with everything else in the request that affects its event.
pub type RowDigest = [u8; 32];
pub type KnownRows = HashMap<RowDigest, Arc<KnownRow>>;

/// What the ledger needs to know of a row, without its event.
pub struct KnownRow {
    pub key: String,
    pub digest: String,
    /// The record's time, if the request or the record states one.
    pub time: Option<Timestamp>,
    pub lifetime: Option<Lifetime>,
}

impl KnownRow {
    /// Whether each arrival of the record moves the end of its lifetime.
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
    if let RowFormat::Csv(columns) = &row.format {
        // How a cell is read depends on the rest of its column, which may differ from last time.
        row.fields.keys().filter_map(|name| columns.get(name)).for_each(|column| digest.update(column.fingerprint()));
    }
    let digest = match &row.format {
        RowFormat::Xml(text) => digest.chain_update(text.as_bytes()),
        _ => digest.chain_update(serde_json::to_vec(&row.fields).map_err(Error::internal)?),
    };
    Ok(digest.finalize().into())
}

/// The rows of one source's last batch, and the registry that they were read under.
struct LastBatch {
    basis: ReasoningBasis,
    rows: Arc<KnownRows>,
}

#[derive(Clone)]
struct ByRows;

impl Weighter<Key, Arc<LastBatch>> for ByRows {
    fn weight(&self, _: &Key, batch: &Arc<LastBatch>) -> u64 {
        batch.rows.len().max(1) as u64
    }
}

/// The last batch of each keyed source, by the source's key.
pub struct RowCache(Cache<Key, Arc<LastBatch>, ByRows>);

impl Default for RowCache {
    fn default() -> Self {
        // With one shard, a single source may have nearly all the room. A larger batch is not cached.
        let options = OptionsBuilder::new().shards(1).estimated_items_capacity(64).weight_capacity(MAX_ROWS).build();
        let options = options.expect("the options are constants");
        Self(Cache::with_options(options, ByRows, Default::default(), Default::default()))
    }
}

impl RowCache {
    /// The source's known rows, which are none if they were read under another basis.
    pub fn get(&self, source: Key, basis: &ReasoningBasis) -> Arc<KnownRows> {
        self.0
            .get(&source)
            .filter(|batch| batch.basis == *basis)
            .map(|batch| Arc::clone(&batch.rows))
            .unwrap_or_default()
    }

    pub fn insert(&self, source: Key, basis: ReasoningBasis, rows: KnownRows) {
        self.0.insert(source, Arc::new(LastBatch { basis, rows: rows.into() }));
    }
}
