//! Reading and writing STANAG 4774 labels.
//!
//! Anything that looks like a label and cannot be read is an error, because ignoring it would leave its data
//! unprotected.

use std::fmt::Write;

use quick_xml::escape::escape;
use roxmltree::Node;

use super::{children, is_named, text_of};
use crate::engine::access::Policy;
use crate::engine::formats::xml;
use crate::model::{Category, CategoryKind, Choices, Error, Marking, Result, Timestamp, excerpt, is_subset};

const NAMESPACE: &str = "urn:nato:stanag:4774:confidentialitymetadatalabel:1:0";
/// The start of the namespace of every version, so that a label of another version does not pass for plain data.
const NAMESPACE_FAMILY: &str = "urn:nato:stanag:4774";
/// The start of the namespaces of STANAG 4778, which binds labels to data.
const BINDING_FAMILY: &str = "urn:nato:stanag:4778";
const PRIVACY_MARK: &str = "PrivacyMark";
const KINDS: [(&str, CategoryKind); 3] = [
    ("PERMISSIVE", CategoryKind::Permissive),
    ("RESTRICTIVE", CategoryKind::Restrictive),
    ("INFORMATIVE", CategoryKind::Informative),
];

/// Reads a document that is only a label, in JSON or in XML. If the XML has several labels, all of them apply.
pub fn read_label(text: &str, nesting: usize) -> Result<Vec<Marking>> {
    if !text.trim_start().starts_with('<') {
        crate::engine::json::check(text, nesting)?;
        let stated = serde_json::from_str(text)
            .map_err(|error| Error::invalid(excerpt(&crate::engine::json::message_without_position(&error), 300)))?;
        return if text.trim_start().starts_with('{') {
            Ok(vec![stated])
        } else {
            Err(Error::invalid("a label is a JSON object, or XML"))
        };
    }
    let labels = labels_in(xml::parse(&xml::checked(text.trim_start(), nesting)?)?.root())?;
    if labels.is_empty() {
        return Err(Error::invalid(format!("the XML has no label in the namespace {NAMESPACE}")));
    }
    Ok(labels)
}

/// Finds the labels anywhere below a node. An alternative or a successor label applies beside the originator's if it is
/// under the same policy. Under another policy it is skipped, because it only restates the originator's label in terms
/// that this gateway does not know.
pub fn labels_in(node: Node<'_, '_>) -> Result<Vec<Marking>> {
    let is_stanag =
        |node: &Node<'_, '_>| node.tag_name().namespace().is_some_and(|name| name.starts_with(NAMESPACE_FAMILY));
    let is_alternative = |node: Node<'_, '_>| {
        is_stanag(&node)
            && ["SuccessionHandling", "alternativeConfidentialityLabel"].iter().any(|name| is_named(&node, name))
    };
    let found = node.descendants().filter(|node| is_stanag(node) && is_named(node, "ConfidentialityInformation"));
    let (alternatives, originators): (Vec<_>, Vec<_>) = found.partition(|node| node.ancestors().any(is_alternative));
    let policy_of =
        |node: &Node<'_, '_>| children(*node, "PolicyIdentifier").next().map(|it| text_of(it).to_lowercase());
    let policies: hashbrown::HashSet<_> = originators.iter().map(policy_of).collect();
    let alternatives = alternatives.into_iter().filter(|node| policies.contains(&policy_of(node)));
    let labels = originators.into_iter().chain(alternatives).map(parse_information).collect::<Result<Vec<_>>>();
    let is_misplaced = |node: &Node<'_, '_>| {
        is_stanag(node)
            && ["Category", "Classification"].iter().any(|name| is_named(node, name))
            && !node
                .parent()
                .is_some_and(|parent| is_stanag(&parent) && is_named(&parent, "ConfidentialityInformation"))
    };
    let is_unreadable_label = |node: &Node<'_, '_>, labels: &[Marking]| match node.tag_name().namespace() {
        Some(namespace) if namespace.starts_with(BINDING_FAMILY) => {
            is_named(node, "MetadataReference")
                && (labels.is_empty() || !node.attribute("URI").is_some_and(|uri| uri.starts_with('#')))
        }
        _ => {
            !is_stanag(node)
                && is_named(node, "originatorConfidentialityLabel")
                && !node.children().any(|child| is_stanag(&child))
        }
    };
    match labels {
        Ok(labels) if node.descendants().any(|node| is_unreadable_label(&node, &labels)) => {
            Err(Error::invalid(format!("it must stand in the message itself, in the namespace {NAMESPACE}")))
        }
        Ok(_) if node.descendants().any(|node| is_misplaced(&node)) => {
            Err(Error::invalid("a Category or a Classification stands outside ConfidentialityInformation"))
        }
        Ok(labels) if labels.is_empty() && node.descendants().any(|node| node.is_element() && is_stanag(&node)) => {
            Err(Error::invalid("it has no ConfidentialityInformation of the originator's"))
        }
        labels => labels,
    }
    .map_err(|error| error.within("the STANAG 4774 label"))
}

fn parse_information(node: Node<'_, '_>) -> Result<Marking> {
    let mut label = Marking::default();
    for part in node.children().filter(Node::is_element) {
        let once = |slot: &mut Option<String>| match slot.replace(text_of(part)) {
            Some(_) => Err(Error::invalid(format!("it has {} twice", part.tag_name().name()))),
            None => Ok(()),
        };
        match part.tag_name().name() {
            "PolicyIdentifier" => {
                once(&mut label.policy)?;
                label.policy_oid = policy_oid(part);
            }
            "Classification" => once(&mut label.classification)?,
            "Category" => label.categories.push(parse_category(part)?),
            PRIVACY_MARK => label.privacy_marks.extend(Some(text_of(part)).filter(|mark| !mark.is_empty())),
            other => return Err(Error::invalid(format!("its `{}` is not understood", excerpt(other, 60)))),
        }
    }
    match (&label.policy, &label.classification) {
        (Some(_), Some(_)) => Ok(label),
        _ => Err(Error::invalid("it needs a PolicyIdentifier and a Classification")),
    }
}

