//! Whether this gateway may go on using its database. `backend::fence` says what happens once it may not.

use crate::model::{Error, ErrorKind, Result};
use crate::storage::Store;
use crate::storage::backend::{Breach, Dialect, query};

impl Store {
    /// Cuts this gateway off from the database, which lacks something that it had committed. Returns the error for the
    /// caller's own request.
    pub fn report_lost_history(&self) -> Error {
        self.fence.trip(Breach::OtherHistory).into()
    }

    /// Waits until this gateway is cut off from the database, and says why.
    pub async fn cut_off(&self) -> Error {
        self.fence.tripped().await.into()
    }

    /// Cuts this gateway off if the database has been replaced, or migrated beyond what it can serve.
    pub async fn check_fence(&self) -> Result<()> {
        self.readers.check_fence().await
    }

    /// Fails unless this gateway could commit.
    pub async fn check_writable(&self) -> Result<()> {
        // SQLite's one writer may just be busy.
        if self.writers.dialect() == Dialect::Sqlite {
            return self.check_fence().await;
        }
        let mut transaction = self.writers.begin().await?;
        let select = query("SELECT current_setting('transaction_read_only') AS setting", []);
        if select.fetch_one(&mut transaction).await?.text("setting")? == "off" {
            return transaction.rollback().await;
        }
        // The session would stay read-only once the database takes writes again.
        transaction.close().await;
        Err(Error::new(ErrorKind::Unavailable, "the database is read-only"))
    }
}
