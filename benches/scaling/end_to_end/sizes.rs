//! The time and the memory of one request, at a usual size and at ten times that.

use std::time::Instant;

use serde_json::json;

use crate::harness::caller::Caller;
use crate::harness::gateway::Gateway;
use crate::timing::{median, take_turns};
use crate::{Outcome, is_measuring, sized};

const EVENTS: &str = "POST data-sources/s/events";

#[derive(Clone, Copy)]
struct Input {
    request: &'static str,
    media_type: &'static str,
    /// The start, each item and the end of the body. `#` is an item's number.
    parts: [&'static str; 3],
}

const INPUTS: [Input; 8] = [
    Input { request: EVENTS, media_type: "text/csv", parts: ["n;price\n", "#;19,5\n", ""] },
    Input { request: EVENTS, media_type: "application/x-ndjson", parts: ["", "{\"n\": #, \"price\": 19.5}\n", ""] },
    Input { request: EVENTS, media_type: "application/json", parts: ["{\"n\": 0", ", \"f#\": #", "}"] },
    Input { request: EVENTS, media_type: "application/xml", parts: ["<r>", "<n>#</n>", "</r>"] },
    Input { request: EVENTS, media_type: "text/turtle", parts: ["", "<urn:s#> <urn:p> # .\n", ""] },
    Input {
        request: EVENTS,
        media_type: "application/ld+json",
        parts: ["[{}", ", {\"@id\": \"urn:s#\", \"urn:p\": #}", "]"],
    },
    Input {
        request: EVENTS,
        media_type: "application/rdf+xml",
        parts: [
            "<r:RDF xmlns:r='http://www.w3.org/1999/02/22-rdf-syntax-ns#' xmlns='urn:'>",
            "<T r:about='urn:s#'/>",
            "</r:RDF>",
        ],
    },
    Input {
        request: "PUT admin/knowledge/k",
        media_type: "text/turtle",
        parts: ["", "<urn:c#> <http://www.w3.org/2000/01/rdf-schema\\u0023subClassOf> <urn:top> .\n", ""],
    },
];

/// A gateway with one source and a subscription to everything.
struct Target {
    gateway: Gateway,
    caller: Caller,
}

struct Cost {
    milliseconds: f64,
    /// The rise from the resident memory before the request to the peak.
    mebibytes: f64,
}

impl Target {
    fn start() -> Outcome<Self> {
        let gateway = Gateway::start()?;
        let caller = gateway.caller("--sub user --role admin publisher subscriber consumer")?;
        ["data-sources/s", "consumers/c"].iter().try_for_each(|path| caller.put(path, json!({})))?;
        caller.put("subscriptions/all", json!({"consumers": ["c"]}))?;
        Ok(Self { gateway, caller })
    }

    /// Measures a request with `count` items, after a tiny one of the same kind has warmed the gateway up.
    fn cost(&self, Input { request, media_type, parts: [start, item, end] }: Input, count: usize) -> Outcome<Cost> {
        let (method, path) = request.split_once(' ').ok_or("no method")?;
        let request = |count: usize| {
            let items: String = (0..count).map(|n| item.replace('#', &n.to_string())).collect();
            self.caller.request(method, path, media_type, &format!("{start}{items}{end}"))
        };
        self.caller.exchange(&request(2), |_| ())?;
        let request = request(count);
        let before = self.gateway.server.resident_mebibytes();
        let started = Instant::now();
        self.caller.exchange(&request, |_| ())?;
        let milliseconds = started.elapsed().as_secs_f64() * 1000.0;
        Ok(Cost { milliseconds, mebibytes: self.gateway.server.peak_mebibytes() - before })
    }
}

pub fn run() -> Outcome {
    let usual = sized(9000, 3);
    // Peak memory never falls, so each measurement needs a fresh gateway. A test saves those starts by sharing one.
    let shared = (!is_measuring()).then(Target::start).transpose()?;
    for input @ Input { request, media_type, .. } in INPUTS {
        let costs = take_turns(sized(3, 1), &mut [usual, 10 * usual], |count, _| match &shared {
            Some(target) => target.cost(input, *count),
            None => Target::start()?.cost(input, *count),
        })?;
        let [time, more_time] = [0, 1].map(|side| median(costs[side].iter().map(|cost| cost.milliseconds)));
        let [memory, more_memory] = [0, 1].map(|side| median(costs[side].iter().map(|cost| cost.mebibytes)));
        println!(
            "  {request}, {media_type}: {time:.0} and {more_time:.0} ms, {:.1} times; {memory:.0} and {more_memory:.0} MiB, {:.1} times",
            more_time / time,
            more_memory / memory
        );
    }
    Ok(())
}
