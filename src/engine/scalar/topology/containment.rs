//! Decides whether a part lies in a place when no single part of that place contains it.
//!
//! A line can run from one box into the box beside it, and so lie in their union but in neither. This is the slow path
//! of [`Place::is_within`]: it turns the nearby parts into polygons, joins them, and tests against the union.

use geo::{
    BoundingRect, ConvexHull, Coord, CoordsIter, Destination, Geodesic, Geometry, Intersects, Line, LineString,
    LinesIter, MultiPolygon, Point, Polygon, Rect, Relate, Translate,
};

use super::grid::{SnapGrid, repeated, span};
use crate::engine::budget;
use crate::engine::scalar::place::Part;
use crate::engine::scalar::{Place, unwrapping};

/// A circle is approximated by a polygon with this many corners, which falls short of it by at most 0.04% of its
/// radius.
const CORNERS_OF_A_CIRCLE: u16 = 120;
/// In metres. A larger circle may contain both poles, and then has no ring that says which side is inside.
const MAX_JOINED_RADIUS: f64 = 9.9e6;

impl Part {
    /// Whether this part lies in the union of a place's parts. Call it only after finding that it lies in no single
    /// one.
    pub fn is_within_union_of(&self, place: &Place) -> bool {
        let is_point = matches!(self.shape, Geometry::Point(_)) && self.radius == 0.0;
        let is_decided = |parts: &[&Self]| matches!(parts, [only] if !only.may_still_contain(self)) || parts.is_empty();
        let mut parts: Vec<_> = place.0.iter().collect();
        if is_point || is_decided(&parts) {
            return false;
        }
        parts.retain(|part| {
            part.may_intersect(self) && (self.radius + part.radius > 0.0 || self.shape_intersects(part))
        });
        let Some(reach) = self.bounds_with_radius().filter(|_| !is_decided(&parts)) else { return false };
        // The window is a little wider, so that the ends of what is laid out are not taken for a border.
        let window = [reach.min().x - 1.0, reach.max().x + 1.0];
        let laid_out =
            |shapes: Vec<Geometry>| shapes.iter().flat_map(|shape| repeated(shape, window)).collect::<Vec<_>>();
        let areas = laid_out(parts.iter().flat_map(|part| part.areas_near(self)).map(Geometry::from).collect());
        if let Some(union) = self.core_within(&areas) {
            return self.radius == 0.0 || self.is_clear_of_border_of(union, reach);
        }
        let lines = parts.iter().filter(|part| matches!(part.shape, Geometry::LineString(_)));
        self.radius == 0.0 && self.core_within(&laid_out(lines.map(|part| part.shape.clone()).collect())).is_some()
    }

    /// Whether this part may contain another although [`Self::is_within`] says no. That can be if it meets itself round
    /// the globe, or if the other's radius reaches from this part's shape into its buffer.
    fn may_still_contain(&self, other: &Self) -> bool {
        let [west, east] = span([&self.shape]);
        let is_widened = self.radius > 0.0 && !matches!(self.shape, Geometry::Point(_));
        east - west > 359.0 || (is_widened && other.radius > 0.0)
    }

    /// The union of some shapes, if it contains this part without its radius.
    fn core_within(&self, shapes: &[Geometry]) -> Option<Geometry> {
        let grid = SnapGrid::of(shapes.iter().chain([&self.shape]));
        let union = grid.union(shapes)?;
        let core = grid.union(std::slice::from_ref(&self.shape))?;
        budget::charge((union.coords_count() * core.coords_count() / 32) as u64);
        union.relate(&core).is_covers().then_some(union)
    }

