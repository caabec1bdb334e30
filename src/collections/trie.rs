//! A persistent hash table: a shallow tree whose leaves are ordinary tables.
//!
//! The nodes of a hash array mapped trie are mostly empty, which costs several times its entries' size. These
//! leaves are about two thirds full. The price is that a change copies up to a hundred entries.

use std::sync::Arc;

use hashbrown::HashTable;

const FAN: usize = 16;
/// What a table of 128 buckets holds.
const MOST_IN_LEAF: usize = 112;
/// A leaf uses the lowest and the highest bits of a hash, and the tree those between.
const SHIFTS: std::ops::Range<u32> = 12..56;

/// Each value is found by a hash and a test, so it can be its own key. Nothing keeps two alike apart.
#[derive(Clone)]
pub struct Trie<T> {
    root: Node<T>,
    length: usize,
}

#[derive(Clone)]
enum Node<T> {
    Empty,
    One(u64, T),
    Leaf(Arc<HashTable<(u64, T)>>),
    Branch(Arc<[Node<T>; FAN]>),
}

impl<T> Default for Trie<T> {
    fn default() -> Self {
        Self { root: Node::Empty, length: 0 }
    }
}

fn branch(hash: u64, shift: u32) -> usize {
    (hash >> shift) as usize % FAN
}

impl<T: Clone> Node<T> {
    /// The one that is no branch, with the shift that it would have as one.
    fn holder(&mut self, hash: u64, shift: u32) -> (&mut Self, u32) {
        match self {
            Self::Branch(children) => Arc::make_mut(children)[branch(hash, shift)].holder(hash, shift + FAN.ilog2()),
            holder => (holder, shift),
        }
    }

    fn insert(&mut self, hash: u64, value: T, shift: u32) {
        let (node, shift) = self.holder(hash, shift);
        let mut table = match std::mem::replace(node, Self::Empty) {
            Self::Empty | Self::Branch(_) => return *node = Self::One(hash, value),
            Self::One(other, first) => {
                let mut table = HashTable::new();
                table.insert_unique(other, (other, first), |(hash, _)| *hash);
                Arc::new(table)
            }
            Self::Leaf(table) => table,
        };
        if table.len() < MOST_IN_LEAF || !SHIFTS.contains(&shift) {
            Arc::make_mut(&mut table).insert_unique(hash, (hash, value), |(hash, _)| *hash);
            return *node = Self::Leaf(table);
        }
        *node = Self::Branch(Arc::new([const { Self::Empty }; FAN]));
        Arc::unwrap_or_clone(table)
            .into_iter()
            .chain([(hash, value)])
            .for_each(|(hash, value)| node.insert(hash, value, shift));
    }
}

impl<T> Trie<T> {
    pub fn len(&self) -> usize {
        self.length
    }

    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    #[inline]
    pub fn find(&self, hash: u64, is_it: impl Fn(&T) -> bool) -> Option<&T> {
        let (mut node, mut shift) = (&self.root, SHIFTS.start);
        loop {
            match node {
                Node::Empty => return None,
                Node::One(own, value) => return (*own == hash && is_it(value)).then_some(value),
                Node::Leaf(table) => {
                    return table.find(hash, |(own, value)| *own == hash && is_it(value)).map(|(_, value)| value);
                }
                Node::Branch(children) => (node, shift) = (&children[branch(hash, shift)], shift + FAN.ilog2()),
            }
        }
    }

    /// In no order, each with its hash.
    pub fn iter(&self) -> impl Iterator<Item = (u64, &T)> {
        let (mut open, mut leaf) =
            (smallvec::SmallVec::<[_; 1]>::from([&self.root]), hashbrown::hash_table::Iter::<(u64, T)>::default());
        std::iter::from_fn(move || {
            loop {
                if let Some((hash, value)) = leaf.next() {
                    return Some((*hash, value));
                }
                match open.pop()? {
                    Node::Empty => {}
                    Node::One(hash, value) => return Some((*hash, value)),
                    Node::Leaf(table) => leaf = table.iter(),
                    Node::Branch(children) => open.extend(children.iter()),
                }
            }
        })
    }
}

impl<T: Clone> Trie<T> {
    pub fn insert(&mut self, hash: u64, value: T) {
        self.root.insert(hash, value, SHIFTS.start);
        self.length += 1;
    }

    pub fn find_mut(&mut self, hash: u64, is_it: impl Fn(&T) -> bool) -> Option<&mut T> {
        self.find(hash, &is_it)?;
        match self.root.holder(hash, SHIFTS.start).0 {
            Node::One(_, value) => Some(value),
            Node::Leaf(table) => {
                Arc::make_mut(table).find_mut(hash, |(own, value)| *own == hash && is_it(value)).map(|(_, value)| value)
            }
            Node::Empty | Node::Branch(_) => None,
        }
    }

    /// Changes a value, which is made first if there is none.
    pub fn update(
        &mut self,
        hash: u64,
        is_it: impl Fn(&T) -> bool,
        new: impl FnOnce() -> T,
        change: impl FnOnce(&mut T),
    ) {
        if let Some(value) = self.find_mut(hash, is_it) {
            return change(value);
        }
        let mut value = new();
        change(&mut value);
        self.insert(hash, value);
    }

    /// Changes a value if there is one, and removes it unless `change` says to keep it.
    pub fn shrink(&mut self, hash: u64, is_it: impl Fn(&T) -> bool, change: impl FnOnce(&mut T) -> bool) {
        if self.find_mut(hash, &is_it).is_some_and(|value| !change(value)) {
            self.remove(hash, is_it);
        }
    }

    pub fn remove(&mut self, hash: u64, is_it: impl Fn(&T) -> bool) -> Option<T> {
        self.find(hash, &is_it)?;
        self.length -= 1;
        let (node, _) = self.root.holder(hash, SHIFTS.start);
        let removed = match std::mem::replace(node, Node::Empty) {
            Node::One(_, value) => Some(value),
            Node::Leaf(mut table) => {
                let found = Arc::make_mut(&mut table).find_entry(hash, |(own, value)| *own == hash && is_it(value));
                let removed = found.ok().map(|entry| entry.remove().0.1);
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
        // The second hash has few values, so leaves grow past their size.
        let hashes: [fn(u32) -> u64; 2] = [|n| super::super::hash(n), |n| super::super::hash(n % 5)];
        for hash in hashes {
            let (mut random, mut trie, mut set, mut earlier) =
                (fastrand::Rng::with_seed(1), Trie::default(), BTreeSet::new(), Vec::new());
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
