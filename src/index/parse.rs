//! Finding a source file's top-level definitions with tree-sitter.

use std::ops::ControlFlow;

use tree_sitter::{Language, Node, ParseOptions, ParseState, Parser};

use super::symbol::Symbol;

/// A parse is bounded by its steps and not by the clock, so that the same file always gives the same answer.
const MAX_PROGRESS_REPORTS: u32 = 50_000;
const MAX_NESTING: usize = 16;
/// Swift and Kotlin parse all of these as a class.
const CLASS_KEYWORDS: [&str; 5] = ["struct", "enum", "actor", "extension", "interface"];

pub(super) fn find(language: &str, source: &str) -> Option<Vec<Symbol>> {
    let mut parser = Parser::new();
    parser.set_language(&grammar(language)?).ok()?;
    let mut reports = 0;
    let mut keep_going = |_: &ParseState| {
        reports += 1;
        if reports < MAX_PROGRESS_REPORTS { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    let options = ParseOptions::new().progress_callback(&mut keep_going);
    let mut read = |offset: usize, _| source.as_bytes().get(offset..).unwrap_or_default();
    let tree = parser.parse_with_options(&mut read, None, Some(options))?;
    let mut finder = Finder { language, source, found: Vec::new() };
    finder.visit(tree.root_node(), 0);
    Some(finder.found)
}

struct Finder<'a> {
    language: &'a str,
    source: &'a str,
    found: Vec<Symbol>,
}

impl<'a> Finder<'a> {
    fn visit(&mut self, parent: Node<'_>, depth: usize) {
        for node in parent.named_children(&mut parent.walk()) {
            let kind = self.kind(node);
            let fits = |languages: &[&str], kinds: &[&str]| languages.contains(&self.language) && kinds.contains(&kind);
            let is_wrapper = WRAPPERS.iter().any(|(languages, kinds)| fits(languages, kinds));
            if let Some((_, word, _)) = DEFINITIONS.iter().find(|(languages, _, kinds)| fits(languages, kinds))
                && let Some(name) = name(node).filter(|name| !name.kind().ends_with("_pattern") && !name.is_missing())
            {
                let keyword = || CLASS_KEYWORDS.into_iter().find(|keyword| child(node, keyword).is_some());
                let word = if *word == "class" { keyword().unwrap_or(word) } else { word };
                self.found.push(Symbol::new(word, self.text(name), name.start_position().row + 1));
            }
            if depth < MAX_NESTING && (node.is_error() || is_wrapper) {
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

/// By the name that `languages` gives.
fn grammar(language: &str) -> Option<Language> {
    Some(Language::new(match language {
        "Rust" => tree_sitter_rust::LANGUAGE,
        "TypeScript" => tree_sitter_typescript::LANGUAGE_TYPESCRIPT,
        "TSX" => tree_sitter_typescript::LANGUAGE_TSX,
        "JavaScript" => tree_sitter_javascript::LANGUAGE,
        "Python" => tree_sitter_python::LANGUAGE,
        "Go" => tree_sitter_go::LANGUAGE,
        "Java" => tree_sitter_java::LANGUAGE,
        "Kotlin" => tree_sitter_kotlin_ng::LANGUAGE,
        "Swift" => tree_sitter_swift::LANGUAGE,
        "C#" => tree_sitter_c_sharp::LANGUAGE,
        "C" => tree_sitter_c::LANGUAGE,
        "C/C++ header" | "C++" => tree_sitter_cpp::LANGUAGE,
        "Ruby" => tree_sitter_ruby::LANGUAGE,
        "PHP" => tree_sitter_php::LANGUAGE_PHP,
        "Shell" => tree_sitter_bash::LANGUAGE,
        "Elixir" => tree_sitter_elixir::LANGUAGE,
        "Lua" => tree_sitter_lua::LANGUAGE,
        _ => return None,
    }))
}

const SCRIPT: &[&str] = &["TypeScript", "TSX", "JavaScript"];
const JAVA_AND_C_SHARP: &[&str] = &["Java", "C#"];
const C_FAMILY: &[&str] = &["C", "C/C++ header", "C++"];

/// The languages, the word that the index shows for a symbol, and the kinds of node that define one.
const DEFINITIONS: &[(&[&str], &str, &[&str])] = &[
    (&["Rust"], "fn", &["function_item"]),
    (&["Rust"], "struct", &["struct_item"]),
    (&["Rust"], "enum", &["enum_item"]),
    (&["Rust"], "union", &["union_item"]),
    (&["Rust"], "trait", &["trait_item"]),
    (&["Rust"], "impl", &["impl_item"]),
    (&["Rust"], "type", &["type_item"]),
    (&["Rust"], "const", &["const_item"]),
    (&["Rust"], "static", &["static_item"]),
    (&["Rust"], "mod", &["mod_item"]),
    (&["Rust"], "macro", &["macro_definition"]),
    (SCRIPT, "function", &["function_declaration", "generator_function_declaration", "function_signature"]),
    (SCRIPT, "class", &["class_declaration", "abstract_class_declaration"]),
    (SCRIPT, "interface", &["interface_declaration"]),
    (SCRIPT, "type", &["type_alias_declaration"]),
    (SCRIPT, "enum", &["enum_declaration"]),
    (SCRIPT, "namespace", &["internal_module"]),
    (SCRIPT, "var", &["variable_declarator"]),
    (&["Python"], "def", &["function_definition"]),
    (&["Python"], "class", &["class_definition"]),
    (&["Python"], "var", &["assignment"]),
    (&["Go"], "func", &["function_declaration"]),
    (&["Go"], "method", &["method_declaration"]),
    (&["Go"], "type", &["type_spec", "type_alias"]),
    (&["Go"], "const", &["const_spec"]),
    (&["Go"], "var", &["var_spec"]),
    (JAVA_AND_C_SHARP, "class", &["class_declaration"]),
    (JAVA_AND_C_SHARP, "interface", &["interface_declaration"]),
    (JAVA_AND_C_SHARP, "enum", &["enum_declaration"]),
    (JAVA_AND_C_SHARP, "record", &["record_declaration"]),
    (JAVA_AND_C_SHARP, "struct", &["struct_declaration"]),
    (JAVA_AND_C_SHARP, "delegate", &["delegate_declaration"]),
    (JAVA_AND_C_SHARP, "annotation", &["annotation_type_declaration"]),
    (&["Kotlin"], "class", &["class_declaration"]),
    (&["Kotlin"], "object", &["object_declaration"]),
    (&["Kotlin"], "fun", &["function_declaration"]),
    (&["Kotlin"], "type", &["type_alias"]),
    (&["Kotlin"], "val", &["variable_declaration"]),
    (&["Swift"], "class", &["class_declaration"]),
    (&["Swift"], "protocol", &["protocol_declaration"]),
    (&["Swift"], "func", &["function_declaration"]),
    (&["Swift"], "type", &["typealias_declaration"]),
    (&["Swift"], "var", &["property_declaration"]),
    (C_FAMILY, "function", &["function_definition"]),
    (C_FAMILY, "declaration", &["declaration"]),
    (C_FAMILY, "type", &["type_definition", "alias_declaration"]),
    (C_FAMILY, "class", &["class_specifier"]),
    (C_FAMILY, "struct", &["struct_specifier"]),
    (C_FAMILY, "enum", &["enum_specifier"]),
    (C_FAMILY, "union", &["union_specifier"]),
    (C_FAMILY, "concept", &["concept_definition"]),
    (C_FAMILY, "macro", &["preproc_def", "preproc_function_def"]),
    (&["Ruby"], "module", &["module"]),
    (&["Ruby"], "class", &["class"]),
    (&["Ruby"], "def", &["method", "singleton_method"]),
    (&["Ruby"], "var", &["assignment"]),
    (&["PHP"], "function", &["function_definition"]),
    (&["PHP"], "class", &["class_declaration"]),
    (&["PHP"], "interface", &["interface_declaration"]),
    (&["PHP"], "trait", &["trait_declaration"]),
    (&["PHP"], "enum", &["enum_declaration"]),
    (&["PHP"], "const", &["const_element"]),
    (&["Shell"], "function", &["function_definition"]),
    (&["Elixir"], "module", &["defmodule"]),
    (&["Elixir"], "protocol", &["defprotocol"]),
    (&["Elixir"], "impl", &["defimpl"]),
    (&["Elixir"], "def", &["def"]),
    (&["Elixir"], "macro", &["defmacro"]),
    (&["Lua"], "function", &["function_declaration"]),
    (&["Lua"], "var", &["variable_list"]),
];

/// The languages, and the kinds of node whose children still count as top-level.
const WRAPPERS: &[(&[&str], &[&str])] = &[
    (SCRIPT, &["export_statement", "lexical_declaration", "variable_declaration"]),
    (SCRIPT, &["ambient_declaration", "expression_statement"]),
    (&["Python"], &["decorated_definition", "expression_statement", "if_statement"]),
    (&["Python"], &["else_clause", "try_statement", "block"]),
    (&["Go"], &["type_declaration", "const_declaration", "var_declaration", "var_spec_list"]),
    (JAVA_AND_C_SHARP, &["namespace_declaration", "declaration_list", "preproc_if", "preproc_else"]),
    (&["Kotlin"], &["property_declaration"]),
    (C_FAMILY, &["preproc_if", "preproc_ifdef", "preproc_elif", "preproc_else"]),
    (C_FAMILY, &["linkage_specification", "namespace_definition", "declaration_list", "template_declaration"]),
    (&["Ruby"], &["module", "body_statement"]),
    (&["PHP"], &["namespace_definition", "compound_statement", "const_declaration", "if_statement"]),
    (&["Elixir"], &["defmodule", "do_block"]),
    (&["Lua"], &["variable_declaration", "assignment_statement"]),
];
