//! Opening a database: the SQL migrations, then the encryption key, then the upgrades that are written in Rust.

use std::path::Path;
use std::sync::Arc;

use super::encryption::Keyring;
use super::queues::{HintChannel, RawQueues};
use crate::model::{Error, Result};
use crate::runtime::postgres_url::PostgresUrl;
use crate::storage::Store;
use crate::storage::backend::{Opening, Pools};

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

    pub async fn open_postgres(url: &str, opening: Opening, keys: Keyring) -> Result<Self> {
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            return Err(Error::invalid(
                "--database-url must start with postgres://; leave it out to use SQLite in --data-dir",
            ));
        }
        let open = async { Self::prepare(Pools::open_postgres(PostgresUrl::parse(url)?, opening).await?, keys).await };
        open.await.map_err(|error| error.within("--database-url"))
    }

    async fn prepare(Pools { readers, writers, fence }: Pools, keys: Keyring) -> Result<Self> {
        let hints = readers.listening_url().map(|url| Arc::new(HintChannel::new(url.clone())));
        let store = Store { readers, writers, fence, key: keys.current.into(), distribution: Arc::default(), hints };
        store.adopt_key(&keys.previous, keys.lost.as_deref()).await?;
        store.upgrade().await.map_err(|error| error.within("cannot bring the database up to date"))?;
        store.vacuum_if_needed().await?;
        Ok(Self { queues: RawQueues::new(store.clone()), store })
    }
}

impl Store {
    /// The same store, for work that may take any time.
    pub(super) fn without_deadlines(&self) -> Self {
        Self { readers: self.readers.without_deadlines(), writers: self.writers.without_deadlines(), ..self.clone() }
    }
}

fn sqlite_url(file: &Path) -> Result<String> {
    let url = std::path::absolute(file).ok().and_then(|path| url::Url::from_file_path(path).ok());
    let url = url.ok_or_else(|| Error::invalid(format!("{} cannot be a database's path", file.display())))?;
    Ok(format!("sqlite://{}?mode=rwc", url.path()))
}
