//! The time to parse and reason over an event of 10 triples, with the data of LUBM(1) in the knowledge, against LUBM's
//! ontology alone.

use fastrand::Rng;
use infod::bench::{Core, Entry, Sent};

use crate::Outcome;
use crate::matching::{events_in_a_round, publish_round};
use crate::timing::{compare, rounds};
use crate::workloads::PUBLISHER;
use crate::workloads::lubm::{Files, PREFIX, departments};

/// A new graduate student, whose department, courses and advisor are among those of the data.
fn enrolment(number: usize, random: &mut Rng) -> String {
    let department = format!("http://www.Department{}.University0.edu", random.usize(..departments()));
    let course = random.u8(..25);
    let advisor = random.u8(..7);
    let university = random.u16(..1000);
    format!(
        "{PREFIX}
        <{department}/NewStudent{number}> a :GraduateStudent ; :name 'Student {number}' ;
            :emailAddress 'student{number}@example.org' ; :telephone '555-{number}' ; :memberOf <{department}> ;
            :takesCourse <{department}/GraduateCourse{course}>, <{department}/Course{course}> ;
            :teachingAssistantOf <{department}/Course{advisor}> ; :advisor <{department}/FullProfessor{advisor}> ;
            :undergraduateDegreeFrom <http://www.University{university}.edu> ."
    )
}

pub fn run() -> Outcome {
    let Some(files) = Files::read()? else { return Ok(()) };
    let core = |documents| Core::new(files.documents().take(documents).chain([Entry::source(PUBLISHER)]).collect());
    let cores = [core(1)?, core(usize::MAX)?];
    let mut random = Rng::with_seed(1);
    let events = (0..rounds() * events_in_a_round())
        .map(|number| Sent::new("text/turtle", None, enrolment(number, &mut random)));
    let events = events.collect::<Result<Vec<_>, _>>()?;
    let times = compare(
        rounds(),
        [&mut |round| publish_round(&cores[0], &events, round), &mut |round| publish_round(&cores[1], &events, round)],
    )?;
    for (core, time) in cores.iter().zip(times) {
        let added = events.iter().map(|event| Ok(core.publish(event)?.triples().count())).sum::<Outcome<usize>>()?
            / events.len();
        println!(
            "  {:>7} triples in the closure: {time:6.1} µs an event, which adds {added} triples",
            core.closure_size()
        );
    }
    println!("  ratio {:.2} (target: at most 2)", times[1] / times[0]);
    Ok(())
}
