//! The tree that `serde-saphyr` builds of a document, with the position and tag of each node.

use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_saphyr::{Spanned, Tagged};

/// A node with its position and its tag. The box keeps the deserializer's stack frames small.
pub type Node = Spanned<Box<Tagged<NodeContent>>>;

/// What a node holds, after aliases are expanded. A merge key (`<<`) is still an ordinary key here.
pub enum NodeContent {
    Text(String),
    /// An unquoted scalar that YAML takes for a number or a boolean. Its value is read again from the source
    /// text, because the crate gives a number only as an integer or an `f64`.
    Literal,
    Null,
    Sequence(Vec<Node>),
    Mapping(Vec<(Spanned<String>, Node)>),
}

impl<'de> Deserialize<'de> for NodeContent {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

macro_rules! visit_literals {
    ($($method:ident($type:ty)),*) => {
        $(fn $method<E: Error>(self, _: $type) -> Result<NodeContent, E> {
            Ok(NodeContent::Literal)
        })*
    };
}

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = NodeContent;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a YAML node")
    }

    visit_literals!(
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_i128(i128),
        visit_u128(u128),
        visit_f64(f64)
    );

    fn visit_unit<E: Error>(self) -> Result<NodeContent, E> {
        Ok(NodeContent::Null)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<NodeContent, E> {
        Ok(NodeContent::Text(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<NodeContent, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = sequence.next_element()? {
            items.push(item);
        }
        Ok(NodeContent::Sequence(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut mapping: A) -> Result<NodeContent, A::Error> {
        let mut entries = Vec::new();
        while let Some(key) = mapping.next_key()? {
            entries.push((key, mapping.next_value()?));
        }
        Ok(NodeContent::Mapping(entries))
    }
}
