//! Publishes the copies that releases make, in the transaction that commits their originals.
//!
//! Whoever adds or removes records calls [`follow_releases`] before they commit. It reduces each new event for each release
//! of its source, and publishes the result through that release as a publisher would. A copy that cannot be published is
//! counted as the release's failure, and never holds up its original.
//!
//! For a keyed original, storage keeps the key and the digest of each current record's copy. So a version that reduces to
//! the same copy causes nothing at all, and a removal finds the copy to remove. Several records may have copies of one key.
//! That key then has the copy that changed last, and is removed with the last of them.
//!
//! A release that is new, has changed, or was stopped goes through the current records once ([`refresh`]).

mod copier;
mod refresh;

use std::sync::Arc;

use hashbrown::HashSet;

use self::copier::Copier;
pub use self::copier::lift_copy;
pub use self::refresh::refresh_releases;
use crate::broker::commit::{LogTransaction, block_on};
use crate::model::Result;

/// Adds the copies of all that the transaction has published so far, and removes those of what it has removed. It must run
/// in [`LogTransaction::run_blocking`], unless none of those sources has a release.
pub fn follow_releases(log: &mut LogTransaction) -> Result<()> {
    let snapshot = Arc::clone(&log.snapshot);
    let mut written = HashSet::new();
    loop {
        // A copy may be released in turn.
        let changes = log.take_original_changes();
        if changes.is_empty() {
            return Ok(());
        }
        for (source, changes) in &changes {
            for release in snapshot.releases_of(source) {
                if snapshot.why_release_is_stopped(release).is_none() {
                    let is_unwritten = !written.insert(release.meta.key);
                    Copier::new(log, release, is_unwritten).follow(changes)?;
                } else {
                    let position = log.next_position();
                    block_on(log.writer().start_refresh(release.meta.key, position))?;
                }
            }
        }
    }
}
