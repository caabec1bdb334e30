//! Reasoning over a 10-triple event, on LUBM's ontology with and without the data of LUBM(1).

use std::fs::read_to_string;
use std::hint::black_box;
use std::path::Path;

use fastrand::Rng;
use infod::bench::{Core, Parsed};

use crate::{Outcome, timing};

const EVENTS: usize = 2000;
const DEPARTMENTS: usize = 15;

/// A new graduate student, whose department, courses and advisor are among those of the data.
fn enrolment(number: usize, random: &mut Rng) -> String {
    let department = format!("http://www.Department{}.University0.edu", random.usize(..DEPARTMENTS));
    let (course, advisor, university) = (random.u8(..25), random.u8(..7), random.u16(..1000));
    format!(
        "PREFIX : <http://www.lehigh.edu/~zhp2/2004/0401/univ-bench.owl#>
        <{department}/NewStudent{number}> a :GraduateStudent ; :name 'Student {number}' ;
            :emailAddress 'student{number}@example.org' ; :telephone '555-{number}' ; :memberOf <{department}> ;
            :takesCourse <{department}/GraduateCourse{course}>, <{department}/Course{course}> ;
            :teachingAssistantOf <{department}/Course{advisor}> ; :advisor <{department}/FullProfessor{advisor}> ;
            :undergraduateDegreeFrom <http://www.University{university}.edu> ."
    )
}

pub fn run() -> Outcome {
    let Some(suites) = std::env::var_os("SUITES_DIR") else {
        println!("  left out: SUITES_DIR must name a folder that holds lubm/");
        return Ok(());
    };
    let lubm = Path::new(&suites).join("lubm");
    let mut documents = vec![("text/turtle", read_to_string(lubm.join("ontology/univ-bench.ttl"))?)];
    for department in 0..DEPARTMENTS {
        documents
            .push(("application/rdf+xml", read_to_string(lubm.join(format!("data/University0_{department}.owl")))?));
    }
    let cores = [Core::knowing(&documents[..1])?, Core::knowing(&documents)?];
    let mut random = Rng::with_seed(1);
    let events =
        (0..EVENTS).map(|number| Parsed::turtle(enrolment(number, &mut random))).collect::<Result<Vec<_>, _>>()?;

    let reason = |core: &Core| events.iter().for_each(|event| drop(black_box(core.reason(event))));
    let times = timing::compare(EVENTS, [&|| reason(&cores[0]), &|| reason(&cores[1])]);
    for (core, time) in cores.iter().zip(times) {
        let added = events.iter().map(|event| Ok(core.reason(event)?.triples())).sum::<Outcome<usize>>()? / EVENTS;
        println!("  {:>7} triples in the closure: {time:6.1} µs an event, which adds {added} triples", core.triples());
    }
    println!("  ratio {:.2} (target: at most 2)", times[1] / times[0]);
    Ok(())
}
