//! The time for an event in a composition whose window holds 100,000 events, against one whose window holds 1,000.

use fastrand::Rng;
use infod::bench::{Composing, Core, Entry, Sent};

use crate::harness::procfs::resident_mebibytes;
use crate::timing::{compare, rounds};
use crate::workloads::PUBLISHER;
use crate::{Outcome, sized};

const PREFIX: &str = "PREFIX : <http://example.org/> PREFIX rdfs: <http://www.w3.org/2000/01/rdf-schema#>\n";
/// The classes and the levels are common, and only the unit is selective.
const CONSTRUCT: &str = "CONSTRUCT { [] a :Threat ; :to ?unit ; :near ?place } WHERE {
    ?unit a :Unit . ?move :by ?unit ; :to ?place . ?alarm a :Alarm ; :about ?unit ; :level ?level FILTER(?level > 0) }";

/// Every other event moves a new unit. The rest are alarms about a random unit in the window, so each alarm makes the
/// composition fire once.
fn events(window: usize, count: usize) -> Outcome<Vec<Sent>> {
    let mut random = Rng::with_seed(1);
    let event = |serial: usize| {
        let text = match serial % 2 {
            0 => format!(":u{serial} a :Convoy . [] :by :u{serial} ; :to :p{} .", random.usize(..100)),
            _ => format!(
                "[] a :Alarm ; :about :u{} ; :level {} .",
                serial - 1 - 2 * random.usize(..serial.min(window - 2).div_ceil(2)),
                random.u8(1..5)
            ),
        };
        Ok(Sent::new("text/turtle", None, format!("{PREFIX}{text}"))?)
    };
    (0..count).map(event).collect()
}

fn publish(side: &mut Composing, events: &[Sent]) -> Outcome<usize> {
    let fired = events.iter().map(|event| side.publish(event)).sum::<Result<usize, _>>()?;
    if fired * 2 == events.len() {
        Ok(events.len())
    } else {
        Err(format!("{fired} composites were made from {} events", events.len()).into())
    }
}

struct FullWindow {
    side: Composing,
    /// The events that filled the window, followed by the events to measure with.
    events: Vec<Sent>,
    mebibytes: f64,
}

pub fn run() -> Outcome {
    let sizes = [sized(1000, 10), sized(100_000, 100)];
    let in_a_round = sized(2000, 10);
    let filled = |size: usize| -> Outcome<_> {
        let ontology =
            Entry::document("units".to_owned(), "text/turtle", format!("{PREFIX}:Convoy rdfs:subClassOf :Unit ."));
        let composition =
            Entry::composition(PUBLISHER, &format!("PT{}S", size as f64 / 1000.0), &format!("{PREFIX}{CONSTRUCT}"));
        let mut side = Composing::new(Core::new(vec![ontology, Entry::source(PUBLISHER), composition])?)?;
        let events = events(size, size + rounds() * in_a_round)?;
        let before = resident_mebibytes(std::process::id());
        publish(&mut side, &events[..size])?;
        Ok(FullWindow { side, events, mebibytes: resident_mebibytes(std::process::id()) - before })
    };
    let FullWindow { side: mut small, events: few, .. } = filled(sizes[0])?;
    let FullWindow { side: mut large, events: many, mebibytes: grown } = filled(sizes[1])?;
    let counted = large.bytes() as f64 / 1048576.0;
    let [short, long] = compare(
        rounds(),
        [&mut |round| publish(&mut small, &few[sizes[0] + round * in_a_round..][..in_a_round]), &mut |round| {
            publish(&mut large, &many[sizes[1] + round * in_a_round..][..in_a_round])
        }],
    )?;
    println!(
        "  {short:.1} µs an event with {} in the window, {long:.1} µs with {}: {:.2} times (target: at most 3)",
        sizes[0],
        sizes[1],
        long / short
    );
    println!("  the larger takes {grown:.0} MiB, and counts for {counted:.0} MiB against --max-window-bytes");
    Ok(())
}
