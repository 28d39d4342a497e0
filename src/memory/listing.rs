use serde::Serialize;

use crate::Error;

/// What could be read, and what could not.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema), schemars(rename = "{T}Listing"))]
#[non_exhaustive]
pub struct Listing<T> {
    /// In a stable order.
    pub entries: Vec<T>,
    /// For each file that was left out, the cause and the fix.
    pub problems: Vec<String>,
}

impl<T> FromIterator<Result<T, Error>> for Listing<T> {
    fn from_iter<I: IntoIterator<Item = Result<T, Error>>>(results: I) -> Self {
        let mut listing = Self { entries: Vec::new(), problems: Vec::new() };
        for result in results {
            match result {
                Ok(entry) => listing.entries.push(entry),
                Err(error) => listing.problems.push(error.message),
            }
        }
        listing
    }
}
