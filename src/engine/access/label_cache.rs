//! Caches for parsing and joining labels. Few labels are in use, and every event and notification repeats the same few
//! operations on them.
//!
//! Both caches hold the results of pure functions, and are bounded in the number and the size of their entries. No
//! access decision is cached.
//!
//! # Concurrency
//!
//! Each thread has its own cache of joins. All threads share a policy's parsed labels, which lock internally.

use std::cell::RefCell;
use std::fmt;
use std::sync::{Arc, OnceLock};

use hashbrown::HashMap;
use quick_cache::sync::Cache;

use crate::model::collections::hash;
use crate::model::{Label, Marking, Result};

const CACHED_JOINS: usize = 256;
const CACHED_PARSES: usize = 1024;
/// Labels whose JSON is longer are not cached.
const MAX_LABEL_BYTES: usize = 2048;

/// One join. It holds its operands and the levels, so their addresses cannot be reused while it is cached.
struct Join {
    levels: Arc<[String]>,
    _operands: [Label; 2],
    result: Label,
}

/// The join of two labels under a policy's levels. It calls `compute` unless the result is cached.
pub(super) fn cached_join(levels: &Arc<[String]>, operands: [&Label; 2], compute: impl FnOnce() -> Label) -> Label {
    thread_local! {
        /// By the addresses of the operands. It is emptied when it is full.
        static JOINS: RefCell<HashMap<[usize; 2], Join>> = RefCell::default();
    }
    let addresses = operands.map(Label::address);
    JOINS.with_borrow_mut(|joins| {
        if let Some(join) = joins.get(&addresses).filter(|join| Arc::ptr_eq(&join.levels, levels)) {
            return join.result.clone();
        }
        let result = compute();
        if operands.iter().all(|label| label.json().len() <= MAX_LABEL_BYTES) {
            if joins.len() >= CACHED_JOINS {
                joins.clear();
            }
            let _operands = operands.map(Label::clone);
            joins.insert(addresses, Join { levels: Arc::clone(levels), _operands, result: result.clone() });
        }
        result
    })
}

/// A label, with the parts that it was stated as.
struct Parsed {
    stated: Vec<Marking>,
    label: Label,
}

/// The labels that a policy has accepted, by the hash of their stated parts. A clone starts empty.
#[derive(Default)]
pub(super) struct ParsedLabels(OnceLock<Cache<u64, Arc<Parsed>>>);

impl ParsedLabels {
    pub fn get_or_parse(&self, stated: &[&Marking], parse: impl FnOnce() -> Result<Label>) -> Result<Label> {
        let cache = self.0.get_or_init(|| Cache::new(CACHED_PARSES));
        let key = hash(stated);
        if let Some(known) = cache.get(&key).filter(|known| known.stated.iter().eq(stated.iter().copied())) {
            return Ok(known.label.clone());
        }
        let label = parse()?;
        if serde_json::to_vec(stated).is_ok_and(|json| json.len() <= MAX_LABEL_BYTES) {
            let stated = stated.iter().copied().cloned().collect();
            cache.insert(key, Arc::new(Parsed { stated, label: label.clone() }));
        }
        Ok(label)
    }
}

impl Clone for ParsedLabels {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl fmt::Debug for ParsedLabels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ParsedLabels").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::access::Policy;

    #[test]
    fn each_policy_joins_and_parses_by_its_own_levels() {
        let level = |name: &str| Marking { classification: Some(name.to_owned()), ..Marking::default() };
        let [a, b] = ["A", "B"].map(|name| Label::from(level(name)));
        for _ in 0..2 {
            for (levels, higher) in [(["A", "B"], &b), (["B", "A"], &a)] {
                let policy = Policy::with_levels(&levels.map(str::to_owned)).unwrap();
                for _ in 0..2 {
                    assert_eq!(policy.join(&a, &b), *higher);
                    assert_eq!(policy.parse_label_parts([&level("a"), &level("b")]).unwrap(), *higher);
                    assert!(policy.parse_label_parts([&level("c")]).is_err());
                }
            }
        }
    }
}