    /// Whether this part's shape is at least its radius away from the border of a union.
    fn is_clear_of_border_of(&self, union: Geometry, reach: Rect) -> bool {
        let Geometry::MultiPolygon(union) = union else { return false };
        // An edge along a pole is a point, which is a border only if another edge leads there.
        let is_border = |edge: &Line| edge.intersects(&reach) && edge.start.y.abs().min(edge.end.y.abs()) < 90.0;
        let mut pieces =
            union.lines_iter().filter(is_border).flat_map(|edge| Self::line(edge).pieces()).filter(is_border);
        pieces.all(|piece| self.metres_between_outlines(&Self::line(piece)) >= self.radius)
    }

    fn line(edge: Line) -> Self {
        Self { shape: LineString::from(edge).into(), radius: 0.0 }
    }

    /// The short edges of the part's outline.
    fn pieces(&self) -> Vec<Line> {
        let lines = self.outline().into_iter().filter_map(|line| LineString::try_from(line).ok());
        lines.flat_map(|line| line.lines().collect::<Vec<_>>()).collect()
    }

    /// Polygons that together cover this part with its radius, as far as it comes near the other part.
    fn areas_near(&self, other: &Self) -> Vec<Polygon> {
        let mut areas: Vec<_> = Polygon::try_from(self.shape.clone()).into_iter().collect();
        if self.radius == 0.0 || self.radius > MAX_JOINED_RADIUS {
            return areas;
        }
        if let Geometry::Point(centre) = self.shape {
            return circle(centre.0, self.radius);
        }
        let is_near = |piece: &Line| Self { radius: self.radius, ..Self::line(*piece) }.may_intersect(other);
        for piece in self.pieces().into_iter().filter(is_near) {
            let ends = MultiPolygon([piece.start, piece.end].map(|end| circle(end, self.radius)).concat());
            let holds_a_pole = ends.coords_iter().any(|corner| corner.y.abs() == 90.0);
            if holds_a_pole { areas.extend(ends) } else { areas.push(ends.convex_hull()) }
        }
        areas
    }
}

