//! The ways to write a place: GeoJSON, `{"lat", "lon"}`, WKT, and CAP's polygons and circles.

use std::fmt::{self, Display};
use std::str::FromStr;

use geo::{Coord, Geometry, LineString, Point, Polygon};
use serde_json::Value;
use wkt::{ToWkt, TryFromWkt};

use super::place::Part;
use super::{Number, Place};
use crate::model::{Error, Result, excerpt};

const FORMS: &str = "give a GeoJSON geometry, WKT, {\"lat\": …, \"lon\": …}, or `lat,lon` pairs as in CAP";
const CRS84: &str = "<http://www.opengis.net/def/crs/OGC/1.3/CRS84>";
/// The parser of WKT recurses for each collection.
const MOST_COLLECTIONS: usize = 8;

fn not_a_place(what: &str) -> Error {
    Error::invalid(format!("`{}` is not a place; {FORMS}", excerpt(what, 80)))
}

fn degrees(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| Some(Number::read(value.as_str()?)?.approximate()))
}

fn list<T>(value: &Value, read: impl Fn(&Value) -> Option<T>) -> Option<Vec<T>> {
    value.as_array()?.iter().map(read).collect()
}

fn geo_json(value: &Value) -> Option<Geometry> {
    let position = |value: &Value| Some(Coord { x: value.get(0)?.as_f64()?, y: value.get(1)?.as_f64()? });
    let line = |value: &Value| list(value, position).map(LineString);
    let polygon = |value: &Value| {
        let mut rings = list(value, line)?.into_iter();
        Some(Polygon::new(rings.next()?, rings.collect()))
    };
    let coordinates = &value["coordinates"];
    Some(match value.get("type")?.as_str()? {
        "Point" => Point(position(coordinates)?).into(),
        "LineString" => line(coordinates)?.into(),
        "Polygon" => polygon(coordinates)?.into(),
        "MultiPoint" => geo::MultiPoint::from(list(coordinates, position)?).into(),
        "MultiLineString" => geo::MultiLineString(list(coordinates, line)?).into(),
        "MultiPolygon" => geo::MultiPolygon(list(coordinates, polygon)?).into(),
        "GeometryCollection" => Geometry::GeometryCollection(list(&value["geometries"], geo_json)?.into()),
        _ => return None,
    })
}

/// `lat,lon`, `lat,lon km`, or a ring of `lat,lon`.
fn cap(text: &str) -> Option<Result<Place>> {
    let number = |text: &str| Some(Number::read(text)?.approximate());
    let position =
        |pair: &str| pair.split_once(',').and_then(|(lat, lon)| Some(Coord { x: number(lon)?, y: number(lat)? }));
    let text = text.replace(", ", ",");
    Some(match text.split_whitespace().collect::<Vec<_>>()[..] {
        [pair] => position(pair).map(|centre| Place::point(centre.x, centre.y))?,
        [pair, km] => Place::circle(
            position(pair)?.x,
            position(pair)?.y,
            number(km).filter(|km| (0.0..1e6).contains(km))? * 1000.0,
        ),
        ref pairs => {
            let ring = pairs.iter().map(|pair| position(pair)).collect::<Option<Vec<_>>>()?;
            Place::of_geometry(Polygon::new(LineString(ring), Vec::new()).into())
        }
    })
}

fn wkt(text: &str) -> Result<Place> {
    let text = text.strip_prefix(CRS84).unwrap_or(text).to_ascii_uppercase();
    if text.matches("COLLECTION").count() > MOST_COLLECTIONS {
        return Err(Error::invalid(format!("the WKT has more than {MOST_COLLECTIONS} collections")));
    }
    Place::of_geometry(Geometry::try_from_wkt_str(&text).map_err(|_| not_a_place(&text))?)
}

impl Place {
    pub fn of_json(value: &Value) -> Result<Self> {
        match value {
            Value::String(text) => text.parse(),
            _ => Self::try_object(value).unwrap_or_else(|| Err(not_a_place(&value.to_string()))),
        }
    }

    /// The place that an object in a record stands for, if it is one.
    pub fn of_object(value: &Value) -> Option<Self> {
        Self::try_object(value)?.ok()
    }

    fn try_object(value: &Value) -> Option<Result<Self>> {
        let field = |names: &[&str]| degrees(names.iter().find_map(|name| value.get(name))?);
        match (field(&["lat", "latitude"]), field(&["lon", "lng", "long", "longitude"])) {
            (Some(lat), Some(lon)) => Some(Self::point(lon, lat)),
            _ => geo_json(value).map(|geometry| Self::of_geometry(geometry)?.unless_empty()),
        }
    }

    fn unless_empty(self) -> Result<Self> {
        if self.0.is_empty() { Err(Error::invalid("the place is empty")) } else { Ok(self) }
    }

    /// WKT has no circles.
    pub fn is_wkt(&self) -> bool {
        self.0.iter().all(|part| part.radius == 0.0)
    }
}

/// Several, between semicolons, are their union.
impl FromStr for Place {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.trim_start().starts_with('{') {
            return Self::of_json(&crate::json::parse(text, 16)?);
        }
        let one = |text: &str| cap(text).unwrap_or_else(|| wkt(text));
        text.split(';')
            .map(str::trim)
            .filter(|text| !text.is_empty())
            .map(one)
            .collect::<Result<Self>>()?
            .unless_empty()
    }
}

impl Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = |part: &Part| match part.shape {
            Geometry::Point(centre) if part.radius > 0.0 => {
                format!("{},{} {}", centre.y(), centre.x(), part.radius / 1000.0)
            }
            ref shape => shape.wkt_string(),
        };
        match &self.0.iter().map(text).collect::<Vec<_>>()[..] {
            parts @ [_, _, ..] if self.is_wkt() => write!(f, "GEOMETRYCOLLECTION({})", parts.join(",")),
            parts => f.write_str(&parts.join("; ")),
        }
    }
}
