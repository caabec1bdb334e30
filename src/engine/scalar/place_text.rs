//! Parses and writes places, in the forms that feeds and users have them.
//!
//! | Form | Example |
//! |---|---|
//! | [GeoJSON](https://www.rfc-editor.org/rfc/rfc7946) | `{"type": "Point", "coordinates": [4.9, 52.4]}` |
//! | Coordinates in an object | `{"lat": 52.4, "lon": 4.9, "radius_km": 10}` |
//! | A box | `{"bbox": [4, 52, 5, 53]}` or `BOX(4 52, 5 53)` |
//! | WKT | `POINT(4.9 52.4)` |
//! | A circle or polygon of CAP, the Common Alerting Protocol | `52.4,4.9 10` |

use std::fmt::{self, Display};
use std::str::FromStr;

use geo::{Coord, Geometry, LineString, MapCoords, Point, Polygon, Translate};
use serde_json::{Value, json};
use wkt::{ToWkt, Wkt};

use super::place::Part;
use super::topology::span;
use super::unwrapping::with_short_edges;
use super::{Number, Place};
use crate::model::{Error, Result, excerpt};

const FORMS: &str =
    "give a GeoJSON geometry, WKT, {\"lat\": …, \"lon\": …}, {\"bbox\": […]}, or `lat,lon` pairs as in CAP";
const LATITUDE: [&str; 2] = ["lat", "latitude"];
const LONGITUDE: [&str; 4] = ["lon", "lng", "long", "longitude"];
/// The other fields that a place's object may have. A height is accepted and ignored, as in GeoJSON.
const OTHER_FIELDS: [&str; 4] = ["bbox", "radius_km", "alt", "altitude"];
const CRS84: &str = "<http://www.opengis.net/def/crs/OGC/1.3/CRS84>";
/// In this reference system the latitude comes first.
const EPSG_4326: &str = "<http://www.opengis.net/def/crs/EPSG/0/4326>";
/// The most collections that WKT may have, since its parser recurses for each.
const MAX_COLLECTIONS: usize = 8;
/// How deeply a place's JSON may be nested when it is given as text.
const MAX_NESTING: usize = 16;

fn not_a_place(what: &str) -> Error {
    Error::invalid(format!("`{}` is not a place; {FORMS}", excerpt(what, 80)))
}

fn number(text: &str) -> Option<f64> {
    Some(Number::parse(text)?.to_f64())
}

fn degrees(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| number(value.as_str()?))
}

/// The offset just after the bracket that closes the first one. The parser of WKT would ignore what follows.
fn end_of_geometry(wkt: &str) -> usize {
    let mut depth = 0;
    let closes = |byte: u8| {
        depth += i64::from(byte == b'(') - i64::from(byte == b')');
        byte == b')' && depth == 0
    };
    wkt.bytes().position(closes).map_or(wkt.len(), |end| end + 1)
}

fn list<T>(value: &Value, read: impl FnMut(&Value) -> Option<T>) -> Option<Vec<T>> {
    value.as_array()?.iter().map(read).collect()
}

/// Parses places leniently. It closes a ring that was left open, and notes that for callers that are strict.
#[derive(Default)]
struct PlaceParser {
    has_open_ring: bool,
}

impl PlaceParser {
    fn polygon(&mut self, rings: Vec<LineString>) -> Option<Polygon> {
        self.has_open_ring |= !rings.iter().all(LineString::is_closed);
        let mut rings = rings.into_iter();
        Some(Polygon::new(rings.next()?, rings.collect()))
    }

    fn geo_json(&mut self, value: &Value) -> Option<Geometry> {
        let position = |value: &Value| Some(Coord { x: value.get(0)?.as_f64()?, y: value.get(1)?.as_f64()? });
        let line = |value: &Value| list(value, position).map(LineString);
        let coordinates = &value["coordinates"];
        Some(match value.get("type")?.as_str()? {
            "Point" => Point(position(coordinates)?).into(),
            "LineString" => line(coordinates)?.into(),
            "Polygon" => self.polygon(list(coordinates, line)?)?.into(),
            "MultiPoint" => geo::MultiPoint::from(list(coordinates, position)?).into(),
            "MultiLineString" => geo::MultiLineString(list(coordinates, line)?).into(),
            "MultiPolygon" => geo::MultiPolygon(list(coordinates, |rings| self.polygon(list(rings, line)?))?).into(),
            "GeometryCollection" => {
                Geometry::GeometryCollection(list(&value["geometries"], |one| self.geo_json(one))?.into())
            }
            _ => return None,
        })
    }

