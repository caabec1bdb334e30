//! Maps entities, literals, and the expressions that are made of them.

use oxigraph::model::vocab::xsd;
use oxigraph::model::{BlankNode, Literal, NamedNode, Term};

use super::{Element, Mapper, error_at, exactly, name_of, operands, owl, rdfs, required, text_of};
use crate::model::Result;

/// The class that a declaration gives to an entity of this kind.
pub(super) fn class_of_entity(kind: &str) -> Option<NamedNode> {
    Some(match kind {
        "Class" | "ObjectProperty" | "AnnotationProperty" | "NamedIndividual" => owl(kind),
        "DataProperty" => owl("DatatypeProperty"),
        "Datatype" => rdfs(kind),
        _ => return None,
    })
}

impl<'a> Mapper<'a> {
    pub(super) fn terms(&mut self, elements: &[Element<'a>]) -> Result<Vec<Term>> {
        elements.iter().map(|element| self.term(*element)).collect()
    }

    pub(super) fn list_of(&mut self, elements: &[Element<'a>]) -> Result<Term> {
        let members = self.terms(elements)?;
        self.list(members)
    }

    /// Emits the triples that describe an expression, and returns the node that stands for it.
    pub(super) fn term(&mut self, element: Element<'a>) -> Result<Term> {
        Ok(match name_of(element) {
            kind if class_of_entity(kind).is_some() => self.entity(element)?.into(),
            "IRI" => self.iri(element, &text_of(element))?.into(),
            "AbbreviatedIRI" => self.abbreviated_iri(element, &text_of(element))?.into(),
            "AnonymousIndividual" => self.individuals.entry(required(element, "nodeID")?).or_default().clone().into(),
            "Literal" => self.literal(element)?.into(),
            "Variable" => self.variable(element)?,
            "ObjectInverseOf" => {
                let [property] = exactly(element)?;
                self.described_by(BlankNode::default().into(), "inverseOf", property)?
            }
            "DatatypeRestriction" => self.datatype_restriction(element)?,
            _ => self.class_or_range(element)?,
        })
    }

    /// Gives `node` the expression `value` as its OWL `property`, and returns it.
    fn described_by(&mut self, node: Term, property: &str, value: Element<'a>) -> Result<Term> {
        let value = self.term(value)?;
        self.add(&node, owl(property), value).map(|()| node)
    }

    /// Maps the constructs that come in a form for classes, `Object…`, and one for data, `Data…`.
    fn class_or_range(&mut self, element: Element<'a>) -> Result<Term> {
        let is_data = name_of(element).starts_with("Data");
        let construct = name_of(element).strip_prefix(if is_data { "Data" } else { "Object" }).unwrap_or_default();
        let class = if is_data { rdfs("Datatype") } else { owl("Class") };
        let property = |construct: &str| construct[..1].to_lowercase() + &construct[1..];
        match construct {
            "IntersectionOf" | "UnionOf" | "OneOf" => {
                let (node, members) = (self.node(class)?, self.list_of(&operands(element))?);
                self.add(&node, owl(&property(construct)), members).map(|()| node)
            }
            "ComplementOf" => {
                let (node, [operand]) = (self.node(class)?, exactly(element)?);
                self.described_by(node, if is_data { "datatypeComplementOf" } else { "complementOf" }, operand)
            }
            "SomeValuesFrom" | "AllValuesFrom" | "HasValue" => {
                let [on, filler] = exactly(element)?;
                let node = self.restriction(on)?;
                self.described_by(node, &property(construct), filler)
            }
            "HasSelf" => {
                let [on] = exactly(element)?;
                let node = self.restriction(on)?;
                self.add(&node, owl("hasSelf"), Literal::from(true)).map(|()| node)
            }
            "MinCardinality" => self.cardinality(element, ["minCardinality", "minQualifiedCardinality"], is_data),
            "MaxCardinality" => self.cardinality(element, ["maxCardinality", "maxQualifiedCardinality"], is_data),
            "ExactCardinality" => self.cardinality(element, ["cardinality", "qualifiedCardinality"], is_data),
            _ => Err(error_at(element, "is no entity, literal or expression of OWL 2")),
        }
    }

    fn restriction(&mut self, property: Element<'a>) -> Result<Term> {
        let node = self.node(owl("Restriction"))?;
        self.described_by(node, "onProperty", property)
    }

    fn cardinality(&mut self, element: Element<'a>, [plain, qualified]: [&str; 2], is_data: bool) -> Result<Term> {
        let count = required(element, "cardinality")?.trim().parse::<u64>();
        let count = count.map_err(|_| error_at(element, "needs a whole number as its `cardinality`"))?;
        let count = Literal::new_typed_literal(count.to_string(), xsd::NON_NEGATIVE_INTEGER);
        if let [on] = operands(element)[..] {
            let node = self.restriction(on)?;
            return self.add(&node, owl(plain), count).map(|()| node);
        }
        let [on, filler] = exactly(element)?;
        let node = self.restriction(on)?;
        self.add(&node, owl(qualified), count)?;
        self.described_by(node, if is_data { "onDataRange" } else { "onClass" }, filler)
    }

    fn datatype_restriction(&mut self, element: Element<'a>) -> Result<Term> {
        let operands = operands(element);
        let [datatype, facets @ ..] = &operands[..] else { return Err(error_at(element, "lacks its `Datatype`")) };
        let facet = |facet: &Element<'a>| {
            let (node, [value]) = (BlankNode::default().into(), exactly(*facet)?);
            let value = self.term(value)?;
            self.add(&node, self.iri(*facet, required(*facet, "facet")?)?, value).map(|()| node)
        };
        let facets = facets.iter().map(facet).collect::<Result<_>>()?;
        let (node, facets) = (self.node(rdfs("Datatype"))?, self.list(facets)?);
        self.add(&node, owl("withRestrictions"), facets)?;
        self.described_by(node, "onDatatype", *datatype)
    }
}
