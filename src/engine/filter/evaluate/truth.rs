//! SQL's three-valued logic, extended to ranges for conditions whose inputs are still pending.
//!
//! With the order false < unknown < true, AND is the minimum and OR is the maximum. A [`Truth`] holds the lowest and
//! the highest result that is still possible. So `PENDING AND FALSE` is certainly false, and `PENDING AND UNKNOWN` can
//! never be true.

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    False,
    Unknown,
    True,
}

impl Level {
    fn not(self) -> Self {
        match self {
            Self::False => Self::True,
            Self::Unknown => Self::Unknown,
            Self::True => Self::False,
        }
    }

    fn unknown_as_false(self) -> Self {
        if self == Self::True { Self::True } else { Self::False }
    }
}

/// The range of results that a condition may turn out to have. The two ends differ only while something is pending.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::engine::filter) struct Truth {
    min: Level,
    max: Level,
}

impl Truth {
    pub const FALSE: Self = Self { min: Level::False, max: Level::False };
    pub const UNKNOWN: Self = Self { min: Level::Unknown, max: Level::Unknown };
    pub const TRUE: Self = Self { min: Level::True, max: Level::True };
    pub const PENDING: Self = Self { min: Level::False, max: Level::True };

    pub fn of(holds: bool) -> Self {
        if holds { Self::TRUE } else { Self::FALSE }
    }

    pub fn and(self, other: Self) -> Self {
        Self { min: self.min.min(other.min), max: self.max.min(other.max) }
    }

    fn or(self, other: Self) -> Self {
        Self { min: self.min.max(other.min), max: self.max.max(other.max) }
    }

    pub fn not(self) -> Self {
        Self { min: self.max.not(), max: self.min.not() }
    }

    /// SQL's `IS TRUE`.
    pub fn unknown_as_false(self) -> Self {
        Self { min: self.min.unknown_as_false(), max: self.max.unknown_as_false() }
    }

    pub fn may_be(self, holds: bool) -> bool {
        if holds { self.may_hold() } else { self.not().may_hold() }
    }

    pub fn may_hold(self) -> bool {
        self.max == Level::True
    }

    /// The OR of all the items. It stops at the first that is certainly true.
    pub fn any(truths: impl Iterator<Item = Self>) -> Self {
        let mut so_far = Self::FALSE;
        for truth in truths {
            so_far = so_far.or(truth);
            if so_far == Self::TRUE {
                break;
            }
        }
        so_far
    }
}
