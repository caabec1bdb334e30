//! Compiling a vocabulary against the others in the registry.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::engine::routing::Snapshot;
use crate::engine::schema::Vocabulary;
use crate::model::{Id, Result, Schemas, VocabularySpec};

/// Compiles a vocabulary whose schema may import those other vocabularies for which `may_import` is true.
pub fn compile_with_imports(
    id: &Id,
    spec: VocabularySpec,
    snapshot: &Snapshot,
    may_import: impl Fn(&Id) -> bool,
) -> Result<Arc<Vocabulary>> {
    let in_language = snapshot.vocabularies.iter_after(None).filter(|entry| entry.spec.spec.language == spec.language);
    let others = in_language.filter(|entry| entry.meta.id != *id && may_import(&entry.meta.id));
    let (mut imports, mut imported_files) = (Schemas::new(), BTreeMap::new());
    for entry in others {
        let VocabularySpec { schema, files, .. } = &entry.spec.spec;
        imports.insert(entry.meta.id.clone(), Arc::clone(schema));
        imported_files.extend((!files.is_empty()).then(|| (entry.meta.id.clone(), files.clone())));
    }
    Vocabulary::compile(id.clone(), VocabularySpec { imports, imported_files, ..spec }).map(Arc::new)
}