    /// Parses `lat,lon`, `lat,lon km`, or a ring of `lat,lon`. `None` if the text has none of these forms.
    fn cap(&mut self, text: &str) -> Option<Result<Place>> {
        let position =
            |pair: &str| pair.split_once(',').and_then(|(lat, lon)| Some(Coord { x: number(lon)?, y: number(lat)? }));
        let text = text.replace(", ", ",");
        let (shape, km) = match text.split_whitespace().collect::<Vec<_>>()[..] {
            [pair] => (Point(position(pair)?).into(), 0.0),
            [pair, km] => (Point(position(pair)?).into(), number(km)?),
            ref pairs => {
                (self.polygon(vec![pairs.iter().map(|pair| position(pair)).collect::<Option<_>>()?])?.into(), 0.0)
            }
        };
        Some(Place::of_geometry(shape).and_then(|place| place.buffered(km * 1000.0)))
    }

    fn note_rings(&mut self, parsed: &Wkt) {
        let polygons = match parsed {
            Wkt::Polygon(one) => std::slice::from_ref(one),
            Wkt::MultiPolygon(all) => all.polygons(),
            Wkt::GeometryCollection(all) => return all.geometries().iter().for_each(|one| self.note_rings(one)),
            _ => &[],
        };
        let mut rings = polygons.iter().flat_map(|polygon| polygon.rings());
        self.has_open_ring |= rings.any(|ring| ring.coords().first() != ring.coords().last());
    }

    /// Parses WKT, or `BOX(west south, east north)`. A number after the geometry buffers it by that many kilometres.
    fn wkt(&mut self, written: &str) -> Result<Place> {
        let text = written.trim_start_matches(CRS84).trim_start_matches(EPSG_4326).trim().to_ascii_uppercase();
        if text.matches("COLLECTION").count() > MAX_COLLECTIONS {
            return Err(Error::invalid(format!("the WKT has more than {MAX_COLLECTIONS} collections")));
        }
        let (text, km) = text.split_at(end_of_geometry(&text));
        let km = if km.is_empty() { 0.0 } else { number(km).ok_or_else(|| not_a_place(written))? };
        if let Some(corners) = text.strip_prefix("BOX") {
            let numbers =
                corners.split(['(', ')', ',', ' ']).filter(|it| !it.is_empty()).map(number).collect::<Option<Vec<_>>>();
            return Place::rectangle(numbers.and_then(|all| all.try_into().ok()).ok_or_else(|| not_a_place(written))?)?
                .buffered(km * 1000.0);
        }
        let parsed: Wkt = text.parse().map_err(|_| not_a_place(written))?;
        self.note_rings(&parsed);
        let shape = Geometry::try_from(parsed).map_err(|_| not_a_place(written))?;
        let shape = if written.starts_with(EPSG_4326) {
            shape.map_coords(|Coord { x, y }| Coord { x: y, y: x })
        } else {
            shape
        };
        Place::of_geometry(shape)?.buffered(km * 1000.0)
    }

    fn text(&mut self, text: &str) -> Result<Place> {
        if text.trim_start().starts_with('{') {
            return self.json(&crate::engine::json::parse(text, MAX_NESTING)?);
        }
        self.plain(text)
    }

    /// Parses WKT or CAP's forms. Several of them, separated by semicolons, stand for their union.
    fn plain(&mut self, text: &str) -> Result<Place> {
        let parts = text.split(';').map(str::trim).filter(|text| !text.is_empty());
        require_non_empty(parts.map(|text| self.cap(text).unwrap_or_else(|| self.wkt(text))).collect::<Result<_>>()?)
    }

    /// `None` if the object does not have the form of a place. An error if it has, but is not a valid one.
    fn object(&mut self, value: &Value) -> Option<Result<Place>> {
        let field = |names: &[&str]| degrees(names.iter().find_map(|name| value.get(name))?);
        let place = match (field(&LATITUDE), field(&LONGITUDE)) {
            (Some(lat), Some(lon)) => Place::point(lon, lat),
            _ if value.get("type").is_none() => Place::rectangle(list(value.get("bbox")?, degrees)?.try_into().ok()?),
            _ => Place::of_geometry(with_short_edges(&self.geo_json(value)?)).and_then(require_non_empty),
        };
        let km = value.get("radius_km").map_or(Some(0.0), degrees)?;
        Some(place.and_then(|place| place.buffered(km * 1000.0)))
    }

