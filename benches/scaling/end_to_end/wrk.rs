//! Publishing against `/healthz` on the same gateway, measured from outside by [wrk](https://github.com/wg/wrk).
//!
//! The knowledge is a taxonomy of vehicles. Half of the 5,000 filters are an equality and a range, and the other half
//! are an equality and a test against the taxonomy. Each event matches one filter of each half.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use fastrand::Rng;
use infod::bench::SOURCE;
use serde_json::json;

use crate::harness::caller::{Caller, JSON};
use crate::harness::consumers::Consumers;
use crate::harness::gateway::Gateway;
use crate::harness::load::{CONNECTIONS, Round, median_rate, total_events};
use crate::harness::number_after;
use crate::harness::process::find_or_skip;
use crate::timing::take_turns;
use crate::workloads::records::THRESHOLDS;
use crate::{Outcome, sized};

const MATCHES: usize = 2;
const MODELS_PER_KIND: usize = 10;

/// The Lua that makes wrk print its counts in a form that is easy to read back.
const REPORT_SCRIPT: &str = r#"
function done(summary)
  local errors = summary.errors
  local failures = errors.connect + errors.read + errors.write + errors.status + errors.timeout
  io.write(string.format("requests=%d microseconds=%d failures=%d\n", summary.requests, summary.duration, failures))
end
"#;

/// The Lua that posts the lines of the file `records` in rotation. It prepares every request before the clock starts.
const PUBLISH_SCRIPT: &str = r#"
local requests, sent = {}, 0
function init()
  for record in io.lines("records") do table.insert(requests, wrk.format("POST", nil, nil, record)) end
end
function request()
  sent = sent + 1
  return requests[sent % #requests + 1]
end
"#;

fn kinds() -> usize {
    sized(100, 2)
}

fn taxonomy() -> String {
    let mut turtle = "PREFIX : <http://example.org/> PREFIX rdfs: <http://www.w3.org/2000/01/rdf-schema#>\n".to_owned();
    for kind in 0..kinds() {
        turtle += &format!(":Kind{kind} rdfs:subClassOf :Vehicle ; rdfs:label 'kind {kind}' .\n");
        for model in 0..MODELS_PER_KIND {
            turtle +=
                &format!(":Model{kind}-{model} rdfs:subClassOf :Kind{kind} ; rdfs:label 'model {kind}-{model}' .\n");
        }
    }
    turtle
}

/// Filters `2 * n` and `2 * n + 1` both match the records of sensor `n`.
fn filter(number: usize) -> String {
    let sensor = number / MATCHES;
    match number % MATCHES {
        0 => THRESHOLDS.spellings(sensor).0,
        _ => format!("sensor = 'n{sensor}' AND is_a(vehicle, 'kind {}')", sensor % kinds()),
    }
}

/// One line of JSON for each sensor.
fn records(sensors: usize) -> String {
    let mut random = Rng::with_seed(1);
    let line = |sensor| {
        let mut record = THRESHOLDS.record(sensor, sensor, &mut random);
        record["vehicle"] = format!("model {}-{}", sensor % kinds(), random.usize(..MODELS_PER_KIND)).into();
        format!("{record}\n")
    };
    (0..sensors).map(line).collect()
}

/// Writes the scripts and the records into `folder`, and returns the arguments of wrk for each side.
fn prepare_sides(folder: &Path, publisher: &Caller, sensors: usize) -> Outcome<[Vec<String>; 2]> {
    std::fs::write(folder.join("records"), records(sensors))?;
    std::fs::write(folder.join("publish.lua"), [PUBLISH_SCRIPT, REPORT_SCRIPT].concat())?;
    std::fs::write(folder.join("health.lua"), REPORT_SCRIPT)?;
    let Caller { address, token, .. } = publisher;
    let publish = vec![
        "--script=publish.lua".to_owned(),
        format!("--header=Authorization: Bearer {token}"),
        format!("--header=Content-Type: {JSON}"),
        format!("http://{address}/v1/data-sources/{SOURCE}/events"),
    ];
    Ok([publish, vec!["--script=health.lua".to_owned(), format!("http://{address}/healthz")]])
}

fn run_wrk(wrk: &Path, folder: &Path, arguments: &[String]) -> Outcome<Round> {
    let mut command = Command::new(wrk);
    command.current_dir(folder).args(["--threads=1", "--timeout=10s"]);
    command.args([format!("--connections={CONNECTIONS}"), format!("--duration={}s", sized(2, 1))]);
    let output = command.args(arguments).output()?;
    let report = String::from_utf8([output.stdout, output.stderr].concat())?;
    match ["requests=", "microseconds=", "failures="].map(|name| number_after(&report, name)) {
        [Some(events), Some(time), Some(0)] => Ok(Round { events, elapsed: Duration::from_micros(time as u64) }),
        _ => Err(format!("wrk failed: {report}").into()),
    }
}

pub fn run() -> Outcome {
    let Some(wrk) = find_or_skip("wrk") else { return Ok(()) };
    let filters = sized(5000, 10);
    let gateway = Gateway::start()?;
    gateway.caller("--sub admin --role admin")?.send("PUT", "admin/knowledge/vehicles", "text/turtle", &taxonomy())?;
    let publisher = gateway.add_source()?;
    let consumers = Consumers::register(&gateway, "queue", sized(100, 2), &json!({}))?;
    consumers.subscribe(filters, filter)?;

    let folder = gateway.server.storage.folder();
    let mut sides = prepare_sides(folder, &publisher, filters / MATCHES)?;
    let rounds = take_turns(sized(5, 1), &mut sides, |arguments, _| run_wrk(&wrk, folder, arguments))?;
    // When its time is up, wrk leaves a request on each connection uncounted, which the gateway may still commit.
    let answered = total_events(&rounds[0]);
    let sent = answered + CONNECTIONS * rounds[0].len();
    consumers.expect_backlog_within(MATCHES * answered..=MATCHES * sent)?;

    let [events, health] = [0, 1].map(|side| median_rate(&rounds[side]));
    println!(
        "  {events:.0} events a second with {filters} filters and {MATCHES} matches; /healthz {health:.0} a second"
    );
    println!("  publishing has {:.2} of the rate of /healthz (target on SQLite: at least 0.25)", events / health);
    Ok(())
}
