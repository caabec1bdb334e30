//! Joins the parts of places in a plane, so that no seam is left where two parts meet, or where one meets itself round
//! the globe.

use geo::orient::{Direction, Orient};
use geo::{
    BoundingRect, Coord, CoordsIter, Geometry, MapCoords, MultiLineString, MultiPoint, MultiPolygon, Polygon, Translate,
};

use crate::engine::budget;

/// A union is computed in integers, which moves a corner by less than this share of the plane's size.
const ROUNDING: f64 = 1e-8;
/// An upper bound, in degrees, on the rounding error of adding 360 to a longitude.
const SHIFT_ERROR: f64 = 1e-11;

/// The least and the greatest longitude.
pub fn span<'a>(shapes: impl IntoIterator<Item = &'a Geometry>) -> [f64; 2] {
    let bounds = shapes.into_iter().filter_map(Geometry::bounding_rect);
    bounds.fold([f64::INFINITY, f64::NEG_INFINITY], |[west, east], it| [west.min(it.min().x), east.max(it.max().x)])
}

/// Each copy of the shape, shifted by a multiple of 360°, that overlaps a span of longitudes.
pub fn repeated(shape: &Geometry, [west, east]: [f64; 2]) -> impl Iterator<Item = Geometry> {
    let [from, to] = span([shape]);
    let turns = ((west - to) / 360.0).ceil() as i32..=((east - from) / 360.0).floor() as i32;
    turns.map(move |turn| {
        budget::charge(8 * shape.coords_count() as u64);
        shape.translate(360.0 * f64::from(turn), 0.0)
    })
}

/// The longitudes and latitudes that the corners of some shapes have. A union's corners are snapped back to them, so
/// that a border which two places share stays shared despite rounding.
pub struct SnapGrid {
    longitudes: Vec<f64>,
    latitudes: Vec<f64>,
    tolerance: f64,
}

impl SnapGrid {
    pub fn of<'a>(shapes: impl IntoIterator<Item = &'a Geometry>) -> Self {
        let (mut longitudes, mut latitudes): (Vec<_>, Vec<_>) =
            shapes.into_iter().flat_map(Geometry::coords_iter).map(|corner| corner.x_y()).unzip();
        let mut size = 0.0_f64;
        for axis in [&mut longitudes, &mut latitudes] {
            axis.sort_unstable_by(f64::total_cmp);
            axis.dedup_by(|next, kept| *next - *kept < SHIFT_ERROR);
            size = size.max(axis.last().zip(axis.first()).map_or(0.0, |(last, first)| last - first));
        }
        Self { longitudes, latitudes, tolerance: size * ROUNDING + SHIFT_ERROR }
    }

    fn snap(&self, corner: Coord) -> Coord {
        let nearest = |axis: &[f64], value: f64| {
            let next = axis.partition_point(|other| *other < value);
            let neighbours = axis[next.saturating_sub(1)..].iter().take(2).copied();
            let best = neighbours.min_by(|a, b| (a - value).abs().total_cmp(&(b - value).abs()));
            best.filter(|best| (best - value).abs() <= self.tolerance).unwrap_or(value)
        };
        Coord { x: nearest(&self.longitudes, corner.x), y: nearest(&self.latitudes, corner.y) }
    }

    /// The union of some of the shapes that the grid was made from. `None` if they are of several dimensions.
    pub fn union(&self, shapes: &[Geometry]) -> Option<Geometry> {
        fn all<T: TryFrom<Geometry>>(shapes: &[Geometry]) -> Option<Vec<T>> {
            shapes.iter().map(|shape| shape.clone().try_into().ok()).collect()
        }
        let union = |polygons: Vec<Polygon>| match polygons.len() {
            1 => MultiPolygon(polygons),
            _ => geo::unary_union(&MultiPolygon(polygons).orient(Direction::Default)),
        };
        let joined: Geometry = all(shapes)
            .map(|points| MultiPoint(points).into())
            .or_else(|| Some(MultiLineString(all(shapes)?).into()))
            .or_else(|| Some(union(all(shapes)?).into()))?;
        Some(joined.map_coords(|corner| self.snap(corner)))
    }
}
