//! Translates a filter into a SPARQL ASK query that matches the same events.
//!
//! Each comparison becomes an EXISTS over the values of its fields. With a schema that declares `Price` a number,
//! `Price < 5` gives `EXISTS { ?record v:Price ?Price_1 . FILTER(?Price_1 < 5) }`. A shared element becomes an OPTIONAL
//! at the top of the query, so that all comparisons see the same one.
//!
//! SQL's unknown needs no value of its own, because each condition can be written in two forms: one that holds when the
//! condition is true, and one that holds when it is false. NOT switches between the two.
//!
//! Text from users enters the query only as escaped terms. The translation is a pure function.

use super::check::{Catalogue, Declared, declarations};
use super::paths::{PathRoot, StepId};
use super::tree::{Condition, Filter, Predicate, Value};
use crate::engine::graph::record_terms;
use crate::engine::scalar::{Ambiguity, Function, Scalar, Type};
use crate::engine::sparql::FUNCTION_NAMESPACE;
use crate::model::{Aspect, Event};

/// The property path from a concept to its names, or to itself.
const LABEL: &str = "(rdfs:label|skos:prefLabel|skos:altLabel|skos:hiddenLabel)?";
/// The property path from a concept to those directly above it.
const UP: &str = "(rdf:type|rdfs:subClassOf|skos:broader|^skos:narrower)";
const PREFIXES: [(&str, &str); 4] = [
    ("rdf", "http://www.w3.org/1999/02/22-rdf-syntax-ns#"),
    ("rdfs", "http://www.w3.org/2000/01/rdf-schema#"),
    ("skos", "http://www.w3.org/2004/02/skos/core#"),
    ("infod", FUNCTION_NAMESPACE),
];
/// A variable that is never bound. Reading it is an error in SPARQL, which behaves like SQL's NULL.
const NULL: &str = "?null";

impl Filter {
    /// The filter as a SPARQL query. Conditions on the parties are left out, as they are decided for each route.
    pub fn to_sparql(&self, catalogue: &dyn Catalogue) -> String {
        let steps = &self.paths.steps;
        // A stored filter may not fit its vocabulary's current schema. Without types it means the same, in a longer
        // form.
        let mut declared = declarations(&self.paths, catalogue)
            .map_or_else(|_| vec![Declared::Nothing; steps.len()], |declared| declared.by_step);
        // A field with fuzzy terms may hold an uncertain value, which is an object although the schema says number.
        let vocabulary = self.paths.vocabulary.as_ref().and_then(|id| catalogue.vocabulary(id));
        for step in (0..steps.len())
            .filter(|step| vocabulary.is_some_and(|it| it.spec.terms.contains_key(&self.paths.display_path(*step))))
        {
            declared[step] = Declared::Nothing;
        }
        let mut writer = SparqlWriter { filter: self, declared, variables: vec![String::new(); steps.len()], count: 0 };
        let mut body = format!("  ?record a {} .\n", self.paths.class.term());
        for step in (0..steps.len()).filter(|step| steps[*step].is_shared && steps[*step].root == PathRoot::Event) {
            // A missing element is bound to `false`, which has no fields. Left unbound, it would match those of any
            // node.
            let found = writer.step_variable(step);
            let element = writer.step_variable(step);
            body += &format!(
                "  OPTIONAL {{ {} {found} }} BIND(COALESCE({found}, false) AS {element})\n",
                writer.subject_and_predicate(step)
            );
            writer.variables[step] = element;
        }
        for aspect in Aspect::ALL.into_iter().filter(|_| self.paths.uses_quality) {
            let name = aspect.name();
            let iri = aspect.iri();
            let events = Event::NAMESPACE;
            body += &format!(
                "  OPTIONAL {{ ?of_{name} <{iri}> ?{name} FILTER(STRSTARTS(STR(?of_{name}), '{events}')) }}\n"
            );
        }
        let conditions = if let Condition::And(parts) = &self.condition {
            &parts[..]
        } else {
            std::slice::from_ref(&self.condition)
        };
        for condition in
            conditions.iter().map(|condition| writer.condition(condition, true)).filter(|condition| condition != "true")
        {
            body += &format!("  FILTER({condition})\n");
        }
        let namespace = record_terms::namespace(self.paths.vocabulary.as_ref());
        let used = [("v", namespace.as_str())]
            .into_iter()
            .chain(PREFIXES)
            .filter(|(prefix, _)| body.contains(&format!("{prefix}:")));
        let prefixes: String = used.map(|(prefix, iri)| format!("PREFIX {prefix}: <{iri}>\n")).collect();
        let note = if self.paths.mentions_a_party() {
            "# What the filter asks of the parties, or of a join, is decided for each route.\n"
        } else {
            ""
        };
        let caveat = match self.paths.uses_attributes {
            true => "# Attributes are no part of an event's graph, so only a filter can read them.\n",
            false => "",
        };
        format!("{note}{caveat}{prefixes}ASK {{\n{body}}}")
    }
}

