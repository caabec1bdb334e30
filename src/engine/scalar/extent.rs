//! The boxes in longitude and latitude that hold a place.

use geo::{BoundingRect, CoordsIter, Rect};

use super::Place;
use super::place::Part;
use crate::engine::budget;

/// The shortest degree of a meridian, and that of the equator, in metres and rounded down.
const DEGREE: f64 = 110_000.0;
/// Distances are measured to pieces of great circles, which leave an edge by less than this many degrees.
const MARGIN: f64 = 0.001;

impl Place {
    /// West, south, east and north, within ±180 and ±90. Two places that intersect have two boxes that do.
    pub fn bounding_boxes(&self) -> Vec<[f64; 4]> {
        self.0.iter().flat_map(Part::boxes).collect()
    }
}

impl Part {
    /// The box that holds it with its radius, with longitudes that run on as its own do.
    pub fn reach(&self) -> Option<Rect> {
        let core = self.shape.bounding_rect()?;
        let reach = self.radius / DEGREE + MARGIN;
        let south = (core.min().y - reach).max(-90.0);
        let north = (core.max().y + reach).min(90.0);
        let stretch = (reach / south.abs().max(north.abs()).to_radians().cos()).min(180.0);
        Some(Rect::new((core.min().x - stretch, south), (core.max().x + stretch, north)))
    }

    fn boxes(&self) -> Vec<[f64; 4]> {
        let Some(reach) = self.reach() else { return Vec::new() };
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

    /// By their boxes.
    pub fn may_meet(&self, other: &Self) -> bool {
        let meet = |a: &[f64; 4], b: &[f64; 4]| a[0] <= b[2] && b[0] <= a[2] && a[1] <= b[3] && b[1] <= a[3];
        budget::charge(1 + (self.shape.coords_count() + other.shape.coords_count()) as u64 / 8);
        let others = other.boxes();
        self.boxes().iter().any(|a| others.iter().any(|b| meet(a, b)))
    }
}
