//! Finds, for all the filters of one [`FieldShape`] at once, those that an event's records may pass.
//!
//! It computes a key from each column's field, looks up the bucket with those keys, and takes the postings whose
//! interval holds the ranged field. A field with several values gives several keys, and each combination is tried.
//! Fields are read as filters read them: in place if the event is such a record, and otherwise from its graph.
//!
//! A search only reads the table and the event. It charges the step budget, so call it inside [`budget::run`].

use std::cell::LazyCell;

use smallvec::{SmallVec, smallvec};

use super::intervals::Interval;
use super::scope::EventScope;
use super::shape::FieldShape;
use super::table::{Bucket, Posting, ShapeTable, hash_of_row_with};
use crate::engine::budget;
use crate::engine::filter::RecordReader;
use crate::engine::reasoning::Entailed;
use crate::engine::scalar::Scalar;

/// The distinct keys of one column's values, sorted.
type Keys = SmallVec<[u64; 2]>;

/// Calls `found` with each posting in `scopes` that one of the event's records fits, until `found` returns false. A
/// posting may be found more than once.
pub fn search_fields<'a>(
    table: &'a ShapeTable,
    shape: &FieldShape,
    event: &Entailed,
    scopes: &[EventScope],
    mut found: impl FnMut(&'a Posting) -> bool,
) {
    shape.class.for_each_record(event, |record| {
        let mut keys = SmallVec::<[Keys; 4]>::new();
        for column in 0..shape.columns.len() {
            match keys_of(record, table, shape, column) {
                none if none.is_empty() => return true,
                some => keys.push(some),
            }
        }
        if shape.required.as_ref().is_some_and(|path| !record.has(path)) {
            return true;
        }
        let points = LazyCell::new(|| points_of(record, shape));
        let mut wants_more = true;
        for_each_bucket(table, &keys, &mut |bucket| {
            for point in points.iter() {
                budget::charge(1);
                bucket.find(scopes, *point, |posting| wants_more = wants_more && found(posting));
                if !wants_more {
                    break;
                }
            }
            wants_more
        });
        wants_more
    });
}

fn keys_of(record: RecordReader<'_>, table: &ShapeTable, shape: &FieldShape, column: usize) -> Keys {
    let (path, kind) = &shape.columns[column];
    let mut keys = Keys::new();
    record.for_each_value(path, |value| {
        if let Some(key) = kind.key(value) {
            keys.push(key);
        }
    });
    if keys.len() > 1 {
        keys.sort_unstable();
        keys.dedup();
        keys.retain(|key| table.has_value(column, *key));
    }
    keys
}

/// Where each value of the ranged field lies. Without such a field, one point that is in every interval.
fn points_of(record: RecordReader<'_>, shape: &FieldShape) -> SmallVec<[Interval; 2]> {
    let Some(path) = &shape.ranged else { return smallvec![Interval::ALL] };
    let ends = |value: &Scalar| value.magnitude().map(|it| [it; 2]).or_else(|| Some(value.to_uncertain()?.support()));
    let mut points = SmallVec::new();
    record.for_each_value(path, |value| {
        if let Some([low, high]) = ends(value) {
            points.push(Interval { low, high });
        }
    });
    points
}

/// Calls `each` with the buckets that have one of `keys` in every column, until it returns false. It goes through
/// either the combinations of keys or the buckets, whichever are fewer.
fn for_each_bucket<'a>(table: &'a ShapeTable, keys: &[Keys], each: &mut dyn FnMut(&'a Bucket) -> bool) {
    let combinations = keys.iter().fold(1_usize, |product, keys| product.saturating_mul(keys.len()));
    if combinations <= table.buckets.len() {
        look_up_combinations(table, 0, keys, each);
        return;
    }
    let fits = |bucket: &&Bucket| bucket.digests().zip(keys).all(|(key, keys)| keys.binary_search(&key).is_ok());
    table.buckets.iter().map(|(_, bucket)| bucket).inspect(|_| budget::charge(1)).filter(fits).all(each);
}

/// `hash` is that of the keys chosen so far, and `keys` has the remaining columns. Returns whether to go on.
fn look_up_combinations<'a>(
    table: &'a ShapeTable,
    hash: u64,
    keys: &[Keys],
    each: &mut dyn FnMut(&'a Bucket) -> bool,
) -> bool {
    budget::charge(1);
    match keys {
        [] => table.buckets.find(hash, |_| true).is_none_or(each),
        [first, rest @ ..] => {
            first.iter().all(|key| look_up_combinations(table, hash_of_row_with(hash, *key), rest, each))
        }
    }
}
