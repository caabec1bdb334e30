//! Validates polygons, and computes how two places relate by the nine-intersection model (DE-9IM).
//!
//! The model's matrix gives the dimension of the intersection of each place's interior, border and exterior with the
//! other's. The `geo` crate computes it in a plane. The work here is to hide *seams*: edges that exist only because a
//! place is made of several parts, or was cut at the antimeridian. Two boxes side by side are joined first, so that a
//! point on their shared edge is inside the place and not on its border.
//!
//! These are pure functions, and their work is charged to the caller's [`budget`].

mod containment;
mod grid;

use geo::coordinate_position::CoordPos::{self, Inside, OnBoundary, Outside};
use geo::dimensions::Dimensions;
use geo::line_intersection::line_intersection;
use geo::relate::IntersectionMatrix;
use geo::{
    Area, BoundingRect, Coord, CoordsIter, Geometry, Line, LineString, LinesIter, MapCoords, MultiLineString,
    MultiPoint, MultiPolygon, Polygon, Relate, Translate,
};
use rstar::RTree;

pub(super) use self::grid::span;
use self::grid::{SnapGrid, repeated};
use super::Place;
use crate::engine::budget;
use crate::model::{Error, Result};

/// How many pairs of edges the validation of one polygon may compare.
const MAX_PAIRS: usize = 5_000_000;

fn validate_polygon(polygon: &Polygon) -> Result<()> {
    let edges = RTree::bulk_load(polygon.lines_iter().collect());
    for (index, (a, b)) in edges.intersection_candidates_with_other_tree(&edges).enumerate() {
        if index == MAX_PAIRS {
            return Err(Error::over_limit(format!(
                "the polygon has more than {MAX_PAIRS} pairs of edges that come close; simplify it"
            )));
        }
        if let Some(geo::LineIntersection::SinglePoint { intersection: at, is_proper: true }) =
            line_intersection(*a, *b)
        {
            return Err(Error::invalid(format!(
                "the polygon's edges cross each other at longitude {:.5}, latitude {:.5}",
                at.x, at.y
            )));
        }
    }
    if polygon.unsigned_area() == 0.0 {
        return Err(Error::invalid("the polygon has no area, as its corners lie on a line"));
    }
    Ok(())
}

impl Place {
    /// Refuses a polygon that has no area, or whose edges cross.
    pub(super) fn validated(self) -> Result<Self> {
        self.0.iter().try_for_each(|part| {
            if let Geometry::Polygon(polygon) = &part.shape { validate_polygon(polygon) } else { Ok(()) }
        })?;
        Ok(self)
    }

    /// The place's shapes, each shifted by a multiple of 360° to lie nearest to a longitude. `None` if one is not
    /// valid, or has a radius.
    fn laid_out(&self, near: f64) -> Option<Vec<Geometry>> {
        let shifted = self.clone().validated().ok()?.0.into_iter().map(|part| {
            let turns = ((near - part.shape.bounding_rect()?.center().x) / 360.0).round();
            (part.radius == 0.0).then(|| part.shape.translate(360.0 * turns, 0.0))
        });
        shifted.collect()
    }

    /// The DE-9IM matrix. `None` if either place is not valid, has a radius, or has parts of several dimensions.
    pub fn relation(&self, other: &Self) -> Option<IntersectionMatrix> {
        let size = |place: &Self| place.0.iter().map(|part| part.shape.coords_count() as u64).sum::<u64>();
        budget::charge(100 + (size(self) + size(other)).pow(2) / 8);
        let near = other.0.first()?.shape.bounding_rect()?.center().x;
        let a = self.laid_out(near)?;
        let b = other.laid_out(near)?;
        let [west, east] = span(a.iter().chain(&b));
        if east - west > 359.0 {
            return relation_round_the_globe(&a, &b, [west - 1.0, east + 1.0]);
        }
        let grid = SnapGrid::of(a.iter().chain(&b));
        Some(grid.union(&a)?.relate(&grid.union(&b)?))
    }
}

/// A place, laid out so that it has no seam within a span of longitudes.
struct Unrolled {
    /// Each part once. Its interior is the place's, but its border may have seams.
    once: Geometry,
    /// The parts, repeated every 360° to beyond both ends of the span.
    endless: Geometry,
    /// Its true border within the span.
    border: Geometry,
}

