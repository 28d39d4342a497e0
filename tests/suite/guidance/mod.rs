//! Finding rules and context, and getting them to the model.

mod budget;
mod changes;
pub mod cost;
mod discovery;
mod encodings;
mod glob_rules;
mod in_time;
mod minimal;
mod once;
mod project_index;
mod project_map;
mod review;
pub mod rule_forms;
mod sequences;
mod skills;
mod verify;
