//! What a schema says about its records' fields, in terms that both schema languages share.
//!
//! An outline is a list of [`Shape`]s, one for each kind of object. A [`Field`] that holds an object names that
//! object's shape by its index, so a recursive schema has a finite outline. It is plain data, and immutable once it is
//! built.

use indexmap::IndexMap;
use serde_json::Value;

use crate::engine::formats::records::{Record, TEXT, XSI_TYPE};
use crate::engine::scalar::{Scalar, Type};

/// The fields of a vocabulary's records, at any depth.
#[derive(Debug)]
pub struct Outline {
    /// One shape for each kind of object. The first is the shape of the record itself.
    pub(super) shapes: Vec<Shape>,
}

/// The fields of one kind of object.
#[derive(Debug, Clone, Default)]
pub struct Shape {
    pub fields: IndexMap<String, Field>,
    pub openness: Openness,
    /// The type of the fields that the shape does not name, if the schema gives one.
    pub(super) other_fields: Option<Field>,
    /// The types that `xsi:type` may name in place of this one, each with the index of its shape.
    pub(super) derived: Vec<(String, usize)>,
    /// The indexes of the shapes of an XSD's global elements. Only the record's own shape, which is the union of those
    /// shapes, has any.
    pub(super) roots: Vec<usize>,
}

/// Whether an object may have fields that its schema does not name.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Openness {
    #[default]
    Closed,
    /// The schema is silent, which in JSON Schema allows other fields.
    ImplicitlyOpen,
    ExplicitlyOpen,
}

/// One field of a [`Shape`].
#[derive(Debug, Clone, Default)]
pub struct Field {
    pub content: FieldContent,
    /// Whether it holds a list. `content` then describes the items.
    pub repeats: bool,
    /// Whether null is a value that the schema allows, and not just a way to leave the field out.
    pub is_nullable: bool,
    pub is_required: bool,
    /// Whether XML has it as an attribute.
    pub is_attribute: bool,
    /// Its XML namespace, which is empty if it has none.
    pub namespace: String,
}

/// What a field holds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum FieldContent {
    #[default]
    Any,
    /// A value of the XML Schema datatype with this name.
    Value(&'static str),
    /// JSON's number, which is an integer, a decimal or a double by how it is written.
    Number,
    /// A value of one of several types, among them a number or a boolean. Text from XML or CSV may stand for those.
    Mixed,
    /// An object, with the index of its shape.
    Object(usize),
}

impl Outline {
    /// The shape of the record itself.
    pub fn root(&self) -> &Shape {
        &self.shapes[0]
    }

    /// The shape of the objects that a field holds, if it holds objects.
    pub fn shape_of(&self, field: &Field) -> Option<&Shape> {
        if let FieldContent::Object(index) = field.content { self.shapes.get(index) } else { None }
    }

    /// The shape of the derived type that an object's `xsi:type` names, or else the `declared` shape.
    pub(super) fn stated_shape<'a>(&'a self, object: &Record, declared: &'a Shape) -> &'a Shape {
        let stated =
            declared.derived.iter().find(|(name, _)| object.get(XSI_TYPE).is_some_and(|stated| stated == name));
        stated.map_or(declared, |(_, index)| &self.shapes[*index])
    }

    /// The shape of the global element that a coerced record fits best. A stored record does not say which element it
    /// was.
    pub(super) fn shape_of_record(&self, record: &Record) -> &Shape {
        let mut shapes = self.root().roots.iter().map(|index| self.stated_shape(record, &self.shapes[*index]));
        let best =
            if shapes.len() > 1 { shapes.min_by_key(|shape| self.count_misfits(record, shape)) } else { shapes.next() };
        best.unwrap_or(self.root())
    }