/// The matrix of two places that together cover every longitude, so that any cut of the globe would leave a seam.
fn relation_round_the_globe(a: &[Geometry], b: &[Geometry], [west, east]: [f64; 2]) -> Option<IntersectionMatrix> {
    // An edge of a border may reach a whole turn beyond the span.
    let wide = [west - 361.0, east + 361.0];
    let repeat = |shapes: &[Geometry]| shapes.iter().flat_map(|shape| repeated(shape, wide)).collect::<Vec<_>>();
    let all_a = repeat(a);
    let all_b = repeat(b);
    let grid = SnapGrid::of(all_a.iter().chain(&all_b));
    let unroll = |once: &[Geometry], all: &[Geometry]| {
        let endless = match grid.union(all)? {
            Geometry::MultiPolygon(area) => past_the_poles(area, [west, east]).into(),
            other => other,
        };
        Some(Unrolled { once: grid.union(once)?, border: border(&endless, [west, east]), endless })
    };
    let a = unroll(a, &all_a)?;
    let b = unroll(b, &all_b)?;
    let [inside_a, inside_b, border_a, border_b] =
        [(&a.once, &b), (&b.once, &a), (&a.border, &b), (&b.border, &a)].map(|(one, other)| one.relate(&other.endless));
    let anywhere = |border: &IntersectionMatrix, of: CoordPos| border.get(Inside, of).max(border.get(OnBoundary, of));
    let matrix = [
        inside_a.get(Inside, Inside).max(inside_b.get(Inside, Inside)),
        anywhere(&border_b, Inside),
        inside_a.get(Inside, Outside),
        anywhere(&border_a, Inside),
        anywhere(&border_a, OnBoundary),
        anywhere(&border_a, Outside),
        inside_b.get(Inside, Outside),
        anywhere(&border_b, Outside),
        Dimensions::TwoDimensional,
    ];
    let digit = |dimensions| match dimensions {
        Dimensions::Empty => 'F',
        Dimensions::ZeroDimensional => '0',
        Dimensions::OneDimensional => '1',
        Dimensions::TwoDimensional => '2',
    };
    matrix.into_iter().map(digit).collect::<String>().parse().ok()
}

/// A pole that an area surrounds is inside the area. So the edge along that pole is moved off the globe, where it is no
/// border.
fn past_the_poles(area: MultiPolygon, [west, east]: [f64; 2]) -> MultiPolygon {
    [90.0, -90.0].into_iter().fold(area, |area, pole: f64| {
        let along = area.lines_iter().filter(|edge| edge.start.y == pole && edge.end.y == pole);
        let length: f64 = along.map(|edge| (edge.start.x.clamp(west, east) - edge.end.x.clamp(west, east)).abs()).sum();
        let moved = |corner: Coord| if corner.y == pole { Coord { y: pole + pole.signum(), ..corner } } else { corner };
        if length >= east - west - 1e-9 { area.map_coords(moved) } else { area }
    })
}

/// The edges of an area, or the loose ends of lines, that lie in a span of longitudes.
fn border(shape: &Geometry, [west, east]: [f64; 2]) -> Geometry {
    match shape {
        Geometry::MultiPolygon(area) => {
            let is_there = |edge: &Line| {
                edge.start.x.max(edge.end.x) > west && edge.start.x.min(edge.end.x) < east && edge.start.y.abs() <= 90.0
            };
            // Only an edge along a parallel goes on for more than one turn.
            let clipped = |edge: Line| match edge.dy() {
                0.0 => edge.map_coords(|corner| Coord { x: corner.x.clamp(west, east), ..corner }),
                _ => edge,
            };
            area.lines_iter().filter(is_there).map(clipped).map(LineString::from).collect::<MultiLineString>().into()
        }
        Geometry::MultiLineString(lines) => {
            let mut ends: Vec<_> = lines.iter().flat_map(|line| [line.0.first(), line.0.last()]).flatten().collect();
            ends.sort_by(|a, b| a.x.total_cmp(&b.x).then(a.y.total_cmp(&b.y)));
            let loose = ends.chunk_by(|a, b| a == b).filter(|same| same.len() % 2 == 1).map(|same| *same[0]);
            loose.filter(|end| (west..=east).contains(&end.x)).collect::<MultiPoint>().into()
        }
        _ => MultiPoint(Vec::new()).into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seam_is_no_border() {
        let world = "BOX(-180 -90, 180 90)";
        let cap = "70,10.1 70,120 70,-120 70,10.1";
        for (a, b, matrix) in [
            ("POINT(1.3 1)", "BOX(0.1 0.1, 1.3 2.7); BOX(1.3 0.1, 2.9 2.7)", "0FFFFF212"),
            ("BOX(0.1 0.1, 2.9 2.7)", "BOX(0.1 0.1, 1.3 2.7); BOX(1.3 0.1, 2.9 2.7)", "2FFF1FFF2"),
            ("BOX(170 0, -170.1 5)", "BOX(170 0, 180 5); BOX(-180 0, -170.1 5)", "2FFF1FFF2"),
            ("BOX(170 0, 180 5); BOX(-180 0, -170 5)", "BOX(-1 0, 1 5)", "FF2FF1212"),
            ("POINT(180 0)", world, "0FFFFF2F2"),
            ("LINESTRING(170 0, -170 0)", world, "1FF0FF2F2"),
            ("LINESTRING(180 0, 180 10)", "BOX(-180 -60, 180 60)", "1FF0FF212"),
            ("POINT(180 60)", "BOX(-180 -60, 180 60)", "F0FFFF212"),
            ("POINT(10.1 80)", cap, "0FFFFF212"),
            ("POINT(0 90)", cap, "0FFFFF212"),
            ("BOX(0 75, 20 80)", cap, "2FF1FF212"),
            ("80,50 80,170 80,-70 80,50", cap, "2FF1FF212"),
            ("BOX(-180 70, 180 90)", cap, "2FFF1FFF2"),
            ("BOX(-180 60, 180 70)", cap, "FF2F112F2"),
            (world, cap, "212FFFFF2"),
            ("POINT(180 0)", "LINESTRING(-180 0, 180 0)", "0FFFFF1F2"),
        ] {
            let found = a.parse::<Place>().unwrap().relation(&b.parse().unwrap());
            assert_eq!(found, matrix.parse().ok(), "{a} and {b}");
        }
    }
}
