//! Showing the last fault of a composition or pattern in its entry.

use crate::engine::routing::VisibleRegistry;
use crate::model::Trouble;

/// The warning about the last fault, if there was one and the caller passes its label.
pub fn fault_warning(trouble: Option<&Trouble>, visible: &VisibleRegistry<'_>) -> Option<String> {
    trouble
        .filter(|trouble| visible.reader.passes(&trouble.label))
        .map(|Trouble { time, reason, .. }| format!("at {time}, {reason}"))
}
