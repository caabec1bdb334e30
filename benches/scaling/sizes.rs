//! The time and the memory of one request, at a usual size and at ten times that.

use std::time::Instant;

use serde_json::json;

use crate::gateway::Gateway;
use crate::{Outcome, sized};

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

/// In milliseconds and mebibytes, on a gateway that has done nothing else but a tiny request of the kind.
fn cost(Input { request, media_type, parts: [start, item, end] }: Input, count: usize) -> Outcome<[f64; 2]> {
    let gateway = Gateway::start("")?;
    let (method, path) = request.split_once(' ').ok_or("no method")?;
    let caller = gateway.caller("--sub user --role admin publisher subscriber consumer")?;
    ["data-sources/s", "consumers/c"].iter().try_for_each(|path| caller.put(path, json!({})))?;
    caller.put("subscriptions/all", json!({"consumers": ["c"]}))?;
    let body = |count: usize| {
        format!("{start}{}{end}", (0..count).map(|n| item.replace('#', &n.to_string())).collect::<String>())
    };
    caller.send(method, path, media_type, body(2))?;
    let body = body(count);
    let before = gateway.mebibytes("VmRSS");
    let started = Instant::now();
    caller.send(method, path, media_type, body)?;
    Ok([
        started.elapsed().as_secs_f64() * 1000.0,
        gateway.mebibytes("VmHWM").zip(before).map_or(f64::NAN, |(peak, before)| peak - before),
    ])
}

pub fn run() -> Outcome {
    let usual = sized(9000, 3);
    for input @ Input { request, media_type, .. } in INPUTS {
        let rounds = (0..sized(3, 1)).map(|_| Ok([cost(input, usual)?, cost(input, 10 * usual)?].concat()));
        let rounds = rounds.collect::<Outcome<Vec<_>>>()?;
        let [time, memory, more_time, more_memory] = [0, 1, 2, 3].map(|index| {
            let mut all: Vec<_> = rounds.iter().map(|round| round[index]).collect();
            all.sort_by(f64::total_cmp);
            all[all.len() / 2]
        });
        println!(
            "  {request}, {media_type}: {time:.0} and {more_time:.0} ms, {:.1} times; {memory:.0} and {more_memory:.0} MiB, {:.1} times",
            more_time / time,
            more_memory / memory
        );
    }
    Ok(())
}
