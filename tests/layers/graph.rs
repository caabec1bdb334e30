//! Which module imports which.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};
use std::path::Path;

use crate::source::{Module, Segments, read_modules};

pub struct Crate(BTreeMap<Segments, Module>);

pub struct Import<'a> {
    pub from: &'a [String],
    /// The module that defines what is imported.
    pub to: Segments,
}

enum Target {
    Module(Segments),
    /// The whole path of something in another crate.
    External(Segments),
}

impl Display for Import<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} imports {}", self.from.join("::"), self.to.join("::"))
    }
}

impl Import<'_> {
    /// The two modules with one parent that it leads from and to. There are none if one end lies inside the other.
    fn siblings(&self) -> Option<(&[String], &[String])> {
        let depth = self.from.iter().zip(&self.to).position(|(from, to)| from != to)?;
        Some((&self.from[..=depth], &self.to[..=depth]))
    }
}

impl Crate {
    pub fn read(root: &Path) -> Self {
        let mut modules = BTreeMap::new();
        read_modules(root, Segments::new(), &mut modules);
        Self(modules)
    }

    /// Where a path that is written in `module` leads, through any re-exports.
    fn resolve(&self, module: &[String], path: &[String]) -> Target {
        let mut current = module.to_vec();
        for (index, name) in path.iter().enumerate() {
            let child = [&current[..], std::slice::from_ref(name)].concat();
            match name.as_str() {
                "crate" => current.clear(),
                "self" => {}
                "super" => _ = current.pop(),
                _ if self.0.contains_key(&child) => current = child,
                _ => {
                    // An alias that starts with its own name, such as `use url::url`, names another crate.
                    return match self.0[&current].aliases.get(name).filter(|alias| alias[0] != *name) {
                        Some(alias) => self.resolve(&current, &[&alias[..], &path[index + 1..]].concat()),
                        None if index == 0 && current == module => Target::External(path.to_vec()),
                        None => Target::Module(current),
                    };
                }
            }
        }
        Target::Module(current)
    }

    fn targets(&self) -> impl Iterator<Item = (&Segments, Target)> {
        self.0
            .iter()
            .flat_map(move |(name, module)| module.paths.iter().map(move |path| (name, self.resolve(name, path))))
    }

    /// Each pair of modules once.
    pub fn imports(&self) -> impl Iterator<Item = Import<'_>> {
        let internal = self.targets().filter_map(|(from, target)| match target {
            Target::Module(to) => Some((from, to)),
            Target::External(_) => None,
        });
        internal.collect::<BTreeSet<_>>().into_iter().map(|(from, to)| Import { from, to })
    }

    /// Each module with what it uses: `crate::` and a module's name, or a path in another crate.
    pub fn uses(&self) -> BTreeSet<(String, String)> {
        let show = |target| match target {
            Target::Module(module) => format!("crate::{}", module.join("::")),
            Target::External(path) => path.join("::"),
        };
        self.targets().map(|(module, target)| (module.join("::"), show(target))).collect()
    }

    pub fn callers_of(&self, method: &str) -> impl Iterator<Item = &Segments> {
        self.0.iter().filter(move |(_, module)| module.methods_called.contains(method)).map(|(name, _)| name)
    }

    /// The imports that are part of a circle among sibling modules, at any depth.
    pub fn circles(&self) -> Vec<String> {
        let imports: Vec<_> = self.imports().collect();
        let mut edges = BTreeMap::<_, BTreeSet<_>>::new();
        for (from, to) in imports.iter().filter_map(Import::siblings) {
            edges.entry(from).or_default().insert(to);
        }
        let leads_back = |(from, to): (&[String], &[String])| {
            let mut seen = BTreeSet::from([to]);
            let mut pending = vec![to];
            while let Some(module) = pending.pop() {
                pending.extend(edges.get(module).into_iter().flatten().filter(|next| seen.insert(next)));
            }
            seen.contains(from)
        };
        imports.iter().filter(|import| import.siblings().is_some_and(leads_back)).map(ToString::to_string).collect()
    }
}
