//! The operations that all kinds of entry share, and the traits by which a kind takes part in them.
//!
//! A kind implements [`Form`] or, if it is a member, [`MemberForm`]. It then has `put`, `get`, `list` and `delete`.
//! Compiling and showing run on workers, and only the last step of a write holds the log's lock.

mod composites;
mod delete;
mod form;
mod member;
mod properties;
mod read;
mod write;

pub use self::form::{BuildContext, Form, ViewContext};
pub use self::member::{MemberBuildContext, MemberForm};
pub use self::read::ReadPurpose;
pub use self::write::{CompileInputs, Compiled, CompiledEntry, compile};
