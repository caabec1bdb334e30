//! From one topic to another through the gateway, beside a bare loop on the same client library and broker.
//!
//! The gateway has 10,000 filters for ten consumers, and one message in ten matches one of them. There are two bare loops:
//! one writes every message, and the other one in ten. Each round reads the same backlog from its start.

use std::time::{Duration, Instant};

use fastrand::Rng;
use serde_json::json;

use crate::harness::buses::{Bus, JetStream};
use crate::harness::caller::{Caller, JSON};
use crate::harness::consumers::Consumers;
use crate::harness::gateway::Gateway;
use crate::harness::load::{Round, median_rate};
use crate::harness::process::find_or_skip;
use crate::timing::take_turns;
use crate::workloads::records::THRESHOLDS;
use crate::{Outcome, sized};

const CONSUMERS: usize = 10;
/// One message in this many matches.
const EVERY: usize = 10;
const POLL_INTERVAL: Duration = Duration::from_millis(10);
const ROUND_TIMEOUT: Duration = Duration::from_secs(300);

fn filters() -> usize {
    sized(10_000, 10)
}

/// Each record names a sensor that has a filter. Only one in [`EVERY`] is over that filter's threshold.
fn records(count: usize) -> impl Iterator<Item = String> {
    let mut random = Rng::with_seed(1);
    (0..count).map(move |serial| {
        let mut record = THRESHOLDS.record(random.usize(..filters()), serial, &mut random);
        if serial % EVERY != 0 {
            record["value"] = 0.into();
        }
        record.to_string()
    })
}

/// A gateway whose consumers write to `out`.
struct Bridge<'a> {
    bus: &'a dyn Bus,
    gateway: Gateway,
    publisher: Caller,
    has_history: bool,
}

impl<'a> Bridge<'a> {
    fn start(bus: &'a dyn Bus, has_history: bool) -> Outcome<Self> {
        let gateway = Gateway::start()?;
        let users =
            Vec::from_iter((0..CONSUMERS).map(|number| format!("owner{number}")).chain(["publisher".to_owned()]));
        gateway
            .caller("--sub admin --role admin")?
            .put("admin/connections/bus", json!({"url": bus.url(), "users": users}))?;
        let consumer = json!({"endpoint": {"connection": "bus", "topic": "out"}, "delivery": {"queue": has_history}});
        let consumers = Consumers::register(&gateway, "topic", CONSUMERS, &consumer)?;
        consumers.subscribe(filters(), |number| THRESHOLDS.spellings(number).0)?;
        Ok(Self { bus, publisher: gateway.caller("--sub publisher --role publisher")?, gateway, has_history })
    }

    /// Has a new source read all `count` messages. The time runs from the first output to the last. `watch` is told
    /// from time to time how many messages have been handled.
    fn round(&self, count: usize, mut watch: impl FnMut(usize)) -> Outcome<Round> {
        let before = self.bus.written()?;
        let path = format!("data-sources/s{before}");
        self.publisher
            .put(&path, json!({"input": {"connection": "bus", "topic": "in"}, "history": self.has_history}))?;
        let deadline = Instant::now() + ROUND_TIMEOUT;
        let mut first = (Instant::now(), 0);
        let mut handled = 0;
        while handled < count && Instant::now() < deadline {
            std::thread::sleep(POLL_INTERVAL);
            handled = (self.bus.written()? - before) * EVERY;
            if first.1 == 0 && handled < count {
                first = (Instant::now(), handled);
            }
            watch(handled);
        }
        let round = Round { events: count - first.1, elapsed: first.0.elapsed() };
        self.publisher.exchange(&self.publisher.request("DELETE", &path, JSON, ""), |_| ())?;
        if handled == count {
            Ok(round)
        } else {
            Err(format!("{} of {} were written", handled / EVERY, count / EVERY).into())
        }
    }
}

fn compare_rates(name: &str, bus: &dyn Bus) -> Outcome {
    let count = sized(200_000, 100);
    bus.fill(&mut records(count))?;
    let (stream, stored) = (Bridge::start(bus, false)?, Bridge::start(bus, true)?);
    let mut sides: [&dyn Fn() -> Outcome<Round>; 4] =
        [&|| bus.bare_loop(count, 1), &|| bus.bare_loop(count, EVERY), &|| stream.round(count, drop), &|| {
            stored.round(count, drop)
        }];
    let rounds = take_turns(sized(5, 1), &mut sides, |side, _| side())?;
    let [all, tenth, stream, stored] = [0, 1, 2, 3].map(|side| median_rate(&rounds[side]));
    println!("  {name}: the bare loop reads {all:.0} a second if it writes all, and {tenth:.0} if it writes a tenth");
    for (mode, rate, target) in [("stream mode", stream, 0.6), ("through the database", stored, 0.25)] {
        println!(
            "    {mode}: {rate:.0} a second, {:.2} and {:.2} of those (target: {target})",
            rate / all,
            rate / tenth
        );
    }
    Ok(())
}

fn memory_behind_a_backlog(bus: &dyn Bus) -> Outcome {
    let count = sized(1_000_000, 100);
    bus.fill(&mut records(count))?;
    for (mode, has_history) in [("stream mode", false), ("through the database", true)] {
        let bridge = Bridge::start(bus, has_history)?;
        let server = &bridge.gateway.server;
        let idle = server.resident_mebibytes();
        let mut peaks = [idle; 2];
        bridge.round(count, |handled| {
            let peak = &mut peaks[usize::from(handled > count / 2)];
            *peak = peak.max(server.resident_mebibytes());
        })?;
        let [early, late] = peaks;
        println!(
            "  a backlog of {count}, {mode}: {idle:.0} MiB before, at most {early:.0} in its first half and {late:.0} in its second"
        );
    }
    Ok(())
}

pub fn run() -> Outcome {
    #[cfg(feature = "kafka")]
    compare_rates("Kafka's mock cluster", &crate::harness::buses::MockKafka::start()?)?;
    let Some(program) = find_or_skip("nats-server") else { return Ok(()) };
    compare_rates("JetStream", &JetStream::start(&program)?)?;
    memory_behind_a_backlog(&JetStream::start(&program)?)
}
