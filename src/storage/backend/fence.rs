//! Cuts a gateway off from a database that it must not use any more.
//!
//! What a gateway has in memory refers to the database by positions and keys. After a failover or a restore, the same
//! position may mean something else. After a later version's migration, the tables may. Whoever notices either *trips*
//! the fence, and from then on both pools refuse every caller. The server then opens the database again, with new
//! services that remember nothing.

use std::sync::{Arc, OnceLock};

use tokio_util::sync::CancellationToken;

use crate::model::{Error, ErrorKind};

/// Why a gateway may not go on with its database.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Breach {
    #[error("the database has been restarted, restored or failed over, and the gateway is loading it again")]
    OtherHistory,
    #[error("the database has been migrated by a later version of infod; run that version")]
    LaterSchema,
}

impl From<Breach> for Error {
    fn from(breach: Breach) -> Self {
        Self::new(ErrorKind::Unavailable, breach.to_string())
    }
}

impl From<Breach> for sqlx::Error {
    fn from(breach: Breach) -> Self {
        Self::config(breach)
    }
}

/// Its clones share one state.
#[derive(Clone, Default)]
pub struct Fence {
    breach: Arc<OnceLock<Breach>>,
    tripped: CancellationToken,
}

impl Fence {
    pub fn trip(&self, breach: Breach) -> Breach {
        let breach = *self.breach.get_or_init(|| breach);
        self.tripped.cancel();
        breach
    }

    pub fn check(&self) -> Result<(), Breach> {
        self.breach.get().map_or(Ok(()), |breach| Err(*breach))
    }

    /// Waits until it is tripped.
    pub async fn tripped(&self) -> Breach {
        self.tripped.cancelled().await;
        self.check().err().unwrap_or(Breach::OtherHistory)
    }
}
