//! Areas, and thresholds on fuzzy terms.

use fastrand::Rng;
use infod::bench::Sent;
use serde_json::{Value, json};

use super::{Workload, scattered};
use crate::Outcome;

/// Boxes, circles and triangles of about 10 km, from 70° south to 70° north. All have the same filter.
pub struct Areas;

fn centre(number: usize) -> (f64, f64) {
    let [a, b, c] = scattered(number);
    ((10 * a + c % 10) as f64 * 0.36 - 179.8, (10 * b + c / 10) as f64 * 0.14 - 70.0)
}

impl Workload for Areas {
    fn name(&self) -> &'static str {
        "areas"
    }

    fn subscription(&self, number: usize) -> Value {
        let (lon, lat) = centre(number);
        let west = lon - 0.1;
        let south = lat - 0.05;
        let east = lon + 0.1;
        let north = lat + 0.05;
        let area = match number % 3 {
            0 => json!({"bbox": [west, south, east, north]}),
            1 => json!({"lon": lon, "lat": lat, "radius_km": 5}),
            _ => format!("POLYGON(({west} {south}, {east} {south}, {lon} {north}, {west} {south}))").into(),
        };
        json!({"filter": "severity = 'Severe'", "extras": {"area": area}})
    }

    fn event(&self, aim: usize, serial: usize, random: &mut Rng) -> Outcome<Sent> {
        let (lon, lat) = centre(aim);
        let record = json!({"id": serial, "severity": "Severe"});
        let area = format!("POINT({} {})", lon + 0.01 * random.f64(), lat + 0.01 * random.f64());
        Ok(Sent::new("application/json", None, record.to_string())?.within(&area)?)
    }
}

/// Each has a term of its own, and events have uncertain values.
pub struct Degrees;

impl Workload for Degrees {
    fn name(&self) -> &'static str {
        "fuzzy thresholds"
    }

    fn subscription(&self, number: usize) -> Value {
        let [a, b, c, d] = [0, 4, 6, 10].map(|corner| 10 * number + corner);
        json!({"filter": format!("possibly(price, trapezoid({a}, {b}, {c}, {d})) >= 0.5")})
    }

    fn event(&self, aim: usize, serial: usize, random: &mut Rng) -> Outcome<Sent> {
        let low = 10 * aim + random.usize(1..5);
        Ok(Sent::new(
            "application/json",
            None,
            json!({"id": serial, "price": {"between": [low, low + 3]}}).to_string(),
        )?)
    }
}
