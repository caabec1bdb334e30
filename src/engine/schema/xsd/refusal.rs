//! Says why an XSD has refused a document.
//!
//! Of a child that is missing or out of place, the validator says only that the content is wrong. To learn what it
//! expected, it is run again on the document up to that place.

use roxmltree::{Document, Node};
use xsd_schema::SchemaSet;
use xsd_schema::validation::{
    CollectingValidationSink, NoopHandler, SchemaValidator, ValidationError, ValidationRoot, drive_quick_xml_with,
};

use crate::engine::formats::xml;
use crate::model::{Error, excerpt, listing};

/// A document that has been refused, with all that it takes to validate it again.
pub(super) struct Refused<'a> {
    pub text: &'a str,
    pub root: ValidationRoot,
    pub validator: &'a SchemaValidator<'a>,
    pub set: &'a SchemaSet,
}

/// Where validation stands after the start of a document.
struct State {
    is_valid: bool,
    /// The names and namespaces of the elements that may follow.
    expected: Vec<(String, String)>,
}

/// The element whose content an error is about.
fn element_of<'a>(error: &ValidationError, document: &'a Document<'a>) -> Option<Node<'a, 'a>> {
    error.instance_path()?.steps().try_fold(document.root(), |parent, step| {
        let is_named = |child: &Node<'_, '_>| {
            let (name, wanted) = (child.tag_name(), step.name());
            name.name() == wanted.local_name() && name.namespace().unwrap_or_default() == wanted.namespace_uri()
        };
        parent.children().filter(is_named).nth(step.position()?.checked_sub(1)?)
    })
}

impl Refused<'_> {
    pub fn describe(&self, error: &ValidationError) -> Error {
        let steps = error.instance_path().into_iter().flat_map(|path| path.steps().skip(1));
        let path = steps.map(|step| step.name().local_name()).collect::<Vec<_>>().join(".");
        let invalid =
            Error::invalid(excerpt(&self.wrong_children(error).unwrap_or_else(|| error.message.clone()), 400));
        if path.is_empty() { invalid } else { invalid.in_field(&excerpt(&path, 200)) }
    }

    fn wrong_children(&self, error: &ValidationError) -> Option<String> {
        let document =
            Some(self.text).filter(|_| error.constraint.starts_with("cvc-complex-type.2.4")).map(xml::parse)?.ok()?;
        let element = element_of(error, &document)?;
        let (name, range) = (element.tag_name().name(), element.range());
        if error.message.contains("is incomplete") {
            let whole = &self.text[..range.end];
            let open = match whole.strip_suffix("/>") {
                Some(start) => format!("{start}>"),
                None => whole.rsplit_once("</")?.0.to_owned(),
            };
            let expected = self.state_after(&open).expected;
            return (!expected.is_empty()).then(|| format!("`{name}` ends too early; {}", may_follow(&expected)));
        }
        let children: Vec<_> = element.children().filter(Node::is_element).collect();
        let passed = children.partition_point(|child| self.state_after(&self.text[..child.range().end]).is_valid);
        let child = children.get(passed)?;
        let name = child.tag_name().name();
        error.message.contains(&format!("'{name}' is not allowed at this position")).then(|| {
            let expected = self.state_after(&self.text[..child.range().start]).expected;
            match expected.iter().find(|(local, _)| local == name) {
                Some((_, namespace)) if namespace.is_empty() => format!("`{name}` must be in no namespace"),
                Some((_, namespace)) => format!("`{name}` must be in the namespace `{namespace}`"),
                None if expected.is_empty() => format!("`{name}` is not allowed here"),
                None => format!("`{name}` is not allowed here; {}", may_follow(&expected)),
            }
        })
    }

    fn state_after(&self, start: &str) -> State {
        let (mut errors, mut warnings) = (Vec::new(), Vec::new());
        let mut runtime =
            self.validator.start_run(CollectingValidationSink { errors: &mut errors, warnings: &mut warnings });
        runtime.set_validation_root(self.root);
        // It fails at the end of the text, where elements are still open.
        let _ = drive_quick_xml_with(start.as_bytes(), &mut runtime, self.set, &mut NoopHandler);
        let name = |id| self.set.name_table.resolve(id).to_string();
        let expected = runtime.get_expected_elements().into_iter();
        let expected = expected.map(|it| (name(it.local_name), it.namespace.map(name).unwrap_or_default())).collect();
        drop(runtime);
        State { is_valid: errors.is_empty(), expected }
    }
}

fn may_follow(expected: &[(String, String)]) -> String {
    let names: indexmap::IndexSet<_> = expected.iter().map(|(name, _)| name).collect();
    format!("the schema expects {}{}", if names.len() > 1 { "one of " } else { "" }, listing(names))
}
