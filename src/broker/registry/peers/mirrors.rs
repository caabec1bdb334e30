//! Mirrors: the local data sources through which the events of remote sources arrive.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::broker::registry::Registry;
use crate::engine::routing::{EntryContent, Member, Snapshot};
use crate::model::{Claims, Error, Id, KeyFields, Label, Profile, RemoteSource, Result, Source};

/// The limit on the mirrors of all peers together.
const MAX_MIRRORS: usize = 100_000;

impl Registry {
    /// Creates or updates the mirror of each remote source, where that is needed.
    ///
    /// A source's value is `None` if it is not keyed. For a keyed source it holds the vocabulary, if there is one.
    pub async fn ensure_mirrors(&self, sources: &BTreeMap<RemoteSource, Option<Option<Id>>>) -> Result<()> {
        let needs_writing = |snapshot: &Snapshot, remote: &RemoteSource, keyed: &Option<Option<Id>>| {
            snapshot.sources.get(&remote.mirror_id()).is_none_or(|it| {
                it.spec.mirrors.is_none()
                    || keyed
                        .as_ref()
                        .is_some_and(|vocabulary| it.spec.key.is_none() || it.spec.vocabulary != *vocabulary)
            })
        };
        let snapshot = self.replica.fresh().await?;
        if !sources.iter().any(|(remote, keyed)| needs_writing(&snapshot, remote, keyed)) {
            return Ok(());
        }
        let mut transaction = self.begin(None).await?;
        let before = Arc::clone(&transaction.before);
        if before.sources.iter_after(None).filter(|it| it.spec.mirrors.is_some()).count() > MAX_MIRRORS {
            return Err(Error::over_limit(format!(
                "peers' events have come from more than {MAX_MIRRORS} sources; delete those that are idle"
            )));
        }
        for (remote @ RemoteSource { node, source }, keyed) in
            sources.iter().filter(|(remote, keyed)| needs_writing(&before, remote, keyed))
        {
            let id = remote.mirror_id();
            let description = Some(format!("What comes from the source {source} at the gateway {node}"));
            let profile = before
                .sources
                .get(&id)
                .map_or(Profile { description, ..Profile::default() }, |it| Profile::clone(&it.spec.profile));
            let key = keyed.as_ref().map(|_| KeyFields::One("subject".to_owned()));
            let vocabulary = keyed.clone().flatten();
            let details = Source { key, vocabulary, mirrors: Some(remote.clone().into()), ..Source::default() };
            let mirror = Member::compile(&id, profile, details, &transaction.limits())?;
            transaction.write_peer_entry(
                node,
                id,
                Label::default(),
                Claims::default(),
                EntryContent::Source(mirror),
            )?;
        }
        transaction.commit().await.map(drop)
    }
}
