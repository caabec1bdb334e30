//! Vocabularies: schemas that validate records and say what their fields are.
//!
//! A vocabulary is written in JSON Schema (`json_schema`), XML Schema (`xsd`), or Protobuf or Avro (`binary`). It is
//! compiled to a validator and an [`Outline`], which lists its fields and their types. The outline is all that the rest of
//! the gateway knows of any language, so a record in any text format can be checked against a schema in any of them.
//! An XSD or a JSON Schema may be made of many files (`file_set`), and may import other vocabularies (`imports`).
//!
//! A published record goes through three steps:
//!
//! 1. `coerce` gives it the schema's types. The CSV cell `"12"` becomes the number 12 if its field is an integer.
//! 2. The validator accepts or refuses it. Where a field has `fuzzy_terms`, a number stands in for a term such as
//!    "warm".
//! 3. [`lift()`] turns it into RDF, for reasoning and matching. Until something needs that, a [`TypedRecord`] lets
//!    filters read it in place.
//!
//! The other modules write content as XML (`xml_form`), warn of doubtful CSV columns (`csv_warnings`), and help to
//! write a vocabulary: `propose` drafts a schema, and `clusters` finds fuzzy terms in numbers.
//!
//! A [`Vocabulary`] is immutable, and any number of threads may use it at once. Its only locks are inside an XSD, round
//! the pool of its compiled copies and the record of its imports.

mod binary;
mod clusters;
mod coerce;
mod csv_warnings;
mod file_set;
mod fuzzy_terms;
mod imports;
mod json_refusal;
mod json_schema;
mod lift;
mod outline;
mod propose;
mod term_map;
mod typed_record;
mod xml_form;
mod xsd;

use std::sync::Arc;

use binary::BinarySchema;
pub use clusters::{MAX_CLUSTERS, MIN_CLUSTER_SAMPLES, find_clusters};
pub use csv_warnings::csv_warnings;
use file_set::FileSet;
pub use fuzzy_terms::visit_values;
use imports::ImportResolver;
pub use lift::{Lifter, lift, lift_foreign};
pub use outline::{Field, FieldContent, Openness, Outline, Shape};
pub use propose::{Column, propose_from_columns, propose_from_samples};
pub use term_map::RecordTermMap;
pub use typed_record::TypedRecord;
pub use xml_form::{record_as_xml, xml_form};

use crate::engine::formats::records::{Record, Row, RowFormat};
use crate::model::{Content, Error, Id, Language, Result, SchemaFiles, VocabularySpec};

const MAX_FILES: usize = 2000;
/// The compilers follow imports by recursion, so they get a stack to match the number of files.
const STACK_BYTES_PER_FILE: usize = 256 << 10;
const MIN_STACK_BYTES: usize = 32 << 20;

fn with_stack_for<T>(files: usize, compile: impl FnOnce() -> T) -> T {
    stacker::grow(MIN_STACK_BYTES + files * STACK_BYTES_PER_FILE, compile)
}

/// A compiled schema, with the specification that it was compiled from.
pub struct Vocabulary {
    pub id: Id,
    pub spec: VocabularySpec,
    pub outline: Outline,
    validator: Validator,
    binary: Option<BinarySchema>,
}

enum Validator {
    JsonSchema(Box<jsonschema::Validator>),
    Xsd(Box<xsd::Schema>),
}

/// Coerces and validates a row, and returns its record. Setting one up costs more than using it, so use one for a
/// batch.
pub type RecordValidator<'a> = dyn Fn(Row) -> Result<Record> + 'a;

