//! The schemas that a schema may import. Nothing is ever fetched: an import resolves only to another vocabulary.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use serde_json::Value;

use crate::model::{Id, Schemas};

/// The uploaded schemas, and a record of those that an import has resolved to. Its clones share that record.
#[derive(Debug, Clone)]
pub(super) struct ImportResolver {
    pub schemas: Arc<Schemas>,
    used: Arc<Mutex<Schemas>>,
}

impl ImportResolver {
    pub fn new(schemas: Schemas) -> Self {
        Self { schemas: Arc::new(schemas), used: Arc::default() }
    }

    /// Among the schemas `in_language`, finds the first that `is_wanted`, or else the one whose id is the file name in
    /// `location`, with or without its extension. It records that schema as used.
    pub fn find(
        &self,
        location: &str,
        in_language: fn(&Value) -> bool,
        is_wanted: impl Fn(&Value) -> bool,
    ) -> Option<(&Id, &Value)> {
        let file = location.rsplit(['/', ':']).next().unwrap_or_default();
        let stems = [".schema.json", ".json", ".xsd", ""].map(|ending| file.strip_suffix(ending));
        let candidates = || self.schemas.iter().filter(|(_, schema)| in_language(schema));
        let (id, schema) = candidates()
            .find(|(_, schema)| is_wanted(schema))
            .or_else(|| candidates().find(|(id, _)| stems.contains(&Some(id.as_str()))))?;
        self.used.lock().unwrap_or_else(PoisonError::into_inner).insert(id.clone(), Arc::clone(schema));
        Some((id, schema))
    }

    /// The schemas that [`Self::find`] has returned so far.
    pub fn used(&self) -> Schemas {
        BTreeMap::clone(&self.used.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

/// The message for an import that resolves to nothing.
pub(super) fn not_uploaded(location: &str) -> String {
    format!("`{location}` is not fetched; upload it first, as a vocabulary whose id is its file name")
}
