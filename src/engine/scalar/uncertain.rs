//! Uncertain numbers, and how possibly, necessarily or probably one fits a fuzzy term (possibility theory).
//!
//! A fuzzy term such as "hot" is a trapezoid `[a, b, c, d]`. Its membership is 0 outside `a` to `d`, and 1 from `b` to
//! `c`. Those two ends are included, so a vertical edge belongs to the term.
//!
//! For example, let "hot" rise from 0 at 25° to 1 at 35°. A reading that lies between 28° and 32° is then possibly hot
//! to the degree 0.7, and necessarily hot to the degree 0.3.
//!
//! These are pure functions on plain data.

use std::f64::consts::SQRT_2;
use std::fmt::{self, Display};
use std::str::FromStr;

use serde_json::{Value, json};

use super::Number;
use crate::model::{Error, Result, Trapezoid};

/// Further than this from the mean, a normal distribution's degrees round to 0.
const MAX_DEVIATIONS: f64 = 8.0;

/// A number that is known only as a distribution.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Uncertain {
    Trapezoid(Trapezoid),
    Normal { mean: f64, sd: f64 },
}

/// The height at which a falling edge meets a rising one. `overlap` is how far their feet overlap, and `widths` is the
/// sum of their widths.
fn crossing(overlap: f64, widths: f64) -> f64 {
    if overlap <= 0.0 { 0.0 } else { (overlap / widths).min(1.0) }
}

/// Finds by bisection the greatest height up to 1 at which `holds` is true. It must be true at all lower heights too.
fn highest_height(holds: impl Fn(f64) -> bool) -> f64 {
    let step = |(low, high): (f64, f64), _| {
        let middle = low.midpoint(high);
        if holds(middle) { (middle, high) } else { (low, middle) }
    };
    (0..50).fold((0.0, 1.0), step).0
}

impl Uncertain {
    pub const FORMS: &str = r#"{"between": [lo, hi]}, {"trapezoid": [a, b, c, d]} or {"normal": [mean, sd]}"#;

    pub fn exactly(value: f64) -> Self {
        Self::Trapezoid(Trapezoid([value; 4]))
    }

    /// Builds an uncertain number from its parameters. `form` is `between`, `trapezoid` or `normal`.
    pub fn new(form: &str, numbers: &[f64]) -> Result<Self> {
        match (form, numbers) {
            ("between", &[low, high]) => Trapezoid::new([low, low, high, high]).map(Self::Trapezoid),
            ("trapezoid", &[a, b, c, d]) => Trapezoid::new([a, b, c, d]).map(Self::Trapezoid),
            ("normal", &[mean, 0.0]) if mean.is_finite() => Ok(Self::exactly(mean)),
            ("normal", &[mean, sd]) if sd > 0.0 && (mean.abs() + MAX_DEVIATIONS * sd).is_finite() => {
                Ok(Self::Normal { mean, sd })
            }
            ("normal", [_, _]) => Err(Error::invalid("a normal distribution's deviation is not negative")),
            _ => Err(Error::invalid(format!("an uncertain value is {}", Self::FORMS))),
        }
    }

    /// Parses one of the [`Self::FORMS`], or gives `None` for any other object. The numbers may be text, as they are in
    /// XML.
    pub fn of_object(value: &Value) -> Option<Result<Self>> {
        let fields = value.as_object().filter(|fields| fields.len() == 1)?;
        let (form, numbers) =
            fields.iter().next().filter(|(form, _)| ["between", "trapezoid", "normal"].contains(&form.as_str()))?;
        let number = |item: &Value| {
            Number::parse(item.as_str().or(item.as_number().map(|it| it.as_str()))?).map(|it| it.to_f64())
        };
        let numbers: Option<Vec<_>> = numbers.as_array().and_then(|items| items.iter().map(number).collect());
        Some(Self::new(form, &numbers.filter(|all| all.iter().all(|it| it.is_finite())).unwrap_or_default()))
    }

