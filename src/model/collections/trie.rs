//! A persistent hash table: a shallow tree whose leaves are lists, sorted by hash.
//!
//! The nodes of a hash array mapped trie are mostly empty, and an ordinary table is half so, which costs several times the
//! entries' size. These leaves are all but full. The price is that a change copies up to a hundred entries.

use std::sync::Arc;

const FAN: usize = 16;
const MAX_IN_LEAF: usize = 96;
/// A leaf is ordered by the highest bits of a hash, and the tree uses those below.
const SHIFTS: std::ops::Range<u32> = 12..56;

/// Each value is found by a hash and a test, so it can be its own key. Inserting one twice keeps it twice.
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
    Branch(Arc<[Node<T>; FAN]>),
}

impl<T> Default for HashTrie<T> {
    fn default() -> Self {
        Self { root: Node::Empty, length: 0 }
    }
}

fn branch(hash: u64, shift: u32) -> usize {
    (hash >> shift) as usize % FAN
}

/// Where a hash belongs in a leaf. Hashes are spread evenly, so its own value is a close guess.
#[inline]
fn place<T>(leaf: &[(u64, T)], hash: u64) -> usize {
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
fn position<T>(leaf: &[(u64, T)], hash: u64, is_it: impl Fn(&T) -> bool) -> Option<usize> {
    (place(leaf, hash)..leaf.len()).take_while(|index| leaf[*index].0 == hash).find(|index| is_it(&leaf[*index].1))
}

impl<T: Clone> Node<T> {
    /// Goes down the branches to the node where a hash belongs. With it comes the shift that it would have as a branch.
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
            Self::One(other, first) => Arc::new(vec![(other, first)]),
            Self::Leaf(table) => table,
        };
        if table.len() < MAX_IN_LEAF || !SHIFTS.contains(&shift) {
            let leaf = Arc::make_mut(&mut table);
            if leaf.len() == leaf.capacity() {
                leaf.reserve_exact(1 + leaf.len() / 8);
            }
            leaf.insert(place(leaf, hash), (hash, value));
            return *node = Self::Leaf(table);
        }
        *node = Self::Branch(Arc::new([const { Self::Empty }; FAN]));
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
    pub fn find(&self, hash: u64, is_it: impl Fn(&T) -> bool) -> Option<&T> {
        let mut node = &self.root;
        let mut shift = SHIFTS.start;
        loop {
            match node {
                Node::Empty => return None,
                Node::One(own, value) => return (*own == hash && is_it(value)).then_some(value),
                Node::Leaf(table) => return position(table, hash, is_it).map(|index| &table[index].1),
                Node::Branch(children) => (node, shift) = (&children[branch(hash, shift)], shift + FAN.ilog2()),
            }
        }
    }

    /// In no order, each with its hash.
    pub fn iter(&self) -> impl Iterator<Item = (u64, &T)> {
        let mut open = smallvec::SmallVec::<[_; 1]>::from([&self.root]);
        let mut leaf = std::slice::Iter::<(u64, T)>::default();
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

impl<T: Clone> HashTrie<T> {
    pub fn insert(&mut self, hash: u64, value: T) {
        self.root.insert(hash, value, SHIFTS.start);
        self.length += 1;
    }

    pub fn find_mut(&mut self, hash: u64, is_it: impl Fn(&T) -> bool) -> Option<&mut T> {
        self.find(hash, &is_it)?;
        match self.root.holder(hash, SHIFTS.start).0 {
            Node::One(_, value) => Some(value),
            Node::Leaf(table) => position(table, hash, is_it).map(|index| &mut Arc::make_mut(table)[index].1),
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
    pub fn update_or_remove(&mut self, hash: u64, is_it: impl Fn(&T) -> bool, change: impl FnOnce(&mut T) -> bool) {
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
                let removed = position(&table, hash, is_it).map(|index| Arc::make_mut(&mut table).remove(index).1);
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
