//! Compiles and applies an [XML Schema](https://www.w3.org/TR/xmlschema11-1/) 1.1, which also covers 1.0.
//!
//! An XML record is validated as it was written. Any other record is first written as XML (`writer`), in an order that
//! its schema allows (`layout`).
//!
//! The crate `xsd_schema` validates, and only one thread at a time can use one of its compiled schemas. So a [`Schema`]
//! keeps a small pool of them behind a mutex. A thread takes one for a batch of records, or compiles another if none is
//! free.

mod compile;
mod layout;
mod outline_builder;
mod refusal;
mod writer;

use std::sync::{Mutex, PoisonError};

use xsd_schema::SchemaSet;
use xsd_schema::validation::{
    CollectingValidationSink, SchemaValidator, ValidationFlags, ValidationRoot, drive_quick_xml,
};

use self::compile::compile;
use self::outline_builder::{Layouts, Root, Structure};
use self::refusal::Refused;
use super::imports::ImportResolver;
use super::outline::{FieldContent, Openness, Outline, Shape};
use super::{CoercedRecord, RecordValidator, with_stack_for};
use crate::engine::formats::records::{Record, Row, RowFormat};
use crate::engine::formats::xml;
use crate::model::{Error, Id, Result, excerpt, listing};

/// A compiled schema remembers every name in the documents that it has seen. Once those names take this many bytes, the
/// schema is not returned to the pool.
const MAX_NAME_BYTES: usize = 4 << 20;
const MAX_POOLED_SCHEMAS: usize = 4;

/// An XML Schema, with all that it takes to compile it again.
pub(super) struct Schema {
    id: Id,
    imports: ImportResolver,
    /// The global elements that a record can be. If no global element has children, there are none. The global elements
    /// are then the fields of a record, under a root of any name.
    roots: Vec<Root>,
    layouts: Layouts,
    /// The compiled copies that no thread is using.
    pool: Mutex<Vec<SchemaSet>>,
}

impl Schema {
    pub fn compile(id: &Id, imports: &ImportResolver) -> Result<(Self, Outline)> {
        let set = compile(id, imports)?;
        let own_namespaces = imports.own().files.iter().filter_map(|file| file.identifier.as_deref()).collect();
        let Structure { outline, roots, layouts } = outline_builder::structure(&set, &own_namespaces)?;
        Ok((Self { id: id.clone(), imports: imports.clone(), roots, layouts, pool: Mutex::new(vec![set]) }, outline))
    }

    pub fn has_root(&self, name: (&str, &str)) -> bool {
        self.roots.iter().any(|root| root.name() == name)
    }

    /// The global elements that a record may be. XML names one. For another format they are all candidates, and the one
    /// that has most of the record's fields comes first.
    fn roots_for(&self, record: &Record, format: &RowFormat, outline: &Outline) -> Result<Vec<&Root>> {
        if let (RowFormat::Xml(text), [_, ..]) = (format, &self.roots[..]) {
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
        // A global element that others refer to is a candidate only if it has all the record's fields.
        let unknown =
            |root: &Root| record.keys().filter(|name| !outline.shapes[root.shape].fields.contains_key(*name)).count();
        let are_all_nested = self.roots.iter().all(|root| root.is_nested);
        let mut roots: Vec<_> =
            self.roots.iter().filter(|root| !root.is_nested || are_all_nested || unknown(root) == 0).collect();
        roots.sort_by_key(|root| (unknown(root), root.is_nested));
        Ok(roots)
    }

    /// Writes a record as XML. Returns `None` if the schema allows fields that it does not name, as those would be left
    /// out.
    pub fn record_as_xml(&self, record: &Record, outline: &Outline) -> Option<String> {
        let is_closed = |shape: &Shape| {
            shape.openness == Openness::Closed && shape.fields.values().all(|field| field.content != FieldContent::Any)
        };
        let roots = self.roots_for(record, &RowFormat::Json, outline).ok()?;
        let own = outline.shape_of_record(record);
        let root = roots.iter().find(|root| std::ptr::eq(&outline.shapes[root.shape], own)).or(roots.first());
        let root = root.filter(|_| outline.shapes[1..].iter().all(is_closed))?;
        writer::write(record, root.name(), root.shape, outline, &self.layouts).ok()
    }

    /// Lends `work` a [`RecordValidator`]. `coerce` coerces a row to the shape of one global element, and `refuse` adds
    /// the vocabulary's name to an error.
    pub fn with_validator<T>(
        &self,
        outline: &Outline,
        coerce: &dyn Fn(Record, &RowFormat, &Shape) -> Result<CoercedRecord>,
        refuse: &dyn Fn(Error) -> Error,
        work: impl FnOnce(&RecordValidator<'_>) -> Result<T>,
    ) -> Result<T> {
        let pool = || self.pool.lock().unwrap_or_else(PoisonError::into_inner);
        let set = pool().pop();
        let set =
            set.map_or_else(|| with_stack_for(self.imports.file_count(), || compile(&self.id, &self.imports)), Ok)?;
        let validator = SchemaValidator::new(&set, ValidationFlags::PROCESS_ASSERTIONS);
        let validate_as = |fields: Record, format: &RowFormat, root: Option<&Root>| {
            let CoercedRecord { record, defuzzified } =
                coerce(fields, format, &outline.shapes[root.map_or(0, |root| root.shape)])?;
            // A copy with numbers for uncertain values differs from the XML that came in, so it is written out like
            // JSON.
            let format = if defuzzified.is_some() { &RowFormat::Json } else { format };
            self.validate(defuzzified.as_ref().unwrap_or(&record), format, root, outline, &validator, &set)
                .map_err(refuse)?;
            Ok(record)
        };
        let outcome = work(&|Row { fields, format, .. }| {
            let roots = self.roots_for(&fields, &format, outline).map_err(refuse)?;
            match &roots[..] {
                // If no root accepts the record, the error is that of the first, which has most of its fields.
                [first, others @ ..] if !others.is_empty() => validate_as(fields.clone(), &format, Some(first))
                    .or_else(|error| {
                        others
                            .iter()
                            .find_map(|root| validate_as(fields.clone(), &format, Some(root)).ok())
                            .ok_or(error)
                    }),
                only => validate_as(fields, &format, only.first().copied()),
            }
        });
        drop(validator);
        if set.name_table.heap_bytes() < MAX_NAME_BYTES && pool().len() < MAX_POOLED_SCHEMAS {
            pool().push(set);
        }
        outcome
    }

    fn validate(
        &self,
        record: &Record,
        format: &RowFormat,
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
                Err(Refused { text, root, validator, set }.describe(error))
            })
        };
        let write_as = |name, shape| writer::write(record, name, shape, outline, &self.layouts);
        match (root, format) {
            (None, _) => run(&write_as(("", "_record"), 0)?, ValidationRoot::Lax),
            (Some(_), RowFormat::Xml(text)) => run(text, ValidationRoot::Declaration),
            (Some(root), _) => run(&write_as(root.name(), root.shape)?, ValidationRoot::Declaration),
        }
    }
}