/// A circle as polygons, shifted by a multiple of 360° to lie round the longitude of its centre.
fn circle(centre: Coord, radius: f64) -> Vec<Polygon> {
    budget::charge(8 * u64::from(CORNERS_OF_A_CIRCLE));
    let bearings = (0..CORNERS_OF_A_CIRCLE).map(|corner| 360.0 * f64::from(corner) / f64::from(CORNERS_OF_A_CIRCLE));
    let ring = bearings.map(|bearing| Geodesic.destination(Point(centre), bearing, radius)).collect();
    let shifted = |polygon: Polygon| {
        let turns = ((centre.x - polygon.bounding_rect()?.center().x) / 360.0).round();
        Some(polygon.translate(360.0 * turns, 0.0))
    };
    unwrapping::polygon(&Polygon::new(ring, Vec::new())).into_iter().flatten().filter_map(shifted).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn place(text: &str) -> Place {
        text.parse().unwrap()
    }

    #[test]
    fn within_holds_across_a_seam_and_not_across_a_border() {
        let halves = "BOX(0.1 0.1, 1.3 2.7); BOX(1.3 0.1, 2.9 2.7)";
        let cap = "70,10.1 70,120 70,-120 70,10.1";
        for (area, inside, outside) in [
            (halves, "LINESTRING(1 1, 2 1)", "LINESTRING(1 1, 3 1)"),
            (halves, "BOX(0.1 0.1, 2.9 2.7)", "BOX(0.1 0.1, 2.9 2.7001)"),
            (halves, "1.4,1.3 130", "1.4,1.3 140"),
            ("BOX(0 0, 2 2); BOX(1 1, 3 3)", "LINESTRING(0.5 0.5, 2.5 2.5)", "LINESTRING(1.9 0.1, 2.9 1.1)"),
            ("BOX(0 0, 1 2); BOX(1.001 0, 2 2)", "POINT(1 1)", "LINESTRING(0.5 1, 1.5 1)"),
            ("BOX(0 0, 3 1); BOX(0 2, 3 3); BOX(0 0, 1 3); BOX(2 0, 3 3)", "BOX(0 0, 3 0.5)", "BOX(0.5 0.5, 2.5 2.5)"),
            ("BOX(170 -5, 180 5); BOX(-180 -5, -170.1 5)", "BOX(175 -5, -170.1 5)", "BOX(175 -1, -170 1)"),
            ("BOX(170 -5, 180 5); BOX(-180 -5, -170 5)", "0,-180 500", "0,-180 600"),
            ("BOX(-180 -90, 180 90)", "LINESTRING(170 0, -170 0) 3000", ""),
            ("BOX(-180 -90, 180 90)", cap, ""),
            ("BOX(-180 -60, 180 60)", "LINESTRING(170 0, -170 0)", "59,180 200"),
            (cap, "LINESTRING(0 80, 20 80)", "LINESTRING(0 80, 20 69)"),
            (cap, "90,0 2000", "90,0 2300"),
            (cap, "80,50 80,170 80,-70 80,50", "60,50 80,170 80,-70 60,50"),
            ("BOX(-10 70, 170 90); BOX(170 70, -20 90)", "85,170 100", "89,170 200"),
            ("0,0 100; 0,1 100", "LINESTRING(-0.8 0, 1.8 0)", "LINESTRING(0 0.85, 1 0.85)"),
            ("0,0 100; BOX(0 -1, 2 1)", "0,0.3 105", "0,0.3 109"),
            (
                "LINESTRING(0 0, 2 0) 20; LINESTRING(2 0, 2 2) 20",
                "LINESTRING(0 0.1, 1.9 0.1, 1.9 2)",
                "LINESTRING(0 0, 2 2)",
            ),
            ("BOX(0 0, 2 2) 10", "1,1 115", "1,1 125"),
            ("LINESTRING(0 0, 2 0, 2 2, 0 2, 0 0) 20", "LINESTRING(0 0, 2 0, 2 2)", "BOX(0 0, 2 2)"),
            (
                "LINESTRING(170 0, 180 0); LINESTRING(-180 0, -170 0)",
                "LINESTRING(175 0, -175 0)",
                "LINESTRING(175 0, -165 0)",
            ),
        ] {
            assert!(place(inside).is_within(&place(area)), "{inside} in {area}");
            assert!(outside.is_empty() || !place(outside).is_within(&place(area)), "{outside} in {area}");
        }
    }

    #[test]
    fn cutting_a_box_in_pieces_changes_nothing_that_is_within_it() {
        for mut random in crate::engine::testing::seeds(300).map(fastrand::Rng::with_seed) {
            let lon = |x: f64| (x + 180.0).rem_euclid(360.0) - 180.0;
            let west = f64::from(random.i16(1500..1900)) / 10.0;
            let south = f64::from(random.i16(-800..600)) / 10.0;
            let area = |[w, s, e, n]: [f64; 4]| {
                format!("BOX({} {}, {} {})", lon(west + w), south + s, lon(west + e), south + n)
            };
            let x = 1.0 + 18.0 * random.f64();
            let y = 1.0 + 18.0 * random.f64();
            let whole = place(&area([0.0, 0.0, 20.0, 20.0]));
            let pieces = place(&[[0.0, 0.0, x, 20.0], [x, 0.0, 20.0, y], [x - 0.5, y, 20.0, 20.0]].map(area).join(";"));
            let mut corner =
                || format!("{} {}", lon(west - 2.0 + 24.0 * random.f64()), south - 2.0 + 24.0 * random.f64());
            let [a, b, c] = [(); 3].map(|()| corner());
            for shape in
                [format!("POINT({a}) 200"), format!("LINESTRING({a}, {b})"), format!("POLYGON(({a}, {b}, {c}, {a}))")]
            {
                assert_eq!(place(&shape).is_within(&pieces), place(&shape).is_within(&whole), "{shape} in {pieces}");
                assert_eq!(place(&shape).relation(&pieces), place(&shape).relation(&whole), "{shape} and {pieces}");
            }
        }
    }
}
