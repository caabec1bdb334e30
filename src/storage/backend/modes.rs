//! The choices that a pool or a transaction is made with, which both back ends follow.

/// Which of a store's two pools one is.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Readers,
    Writers,
}

/// When a transaction's writes reach the disk.
#[derive(Clone, Copy, PartialEq)]
pub enum Durability {
    /// Before its commit returns.
    Synced,
    /// With the next synced commit at the latest. Until then a power cut may undo the transaction, as a whole and with
    /// all that came after it. A crash of the gateway does not.
    Deferred,
}

#[derive(Clone, Copy, PartialEq)]
pub enum TransactionMode {
    Write(Durability),
    /// It only reads, and sees the database as it was at its first statement.
    Snapshot,
}
