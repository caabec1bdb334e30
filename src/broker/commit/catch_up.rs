//! Brings routes up to date with keyed sources after a registry change.
//!
//! A new route is sent the current records that it matches, and a route that no longer matches a record that it holds
//! is sent a removal. Records are read a page at a time.

use std::collections::BTreeMap;

use hashbrown::HashMap;

use super::transaction::{LogTransaction, MAX_LOOKAHEAD, PAGE_BYTES, block_on};
use crate::engine::routing::{CatchUp, KeySummary, Reconciler, SentRecord, Snapshot, Withdrawal};
use crate::model::{Key, Limits, Result};

impl LogTransaction {
    /// Reconciles the routes of `catch_up` with the current records, in the order of the records' arrival. `snapshot`
    /// is the registry after the change. Call this inside [`Self::run_blocking`].
    pub fn catch_up(&mut self, catch_up: &CatchUp, snapshot: &Snapshot, limits: &Limits) -> Result<()> {
        if !catch_up.includes_all_routes && catch_up.routes.is_empty() {
            return Ok(());
        }
        let keys = block_on(self.writer.key_summaries(catch_up, catch_up.sources(snapshot)))?;
        let reconciler = Reconciler::new(snapshot, catch_up, limits);
        let mut rest = &keys[..];
        while !rest.is_empty() {
            let mut bytes = 0;
            let fitting = rest.iter().take(MAX_LOOKAHEAD).take_while(|key| {
                bytes += key.event_bytes + key.sent_record_bytes;
                bytes <= PAGE_BYTES
            });
            let page;
            (page, rest) = rest.split_at(fitting.count().max(1));
            self.reconcile(page, catch_up, &reconciler)?;
        }
        Ok(())
    }

    fn reconcile(&mut self, keys: &[KeySummary], catch_up: &CatchUp, reconciler: &Reconciler<'_>) -> Result<()> {
        let mut held = BTreeMap::<Key, Vec<&str>>::new();
        for key in keys.iter().filter(|key| key.sent_record_bytes > 0) {
            held.entry(key.source).or_default().push(&key.key);
        }
        let mut sent_records = HashMap::<(Key, String), Vec<SentRecord>>::new();
        for (source, keys) in held {
            for sent in block_on(self.writer.sent_records_of_routes(source, &keys, catch_up))? {
                sent_records.entry((source, sent.key.clone())).or_default().push(sent);
            }
        }
        let mut events = block_on(self.writer.current_events(keys.iter().filter_map(|key| key.event)))?;
        let mut unwanted = Vec::new();
        for KeySummary { source, key, event, .. } in keys {
            let held = sent_records.remove(&(*source, key.clone())).unwrap_or_default();
            match event.and_then(|position| events.remove_entry(&position)) {
                Some((position, event)) => unwanted.extend(reconciler.send(position, event, held, &mut self.journal)),
                None => unwanted.extend(held.into_iter().map(|sent| Withdrawal { sent, label: None })),
            }
            self.write_page_if_full()?;
        }
        unwanted.sort_by_key(|it| it.sent.position);
        unwanted.into_iter().try_for_each(|unwanted| {
            reconciler.withdraw(unwanted, &mut self.journal);
            self.write_page_if_full()
        })
    }
}
