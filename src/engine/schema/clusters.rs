//! Finds the clusters that numbers fall into, and describes each as a trapezoid. They become proposed fuzzy terms.
//!
//! 1. Take an even sample of the numbers, and undo their rounding.
//! 2. Fit mixtures of one to eight Gaussians by expectation-maximisation: to the sample and, if it is all positive, to
//!    its logarithms.
//! 3. Choose the mixture with the highest integrated classification likelihood (Biernacki, Celeux and Govaert, 2000).
//!    That score penalises each parameter, and each doubt about which Gaussian a number belongs to.
//! 4. Require a valley in the density. A single skewed peak is also fitted best by several Gaussians, but has no
//!    valley.
//! 5. Cut the numbers where one Gaussian gives way to the next, and give each group a trapezoid.
//!
//! It is a pure function, and uses no randomness.

use crate::model::Trapezoid;

pub const MAX_CLUSTERS: usize = 8;
/// Callers should not look for clusters in fewer numbers than this.
pub const MIN_CLUSTER_SAMPLES: usize = 30;
/// The most numbers that are sampled. A larger sample would make every ripple in the density significant.
const MAX_SAMPLE_SIZE: usize = 1000;
/// The smallest share of the numbers that a component may have.
const MIN_SHARE: f64 = 0.02;
/// The density in a valley is at most this share of the density at the lower of its two peaks.
const MAX_VALLEY_RATIO: f64 = 0.75;
/// The numbers near a valley must be fewer than those near its peaks by so many standard errors.
const SIGNIFICANCE: f64 = 2.5;
/// A component with less than this share counts only between deep valleys, because a long tail has bumps by chance.
const SMALL_SHARE: f64 = 0.05;
const DEEP_VALLEY_RATIO: f64 = 0.25;
const MAX_ITERATIONS: usize = 100;
const GRID_STEPS: u32 = 400;

/// One component of a mixture: its share of the numbers, its mean and its standard deviation.
#[derive(Clone, Copy)]
struct Gaussian {
    share: f64,
    mean: f64,
    sd: f64,
}

impl Gaussian {
    fn log_density(self, x: f64) -> f64 {
        (self.share / self.sd).ln() - ((x - self.mean) / self.sd).powi(2) / 2.0
    }
}

/// The outcome of expectation-maximisation from one start.
struct Fit {
    components: Vec<Gaussian>,
    /// The log-likelihood of the likeliest assignment of numbers to components.
    likelihood: f64,
}

struct Mixture {
    /// In the order of their means.
    components: Vec<Gaussian>,
    is_logarithmic: bool,
    score: f64,
}

fn quantile(sorted: &[f64], share: f64) -> f64 {
    sorted[((share * sorted.len() as f64) as usize).min(sorted.len() - 1)]
}

/// The step to which sorted numbers seem to be rounded, or `None` if they are all the same.
fn rounding_step(sorted: &[f64]) -> Option<f64> {
    let mut gaps: Vec<_> = sorted.windows(2).map(|pair| pair[1] - pair[0]).filter(|gap| *gap > 0.0).collect();
    gaps.sort_by(f64::total_cmp);
    let usual = *gaps.get(gaps.len() / 2)?;
    // If there are only a few distinct values, each may be a cluster. Then their gaps say nothing, and only their last
    // digit does.
    let is_unit = |unit: &f64| sorted.iter().all(|x| (x / unit - (x / unit).round()).abs() < 1e-6);
    let digit = (0..10).map(|places| 0.1_f64.powi(places)).find(is_unit).unwrap_or(gaps[0] / 100.0);
    Some(if gaps.len() < MAX_CLUSTERS { digit.min(usual) } else { usual })
}