impl Vocabulary {
    /// Compiles a vocabulary. On entry, `spec` has as its imports all the vocabularies that it may import. In the
    /// result, it has only those that were imported.
    pub fn compile(id: Id, mut spec: VocabularySpec) -> Result<Self> {
        if spec.files.len() > MAX_FILES {
            return Err(Error::over_limit(format!("a schema may have up to {MAX_FILES} files")).in_field("files"));
        }
        let in_schema = |error: Error| error.in_field("schema");
        let mut binary = None;
        let files = match spec.language {
            Language::Protobuf | Language::Avro => {
                let (schema, as_json_schema) =
                    with_stack_for(spec.files.len(), || BinarySchema::compile(&spec)).map_err(in_schema)?;
                binary = Some(schema);
                FileSet::new(&id, Language::JsonSchema, &Arc::new(as_json_schema), &SchemaFiles::new())?
            }
            language => FileSet::new(&id, language, &spec.schema, &spec.files)?,
        };
        let imports = ImportResolver::new(files, &spec);
        let compile = || match spec.language {
            Language::Xsd => {
                xsd::Schema::compile(&id, &imports).map(|(it, outline)| (Validator::Xsd(it.into()), outline))
            }
            _ => json_schema::compile(&id, &imports).map(|(it, outline)| (Validator::JsonSchema(it.into()), outline)),
        };
        let (validator, outline) = with_stack_for(imports.file_count(), compile).map_err(in_schema)?;
        let used = imports.used();
        spec.imports.retain(|id, _| used.contains(id));
        spec.imported_files.retain(|id, _| used.contains(id));
        Ok(Self { id, spec, outline, validator, binary })
    }

    /// Turns a payload in the vocabulary's binary form into JSON, and returns `None` for any other. `records` is the path
    /// to the records, if the payload is a wrapper round them.
    pub fn decode(&self, content: &Content, records: Option<&[String]>) -> Result<Option<Content>> {
        let schema = self.binary.as_ref().filter(|schema| schema.reads(&content.media_type));
        schema.map(|schema| schema.decode(content, records)).transpose()
    }

    /// Whether an XML element with this namespace and local name is a whole record.
    pub fn has_root(&self, name: (&str, &str)) -> bool {
        matches!(&self.validator, Validator::Xsd(schema) if schema.has_root(name))
    }

    /// Sets up a [`RecordValidator`], and lends it to `work`.
    pub fn with_validator<T>(&self, work: impl FnOnce(&RecordValidator<'_>) -> Result<T>) -> Result<T> {
        let refuse = |error: Error| Error { detail: format!("{error} (by the vocabulary `{}`)", self.id), ..error };
        let coerce = |fields: Record, format: &RowFormat, shape: &Shape| {
            let converts_values = matches!(self.validator, Validator::Xsd(_)) || !matches!(format, RowFormat::Json);
            let mut record = coerce::to_shape(fields, format, &self.outline, shape, converts_values)?;
            Ok(CoercedRecord { defuzzified: self.defuzzify(&mut record, format).map_err(refuse)?, record })
        };
        match &self.validator {
            Validator::JsonSchema(validator) => work(&|Row { fields, format, .. }| {
                let CoercedRecord { record, defuzzified } = coerce(fields, &format, self.outline.root())?;
                let stripped = matches!(format, RowFormat::Xml(_))
                    .then(|| coerce::without_annotations(defuzzified.as_ref().unwrap_or(&record), &self.outline));
                match stripped.flatten().or(defuzzified) {
                    Some(stand_in) => json_schema::validate(validator, stand_in).map(|_| record),
                    None => json_schema::validate(validator, record),
                }
                .map_err(refuse)
            }),
            Validator::Xsd(schema) => schema.with_validator(&self.outline, &coerce, &refuse, work),
        }
    }
}

/// A record that has its schema's types, and is yet to be validated.
struct CoercedRecord {
    record: Record,
    /// If the record has uncertain values, a copy with numbers in their places. The validator sees the copy.
    defuzzified: Option<Record>,
}

/// Does the same as [`Vocabulary::with_validator`]. Without a vocabulary, a record is only normalized.
pub fn with_validator<T>(
    vocabulary: Option<&Vocabulary>,
    work: impl FnOnce(&RecordValidator<'_>) -> Result<T>,
) -> Result<T> {
    match vocabulary {
        Some(vocabulary) => vocabulary.with_validator(work),
        None => work(&|row| coerce::without_schema(row.fields, &row.format)),
    }
}
