//! The terms of RDF, RDFS, SKOS and OWL that the reasoner refers to in its code.
//!
//! Every bottom layer starts with these terms, in the order of the table below. So they have the same ids in every
//! graph, and `rdf::TYPE` is a constant that can be matched on.

use std::sync::LazyLock;

use oxigraph::model::{NamedNode, Term};

use super::{HashedTerm, TermId, Triple};

/// Defines a module of [`TermId`] constants for each prefix, and numbers the terms in the order in which they are
/// listed.
macro_rules! vocabulary {
    ($($prefix:ident = $namespace:literal { $($name:ident = $local:literal,)* })*) => {
        #[expect(non_camel_case_types, clippy::upper_case_acronyms, reason = "named after the constants")]
        enum Order { $($($name,)*)* }

        $(pub mod $prefix {
            use crate::engine::graph::TermId;
            $(pub const $name: TermId = TermId(super::Order::$name as u32);)*
        })*

        const IRIS: &[&str] = &[$($(concat!($namespace, $local),)*)*];
        pub(super) const PREFIXES: &[(&str, &str)] = &[$((stringify!($prefix), $namespace),)* ("xsd", XSD)];
    };
}

pub const XSD: &str = "http://www.w3.org/2001/XMLSchema#";

vocabulary! {
    rdf = "http://www.w3.org/1999/02/22-rdf-syntax-ns#" {
        TYPE = "type",
        FIRST = "first",
        REST = "rest",
        NIL = "nil",
        VALUE = "value",
    }
    rdfs = "http://www.w3.org/2000/01/rdf-schema#" {
        SUB_CLASS_OF = "subClassOf",
        SUB_PROPERTY_OF = "subPropertyOf",
        DOMAIN = "domain",
        RANGE = "range",
        DATATYPE = "Datatype",
        LABEL = "label",
    }
    skos = "http://www.w3.org/2004/02/skos/core#" {
        BROADER = "broader",
        NARROWER = "narrower",
        PREF_LABEL = "prefLabel",
        ALT_LABEL = "altLabel",
        HIDDEN_LABEL = "hiddenLabel",
    }
    owl = "http://www.w3.org/2002/07/owl#" {
        THING = "Thing",
        NOTHING = "Nothing",
        CLASS = "Class",
        OBJECT_PROPERTY = "ObjectProperty",
        DATATYPE_PROPERTY = "DatatypeProperty",
        FUNCTIONAL_PROPERTY = "FunctionalProperty",
        INVERSE_FUNCTIONAL_PROPERTY = "InverseFunctionalProperty",
        IRREFLEXIVE_PROPERTY = "IrreflexiveProperty",
        REFLEXIVE_PROPERTY = "ReflexiveProperty",
        SYMMETRIC_PROPERTY = "SymmetricProperty",
        ASYMMETRIC_PROPERTY = "AsymmetricProperty",
        TRANSITIVE_PROPERTY = "TransitiveProperty",
        ALL_DIFFERENT = "AllDifferent",
        ALL_DISJOINT_CLASSES = "AllDisjointClasses",
        ALL_DISJOINT_PROPERTIES = "AllDisjointProperties",
        ONTOLOGY = "Ontology",
        SAME_AS = "sameAs",
        DIFFERENT_FROM = "differentFrom",
        EQUIVALENT_CLASS = "equivalentClass",
        EQUIVALENT_PROPERTY = "equivalentProperty",
        DISJOINT_WITH = "disjointWith",
        DISJOINT_UNION_OF = "disjointUnionOf",
        PROPERTY_DISJOINT_WITH = "propertyDisjointWith",
        INVERSE_OF = "inverseOf",
        PROPERTY_CHAIN_AXIOM = "propertyChainAxiom",
        HAS_KEY = "hasKey",
        MEMBERS = "members",
        DISTINCT_MEMBERS = "distinctMembers",
        INTERSECTION_OF = "intersectionOf",
        UNION_OF = "unionOf",
        COMPLEMENT_OF = "complementOf",
        DATATYPE_COMPLEMENT_OF = "datatypeComplementOf",
        ONE_OF = "oneOf",
        ON_PROPERTY = "onProperty",
        ON_CLASS = "onClass",
        ON_DATA_RANGE = "onDataRange",
        ON_DATATYPE = "onDatatype",
        SOME_VALUES_FROM = "someValuesFrom",
        ALL_VALUES_FROM = "allValuesFrom",
        HAS_VALUE = "hasValue",
        HAS_SELF = "hasSelf",
        CARDINALITY = "cardinality",
        MIN_CARDINALITY = "minCardinality",
        MAX_CARDINALITY = "maxCardinality",
        QUALIFIED_CARDINALITY = "qualifiedCardinality",
        MIN_QUALIFIED_CARDINALITY = "minQualifiedCardinality",
        MAX_QUALIFIED_CARDINALITY = "maxQualifiedCardinality",
        SOURCE_INDIVIDUAL = "sourceIndividual",
        ASSERTION_PROPERTY = "assertionProperty",
        TARGET_INDIVIDUAL = "targetIndividual",
        TARGET_VALUE = "targetValue",
        IMPORTS = "imports",
        VERSION_IRI = "versionIRI",
    }
}

