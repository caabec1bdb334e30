//! What a subscription delivers in place of its record: by `select`, by `body` or by `deliver_as`.
//!
//! An [`Output`] is immutable; apply it inside [`budget::run`](crate::engine::budget::run).

use std::borrow::Cow;

use serde_json::Value as Json;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::aggregate::Aggregate;
use super::check::Catalogue;
use super::evaluate::{Availability, Element, EvalContext};
use super::graph_reader::GraphReader;
use super::lower::{Lowering, ParseContext};
use super::parse::parse_item;
use super::paths::{FieldPaths, PathRoot};
use super::select::{Selection, SelectionItem, merge};
use super::slots::SlotResolver;
use super::syntax::check_length;
use super::syntax::tokens::{Tokens, is_word, path_length, prepare_expression, tokenize};
use super::tree::{Filter, ValueExpression};
use crate::engine::scalar::{Scalar, Type};
use crate::engine::schema::Outline;
use crate::model::{Error, Id, RecordChange, Result, excerpt};

/// An output as its owner has written it.
#[derive(Clone, Copy)]
pub enum OutputText<'a> {
    Select(&'a [String]),
    Body(&'a Json),
}

/// A compiled `select`, `body` or `deliver_as`.
pub struct Output {
    form: Form,
    /// Whether it reads `change()`.
    pub uses_change: bool,
}

enum Form {
    Fields(Selection),
    /// Each string of the tree is the name of an item of the selection.
    Body(Json, Selection),
    /// The paths find the record: first as one of the vocabulary, and otherwise as any.
    Translation(Id, Box<[FieldPaths; 2]>),
}

/// Replaces each string of a JSON tree with what `replace` makes of it.
fn map_strings(tree: &Json, replace: &mut impl FnMut(&str) -> Result<Json>) -> Result<Json> {
    match tree {
        Json::String(text) => replace(text),
        Json::Array(items) => items.iter().map(|item| map_strings(item, replace)).collect(),
        Json::Object(fields) => fields.iter().map(|(name, value)| Ok((name, map_strings(value, replace)?))).collect(),
        constant => Ok(constant.clone()),
    }
}

fn within(text: &str) -> impl Fn(Error) -> Error {
    move |error| error.within(format_args!("`{}`", excerpt(text, 60)))
}

impl From<Selection> for Output {
    fn from(selection: Selection) -> Self {
        Self { form: Form::Fields(selection), uses_change: false }
    }
}

impl Output {
    pub fn parse(text: OutputText<'_>, context: ParseContext<'_>) -> Result<Self> {
        Self::parse_with(text, &mut SlotResolver::new(context, false), &mut Vec::new())
    }

    /// Adds the items that have names to `aliases`.
    fn parse_with(
        text: OutputText<'_>,
        slots: &mut SlotResolver<'_>,
        aliases: &mut Vec<(String, Tokens)>,
    ) -> Result<Self> {
        let context = slots.context;
        let mut items = Vec::new();
        let form = match text {
            OutputText::Select(texts) => {
                check_length(&texts.concat(), context.limits)?;
                for text in texts {
                    items.push(parse_named_item(text, slots, aliases).map_err(within(text))?);
                }
                Form::Fields(Selection::new(items, context)?)
            }
            OutputText::Body(tree) => {
                check_length(&tree.to_string(), context.limits)?;
                let tree = map_strings(tree, &mut |text| {
                    let parsed = tokenize(text).and_then(|tokens| slots.rewrite(&tokens, &[]));
                    let expression = parsed.and_then(|tokens| ValueExpression::from_tokens(tokens, context));
                    let name = items.len().to_string();
                    items.push(SelectionItem::new(expression.map_err(within(text))?, Some(name.clone()))?);
                    Ok(name.into())
                })?;
                Form::Body(tree, Selection::new(items, context)?)
            }
        };
        Ok(Self { form, uses_change: slots.uses_change })
    }

    /// The output that is the whole record in a vocabulary's terms.
    pub fn translation(vocabulary: &Id, context: ParseContext<'_>) -> Self {
        let paths = [Some(vocabulary), None]
            .map(|vocabulary| Lowering::new(ParseContext { vocabulary, ..context }).into_paths());
        Self { form: Form::Translation(vocabulary.clone(), paths.into()), uses_change: false }
    }

    fn selection(&self) -> Option<&Selection> {
        if let Form::Fields(selection) | Form::Body(_, selection) = &self.form { Some(selection) } else { None }
    }

    pub fn paths(&self) -> impl Iterator<Item = &FieldPaths> {
        self.selection().into_iter().flat_map(Selection::paths)
    }

    pub fn check(&self, catalogue: &dyn Catalogue) -> Result<Vec<String>> {
        self.selection().map_or(Ok(Vec::new()), |selection| selection.check(catalogue))
    }

    /// Builds the data to deliver for a record that is a `change`, if it is any. See [`Selection::apply`] for the rest.
    pub fn apply(
        &self,
        context: &EvalContext<'_>,
        change: Option<RecordChange>,
        published: Option<&Json>,
        outline: Option<&Outline>,
    ) -> Json {
        let slots = [change.map(|change| Cow::Owned(Scalar::text(change.name())))];
        self.build(&EvalContext { slots: &slots, ..*context }, published, outline)
    }

    fn build(&self, context: &EvalContext<'_>, published: Option<&Json>, outline: Option<&Outline>) -> Json {
        match &self.form {
            Form::Fields(selection) => selection.apply(context, published, outline).into(),
            Form::Body(tree, selection) => {
                let mut values = selection.apply(context, published, outline);
                map_strings(tree, &mut |name| Ok(values.get_mut(name).map(Json::take).unwrap_or_default()))
                    .unwrap_or_default()
            }
            Form::Translation(vocabulary, paths) => {
                let mut record = published.cloned().unwrap_or_default();
                let found = paths.iter().find_map(|paths| context.on_graph().records(paths).first().copied());
                if let Some(Availability::Known(Element::Term(node))) = found {
                    let reader = GraphReader { view: context.view(), vocabulary: Some(vocabulary), outline };
                    merge(&mut record, reader.read_object(node, outline.map(Outline::root), 0));
                }
                record
            }
        }
    }
}

/// Parses one item of a `select`. A field that becomes a slot keeps its last name.
fn parse_named_item(
    text: &str,
    slots: &mut SlotResolver<'_>,
    aliases: &mut Vec<(String, Tokens)>,
) -> Result<SelectionItem> {
    let written = tokenize(text)?;
    let mut tokens = slots.rewrite(&written, &[])?;
    let is_a_field = path_length(&prepare_expression(written.clone(), slots.context.limits)?) == Some(written.len());
    if let Some(name) = written.last().filter(|_| is_a_field && tokens != written) {
        tokens.extend([TokenWithSpan::new(Token::make_keyword("AS"), name.span), name.clone()]);
    }
    if let [expression @ .., word, TokenWithSpan { token: Token::Word(name), .. }] = &tokens[..]
        && is_word(word, "as")
    {
        aliases.push((name.value.clone(), expression.to_vec()));
    }
    parse_item(tokens, slots.context)
}

/// What a window computes: its aggregates, and the `having` and the output that read them.
pub struct WindowOutput {
    pub aggregates: Vec<Aggregate>,
    bare_fields: Vec<usize>,
    having: Option<Filter>,
    output: Output,
}

impl WindowOutput {
    /// `by` are the expressions that are the same for all of a window's records.
    pub fn parse(text: OutputText<'_>, having: Option<&str>, by: &[String], context: ParseContext<'_>) -> Result<Self> {
        let field = if matches!(text, OutputText::Body(_)) { "body" } else { "select" };
        let mut slots = SlotResolver::new(context, true);
        slots.add_groups(by)?;
        let mut aliases = Vec::new();
        let output = Output::parse_with(text, &mut slots, &mut aliases).map_err(|error| error.in_field(field))?;
        let parse_having = |text: &str| {
            check_length(text, context.limits)?;
            Filter::from_tokens(slots.rewrite(&tokenize(text)?, &aliases)?, context)
        };
        let having = having.map(parse_having).transpose().map_err(|error| error.in_field("having"))?;
        let reads_more = |paths: &FieldPaths| paths.uses_taxonomy || paths.uses_quality || paths.uses_attributes;
        if output.paths().chain(having.iter().map(|it| &*it.paths)).any(reads_more) {
            let problem =
                "a function that reads the event or the taxonomy must stand inside an aggregate, such as LAST";
            return Err(Error::invalid(problem).in_field("window"));
        }
        Ok(Self {
            aggregates: slots.aggregates.into_values().collect(),
            bare_fields: slots.bare_fields,
            having,
            output,
        })
    }

    /// What its aggregates read of each record.
    pub fn paths(&self) -> impl Iterator<Item = &FieldPaths> {
        self.aggregates.iter().filter_map(|aggregate| Some(&aggregate.argument.as_ref()?.paths))
    }

    /// The paths of the record's fields that it reads outside any aggregate.
    pub fn bare_fields(&self) -> impl Iterator<Item = String> {
        let arguments = self.bare_fields.iter().filter_map(|index| self.aggregates[*index].argument.as_ref());
        arguments.filter(|it| it.paths.mentions(PathRoot::Event)).flat_map(|it| it.paths.event_fields())
    }

    /// Checks names and types, and returns the warnings.
    pub fn check(&self, catalogue: &dyn Catalogue) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        let mut slots = vec![Type::Time; 2];
        for aggregate in &self.aggregates {
            slots.push(aggregate.infer_type(catalogue, &mut warnings).map_err(|error| error.in_field("window"))?);
        }
        if let Some(having) = &self.having {
            warnings.extend(having.check_with(&slots, catalogue).map_err(|error| error.in_field("having"))?);
        }
        warnings.extend(self.output.check(catalogue).map_err(|error| error.in_field("select"))?);
        Ok(warnings)
    }

    /// The data of a window, or `None` if it fails `having`. `values` are its start, its end and its aggregates' results.
    pub fn apply(&self, context: &EvalContext<'_>, values: &[Option<Scalar>]) -> Option<Json> {
        let slots: Vec<_> = values.iter().map(|value| value.as_ref().map(Cow::Borrowed)).collect();
        let context = EvalContext { slots: &slots, ..*context };
        self.having
            .as_ref()
            .is_none_or(|having| having.allows(&context))
            .then(|| self.output.build(&context, None, None))
    }
}
