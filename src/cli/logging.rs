//! `-v` and `RUST_LOG`.

use tracing::Level;
use tracing_subscriber::filter::{Targets, filter_fn};
use tracing_subscriber::prelude::*;

/// Logs to stderr. Only kinet's own lines are let through, since another crate's may hold a prompt or a key.
pub fn start(verbosity: u8) {
    let wanted = match (verbosity, std::env::var("RUST_LOG")) {
        (0, Err(_)) => return,
        // The variable may be meant for another program, in a form that means nothing here.
        (0, Ok(directives)) => directives.parse().unwrap_or_default(),
        (1, _) => Targets::new().with_default(Level::DEBUG),
        _ => Targets::new().with_default(Level::TRACE),
    };
    let is_kinets = filter_fn(|line| line.target().split("::").next() == Some("kinet"));
    let lines =
        tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_filter(wanted).with_filter(is_kinets);
    tracing_subscriber::registry().with(lines).init();
}
