//! Places on the globe, with distance, intersection and containment.
//!
//! A place is a union of points, lines and polygons, each with an optional radius. An edge is straight in longitude and
//! latitude, and distances are geodesics on WGS 84. The `geo` crate works in a plane, so a shape that crosses the
//! antimeridian is *unwrapped*: a box from 170° to -170° is kept as 170° to 190°. Tests then try the shape shifted by
//! 360° each way too.
//!
//! A place is stored and sent to peers as WKT, in which an edge of more than 180° goes the short way, across the
//! antimeridian. A GeoJSON edge never does, so a long one is split as it is read.
//!
//! Places are immutable plain data. Their tests are charged to the caller's [`budget`].

use geo::{
    Centroid, Closest, Coord, CoordsIter, Densify, Distance, Euclidean, Geodesic, Geometry, Haversine,
    HaversineClosestPoint, Intersects, LineString, Point, Polygon, Relate, Translate,
};

use super::unwrapping::{self, validate_position};
use crate::engine::budget;
use crate::model::{Error, Result};

/// An upper bound on the distance between any two places on the globe, in metres.
const MAX_DISTANCE: f64 = 2.1e7;

/// An area, a line or a point on the globe: the union of its parts.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Place(pub(super) Vec<Part>);

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Part {
    /// A point, a line or a polygon, whose longitudes go on past ±180 where it crosses the antimeridian.
    pub shape: Geometry,
    /// In metres. A radius makes a point a circle, and a line a corridor.
    pub radius: f64,
}

impl Place {
    pub fn point(lon: f64, lat: f64) -> Result<Self> {
        Self::of_geometry(Point::new(lon, lat).into())
    }

    /// The whole globe.
    pub fn everywhere() -> Self {
        Self(vec![Part { shape: Point::new(0.0, 0.0).into(), radius: MAX_DISTANCE }])
    }

    /// A box that runs eastwards from `west`, so it crosses the antimeridian if `east` is the smaller.
    pub(super) fn rectangle([west, south, east, north]: [f64; 4]) -> Result<Self> {
        let first = validate_position(Coord { x: west, y: south })?;
        let last = validate_position(Coord { x: east, y: north })?;
        if south > north {
            return Err(Error::invalid(format!(
                "the box's south, {south}, lies north of {north}; give west, south, east and north"
            )));
        }
        let width = if east < west { (east - west).rem_euclid(360.0) } else { east - west };
        // No edge may be longer than 180°.
        let steps = if width > 180.0 { 4 } else { 1 };
        let along = |step: u8| match west + width * f64::from(step) / f64::from(steps) {
            _ if step == steps => east,
            x if x > 180.0 => x - 360.0,
            x => x,
        };
        let ring =
            (0..=steps).map(|step| (along(step), south)).chain((0..=steps).rev().map(|step| (along(step), north)));
        Self::of_geometry(if first == last {
            Point(first).into()
        } else {
            Polygon::new(ring.collect(), Vec::new()).into()
        })
    }

    /// The place, enlarged by `metres` in every direction.
    pub fn buffered(&self, metres: f64) -> Result<Self> {
        if metres.is_nan() || metres < 0.0 {
            return Err(Error::invalid("a radius is not negative"));
        }
        Ok(Self(
            self.0
                .iter()
                .map(|part| Part { radius: (part.radius + metres).min(MAX_DISTANCE), ..part.clone() })
                .collect(),
        ))
    }

    pub(super) fn of_geometry(geometry: Geometry) -> Result<Self> {
        let shape = match geometry {
            Geometry::Point(point) => Point(validate_position(point.0)?).into(),
            Geometry::LineString(line) => unwrapping::line(&line, 2, "a line")?.into(),
            Geometry::Polygon(polygon) => {
                let pieces = unwrapping::polygon(&polygon)?.into_iter();
                return Ok(Self(pieces.map(|piece| Part { shape: piece.into(), radius: 0.0 }).collect()));
            }
            Geometry::MultiPoint(all) => return all.into_iter().map(|one| Self::of_geometry(one.into())).collect(),
            Geometry::MultiLineString(all) => {
                return all.into_iter().map(|one| Self::of_geometry(one.into())).collect();
            }
            Geometry::MultiPolygon(all) => return all.into_iter().map(|one| Self::of_geometry(one.into())).collect(),
            Geometry::GeometryCollection(all) => return all.into_iter().map(Self::of_geometry).collect(),
            _ => return Err(Error::invalid("a place is made of points, lines and polygons")),
        };
        Ok(Self(vec![Part { shape, radius: 0.0 }]))
    }

    fn pairs<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = (&'a Part, &'a Part)> {
        self.0.iter().flat_map(|a| other.0.iter().map(move |b| (a, b)))
    }

