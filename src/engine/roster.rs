//! The engines that a runner has, and the choice among them when nobody has named one.
//!
//! Finding out whether a CLI is usable takes as long as starting it. So a good result is remembered, until a turn shows
//! that it no longer holds.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::Engine;
use super::registry::Broken;
use crate::base::error::Logged;
use crate::base::files::{self, Readers};
use crate::base::{off_runtime, text};
use crate::{Error, ErrorKind};

#[derive(Default)]
pub(crate) struct Roster {
    /// In the order in which a default is sought.
    pub engines: Vec<Arc<dyn Engine>>,
    pub broken: Vec<Broken>,
    pub configured_engine: Option<String>,
    pub configured_fallback: Vec<String>,
    pub configured_models: BTreeMap<String, String>,
    /// The folder that holds a mark for each engine that was found usable.
    pub marks: Option<PathBuf>,
}

impl Roster {
    pub(crate) fn names(&self) -> Vec<&str> {
        self.engines.iter().map(|engine| engine.profile().name.as_str()).collect()
    }

    pub(crate) fn get(&self, name: &str) -> Result<Arc<dyn Engine>, Error> {
        if let Some(broken) = self.broken.iter().find(|broken| broken.name == name) {
            return Err(broken.error.clone());
        }
        let found = self.engines.iter().find(|engine| engine.profile().name == name);
        found.cloned().ok_or_else(|| match name {
            "direct" => Error::new(ErrorKind::Unsupported, "the Direct engine needs kinet's `direct` Cargo feature"),
            _ => Error::invalid(format!("there is no engine {name:?}. Choose from {}.", self.names().join(", "))),
        })
    }

    /// The engine that a session would most likely use, found without starting any.
    pub(crate) fn likely(&self) -> Result<Arc<dyn Engine>, Error> {
        let installed = self.engines.iter().find(|engine| engine.is_installed()).or(self.engines.first());
        let installed = installed.map(|engine| engine.profile().name.as_str());
        self.get(self.configured_engine.as_deref().or(installed).unwrap_or_default())
    }

    /// The configured engine, or else the first usable. Without `stores`, it writes nothing.
    pub(crate) async fn choose(&self, stores: bool) -> Result<String, Error> {
        if let Some(name) = &self.configured_engine {
            return Ok(name.clone());
        }
        let (mut problems, mut lacks_login) = (String::new(), None);
        for engine in &self.engines {
            let name = &engine.profile().name;
            let (mark, candidate) = (self.mark(name), engine.clone());
            if off_runtime(move || mark.is_some_and(|mark| mark.exists()) && candidate.is_installed()).await {
                return Ok(name.clone());
            }
            match engine.check().await {
                Ok(ready) => {
                    if let Some(mark) = self.mark(name).filter(|_| stores && ready.path.is_some()) {
                        let write = move || {
                            mark.parent().map_or(Ok(()), files::create_private_dir)?;
                            files::replace(&mark, b"", Readers::Owner)
                        };
                        off_runtime(write).await.or_log("remember a usable engine");
                    }
                    return Ok(name.clone());
                }
                Err(error) => {
                    problems += &format!("\n  {name}: {error}");
                    lacks_login = lacks_login.or((error.kind == ErrorKind::Auth).then_some(error));
                }
            }
        }
        let message = format!("no engine is usable. Set up one of these, or try `kinet demo`:{problems}");
        Err(lacks_login.into_iter().fold(Error::new(ErrorKind::NotInstalled, message), Error::caused_by))
    }

    /// Has the engine checked again next time, if `error` says that it may not be usable.
    pub(crate) async fn check_again_after(&self, error: &Error, engine: &str) {
        if let ErrorKind::Auth | ErrorKind::NotInstalled | ErrorKind::EngineExited = error.kind
            && let Some(mark) = self.mark(engine)
            && let Err(cause) = tokio::fs::remove_file(mark).await
        {
            tracing::debug!("no mark of a usable {engine} was removed: {cause}");
        }
    }

    fn mark(&self, engine: &str) -> Option<PathBuf> {
        Some(self.marks.as_ref()?.join(text::fingerprint(engine)))
    }
}
