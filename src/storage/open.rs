//! Opening a database: the SQL migrations, then the encryption key, then the upgrades that are written in Rust.

use std::path::Path;
use std::sync::Arc;

use super::encryption::Keyring;
use super::queues::{HintChannel, RawQueues};
use crate::model::{Error, Result};
use crate::storage::Store;
use crate::storage::backend::{Pools, PostgresUrl};

/// An open, up-to-date database.
pub struct Database {
    pub store: Store,
    /// The only handle that reads queued notifications. Give it to `broker::queues`, which checks access to them.
    pub queues: RawQueues,
}

impl Database {
    /// Opens a SQLite file, and creates it if it is missing.
    pub async fn open_sqlite(file: &Path, keys: Keyring) -> Result<Self> {
        let url = sqlite_url(file)?;
        let open = async { Self::prepare(Pools::open_sqlite(&url).await?, keys).await };
        open.await.map_err(|error| error.within(file.display()))
    }

    pub async fn open_postgres(url: &str, keys: Keyring) -> Result<Self> {
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            return Err(Error::invalid(
                "--database-url must start with postgres://; leave it out to use SQLite in --data-dir",
            ));
        }
        let open = async { Self::prepare(Pools::open_postgres(PostgresUrl::parse(url)?).await?, keys).await };
        open.await.map_err(|error| error.within("--database-url"))
    }

    async fn prepare(Pools { readers, writers, fence }: Pools, keys: Keyring) -> Result<Self> {
        let hints = readers.listening_url().map(|url| Arc::new(HintChannel::new(url.clone())));
        let store = Store { readers, writers, fence, key: keys.current.into(), distribution: Arc::default(), hints };
        let patient = Store {
            readers: store.readers.without_deadlines(),
            writers: store.writers.without_deadlines(),
            ..store.clone()
        };
        patient.adopt_key(&keys.previous, keys.lost.as_deref()).await?;
        patient.upgrade().await.map_err(|error| error.within("cannot bring the database up to date"))?;
        patient.vacuum_if_needed().await?;
        Ok(Self { queues: RawQueues::new(store.clone()), store })
    }
}

fn sqlite_url(file: &Path) -> Result<String> {
    let url = std::path::absolute(file).ok().and_then(|path| url::Url::from_file_path(path).ok());
    let url = url.ok_or_else(|| Error::invalid(format!("{} cannot be a database's path", file.display())))?;
    Ok(format!("sqlite://{}?mode=rwc", url.path()))
}