/// Spreads equal numbers evenly over the step that they were rounded to. Otherwise each value would be a peak of its
/// own.
fn undo_rounding(sorted: &[f64]) -> Vec<f64> {
    let Some(step) = rounding_step(sorted) else { return Vec::new() };
    let spread = sorted.chunk_by(|a, b| a == b).flat_map(|equal| {
        let offset = move |index: usize| step * ((index as f64 + 0.5) / equal.len() as f64 - 0.5);
        equal.iter().enumerate().map(move |(index, x)| x + offset(index))
    });
    let mut spread: Vec<_> = spread.collect();
    spread.sort_by(f64::total_cmp);
    spread
}

/// Fits a mixture by expectation-maximisation. It starts with one component for each group of `xs` between the `cuts`.
fn fit(xs: &[f64], cuts: &[f64], min_sd: f64) -> Option<Fit> {
    let group = |x: f64| cuts.partition_point(|cut| *cut < x);
    let mut weights: Vec<Vec<f64>> =
        (0..=cuts.len()).map(|own| xs.iter().map(|x| f64::from(group(*x) == own)).collect()).collect();
    let mut components = Vec::new();
    let mut likelihood = f64::NEG_INFINITY;
    for _ in 0..MAX_ITERATIONS {
        let component = |weights: &Vec<f64>| {
            let total: f64 = weights.iter().sum();
            let average = |of: &dyn Fn(f64) -> f64| {
                xs.iter().zip(weights).map(|(x, weight)| of(*x) * weight).sum::<f64>() / total
            };
            let share = total / xs.len() as f64;
            let mean = average(&|x| x);
            (share >= MIN_SHARE / 4.0).then(|| Gaussian {
                share,
                mean,
                sd: average(&|x| (x - mean).powi(2)).sqrt().max(min_sd),
            })
        };
        components = weights.iter().map(component).collect::<Option<_>>()?;
        let before = std::mem::replace(&mut likelihood, 0.0);
        for (index, x) in xs.iter().enumerate() {
            weights
                .iter_mut()
                .zip(&components)
                .for_each(|(weights, component)| weights[index] = component.log_density(*x));
            let best = weights.iter().map(|weights| weights[index]).fold(f64::NEG_INFINITY, f64::max);
            weights.iter_mut().for_each(|weights| weights[index] = (weights[index] - best).exp());
            let total: f64 = weights.iter().map(|weights| weights[index]).sum();
            weights.iter_mut().for_each(|weights| weights[index] /= total);
            likelihood += best;
        }
        if (likelihood - before).abs() < 1e-3 {
            break;
        }
    }
    components.sort_by(|a, b| a.mean.total_cmp(&b.mean));
    (likelihood.is_finite() && components.iter().all(|component| component.share >= MIN_SHARE))
        .then_some(Fit { components, likelihood })
}

/// Fits mixtures with each of the `counts` of components, from three starts: groups of equal size, groups of equal
/// width, and groups that are cut at the widest gaps.
fn mixtures(sample: &[f64], is_logarithmic: bool, counts: impl Iterator<Item = usize>) -> Vec<Mixture> {
    let xs: Vec<_> = sample.iter().map(|x| if is_logarithmic { x.ln() } else { *x }).collect();
    let mut gaps: Vec<_> =
        xs.windows(2).map(|pair| (pair[1] - pair[0], pair[0])).filter(|(gap, _)| *gap > 0.0).collect();
    gaps.sort_by(|a, b| b.0.total_cmp(&a.0));
    // A Gaussian on one repeated value would be infinitely likely, so none may be narrower than the median gap.
    let Some(&(min_sd, _)) = gaps.get(gaps.len() / 2) else { return Vec::new() };
    let first = xs[0];
    let last = xs[xs.len() - 1];
    let log_jacobian = if is_logarithmic { xs.iter().sum() } else { 0.0 };
    let starts = counts.flat_map(|count| {
        let shares = || (1..count).map(move |index| index as f64 / count as f64);
        let mut widest: Vec<_> = gaps.iter().take(count - 1).map(|(_, at)| *at).collect();
        widest.sort_by(f64::total_cmp);
        [
            shares().map(|share| quantile(&xs, share)).collect(),
            shares().map(|share| first + share * (last - first)).collect(),
            widest,
        ]
    });
    let fitted = starts.filter_map(|cuts: Vec<f64>| fit(&xs, &cuts, min_sd)).map(|Fit { components, likelihood }| {
        let penalty = (3 * components.len() - 1) as f64 / 2.0 * (xs.len() as f64).ln();
        Mixture { components, is_logarithmic, score: likelihood - log_jacobian - penalty }
    });
    fitted.filter(Mixture::has_no_spurious_component).collect()
}

