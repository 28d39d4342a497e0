//! The library's source, parsed: its modules, what each defines, and what each refers to.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use syn::punctuated::Punctuated;
use syn::visit::{self, Visit};
use syn::{Attribute, Item, UseTree, Visibility};

/// A path from the crate's root, such as `["engine", "kit"]`.
pub type Name = Vec<String>;

#[derive(Default)]
pub struct Module {
    /// The items that it defines, and whether each is `pub`.
    pub items: BTreeMap<String, bool>,
    /// The types that it has an inherent `impl` for.
    pub implemented: BTreeSet<String>,
    imports: BTreeMap<String, Name>,
    glob_imports: Vec<Name>,
    /// Every path that its code names. A re-export alone is not one.
    paths: BTreeSet<Name>,
    children: Vec<String>,
}

pub struct Crate(pub BTreeMap<Name, Module>);

impl Crate {
    pub fn parse(root: &Path) -> Self {
        let mut modules = BTreeMap::new();
        let mut waiting: Vec<(Name, PathBuf)> = vec![(Vec::new(), root.to_owned())];
        while let Some((name, file)) = waiting.pop() {
            let mut module = Module::default();
            module.visit_file(&syn::parse_file(&std::fs::read_to_string(&file).unwrap()).unwrap());
            let folder = name.iter().fold(root.with_file_name(""), |folder, part| folder.join(part));
            for child in &module.children {
                let file = [folder.join(format!("{child}.rs")), folder.join(child).join("mod.rs")];
                let file = file.into_iter().find(|file| file.exists()).unwrap();
                waiting.push(([name.clone(), vec![child.clone()]].concat(), file));
            }
            modules.insert(name, module);
        }
        Self(modules)
    }

    /// The items of other files that `name` refers to, each as its module and its own name.
    pub fn references(&self, name: &Name) -> BTreeSet<(Name, String)> {
        let found = self.0[name].paths.iter().filter_map(|path| self.resolve(name, path, 0));
        found.filter(|(module, item)| module != name && !item.is_empty()).collect()
    }

    /// Follows `path` through imports and re-exports. The item is empty for a module, and `None` is another crate's.
    fn resolve(&self, from: &[String], path: &[String], depth: usize) -> Option<(Name, String)> {
        let Some((first, rest)) = path.split_first() else { return Some((from.to_vec(), String::new())) };
        let module = self.0.get(from).filter(|_| depth < 32)?;
        let onward = |start: &Name, rest| self.resolve(from, &[start.as_slice(), rest].concat(), depth + 1);
        match first.as_str() {
            "crate" => self.resolve(&[], rest, depth + 1),
            "self" => self.resolve(from, rest, depth + 1),
            "super" => self.resolve(from.split_last()?.1, rest, depth + 1),
            _ if module.children.contains(first) && !(rest.is_empty() && module.items.contains_key(first)) => {
                self.resolve(&[from, std::slice::from_ref(first)].concat(), rest, depth + 1)
            }
            _ if module.items.contains_key(first) => Some((from.to_vec(), first.clone())),
            _ => match module.imports.get(first) {
                Some(import) if import[0] != *first => onward(import, rest),
                Some(_) => None,
                None => module.glob_imports.iter().filter(|glob| glob[0] != *first).find_map(|glob| onward(glob, path)),
            },
        }
    }
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    let mut conditions = attributes.iter().filter(|attribute| attribute.path().is_ident("cfg"));
    conditions.any(|attribute| {
        let condition = attribute.meta.require_list().unwrap().tokens.to_string().replace(' ', "");
        ["test", "fuzzing", "doctest", "any(test,fuzzing)"].contains(&condition.as_str())
    })
}

impl Module {
    fn import(&mut self, mut path: Name, tree: &UseTree, is_private: bool) {
        let (own, alias) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.import(path, &step.tree, is_private);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|it| self.import(path.clone(), it, is_private));
            }
            UseTree::Glob(_) => return self.glob_imports.push(path),
            UseTree::Name(name) => (&name.ident, None),
            UseTree::Rename(renamed) => (&renamed.ident, Some(renamed.rename.to_string())),
        };
        path.extend((own != "self").then(|| own.to_string()));
        self.paths.extend(is_private.then(|| path.clone()));
        self.imports.insert(alias.unwrap_or_else(|| path.last().unwrap().clone()), path);
    }
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &Item) {
        let (attributes, defined) = match item {
            Item::Const(item) => (&item.attrs, Some((&item.ident, &item.vis))),
            Item::Enum(item) => (&item.attrs, Some((&item.ident, &item.vis))),
            Item::Fn(item) => (&item.attrs, Some((&item.sig.ident, &item.vis))),
            Item::Static(item) => (&item.attrs, Some((&item.ident, &item.vis))),
            Item::Struct(item) => (&item.attrs, Some((&item.ident, &item.vis))),
            Item::Trait(item) => (&item.attrs, Some((&item.ident, &item.vis))),
            Item::Type(item) => (&item.attrs, Some((&item.ident, &item.vis))),
            Item::Impl(item) => (&item.attrs, None),
            Item::Mod(item) => (&item.attrs, None),
            Item::Use(item) => (&item.attrs, None),
            _ => return,
        };
        if is_for_tests(attributes) {
            return;
        }
        let is_public = |visibility: &Visibility| matches!(visibility, Visibility::Public(_));
        self.items.extend(defined.map(|(name, visibility)| (name.to_string(), is_public(visibility))));
        match item {
            Item::Use(item) => self.import(Vec::new(), &item.tree, matches!(item.vis, Visibility::Inherited)),
            Item::Mod(item) if item.content.is_none() => self.children.push(item.ident.to_string()),
            Item::Impl(item) if item.trait_.is_none() => {
                if let syn::Type::Path(own) = &*item.self_ty {
                    self.implemented.insert(own.path.segments.last().unwrap().ident.to_string());
                }
            }
            _ => {}
        }
        visit::visit_item(self, item);
    }

    fn visit_visibility(&mut self, _: &Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        self.paths.insert(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        let arguments = call.parse_body_with(Punctuated::<syn::Expr, syn::Token![,]>::parse_terminated);
        arguments.iter().flatten().for_each(|argument| self.visit_expr(argument));
    }
}

/// Each group of nodes that can all reach one another.
pub fn circles<T: Ord + Clone>(edges: &BTreeMap<T, BTreeSet<T>>) -> BTreeSet<BTreeSet<T>> {
    let reach = |start: &T| {
        let (mut seen, mut waiting) = (BTreeSet::new(), vec![start]);
        while let Some(node) = waiting.pop() {
            waiting.extend(edges.get(node).into_iter().flatten().filter(|next| seen.insert((*next).clone())));
        }
        seen
    };
    let reached: BTreeMap<_, _> = edges.keys().map(|node| (node, reach(node))).collect();
    let leads_back = |node: &T, other: &T| reached.get(other).is_some_and(|seen| seen.contains(node));
    let groups =
        reached.iter().map(|(node, seen)| seen.iter().filter(|other| leads_back(node, other)).cloned().collect());
    groups.filter(|group: &BTreeSet<T>| !group.is_empty()).collect()
}