/// The object identifier of the policy. The schema has it in `URI`, and older examples in `URL`.
fn policy_oid(identifier: Node<'_, '_>) -> Option<String> {
    let uri = identifier.attribute("URI").or(identifier.attribute("URL"))?;
    uri.trim().to_ascii_lowercase().strip_prefix("urn:oid:").map(str::to_owned)
}

fn parse_category(node: Node<'_, '_>) -> Result<Category> {
    let tag = node.attribute("TagName").ok_or_else(|| Error::invalid("a Category lacks its TagName"))?;
    let invalid = |problem: &str| Error::invalid(format!("the category `{}` {problem}", excerpt(tag, 60)));
    let kind = node.attribute("Type").map(|stated| {
        let known = KINDS.iter().find(|(name, _)| name.eq_ignore_ascii_case(stated.trim()));
        known
            .map(|(_, kind)| *kind)
            .ok_or_else(|| invalid("has a Type other than PERMISSIVE, RESTRICTIVE or INFORMATIVE"))
    });
    let values = node.children().filter(Node::is_element).map(|value| match value.tag_name().name() {
        "GenericValue" => Ok(text_of(value)),
        _ => Err(invalid("has a value that is not a GenericValue")),
    });
    Ok(Category { tag: tag.trim().to_owned(), kind: kind.transpose()?, values: values.collect::<Result<_>>()? })
}

/// The categories to write for a label: its own, and one for each of its releasability, compartment and role conditions
/// that those do not already express.
fn categories(label: &Marking, policy: &Policy) -> Vec<Category> {
    let mut all = label.categories.clone();
    let tag_for = |kind, values: &[String], default_tag: &str| {
        let tags = policy.scheme.iter().flat_map(|scheme| scheme.tags_of(kind));
        let known_values = |tag: &&crate::engine::access::Tag| {
            values.iter().filter(|word| tag.values.iter().any(|value| value.name == **word)).count()
        };
        tags.min_by_key(|tag| std::cmp::Reverse(known_values(tag))).map_or(default_tag, |tag| &tag.name).to_owned()
    };
    let of_kind = |kind| label.categories.iter().filter(move |category| category.kind == Some(kind));
    let stated = Choices(of_kind(CategoryKind::Permissive).map(|category| category.values.clone()).collect());
    let kind = Some(CategoryKind::Permissive);
    for values in label.releasable_to.0.iter().filter(|values| !stated.implies(values)) {
        all.push(Category {
            tag: tag_for(CategoryKind::Permissive, values, "Releasable To"),
            kind,
            values: values.clone(),
        });
    }
    for values in label.compartments.chunks(1) {
        if of_kind(CategoryKind::Restrictive).any(|category| is_subset(values, &category.values)) {
            continue;
        }
        let tag = tag_for(CategoryKind::Restrictive, values, "Compartments");
        let kind = Some(CategoryKind::Restrictive);
        match all.iter_mut().find(|category| (&category.tag, category.kind) == (&tag, kind)) {
            Some(category) => category.values.extend_from_slice(values),
            None => all.push(Category { tag, kind, values: values.to_vec() }),
        }
    }
    all.extend(label.roles.0.iter().map(|values| Category {
        tag: Policy::ROLES_TAG.to_owned(),
        kind,
        values: values.clone(),
    }));
    all
}

/// Writes a label as an `originatorConfidentialityLabel` element.
pub fn write_label(label: &Marking, policy: &Policy, created: Timestamp) -> String {
    let scheme = policy.scheme.as_ref();
    let name = label.policy.as_deref().or(scheme.map(|scheme| &*scheme.name)).unwrap_or("infod");
    let oid = scheme.filter(|scheme| scheme.name == name).and_then(|scheme| scheme.oid.as_deref());
    let uri = oid.map(|oid| format!(" URI=\"urn:oid:{}\"", escape(oid))).unwrap_or_default();
    let mut xml = format!(
        "<originatorConfidentialityLabel xmlns=\"{NAMESPACE}\"><ConfidentialityInformation>\
         <PolicyIdentifier{uri}>{}</PolicyIdentifier><Classification>{}</Classification>",
        escape(name),
        escape(policy.classification(label))
    );
    // The schema allows only one privacy mark, so several are joined.
    if !label.privacy_marks.is_empty() {
        let _ = write!(xml, "<{PRIVACY_MARK}>{}</{PRIVACY_MARK}>", escape(label.privacy_marks.join("; ")));
    }
    for Category { tag, kind, values } in categories(label, policy) {
        let kind = KINDS.iter().find(|(_, known)| Some(*known) == kind).map_or("RESTRICTIVE", |(name, _)| name);
        let _ = write!(xml, "<Category TagName=\"{}\" Type=\"{kind}\">", escape(&tag));
        values.iter().for_each(|value| _ = write!(xml, "<GenericValue>{}</GenericValue>", escape(value)));
        xml.push_str("</Category>");
    }
    xml + &format!(
        "</ConfidentialityInformation><CreationDateTime>{created}</CreationDateTime></originatorConfidentialityLabel>"
    )
}
