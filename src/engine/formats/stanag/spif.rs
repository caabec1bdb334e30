//! Reading a security policy information file, in [XML SPIF](http://www.xmlspif.org/).

use roxmltree::Node;

use super::{children, is_named, text_of};
use crate::engine::access::{CategoryRule, Policy, Quantifier, RuleSubject, Scheme, Tag, TagValue, ValueRef};
use crate::engine::formats::xml;
use crate::model::{CategoryKind, Error, Limits, Result};

fn attribute<'a>(node: Node<'a, '_>, name: &str) -> Result<&'a str> {
    node.attribute(name).ok_or_else(|| Error::invalid(format!("a {} lacks its `{name}`", node.tag_name().name())))
}

/// Reads the category `node` of the tag set `set`. `levels` are the names of the policy's classifications.
fn parse_tag(set: Node<'_, '_>, node: Node<'_, '_>, levels: &[String]) -> Result<Tag> {
    // A label names the set, which nearly always has one tag of the same name.
    let name = attribute(if children(set, "securityCategoryTag").count() == 1 { set } else { node }, "name")?;
    let kind = match (attribute(node, "tagType")?, node.attribute("enumType")) {
        ("permissive", _) | ("enumerated", Some("permissive")) => CategoryKind::Permissive,
        ("restrictive", _) | ("enumerated", Some("restrictive")) => CategoryKind::Restrictive,
        ("tagType7" | "informative", _) => CategoryKind::Informative,
        _ => return Err(Error::invalid(format!("the category `{name}` is of a type that is not understood"))),
    };
    let values = children(node, "tagCategory").map(|value| {
        let mut excluded: Vec<_> =
            children(value, "excludedClass").chain(children(node, "excludedClass")).map(text_of).collect();
        if let Some(required) = value.attribute("requiredClass") {
            excluded.extend(levels.iter().filter(|level| !level.eq_ignore_ascii_case(required)).cloned());
        }
        Ok(TagValue { name: attribute(value, "name")?.to_owned(), excluded })
    });
    let is_single = node.attribute("singleSelection") == Some("true");
    Ok(Tag { name: name.to_owned(), kind, is_single, values: values.collect::<Result<_>>()? })
}

/// The `securityCategoryTag` elements, in the order of the scheme's tags.
struct TagElements<'a, 'i>(Vec<Node<'a, 'i>>);

impl TagElements<'_, '_> {
    /// The values that a `categoryGroup` or an `excludedCategory` refers to: the one with its `lacv` code or, without a
    /// code, all the values of the category.
    fn resolve_reference(&self, reference: Node<'_, '_>) -> Result<Vec<ValueRef>> {
        let set = attribute(reference, "tagSetRef")?;
        let code = reference.attribute("lacv");
        let is_referenced = |tag: &Node<'_, '_>| {
            let agrees =
                |name| reference.attribute(name).zip(tag.attribute(name)).is_none_or(|(one, other)| one == other);
            tag.parent().is_some_and(|it| [it.attribute("name"), it.attribute("id")].contains(&Some(set)))
                && agrees("tagType")
                && agrees("enumType")
        };
        // A code is a number, which policies write with leading zeros too.
        let digits = |code: &str| code.trim().trim_start_matches('0').to_owned();
        let mut values = Vec::new();
        for (tag, node) in self.0.iter().enumerate().filter(|(_, node)| is_referenced(node)) {
            let coded = children(*node, "tagCategory").enumerate();
            let coded = coded.filter(|(_, it)| code.is_none() || it.attribute("lacv").map(digits) == code.map(digits));
            values.extend(coded.map(|(value, _)| ValueRef { tag, value }));
        }
        if values.is_empty() {
            let code = code.map(|code| format!(" with the lacv {code}")).unwrap_or_default();
            return Err(Error::invalid(format!("a rule refers to a category of `{set}`{code}, and there is none")));
        }
        Ok(values)
    }

