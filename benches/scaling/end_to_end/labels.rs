//! Publishing, pulling and acknowledging on a gateway with labels on everything, against one without labels.
//!
//! The labels are on the vocabulary, a term, the source, every subscription and every event. A round publishes 5,000
//! records in batches of 100. Each matches one of 1,000 filters, and ten readers pull and acknowledge them.

use serde_json::{Value, json};

use crate::harness::caller::{Caller, JSON};
use crate::harness::gateway::Gateway;
use crate::timing::compare;
use crate::{Outcome, sized};

const CLAIMS: &str =
    "--clearance SECRET --affiliation NOR NATO --compartment A B --role publisher subscriber consumer medic";

fn readers() -> usize {
    sized(10, 2)
}

fn batch_size() -> usize {
    sized(100, 10)
}

fn subscriptions() -> usize {
    sized(1000, 4)
}

fn batches() -> usize {
    sized(50, 1)
}

struct Side {
    _gateway: Gateway,
    sender: Caller,
    readers: Vec<Caller>,
    /// The requests that publish one round.
    batches: Vec<String>,
}

impl Side {
    fn open(has_labels: bool) -> Outcome<Self> {
        let gateway = Gateway::start()?;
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
            &format!("<urn:infod:field:site> <{predicate}> 'SECRET' ."),
        )?;
        let of_source = label(json!({"releasable_to": ["NOR", "SWE"], "compartments": ["A"]}));
        sender.put("data-sources/s", json!({"vocabulary": "v", "label": of_source}))?;

        let readers = (0..readers())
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
        let path = format!("data-sources/s/events?{query}");
        let records: Vec<_> = (0..batches() * batch_size())
            .map(|number| json!({"sensor": number % subscriptions(), "value": 20.5, "site": "north"}))
            .collect();
        let request = |batch| sender.request("POST", &path, JSON, &json!(batch).to_string());
        let batches = records.chunks(batch_size()).map(request).collect();
        Ok(Self { _gateway: gateway, sender, readers, batches })
    }

    /// Returns the number of events, after checking that each was delivered once.
    fn round(&self) -> Outcome<usize> {
        for batch in &self.batches {
            self.sender.exchange(batch, |_| ())?;
        }
        let mut delivered = 0;
        for (number, reader) in self.readers.iter().enumerate() {
            delivered += reader.pull_and_acknowledge(&format!("r{number}"))?;
        }
        match batches() * batch_size() {
            published if published == delivered => Ok(delivered),
            published => Err(format!("{delivered} of {published} events were delivered").into()),
        }
    }
}

pub fn run() -> Outcome {
    let plain = Side::open(false)?;
    let labelled = Side::open(true)?;
    let times = compare(sized(15, 1), [&mut |_| plain.round(), &mut |_| labelled.round()])?;
    for (name, time) in ["without labels", "with labels"].into_iter().zip(times) {
        println!("  {name:>14}: {:.0} events a second", 1e6 / time);
    }
    println!("  labels cost {:.1}% of the throughput (target: at most 5%)", 100.0 * (1.0 - times[0] / times[1]));
    Ok(())
}
