//! Compiles a set of XSD files with the crate `xsd_schema`, which is never let near the disk or the network.

use std::collections::BTreeSet;

use xsd_schema::parser::resolver::{fixup_composition_edges, resolve_all_directives};
use xsd_schema::schema::{
    allocate_content_particle_elements, allocate_model_group_particle_elements, finalize_pending_ic_refs, inline,
};
use xsd_schema::{
    DocumentId, EmbeddedLoader, LocationRequest, LocationRewriter, SchemaError, SchemaLoader, SchemaResolver,
    SchemaResult, SchemaSet, SchemaSetBuilder, XsdVersion, process_loaded_schemas,
};

use crate::engine::schema::file_set::{resolve, with_plain_paths};
use crate::engine::schema::imports::{ImportResolver, not_uploaded};
use crate::model::{Error, Id, Result, excerpt};

/// A location at which there is no file.
const ANY_LOCATION: &str = "infod:/";

pub(super) fn compile(id: &Id, imports: &ImportResolver) -> Result<SchemaSet> {
    let main = imports.own().main();
    let (text, location) = (main.content.as_str().unwrap_or_default(), main.location.as_str());
    let builder = SchemaSetBuilder::with_resolver(resolver(imports), XsdVersion::V1_1).add_source(text, location);
    let set = match builder.and_then(SchemaSetBuilder::compile) {
        Err(error) if is_loose_restriction(&error) => {
            compile_with_loose_restrictions(text, location, resolver(imports))
        }
        outcome => outcome.map(|compiled| compiled.into_schema_set()),
    };
    let refuse = |message: String| Error::invalid(excerpt(&with_plain_paths(&message, id), 500));
    // The crate passes over a file that it cannot read, and then complains of the first name that it lacks.
    let set = set.map_err(|error| match imports.missing().get() {
        Some(location) => refuse(not_uploaded(location)),
        None => refuse(format!("not a valid XSD: {error}")),
    })?;
    match set.directive_failures().iter().find(|failure| !failure.namespace_supplied()) {
        Some(failure) => {
            Err(refuse(not_uploaded(failure.schema_location().or(failure.namespace()).unwrap_or_default())))
        }
        None => Ok(set),
    }
}

fn resolver(imports: &ImportResolver) -> SchemaResolver {
    let mut resolver = SchemaResolver::with_loader(Box::new(imports.clone()));
    resolver.catalog_mut().add_xml_catalog();
    resolver.set_location_rewriter(imports.clone());
    // An import may give a namespace and no location. This makes one up, so that the rewriter is asked.
    let files = imports.own().files.iter().chain(imports.others().map(|(_, set)| set.main()));
    for namespace in files.filter_map(|file| file.identifier.as_ref()).collect::<BTreeSet<_>>() {
        resolver.catalog_mut().add(namespace, ANY_LOCATION);
    }
    resolver
}

/// Whether the error is that a restriction allows other children than its base. libxml2 does not check that, and
/// standards such as GML 3.1 and ISO 19139 have such types.
fn is_loose_restriction(error: &SchemaError) -> bool {
    matches!(error, SchemaError::StructuralError { constraint: "derivation-ok-restriction", message, .. }
        if message.contains("Content model") || message.contains("particle content"))
}

/// The crate cannot be told to skip that check. So this runs its steps up to the check, and then those after it that
/// validation needs.
fn compile_with_loose_restrictions(
    text: &str,
    location: &str,
    mut resolver: SchemaResolver,
) -> SchemaResult<SchemaSet> {
    let mut set = SchemaSet::with_version(XsdVersion::V1_1);
    let mut next = xsd_schema::parse_schema_only(text.as_bytes(), location, &mut set)?;
    set.mark_loaded(location.to_owned(), next);
    while next < set.documents.len() as DocumentId {
        resolve_all_directives(next, &mut resolver, &mut set);
        next += 1;
    }
    fixup_composition_edges(&mut set);
    if let Some(error) = process_loaded_schemas(&mut set).err().filter(|error| !is_loose_restriction(error)) {
        return Err(error);
    }
    allocate_content_particle_elements(&mut set)?;
    allocate_model_group_particle_elements(&mut set)?;
    if !inline::resolve_local_element_alternatives(&mut set)?.is_empty() {
        xsd_schema::resolve_all_references(&mut set)?;
        allocate_content_particle_elements(&mut set)?;
    }
    finalize_pending_ic_refs(&mut set).map(|()| set)
}

impl LocationRewriter for ImportResolver {
    fn rewrite(&self, request: &LocationRequest<'_>, _: &SchemaResolver) -> Option<String> {
        let base = request.base_uri.parse().ok()?;
        let file = self.find(&resolve(&base, request.location)?, request.namespace)?;
        Some(file.location.to_string())
    }
}

/// Takes the place of the validator's own loader, which would read files.
impl SchemaLoader for ImportResolver {
    fn load(&self, location: &str) -> SchemaResult<String> {
        if EmbeddedLoader::new().can_load(location) {
            return EmbeddedLoader::new().load(location);
        }
        let text = location.parse().ok().and_then(|url| self.find(&url, None)?.content.as_str());
        text.map(str::to_owned)
            .ok_or_else(|| SchemaError::resolution(self.missing().get_or_init(|| location.to_owned())))
    }

    fn can_load(&self, _: &str) -> bool {
        true
    }
}