    /// Counts the values of an object that coercing it to this shape could not have produced.
    fn count_misfits(&self, object: &Record, shape: &Shape) -> usize {
        let misfits_of_value = |value: &Value, field: &Field| match (value, self.shape_of(field), self.type_of(field)) {
            (Value::Object(inner), Some(shape), _) => self.count_misfits(inner, self.stated_shape(inner, shape)),
            (Value::Null, ..) | (_, _, Some(Type::Any)) => 0,
            (Value::Number(_), None, Some(Type::Number)) | (Value::Bool(_), None, Some(Type::Boolean)) => 0,
            (Value::String(text), None, Some(Type::Number)) => usize::from(!text.ends_with("INF") && text != "NaN"),
            (Value::String(text), None, Some(kind)) => {
                usize::from(kind == Type::Boolean || Scalar::text(text.as_str()).to(kind).is_none())
            }
            _ => 1,
        };
        let misfits_of_field = |(name, value): (&String, &Value)| match (shape.fields.get(name), value) {
            (None, _) => 1,
            (Some(field), Value::Array(items)) => {
                usize::from(!field.repeats) + items.iter().map(|item| misfits_of_value(item, field)).sum::<usize>()
            }
            (Some(field), _) => usize::from(field.repeats) + misfits_of_value(value, field),
        };
        object.iter().map(misfits_of_field).sum()
    }

    /// The field at each step of a dotted path. It ends early at a step that the schema does not name.
    pub fn fields_along<'a>(&'a self, path: &'a str) -> impl Iterator<Item = &'a Field> {
        path.split('.').scan(Some(self.root()), |shape, name| {
            let field = (*shape)?.fields.get(name)?;
            *shape = self.shape_of(field);
            Some(field)
        })
    }

    /// Whether a path can have several values, because some field on it is a list.
    pub fn repeats(&self, path: &str) -> bool {
        self.fields_along(path).any(|field| field.repeats)
    }

    /// The type of a field's values in a filter. An object has the type of its text, or is a place, or has no type.
    pub fn type_of(&self, field: &Field) -> Option<Type> {
        match field.content {
            FieldContent::Any | FieldContent::Mixed => Some(Type::Any),
            FieldContent::Value(datatype) => Some(Type::of_xsd(datatype)),
            FieldContent::Number => Some(Type::Number),
            FieldContent::Object(index) => {
                let fields = &self.shapes[index].fields;
                let is_place = ["lat", "latitude", "coordinates"].iter().any(|name| fields.contains_key(*name));
                match fields.get(TEXT) {
                    Some(text) if self.shape_of(text).is_none() => self.type_of(text),
                    _ => (is_place || fields.is_empty()).then_some(Type::Place),
                }
            }
        }
    }

    /// Each path that a filter can name, with its type. A shape's fields are listed where it first occurs.
    pub fn paths(&self) -> IndexMap<String, String> {
        let mut paths = IndexMap::new();
        let mut seen = std::collections::BTreeSet::from([0]);
        let mut pending = std::collections::VecDeque::from([(String::new(), self.root())]);
        while let Some((prefix, shape)) = pending.pop_front() {
            for (name, field) in &shape.fields {
                let kind = match field.content {
                    FieldContent::Any | FieldContent::Mixed => "any",
                    FieldContent::Value(datatype) => datatype,
                    FieldContent::Number => "number",
                    FieldContent::Object(index) => {
                        pending.extend(seen.insert(index).then(|| (format!("{prefix}{name}."), &self.shapes[index])));
                        "object"
                    }
                };
                paths.insert(format!("{prefix}{name}"), format!("{kind}{}", if field.repeats { "[]" } else { "" }));
            }
        }
        paths
    }
}

impl Field {
    pub(super) fn is_integer(&self) -> bool {
        matches!(self.content, FieldContent::Value(datatype) if crate::engine::scalar::is_xsd_integer(datatype))
    }
}

impl Shape {
    pub fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.fields.keys().map(String::as_str)
    }

    /// Adds a field. One that is declared twice with different contents can hold anything. If an element and an
    /// attribute have the same name, the element gets it, and the attribute becomes `@NAME`.
    pub(super) fn declare(&mut self, name: &str, field: Field) {
        let known = self.fields.entry(name.to_owned()).or_insert(field.clone());
        let attribute = (known.is_attribute && !field.is_attribute).then(|| std::mem::replace(known, field.clone()));
        known.repeats |= field.repeats;
        if known.content != field.content {
            known.content = FieldContent::Any;
        }
        self.fields.extend(attribute.map(|attribute| (format!("@{name}"), attribute)));
    }
}
