//! Whether a place is well formed, and how two lie to each other by the nine-intersection model.

use geo::line_intersection::line_intersection;
use geo::relate::IntersectionMatrix;
use geo::{
    Area, BoundingRect, Geometry, LinesIter, MultiLineString, MultiPoint, MultiPolygon, Polygon, Relate, Translate,
};
use geo::{BooleanOps, CoordsIter};
use rstar::RTree;

use super::Place;
use crate::budget;
use crate::model::{Error, Result};

/// Pairs of edges that one check may compare.
const MOST_PAIRS: usize = 5_000_000;

fn check(polygon: &Polygon) -> Result<()> {
    let edges = RTree::bulk_load(polygon.lines_iter().collect());
    for (index, (a, b)) in edges.intersection_candidates_with_other_tree(&edges).enumerate() {
        if index == MOST_PAIRS {
            return Err(Error::over_limit(format!(
                "the polygon has more than {MOST_PAIRS} pairs of edges that come close; simplify it"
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
    /// Refuses a polygon that has no inside, or no clear one.
    pub(super) fn valid(self) -> Result<Self> {
        self.0
            .iter()
            .try_for_each(|part| if let Geometry::Polygon(polygon) = &part.shape { check(polygon) } else { Ok(()) })?;
        Ok(self)
    }

    /// Its parts as one geometry, each at the turn of the globe that is nearest to a longitude. They must be of one dimension.
    fn flattened(&self, near: f64) -> Option<Geometry> {
        let turned = self.0.iter().map(|part| {
            let turns = ((near - part.shape.bounding_rect()?.center().x) / 360.0).round();
            (part.radius == 0.0).then(|| part.shape.translate(360.0 * turns, 0.0))
        });
        let shapes: Vec<_> = turned.collect::<Option<_>>()?;
        fn all<T: TryFrom<Geometry>>(shapes: &[Geometry]) -> Option<Vec<T>> {
            shapes.iter().map(|shape| shape.clone().try_into().ok()).collect()
        }
        let union = |polygons: Vec<Polygon>| match &polygons[..] {
            [only] => only.clone().into(),
            _ => polygons.iter().fold(MultiPolygon(Vec::new()), |all, one| all.union(one)).into(),
        };
        all(&shapes)
            .map(|points| MultiPoint(points).into())
            .or_else(|| Some(MultiLineString(all(&shapes)?).into()))
            .or_else(|| all(&shapes).map(union))
    }

    /// `None` if either is not valid, or has a radius, or parts of several dimensions.
    pub fn relation(&self, other: &Self) -> Option<IntersectionMatrix> {
        let size = |place: &Self| place.0.iter().map(|part| part.shape.coords_count() as u64).sum::<u64>();
        budget::charge(100 + (size(self) + size(other)).pow(2) / 8);
        let near = other.0.first()?.shape.bounding_rect()?.center().x;
        Some(self.clone().valid().ok()?.flattened(near)?.relate(&other.clone().valid().ok()?.flattened(near)?))
    }
}
