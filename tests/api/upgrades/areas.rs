//! Places that were stored when a long GeoJSON edge went across the antimeridian.

use super::Kept;
use crate::harness::*;

#[test]
fn stored_places_across_the_antimeridian_stay_where_they_were() {
    let kept = Kept::open("format-4");
    let officer = kept.gateway.officer();
    officer.put("/v1/subscriptions/geojson", officer.get("/v1/subscriptions/geojson").ok()).ok();
    let near = json!({"consumers": ["fleet"], "sources": ["sea"], "filter": "within(at, consumer.location)"});
    officer.put("/v1/subscriptions/fleet", near).is(201);
    for (name, lon) in [("Greenwich", 0), ("Pacific", -175)] {
        officer.report(&format!("sea?area=0,{lon}"), json!({"name": name, "at": {"lat": 0, "lon": lon}}));
    }
    for consumer in ["geojson", "wkt", "constant", "fleet"] {
        assert_eq!(officer.got(consumer, "/data/name"), json!(["Pacific"]), "{consumer}");
    }
    let storms = |area: &str| officer.post("/v1/query", json!({"sources": ["storms"], "area": area})).items().len();
    assert_eq!([storms("0,0"), storms("0,-175")], [0, 1]);
}
