//! Vocabularies: schemas that validate records and say what their fields are.
//!
//! A schema is compiled to a validator and an [`Outline`]. Records are typed by the outline, filters
//! are checked against it, and it is all that the rest of the gateway knows of either schema language.

mod clusters;
mod json_schema;
mod lift;
mod outline;
mod propose;
mod remarks;
mod terms;
mod typing;
mod xml_form;
mod xsd;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

pub use clusters::{MAX_CLUSTERS, MIN_CLUSTER_SAMPLES, find_clusters};
pub use lift::{Lifter, lift, lift_foreign};
pub use outline::{Field, FieldContent, Openness, Outline, Shape};
pub use propose::{Column, propose_from_columns, propose_from_rows, propose_from_samples};
pub use remarks::csv_warnings;
use serde_json::Value;
pub use terms::visit_values;
pub use xml_form::{record_as_xml, xml_form};

use crate::engine::formats::records::{Record, Row, RowFormat};
use crate::model::{Error, Id, Language, Result, Schemas, VocabularySpec};

pub struct Vocabulary {
    pub id: Id,
    pub spec: VocabularySpec,
    pub outline: Outline,
    validator: Validator,
}

enum Validator {
    JsonSchema(Box<jsonschema::Validator>),
    Xsd(Box<xsd::Schema>),
}

/// Validates one record after another. Making one costs more than using it.
pub type RecordValidator<'a> = dyn Fn(Row) -> Result<Record> + 'a;

impl Vocabulary {
    /// `spec.imports` has the schemas that it may import, and keeps those that it does.
    pub fn compile(id: Id, mut spec: VocabularySpec) -> Result<Self> {
        let library = Library { schemas: Arc::new(std::mem::take(&mut spec.imports)), used: Arc::default() };
        let (validator, outline) = match (spec.language, &*spec.schema) {
            (Language::JsonSchema, schema @ Value::Object(_)) => {
                let (validator, outline) = json_schema::compile(schema, &library)?;
                (Validator::JsonSchema(validator.into()), outline)
            }
            (Language::Xsd, Value::String(text)) => {
                let (schema, outline) = xsd::Schema::compile(&id, text, &library)?;
                (Validator::Xsd(schema.into()), outline)
            }
            (Language::JsonSchema, _) => return Err(Error::invalid("a JSON Schema is given as an object")),
            (Language::Xsd, _) => return Err(Error::invalid("an XSD is given as a string")),
        };
        spec.imports = library.used();
        Ok(Self { id, spec, outline, validator })
    }

    /// Whether an element of this namespace and name is a whole record.
    pub fn has_root(&self, name: (&str, &str)) -> bool {
        matches!(&self.validator, Validator::Xsd(schema) if schema.has_root(name))
    }

    /// Gives `work` a function that types and validates a record.
    pub fn with_validator<T>(&self, work: impl FnOnce(&RecordValidator<'_>) -> Result<T>) -> Result<T> {
        let refuse = |error: Error| Error::new(error.kind, format!("{error} (by the vocabulary `{}`)", self.id));
        let prepare = |fields: Record, origin: &RowFormat, shape: &Shape| {
            let retyped = matches!(self.validator, Validator::Xsd(_)) || !matches!(origin, RowFormat::Json);
            let mut record = typing::typed(fields, origin, &self.outline, shape, retyped)?;
            Ok(Typed { certain: self.made_certain(&mut record, origin).map_err(refuse)?, record })
        };
        match &self.validator {
            Validator::JsonSchema(validator) => work(&|Row { fields, format: origin, .. }| {
                let Typed { record, certain } = prepare(fields, &origin, self.outline.root())?;
                let judged = matches!(origin, RowFormat::Xml(_))
                    .then(|| typing::without_annotations(certain.as_ref().unwrap_or(&record), &self.outline));
                match judged.flatten().or(certain) {
                    Some(judged) => json_schema::validate(validator, judged).map(|_| record),
                    None => json_schema::validate(validator, record),
                }
                .map_err(refuse)
            }),
            Validator::Xsd(schema) => schema.accepting(&self.outline, &prepare, &refuse, work),
        }
    }
}

/// A record that has its schema's types, and is yet to be validated.
struct Typed {
    record: Record,
    /// If it has uncertain values, the same with numbers in their places.
    certain: Option<Record>,
}

/// As [`Vocabulary::with_validator`]. Without a vocabulary, every record passes.
pub fn with_validator<T>(
    vocabulary: Option<&Vocabulary>,
    work: impl FnOnce(&RecordValidator<'_>) -> Result<T>,
) -> Result<T> {
    match vocabulary {
        Some(vocabulary) => vocabulary.with_validator(work),
        None => work(&|row| typing::untyped(row.fields, &row.format)),
    }
}

/// The uploaded schemas, and which of them an import has asked for.
#[derive(Debug, Clone)]
struct Library {
    schemas: Arc<Schemas>,
    used: Arc<Mutex<Schemas>>,
}

impl Library {
    /// The first schema that `is_wanted`, or else the one whose id is the last part of `location`.
    fn find(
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

    fn used(&self) -> Schemas {
        BTreeMap::clone(&self.used.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

fn not_uploaded(location: &str) -> String {
    format!("`{location}` is not fetched; upload it first, as a vocabulary whose id is its file name")
}
