//! A release's `select` and `filter`, compiled. They are evaluated in `routing::releases`.

use super::registry_view::RegistryView;
use crate::engine::filter::{CatalogueWithDefault, FieldPaths, Filter, ParseContext, Selection};
use crate::model::{Error, Id, Release, Result};

/// Its expressions are not among the source's own paths, as the source would then take on the labels of what they read.
pub struct ReleasePlan {
    of: Id,
    pub selection: Selection,
    pub filter: Option<Filter>,
}

impl ReleasePlan {
    /// `key` has the paths of the fields of the source's key.
    pub(super) fn compile(release: &Release, key: &[Vec<String>], context: ParseContext<'_>) -> Result<Self> {
        let context = ParseContext { vocabulary: None, ..context };
        if release.select.is_empty() {
            return Err(Error::invalid("it names nothing to release").in_field("select"));
        }
        let selection = Selection::parse(&release.select, context).map_err(|error| error.in_field("select"))?;
        let filter = release.filter.as_deref().map(|text| Filter::parse(text, context)).transpose();
        let plan =
            Self { of: release.of.clone(), selection, filter: filter.map_err(|error| error.in_field("filter"))? };
        if plan.paths().any(|paths| paths.mentions_a_party() || paths.names_fuzzy_terms()) {
            return Err(Error::invalid("it reads only the record, and no party or fuzzy term"));
        }
        match key.iter().filter_map(|path| path.first()).find(|name| !plan.selection.has_field(name)) {
            Some(name) => {
                Err(Error::invalid(format!("it lacks `{name}`, which the source's `key` needs")).in_field("select"))
            }
            None => Ok(plan),
        }
    }

    fn paths(&self) -> impl Iterator<Item = &FieldPaths> {
        self.selection.paths().chain(self.filter.iter().map(|filter| &*filter.paths))
    }

    /// Checks it against the original source's vocabulary, and returns its warnings.
    pub fn validate(&self, registry: &dyn RegistryView) -> Result<Vec<String>> {
        let catalogue = CatalogueWithDefault(registry, registry.source_vocabulary(&self.of));
        let mut warnings = self.selection.check(&catalogue).map_err(|error| error.in_field("release.select"))?;
        if let Some(filter) = &self.filter {
            warnings.extend(filter.check(&catalogue).map_err(|error| error.in_field("release.filter"))?);
        }
        Ok(warnings)
    }

    /// Finds a field that it reads, and that the original's vocabulary has in `before` but not in `after`.
    pub(super) fn find_removed_field(&self, before: &dyn RegistryView, after: &dyn RegistryView) -> Option<String> {
        let [old, new] = [before, after].map(|it| CatalogueWithDefault(it, it.source_vocabulary(&self.of)));
        self.paths().find_map(|paths| paths.removed_field(&old, &new))
    }
}