    /// The distance between the nearest points of the two places.
    pub fn metres_to(&self, other: &Self) -> f64 {
        self.pairs(other).map(|(a, b)| a.metres_to(b)).fold(f64::INFINITY, f64::min)
    }

    /// A lower and an upper bound on the distance in metres, if both places are single points. They are computed on a
    /// sphere, in a tenth of the geodesic's time.
    pub fn distance_bounds(&self, other: &Self) -> Option<[f64; 2]> {
        /// The ellipsoid's radii of curvature are within 0.6% of the mean.
        const ERROR: f64 = 0.01;
        let point = |place: &Self| match place.0[..] {
            [Part { shape: Geometry::Point(point), radius: 0.0 }] => Some(point),
            _ => None,
        };
        let metres = Haversine.distance(point(self)?, point(other)?);
        metres.is_finite().then_some([metres * (1.0 - ERROR) - 1.0, metres * (1.0 + ERROR) + 1.0])
    }

    pub fn intersects(&self, other: &Self) -> bool {
        self.pairs(other)
            .any(|(a, b)| if a.radius + b.radius > 0.0 { a.metres_to(b) == 0.0 } else { a.shape_intersects(b) })
    }

    /// Whether the place lies inside the other, whose border counts as inside.
    pub fn is_within(&self, other: &Self) -> bool {
        self.0.iter().all(|a| other.0.iter().any(|b| a.is_within(b)) || a.is_within_union_of(other))
    }

    /// A conservative [`Self::is_within`], for reasoning about filters: if it holds, then whatever intersects this
    /// place, or is within it, surely does the same with the other.
    ///
    /// It leaves a margin, because radii are measured only approximately. Of the shapes that have a radius, it accepts
    /// only a circle as the outer one, because only that is convex.
    pub fn is_within_by_margin(&self, other: &Self) -> bool {
        let is_inside = |a: &Part, b: &Part| match (a.radius + b.radius > 0.0, &b.shape) {
            _ if a == b => true,
            (false, _) => a.is_within(b),
            (true, Geometry::Point(_)) => {
                b.radius < 5e6 && Part { radius: a.radius + 100.0 + 0.01 * b.radius, ..a.clone() }.is_within(b)
            }
            (true, _) => b.radius == 0.0 && Part { radius: 1.01 * a.radius + 100.0, ..a.clone() }.is_within(b),
        };
        self.0.iter().all(|a| other.0.iter().any(|b| is_inside(a, b)))
    }
}

impl FromIterator<Self> for Place {
    fn from_iter<I: IntoIterator<Item = Self>>(places: I) -> Self {
        Self(places.into_iter().flat_map(|place| place.0).collect())
    }
}

impl Part {
    /// The shape as it is, and shifted by 360° each way. It charges for comparing those with `other`.
    fn shifted_copies(&self, other: &Self) -> impl Iterator<Item = Geometry> {
        let own = self.shape.coords_count() as u64;
        let others = other.shape.coords_count() as u64;
        budget::charge(own + others + own * others / 32);
        [0.0, 360.0, -360.0].into_iter().map(|shift| self.shape.translate(shift, 0.0))
    }

    /// Whether the two shapes intersect, without their radii.
    pub fn shape_intersects(&self, other: &Self) -> bool {
        // All longitudes meet at a pole.
        let touches = |part: &Self, pole: f64| part.shape.coords_iter().any(|corner| corner.y == pole);
        self.shifted_copies(other).any(|shape| shape.intersects(&other.shape))
            || [90.0, -90.0].into_iter().any(|pole| touches(self, pole) && touches(other, pole))
    }

    /// The part's point, or its edges cut into pieces so short that each can be taken for an arc of a great circle.
    pub fn outline(&self) -> Vec<Geometry> {
        let lines: Vec<&LineString> = match &self.shape {
            Geometry::LineString(line) => vec![line],
            Geometry::Polygon(polygon) => [polygon.exterior()].into_iter().chain(polygon.interiors()).collect(),
            point => return vec![point.clone()],
        };
        let pieces = |line: &LineString| {
            budget::charge(line.lines().map(|edge| 1 + 2 * (edge.dx().abs() + edge.dy().abs()) as u64).sum());
            Euclidean.densify(line, 0.5).into()
        };
        lines.into_iter().map(pieces).collect()
    }

    pub fn metres_between_outlines(&self, other: &Self) -> f64 {
        let from_corners = |corners: &[Geometry], edges: &[Geometry]| {
            let corners = corners.iter().flat_map(Geometry::coords_iter).map(Point);
            let distances = corners.flat_map(|corner| edges.iter().map(move |edge| metres_from(corner, edge)));
            distances.fold(f64::INFINITY, f64::min)
        };
        let a = self.outline();
        let b = other.outline();
        from_corners(&a, &b).min(from_corners(&b, &a))
    }

