//! The time to register one more buyer, and one more dealer, in a market of 1,000 dealers and 100,000 buyers.
//!
//! Every party has a constraint of its own. Each dealer asks for notices, and has a keyed source with cars.

use std::time::Instant;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::harness::caller::{Caller, JSON};
use crate::harness::gateway::Gateway;
use crate::timing::{median, percentile};
use crate::{Outcome, sized};

const CARS: usize = 10;
const MAKES: [&str; 4] = ["Ferrari", "Fiat", "Volvo", "Saab"];

fn dealers() -> usize {
    sized(1000, 3)
}

fn buyers() -> usize {
    sized(100_000, 4)
}

fn timed_buyers() -> usize {
    sized(200, 2)
}

fn timed_dealers() -> usize {
    sized(5, 1)
}

/// A random place in a square whose sides are about 1,000 km.
fn location(random: &mut Rng) -> Value {
    json!({"lat": 35.0 + f64::from(random.u32(..90_000)) / 1e4, "lon": -120.0 + f64::from(random.u32(..117_000)) / 1e4})
}

impl Caller {
    fn add_vocabularies(&self) -> Outcome {
        let integer = json!({"type": "integer"});
        let text = json!({"type": "string"});
        for (id, kind, properties) in [
            ("cars", "data", json!({"Number": integer, "Make": text, "Price": integer})),
            ("dealer", "property", json!({"Opened": integer, "ServiceRating": integer})),
            ("buyer", "property", json!({"CreditRating": integer})),
        ] {
            self.put(&format!("admin/vocabularies/{id}"), json!({"kind": kind, "schema": {"properties": properties}}))?;
        }
        let makes = "PREFIX : <urn:make:> PREFIX skos: <http://www.w3.org/2004/02/skos/core#>
            :it skos:prefLabel 'Italian' ; skos:narrower [ skos:prefLabel 'Ferrari' ], [ skos:prefLabel 'Fiat' ] .";
        self.send("PUT", "admin/knowledge/makes", "text/turtle", makes).map(drop)
    }

    fn add_dealer(&self, number: usize, random: &mut Rng) -> Outcome {
        let id = format!("dealer-{number}");
        let miles = random.u32(25..35);
        let credit = random.u32(400..600);
        self.put(&format!("consumers/{id}"), json!({}))?;
        let publisher = json!({
            "location": location(random), "notify": id,
            "properties": {"dealer": {"Opened": random.u32(1950..2010), "ServiceRating": random.u32(1..=12)}},
            "constraint": format!("distance_mi(publisher.location, consumer.location) < {miles} AND consumer.CreditRating > {credit}"),
        });
        self.put(&format!("publishers/{id}"), publisher)?;
        self.put(&format!("data-sources/{id}"), json!({"publisher": id, "vocabulary": "cars", "key": "Number"}))?;
        let cars = (0..CARS).map(|car| json!({"Number": car, "Make": MAKES[random.usize(..MAKES.len())], "Price": random.u32(5000..300_000)}));
        self.post(&format!("data-sources/{id}/events"), cars.collect()).map(drop)
    }

    fn add_buyer(&self, number: usize, random: &mut Rng) -> Outcome {
        let id = format!("buyer-{number}");
        let consumer = json!({
            "location": location(random), "properties": {"buyer": {"CreditRating": random.u32(360..=720)}},
            "constraint": format!("publisher.Opened < {} AND publisher.ServiceRating > {}", random.u32(1980..2020), random.u32(..6)),
        });
        self.put(&format!("consumers/{id}"), consumer)?;
        let filter = format!("is_a(Make, 'Italian') AND Price < {}", 50_000 + number);
        self.put(&format!("subscriptions/{id}"), json!({"consumers": [id], "vocabulary": "cars", "filter": filter}))
    }
}

/// How many milliseconds `add` takes for each of the numbers.
fn timed(numbers: std::ops::Range<usize>, mut add: impl FnMut(usize) -> Outcome) -> Outcome<Vec<f64>> {
    let time = |number| {
        let started = Instant::now();
        add(number).map(|()| started.elapsed().as_secs_f64() * 1e3)
    };
    numbers.map(time).collect()
}

pub fn run() -> Outcome {
    let gateway = Gateway::start()?;
    let market = gateway.caller("--sub market --role admin")?;
    let mut random = Rng::with_seed(1);
    market.add_vocabularies()?;
    (0..dealers()).try_for_each(|number| market.add_dealer(number, &mut random))?;
    let first = timed(0..timed_buyers(), |number| market.add_buyer(number, &mut random))?;
    (timed_buyers()..buyers()).try_for_each(|number| market.add_buyer(number, &mut random))?;
    let last = timed(buyers()..buyers() + timed_buyers(), |number| market.add_buyer(number, &mut random))?;

    let mut routes = 0;
    let mut cars = 0;
    for id in (buyers()..buyers() + timed_buyers()).map(|number| format!("buyer-{number}")) {
        let count = |method, path: String| {
            Outcome::Ok(market.send(method, &path, JSON, "")?["items"].as_array().map_or(0, Vec::len))
        };
        routes += count("GET", format!("routes?subscription={id}"))?;
        cars += count("POST", format!("consumers/{id}/pull"))?;
    }
    let newcomers = timed(dealers()..dealers() + timed_dealers(), |number| market.add_dealer(number, &mut random))?;

    for (among, times) in [(0, &first), (buyers(), &last)] {
        let [typical, high] = [50, 99].map(|percent| percentile(times.iter().copied(), percent));
        println!("  a buyer among {among:>6}: {typical:.1} ms in the median, {high:.1} ms at the 99th percentile");
    }
    println!("  ratio {:.2} (target: under 10 ms)", median(last) / median(first));
    println!(
        "  each got {:.1} routes and {:.1} cars",
        routes as f64 / timed_buyers() as f64,
        cars as f64 / timed_buyers() as f64
    );
    println!("  a dealer with {CARS} cars: {:.0} ms in the median", median(newcomers));
    println!("  peak memory {:.0} MiB (target: under 1,024)", gateway.server.peak_mebibytes());
    Ok(())
}
