//! The bounding boxes of places, in longitude and latitude, for spatial indexes and for quick rejection.

use geo::{BoundingRect, CoordsIter, Rect};

use super::Place;
use super::place::Part;
use crate::engine::budget;

/// A lower bound on the metres in a degree of a meridian or of the equator. It is rounded down, so that a box is never
/// too small.
const METRES_PER_DEGREE: f64 = 110_000.0;
/// Distances are measured to pieces of great circles, which depart from an edge by less than this many degrees.
const MARGIN_DEGREES: f64 = 0.001;

impl Place {
    /// Boxes that cover the place, each as west, south, east and north, within ±180 and ±90. If two places intersect,
    /// then a box of one intersects a box of the other.
    pub fn bounding_boxes(&self) -> Vec<[f64; 4]> {
        self.0.iter().flat_map(Part::boxes).collect()
    }
}

impl Part {
    /// The box that holds the part with its radius. Its longitudes may run past ±180, as the part's own do.
    pub fn bounds_with_radius(&self) -> Option<Rect> {
        let core = self.shape.bounding_rect()?;
        let degrees = self.radius / METRES_PER_DEGREE + MARGIN_DEGREES;
        let south = (core.min().y - degrees).max(-90.0);
        let north = (core.max().y + degrees).min(90.0);
        let stretch = (degrees / south.abs().max(north.abs()).to_radians().cos()).min(180.0);
        Some(Rect::new((core.min().x - stretch, south), (core.max().x + stretch, north)))
    }

    /// One box, or two if the part crosses the antimeridian.
    fn boxes(&self) -> Vec<[f64; 4]> {
        let Some(reach) = self.bounds_with_radius() else { return Vec::new() };
        let south = reach.min().y;
        let north = reach.max().y;
        let width = reach.width();
        if width >= 360.0 {
            return vec![[-180.0, south, 180.0, north]];
        }
        let west = (reach.min().x + 180.0).rem_euclid(360.0) - 180.0;
        let wrapped = (west + width > 180.0).then_some([-180.0, south, west + width - 360.0, north]);
        [[west, south, (west + width).min(180.0), north]].into_iter().chain(wrapped).collect()
    }

    /// Whether the bounding boxes of two parts intersect.
    pub fn may_intersect(&self, other: &Self) -> bool {
        let meet = |a: &[f64; 4], b: &[f64; 4]| a[0] <= b[2] && b[0] <= a[2] && a[1] <= b[3] && b[1] <= a[3];
        budget::charge(1 + (self.shape.coords_count() + other.shape.coords_count()) as u64 / 8);
        let others = other.boxes();
        self.boxes().iter().any(|a| others.iter().any(|b| meet(a, b)))
    }
}
