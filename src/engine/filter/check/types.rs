//! The type checker. It infers the type of each value from the schema and from the signatures of functions, and refuses
//! what could never work, such as comparing a number with a place. A field without a schema has the type `Any`.

use super::Catalogue;
use super::names::{Declarations, Declared, declarations};
use super::slips::Slips;
use super::strings::is_string;
use crate::engine::filter::paths::FieldPaths;
use crate::engine::filter::tree::{Body, Condition, Filter, Predicate, Value, ValueExpression};
use crate::engine::scalar::{Ambiguity, Function, Place, Scalar, Type, Uncertain};
use crate::model::{Error, Result, excerpt};

struct Checker<'a> {
    paths: &'a FieldPaths,
    catalogue: &'a dyn Catalogue,
    /// What the schema declares, indexed by step.
    declared: Vec<Declared<'a>>,
    /// The types of the slots, in an expression of a row pattern.
    slots: &'a [Type],
    warnings: Vec<String>,
}

impl Filter {
    /// Checks names and types, and returns the warnings.
    pub fn check(&self, catalogue: &dyn Catalogue) -> Result<Vec<String>> {
        self.check_with(&[], catalogue)
    }

    pub(in crate::engine::filter) fn check_with(
        &self,
        slots: &[Type],
        catalogue: &dyn Catalogue,
    ) -> Result<Vec<String>> {
        let mut checker = Checker::new(&self.paths, slots, catalogue)?;
        checker.condition(&self.condition)?;
        Ok(checker.warnings)
    }
}

impl ValueExpression {
    /// Infers the type of the expression's values, which must not be objects. Appends to `warnings`.
    pub(in crate::engine::filter) fn infer_type(
        &self,
        slots: &[Type],
        catalogue: &dyn Catalogue,
        warnings: &mut Vec<String>,
    ) -> Result<Type> {
        let mut checker = Checker::new(&self.paths, slots, catalogue)?;
        let kind = match &self.body {
            Body::Condition(condition) => checker.condition(condition).map(|()| Type::Boolean),
            Body::Values(_, value) => checker.type_of(value),
        };
        warnings.append(&mut checker.warnings);
        kind
    }

    /// Checks names and types, and returns the warnings. If no type is `wanted`, the expression may also be a field
    /// that holds an object.
    pub fn check(&self, catalogue: &dyn Catalogue, wanted: Option<Type>) -> Result<Vec<String>> {
        let mut checker = Checker::new(&self.paths, &[], catalogue)?;
        match (&self.body, wanted) {
            (Body::Condition(condition), None) => checker.condition(condition)?,
            (Body::Condition(_), Some(wanted)) => {
                return Err(Error::invalid(format!("it is a condition, where {wanted} is expected")));
            }
            (Body::Values(_, Value::Field(_)), None) => {}
            (Body::Values(_, value), wanted) => checker.expect(value, wanted.unwrap_or(Type::Any), "it")?,
        }
        Ok(checker.warnings)
    }
}

impl<'a> Checker<'a> {
    fn new(paths: &'a FieldPaths, slots: &'a [Type], catalogue: &'a dyn Catalogue) -> Result<Self> {
        let Declarations { by_step: declared, mut warnings } = declarations(paths, catalogue)?;
        warnings.extend(Slips { paths, declared: &declared }.of_compounds());
        Ok(Self { paths, catalogue, declared, slots, warnings })
    }

    fn condition(&mut self, condition: &Condition) -> Result<()> {
        let slips = Slips { paths: self.paths, declared: &self.declared };
        let slip = match condition {
            Condition::And(parts) => slips.of_conjunction(parts),
            Condition::Test(_, predicate) => slips.of_predicate(predicate),
            _ => None,
        };
        self.warnings.extend(slip);
        match condition {
            Condition::And(parts) | Condition::Or(parts) => parts.iter().try_for_each(|part| self.condition(part)),
            Condition::Not(inner) | Condition::IsTrue(inner) => self.condition(inner),
            Condition::Test(_, predicate) => match &**predicate {
                Predicate::Boolean(value) => self.expect(value, Type::Boolean, "a condition"),
                Predicate::IsNotNull(Value::Field(_)) => Ok(()),
                Predicate::IsNotNull(value) => self.type_of(value).map(drop),
                Predicate::IsA { .. } => predicate.operands().try_for_each(|value| self.check_concept(value)),
                Predicate::Compare(first, ..) | Predicate::Between(first, _) | Predicate::In(first, _) => {
                    let kind = self.type_of(first)?;
                    let is_order = !matches!(
                        **predicate,
                        Predicate::In(..) | Predicate::Compare(_, Function::Equal | Function::NotEqual, _)
                    );
                    predicate.operands().skip(1).try_for_each(|other| {
                        self.check_comparable(first, kind, other)?;
                        self.check_unambiguous(first, other, is_order)?;
                        self.check_unambiguous(other, first, is_order)
                    })
                }
            },
        }
    }

