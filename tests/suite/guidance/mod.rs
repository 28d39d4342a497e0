//! Finding rules and context, and getting them to the model.

mod budget;
mod changes;
pub mod discovery;
mod encodings;
mod glob_rules;
mod minimal;
mod once;
mod project_index;
mod project_map;
pub mod rule_forms;
mod sequences;
mod verify;
