//! The facts in a window: a set of quads, indexed by each of their terms, with constant-time insertion and removal.
//!
//! Each fact is listed under six hash keys. It remembers its offset in each list, so it is removed by swapping with the
//! list's last item. Facts are kept apart by the form of pattern that they fit. This is plain data, owned by one
//! window.

use hashbrown::HashMap;
use smallvec::SmallVec;

use crate::engine::graph::{HashedTerm, text_length};
use crate::model::collections::hash;

/// Subject, predicate, object and graph.
pub type Quad = [HashedTerm; 4];
pub type FactId = u32;
/// The index of a form in the plan. A form is the constants of one or more of the rule's patterns.
pub type FormId = usize;

/// Roughly how much memory a fact takes, apart from its text.
const BYTES_PER_FACT: usize = 500;
/// A fact is listed under all its terms together, under each of the four, and under its form alone.
const KEYS: usize = 6;

struct Fact {
    form: FormId,
    quad: Quad,
    /// The fact's offset in each of its lists.
    offsets: [u32; KEYS],
}

/// The distinct facts of one window, with the index by which a join finds them.
#[derive(Default)]
pub struct FactSet {
    /// The facts by id. `None` is a free place, whose id is in `free`.
    slab: Vec<Option<Fact>>,
    free: Vec<FactId>,
    lists: HashMap<u64, SmallVec<[FactId; 4]>>,
    /// Roughly how much memory the facts take.
    pub bytes: usize,
}

/// The digests of a quad's bound terms. The object's digest is that of its canonical spelling.
pub type Query = [Option<u64>; 4];

fn keys(form: FormId, query: Query) -> [Option<u64>; KEYS] {
    let of = |place: usize| query[place].map(|digest| hash((form, place, digest)));
    let whole = query.iter().all(Option::is_some).then(|| hash((form, query)));
    [whole, of(0), of(1), of(2), of(3), Some(hash(form))]
}

fn query_for([s, p, o, graph]: &Quad) -> Query {
    [s, p, &o.canonical(), graph].map(|term| Some(term.digest()))
}

fn all_keys(form: FormId, quad: &Quad) -> impl Iterator<Item = u64> + use<> {
    keys(form, query_for(quad)).into_iter().flatten()
}

fn size(quad: &Quad) -> usize {
    BYTES_PER_FACT + text_length(quad[0].term()) + text_length(quad[2].term())
}

impl FactSet {
    pub fn get(&self, id: FactId) -> Option<(FormId, &Quad)> {
        self.slab[id as usize].as_ref().map(|fact| (fact.form, &fact.quad))
    }

    /// The shortest list that contains every fact matching the query. It may contain others too.
    pub fn candidates(&self, form: FormId, query: Query) -> &[FactId] {
        let mut shortest: Option<&[FactId]> = None;
        for key in keys(form, query).into_iter().flatten() {
            let list = self.lists.get(&key).map_or(&[][..], |list| list);
            if list.len() <= 1 {
                return list;
            }
            shortest = shortest.filter(|other| other.len() <= list.len()).or(Some(list));
        }
        shortest.unwrap_or_default()
    }

    pub fn find(&self, form: FormId, quad: &Quad) -> Option<FactId> {
        let candidates = self.candidates(form, query_for(quad));
        candidates.iter().copied().find(|id| self.get(*id) == Some((form, quad)))
    }

    /// The other facts that differ from this one only in how the object is spelt, as `1.0` and `1.00` do.
    pub fn respellings(&self, id: FactId) -> impl Iterator<Item = FactId> {
        let own =
            self.get(id).filter(|(_, quad)| quad[2].term().is_literal()).map(|(form, quad)| (form, query_for(quad)));
        let candidates = own.into_iter().flat_map(|(form, query)| self.candidates(form, query)).copied();
        candidates
            .filter(move |other| *other != id && self.get(*other).map(|(form, quad)| (form, query_for(quad))) == own)
    }

    /// Returns the fact's id, adding the fact if it is new.
    pub fn intern(&mut self, form: FormId, quad: Quad) -> FactId {
        if let Some(id) = self.find(form, &quad) {
            return id;
        }
        let id = self.free.pop().unwrap_or_else(|| {
            self.slab.push(None);
            self.slab.len() as FactId - 1
        });
        let mut offsets = [0; KEYS];
        for (key, offset) in all_keys(form, &quad).zip(&mut offsets) {
            let list = self.lists.entry(key).or_default();
            *offset = list.len() as u32;
            list.push(id);
        }
        self.bytes += size(&quad);
        self.slab[id as usize] = Some(Fact { form, quad, offsets });
        id
    }

    pub fn remove(&mut self, id: FactId) {
        let Some(Fact { form, quad, offsets }) = self.slab[id as usize].take() else { return };
        for (index, (key, offset)) in all_keys(form, &quad).zip(offsets).enumerate() {
            let Some(list) = self.lists.get_mut(&key) else { continue };
            list.swap_remove(offset as usize);
            if let Some(moved) = list.get(offset as usize).and_then(|moved| self.slab[*moved as usize].as_mut()) {
                moved.offsets[index] = offset;
            }
            if list.is_empty() {
                self.lists.remove(&key);
            }
        }
        self.bytes -= size(&quad);
        self.free.push(id);
    }
}
