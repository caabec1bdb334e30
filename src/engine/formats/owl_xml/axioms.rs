//! Maps axioms and their annotations.

use oxigraph::model::{NamedNode, Term};

use super::expressions::class_of_entity;
use super::{Element, Mapper, error_at, exactly, name_of, operands, owl, rdf, rdfs};
use crate::model::Result;

/// The predicate of an axiom that is one triple, from its first operand to its second.
fn relation(axiom: &str) -> Option<NamedNode> {
    Some(match axiom {
        "SubClassOf" => rdfs("subClassOf"),
        "SubObjectPropertyOf" | "SubDataPropertyOf" | "SubAnnotationPropertyOf" => rdfs("subPropertyOf"),
        "ObjectPropertyDomain" | "DataPropertyDomain" | "AnnotationPropertyDomain" => rdfs("domain"),
        "ObjectPropertyRange" | "DataPropertyRange" | "AnnotationPropertyRange" => rdfs("range"),
        "InverseObjectProperties" => owl("inverseOf"),
        "DatatypeDefinition" => owl("equivalentClass"),
        _ => return None,
    })
}

/// The class of an axiom such as `TransitiveObjectProperty`.
fn characteristic(axiom: &str) -> Option<NamedNode> {
    const ALL: [&str; 7] =
        ["Functional", "InverseFunctional", "Reflexive", "Irreflexive", "Symmetric", "Asymmetric", "Transitive"];
    let stem = axiom.strip_suffix("ObjectProperty").or((axiom == "FunctionalDataProperty").then_some("Functional"))?;
    ALL.contains(&stem).then(|| owl(&format!("{stem}Property")))
}

fn annotations(element: Element<'_>) -> impl Iterator<Item = Element<'_>> {
    element.children().filter(|child| child.is_element() && name_of(*child) == "Annotation")
}

impl<'a> Mapper<'a> {
    /// Gives an element's annotations to the node that stands for it.
    pub(super) fn annotate(&mut self, element: Element<'a>, node: &Term) -> Result<()> {
        annotations(element).try_for_each(|annotation| {
            let [property, value] = exactly(annotation)?;
            let value = self.term(value)?;
            self.state(annotation, node, self.entity(property)?, value)
        })
    }

    /// Emits the triple of an axiom or an annotation. If that has annotations, the triple is also described by a node.
    fn state(&mut self, element: Element<'a>, subject: &Term, predicate: NamedNode, object: Term) -> Result<()> {
        self.add(subject, predicate.clone(), object.clone())?;
        if annotations(element).next().is_none() {
            return Ok(());
        }
        let node = self.node(owl(if name_of(element) == "Annotation" { "Annotation" } else { "Axiom" }))?;
        self.add(&node, owl("annotatedSource"), subject.clone())?;
        self.add(&node, owl("annotatedProperty"), predicate)?;
        self.add(&node, owl("annotatedTarget"), object)?;
        self.annotate(element, &node)
    }

    fn relate(&mut self, axiom: Element<'a>, from: Element<'a>, predicate: NamedNode, to: Element<'a>) -> Result<()> {
        let (subject, object) = (self.term(from)?, self.term(to)?);
        self.state(axiom, &subject, predicate, object)
    }

    fn relate_to_list(&mut self, axiom: Element<'a>, from: Element<'a>, name: &str, to: &[Element<'a>]) -> Result<()> {
        let (subject, list) = (self.term(from)?, self.list_of(to)?);
        self.state(axiom, &subject, owl(name), list)
    }

    pub(super) fn axiom(&mut self, axiom: Element<'a>) -> Result<()> {
        match (name_of(axiom), &operands(axiom)[..]) {
            ("Declaration", _) => {
                let [entity] = exactly(axiom)?;
                let class = class_of_entity(name_of(entity)).ok_or_else(|| error_at(entity, "cannot be declared"))?;
                self.state(axiom, &self.entity(entity)?.into(), rdf("type"), class.into())
            }
            ("SubObjectPropertyOf", [chain, property]) if name_of(*chain) == "ObjectPropertyChain" => {
                self.relate_to_list(axiom, *property, "propertyChainAxiom", &operands(*chain))
            }
            ("DisjointUnion", [class, parts @ ..]) => self.relate_to_list(axiom, *class, "disjointUnionOf", parts),
            ("HasKey", [class, properties @ ..]) => self.relate_to_list(axiom, *class, "hasKey", properties),
            ("EquivalentClasses", members) => self.chain(axiom, members, "equivalentClass"),
            ("EquivalentObjectProperties" | "EquivalentDataProperties", members) => {
                self.chain(axiom, members, "equivalentProperty")
            }
            ("SameIndividual", members) => self.chain(axiom, members, "sameAs"),
            ("DisjointClasses", members) => self.distinguish(axiom, members, "disjointWith", "AllDisjointClasses"),
            ("DisjointObjectProperties" | "DisjointDataProperties", members) => {
                self.distinguish(axiom, members, "propertyDisjointWith", "AllDisjointProperties")
            }
            ("DifferentIndividuals", members) => self.distinguish(axiom, members, "differentFrom", "AllDifferent"),
            ("ClassAssertion", _) => {
                let [class, individual] = exactly(axiom)?;
                self.relate(axiom, individual, rdf("type"), class)
            }
            ("ObjectPropertyAssertion" | "DataPropertyAssertion" | "AnnotationAssertion", _) => {
                let [property, subject, object] = exactly(axiom)?;
                match name_of(property) {
                    "ObjectInverseOf" => self.relate(axiom, object, self.entity(exactly::<1>(property)?[0])?, subject),
                    _ => self.relate(axiom, subject, self.entity(property)?, object),
                }
            }
            ("NegativeObjectPropertyAssertion", _) => self.deny(axiom, "targetIndividual"),
            ("NegativeDataPropertyAssertion", _) => self.deny(axiom, "targetValue"),
            (name, _) if let Some(predicate) = relation(name) => {
                let [subject, object] = exactly(axiom)?;
                self.relate(axiom, subject, predicate, object)
            }
            (name, _) if let Some(class) = characteristic(name) => {
                let property = self.term(exactly::<1>(axiom)?[0])?;
                self.state(axiom, &property, rdf("type"), class.into())
            }
            _ => Err(error_at(axiom, "is no axiom of OWL 2")),
        }
    }

    /// Relates each member of an equivalence to the next.
    fn chain(&mut self, axiom: Element<'a>, members: &[Element<'a>], predicate: &str) -> Result<()> {
        let members = self.terms(members)?;
        members.windows(2).try_for_each(|pair| self.state(axiom, &pair[0], owl(predicate), pair[1].clone()))
    }

    /// Two members are related by `predicate`. More are listed by a node of `class`.
    fn distinguish(&mut self, axiom: Element<'a>, members: &[Element<'a>], predicate: &str, class: &str) -> Result<()> {
        if let [one, other] = members {
            return self.relate(axiom, *one, owl(predicate), *other);
        }
        let (node, members) = (self.node(owl(class))?, self.list_of(members)?);
        self.add(&node, owl("members"), members)?;
        self.annotate(axiom, &node)
    }

    fn deny(&mut self, axiom: Element<'a>, target: &str) -> Result<()> {
        let node = self.node(owl("NegativePropertyAssertion"))?;
        for (predicate, operand) in
            ["assertionProperty", "sourceIndividual", target].into_iter().zip(exactly::<3>(axiom)?)
        {
            let operand = self.term(operand)?;
            self.add(&node, owl(predicate), operand)?;
        }
        self.annotate(axiom, &node)
    }
}
