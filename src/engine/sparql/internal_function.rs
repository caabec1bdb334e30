//! The names of the functions that the gateway puts into a query when it rewrites it. `functions.rs` implements them.

use oxigraph::model::NamedNode;
use spargebra::algebra::{Expression, Function};

/// The namespace of the gateway's own functions, both public and internal.
pub const FUNCTION_NAMESPACE: &str = "urn:infod:function:";

/// A function that replaces a built-in which must be metered or corrected, or that supplies what SWRL has and SPARQL
/// lacks.
#[derive(Debug, Clone, Copy)]
pub enum InternalFunction {
    Add,
    Subtract,
    Multiply,
    Divide,
    Less,
    AtMost,
    Equal,
    /// The value of a [masked](super::spelling) term.
    Value,
    /// `DATATYPE` of a masked term.
    Datatype,
    /// `STRDT`, with a masked result.
    StrDt,
    Now,
    Regex,
    Replace,
    /// Text that sorts as its argument does under ORDER BY.
    SortKey,
    /// Returns its first argument, and charges the budget for the text of all of them.
    Charged,
    IntegerDivide,
    Mod,
    Pow,
    RoundHalfToEven,
    Sin,
    Cos,
    Tan,
    Translate,
}

impl InternalFunction {
    pub(super) const ALL: [Self; 23] = [
        Self::Add,
        Self::Subtract,
        Self::Multiply,
        Self::Divide,
        Self::Less,
        Self::AtMost,
        Self::Equal,
        Self::Value,
        Self::Datatype,
        Self::StrDt,
        Self::Now,
        Self::Regex,
        Self::Replace,
        Self::SortKey,
        Self::Charged,
        Self::IntegerDivide,
        Self::Mod,
        Self::Pow,
        Self::RoundHalfToEven,
        Self::Sin,
        Self::Cos,
        Self::Tan,
        Self::Translate,
    ];

    pub(super) fn iri(self) -> NamedNode {
        NamedNode::new_unchecked(format!("{FUNCTION_NAMESPACE}{self:?}"))
    }

    /// The function, for use in the algebra.
    pub fn function(self) -> Function {
        Function::Custom(self.iri())
    }

    /// A call of the function, for use in the algebra.
    pub fn call(self, arguments: Vec<Expression>) -> Expression {
        Expression::FunctionCall(self.function(), arguments)
    }
}
