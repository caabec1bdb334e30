//! Keeping long XML work from stalling the async runtime.

use crate::api::http::load::SMALL_BODY_BYTES;

/// Runs work on a document of `bytes` bytes on this thread. For a large document, the runtime first moves its other
/// tasks elsewhere. The work borrows from the request, so it cannot be sent to a worker thread.
pub fn block_if_large<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    if bytes > SMALL_BODY_BYTES { tokio::task::block_in_place(work) } else { work() }
}
