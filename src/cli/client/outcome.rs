//! What has come of applying one manifest.

use std::fmt::{self, Display};

/// What applying a manifest did to its entry, or in a dry run would do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ApplyOutcome {
    Created,
    Configured,
    Unchanged,
    Pruned,
}

impl Display for ApplyOutcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Created => "created",
            Self::Configured => "configured",
            Self::Unchanged => "unchanged",
            Self::Pruned => "pruned",
        })
    }
}

/// The result of applying one manifest.
pub struct Applied {
    pub outcome: ApplyOutcome,
    pub warnings: Vec<String>,
    /// In a dry run, what would change, as a unified diff.
    pub diff: String,
    /// The secret of a consumer that was written, if the caller may see it.
    pub secret: Option<String>,
}
