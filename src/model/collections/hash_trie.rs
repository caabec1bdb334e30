//! A persistent hash table: a shallow hash trie whose leaves are arrays sorted by hash.
//!
//! Each branch picks one of 16 children by four bits of the hash. A leaf holds up to 96 entries, and is split into a
//! branch when it overflows. Within a leaf, an entry is found by interpolation search: a hash that is a quarter of the
//! way through the range of hashes lies about a quarter of the way through the leaf.
//!
//! ```text
//! branch (bits 12-15) ─┬─ leaf [(0x03…, a), (0x7c…, b), (0xe1…, c)]
//!                      └─ branch (bits 16-19) ─── leaf […]
//! ```
//!
//! A change copies the branches on its path and one leaf, where a clone shares them (path copying).
//!
//! The usual structure for this is a hash array mapped trie, such as `imbl::HashMap`. Its nodes are mostly empty, and
//! an ordinary hash table is half empty, so both take several times the size of their entries. These leaves are almost
//! full. The price is that a change copies up to a hundred entries.
//!
//! # Concurrency
//!
//! Plain data, no locks. Nodes are shared through `Arc` and copied before a write, so clones are independent.

use std::sync::Arc;

const FAN_OUT: usize = 16;
const MAX_IN_LEAF: usize = 96;
/// The bits of a hash that branches use. The highest bits are left for the order within a leaf.
const SHIFTS: std::ops::Range<u32> = 12..56;

/// A persistent hash table. The caller finds a value by its hash and a predicate, so a value can be its own key.
/// Inserting a value twice keeps it twice.
#[derive(Clone)]
pub struct HashTrie<T> {
    root: Node<T>,
    length: usize,
}

#[derive(Clone)]
enum Node<T> {
    Empty,
    One(u64, T),
    Leaf(Arc<Vec<(u64, T)>>),
    Branch(Arc<[Node<T>; FAN_OUT]>),
}

impl<T> Default for HashTrie<T> {
    fn default() -> Self {
        Self { root: Node::Empty, length: 0 }
    }
}

fn child_index(hash: u64, shift: u32) -> usize {
    (hash >> shift) as usize % FAN_OUT
}

/// The index in a leaf at which a hash is, or would be inserted. Hashes are spread evenly, so the hash's own magnitude
/// is a close first guess.
#[inline]
fn lower_bound<T>(leaf: &[(u64, T)], hash: u64) -> usize {
    let mut index = (((hash >> 32) * leaf.len() as u64) >> 32) as usize;
    while index > 0 && leaf[index - 1].0 >= hash {
        index -= 1;
    }
    while index < leaf.len() && leaf[index].0 < hash {
        index += 1;
    }
    index
}

#[inline]
fn position<T>(leaf: &[(u64, T)], hash: u64, matches: impl Fn(&T) -> bool) -> Option<usize> {
    (lower_bound(leaf, hash)..leaf.len())
        .take_while(|index| leaf[*index].0 == hash)
        .find(|index| matches(&leaf[*index].1))
}

/// Where a descent ends: a node that is not a branch.
struct Descent<'a, T> {
    node: &'a mut Node<T>,
    /// The shift that the node would use if it became a branch.
    shift: u32,
}

impl<T: Clone> Node<T> {
    /// Follows the branches down to the node where a hash belongs, and copies those that are shared.
    fn descend(&mut self, hash: u64, shift: u32) -> Descent<'_, T> {
        match self {
            Self::Branch(children) => {
                Arc::make_mut(children)[child_index(hash, shift)].descend(hash, shift + FAN_OUT.ilog2())
            }
            node => Descent { node, shift },
        }
    }

    fn insert(&mut self, hash: u64, value: T, shift: u32) {
        let Descent { node, shift } = self.descend(hash, shift);
        let mut table = match std::mem::replace(node, Self::Empty) {
            Self::Empty | Self::Branch(_) => return *node = Self::One(hash, value),
            Self::One(other, first) => Arc::new(vec![(other, first)]),
            Self::Leaf(table) => table,
        };
        if table.len() < MAX_IN_LEAF || !SHIFTS.contains(&shift) {
            let leaf = Arc::make_mut(&mut table);
            if leaf.len() == leaf.capacity() {
                leaf.reserve_exact(1 + leaf.len() / 8);
            }
            leaf.insert(lower_bound(leaf, hash), (hash, value));
            return *node = Self::Leaf(table);
        }
        *node = Self::Branch(Arc::new([const { Self::Empty }; FAN_OUT]));
        Arc::unwrap_or_clone(table)
            .into_iter()
            .chain([(hash, value)])
            .for_each(|(hash, value)| node.insert(hash, value, shift));
    }
}