    fn json(&mut self, value: &Value) -> Result<Place> {
        let is_feature = value["type"] == "Feature";
        let geometry = if is_feature { &value["geometry"] } else { value };
        match geometry {
            // JSON in a feature's text could hold another feature, and so on past any limit on nesting.
            Value::String(text) if is_feature => self.plain(text),
            Value::String(text) => self.text(text),
            _ => self.object(geometry).unwrap_or_else(|| Err(not_a_place(&geometry.to_string()))),
        }
    }
}

fn require_non_empty(place: Place) -> Result<Place> {
    if place.0.is_empty() { Err(Error::invalid("the place is empty")) } else { Ok(place) }
}

impl Place {
    /// Parses a place leniently. It accepts what feeds have, such as a polygon whose edges cross.
    pub fn of_json(value: &Value) -> Result<Self> {
        PlaceParser::default().json(value)
    }

    /// Parses an area or a location that a user gives, and can correct. It refuses unknown fields, open rings and
    /// invalid polygons.
    pub fn parse_strict(value: &Value) -> Result<Self> {
        if let Some(text) = value.as_str().filter(|text| text.trim_start().starts_with('{')) {
            return Self::parse_strict(&crate::engine::json::parse(text, MAX_NESTING)?);
        }
        let mut parser = PlaceParser::default();
        let place = parser.json(value)?;
        let mut names = value.as_object().into_iter().flat_map(|fields| fields.keys());
        let is_known = |name: &str| match value.get("type") {
            // GeoJSON allows foreign members.
            Some(_) => name == "radius_km" || !name.starts_with("radius"),
            None => LATITUDE.iter().chain(&LONGITUDE).chain(&OTHER_FIELDS).any(|known| *known == name),
        };
        if let Some(name) = names.find(|name| !is_known(name)) {
            return Err(Error::invalid(format!("`{}` is unknown; a circle has `radius_km`", excerpt(name, 60))));
        }
        if parser.has_open_ring {
            return Err(Error::invalid("the polygon's ring is not closed; repeat its first position at its end"));
        }
        place.validated()
    }

    /// The place that an object in a record stands for, if it is one.
    pub fn of_object(value: &Value) -> Option<Self> {
        PlaceParser::default().object(value)?.ok()
    }

    /// The error of the first object in a record that has the form of a place, but is not a valid one.
    pub fn first_error_in(value: &Value) -> Option<Error> {
        match value {
            Value::Array(items) => items.iter().find_map(Self::first_error_in),
            Value::Object(fields) => PlaceParser::default()
                .object(value)
                .map_or_else(|| fields.values().find_map(Self::first_error_in), Result::err),
            _ => None,
        }
    }

    /// Rewrites a GeoJSON geometry whose edges of more than 180° are meant to go the short way, as those of WKT do, so
    /// that it means the same by GeoJSON's rule. `None` if that makes no difference.
    pub fn unwrapped_geojson(value: &Value) -> Option<Value> {
        let written = PlaceParser::default().geo_json(value)?;
        let straight = Self::of_geometry(with_short_edges(&written)).ok();
        let parts = Self::of_geometry(written).ok()?.0;
        let shapes = parts.iter().map(|part| with_short_edges(&part.shape));
        if straight.is_some_and(|straight| shapes.eq(straight.0.into_iter().map(|part| part.shape))) {
            return None;
        }
        let mut fields = value.as_object()?.clone();
        fields.retain(|name, _| !["coordinates", "geometries"].contains(&name.as_str()));
        let geometries = parts.iter().map(Part::as_geojson).collect::<Option<Vec<_>>>();
        let mut geometry = match geometries.as_deref() {
            Some([only]) => only.clone(),
            Some(all) => json!({"type": "GeometryCollection", "geometries": all}),
            None => {
                let metres = 1000.0 * value.get("radius_km").map_or(Some(0.0), degrees)?;
                return Some(json!({"type": "Feature", "geometry": Self(parts).buffered(metres).ok()?.to_string()}));
            }
        };
        fields
            .into_iter()
            .for_each(|(name, field)| _ = geometry.as_object_mut().map(|own| own.entry(name).or_insert(field)));
        Some(geometry)
    }

    /// Whether the place can be written as standard WKT, which has no radii.
    pub fn is_wkt(&self) -> bool {
        self.0.iter().all(|part| part.radius == 0.0)
    }
}

impl FromStr for Place {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        PlaceParser::default().text(text)
    }
}

