//! Printing what the store has, and what the gate did.

use std::io::{self, Write};

use kinet::memory::{Listing, Receipt};
use serde::Serialize;

use crate::cli::render::style::{DIM, WARN, paint, printable};
use crate::cli::render::{print_json, print_table};

pub fn print_warnings(warnings: &[String]) -> io::Result<()> {
    warnings.iter().try_for_each(|text| writeln!(anstream::stderr(), "{} {}", paint(WARN, "warning:"), printable(text)))
}

pub fn print_receipt(receipt: &Receipt, json: bool) -> io::Result<()> {
    print_warnings(&receipt.warnings)?;
    if json { print_json(receipt) } else { writeln!(io::stdout(), "{}", printable(&receipt.message)) }
}

/// Prints the entries as a JSON array or a table, and the problems as warnings.
pub fn print_listing<T: Serialize, const COLUMNS: usize>(
    listing: &Listing<T>,
    json: bool,
    if_empty: &str,
    heading: [&str; COLUMNS],
    row: impl Fn(&T) -> [String; COLUMNS],
) -> io::Result<()> {
    print_warnings(&listing.problems)?;
    let rows = listing.entries.iter().map(|entry| row(entry).map(|cell| printable(&cell)).to_vec());
    match listing.entries.is_empty() {
        _ if json => print_json(&listing.entries),
        true => writeln!(io::stderr(), "{if_empty}"),
        false => {
            print_table(&[heading.map(|title| paint(DIM, title)).to_vec()].into_iter().chain(rows).collect::<Vec<_>>())
        }
    }
}

pub fn first_line(text: &str) -> String {
    let line: String = text.lines().next().unwrap_or_default().chars().take(80).collect();
    if line.len() < text.len() { line + "…" } else { line }
}
