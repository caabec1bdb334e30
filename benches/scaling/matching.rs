//! What an event costs among a thousand subscriptions and among a million, and on one thread and on two.

use std::hint::black_box;

use infod::bench::{Core, Matched, Sent};

use crate::timing::{compare, rounds};
use crate::workloads::deep::DeepFilters;
use crate::workloads::lubm::{Files, People};
use crate::workloads::records::{ALL_FORMS, Topics};
use crate::workloads::situations::{Areas, Degrees};
use crate::workloads::{Convoys, KnownPosts, Shapes, Workload, id};
use crate::{Outcome, sized};

/// Each round has events of its own, so that what they match is not in the processor's cache.
pub fn events_in_a_round() -> usize {
    sized(2000, 10)
}

pub fn publish_round(core: &Core, events: &[Sent], round: usize) -> Outcome<usize> {
    let events = &events[round * events_in_a_round()..][..events_in_a_round()];
    for event in events {
        black_box(core.publish(event)?);
    }
    Ok(events.len())
}

fn scale(workload: &dyn Workload, most: usize) -> Outcome {
    let sizes = [1000, sized(most, 2000)];
    let count = rounds() * events_in_a_round();
    let few = workload.core(sizes[0])?;
    let mut many = few.clone();
    workload.subscribe(&mut many, sizes[0]..sizes[1])?;
    let events = [workload.events(&few, sizes[0], count)?, workload.events(&many, sizes[1], count)?];
    let [short, long] = compare(
        rounds(),
        [&mut |round| publish_round(&few, &events[0], round), &mut |round| publish_round(&many, &events[1], round)],
    )?;
    let matches = |core: &Core, events: &[Sent]| {
        events.iter().map(|event| Ok(core.publish(event)?.subscriptions().count())).sum::<Outcome<usize>>()
    };
    let matches = [matches(&few, &events[0])?, matches(&many, &events[1])?];
    if matches[0] != matches[1] {
        return Err(format!("{}: the sides have {matches:?} matches", workload.name()).into());
    }
    println!(
        "  {:<26} {short:5.1} µs among {}, {long:5.1} µs among {}: {:.2} times, with {:.2} matches an event",
        workload.name(),
        sizes[0],
        sizes[1],
        long / short,
        matches[0] as f64 / count as f64
    );
    Ok(())
}

pub fn scaling() -> Outcome {
    println!("  target: at most 3 times");
    let people = Files::read()?.map(People::of).transpose()?;
    let workloads: [&dyn Workload; 5] = [&Convoys, &KnownPosts, &Shapes, &ALL_FORMS, &Topics];
    workloads
        .into_iter()
        .chain(people.iter().map(|people| people as &dyn Workload))
        .try_for_each(|workload| scale(workload, 1_000_000))
}

pub fn situations() -> Outcome {
    println!("  target: at most 3 times");
    scale(&Areas, 100_000).and_then(|()| scale(&Degrees, 100_000))
}

/// Deep Boolean filters of which a thousand match each event, beside evaluating every filter without the index.
pub fn deep_filters() -> Outcome {
    let workload = DeepFilters { matches: sized(1000, 10) };
    let subscriptions = 20 * workload.filters_per_site();
    let in_a_round = sized(20, 2);
    let core = workload.core(subscriptions)?;
    let events = workload.events(&core, subscriptions, rounds() * in_a_round)?;
    let ids: Vec<_> = (0..subscriptions).map(id).collect();
    let check = |count| if count == workload.matches { Ok(()) } else { Err(format!("an event has {count} matches")) };
    let mut by_the_index = |round: usize| {
        for event in &events[round * in_a_round..][..in_a_round] {
            check(core.publish(event)?.subscriptions().count())?;
        }
        Ok(in_a_round)
    };
    let given = events[..rounds()].iter().map(|event| core.publish(event)).collect::<Result<Vec<_>, _>>()?;
    let mut one_by_one = |round: usize| {
        check(core.by_the_textbook(&given[round], ids.iter().map(String::as_str))?.len())?;
        Ok(1)
    };
    let [own, scan] = compare(rounds(), [&mut by_the_index, &mut one_by_one])?;
    println!(
        "  {own:.0} µs an event with {} matches among {subscriptions} filters: {:.2} µs a match",
        workload.matches,
        own / workload.matches as f64
    );
    println!("  evaluating every filter takes {:.1} ms: {:.0} times as long", scan / 1e3, scan / own);
    Ok(())
}

/// Gives each thread an equal part.
fn on_threads<T: Send>(threads: usize, items: &mut [T], work: impl Fn(&mut T) + Sync) -> Outcome<usize> {
    std::thread::scope(|scope| {
        items
            .chunks_mut(items.len().div_ceil(threads))
            .for_each(|part| _ = scope.spawn(|| part.iter_mut().for_each(&work)))
    });
    Ok(items.len())
}

pub fn threads() -> Outcome {
    let subscriptions = sized(100_000, 100);
    let count = sized(20_000, 10);
    let core = Convoys.core(subscriptions)?;
    let events = Convoys.events(&core, subscriptions, count)?;
    let side = || events.iter().map(|event| core.publish(event)).collect::<Result<Vec<_>, _>>();
    let mut alone = side()?;
    let mut shared = side()?;
    let matching = |event: &mut Matched| assert!(core.match_again(event).is_ok());
    // What the machine itself gains from a second thread.
    let computing = |seed: &mut u64| {
        let mut random = fastrand::Rng::with_seed(*seed);
        *seed = (0..4000).fold(0, |sum, _| sum ^ black_box(random.u64(..)));
    };
    let [one, two, control_one, control_two] = compare(
        rounds(),
        [
            &mut |_| on_threads(1, &mut alone, matching),
            &mut |_| on_threads(2, &mut shared, matching),
            &mut |_| on_threads(1, &mut vec![1; count], computing),
            &mut |_| on_threads(2, &mut vec![1; count], computing),
        ],
    )?;
    println!("  {one:.2} µs an event on one thread, {two:.2} µs on two: {:.2} times (target: 1.7)", one / two);
    println!("  a loop that shares nothing gains {:.2} times", control_one / control_two);
    Ok(())
}
