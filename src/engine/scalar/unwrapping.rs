//! Unwraps lines and polygons of the globe into a plane whose longitudes run on past ±180.
//!
//! Planar algorithms would take an edge from 170° to -170° to be 340° long. Unwrapping adds or subtracts 360° at each
//! crossing of the antimeridian, so that the edge runs from 170° to 190°. A ring that goes round a pole is closed along
//! that pole.

use geo::orient::{Direction, Orient};
use geo::{BooleanOps, BoundingRect, Coord, CoordsIter, Densify, Euclidean, Geometry, LineString, Polygon, Translate};

use crate::engine::budget;
use crate::model::{Error, Result};

/// The most positions of a polygon that holes are cut out of. Cutting takes quadratic time at worst.
const MAX_POSITIONS_TO_CUT: usize = 1000;

/// Refuses a position whose latitude or longitude is out of range.
pub fn validate_position(position: Coord) -> Result<Coord> {
    match position {
        Coord { y, .. } if !(-90.0..=90.0).contains(&y) => {
            Err(Error::invalid(format!("the latitude {y} is beyond 90; GeoJSON and WKT give the longitude first")))
        }
        Coord { x, .. } if !(-360.0..=360.0).contains(&x) => Err(Error::invalid(format!("{x} is no longitude"))),
        _ => Ok(position),
    }
}

/// Whether an edge from -180 to 180, or back, has no length: it lies between two short edges that cross the
/// antimeridian. Any other such edge goes all the way round the globe, as those of a box of the world do.
fn is_a_seam(line: &LineString, edge: usize) -> bool {
    let count = line.0.len() - 1;
    let step = |edge: usize| line.0[edge % count + 1] - line.0[edge % count];
    let leads_across = |other: usize| step(other).x * step(edge).x < 0.0 && step(other).x.abs() < 90.0;
    let has_neighbours = line.is_closed() || (1..count - 1).contains(&edge);
    step(edge).y == 0.0 && has_neighbours && leads_across(edge + count - 1) && leads_across(edge + 1)
}

/// Splits each edge of more than 180°, so that it is not taken to go the short way round.
pub fn with_short_edges(geometry: &Geometry) -> Geometry {
    let line = |line: &LineString| {
        let split = line.lines().flat_map(|edge| {
            let is_long =
                edge.dx().abs() > 180.0 && validate_position(edge.start).and(validate_position(edge.end)).is_ok();
            let steps: &[f64] = if is_long { &[0.25, 0.5, 0.75] } else { &[] };
            steps.iter().map(move |share| edge.start + edge.delta() * *share).chain([edge.end])
        });
        line.0.first().copied().into_iter().chain(split).collect::<LineString>()
    };
    let polygon = |it: &Polygon| Polygon::new(line(it.exterior()), it.interiors().iter().map(line).collect());
    match geometry {
        Geometry::LineString(one) => line(one).into(),
        Geometry::Polygon(one) => polygon(one).into(),
        Geometry::MultiLineString(all) => Geometry::MultiLineString(all.iter().map(line).collect()),
        Geometry::MultiPolygon(all) => Geometry::MultiPolygon(all.iter().map(polygon).collect()),
        Geometry::GeometryCollection(all) => Geometry::GeometryCollection(all.iter().map(with_short_edges).collect()),
        points => points.clone(),
    }
}

/// Unwraps a line, so that each edge goes the short way round. `what` names it in the error for too few positions.
pub fn line(written: &LineString, min_positions: usize, what: &str) -> Result<LineString> {
    if written.0.len() < min_positions {
        return Err(Error::invalid(format!("{what} needs at least {min_positions} positions")));
    }
    let mut line = vec![validate_position(written.0[0])?];
    let mut shift = 0.0;
    for (index, edge) in written.lines().enumerate() {
        let end = validate_position(edge.end)?;
        let width = edge.dx().abs();
        if (width > 180.0 && width < 360.0) || (width == 360.0 && is_a_seam(written, index)) {
            shift -= 360.0 * edge.dx().signum();
        }
        line.push(Coord { x: end.x + shift, ..end });
    }
    Ok(line.into())
}

fn ring(written: &LineString) -> Result<LineString> {
    let mut ring = line(written, 4, "a polygon's ring")?;
    // A ring that does not come back to its first longitude goes round a pole, and contains the nearer one.
    if let (Some(&first), Some(&last)) = (ring.0.first(), ring.0.last())
        && (first.x - last.x).abs() > 180.0
    {
        let pole = 90_f64.copysign(ring.0.iter().map(|position| position.y).sum());
        ring.0.extend([Coord { y: pole, ..last }, Coord { y: pole, ..first }, first]);
    }
    Ok(ring)
}

/// The westernmost and the easternmost longitude.
fn span(ring: &LineString) -> [f64; 2] {
    ring.bounding_rect().map_or([0.0; 2], |bounds| [bounds.min().x, bounds.max().x])
}

/// Unwraps a polygon. If it goes all round the globe and has a hole across its two ends, the hole is cut out, which may
/// leave several pieces.
pub fn polygon(written: &Polygon) -> Result<Vec<Polygon>> {
    let mut polygon = Polygon::new(ring(written.exterior())?, Vec::new());
    let [west, east] = span(polygon.exterior());
    let mut across = Vec::new();
    for hole in written.interiors() {
        let hole = ring(hole)?;
        let [from, to] = span(&hole);
        let shift = 360.0 * ((west + east - from - to) / 720.0).round();
        if east - west >= 360.0 && (from + shift <= west || to + shift >= east) {
            across.push(Polygon::new(hole.translate(shift, 0.0), Vec::new()));
        } else {
            polygon.interiors_push(hole.translate(shift, 0.0));
        }
    }
    if across.is_empty() {
        return Ok(vec![polygon]);
    }
    let corners = written.coords_count();
    if corners > MAX_POSITIONS_TO_CUT {
        return Err(Error::over_limit(format!(
            "a polygon round the globe with a hole across its ends may have {MAX_POSITIONS_TO_CUT} positions; split it in two"
        )));
    }
    budget::charge((corners * corners) as u64);
    let shifted = across.iter().flat_map(|hole| [0.0, 360.0, -360.0].map(|shift| hole.translate(shift, 0.0)));
    let holes = geo::unary_union(&shifted.map(|hole| hole.orient(Direction::Default)).collect::<Vec<_>>());
    // Cutting joins edges that are in line, and a long one would be read back the short way.
    Ok(Euclidean.densify(&polygon.difference(&holes), 90.0).0)
}
