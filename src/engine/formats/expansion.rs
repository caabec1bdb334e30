//! The bound on how far a document may expand while it is read.
//!
//! Many formats let a short name stand for a long text: Turtle's prefixes, XML's entities and namespaces, JSON-LD's
//! contexts, a CSV header that is repeated in each record. A small document could therefore fill the memory, so each
//! reader counts what it produces against this one bound.

/// How many bytes a document of `length` bytes may become once its abbreviations are expanded.
pub fn max_expanded_bytes(length: usize) -> usize {
    (32 << 20) + 32 * length
}
