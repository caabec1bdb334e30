//! What alerts cost: among many partitions, and against plain filters.
//!
//! A round ends when the gateway has processed all its inputs and all notifications have been pulled. So its rate is one
//! that can be kept up with a level backlog.

use std::net::TcpListener;
use std::time::Duration;

use infod::bench::SOURCE;
use serde_json::{Value, json};

use crate::harness::caller::{Caller, JSON};
use crate::harness::gateway::Gateway;

use crate::harness::number_after;
use crate::timing::compare;
use crate::{Outcome, sized};

/// How many batches a round has.
fn batches() -> usize {
    sized(20, 1)
}

fn batch_size() -> usize {
    sized(1000, 10)
}

/// The settings of each kind of alert. No round lasts long enough for a `for` or a `window` to end.
fn kinds() -> [(&'static str, Value); 3] {
    [
        ("for", json!({"by": ["zone"], "for": "PT1H"})),
        ("throttle", json!({"by": ["zone"], "throttle": "PT1H"})),
        (
            "window",
            json!({"by": ["zone"], "window": "P30D", "select": ["zone", "AVG(temp) AS mean", "MAX(temp) AS top"]}),
        ),
    ]
}

struct Site {
    gateway: Gateway,
    admin: Caller,
    publisher: Caller,
    operator: Caller,
    zones: usize,
}

impl Site {
    /// A gateway with one subscription for each filter, whose zones have all had a record.
    fn start(settings: &Value, filters: impl Iterator<Item = String>, zones: usize) -> Outcome<Self> {
        let metrics = TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string();
        let gateway = Gateway::start_with(&["--metrics-listen", &metrics])?;
        let admin = gateway.caller("--sub admin --role admin subscriber consumer")?;
        let site =
            Self { publisher: gateway.add_source()?, admin, gateway, zones, operator: Caller::new(&metrics, "") };
        site.admin.put("consumers/c", json!({}))?;
        for (number, filter) in filters.enumerate() {
            let mut subscription = settings.clone();
            (subscription["consumers"], subscription["sources"]) = (json!(["c"]), json!([SOURCE]));
            subscription["filter"] = filter.into();
            site.admin.put(&format!("subscriptions/n{number}"), subscription)?;
        }
        for round in 0..zones.div_ceil(batches() * batch_size()) {
            site.round(round)?;
        }
        Ok(site)
    }

    fn waiting_inputs(&self) -> Outcome<usize> {
        let request = self.operator.request("GET", "", JSON, "").replacen("/v1/", "/metrics", 1);
        Ok(self
            .operator
            .exchange(&request, |text| number_after(text, "\ninfod_waiting_inputs "))?
            .ok_or("no metric")?)
    }

    /// Publishes records whose zones follow each other in no order, and returns how many.
    fn round(&self, round: usize) -> Outcome<usize> {
        let record =
            |serial: usize| format!(r#"{{"zone":"z{}","temp":{}}}"#, serial * 7919 % self.zones, 26 + serial % 5);
        for batch in round * batches()..(round + 1) * batches() {
            let records: Vec<_> = (batch * batch_size()..(batch + 1) * batch_size()).map(record).collect();
            self.publisher.exchange(&self.publisher.publication(&format!("[{}]", records.join(","))), |_| ())?;
            self.admin.pull_and_acknowledge("c")?;
        }
        while self.waiting_inputs()? > 0 {
            std::thread::sleep(Duration::from_millis(10));
        }
        while self.admin.pull_and_acknowledge("c")? > 0 {}
        Ok(batches() * batch_size())
    }
}

/// One subscription among 100,000 partitions, against 100.
pub fn partitions() -> Outcome {
    for (name, settings) in kinds() {
        let start = |zones| Site::start(&settings, ["temp > 25".to_owned()].into_iter(), zones);
        let (few, many) = (start(sized(100, 2))?, start(sized(100_000, 10))?);
        let memory = few.gateway.server.resident_mebibytes();
        let times = compare(sized(7, 1), [&mut |round| few.round(round), &mut |round| many.round(round)])?;
        println!(
            "  {name:>8}: {:.1} against {:.1} µs an event, {:.2} times (target: at most 2)",
            times[1],
            times[0],
            times[1] / times[0]
        );
        let [few, many] = [&few, &many].map(|site| site.gateway.server.resident_mebibytes());
        println!(
            "            the few take {memory:.0} MiB after one round and {few:.0} after all; the many take {many:.0}"
        );
    }
    Ok(())
}

/// 1,000 subscriptions of which one matches each event, against the same as plain filters.
pub fn run() -> Outcome {
    let count = sized(1000, 2);
    let start =
        |settings| Site::start(settings, (0..count).map(|zone| format!("zone = 'z{zone}' AND temp > 25")), count);
    let (nothing, kinds) = (json!({}), kinds());
    let plain = start(&nothing)?;
    for (name, settings) in &kinds {
        let alerts = start(settings)?;
        let times = compare(sized(7, 1), [&mut |round| plain.round(round), &mut |round| alerts.round(round)])?;
        let [plain, alerts] = times.map(|time| 1e6 / time);
        println!(
            "  {name:>8}: {alerts:.0} against {plain:.0} events a second, {:.2} times (target: at least 0.5)",
            alerts / plain
        );
    }
    Ok(())
}
