//! A document navigator that charges the evaluation budget for each move, and for each text that it reads.

use xsd_schema::xpath::TypedValue;
use xsd_schema::{DomNavigator, DomNodeType, NamespaceAxisScope, RoXmlNavigator, SimpleTypeKey, XmlNodeOrder};

use crate::engine::budget;

/// Wraps the evaluator's own navigator, and passes every call on to it.
#[derive(Clone)]
pub struct Metered<'a>(pub RoXmlNavigator<'a>);

macro_rules! moves {
    ($($name:ident($($argument:ident: $kind:ty)?),)*) => {$(
        fn $name(&mut self $(, $argument: $kind)?) -> bool {
            budget::charge(1);
            self.0.$name($($argument)?)
        }
    )*};
}

macro_rules! reads {
    ($($name:ident -> $kind:ty,)*) => {$(
        fn $name(&self) -> $kind {
            self.0.$name()
        }
    )*};
}

impl DomNavigator for Metered<'_> {
    moves! {
        move_to_parent(),
        move_to_first_child(),
        move_to_next_sibling(),
        move_to_prev_sibling(),
        move_to_first_attribute(),
        move_to_next_attribute(),
        move_to_first_namespace(scope: NamespaceAxisScope),
        move_to_next_namespace(scope: NamespaceAxisScope),
    }

    reads! {
        node_type -> DomNodeType,
        local_name -> &str,
        name -> &str,
        namespace_uri -> &str,
        prefix -> &str,
        base_uri -> &str,
        schema_type -> Option<SimpleTypeKey>,
        typed_value -> TypedValue,
    }

    fn is_same_position(&self, other: &Self) -> bool {
        budget::charge(1);
        self.0.is_same_position(&other.0)
    }

    fn compare_position(&self, other: &Self) -> XmlNodeOrder {
        budget::charge(1);
        self.0.compare_position(&other.0)
    }

    fn move_to(&mut self, other: &Self) -> bool {
        self.0.move_to(&other.0)
    }

    fn move_to_root(&mut self) {
        self.0.move_to_root();
    }

    fn move_to_following(&mut self, kind: DomNodeType, end: Option<&Self>) -> bool {
        budget::charge(1);
        self.0.move_to_following(kind, end.map(|end| &end.0))
    }

    fn value(&self) -> String {
        let value = self.0.value();
        budget::charge_bytes(value.len());
        value
    }
}
