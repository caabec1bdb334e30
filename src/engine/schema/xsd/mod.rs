//! [XML Schema](https://www.w3.org/TR/xmlschema11-1/) 1.1, which also reads 1.0.
//!
//! An XML record is validated as it was written. Any other is first written as XML, in an order
//! that its schema allows.

mod layout;
mod outliner;
mod writer;

use std::sync::{Mutex, PoisonError};

use serde_json::Value;
use xsd_schema::validation::{
    CollectingValidationSink, SchemaValidator, ValidationError, ValidationFlags, ValidationRoot, drive_quick_xml,
};
use xsd_schema::{
    EmbeddedLoader, LocationRequest, LocationRewriter, SchemaError, SchemaLoader, SchemaResolver, SchemaResult,
    SchemaSet, SchemaSetBuilder, XsdVersion,
};

use self::outliner::{Layouts, Root};
use super::{FieldContent, Library, Openness, Outline, RecordValidator, Shape, Typed, not_uploaded};
use crate::engine::formats::records::{Record, Row, RowFormat};
use crate::engine::formats::xml;
use crate::model::{Error, Id, Limits, Result, excerpt, listing};

const UPLOADED: &str = "infod:/";
/// A compiled schema remembers every name in the documents that it has seen. Past this it is dropped.
const MAX_NAME_BYTES: usize = 4 << 20;
const MAX_SPARE: usize = 4;

pub(super) struct Schema {
    location: String,
    text: String,
    library: Library,
    /// Empty if no global element has children, which makes them the fields of a record under any root.
    roots: Vec<Root>,
    layouts: Layouts,
    /// One thread at a time can use a compiled schema.
    spare: Mutex<Vec<SchemaSet>>,
}

impl Schema {
    pub fn compile(id: &Id, text: &str, library: &Library) -> Result<(Self, Outline)> {
        let location = format!("{UPLOADED}{id}");
        let text = prepared(text)?;
        let set = build(&text, &location, library)?;
        let (outline, roots, layouts) = outliner::outline(&set)?;
        let library = Library { schemas: library.used().into(), used: Default::default() };
        Ok((Self { location, text, library, roots, layouts, spare: Mutex::new(vec![set]) }, outline))
    }

    pub fn has_root(&self, name: (&str, &str)) -> bool {
        self.roots.iter().any(|root| root.name() == name)
    }

    /// The global elements that a record may be: the one that XML names, or else from the one that has most of its fields.
    fn roots_for(&self, record: &Record, origin: &RowFormat, outline: &Outline) -> Result<Vec<&Root>> {
        if let (RowFormat::Xml(text), [_, ..]) = (origin, &self.roots[..]) {
            let document = xml::parse(text)?;
            let name = document.root_element().tag_name();
            let name = (name.namespace().unwrap_or_default(), name.name());
            let Some(root) = self.roots.iter().find(|root| root.name() == name) else {
                let show =
                    |(namespace, name): (&str, &str)| excerpt(&format!("{{{namespace}}}{name}"), 200).replace("{}", "");
                let roots = listing(self.roots.iter().map(|root| show(root.name())));
                return Err(Error::invalid(format!("the root is `{}`, and not {roots}", show(name))));
            };
            return Ok(vec![root]);
        }
        let mut roots: Vec<_> =
            self.roots.iter().filter(|root| !root.is_part || self.roots.iter().all(|root| root.is_part)).collect();
        roots
            .sort_by_key(|root| record.keys().filter(|name| !outline.0[root.shape].fields.contains_key(*name)).count());
        Ok(roots)
    }

    /// A record as XML, if none of it could be left out.
    pub fn written(&self, record: &Record, outline: &Outline) -> Option<String> {
        let is_closed = |shape: &Shape| {
            shape.openness == Openness::Closed && shape.fields.values().all(|field| field.content != FieldContent::Any)
        };
        let roots = self.roots_for(record, &RowFormat::Json, outline).ok()?;
        let own = outline.shape_of_record(record);
        let root = roots.iter().find(|root| std::ptr::eq(&outline.0[root.shape], own)).or(roots.first());
        let root = root.filter(|_| outline.0[1..].iter().all(is_closed))?;
        writer::write(record, root.name(), root.shape, outline, &self.layouts).ok()
    }

