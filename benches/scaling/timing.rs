use std::time::Instant;

use crate::{Outcome, sized};

pub fn rounds() -> usize {
    sized(21, 1)
}

/// It does one round, whose number it is given, and says how many items that had.
pub type Side<'a> = &'a mut dyn FnMut(usize) -> Outcome<usize>;

/// The median time of an item on each side, in microseconds.
///
/// The sides take turns, so that what else the machine does falls on all.
pub fn compare<const N: usize>(rounds: usize, mut sides: [Side<'_>; N]) -> Outcome<[f64; N]> {
    let mut times = [(); N].map(|()| Vec::new());
    for round in 0..rounds {
        for (side, times) in sides.iter_mut().zip(&mut times) {
            let started = Instant::now();
            let items = side(round)?;
            times.push(started.elapsed().as_secs_f64() * 1e6 / items as f64);
        }
    }
    Ok(times.map(|mut times| {
        times.sort_by(f64::total_cmp);
        times[rounds / 2]
    }))
}