/// The properties that define an anonymous class or property, in the order in which they are shown.
pub const CLASS_CONSTRUCTORS: [TermId; 12] = [
    owl::ON_PROPERTY,
    owl::SOME_VALUES_FROM,
    owl::ALL_VALUES_FROM,
    owl::HAS_VALUE,
    owl::MAX_CARDINALITY,
    owl::MAX_QUALIFIED_CARDINALITY,
    owl::ON_CLASS,
    owl::INTERSECTION_OF,
    owl::UNION_OF,
    owl::COMPLEMENT_OF,
    owl::ONE_OF,
    owl::INVERSE_OF,
];

/// The properties that give a concept a human-readable name.
pub const LABEL_PROPERTIES: [TermId; 4] = [rdfs::LABEL, skos::PREF_LABEL, skos::ALT_LABEL, skos::HIDDEN_LABEL];

/// All the terms of the table, in the order of their ids.
pub(super) fn terms() -> &'static [HashedTerm] {
    static TERMS: LazyLock<Vec<HashedTerm>> = LazyLock::new(|| IRIS.iter().map(|text| iri(text)).collect());
    &TERMS
}

/// The term of one of this module's constants.
pub fn fixed_term(id: TermId) -> &'static HashedTerm {
    &terms()[id.0 as usize]
}

pub(super) fn is_fixed(id: TermId) -> bool {
    (id.0 as usize) < IRIS.len()
}

/// Whether a triple is part of an axiom, which says how classes and properties relate, and not a fact about a thing.
pub fn is_axiom([_, predicate, object]: Triple) -> bool {
    // These ranges depend on the order of the table above.
    let is_of_owl = |id: TermId| (owl::CLASS..=owl::VERSION_IRI).contains(&id);
    match predicate {
        rdf::TYPE => is_of_owl(object),
        owl::SAME_AS | owl::DIFFERENT_FROM => false,
        _ => is_of_owl(predicate) || (rdfs::SUB_CLASS_OF..=rdfs::RANGE).contains(&predicate),
    }
}

/// The term for an IRI that the caller knows to be well formed. It is not validated.
pub fn iri(text: &str) -> HashedTerm {
    HashedTerm::new(NamedNode::new_unchecked(text))
}

/// Formats a term for a message: with a standard prefix where it has one, and cut to a bounded length.
pub fn show(term: &Term) -> String {
    let short = |iri: &NamedNode| {
        PREFIXES
            .iter()
            .find_map(|(prefix, namespace)| Some(format!("{prefix}:{}", iri.as_str().strip_prefix(namespace)?)))
    };
    let text = match term {
        Term::NamedNode(iri) => short(iri).unwrap_or_else(|| iri.to_string()),
        Term::BlankNode(_) => "[…]".to_owned(),
        Term::Literal(literal) => literal.to_string(),
    };
    crate::model::excerpt(&text, 200)
}
