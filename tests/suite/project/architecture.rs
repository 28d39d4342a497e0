//! The code keeps the shape that docs/architecture.md describes.

use std::collections::BTreeSet;
use std::fs;

use super::source::{Crate, Name, circles};
use crate::support::in_repository;

fn library() -> Crate {
    Crate::parse(&in_repository("src/lib.rs"))
}

fn both_crates() -> [Crate; 2] {
    [library(), Crate::parse(&in_repository("src/main.rs"))]
}

/// The circles among files, each as the references that close it.
fn circles_among_files(code: &Crate) -> Vec<Vec<String>> {
    let targets = |name| code.references(name).into_iter().map(|(module, _)| module).collect();
    let describe = |circle: &BTreeSet<Name>| {
        let references = circle.iter().flat_map(|from| code.references(from).into_iter().map(move |to| (from, to)));
        let inside = references.filter(|(_, (to, _))| circle.contains(to));
        inside.map(|(from, (to, item))| format!("{} uses {}::{item}", from.join("::"), to.join("::"))).collect()
    };
    circles(&code.0.keys().map(|name| (name.clone(), targets(name))).collect()).iter().map(describe).collect()
}

#[test]
fn a_module_imports_only_from_those_above_it() {
    let page = fs::read_to_string(in_repository("docs/architecture.md")).unwrap();
    let order: Vec<_> = page.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next()).collect();
    let present: BTreeSet<_> = both_crates().into_iter().flat_map(|code| code.0.into_keys()).collect();
    let present: BTreeSet<_> = present.iter().filter_map(|name| Some(name.first()?.as_str())).collect();
    assert_eq!(present, order.iter().copied().collect(), "the table lists every module");

    let code = library();
    let rank = |name: &Name| order.iter().position(|module| name.first().is_some_and(|own| own == module));
    for name in code.0.keys().filter(|name| !name.is_empty()) {
        for (target, item) in code.references(name) {
            assert!(rank(&target) <= rank(name), "{} imports {}::{item}", name.join("::"), target.join("::"));
        }
    }
}

#[test]
fn no_files_import_one_another_in_a_circle() {
    let found: Vec<_> = both_crates().iter().flat_map(circles_among_files).collect();
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn a_circle_is_found_through_renames_and_re_exports_and_not_in_comments() {
    let folder = tempfile::tempdir().unwrap();
    let check = |second: &str| {
        let first = "use crate::Other as Renamed; pub struct One(Renamed);";
        for (name, text) in
            [("lib", "mod a; mod b; pub use a::*; pub use b::Two as Other;"), ("a", first), ("b", second)]
        {
            fs::write(folder.path().join(format!("{name}.rs")), text).unwrap();
        }
        circles_among_files(&Crate::parse(&folder.path().join("lib.rs")))
    };
    assert_eq!(check("pub struct Two(Box<super::One>);"), [["a uses b::Two", "b uses a::One"]]);
    assert!(check("/// use crate::a::One;\npub struct Two;").is_empty());
}

#[test]
fn a_type_has_all_its_methods_in_the_file_that_defines_it() {
    let mut strays = Vec::new();
    for (name, module) in both_crates().into_iter().flat_map(|code| code.0) {
        let foreign = module.implemented.iter().filter(|own| !module.items.contains_key(*own));
        strays.extend(foreign.map(|own| format!("{own} in {}", name.join("::"))));
    }
    assert!(strays.is_empty(), "{strays:#?}");
}

/// The compiler holds `cli` to this, since it is another crate. Parsing gives no types, so only paths are checked.
#[test]
fn serve_uses_only_the_public_api() {
    let code = library();
    let in_serve = |name: &Name| name.first().is_some_and(|module| module == "serve");
    let used = code.0.keys().filter(|name| in_serve(name)).flat_map(|name| code.references(name));
    let private: BTreeSet<_> = used.filter(|(target, item)| !in_serve(target) && !code.0[target].items[item]).collect();
    assert_eq!(private, BTreeSet::new());
}