impl<T> HashTrie<T> {
    pub fn len(&self) -> usize {
        self.length
    }

    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    #[inline]
    pub fn find(&self, hash: u64, matches: impl Fn(&T) -> bool) -> Option<&T> {
        let mut node = &self.root;
        let mut shift = SHIFTS.start;
        loop {
            match node {
                Node::Empty => return None,
                Node::One(stored, value) => return (*stored == hash && matches(value)).then_some(value),
                Node::Leaf(table) => return position(table, hash, matches).map(|index| &table[index].1),
                Node::Branch(children) => {
                    node = &children[child_index(hash, shift)];
                    shift += FAN_OUT.ilog2();
                }
            }
        }
    }

    /// Every value with its hash, in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (u64, &T)> {
        let mut pending = smallvec::SmallVec::<[_; 1]>::from([&self.root]);
        let mut leaf = std::slice::Iter::<(u64, T)>::default();
        std::iter::from_fn(move || {
            loop {
                if let Some((hash, value)) = leaf.next() {
                    return Some((*hash, value));
                }
                match pending.pop()? {
                    Node::Empty => {}
                    Node::One(hash, value) => return Some((*hash, value)),
                    Node::Leaf(table) => leaf = table.iter(),
                    Node::Branch(children) => pending.extend(children.iter()),
                }
            }
        })
    }
}

impl<T: Clone> HashTrie<T> {
    pub fn insert(&mut self, hash: u64, value: T) {
        self.root.insert(hash, value, SHIFTS.start);
        self.length += 1;
    }

    pub fn find_mut(&mut self, hash: u64, matches: impl Fn(&T) -> bool) -> Option<&mut T> {
        self.find(hash, &matches)?;
        match self.root.descend(hash, SHIFTS.start).node {
            Node::One(_, value) => Some(value),
            Node::Leaf(table) => position(table, hash, matches).map(|index| &mut Arc::make_mut(table)[index].1),
            Node::Empty | Node::Branch(_) => None,
        }
    }

    /// Applies `change` to a value. If there is none, `new` makes it first.
    pub fn update(
        &mut self,
        hash: u64,
        matches: impl Fn(&T) -> bool,
        new: impl FnOnce() -> T,
        change: impl FnOnce(&mut T),
    ) {
        if let Some(value) = self.find_mut(hash, matches) {
            return change(value);
        }
        let mut value = new();
        change(&mut value);
        self.insert(hash, value);
    }

    /// Applies `change` to a value if there is one, and removes the value if `change` returns false.
    pub fn update_or_remove(&mut self, hash: u64, matches: impl Fn(&T) -> bool, change: impl FnOnce(&mut T) -> bool) {
        if self.find_mut(hash, &matches).is_some_and(|value| !change(value)) {
            self.remove(hash, matches);
        }
    }

    pub fn remove(&mut self, hash: u64, matches: impl Fn(&T) -> bool) -> Option<T> {
        self.find(hash, &matches)?;
        self.length -= 1;
        let node = self.root.descend(hash, SHIFTS.start).node;
        let removed = match std::mem::replace(node, Node::Empty) {
            Node::One(_, value) => Some(value),
            Node::Leaf(mut table) => {
                let removed = position(&table, hash, matches).map(|index| Arc::make_mut(&mut table).remove(index).1);
                if !table.is_empty() {
                    *node = Node::Leaf(table);
                }
                removed
            }
            Node::Empty | Node::Branch(_) => None,
        };
        if self.is_empty() {
            self.root = Node::Empty;
        }
        removed
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn it_holds_what_a_set_holds_and_its_clones_stay_as_they_were() {
        // The second hash has only five values, so leaves grow past their usual size.
        let hashes: [fn(u32) -> u64; 2] = [|n| super::super::hash(n), |n| super::super::hash(n % 5)];
        for hash in hashes {
            let mut random = fastrand::Rng::with_seed(1);
            let mut trie = HashTrie::default();
            let mut set = BTreeSet::new();
            let mut earlier = Vec::new();
            for step in 0..20_000 {
                let n = random.u32(..4000);
                assert_eq!(trie.find(hash(n), |it| *it == n).is_some(), set.contains(&n));
                if random.usize(..20_000) < step {
                    assert_eq!(trie.remove(hash(n), |it| *it == n), set.take(&n));
                } else if set.insert(n) {
                    trie.insert(hash(n), n);
                }
                earlier.extend((step % 1000 == 0).then(|| (trie.clone(), set.clone())));
            }
            for (trie, set) in earlier {
                assert_eq!((trie.len(), trie.iter().map(|(_, n)| *n).collect()), (set.len(), set));
            }
        }
    }
}
