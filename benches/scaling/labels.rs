//! Publishing, pulling and acknowledging over HTTP, on one gateway without labels and on one with labels on everything.

use serde_json::{Value, json};

use crate::gateway::{Caller, Gateway};
use crate::timing::{compare, rounds};
use crate::{Outcome, sized};

const READERS: usize = 10;
const BATCH: usize = 100;
const CLAIMS: &str =
    "--clearance SECRET --affiliation NOR NATO --compartment A B --role publisher subscriber consumer medic";

fn subscriptions() -> usize {
    sized(1000, 20)
}

fn batches() -> usize {
    sized(50, 1)
}

struct Side {
    _gateway: Gateway,
    sender: Caller,
    readers: Vec<Caller>,
    query: &'static str,
}

impl Side {
    fn open(has_labels: bool) -> Outcome<Self> {
        let gateway = Gateway::start("")?;
        let admin = gateway.caller("--sub admin --role admin")?;
        let sender = gateway.caller(&format!("--sub sender {CLAIMS}"))?;
        let label = |label: Value| if has_labels { label } else { Value::Null };
        let schema = json!({"properties": {"sensor": {"type": "integer"}, "value": {"type": "number"}, "site": {"type": "string"}}});
        admin.put(
            "admin/vocabularies/v",
            json!({"schema": schema, "label": label(json!({"classification": "RESTRICTED"}))}),
        )?;
        let predicate = if has_labels { "urn:infod:classification" } else { "urn:x:note" };
        admin.send(
            "PUT",
            "admin/knowledge/terms",
            "text/turtle",
            format!("<urn:infod:field:site> <{predicate}> 'SECRET' ."),
        )?;
        let of_source = label(json!({"releasable_to": ["NOR", "SWE"], "compartments": ["A"]}));
        sender.put("data-sources/s", json!({"vocabulary": "v", "label": of_source}))?;

        let readers = (0..READERS)
            .map(|number| gateway.caller(&format!("--sub r{number} {CLAIMS}")))
            .collect::<Outcome<Vec<_>>>()?;
        for (number, reader) in readers.iter().enumerate() {
            reader.put(&format!("consumers/r{number}"), json!({}))?;
            if has_labels {
                admin.put(
                    &format!("admin/principals/r{number}"),
                    json!({"clearance": "SECRET", "compartments": ["A", "B"]}),
                )?;
            }
        }
        for (number, (queue, reader)) in (0..subscriptions()).zip(readers.iter().enumerate().cycle()) {
            let filter = format!("sensor = {number} AND value > 10");
            let label = label(json!({"compartments": ["B"]}));
            let subscription =
                json!({"consumers": [format!("r{queue}")], "vocabulary": "v", "filter": filter, "label": label});
            reader.put(&format!("subscriptions/n{number}"), subscription)?;
        }
        let query =
            if has_labels { "classification=CONFIDENTIAL&releasable_to=NATO,GBR&roles=medic,pilot" } else { "" };
        Ok(Self { _gateway: gateway, sender, readers, query })
    }

    /// Each event is delivered once.
    fn round(&self) -> Outcome<usize> {
        for batch in 0..batches() {
            let records = (batch * BATCH..)
                .take(BATCH)
                .map(|n| json!({"sensor": n % subscriptions(), "value": 20.5, "site": "north"}));
            self.sender.post(&format!("data-sources/s/events?{}", self.query), records.collect())?;
        }
        let mut delivered = 0;
        for (number, reader) in self.readers.iter().enumerate() {
            let pulled = reader.post(&format!("consumers/r{number}/pull"), json!({"max": 1000}))?;
            let ids: Vec<_> = pulled["items"].as_array().into_iter().flatten().map(|item| &item["id"]).collect();
            delivered += ids.len();
            reader.post(&format!("consumers/r{number}/ack"), json!({"ids": ids}))?;
        }
        if delivered == BATCH * batches() { Ok(delivered) } else { Err(format!("{delivered} were delivered").into()) }
    }
}

pub fn run() -> Outcome {
    let plain = Side::open(false)?;
    let labelled = Side::open(true)?;
    let times = compare(rounds(), [&mut |_| plain.round(), &mut |_| labelled.round()])?;
    for (name, time) in ["without labels", "with labels"].into_iter().zip(times) {
        println!("  {name:>14}: {:.0} events a second", 1e6 / time);
    }
    println!("  labels cost {:.1}% of the throughput (target: under 10%)", 100.0 * (1.0 - times[0] / times[1]));
    Ok(())
}
