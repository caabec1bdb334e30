//! Knowledge that changes, has labels and comes from tables; and joins.

use std::ops::Range;
use std::time::Instant;

use fastrand::Rng;
use infod::bench::SOURCE;
use serde_json::{Value, json};

use crate::harness::caller::{Caller, JSON};
use crate::harness::churn::{ChurnRates, publish_under_churn};
use crate::harness::gateway::Gateway;
use crate::timing::{compare, rounds};
use crate::{Outcome, sized};

const PREFIXES: &str =
    "PREFIX : <http://example.org/> PREFIX f: <urn:infod:field:> PREFIX owl: <http://www.w3.org/2002/07/owl#>
    PREFIX rdfs: <http://www.w3.org/2000/01/rdf-schema#> ";
const TERMS: &str = ":Truck rdfs:subClassOf :Vehicle . :in a owl:TransitiveProperty .";
const RECORDS: &str =
    "CONSTRUCT { ?unit :speed ?speed } WHERE { ?r f:unit ?n ; f:speed ?speed BIND(IRI(CONCAT(STR(:), ?n)) AS ?unit) }";
const ROWS: &str = "CONSTRUCT { ?unit :in ?whole } WHERE { ?r <urn:infod:recordOf> 'units' ; f:name ?n ; f:parent ?p
    BIND(IRI(CONCAT(STR(:), ?n)) AS ?unit) BIND(IRI(CONCAT(STR(:), ?p)) AS ?whole) }";
const COMPARTMENTS: [&str; 3] = ["A", "B", "C"];
const BRIGADES: usize = 100;
const BATCH: usize = 100;

/// A gateway with its administrator, who passes every label, and the publisher of [`SOURCE`].
struct Site {
    gateway: Gateway,
    admin: Caller,
    publisher: Caller,
}

/// Makes the request for the change with a number.
type Change = fn(&Site, usize) -> String;

/// Four triples for each unit.
fn units(numbers: Range<usize>) -> String {
    numbers.map(|n| format!(":u{n} a :Truck ; :name 'unit {n}' ; :in :b{} ; :kg {n} .\n", n % BRIGADES)).collect()
}

fn report(units: &Range<usize>, random: &mut Rng) -> Value {
    json!({"unit": format!("u{}", random.usize(units.clone())), "speed": random.u8(..100)})
}

impl Site {
    fn start() -> Outcome<Self> {
        let gateway = Gateway::start()?;
        let admin = gateway.caller("--sub admin --role admin publisher --compartment A B C")?;
        let site = Self { publisher: gateway.add_source()?, admin, gateway };
        [("terms", TERMS), ("records", RECORDS), ("rows", ROWS)]
            .into_iter()
            .try_for_each(|(id, text)| site.know(id, text))?;
        site.admin.put("data-sources/units", json!({"key": "name", "knowledge": true})).map(|()| site)
    }

    fn know(&self, id: &str, text: &str) -> Outcome {
        let media_type = if text.starts_with("CONSTRUCT") { "application/sparql-query" } else { "text/turtle" };
        self.admin.send("PUT", &format!("admin/knowledge/{id}"), media_type, &format!("{PREFIXES}{text}")).map(drop)
    }

    /// The request that moves a unit of the document `big` to another brigade.
    fn patch(&self, number: usize) -> String {
        let (unit, brigade) = (number % 10, number % 97);
        let update = format!(
            "{PREFIXES} DELETE {{ :u{unit} :in ?old }} INSERT {{ :u{unit} :in :b{brigade} }} WHERE {{ :u{unit} :in ?old }}"
        );
        self.admin.request("PATCH", "admin/knowledge/big", "application/sparql-update", &update)
    }

    /// The same for a unit of the table.
    fn change_row(&self, number: usize) -> String {
        let row = json!({"name": format!("t{}", number % 10), "parent": format!("b{}", number % 97)});
        self.admin.request("POST", "data-sources/units/events", JSON, &row.to_string())
    }

    /// Eight subscribers, one for each set of compartments. Between them they have a query for each brigade.
    fn subscribe(&self) -> Outcome {
        for set in 0..8 {
            let held = COMPARTMENTS.iter().enumerate().filter(|(bit, _)| set >> bit & 1 == 1);
            let held: String = held.map(|(_, name)| format!(" --compartment {name}")).collect();
            let owner = self.gateway.caller(&format!("--sub owner{set} --role subscriber consumer{held}"))?;
            owner.put(&format!("consumers/c{set}"), json!({}))?;
            for brigade in (set..sized(BRIGADES, 8)).step_by(8) {
                let query = format!("{PREFIXES} ASK {{ ?unit :speed ?speed ; a :Vehicle ; :in :b{brigade} }}");
                let fields = json!({"consumers": [format!("c{set}")], "sources": [SOURCE], "sparql": query});
                owner.put(&format!("subscriptions/b{brigade}"), fields)?;
            }
        }
        Ok(())
    }

    /// Publishes some batches of reports on these units, and returns how many reports that is.
    fn publish(&self, units: &Range<usize>, round: usize) -> Outcome<usize> {
        let (batches, random) = (sized(10, 1), &mut Rng::with_seed(round as u64));
        for _ in 0..batches {
            let batch = Value::from_iter((0..BATCH).map(|_| report(units, random)));
            self.publisher.exchange(&self.publisher.publication(&batch.to_string()), |_| ())?;
        }
        Ok(batches * BATCH)
    }
}

fn print_ratio(what: &str, [first, second]: [f64; 2], target: &str) {
    println!("  {what}: {second:.1} against {first:.1} µs, ratio {:.2} ({target})", second / first);
}

