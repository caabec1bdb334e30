//! A security policy information file, in [XML SPIF](http://www.xmlspif.org/).

use roxmltree::Node;

use super::{children, is_named, text_of};
use crate::access::{Policy, Scheme, Tag, TagValue};
use crate::formats::xml;
use crate::model::{CategoryKind, Error, Limits, Result};

fn attribute<'a>(node: Node<'a, '_>, name: &str) -> Result<&'a str> {
    node.attribute(name).ok_or_else(|| Error::invalid(format!("a {} lacks its `{name}`", node.tag_name().name())))
}

fn tag(set: Node<'_, '_>, node: Node<'_, '_>) -> Result<Tag> {
    // A label names the set, which nearly always has one tag of the same name.
    let name = attribute(if children(set, "securityCategoryTag").count() == 1 { set } else { node }, "name")?;
    let kind = match (attribute(node, "tagType")?, node.attribute("enumType")) {
        ("permissive", _) | ("enumerated", Some("permissive")) => CategoryKind::Permissive,
        ("restrictive", _) | ("enumerated", Some("restrictive")) => CategoryKind::Restrictive,
        ("tagType7" | "informative", _) => CategoryKind::Informative,
        _ => return Err(Error::invalid(format!("the category `{name}` is of a type that is not understood"))),
    };
    let values = children(node, "tagCategory").map(|value| {
        let excluded = children(value, "excludedClass").map(text_of).collect();
        Ok(TagValue { name: attribute(value, "name")?.to_owned(), excluded })
    });
    let is_single = node.attribute("singleSelection") == Some("true");
    Ok(Tag { name: name.to_owned(), kind, is_single, values: values.collect::<Result<_>>()? })
}

/// Its levels in the order of their `hierarchy`, and its categories.
pub fn read_policy(text: &str) -> Result<Policy> {
    let text = xml::checked(text, Limits::DEFAULT.nesting)?;
    let document = xml::parse(&text)?;
    let root = document.root_element();
    let id = children(root, "securityPolicyId").next().filter(|_| is_named(&root, "SPIF"));
    let id = id.ok_or_else(|| Error::invalid("it is not an XML SPIF with a securityPolicyId"))?;

    let levels = children(root, "securityClassifications").flat_map(|all| children(all, "securityClassification"));
    let ranked = |level| {
        let rank = attribute(level, "hierarchy")?.trim().parse::<i64>();
        Ok((rank.map_err(|_| Error::invalid("a `hierarchy` is not a number"))?, attribute(level, "name")?.to_owned()))
    };
    let mut levels = levels.map(ranked).collect::<Result<Vec<_>>>()?;
    levels.sort();
    if levels.windows(2).any(|pair| pair[0].0 == pair[1].0) {
        return Err(Error::invalid("two classifications have the same `hierarchy`"));
    }

    let sets = children(root, "securityCategoryTagSets").flat_map(|all| children(all, "securityCategoryTagSet"));
    let tags = sets.flat_map(|set| children(set, "securityCategoryTag").map(move |node| tag(set, node)));
    let mut policy = Policy::with_levels(&levels.into_iter().map(|(_, name)| name).collect::<Vec<_>>())?;
    policy.scheme = Some(Scheme {
        name: attribute(id, "name")?.to_owned(),
        oid: id.attribute("id").map(str::to_owned),
        tags: tags.collect::<Result<_>>()?,
    });
    Ok(policy)
}
