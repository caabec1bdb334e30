//! Compiling a vocabulary against the others in the registry.

use std::sync::Arc;

use crate::engine::routing::Snapshot;
use crate::engine::schema::Vocabulary;
use crate::model::{Id, Result, VocabularySpec};

/// Compiles a vocabulary whose schema may import those other vocabularies for which `may_import` is true.
pub fn compile_with_imports(
    id: &Id,
    spec: VocabularySpec,
    snapshot: &Snapshot,
    may_import: impl Fn(&Id) -> bool,
) -> Result<Arc<Vocabulary>> {
    let in_language = snapshot.vocabularies.iter_after(None).filter(|entry| entry.spec.spec.language == spec.language);
    let others = in_language.filter(|entry| entry.meta.id != *id && may_import(&entry.meta.id));
    let imports = others.map(|entry| (entry.meta.id.clone(), Arc::clone(&entry.spec.spec.schema))).collect();
    Vocabulary::compile(id.clone(), VocabularySpec { imports, ..spec }).map(Arc::new)
}
