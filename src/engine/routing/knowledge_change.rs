//! The checks that a change of the knowledge must pass, whether it comes from a document or from a table.

use super::lowering::check_knowledge;
use super::snapshot::Snapshot;
use crate::engine::access::Reader;
use crate::model::{Error, Limits, Result};

/// What a change of the knowledge does to the labels that events get from their terms.
#[derive(Clone, Copy, Default)]
pub struct TermLabelChange {
    pub may_rise: bool,
    /// Whether some may differ at all, higher or lower.
    pub may_differ: bool,
}

/// Withholds the reason for a refusal from an author who may not know what it quotes.
fn redacted(error: Error, author: &Reader<'_>) -> Error {
    if author.passes(&error.label) {
        return error;
    }
    let reason = "the change does not fit with knowledge whose label the caller does not pass; ask someone who does";
    Error { label: error.label, ..Error::new(error.kind, reason) }
}

impl Snapshot {
    /// Works as [`Self::update_knowledge`], and checks that `author` may make the change. What the gateway does by itself
    /// has no author, and is never refused. Nor is the result checked if the change `only_removes`, so that knowledge which
    /// is at fault can be taken out.
    pub fn change_knowledge(
        &mut self,
        author: Option<&Reader<'_>>,
        only_removes: bool,
        limits: &Limits,
    ) -> Result<TermLabelChange> {
        let before = self.clone();
        let checked_by = author.filter(|_| !only_removes);
        let change = match checked_by {
            Some(author) => self
                .update_knowledge(limits)
                .map_err(|error| redacted(error.within("the knowledge, with this change"), author))?,
            None => self.update_knowledge(&limits.for_stored_data())?,
        };
        let Some(change) = change else { return Ok(TermLabelChange::default()) };
        if let Some(author) = checked_by {
            self.term_labels.validate(&self.knowledge, &self.access.policy).map_err(|error| redacted(error, author))?;
        }
        if let Some(author) = author {
            check_knowledge(&before, self, &change, author)?;
        }
        // This builds an index on its first call, which the next event would otherwise wait for.
        self.knowledge.whole().may_fire_on_records(None);
        let may_rise = change.may_change_labels && self.term_label_lost_in(&before, change.added(), |_| true).is_some();
        let may_fall =
            || change.may_change_labels && before.term_label_lost_in(self, change.removed(), |_| true).is_some();
        Ok(TermLabelChange { may_rise, may_differ: may_rise || may_fall() })
    }
}