    /// The members that a reference adds to a rule. Its values together are one member, or with `all`, each is a member
    /// of its own.
    fn members(&self, reference: Node<'_, '_>) -> Result<Vec<Vec<ValueRef>>> {
        let values = self.resolve_reference(reference)?;
        let is_each = matches!(reference.attribute("all"), Some("true" | "1"));
        Ok(if is_each { values.into_iter().map(|value| vec![value]).collect() } else { vec![values] })
    }

    /// The rules that one classification or one category value states.
    fn rules_of(&self, holder: Node<'_, '_>, subject: &RuleSubject) -> Result<Vec<CategoryRule>> {
        let excluded = children(holder, "excludedCategory").map(|it| Ok((Quantifier::None, self.members(it)?)));
        let required = children(holder, "requiredCategory").map(|rule| {
            let quantifier = match attribute(rule, "operation")? {
                "onlyOne" => Quantifier::OnlyOne,
                "oneOrMore" => Quantifier::OneOrMore,
                "all" => Quantifier::All,
                other => {
                    return Err(Error::invalid(format!("the operation `{other}` is not onlyOne, oneOrMore or all")));
                }
            };
            let members = children(rule, "categoryGroup").map(|group| self.members(group));
            Ok((quantifier, members.collect::<Result<Vec<_>>>()?.concat()))
        });
        let rule = |(quantifier, of)| CategoryRule { subject: subject.clone(), quantifier, of };
        excluded.chain(required).map(|parts| parts.map(rule)).collect()
    }

    fn rules(&self, levels: &[Node<'_, '_>]) -> Result<Vec<CategoryRule>> {
        let mut rules = Vec::new();
        for level in levels {
            rules.extend(self.rules_of(*level, &RuleSubject::Level(attribute(*level, "name")?.to_owned()))?);
        }
        for (tag, node) in self.0.iter().enumerate() {
            for (value, holder) in children(*node, "tagCategory").enumerate() {
                rules.extend(self.rules_of(holder, &RuleSubject::Value(ValueRef { tag, value }))?);
            }
        }
        Ok(rules)
    }
}

/// Reads a policy: its classifications in the order of their `hierarchy`, its categories, and its rules.
pub fn read_policy(text: &str) -> Result<Policy> {
    let text = xml::checked(text, Limits::DEFAULT.nesting)?;
    let document = xml::parse(&text)?;
    let root = document.root_element();
    let id = children(root, "securityPolicyId").next().filter(|_| is_named(&root, "SPIF"));
    let id = id.ok_or_else(|| Error::invalid("it is not an XML SPIF with a securityPolicyId"))?;

    let classifications: Vec<_> =
        children(root, "securityClassifications").flat_map(|all| children(all, "securityClassification")).collect();
    let ranked = |level| {
        let rank = attribute(level, "hierarchy")?.trim().parse::<i64>();
        Ok((rank.map_err(|_| Error::invalid("a `hierarchy` is not a number"))?, attribute(level, "name")?.to_owned()))
    };
    let mut levels = classifications.iter().copied().map(ranked).collect::<Result<Vec<_>>>()?;
    levels.sort();
    if levels.windows(2).any(|pair| pair[0].0 == pair[1].0) {
        return Err(Error::invalid("two classifications have the same `hierarchy`"));
    }

    let sets = children(root, "securityCategoryTagSets").flat_map(|all| children(all, "securityCategoryTagSet"));
    let tags = TagElements(sets.flat_map(|set| children(set, "securityCategoryTag")).collect());
    let levels: Vec<_> = levels.into_iter().map(|(_, name)| name).collect();
    let mut policy = Policy::with_levels(&levels)?;
    policy.scheme = Some(Scheme {
        name: attribute(id, "name")?.to_owned(),
        oid: id.attribute("id").map(str::to_owned),
        tags: tags
            .0
            .iter()
            .filter_map(|node| Some(parse_tag(node.parent()?, *node, &levels)))
            .collect::<Result<_>>()?,
        rules: tags.rules(&classifications)?,
    });
    Ok(policy)
}
