//! Reads a crate's modules, with the paths that each one names.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use proc_macro2::{Spacing, TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, Item, UseTree};

/// The segments of a path, or of a module's name below the crate's root.
pub type Segments = Vec<String>;

#[derive(Default)]
pub struct Module {
    /// What `use` brings into scope, by the name that it has there.
    pub aliases: BTreeMap<String, Segments>,
    /// Every path that it names, as written. The keyword `async` counts as one.
    pub paths: BTreeSet<Segments>,
    pub methods_called: BTreeSet<String>,
    /// The modules that it declares in files of their own.
    children: Vec<String>,
}

/// Reads the module `name`, and those below it, from the folder that has `lib.rs`.
pub fn read_modules(root: &Path, name: Segments, modules: &mut BTreeMap<Segments, Module>) {
    let stem = root.join(name.join("/"));
    let candidates = [stem.join("lib.rs"), stem.join("mod.rs"), stem.with_extension("rs")];
    let file = candidates.iter().find(|file| file.exists()).unwrap_or_else(|| panic!("{name:?} has no file"));
    let mut module = Module::default();
    module.visit_file(&syn::parse_file(&std::fs::read_to_string(file).unwrap()).unwrap());
    for child in &module.children {
        read_modules(root, [&name[..], std::slice::from_ref(child)].concat(), modules);
    }
    modules.insert(name, module);
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    let mut conditions = attributes.iter().filter(|attribute| attribute.path().is_ident("cfg"));
    conditions.any(|condition| condition.parse_args::<syn::Ident>().is_ok_and(|name| name == "test"))
}

impl Module {
    fn add_use(&mut self, tree: &UseTree, mut path: Segments) {
        let (last, alias) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.add_use(&step.tree, path);
            }
            UseTree::Group(group) => return group.items.iter().for_each(|tree| self.add_use(tree, path.clone())),
            UseTree::Glob(_) => (None, None),
            UseTree::Name(name) => (Some(&name.ident), None),
            UseTree::Rename(rename) => (Some(&rename.ident), Some(rename.rename.to_string())),
        };
        path.extend(last.filter(|last| *last != "self").map(ToString::to_string));
        if let Some(name) = alias.or_else(|| last.and(path.last().cloned())) {
            self.aliases.insert(name, path.clone());
        }
        self.paths.insert(path);
    }

    /// Finds the paths in the body of a macro or an attribute, which `syn` leaves as tokens.
    fn add_tokens(&mut self, tokens: TokenStream) {
        let mut path = Segments::new();
        let mut is_joined = false;
        for token in tokens.into_iter().map(Some).chain([None]) {
            if let Some(TokenTree::Punct(colon)) = &token
                && colon.as_char() == ':'
                && (is_joined || colon.spacing() == Spacing::Joint)
            {
                is_joined = true;
                continue;
            }
            if !std::mem::take(&mut is_joined) {
                let ended = std::mem::take(&mut path);
                if ended.len() > 1 || ended == ["async"] {
                    self.paths.insert(ended);
                }
            }
            match token {
                Some(TokenTree::Ident(name)) => path.push(name.to_string()),
                Some(TokenTree::Group(group)) => self.add_tokens(group.stream()),
                _ => {}
            }
        }
    }

    fn add_async(&mut self, is_async: bool) {
        self.paths.extend(is_async.then(|| vec!["async".to_owned()]));
    }
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &Item) {
        match item {
            Item::Mod(syn::ItemMod { attrs, .. })
            | Item::Use(syn::ItemUse { attrs, .. })
            | Item::Fn(syn::ItemFn { attrs, .. })
            | Item::Impl(syn::ItemImpl { attrs, .. })
                if is_for_tests(attrs) => {}
            Item::Mod(child) if child.content.is_none() => self.children.push(child.ident.to_string()),
            Item::Use(import) => self.add_use(&import.tree, Segments::new()),
            _ => visit::visit_item(self, item),
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        // A single name is a local one, or has been counted at its `use`.
        if path.segments.len() > 1 {
            self.paths.insert(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        }
        visit::visit_path(self, path);
    }

    /// `pub(in path)` imports nothing.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.add_tokens(call.tokens.clone());
    }

    fn visit_meta_list(&mut self, attribute: &syn::MetaList) {
        self.visit_path(&attribute.path);
        self.add_tokens(attribute.tokens.clone());
    }

    fn visit_expr_method_call(&mut self, call: &syn::ExprMethodCall) {
        self.methods_called.insert(call.method.to_string());
        visit::visit_expr_method_call(self, call);
    }

    fn visit_signature(&mut self, signature: &syn::Signature) {
        self.add_async(signature.asyncness.is_some());
        visit::visit_signature(self, signature);
    }

    fn visit_expr(&mut self, expression: &syn::Expr) {
        self.add_async(matches!(
            expression,
            syn::Expr::Async(_) | syn::Expr::Closure(syn::ExprClosure { asyncness: Some(_), .. })
        ));
        visit::visit_expr(self, expression);
    }
}
