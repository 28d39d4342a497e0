//! What each file held when the model last read or wrote it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use crate::base::lock;
use crate::base::text::fingerprint;

/// Fingerprints by resolved path. Clones share them.
#[derive(Clone, Default)]
pub(super) struct Seen(Arc<Mutex<HashMap<PathBuf, String>>>);

impl Seen {
    pub(super) fn note(&self, resolved: PathBuf, bytes: &[u8]) {
        let print = fingerprint(bytes);
        lock(&self.0).insert(resolved, print);
    }

    /// Whether the model knows the file with other contents than `bytes`.
    pub(super) fn is_outdated(&self, resolved: &Path, bytes: &[u8]) -> bool {
        lock(&self.0).get(resolved).is_some_and(|print| *print != fingerprint(bytes))
    }
}