    pub fn to_json(self) -> Value {
        match self {
            Self::Trapezoid(Trapezoid([a, b, c, d])) if a == b && c == d => json!({"between": [a, d]}),
            Self::Trapezoid(shape) => json!({"trapezoid": shape}),
            Self::Normal { mean, sd } => json!({"normal": [mean, sd]}),
        }
    }

    /// The least and the greatest value that it may have.
    pub fn support(self) -> [f64; 2] {
        match self {
            Self::Trapezoid(shape) => shape.cut(0.0),
            Self::Normal { mean, sd } => [mean - MAX_DEVIATIONS * sd, mean + MAX_DEVIATIONS * sd],
        }
    }

    /// A value that is fully possible.
    pub fn typical(self) -> f64 {
        match self {
            Self::Trapezoid(Trapezoid([_, b, c, _])) => {
                [b.midpoint(c), b, c].into_iter().find(|it| it.is_finite()).unwrap_or(0.0)
            }
            Self::Normal { mean, .. } => mean,
        }
    }

    /// The probability that a normally distributed value lies further from the mean than `x` does.
    fn tails(x: f64, mean: f64, sd: f64) -> f64 {
        libm::erfc((x - mean).abs() / (sd * SQRT_2))
    }

    /// The possibility that the value fits a term: sup min(μ, π), for the term's membership μ and the value's
    /// possibility distribution π.
    pub fn possibly(self, term: Trapezoid) -> f64 {
        let [a, b, c, d] = term.0;
        match self {
            Self::Trapezoid(Trapezoid([p, q, ..])) if q > c => crossing(d - p, (d - c) + (q - p)),
            Self::Trapezoid(Trapezoid([.., r, s])) if r < b => crossing(s - a, (b - a) + (s - r)),
            Self::Trapezoid(_) => 1.0,
            Self::Normal { mean, sd } => highest_height(|height| {
                let [low, high] = term.cut(height);
                Self::tails(mean.max(low).min(high), mean, sd) >= height
            }),
        }
    }

    /// The necessity that the value fits a term: inf max(μ, 1 − π), which is one minus the possibility that it lies
    /// outside.
    pub fn necessarily(self, term: Trapezoid) -> f64 {
        let [a, b, c, d] = term.0;
        let beyond = |overlap: f64, widths: f64| if overlap == f64::INFINITY { 1.0 } else { crossing(overlap, widths) };
        let [below, above] = match self {
            Self::Trapezoid(Trapezoid([p, q, r, s])) => {
                [beyond(b - p, (b - a) + (q - p)), beyond(s - c, (d - c) + (s - r))]
            }
            Self::Normal { mean, sd } => [
                highest_height(|height| Self::tails(mean.min(term.cut(1.0 - height)[0]), mean, sd) >= height),
                highest_height(|height| Self::tails(mean.max(term.cut(1.0 - height)[1]), mean, sd) >= height),
            ],
        };
        // Nothing lies beyond an open end of the term.
        let below = if b.is_finite() { below } else { 0.0 };
        let above = if c.is_finite() { above } else { 0.0 };
        1.0 - below.max(above)
    }

    /// The probability that the value lies from `low` to `high`. A trapezoid is taken as the shape of a density, so one
    /// with an open end gives `None`.
    pub fn probability(self, low: f64, high: f64) -> Option<f64> {
        let up_to = |x: f64| match self {
            Self::Normal { mean, sd } => libm::erfc((mean - x) / (sd * SQRT_2)) / 2.0,
            Self::Trapezoid(Trapezoid([a, b, c, d])) => {
                let triangle = |run: f64, width: f64| if width > 0.0 { run * (run / width) / 2.0 } else { 0.0 };
                let falling = (d - c) / 2.0 - triangle(d - x.clamp(c, d), d - c);
                (triangle(x.clamp(a, b) - a, b - a) + (x.clamp(b, c) - b) + falling) / ((d - a) + (c - b)) * 2.0
            }
        };
        match self.support() {
            [lowest, greatest] if lowest == greatest => Some(f64::from((low..=high).contains(&lowest))),
            [lowest, greatest] => (greatest - lowest).is_finite().then(|| (up_to(high) - up_to(low)).clamp(0.0, 1.0)),
        }
    }
}