fn grid_between(a: Gaussian, b: Gaussian) -> impl Iterator<Item = f64> {
    (0..=GRID_STEPS).map(move |step| a.mean + (b.mean - a.mean) * f64::from(step) / f64::from(GRID_STEPS))
}

impl Mixture {
    /// The lowest density between two neighbours, as a share of the lower of the densities at their means.
    fn valley_ratio(&self, pair: &[Gaussian]) -> f64 {
        let density = |x: f64| self.components.iter().map(|component| component.log_density(x).exp()).sum::<f64>();
        grid_between(pair[0], pair[1]).map(density).fold(f64::INFINITY, f64::min)
            / density(pair[0].mean).min(density(pair[1].mean))
    }

    /// Whether the mixture has a valley that the sample has too. Two Gaussians that are fitted to flat data dip between
    /// them, though the data do not.
    fn has_a_valley(&self, sample: &[f64]) -> bool {
        let xs: Vec<_> = sample.iter().map(|x| if self.is_logarithmic { x.ln() } else { *x }).collect();
        let is_real = |pair: &[Gaussian]| {
            let low = pair[0].mean;
            let high = pair[1].mean;
            let near = |at: f64| xs.iter().filter(|x| (*x - at).abs() <= (high - low) / 5.0).count() as f64;
            let peak = near(low).min(near(high));
            let bottom = grid_between(pair[0], pair[1]).map(near).fold(peak, f64::min);
            peak - bottom > SIGNIFICANCE * (peak + bottom).sqrt()
        };
        self.components.windows(2).any(|pair| self.valley_ratio(pair) <= MAX_VALLEY_RATIO && is_real(pair))
    }

    fn has_no_spurious_component(&self) -> bool {
        self.components.windows(2).all(|pair| {
            pair.iter().all(|component| component.share >= SMALL_SHARE) || self.valley_ratio(pair) <= DEEP_VALLEY_RATIO
        })
    }

    /// The values at which each component gives way to the next.
    fn borders(&self) -> impl Iterator<Item = f64> {
        let border = |pair: &[Gaussian]| {
            grid_between(pair[0], pair[1]).find(|x| pair[1].log_density(*x) > pair[0].log_density(*x))
        };
        self.components.windows(2).filter_map(border).map(|x| if self.is_logarithmic { x.exp() } else { x })
    }
}

