//! Comparing the sides of a benchmark, which take turns so that a change in the machine's speed affects them all.

use std::time::Instant;

use crate::{Outcome, sized};

pub fn rounds() -> usize {
    sized(21, 1)
}

/// Runs the round with the given number, and returns how many items it processed.
pub type Side<'a> = &'a mut dyn FnMut(usize) -> Outcome<usize>;

/// Gives each side one turn in each round, and returns the results of each side's turns.
pub fn take_turns<S, T>(
    rounds: usize,
    sides: &mut [S],
    mut turn: impl FnMut(&mut S, usize) -> Outcome<T>,
) -> Outcome<Vec<Vec<T>>> {
    let mut results: Vec<_> = sides.iter().map(|_| Vec::new()).collect();
    for round in 0..rounds {
        for (side, results) in sides.iter_mut().zip(&mut results) {
            results.push(turn(side, round)?);
        }
    }
    Ok(results)
}

/// The time for one item in each side's median round, in microseconds.
pub fn compare<const N: usize>(rounds: usize, mut sides: [Side<'_>; N]) -> Outcome<[f64; N]> {
    let times = take_turns(rounds, &mut sides, |side, round| {
        let started = Instant::now();
        let items = side(round)?;
        Ok(started.elapsed().as_secs_f64() * 1e6 / items as f64)
    })?;
    Ok(std::array::from_fn(|side| median(times[side].iter().copied())))
}

/// The smallest value that is greater than `percent` in a hundred of the values, or NaN if there are none.
pub fn percentile(values: impl IntoIterator<Item = f64>, percent: usize) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() * percent / 100).copied().unwrap_or(f64::NAN)
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    percentile(values, 50)
}