impl Part {
    /// `None` if the part winds round the globe too often for longitudes within ±360.
    fn as_geojson(&self) -> Option<Value> {
        let [west, east] = span([&self.shape]);
        let shift = [0.0, -360.0, 360.0].into_iter().find(|shift| west + shift >= -360.0 && east + shift <= 360.0)?;
        let position = |at: &Coord| [at.x, at.y].map(|it| if it.fract() == 0.0 { json!(it as i32) } else { json!(it) });
        let line = |line: &LineString| line.coords().map(position).collect::<Vec<_>>();
        Some(match self.shape.translate(shift, 0.0) {
            Geometry::Point(point) => json!({"type": "Point", "coordinates": position(&point.0)}),
            Geometry::LineString(it) => json!({"type": "LineString", "coordinates": line(&it)}),
            Geometry::Polygon(it) => {
                let rings: Vec<_> = [it.exterior()].into_iter().chain(it.interiors()).map(line).collect();
                json!({"type": "Polygon", "coordinates": rings})
            }
            _ => return None,
        })
    }

    /// The shape as WKT. A longitude beyond ±360 is wrapped, since it could not be parsed again.
    fn to_wkt_text(&self) -> String {
        self.shape.map_coords(|at| if at.x.abs() > 360.0 { Coord { x: at.x % 360.0, ..at } } else { at }).wkt_string()
    }
}

impl Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = |part: &Part| match (&part.shape, part.radius / 1000.0) {
            (_, 0.0) => part.to_wkt_text(),
            (Geometry::Point(centre), km) => format!("{},{} {km}", centre.y(), centre.x()),
            (_, km) => format!("{} {km}", part.to_wkt_text()),
        };
        match &self.0.iter().map(text).collect::<Vec<_>>()[..] {
            parts @ [_, _, ..] if self.is_wkt() => write!(f, "GEOMETRYCOLLECTION({})", parts.join(",")),
            parts => f.write_str(&parts.join("; ")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_geojson_edge_is_straight_however_long_and_stays_so_as_text() {
        let ring = |west: i32, east: i32| json!([[west, 20], [east, 20], [east, 70], [west, 70], [west, 20]]);
        let line = json!({"type": "LineString", "coordinates": [[-130, 40], [60, 40]]});
        for (geometry, outside) in [
            (json!({"type": "Polygon", "coordinates": [ring(-130, 60)]}), "40,140"),
            (json!({"type": "Polygon", "coordinates": [ring(170, -170)]}), "40,180"),
            (json!({"type": "Polygon", "coordinates": [[[-130, 20], [0, 70], [60, 20]]]}), "21,140"),
            (json!({"type": "MultiPolygon", "coordinates": [[ring(-180, 180)]]}), "0,0"),
            (json!({"type": "MultiLineString", "coordinates": [line["coordinates"]], "radius_km": 5}), "40,140"),
            (json!({"type": "GeometryCollection", "geometries": [line]}), "40,140"),
        ] {
            let place = Place::of_json(&geometry).unwrap();
            let holds = |point: &str| point.parse::<Place>().unwrap().is_within(&place);
            assert!(holds("40,10") && !holds(outside), "{geometry}");
            assert_eq!(place.to_string().parse::<Place>().unwrap(), place);
        }
    }

    #[test]
    fn unwrapped_geojson_is_the_place_that_the_same_positions_are_in_wkt() {
        for ring in [
            vec![[170, -10], [-170, -10], [-170, 10], [170, 10], [170, -10]],
            vec![[-170, 70], [-50, 70], [70, 70], [-170, 70]],
            vec![[170, -70], [-70, -70], [50, -70], [170, -70]],
        ] {
            let wkt = ring.iter().map(|[x, y]| format!("{x} {y}")).collect::<Vec<_>>().join(", ");
            let unwrapped = Place::unwrapped_geojson(&json!({"type": "Polygon", "coordinates": [ring]})).unwrap();
            let relation =
                Place::parse_strict(&unwrapped).unwrap().relation(&format!("POLYGON(({wkt}))").parse().unwrap());
            assert!(relation.unwrap().is_equal_topo(), "{unwrapped}");
            assert_eq!(Place::unwrapped_geojson(&unwrapped), None);
        }
    }

    #[test]
    fn a_features_geometry_is_an_object_or_plain_text_and_never_more_json() {
        let feature = |geometry: Value| json!({"type": "Feature", "geometry": geometry});
        let point = feature(json!({"type": "Point", "coordinates": [1, 2]}));
        assert_eq!(Place::of_json(&point).unwrap(), Place::of_json(&feature("POINT(1 2)".into())).unwrap());
        assert!(Place::of_json(&point.to_string().into()).is_ok());
        assert!(Place::of_json(&feature(point.to_string().into())).is_err());
        assert!(Place::of_json(&feature(point)).is_err());
    }
}