    fn metres_to(&self, other: &Self) -> f64 {
        let apart = match (&self.shape, &other.shape) {
            (Geometry::Point(point), Geometry::Point(_)) => metres_from(*point, &other.shape),
            _ if self.shape_intersects(other) => 0.0,
            _ => self.metres_between_outlines(other),
        };
        (apart - self.radius - other.radius).max(0.0)
    }

    fn is_within(&self, other: &Self) -> bool {
        if other.radius > 0.0 || matches!(other.shape, Geometry::Point(_)) {
            let outline = self.outline();
            let core = Self { radius: 0.0, ..other.clone() };
            // A corridor that closes on itself may hold all of a polygon's outline, and not its middle.
            let middle =
                self.shape.centroid().filter(|at| matches!(&self.shape, Geometry::Polygon(it) if it.intersects(at)));
            let corners = outline.iter().flat_map(Geometry::coords_iter).map(Point).chain(middle);
            let mut corners = corners.map(|at| Self { shape: at.into(), radius: 0.0 });
            return corners.all(|corner| corner.metres_to(&core) + self.radius <= other.radius);
        }
        let is_core_inside = match self.shape {
            Geometry::Point(_) => self.shape_intersects(other),
            _ => self.shifted_copies(other).any(|shape| other.shape.relate(&shape).is_covers()),
        };
        is_core_inside && (self.radius == 0.0 || self.metres_between_outlines(other) >= self.radius)
    }
}

fn metres_from(point: Point, shape: &Geometry) -> f64 {
    budget::charge(8 + shape.coords_count() as u64);
    let nearest = match shape {
        Geometry::Point(other) => *other,
        _ => match shape.haversine_closest_point(&point) {
            Closest::Intersection(nearest) | Closest::SinglePoint(nearest) => nearest,
            Closest::Indeterminate => shape.coords_iter().next().map_or(point, Point),
        },
    };
    Geodesic.distance(point, nearest)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn place(text: &str) -> Place {
        text.parse().unwrap()
    }

    #[test]
    fn distances_are_geodesic_to_the_nearest_point() {
        // A degree of the equator is 111,319.5 m on WGS 84, and one of a meridian there 110,574.4 m.
        for (a, b, metres) in [
            ("POINT(0 0)", "POINT(1 0)", 111_319.5),
            ("POINT(179.5 0)", "POINT(-179.5 0)", 111_319.5),
            ("POINT(5 1)", "LINESTRING(0 0, 10 0)", 110_574.4),
            ("POINT(5 1)", "POLYGON((0 0, 10 0, 10 -5, 0 -5, 0 0))", 110_574.4),
            ("POINT(5 -1)", "POLYGON((0 0, 10 0, 10 -5, 0 -5, 0 0))", 0.0),
            ("POINT(0 0)", "0,1 11.3195", 100_000.0),
        ] {
            let found = place(a).metres_to(&place(b));
            assert!((found - metres).abs() < 1.0, "{a} to {b}: {found}");
        }
    }

    #[test]
    fn areas_work_across_the_antimeridian_and_round_a_pole() {
        let pacific = place("POLYGON((170 -5, -170 -5, -170 5, 170 5, 170 -5))");
        let arctic = place("80,0 80,120 80,-120 80,0");
        let inside = |area: &Place, points: [&str; 3]| points.map(|point| place(point).is_within(area));
        assert_eq!(inside(&pacific, ["0,175", "0,-175", "0,0"]), [true, true, false]);
        assert_eq!(inside(&arctic, ["85,-60", "89,179", "70,0"]), [true, true, false]);
        assert_eq!(inside(&pacific, ["0,180 500", "0,180 600", "0,179 1,-179 2,179 0,179"]), [true, false, true]);
        for area in [pacific, arctic, place("0,1 5; 1,1 2,2 3,1 1,1")] {
            assert_eq!(place(&area.to_string()), area);
        }
    }

    #[test]
    fn the_geodesic_lies_within_the_spheres_bounds() {
        for mut random in crate::engine::testing::seeds(2000).map(fastrand::Rng::with_seed) {
            let lon = 360.0 * random.f64() - 180.0;
            let lat = 180.0 * random.f64() - 90.0;
            let reach = 180.0 * random.f64().powi(4);
            let a = Place::point(lon, lat).unwrap();
            let b = Place::point(lon + reach * random.f64(), (lat - reach * random.f64()).max(-90.0)).unwrap();
            let [min, max] = a.distance_bounds(&b).unwrap();
            assert!((min..=max).contains(&a.metres_to(&b)), "{a} {b}");
        }
    }
}