    /// Gives `work` a function that makes a valid record of a row. `prepare` types the row by the shape of one global element.
    pub fn accepting<T>(
        &self,
        outline: &Outline,
        prepare: &dyn Fn(Record, &RowFormat, &Shape) -> Result<Typed>,
        refuse: &dyn Fn(Error) -> Error,
        work: impl FnOnce(&RecordValidator<'_>) -> Result<T>,
    ) -> Result<T> {
        let spare = || self.spare.lock().unwrap_or_else(PoisonError::into_inner);
        let set = spare().pop();
        let set = set.map_or_else(|| build(&self.text, &self.location, &self.library), Ok)?;
        let validator = SchemaValidator::new(&set, ValidationFlags::PROCESS_ASSERTIONS);
        let accept_as = |fields: Record, origin: &RowFormat, root: Option<&Root>| {
            let Typed { record, certain } = prepare(fields, origin, &outline.0[root.map_or(0, |root| root.shape)])?;
            let (judged, origin) = certain.as_ref().map_or((&record, origin), |certain| (certain, &RowFormat::Json));
            self.validate(judged, origin, root, outline, &validator, &set).map_err(refuse)?;
            Ok(record)
        };
        let outcome = work(&|Row { fields, format: origin, .. }| match &self
            .roots_for(&fields, &origin, outline)
            .map_err(refuse)?[..]
        {
            // The root whose fields it has most of is the one to complain about.
            [first, others @ ..] if !others.is_empty() => {
                accept_as(fields.clone(), &origin, Some(first)).or_else(|error| {
                    others.iter().find_map(|root| accept_as(fields.clone(), &origin, Some(root)).ok()).ok_or(error)
                })
            }
            only => accept_as(fields, &origin, only.first().copied()),
        });
        drop(validator);
        if set.name_table.heap_bytes() < MAX_NAME_BYTES && spare().len() < MAX_SPARE {
            spare().push(set);
        }
        outcome
    }

    fn validate(
        &self,
        record: &Record,
        origin: &RowFormat,
        root: Option<&Root>,
        outline: &Outline,
        validator: &SchemaValidator<'_>,
        set: &SchemaSet,
    ) -> Result<()> {
        let run = |text: &str, root: ValidationRoot| {
            let mut errors = Vec::new();
            let mut warnings = Vec::new();
            let mut runtime =
                validator.start_run(CollectingValidationSink { errors: &mut errors, warnings: &mut warnings });
            runtime.set_validation_root(root);
            let outcome = drive_quick_xml(text.as_bytes(), &mut runtime, set).map(drop);
            drop(runtime);
            errors.first().map_or(outcome.map_err(|error| Error::invalid(excerpt(&error.to_string(), 300))), |error| {
                Err(refusal(error))
            })
        };
        let written = |name, shape| writer::write(record, name, shape, outline, &self.layouts);
        match (root, origin) {
            (None, _) => run(&written(("", "_record"), 0)?, ValidationRoot::Lax),
            (Some(_), RowFormat::Xml(text)) => run(text, ValidationRoot::Declaration),
            (Some(root), _) => run(&written(root.name(), root.shape)?, ValidationRoot::Declaration),
        }
    }
}

fn refusal(error: &ValidationError) -> Error {
    let steps = error.instance_path().into_iter().flat_map(|path| path.steps().skip(1));
    let path = steps.map(|step| step.name().local_name()).collect::<Vec<_>>().join(".");
    let refusal = Error::invalid(excerpt(&error.message, 400));
    if path.is_empty() { refusal } else { refusal.in_field(&excerpt(&path, 200)) }
}

/// A schema comes as a JSON string, so an encoding that its declaration names no longer holds.
fn prepared(text: &str) -> Result<String> {
    let content = crate::model::Content::new(
        "text/xml; charset=utf-8",
        text.trim_start_matches(['\u{feff}', ' ', '\n', '\r', '\t']).to_owned(),
    );
    Ok(xml::checked(&crate::engine::formats::text::decode(&content)?, Limits::MAX_NESTING)?.into_owned())
}

fn build(text: &str, location: &str, library: &Library) -> Result<SchemaSet> {
    let mut resolver = SchemaResolver::with_loader(Box::new(library.clone()));
    resolver.catalog_mut().add_xml_catalog();
    resolver.set_location_rewriter(library.clone());
    // An import may give a namespace and no location.
    for (id, schema) in library.schemas.iter() {
        target_namespace(schema)
            .into_iter()
            .for_each(|namespace| resolver.catalog_mut().add(namespace, format!("{UPLOADED}{id}")));
    }
    let builder = SchemaSetBuilder::with_resolver(resolver, XsdVersion::V1_1).add_source(text, location);
    let invalid = |error: SchemaError| Error::invalid(format!("not a valid XSD: {}", excerpt(&error.to_string(), 500)));
    let set = builder.and_then(SchemaSetBuilder::compile).map_err(invalid)?.into_schema_set();
    match set.directive_failures().iter().find(|failure| !failure.namespace_supplied()) {
        Some(failure) => {
            Err(Error::invalid(not_uploaded(failure.schema_location().or(failure.namespace()).unwrap_or_default())))
        }
        None => Ok(set),
    }
}

fn target_namespace(schema: &Value) -> Option<String> {
    let text = prepared(schema.as_str()?).ok()?;
    xml::parse(&text).ok()?.root_element().attribute("targetNamespace").map(str::to_owned)
}

impl LocationRewriter for Library {
    fn rewrite(&self, request: &LocationRequest<'_>, _: &SchemaResolver) -> Option<String> {
        let has_namespace =
            |schema: &Value| request.namespace.is_some() && target_namespace(schema).as_deref() == request.namespace;
        let found = self
            .find(request.location, Value::is_string, |_| false)
            .or_else(|| self.find("", Value::is_string, has_namespace));
        found.map(|(id, _)| format!("{UPLOADED}{id}"))
    }
}

/// It takes the place of the validator's own loader, which reads files.
impl SchemaLoader for Library {
    fn load(&self, location: &str) -> SchemaResult<String> {
        if EmbeddedLoader::new().can_load(location) {
            return EmbeddedLoader::new().load(location);
        }
        let found =
            self.find(location, Value::is_string, |_| false).and_then(|(_, schema)| prepared(schema.as_str()?).ok());
        found.ok_or_else(|| SchemaError::resolution(not_uploaded(location)))
    }

    fn can_load(&self, _: &str) -> bool {
        true
    }
}
