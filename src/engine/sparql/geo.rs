//! The functions of [GeoSPARQL 1.1](https://docs.ogc.org/is/22-047r1/22-047r1.html) for distances, buffers and
//! topological relations. The geometry itself is done by [`Place`], on the globe.

use std::sync::Arc;

use geo::relate::IntersectionMatrix;
use oxigraph::model::{Literal, NamedNode, Term};
use spareval::QueryEvaluator;
use spargebra::algebra::Expression;

use crate::engine::budget;
use crate::engine::graph::text_length;
use crate::engine::scalar::{METRES_IN_A_MILE, Place, Scalar};
use crate::model::{Error, Result, excerpt, suggestion};

/// The namespace of the functions.
pub const GEOF: &str = "http://www.opengis.net/def/function/geosparql/";
const UNIT_NAMESPACES: [&str; 2] = ["http://www.opengis.net/def/uom/OGC/1.0/", "http://qudt.org/vocab/unit/"];

/// The Egenhofer and RCC8 relations, each with the DE-9IM patterns of which one must match.
const MATRIX_RELATIONS: [(&str, &[&str]); 16] = [
    ("ehEquals", &["TFFFTFFFT"]),
    ("ehDisjoint", &["FF*FF****"]),
    ("ehMeet", &["FT*******", "F**T*****", "F***T****"]),
    ("ehOverlap", &["T*T***T**"]),
    ("ehCovers", &["T*TFT*FF*"]),
    ("ehCoveredBy", &["TFF*TFT**"]),
    ("ehInside", &["TFF*FFT**"]),
    ("ehContains", &["T*TFF*FF*"]),
    ("rcc8eq", &["TFFFTFFFT"]),
    ("rcc8dc", &["FFTFFTTTT"]),
    ("rcc8ec", &["FFTFTTTTT"]),
    ("rcc8po", &["TTTTTTTTT"]),
    ("rcc8tppi", &["TTTFTTFFT"]),
    ("rcc8tpp", &["TFFTTFTTT"]),
    ("rcc8ntpp", &["TFFTFFTTT"]),
    ("rcc8ntppi", &["TTTFFTFFT"]),
];
/// The other functions, each with its number of arguments.
const OTHER_FUNCTIONS: [(&str, usize); 13] = [
    ("distance", 3),
    ("metricDistance", 2),
    ("buffer", 3),
    ("metricBuffer", 2),
    ("relate", 3),
    ("sfEquals", 2),
    ("sfDisjoint", 2),
    ("sfIntersects", 2),
    ("sfTouches", 2),
    ("sfCrosses", 2),
    ("sfWithin", 2),
    ("sfContains", 2),
    ("sfOverlaps", 2),
];

/// The name of each function, with its number of arguments.
fn functions() -> impl Iterator<Item = (&'static str, usize)> + Clone {
    OTHER_FUNCTIONS.into_iter().chain(MATRIX_RELATIONS.map(|(name, _)| (name, 2)))
}

/// The length in metres of the unit that a term names.
fn metres_in_unit(term: &Term) -> Option<f64> {
    let name = Scalar::of_term(term)?.to_string();
    match UNIT_NAMESPACES.iter().find_map(|namespace| name.strip_prefix(namespace))? {
        "metre" | "meter" | "M" => Some(1.0),
        "kilometre" | "kilometer" | "KiloM" => Some(1000.0),
        "mile" | "statuteMile" | "MI" => Some(METRES_IN_A_MILE),
        "nauticalMile" | "MI_N" => Some(1852.0),
        "foot" | "FT" => Some(0.3048),
        _ => None,
    }
}

fn place(term: &Term) -> Option<Arc<Place>> {
    Scalar::of_term(term)?.to_place()
}

/// Whether the relation of this name holds from `a` to `b`. `None` if that cannot be computed.
fn relates(name: &str, a: &Place, b: &Place) -> Option<bool> {
    let by = |test: fn(&IntersectionMatrix) -> bool| a.relation(b).as_ref().map(test);
    match name {
        "sfIntersects" => Some(a.intersects(b)),
        "sfDisjoint" => Some(!a.intersects(b)),
        // A buffer has no intersection matrix, since its border has no corners.
        "sfWithin" => Some(a.is_within(b) && by(IntersectionMatrix::is_within).unwrap_or(true)),
        "sfContains" => relates("sfWithin", b, a),
        "sfEquals" => by(IntersectionMatrix::is_equal_topo),
        "sfTouches" => by(IntersectionMatrix::is_touches),
        "sfCrosses" => by(IntersectionMatrix::is_crosses),
        "sfOverlaps" => by(IntersectionMatrix::is_overlaps),
        _ => {
            let matrix = a.relation(b)?;
            let (_, patterns) = MATRIX_RELATIONS.iter().find(|(known, _)| *known == name)?;
            Some(patterns.iter().any(|pattern| matrix.matches(pattern).unwrap_or(false)))
        }
    }
}

fn apply(name: &str, arguments: &[Term]) -> Option<Literal> {
    budget::charge_bytes(arguments.iter().map(text_length).sum());
    let first = place(arguments.first()?)?;
    let second = arguments.get(1)?;
    let metres = || arguments.get(2).map_or(Some(1.0), metres_in_unit);
    Some(match name {
        "distance" | "metricDistance" => (first.metres_to(&*place(second)?) / metres()?).into(),
        "buffer" | "metricBuffer" => {
            Scalar::from(first.buffered(Scalar::of_term(second)?.magnitude()? * metres()?).ok()?).to_literal()
        }
        "relate" => {
            first.relation(&*place(second)?)?.matches(&Scalar::of_term(arguments.get(2)?)?.to_string()).ok()?.into()
        }
        _ => relates(name, &first, &*place(second)?)?.into(),
    })
}

/// Refuses a call that could never have a value, judging by its name and its constant arguments.
pub(super) fn check(name: &str, arguments: &[Expression]) -> Result<()> {
    let refuse = |problem: String| Err(Error::invalid(format!("geof:{}: {problem}", excerpt(name, 60))));
    match functions().find(|(known, _)| *known == name) {
        None => {
            return refuse(format!(
                "the gateway has no such function; {}",
                suggestion(name, functions().map(|(name, _)| name))
            ));
        }
        Some((_, count)) if count != arguments.len() => return refuse(format!("it takes {count} arguments")),
        Some(_) => {}
    }
    for (index, argument) in arguments.iter().enumerate() {
        let term: Term = match argument {
            Expression::NamedNode(iri) => iri.clone().into(),
            Expression::Literal(literal) => literal.clone().into(),
            _ => continue,
        };
        match (index, name, &term) {
            (2, "distance" | "buffer", _) if metres_in_unit(&term).is_none() => {
                return refuse(format!(
                    "{term} is no unit of length; give <{}metre>, or kilometre, mile, nauticalMile or foot there",
                    UNIT_NAMESPACES[0]
                ));
            }
            (1, "buffer" | "metricBuffer", _) | (2, ..) => {}
            (.., Term::Literal(text)) => {
                Place::parse_strict(&text.value().into()).map(drop).or_else(|error| refuse(error.detail))?
            }
            _ => return refuse(format!("{term} is no geometry; give the value of its geo:asWKT")),
        }
    }
    Ok(())
}

/// Registers the functions with an evaluator.
pub(super) fn register_functions(evaluator: QueryEvaluator) -> QueryEvaluator {
    functions().fold(evaluator, |evaluator, (name, _)| {
        let iri = NamedNode::new_unchecked(format!("{GEOF}{name}"));
        evaluator.with_custom_function(iri, move |arguments| apply(name, arguments).map(Term::from))
    })
}