/// Writes the value as a filter would.
impl Display for Uncertain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Trapezoid(Trapezoid([a, b, c, d])) => write!(f, "trapezoid({a}, {b}, {c}, {d})"),
            Self::Normal { mean, sd } => write!(f, "normal({mean}, {sd})"),
        }
    }
}

impl FromStr for Uncertain {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (form, numbers) = text.trim().strip_suffix(')').and_then(|text| text.split_once('(')).unwrap_or_default();
        Self::new(form, &numbers.split(',').take(5).map(|it| it.trim().parse().unwrap_or(f64::NAN)).collect::<Vec<_>>())
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    /// A random trapezoid with its corners on whole numbers, so that many coincide.
    fn trapezoid(random: &mut Rng, may_be_open: bool) -> Trapezoid {
        let mut corners = [(); 4].map(|()| f64::from(random.i8(0..8)));
        corners.sort_by(f64::total_cmp);
        match random.u8(..if may_be_open { 8 } else { 1 }) {
            1 => corners[..2].fill(f64::NEG_INFINITY),
            2 => corners[2..].fill(f64::INFINITY),
            _ => {}
        }
        Trapezoid::new(corners).unwrap()
    }

    fn height(Trapezoid([a, b, c, d]): Trapezoid, x: f64) -> f64 {
        match x {
            _ if (b..=c).contains(&x) => 1.0,
            _ if x <= a || x >= d => 0.0,
            _ if x < b => (x - a) / (b - a),
            _ => (d - x) / (d - c),
        }
    }

    #[test]
    fn the_closed_forms_agree_with_a_grid() {
        const STEP: f64 = 1.0 / 512.0;
        let grid = || (-6 * 512..=14 * 512).map(|step| f64::from(step) * STEP);
        for mut random in crate::engine::testing::seeds(600).map(Rng::with_seed) {
            let term = trapezoid(&mut random, true);
            let shape = trapezoid(&mut random, true);
            let mean = f64::from(random.i8(0..8));
            let sd = 0.5 + random.f64() / 2.0;
            let value = if random.u8(..4) == 0 { Uncertain::Normal { mean, sd } } else { Uncertain::Trapezoid(shape) };
            let (possibility, density): (&dyn Fn(f64) -> f64, &dyn Fn(f64) -> f64) = match value {
                Uncertain::Normal { .. } => {
                    (&|x| Uncertain::tails(x, mean, sd), &|x| (-((x - mean) / sd).powi(2) / 2.0).exp())
                }
                Uncertain::Trapezoid(_) => (&|x| height(shape, x), &|x| height(shape, x)),
            };
            let possibly = grid().map(|x| height(term, x).min(possibility(x))).fold(0.0, f64::max);
            let necessarily = grid().map(|x| height(term, x).max(1.0 - possibility(x))).fold(1.0, f64::min);
            let [low, _, _, high] = trapezoid(&mut random, false).0;
            let probability = grid().filter(|x| (low..=high).contains(x)).map(density).sum::<f64>()
                / grid().map(density).sum::<f64>();
            let found = [Some(value.possibly(term)), Some(value.necessarily(term)), value.probability(low, high)];
            assert_eq!(found[2].is_none(), value.support().iter().any(|end| end.is_infinite()));
            for (found, expected) in found.into_iter().zip([possibly, necessarily, probability]) {
                assert!(
                    found.is_none_or(|found| (found - expected).abs() < 4.0 * STEP),
                    "{value} in {term:?}, {low} to {high}: {found:?}, not {expected}"
                );
            }
            assert_eq!(value.to_string().parse::<Uncertain>().unwrap(), value);
        }
    }
}