    /// Checks an operand of a taxonomy function, and warns of a concept name that the knowledge lacks.
    fn check_concept(&mut self, value: &Value) -> Result<()> {
        let knowledge = self.catalogue.knowledge();
        match value {
            Value::Field(step) if matches!(self.declared[*step].kind(), None | Some(Type::Place)) => return Ok(()),
            Value::Constant(Scalar::Text(name)) if knowledge.taxonomy().named(name, knowledge.view()).is_empty() => {
                self.warnings.push(format!("no concept in the knowledge has the label or IRI '{}'", excerpt(name, 80)));
            }
            _ => {}
        }
        self.type_of(value).map(drop)
    }

    fn check_comparable(&mut self, a: &Value, kind: Type, b: &Value) -> Result<()> {
        let other = self.type_of(b)?;
        if matches!(a, Value::Null) || matches!(b, Value::Null) {
            self.warnings.push("a comparison with NULL is never true; use IS NULL".to_owned());
        }
        if kind == Type::Uncertain || other == Type::Uncertain {
            return Err(Error::invalid("a shape cannot be compared; use possibly, necessarily or probability"));
        }
        if kind == Type::Place || other == Type::Place {
            return Err(Error::invalid("places cannot be compared; use distance_km, within or intersects"));
        }
        if fits(a, kind, other) || fits(b, other, kind) {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "{} cannot be compared with {}",
            self.describe(a, kind),
            self.describe(b, other).trim_end_matches(',')
        )))
    }

    /// Checks a text constant that can be read in two ways, such as `'1,234'`. It cannot be ordered against the numbers
    /// or dates that it is meant for, so that is an error. In a test of equality it is a warning.
    fn check_unambiguous(&mut self, value: &Value, other: &Value, is_order: bool) -> Result<()> {
        let Some(ambiguity) = value.constant().and_then(Scalar::ambiguity) else { return Ok(()) };
        let is_string = match other {
            Value::Field(step) => is_string(self.paths, *step, self.catalogue),
            Value::Slot(slot) => self.slots.get(*slot) == Some(&Type::Text),
            _ => false,
        };
        let advice = match ambiguity {
            Ambiguity::DecimalMark => "write the number with a decimal point and no mark between thousands",
            Ambiguity::Date => "write it as year-month-day, with any zone as an offset",
            Ambiguity::DateOrCode => {
                "write a date as year-month-day, or give the filter a `vocabulary` that declares the field a string"
            }
        };
        let text = self.describe(value, Type::Text);
        if is_order && (!is_string || ambiguity == Ambiguity::Date) {
            return Err(Error::invalid(format!("{text} has two readings, and so is in no order; {advice}")));
        }
        if !is_string && ambiguity != Ambiguity::DateOrCode {
            self.warnings.push(format!(
                "{text} has two readings, and so does not equal a table's cell that is read as one of them; {advice}"
            ));
        }
        Ok(())
    }

    fn describe(&self, value: &Value, kind: Type) -> String {
        match value {
            Value::Field(step) => format!("`{}`, which is {kind},", self.paths.display_path(*step)),
            Value::Constant(Scalar::Text(text)) => format!("the text '{}'", excerpt(text, 60)),
            Value::Constant(value) => format!("{}, which is {kind},", excerpt(&value.to_string(), 60)),
            _ => kind.to_string(),
        }
    }

    /// Refuses a value that does not fit `wanted`. `user` names what needs the value, for the message.
    fn expect(&mut self, value: &Value, wanted: Type, user: &str) -> Result<()> {
        let kind = self.type_of(value)?;
        match (value, wanted) {
            _ if fits(value, kind, wanted) => Ok(()),
            (Value::Constant(Scalar::Text(text)), Type::Place) => text.parse::<Place>().map(drop),
            _ => Err(Error::invalid(format!(
                "{user} needs {wanted}, and not {}",
                self.describe(value, kind).trim_end_matches(',')
            ))),
        }
    }

    fn type_of(&mut self, value: &Value) -> Result<Type> {
        Ok(match value {
            Value::Null => Type::Any,
            Value::Constant(value) => value.kind(),
            Value::Now => Type::Time,
            Value::Quality(_) => Type::Number,
            Value::Attribute(_) => Type::Any,
            Value::Slot(slot) => self.slots.get(*slot).copied().unwrap_or(Type::Any),
            Value::Field(step) => self.declared[*step].kind().ok_or_else(|| {
                Error::invalid(format!("`{}` is an object; name one of its fields", self.paths.display_path(*step)))
            })?,
            Value::Call(function, operands) if function.is_arithmetic() => self.arithmetic_type(*function, operands)?,
            Value::Call(Function::Point, operands)
                if let [Value::Constant(Scalar::Number(lon)), Value::Constant(Scalar::Number(lat))] = &operands[..] =>
            {
                Place::point(lon.to_f64(), lat.to_f64()).map(|_| Type::Place)?
            }
            Value::Call(function @ (Function::Trapezoid | Function::Normal), operands)
                if operands.iter().all(|it| matches!(it, Value::Constant(_))) =>
            {
                let numbers = operands.iter().filter_map(|it| it.constant()?.magnitude());
                Uncertain::new(function.name(), &numbers.collect::<Vec<_>>())
                    .map(|_| Type::Uncertain)
                    .map_err(|error| error.within(function.name()))?
            }
            Value::Call(function, arguments) => {
                arguments
                    .iter()
                    .zip(function.parameters())
                    .try_for_each(|(argument, wanted)| self.expect(argument, *wanted, function.name()))?;
                function.result()
            }
            Value::Coalesce(values) => self.common_type(values.iter())?,
            Value::Case(branches) => {
                branches.iter().try_for_each(|(when, _)| self.condition(when))?;
                self.common_type(branches.iter().map(|(_, then)| then))?
            }
        })
    }

    /// The type of the alternatives of a CASE or COALESCE. It is `Any` unless they all agree.
    fn common_type<'v>(&mut self, values: impl Iterator<Item = &'v Value>) -> Result<Type> {
        let kinds = values
            .filter(|value| !matches!(value, Value::Null))
            .map(|value| self.type_of(value))
            .collect::<Result<Vec<_>>>()?;
        Ok(kinds.into_iter().reduce(|a, b| if a == b { a } else { Type::Any }).unwrap_or(Type::Any))
    }

    /// The result type of an arithmetic operator, which depends on the types of its operands.
    fn arithmetic_type(&mut self, function: Function, operands: &[Value]) -> Result<Type> {
        use Type::{Any, Duration, Number, Text, Time, TimeOfDay};
        let mut kinds = Vec::new();
        for operand in operands {
            kinds.push(match operand {
                Value::Constant(value) => value.interpreted().kind(),
                _ => self.type_of(operand)?,
            });
        }
        Ok(match (function, &kinds[..]) {
            (_, [Number] | [Number, Number]) => Number,
            (Function::Add | Function::Subtract, [Time | Text, Duration])
            | (Function::Add, [Duration, Time | Text]) => Time,
            (Function::Subtract, [Time | Text, Time] | [Time, Text])
            | (Function::Add | Function::Subtract, [Duration, Duration]) => Duration,
            (Function::Add | Function::Subtract, [TimeOfDay, Duration]) | (Function::Add, [Duration, TimeOfDay]) => {
                TimeOfDay
            }
            (Function::Subtract, [TimeOfDay | Text, TimeOfDay] | [TimeOfDay, Text]) => Duration,
            (Function::Negate, [Duration])
            | (Function::Multiply, [Number, Duration])
            | (Function::Multiply | Function::Divide, [Duration, Number]) => Duration,
            (Function::Divide, [Duration, Duration]) => Number,
            (
                _,
                [Any] | [Any, Any | Number | Time | TimeOfDay | Duration] | [Number | Time | TimeOfDay | Duration, Any],
            ) => Any,
            _ => {
                let operands: Vec<_> =
                    operands.iter().zip(&kinds).map(|(operand, kind)| self.describe(operand, *kind)).collect();
                return Err(Error::invalid(format!(
                    "cannot {} {}",
                    function.name(),
                    operands.join(" and ").trim_end_matches(',')
                )));
            }
        })
    }
}

/// Whether a value of type `kind` can be used where `wanted` is expected. Schemas often declare times and places as
/// plain text, so text may stand for those.
fn fits(value: &Value, kind: Type, wanted: Type) -> bool {
    match (kind, wanted, value) {
        (Type::Text, Type::Time | Type::TimeOfDay | Type::Duration | Type::Place, _) => {
            value.constant().is_none_or(|text| text.to(wanted).is_some())
        }
        // SQL has no literal for infinity, so it is written as text in quotes.
        (Type::Text, Type::Number, Value::Constant(text)) => {
            matches!(text.to(wanted).as_deref(), Some(Scalar::Number(number)) if !number.is_finite())
        }
        (Type::Any, ..) | (_, Type::Any, _) | (Type::Number, Type::Uncertain, _) | (Type::TimeOfDay, Type::Text, _) => {
            true
        }
        _ => kind == wanted,
    }
}
