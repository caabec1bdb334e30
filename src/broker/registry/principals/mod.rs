//! What the registry holds about principals: their records, their passwords, and when they last called.
//!
//! These entries are keyed by a principal's name. Each change is one transaction, and reads use a snapshot.

mod claims_lapse;
mod passwords;
mod records;

pub use self::claims_lapse::lapse_warning;
pub use self::passwords::PasswordChange;
pub use self::records::{Whoami, to_form as principal_form};
