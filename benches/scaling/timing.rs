use std::time::Instant;

const ROUNDS: usize = 21;

/// The median time of each side in microseconds, for each of the `items` that it works through.
///
/// The sides take turns, so that what else the machine does falls on both.
pub fn compare(items: usize, sides: [&dyn Fn(); 2]) -> [f64; 2] {
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..ROUNDS {
        for (side, times) in sides.iter().zip(&mut times) {
            let started = Instant::now();
            side();
            times.push(started.elapsed().as_secs_f64() * 1e6 / items as f64);
        }
    }
    times.map(|mut times| {
        times.sort_by(f64::total_cmp);
        times[ROUNDS / 2]
    })
}
