//! What a schema says of its records' fields, in terms that both schema languages share.

use indexmap::IndexMap;

use crate::formats::records::TEXT;
use crate::scalar::Type;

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
}

/// Whether an object may have fields that its schema does not name.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Openness {
    #[default]
    Closed,
    /// The schema is silent, which in JSON Schema allows them.
    Tacit,
    Stated,
}

#[derive(Debug, Clone, Default)]
pub struct Field {
    pub content: Content,
    pub repeats: bool,
    /// Null is a value that the schema allows, and not just a way to leave the field out.
    pub is_nullable: bool,
    pub is_required: bool,
    pub is_attribute: bool,
    pub namespace: String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Content {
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
        if let Content::Object(index) = field.content { self.0.get(index) } else { None }
    }

    /// The fields on a path, as far as it names them.
    pub fn along<'a>(&'a self, path: &'a str) -> impl Iterator<Item = &'a Field> {
        path.split('.').scan(Some(self.root()), |shape, name| {
            let field = (*shape)?.fields.get(name)?;
            *shape = self.shape_of(field);
            Some(field)
        })
    }

    pub fn repeats(&self, path: &str) -> bool {
        self.along(path).any(|field| field.repeats)
    }

    /// The type of a field's values. An object has that of its text, or is a place, or has none.
    pub fn type_of(&self, field: &Field) -> Option<Type> {
        match field.content {
            Content::Any | Content::Mixed => Some(Type::Any),
            Content::Value(datatype) => Some(Type::of_xsd(datatype)),
            Content::Number => Some(Type::Number),
            Content::Object(index) => {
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
        let (mut paths, mut seen) = (IndexMap::new(), std::collections::BTreeSet::from([0]));
        let mut open = std::collections::VecDeque::from([(String::new(), self.root())]);
        while let Some((prefix, shape)) = open.pop_front() {
            for (name, field) in &shape.fields {
                let kind = match field.content {
                    Content::Any | Content::Mixed => "any",
                    Content::Value(datatype) => datatype,
                    Content::Number => "number",
                    Content::Object(index) => {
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
        matches!(self.content, Content::Value(datatype) if crate::scalar::is_xsd_integer(datatype))
    }
}

impl Shape {
    pub fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.fields.keys().map(String::as_str)
    }

    /// Adds a field. One that is declared twice, in different ways, can be anything; an element comes before an attribute.
    pub(super) fn declare(&mut self, name: &str, field: Field) {
        let known = self.fields.entry(name.to_owned()).or_insert(field.clone());
        if known.is_attribute && !field.is_attribute {
            *known = field.clone();
        }
        known.repeats |= field.repeats;
        if known.content != field.content {
            known.content = Content::Any;
        }
    }
}
