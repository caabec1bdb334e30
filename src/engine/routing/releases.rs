//! What a release makes of an event: a reduced record, or nothing.
//!
//! A release is the one place where the gateway lowers a label by itself. So for each event it checks again that its owner
//! may, and that the event is marked no higher than the release was written for.

use std::sync::Arc;

use super::entries::SourceEntry;
use super::snapshot::Snapshot;
use crate::engine::access::Role;
use crate::engine::budget::OwnerBudgets;
use crate::model::{Content, Error, Event, Id, Key, Label, Limits, Result};

/// What a release makes of one event.
pub enum Reduction {
    Record(Content),
    /// It is not released, for this reason.
    Withheld(&'static str),
}

impl Snapshot {
    /// The releases that copy a source's records.
    pub fn releases_of(&self, source: &Id) -> impl Iterator<Item = &Arc<SourceEntry>> {
        let keys = self.releases.range((source.clone(), Key(i64::MIN))..=(source.clone(), Key(i64::MAX)));
        keys.filter_map(|(_, key)| self.sources.by_key(*key))
    }

    pub fn has_releases(&self) -> bool {
        !self.releases.is_empty()
    }

    pub fn is_released(&self, source: &Id) -> bool {
        self.has_releases() && self.releases_of(source).next().is_some()
    }

    /// The source whose records a release copies.
    pub fn original_of(&self, release: &SourceEntry) -> Option<&Arc<SourceEntry>> {
        self.sources.get(&release.spec.release.as_ref()?.stated.of)
    }

    /// The label that a reader must pass to be told what a release does.
    pub fn release_label(&self, release: &SourceEntry) -> Label {
        let Some(stored) = &release.spec.release else { return Label::default() };
        let of_original = self.original_of(release).map(|it| self.source_event_label(it)).unwrap_or_default();
        self.join_labels(&stored.ceiling.clone().into(), &of_original)
    }

    /// Why a release copies nothing at present, whatever the event.
    pub fn why_release_is_stopped(&self, release: &SourceEntry) -> Option<&'static str> {
        let (Some(stored), Some(original)) = (&release.spec.release, self.original_of(release)) else {
            return Some("the source that it copies is deleted");
        };
        let owner = self.access.entry_reader(&release.meta);
        let may_use_original = original.meta.owner == release.meta.owner || owner.may_receive(&Role::Admin.label());
        let checks = [
            (owner.is_active(), "its owner is suspended, or may no longer publish"),
            (owner.may_receive(&Role::Releaser.label()), "its owner no longer has the role `releaser`"),
            (may_use_original, "its owner no longer has the role `admin`, and does not own the source that it copies"),
            (owner.may_receive(&stored.ceiling.clone().into()), "its owner no longer passes the label that it lowers"),
            (
                self.access.policy.covers(&stored.ceiling, &self.source_event_label(original)),
                "the source that it copies now has a label above what it was written to lower",
            ),
        ];
        checks.into_iter().find(|(holds, _)| !holds).map(|(_, reason)| reason)
    }

    /// What a release that is not [stopped](Self::why_release_is_stopped) makes of an event of its original. The event's
    /// label must be up to date.
    pub fn reduce(&self, release: &SourceEntry, event: &Event, limits: &Limits) -> Result<Reduction> {
        let parts =
            release.spec.release.as_ref().zip(release.spec.plan.release.as_ref()).zip(self.original_of(release));
        let ((stored, plan), original) = parts.ok_or_else(|| Error::internal("a source is no release"))?;
        // Without `from`, it also follows the original's label down.
        let ceiling = match stored.stated.from {
            Some(_) => stored.ceiling.clone().into(),
            None => self.source_event_label(original),
        };
        if !self.access.policy.covers(&ceiling, &event.label) {
            return Ok(Reduction::Withheld("its label is above `from`"));
        }
        if !event.audience.is_all() {
            return Ok(Reduction::Withheld("it is for named consumers, or is an announcement"));
        }
        if event.expires.is_some_and(|end| end <= event.received) {
            return Ok(Reduction::Withheld("it was past its lifetime when it came"));
        }
        let view = self.knowledge.view(&self.knowledge.labels_covered_by(&ceiling));
        let reasoned = self.reason_under(&view, event, limits)?;
        let Some(record) = reasoned.record() else { return Ok(Reduction::Withheld("it is no record")) };
        let context = self.eval_context(&view, reasoned.entailed.as_ref().into(), Some(event.received));
        let select = || {
            let passes = plan.filter.as_ref().is_none_or(|filter| filter.matches(&context));
            passes.then(|| plan.selection.apply(&context, Some(record), None))
        };
        Ok(match OwnerBudgets::new(limits).evaluate(&release.meta.owner, select).map_err(Error::over_limit)? {
            Some(selected) if selected.is_empty() => Reduction::Withheld("it has nothing that `select` names"),
            Some(selected) => Reduction::Record(Content::json(&selected.into())),
            None => Reduction::Withheld("it does not pass `filter`"),
        })
    }
}
