//! The boxes in longitude and latitude that hold a place.

use geo::{BoundingRect, Rect};

use super::Place;

/// The shortest degree of a meridian, and that of the equator, in metres and rounded down.
const DEGREE: f64 = 110_000.0;
/// Distances are measured to pieces of great circles, which leave an edge by less than this many degrees.
const MARGIN: f64 = 0.001;

impl Place {
    /// West, south, east and north, within ±180 and ±90. Two places that intersect have two boxes that do.
    pub fn boxes(&self) -> Vec<[f64; 4]> {
        let of_parts = self.0.iter().filter_map(|part| Some(boxes(part.shape.bounding_rect()?, part.radius)));
        of_parts.flatten().collect()
    }
}

fn boxes(core: Rect, radius: f64) -> Vec<[f64; 4]> {
    let reach = radius / DEGREE + MARGIN;
    let (south, north) = ((core.min().y - reach).max(-90.0), (core.max().y + reach).min(90.0));
    let stretch = reach / south.abs().max(north.abs()).to_radians().cos();
    let width = core.width() + 2.0 * stretch;
    if width >= 360.0 {
        return vec![[-180.0, south, 180.0, north]];
    }
    let west = (core.min().x - stretch + 180.0).rem_euclid(360.0) - 180.0;
    let wrapped = (west + width > 180.0).then_some([-180.0, south, west + width - 360.0, north]);
    [[west, south, (west + width).min(180.0), north]].into_iter().chain(wrapped).collect()
}
