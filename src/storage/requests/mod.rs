//! What the gateway remembers of requests, so that it recognises one that is sent again, to any gateway on the
//! database.

mod nonces;
mod receipts;

pub(super) use receipts::pack_receipts;
pub use receipts::{IdempotencyReceipt, Receipts};
