//! What a schema says of its records' fields, in terms that both schema languages share.

use indexmap::IndexMap;
use serde_json::Value;

use crate::engine::formats::records::{Record, TEXT, XSI_TYPE};
use crate::engine::scalar::{Scalar, Type};

/// The first shape is the record's. Shapes refer to each other by index, as a schema may be recursive.
#[derive(Debug)]
pub struct Outline(pub(super) Vec<Shape>);

/// The fields of one kind of object.
#[derive(Debug, Clone, Default)]
pub struct Shape {
    pub fields: IndexMap<String, Field>,
    pub openness: Openness,
    /// What the fields that it does not name are.
    pub(super) others: Option<Field>,
    /// The shapes of the types that `xsi:type` may name in its place.
    pub(super) derived: Vec<(String, usize)>,
    /// For the record's shape, those of an XSD's global elements that it sums up.
    pub(super) roots: Vec<usize>,
}

/// Whether an object may have fields that its schema does not name.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Openness {
    #[default]
    Closed,
    /// The schema is silent, which in JSON Schema allows them.
    ImplicitlyOpen,
    ExplicitlyOpen,
}

#[derive(Debug, Clone, Default)]
pub struct Field {
    pub content: FieldContent,
    pub repeats: bool,
    /// Null is a value that the schema allows, and not just a way to leave the field out.
    pub is_nullable: bool,
    pub is_required: bool,
    pub is_attribute: bool,
    pub namespace: String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum FieldContent {
    #[default]
    Any,
    /// Of the datatype with this name in XML Schema.
    Value(&'static str),
    /// JSON's number, which is an integer, a decimal or a double by how it is written.
    Number,
    /// Of several types, among them numbers or truth values, which text may stand for.
    Mixed,
    Object(usize),
}

impl Outline {
    pub fn root(&self) -> &Shape {
        &self.0[0]
    }

    pub fn shape_of(&self, field: &Field) -> Option<&Shape> {
        if let FieldContent::Object(index) = field.content { self.0.get(index) } else { None }
    }

    /// The shape of the type that an object says it is of, where it is expected to have `declared`.
    pub(super) fn stated_shape<'a>(&'a self, object: &Record, declared: &'a Shape) -> &'a Shape {
        let stated =
            declared.derived.iter().find(|(name, _)| object.get(XSI_TYPE).is_some_and(|stated| stated == name));
        stated.map_or(declared, |(_, index)| &self.0[*index])
    }

    /// The shape of the global element that a typed record fits best. A stored record does not say which it came as.
    pub(super) fn shape_of_record(&self, record: &Record) -> &Shape {
        let mut shapes = self.root().roots.iter().map(|index| self.stated_shape(record, &self.0[*index]));
        let best =
            if shapes.len() > 1 { shapes.min_by_key(|shape| self.misfits(record, shape)) } else { shapes.next() };
        best.unwrap_or(self.root())
    }

    /// How many of an object's values typing by this shape could not have given.
    fn misfits(&self, object: &Record, shape: &Shape) -> usize {
        let of_value = |value: &Value, field: &Field| match (value, self.shape_of(field), self.type_of(field)) {
            (Value::Object(inner), Some(shape), _) => self.misfits(inner, self.stated_shape(inner, shape)),
            (Value::Null, ..) | (_, _, Some(Type::Any)) => 0,
            (Value::Number(_), None, Some(Type::Number)) | (Value::Bool(_), None, Some(Type::Boolean)) => 0,
            (Value::String(text), None, Some(Type::Number)) => usize::from(!text.ends_with("INF") && text != "NaN"),
            (Value::String(text), None, Some(kind)) => {
                usize::from(kind == Type::Boolean || Scalar::text(text.as_str()).to(kind).is_none())
            }
            _ => 1,
        };
        let of_field = |(name, value): (&String, &Value)| match (shape.fields.get(name), value) {
            (None, _) => 1,
            (Some(field), Value::Array(items)) => {
                usize::from(!field.repeats) + items.iter().map(|item| of_value(item, field)).sum::<usize>()
            }
            (Some(field), _) => usize::from(field.repeats) + of_value(value, field),
        };
        object.iter().map(of_field).sum()
    }

    /// The fields on a path, as far as it names them.
    pub fn fields_along<'a>(&'a self, path: &'a str) -> impl Iterator<Item = &'a Field> {
        path.split('.').scan(Some(self.root()), |shape, name| {
            let field = (*shape)?.fields.get(name)?;
            *shape = self.shape_of(field);
            Some(field)
        })
    }

    pub fn repeats(&self, path: &str) -> bool {
        self.fields_along(path).any(|field| field.repeats)
    }

    /// The type of a field's values. An object has that of its text, or is a place, or has none.
    pub fn type_of(&self, field: &Field) -> Option<Type> {
        match field.content {
            FieldContent::Any | FieldContent::Mixed => Some(Type::Any),
            FieldContent::Value(datatype) => Some(Type::of_xsd(datatype)),
            FieldContent::Number => Some(Type::Number),
            FieldContent::Object(index) => {
                let fields = &self.0[index].fields;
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
        let mut open = std::collections::VecDeque::from([(String::new(), self.root())]);
        while let Some((prefix, shape)) = open.pop_front() {
            for (name, field) in &shape.fields {
                let kind = match field.content {
                    FieldContent::Any | FieldContent::Mixed => "any",
                    FieldContent::Value(datatype) => datatype,
                    FieldContent::Number => "number",
                    FieldContent::Object(index) => {
                        open.extend(seen.insert(index).then(|| (format!("{prefix}{name}."), &self.0[index])));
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
    pub(super) fn is_whole(&self) -> bool {
        matches!(self.content, FieldContent::Value(datatype) if crate::engine::scalar::is_xsd_integer(datatype))
    }
}

impl Shape {
    pub fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.fields.keys().map(String::as_str)
    }

    /// Adds a field. One that is declared twice, in different ways, can be anything.
    /// An element takes the name from an attribute, which becomes `@NAME`.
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