struct SparqlWriter<'a> {
    filter: &'a Filter,
    declared: Vec<Declared<'a>>,
    /// The variable of each shared element, indexed by step.
    variables: Vec<String>,
    /// How many variables have been made, which keeps their names distinct.
    count: usize,
}

/// The patterns inside one EXISTS.
struct Group {
    patterns: String,
    /// The variable of each leaf's value.
    values: Vec<(StepId, String)>,
}

impl SparqlWriter<'_> {
    fn variable(&mut self, name: &str) -> String {
        self.count += 1;
        format!("?{}_{}", name.chars().filter(char::is_ascii_alphanumeric).take(30).collect::<String>(), self.count)
    }

    fn step_variable(&mut self, step: StepId) -> String {
        self.variable(&self.filter.paths.steps[step].name)
    }

    /// The subject and predicate of the triple pattern that leads to a step.
    fn subject_and_predicate(&self, step: StepId) -> String {
        let step = &self.filter.paths.steps[step];
        let is_simple =
            !step.name.is_empty() && step.name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        let predicate = step
            .predicate
            .as_ref()
            .filter(|_| !is_simple)
            .map_or_else(|| format!("v:{}", step.name), |iri| iri.term().to_string());
        format!("{} {predicate}", step.parent.map_or("?record", |parent| &self.variables[parent]))
    }

    /// A SPARQL expression that is true exactly when the condition has the truth value `wanted`.
    fn condition(&mut self, condition: &Condition, wanted: bool) -> String {
        let steps = &self.filter.paths.steps;
        match condition {
            Condition::And(parts) | Condition::Or(parts) => {
                let is_and = matches!(condition, Condition::And(_)) == wanted;
                let parts: Vec<_> = parts.iter().map(|part| self.condition(part, wanted)).collect();
                joined(&parts, is_and)
            }
            Condition::Not(inner) => self.condition(inner, !wanted),
            Condition::IsTrue(inner) if wanted => self.condition(inner, true),
            _ if condition.reads(&|step| steps[step].root != PathRoot::Event) => "true".to_owned(),
            Condition::IsTrue(inner) => format!("IF({}, false, true)", self.condition(inner, true)),
            Condition::Test(leaves, predicate) => {
                let needs_all = match &**predicate {
                    Predicate::In(value, items) => {
                        value.is_strict() && items.iter().all(|item| matches!(item, Value::Constant(_)))
                    }
                    other => other.operands().all(Value::is_strict),
                };
                let is_two_valued = matches!(**predicate, Predicate::IsNotNull(_));
                let mut group = self.group(leaves, predicate, needs_all && (wanted || is_two_valued));
                let test = self.predicate(predicate, &mut group);
                match (wanted, is_two_valued) {
                    (true, _) => format!("EXISTS {{ {}FILTER({test}) }}", group.patterns),
                    (false, true) => format!("NOT EXISTS {{ {}FILTER({test}) }}", group.patterns),
                    (false, false) => format!("NOT EXISTS {{ {}FILTER(COALESCE({test}, true)) }}", group.patterns),
                }
            }
        }
    }

    /// The patterns that bind the values of a comparison's fields. They are OPTIONAL unless `are_required` is set.
    fn group(&mut self, leaves: &[StepId], predicate: &Predicate, are_required: bool) -> Group {
        let mut group = Group { patterns: String::new(), values: Vec::new() };
        for &leaf in leaves {
            let value = self.step_variable(leaf);
            let edge = self.subject_and_predicate(leaf);
            let element = &self.variables[leaf];
            let objects =
                if predicate.accepts_objects() { String::new() } else { format!(" FILTER(!isBlank({value}))") };
            let pattern = match self.filter.paths.steps[leaf].is_shared {
                true => format!("{edge} {element} . {element} rdf:value? {value}{objects}"),
                false if self.declared[leaf].is_plain() => format!("{edge} {value}"),
                false => format!("{edge}/rdf:value? {value}{objects}"),
            };
            group.patterns +=
                &if are_required { format!("{pattern} . ") } else { format!("OPTIONAL {{ {pattern} }} ") };
            group.values.push((leaf, value));
        }
        group
    }

    /// The value as a constant or a variable, so that it is short enough to write several times.
    fn short_form(&mut self, value: &Value, group: &mut Group) -> String {
        let text = self.value(value, group);
        if matches!(value, Value::Field(_) | Value::Constant(_)) {
            return text;
        }
        let variable = self.variable("value");
        group.patterns += &format!("BIND({text} AS {variable}) ");
        variable
    }

    /// The value's type, if SPARQL's own operators compare it in the same way as filters do.
    fn plain_kind(&self, value: &Value) -> Option<Type> {
        match value {
            Value::Field(step) => self.declared[*step].kind().filter(|_| self.declared[*step].is_plain()),
            Value::Constant(value) if matches!(value.interpreted().kind(), Type::Time | Type::TimeOfDay) => None,
            Value::Constant(value) if value.ambiguity().is_some_and(|it| it != Ambiguity::DecimalMark) => None,
            // An accent may be a separate character, and only our functions normalise that.
            Value::Constant(Scalar::Text(text)) if !text.is_ascii() => None,
            Value::Constant(value) => Some(value.kind()).filter(|kind| matches!(kind, Type::Number | Type::Text)),
            _ => None,
        }
    }

    /// Writes a comparison with SPARQL's operator where that means the same, and otherwise with an `infod:` function.
    /// `written` is the text of `a`.
    fn compare(&mut self, a: &Value, written: &str, comparison: Function, b: &Value, group: &mut Group) -> String {
        let other = self.value(b, group);
        let by_function = format!("infod:{}({written}, {other})", comparison.name());
        let kind = self.plain_kind(a).filter(|kind| Some(*kind) == self.plain_kind(b));
        let (Some(operator), Some(kind)) = (comparison.comparison(), kind) else { return by_function };
        let plain = format!("{written} {operator} {other}");

        // Such text may be a time, or another spelling of a number, and SPARQL's operator would not see that.
        let needs_reading = |value: &Value| value.constant().is_none_or(Scalar::has_other_spellings);
        let is_numeral =
            |text: &str| format!("isNumeric(COALESCE(infod:abs({text}), infod:abs(REPLACE({text}, ',', '')), ''))");
        match (kind, a, b) {
            (Type::Text, Value::Constant(_), Value::Constant(_)) => by_function,
            (Type::Text, ..) if needs_reading(a) && needs_reading(b) => match comparison.is_equality() {
                true => by_function,
                // The function would compare two strings of digits as numbers, but declared strings sort
                // alphabetically.
                false => format!("IF({} && {}, {plain}, {by_function})", is_numeral(written), is_numeral(&other)),
            },
            _ => plain,
        }
    }

    fn predicate(&mut self, predicate: &Predicate, group: &mut Group) -> String {
        match predicate {
            Predicate::Compare(a, comparison, b) => {
                let written = self.value(a, group);
                self.compare(a, &written, *comparison, b, group)
            }
            Predicate::Between(value, ends) => {
                let written = self.short_form(value, group);
                let low = self.compare(value, &written, Function::AtLeast, &ends[0], group);
                format!("{low} && {}", self.compare(value, &written, Function::AtMost, &ends[1], group))
            }
            Predicate::In(value, items) => {
                let written = self.short_form(value, group);
                joined(
                    &items
                        .iter()
                        .map(|item| self.compare(value, &written, Function::Equal, item, group))
                        .collect::<Vec<_>>(),
                    false,
                )
            }
            Predicate::Boolean(value @ Value::Call(function, _)) if function.result() == Type::Boolean => {
                self.value(value, group)
            }
            Predicate::Boolean(value) => format!("infod:eq({}, true)", self.value(value, group)),
            Predicate::IsNotNull(value) => {
                let written = self.short_form(value, group);
                format!("sameTerm({written}, {written})")
            }
            Predicate::IsA { lower, upper, is_direct } => {
                let lower = self.short_form(lower, group);
                let upper = self.short_form(upper, group);
                format!(
                    "IF(sameTerm({lower}, {lower}) && sameTerm({upper}, {upper}), {}, false)",
                    self.below(&lower, &upper, *is_direct)
                )
            }
        }
    }

    /// Writes a taxonomy function as property paths.
    fn below(&mut self, lower: &str, upper: &str, is_direct: bool) -> String {
        let [a, a_name, b, b_name, middle] =
            ["lower", "name", "upper", "name", "middle"].map(|name| self.variable(name));
        let names = |name: &str, value: &str| {
            format!("FILTER(sameTerm({name}, {value}) || LCASE(STR({name})) = LCASE(STR({value})))")
        };
        let from = format!("{a} {LABEL} {a_name} {}", names(&a_name, lower));
        let to = format!("{b} {LABEL} {b_name} {}", names(&b_name, upper));
        let above = |x: &str, y: &str| format!("FILTER NOT EXISTS {{ {y} {UP}* {x} }}");
        if !is_direct {
            return format!("EXISTS {{ {from} {a} {UP}* {b} . {to} }}");
        }
        let between = format!("{a} {UP} {middle} . {middle} {UP}+ {b} {} {}", above(&a, &middle), above(&middle, &b));
        format!("EXISTS {{ {from} {a} {UP}+ {b} . {to} {} FILTER NOT EXISTS {{ {between} }} }}", above(&a, &b))
    }

    fn value(&mut self, value: &Value, group: &Group) -> String {
        let mut list =
            |values: &[Value]| values.iter().map(|value| self.value(value, group)).collect::<Vec<_>>().join(", ");
        match value {
            Value::Null | Value::Slot(_) => NULL.to_owned(),
            Value::Constant(value @ (Scalar::Number(_) | Scalar::Boolean(_))) => value.to_string(),
            Value::Constant(value) => value.to_literal().to_string(),
            Value::Field(step) => {
                group.values.iter().find(|(leaf, _)| leaf == step).map_or(NULL, |(_, variable)| variable).to_owned()
            }
            Value::Quality(aspect) => format!("?{}", aspect.name()),
            Value::Attribute(name) => format!("infod:attribute({})", Scalar::text(&**name).to_literal()),
            Value::Now => "NOW()".to_owned(),
            Value::Call(function, arguments) => format!("infod:{}({})", function.name(), list(arguments)),
            Value::Coalesce(values) => format!("COALESCE({})", list(values)),
            Value::Case(branches) => {
                let opened: String = branches
                    .iter()
                    .map(|(when, then)| format!("IF({}, {}, ", self.condition(when, true), self.value(then, group)))
                    .collect();
                format!("{opened}{NULL}{}", ")".repeat(branches.len()))
            }
        }
    }
}

fn joined(parts: &[String], is_and: bool) -> String {
    match parts {
        [] => is_and.to_string(),
        [one] => one.clone(),
        _ => format!("({})", parts.join(if is_and { " && " } else { " || " })),
    }
}
