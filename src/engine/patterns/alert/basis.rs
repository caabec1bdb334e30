//! What an alert's message rests on, in a size that does not grow with the number of records.

use serde::{Deserialize, Serialize};

use super::row::AlertRecord;
use crate::engine::access::Policy;
use crate::model::{Ancestor, Id, Label, Lineage, Position, Priority};

/// What some records pass on to a message that is made from them. Its fields are a stored format.
#[derive(Clone, Serialize, Deserialize)]
pub struct Basis {
    /// The join of their labels.
    #[serde(with = "label_as_json")]
    pub label: Label,
    /// The id of the last one, if that is a derived event. Otherwise it is the last of the ancestors.
    derived: Option<Id>,
    /// The last ancestor from each source and vocabulary. It stands for the others when constraints and terms' labels are
    /// checked again.
    ancestors: Vec<Ancestor>,
    /// The position at which the first one was labelled.
    position: i64,
    priority: u8,
}

pub(super) mod label_as_json {
    use serde::{Deserialize, Deserializer, Serializer};

    use crate::model::Label;

    pub fn serialize<S: Serializer>(label: &Label, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(label.json())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Label, D::Error> {
        Label::from_json(<&str>::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}

impl Basis {
    pub(super) fn of(AlertRecord { position, label, event, .. }: &AlertRecord<'_>) -> Self {
        let ancestors = std::sync::Arc::unwrap_or_clone(event.lineage_to_pass_on()).ancestors;
        Self {
            label: label.clone(),
            derived: event.lineage.as_ref().map(|_| event.id.clone()),
            ancestors,
            position: position.0,
            priority: event.priority.get(),
        }
    }

    /// Adds later records.
    pub(super) fn merge(&mut self, later: &Self, policy: &Policy) {
        let is_replaced = |old: &Ancestor| {
            later.ancestors.iter().any(|new| (&new.source, &new.vocabulary) == (&old.source, &old.vocabulary))
        };
        self.ancestors.retain(|old| !is_replaced(old));
        self.ancestors.extend_from_slice(&later.ancestors);
        self.label = policy.join(&self.label, &later.label);
        self.derived.clone_from(&later.derived);
        self.position = self.position.min(later.position);
        self.priority = self.priority.max(later.priority);
    }

    pub(super) fn has_source(&self, source: &Id) -> bool {
        self.ancestors.iter().any(|ancestor| ancestor.source == *source)
    }

    /// The id of the last record.
    pub fn event(&self) -> Option<&Id> {
        self.derived.as_ref().or(self.ancestors.last().map(|last| &last.event))
    }

    pub fn position(&self) -> Position {
        Position(self.position)
    }

    pub fn priority(&self) -> Priority {
        Priority::new(self.priority).unwrap_or_default()
    }

    pub fn lineage(&self) -> Lineage {
        let others = Vec::from_iter(self.derived.clone());
        Lineage::joined([&Lineage { ancestors: self.ancestors.clone(), others, ..Lineage::default() }])
    }

    /// Roughly the memory that it takes beside its own size.
    pub(super) fn bytes(&self) -> usize {
        self.ancestors.len() * 2 * size_of::<Ancestor>()
    }
}
