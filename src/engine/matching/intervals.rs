//! A persistent interval index: it stores values under intervals, and finds those whose interval contains a point.
//!
//! It is one ordered map. Intervals are grouped into classes by a power of two that bounds their width, and are sorted
//! by their lower end within a class. An interval narrower than 8 can contain the point 100 only if it starts between
//! 92 and 100, so a look-up scans one short range in each class. The intervals of a class are of similar width, so a
//! fixed share of that range yields matches. Intervals without a lower end form a class of their own.
//!
//! Each scope has its own set of classes. Clones share their nodes, and reading takes no lock.

use super::scope::EventScope;
use crate::engine::sparql::Magnitude;
use crate::model::Key;
use crate::model::collections::SmallOrdMap;

/// A closed interval, whose ends may be infinite.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Interval {
    pub low: f64,
    pub high: f64,
}

impl Interval {
    pub const ALL: Self = Self { low: f64::NEG_INFINITY, high: f64::INFINITY };

    /// The interval that contains every value that the magnitude may stand for.
    pub fn around(Magnitude { value, tolerance }: Magnitude) -> Self {
        Self { low: value - tolerance, high: value + tolerance }
    }

    pub fn intersection(self, other: Self) -> Self {
        Self { low: self.low.max(other.low), high: self.high.min(other.high) }
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.low <= other.high && other.low <= self.high
    }

    fn sort_key(self, scope: EventScope, key: Key) -> SortKey {
        let width = (self.high - self.low).max(0.0);
        let (class, end) = match () {
            () if self.low == f64::NEG_INFINITY => (WidthClass::NoLowerEnd, self.high),
            () if width.is_finite() => (WidthClass::Narrower(width.log2().clamp(-1000.0, 1024.0) as i16 + 2), self.low),
            () => (WidthClass::Narrower(i16::MAX), self.low),
        };
        SortKey { scope, class, end: sortable(end), key }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum WidthClass {
    /// Intervals without a lower end, which are sorted by their upper end.
    NoLowerEnd,
    /// Intervals narrower than two to this power.
    Narrower(i16),
}

/// The key of the ordered map. The order of the fields is the order of sorting.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct SortKey {
    scope: EventScope,
    class: WidthClass,
    /// The end by which the class is sorted, made [`sortable`].
    end: u64,
    key: Key,
}

impl SortKey {
    fn first(scope: EventScope, class: WidthClass, end: u64) -> Self {
        Self { scope, class, end, key: Key(i64::MIN) }
    }

    fn last(scope: EventScope, class: WidthClass, end: u64) -> Self {
        Self { scope, class, end, key: Key(i64::MAX) }
    }
}

/// Maps a float to an integer with the same order. Adding zero turns -0 into 0.
fn sortable(number: f64) -> u64 {
    let bits = (number + 0.0).to_bits();
    if bits >> 63 == 0 { bits | (1 << 63) } else { !bits }
}

/// Values, each under a scope, an interval and a key that is unique there.
#[derive(Clone)]
pub struct IntervalIndex<T>(SmallOrdMap<SortKey, (Interval, T)>);

impl<T> Default for IntervalIndex<T> {
    fn default() -> Self {
        Self(SmallOrdMap::default())
    }
}

impl<T: Clone> IntervalIndex<T> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn insert(&mut self, scope: EventScope, interval: Interval, key: Key, value: T) {
        self.0.insert(interval.sort_key(scope, key), (interval, value));
    }

    pub fn remove(&mut self, scope: EventScope, interval: Interval, key: Key) {
        self.0.remove(&interval.sort_key(scope, key));
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|(_, (_, value))| value)
    }

    /// Calls `each` with every value in one of the sorted `scopes` whose interval overlaps `point`. The point is an
    /// interval too, as it may be rounded or uncertain.
    pub fn find<'a>(&'a self, scopes: &[EventScope], point: Interval, mut each: impl FnMut(&'a T)) {
        let mut visit = |(_, (interval, value)): (&SortKey, &'a (Interval, T))| {
            if interval.overlaps(point) {
                each(value);
            }
        };
        if matches!(self.0, SmallOrdMap::Few(_)) || self.0.len() < scopes.len() {
            return self.0.iter().filter(|(at, _)| scopes.binary_search(&at.scope).is_ok()).for_each(visit);
        }
        for &scope in scopes {
            let mut from = SortKey::first(scope, WidthClass::NoLowerEnd, 0);
            while let Some(&SortKey { class, .. }) = self.0.first_key_from(&from).filter(|next| next.scope == scope) {
                let (low, high) = match class {
                    WidthClass::NoLowerEnd => (sortable(point.low), u64::MAX),
                    WidthClass::Narrower(power) => {
                        let earliest = point.low - 2_f64.powi(power.into());
                        (if earliest.is_nan() { 0 } else { sortable(earliest.next_down()) }, sortable(point.high))
                    }
                };
                self.0
                    .range(SortKey::first(scope, class, low)..=SortKey::last(scope, class, high))
                    .for_each(&mut visit);
                from = SortKey::last(scope, class, u64::MAX);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_point_finds_exactly_the_intervals_that_hold_it() {
        let mut random = fastrand::Rng::with_seed(2);
        let mut number = move || match random.u8(..12) {
            0 => f64::INFINITY,
            1 => f64::NEG_INFINITY,
            2 => f64::MAX * f64::from(random.i8(-1..=1)),
            _ => f64::from(random.i8(-20..20)) * 10_f64.powi(random.i32(-3..3)),
        };
        let intervals: Vec<_> = (0..400).map(|_| Interval { low: number(), high: number() }).collect();
        let mut index = IntervalIndex::default();
        for (key, interval) in (0..).zip(&intervals) {
            index.insert(EventScope(key as u64 % 3), *interval, Key(key), key);
        }
        for (key, interval) in (0..50).zip(&intervals) {
            index.remove(EventScope(key as u64 % 3), *interval, Key(key));
        }
        for point in (0..300).map(|_| Interval::around(Magnitude { value: number(), tolerance: 0.0 })) {
            let mut found = Vec::new();
            index.find(&[EventScope(0), EventScope(2)], point, |key| found.push(*key));
            found.sort_unstable();
            let expected: Vec<_> =
                (50..400).filter(|key| key % 3 != 1 && intervals[*key as usize].overlaps(point)).collect();
            assert_eq!(found, expected, "{point:?}");
        }
    }
}