/// Returns the clusters in ascending order, each with how many of the numbers it has. `count` asks for that many
/// clusters. Without it, the result is empty if the numbers have only one peak.
///
/// A trapezoid's top covers at least the middle half of its cluster. The edges of neighbours cross at their border, and
/// their degrees add up to 1.
pub fn find_clusters(mut numbers: Vec<f64>, count: Option<usize>) -> Vec<(Trapezoid, usize)> {
    numbers.sort_by(f64::total_cmp);
    let length = numbers.len().min(MAX_SAMPLE_SIZE);
    let sample: Vec<_> = (0..length).map(|index| quantile(&numbers, (index as f64 + 0.5) / length as f64)).collect();
    let sample = undo_rounding(&sample);
    let counts = count.map_or(1..=MAX_CLUSTERS, |count| count..=count);
    let scales = [false, true].into_iter().filter(|is_logarithmic| !is_logarithmic || sample.first() > Some(&0.0));
    let all = scales.flat_map(|is_logarithmic| mixtures(&sample, is_logarithmic, counts.clone()));
    let Some(best) =
        all.max_by(|a, b| a.score.total_cmp(&b.score)).filter(|best| count.is_some() || best.has_a_valley(&sample))
    else {
        return Vec::new();
    };

    let mut groups = Vec::new();
    let mut borders = Vec::new();
    let mut rest = &numbers[..];
    for border in best.borders() {
        let (group, after) = rest.split_at(rest.partition_point(|x| *x < border));
        if !group.is_empty() && !after.is_empty() {
            groups.push(group);
            borders.push(border);
            rest = after;
        }
    }
    groups.push(rest);
    let edges = groups.windows(2).zip(borders).map(|(pair, border)| {
        let top = quantile(pair[0], 0.8);
        let foot = quantile(pair[1], 0.2);
        let half_width = (border - top).min(foot - border);
        // The corners are rounded to a few digits, unless that would cut into the middle of either cluster.
        let unit = 10_f64.powf((half_width / 4.0).log10().floor());
        let rounded = |x: f64, exact: f64| {
            Some(x).filter(|x| (top..=foot).contains(x)).and_then(|x| format!("{x:.11e}").parse().ok()).unwrap_or(exact)
        };
        [
            rounded(((border - half_width) / unit).ceil() * unit, top),
            rounded(((border + half_width) / unit).floor() * unit, foot),
        ]
    });
    let edges: Vec<_> = [[numbers[0]; 2]].into_iter().chain(edges).chain([[numbers[numbers.len() - 1]; 2]]).collect();
    edges
        .windows(2)
        .zip(groups)
        .map(|(pair, group)| (Trapezoid([pair[0][0], pair[0][1], pair[1][0], pair[1][1]]), group.len()))
        .collect()
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    fn normal(random: &mut Rng) -> f64 {
        (0..12).map(|_| random.f64()).sum::<f64>() - 6.0
    }

    #[test]
    fn one_heap_of_any_shape_has_no_terms() {
        let shapes: [fn(&mut Rng) -> f64; 6] = [
            normal,
            |random| random.f64(),
            |random| normal(random).exp(),
            |random| -random.f64().ln() - 1.0,
            |random| normal(random).powi(3),
            |_| 5.0,
        ];
        for (seed, shape) in (0..).zip(shapes) {
            let random = &mut Rng::with_seed(seed);
            assert_eq!(find_clusters((0..400).map(|_| shape(random)).collect(), None), [], "shape {seed}");
        }
    }

    #[test]
    fn rounding_makes_no_terms_and_a_few_values_far_apart_do() {
        for (seed, (max, unit)) in (0..).zip([(5, 1.0), (10, 1.0), (10, 0.1), (20, 1000.0), (100, 1.0)]) {
            let random = &mut Rng::with_seed(seed);
            let numbers = (0..500).map(|_| f64::from(random.u8(1..=max)) * unit).collect();
            assert_eq!(find_clusters(numbers, None), [], "up to {max} times {unit}");
        }
        for values in [&[100.0, 900.0][..], &[3000.0, 15000.0, 40000.0]] {
            let sizes: Vec<_> = find_clusters(values.repeat(100), None).into_iter().map(|(_, size)| size).collect();
            assert_eq!(sizes, vec![100; values.len()]);
        }
    }

    #[test]
    fn each_of_several_heaps_has_a_term_whose_top_covers_its_middle() {
        for count in 2..=5 {
            let random = &mut Rng::with_seed(count);
            let centres: Vec<_> = (0..count).map(|index| index as f64 * 70.0 - 50.0).collect();
            let numbers = (0..300).map(|index| centres[index % centres.len()] + 10.0 * normal(random)).collect();
            let found = find_clusters(numbers, None);
            assert_eq!(found.len(), centres.len());
            for ((shape @ Trapezoid([_, b, c, _]), _), centre) in found.into_iter().zip(centres) {
                assert!(
                    Trapezoid::new(shape.0).is_ok() && b < centre - 4.0 && centre + 4.0 < c,
                    "{shape:?} round {centre}"
                );
            }
        }
    }
}