/// One triple replaced among 500,000, against among 10,000.
pub fn edits() -> Outcome {
    let start = |triples: usize| Site::start().and_then(|site| site.know("big", &units(0..triples / 4)).map(|()| site));
    let sites = [start(sized(10_000, 100))?, start(sized(500_000, 200))?];
    let replace = |site: &Site, number: usize| {
        site.admin.request("PUT", "admin/knowledge/small", "text/turtle", &format!("{PREFIXES} :x :in :b{number} ."))
    };
    let ways: [(_, Change); 3] = [("PUT", replace), ("PATCH", Site::patch), ("a record", Site::change_row)];
    for (name, request) in ways {
        let turn = |site: &Site, round: usize| {
            (0..10).try_for_each(|step| site.admin.exchange(&request(site, 10 * round + step), |_| ())).map(|()| 10)
        };
        let times = compare(rounds(), [&mut |round| turn(&sites[0], round), &mut |round| turn(&sites[1], round)])?;
        print_ratio(&format!("one triple by {name}"), times, "target: at most 2");
    }
    Ok(())
}

/// Publishing single events while 100 facts a second change, against quiet.
pub fn changing_facts() -> Outcome {
    let (site, all) = (Site::start()?, 0..sized(25_000, 50));
    site.know("big", &units(all.clone()))?;
    site.subscribe()?;
    let random = &mut Rng::with_seed(1);
    let requests = Vec::from_iter((0..1000).map(|_| site.publisher.publication(&report(&all, random).to_string())));
    for (name, change) in [("PATCH", Site::patch as Change), ("records", Site::change_row)] {
        let rates =
            publish_under_churn(&site.gateway.server.address, &requests, &|number| vec![change(&site, number)])?;
        let ChurnRates { quiet, busy, changes, .. } = rates;
        println!(
            "  {quiet:.0} events a second alone, and {busy:.0} beside {changes:.0} changes a second by {name}: {:.0}% (target: 80%)",
            100.0 * busy / quiet
        );
    }
    Ok(())
}

/// An event with 8 sets of labels in use, against the same knowledge without labels. A tenth of it has a label.
pub fn views() -> Outcome {
    let count = sized(120_000, 120);
    let (open, part) = (count / 10 * 9, count / 30);
    let start = |is_labelled: bool| -> Outcome<Site> {
        let site = Site::start()?;
        site.know("big", &units(0..open))?;
        for (index, name) in COMPARTMENTS.iter().enumerate() {
            let label = if is_labelled { format!("?compartments={name}") } else { String::new() };
            site.know(&format!("{name}{label}"), &units(open + index * part..open + (index + 1) * part))?;
        }
        site.subscribe().map(|()| site)
    };
    let sites = [start(false)?, start(true)?];
    for (what, units, target) in [
        ("an event on any unit", 0..count, "target: at most 1.5"),
        ("an event on a labelled unit", open..count, "no target"),
    ] {
        let times = compare(
            rounds(),
            [&mut |round| sites[0].publish(&units, round), &mut |round| sites[1].publish(&units, round)],
        )?;
        print_ratio(what, times, target);
    }
    let [plain, labelled] = sites.map(|site| site.gateway.server.resident_mebibytes());
    println!("  memory: {labelled:.0} against {plain:.0} MiB, ratio {:.2} (target: at most 2)", labelled / plain);
    Ok(())
}

/// The closure of a transitive chain, which has half the square of its length in triples.
pub fn chain() -> Outcome {
    for links in [500, 1000, 2000].map(|links| sized(links, links / 100)) {
        let site = Site::start()?;
        let text: String = (0..links).map(|n| format!(":n{n} :in :n{} .\n", n + 1)).collect();
        let started = Instant::now();
        site.know("chain", &text)?;
        let (took, triples) = (started.elapsed(), links * (links + 1) / 2);
        println!(
            "  {links} links: {took:.2?}, {:.2} µs for each of {triples} triples",
            took.as_secs_f64() * 1e6 / triples as f64
        );
    }
    Ok(())
}

/// A join with a million current records, against a thousand.
pub fn join() -> Outcome {
    let start = |count: usize| -> Outcome<(Site, Range<usize>)> {
        let gateway = Gateway::start()?;
        let admin = gateway.caller("--sub admin --role publisher subscriber consumer")?;
        admin.put("data-sources/limits", json!({"key": "unit"}))?;
        for first in (0..count).step_by(10_000) {
            let rows = Value::from_iter(
                (first..count.min(first + 10_000)).map(|n| json!({"unit": format!("u{n}"), "speed": 90})),
            );
            admin.post("data-sources/limits/events", rows)?;
        }
        admin.put("consumers/c", json!({}))?;
        let site = Site { publisher: gateway.add_source()?, admin, gateway };
        let join = json!({"top": {"source": "limits", "key": "unit"}});
        let fields = json!({"consumers": ["c"], "sources": [SOURCE], "join": join, "filter": "speed > top.speed"});
        site.admin.put("subscriptions/fast", fields).map(|()| (site, 0..count))
    };
    let sides = [start(sized(1000, 10))?, start(sized(1_000_000, 20))?];
    let turn = |(site, units): &(Site, Range<usize>), round| site.publish(units, round);
    let times = compare(rounds(), [&mut |round| turn(&sides[0], round), &mut |round| turn(&sides[1], round)])?;
    print_ratio("an event", times, "target: at most 1.5");
    let is_delivered =
        sides.iter().map(|(site, _)| site.admin.pull_and_acknowledge("c")).collect::<Outcome<Vec<_>>>()?;
    println!("  the gateway with the million takes {:.0} MiB", sides[1].0.gateway.server.resident_mebibytes());
    if is_delivered.contains(&0) { Err("the join has matched nothing".into()) } else { Ok(()) }
}
