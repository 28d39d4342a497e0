//! Finding a source file's top-level definitions with tree-sitter.

use std::ops::ControlFlow;

use tree_sitter::{Node, ParseOptions, ParseState, Parser};

use super::grammars::{GRAMMARS, Rules};
use super::symbol::Symbol;

/// A parse is bounded by its steps and not by the clock, so that the same file always gives the same answer.
const MAX_PROGRESS_REPORTS: u32 = 50_000;
const MAX_NESTING: usize = 16;
/// Swift and Kotlin parse all of these as a class.
const CLASS_KEYWORDS: [&str; 5] = ["struct", "enum", "actor", "extension", "interface"];

pub(super) fn find(parser: &mut Parser, language: &str, source: &str) -> Option<Vec<Symbol>> {
    let grammar = GRAMMARS.iter().find(|grammar| grammar.name == language)?;
    parser.set_language(&(grammar.language)()).ok()?;
    parser.reset();
    let mut reports = 0;
    let mut keep_going = |_: &ParseState| {
        reports += 1;
        if reports < MAX_PROGRESS_REPORTS { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    let options = ParseOptions::new().progress_callback(&mut keep_going);
    let mut read = |offset: usize, _| source.as_bytes().get(offset..).unwrap_or_default();
    let tree = parser.parse_with_options(&mut read, None, Some(options))?;
    let mut finder = Finder { rules: grammar.rules, source, found: Vec::new() };
    finder.visit(tree.root_node(), 0);
    Some(finder.found)
}

struct Finder<'a> {
    rules: &'a Rules,
    source: &'a str,
    found: Vec<Symbol>,
}

impl<'a> Finder<'a> {
    fn visit(&mut self, parent: Node<'_>, depth: usize) {
        for node in parent.named_children(&mut parent.walk()) {
            let kind = self.kind(node);
            if let Some((_, word)) = self.rules.defines.iter().find(|(defining, _)| *defining == kind)
                && let Some(name) = name(node).filter(|name| !name.kind().ends_with("_pattern") && !name.is_missing())
            {
                let keyword = || CLASS_KEYWORDS.into_iter().find(|keyword| child(node, keyword).is_some());
                let word = if *word == "class" { keyword().unwrap_or(word) } else { word };
                self.found.push(Symbol::new(word, self.text(name), name.start_position().row + 1));
            }
            if depth < MAX_NESTING && (node.is_error() || self.rules.wrappers.contains(&kind)) {
                self.visit(node, depth + 1);
            }
        }
    }

    /// In Elixir every definition is a call, and what is called tells its kind.
    fn kind(&self, node: Node<'_>) -> &'a str {
        let target = (node.kind() == "call").then(|| node.child_by_field_name("target")).flatten();
        target.map_or(node.kind(), |target| self.text(target))
    }

    fn text(&self, node: Node<'_>) -> &'a str {
        self.source.get(node.byte_range()).unwrap_or_default()
    }
}

fn name(definition: Node<'_>) -> Option<Node<'_>> {
    let field = |field| definition.child_by_field_name(field);
    let mut name = ["name", "declarator", "left", "type"]
        .into_iter()
        .find_map(field)
        .or_else(|| child(definition, "arguments")?.named_child(0))
        .or_else(|| child(definition, "identifier"))
        .or_else(|| child(definition, "name"))?;
    // The name can lie deeper: `*name(int)` in C, `name(x) when x > 0` in Elixir, `Name<T>` in Rust.
    loop {
        name = match name.kind() {
            "call" => name.child_by_field_name("target")?,
            "binary_operator" => name.child_by_field_name("left")?,
            "generic_type" => name.child_by_field_name("type")?,
            kind if kind.ends_with("_declarator") => name.child_by_field_name("declarator").or(name.named_child(0))?,
            _ => return Some(name),
        };
    }
}

fn child<'tree>(parent: Node<'tree>, kind: &str) -> Option<Node<'tree>> {
    parent.children(&mut parent.walk()).find(|child| child.kind() == kind)
}
