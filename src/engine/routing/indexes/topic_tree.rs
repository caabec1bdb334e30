//! An index that finds the topic paths which match a topic, in a time that does not grow with the number of paths.
//!
//! The paths form a tree, whose first level is the namespace. A node is identified by the hash of its parent and its
//! step, so the tree is stored as a multiset of hashes. A lookup walks down it one level of the topic at a time, and
//! follows both the level's name and the wildcards. For example, the topic `a/b` reaches the nodes of `a/b`, `a/*` and
//! `//b`.
//!
//! It is plain data with no locks.

use smallvec::{SmallVec, smallvec};

use crate::engine::matching::EventScope;
use crate::model::collections::{HashMultiset, hash};
use crate::model::{Step, Topic, TopicPath};

/// The nodes of all the paths, each counted once for every path that goes through it.
#[derive(Clone, Default)]
pub struct TopicTree(HashMultiset);

/// The hashes of the nodes on a path, from the root down.
fn nodes(path: &TopicPath) -> impl Iterator<Item = u64> {
    let root = hash(&path.namespace);
    [root].into_iter().chain(path.steps.iter().scan(root, |node, step| {
        *node = hash((*node, step));
        Some(*node)
    }))
}

/// The scope of all the events whose topics match a path.
pub fn scope_of(path: &TopicPath) -> EventScope {
    EventScope(nodes(path).last().unwrap_or_default())
}

/// The nodes that a lookup has reached at one level.
type Reached = SmallVec<[Visit; 8]>;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Visit {
    node: u64,
    /// Whether the node is a descent, which matches any number of levels.
    is_descent: bool,
}

impl TopicTree {
    pub fn insert(&mut self, path: &TopicPath) {
        nodes(path).for_each(|node| self.0.add(node));
    }

    pub fn remove(&mut self, path: &TopicPath) {
        nodes(path).for_each(|node| self.0.remove(node));
    }

    /// Adds a node, if it exists, and the descents directly below it. A descent also matches zero levels.
    fn enter(&self, node: u64, reached: &mut Reached) {
        if self.0.contains(node) {
            reached.push(Visit { node, is_descent: false });
            self.enter_descent(hash((node, &Step::Descent)), reached);
        }
    }

    fn enter_descent(&self, mut node: u64, reached: &mut Reached) {
        while self.0.contains(node) {
            reached.push(Visit { node, is_descent: true });
            node = hash((node, &Step::Descent));
        }
    }

    /// The scopes that a topic is in. They include the scope of every path that matches it.
    pub fn scopes(&self, topic: &Topic) -> impl Iterator<Item = EventScope> + use<> {
        let mut reached: Reached = smallvec![];
        if !self.0.is_empty() {
            [&topic.path().namespace, &None]
                .into_iter()
                .for_each(|namespace| self.enter(hash(namespace), &mut reached));
        }
        for step in &topic.path().steps {
            for Visit { node, is_descent } in std::mem::take(&mut reached) {
                [step, &Step::Any].into_iter().for_each(|step| self.enter(hash((node, step)), &mut reached));
                if is_descent {
                    self.enter_descent(node, &mut reached);
                }
            }
            reached.sort_unstable();
            reached.dedup();
        }
        reached.into_iter().map(|visit| EventScope(visit.node))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Topics;

    #[test]
    fn a_topic_is_in_the_scopes_of_just_the_paths_that_match_it() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut text = |roots: &[&str], steps: &[&str]| {
            let levels: Vec<_> = (0..random.usize(1..5)).map(|_| *random.choice(steps).unwrap()).collect();
            random.choice(roots).unwrap().to_string() + &levels.join("/")
        };
        let expressions = (0..600).map(|_| text(&["", "{n}", "{*}", "//"], &["a", "b", "*", "/a", "/*", "/."]));
        let expressions: Vec<Topics> = expressions.filter_map(|text| text.parse().ok()).collect();
        let mut tree = TopicTree::default();
        expressions.iter().for_each(|it| tree.insert(&it.0[0][0]));
        expressions[200..].iter().for_each(|it| tree.remove(&it.0[0][0]));
        for topic in (0..200).map(|_| text(&["", "{n}"], &["a", "b", "c"]).parse::<Topic>().unwrap()) {
            let scopes: Vec<_> = tree.scopes(&topic).collect();
            for expression in &expressions[..200] {
                assert_eq!(
                    scopes.contains(&scope_of(&expression.0[0][0])),
                    expression.matches(&topic),
                    "{expression:?} on {topic}"
                );
            }
        }
    }
}
