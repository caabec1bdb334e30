//! Posting a GeoJSON feed of keyed records for the first time, against posting it again unchanged.

use serde_json::{Value, json};

use crate::harness::gateway::Gateway;
use crate::timing::{compare, rounds};
use crate::{Outcome, sized};

fn quake(number: usize) -> Value {
    let lon = (number * 7 % 360) as f64 - 179.5;
    let lat = (number * 3 % 140) as f64 - 69.5;
    let time = 1_900_000_000_000 + 1000 * number;
    let properties = json!({
        "mag": (number % 60) as f64 / 10.0, "place": format!("{} km north of station {number}", number % 90), "time": time,
        "updated": time + 60_000, "url": format!("https://quakes.example/events/{number}"), "status": "reviewed", "tsunami": 0,
        "net": "xx", "stations": number % 40, "rms": 0.25, "gap": 120, "magType": "ml", "type": "earthquake", "felt": null,
    });
    json!({"type": "Feature", "id": format!("xx{number}"), "properties": properties, "geometry": {"type": "Point", "coordinates": [lon, lat, 10]}})
}

pub fn run() -> Outcome {
    let gateway = Gateway::start()?;
    let count = sized(2000, 20);
    let caller = gateway.caller("--sub user --role publisher subscriber consumer")?;
    caller.put("consumers/c", json!({}))?;
    caller.put("subscriptions/strong", json!({"consumers": ["c"], "filter": "mag >= 4.5"}))?;
    for round in 0..rounds() {
        caller.put(
            &format!("data-sources/{round}"),
            json!({"key": "id", "derive": {"time": "epoch(time / 1000)", "area": "geometry"}}),
        )?;
    }
    let feed = json!({"type": "FeatureCollection", "features": (0..count).map(quake).collect::<Value>()}).to_string();
    let post = |round: usize, events: usize| -> Outcome<usize> {
        let path = format!("data-sources/{round}/events?snapshot=true");
        match caller.send("POST", &path, "application/geo+json", &feed)?["ids"].as_array().map(Vec::len) {
            made if made == Some(events) => Ok(count),
            made => Err(format!("it made {made:?} events, and not {events}").into()),
        }
    };
    let [first, again] = compare(rounds(), [&mut |round| post(round, count), &mut |round| post(round, 0)])?;
    println!("  {count} records: {first:.1} µs each the first time, and {again:.1} µs again, with no event");
    println!("  again it costs {:.2} of the first time (target: under 0.5)", again / first);
    Ok(())
}
