//! From manifests to engines.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Engine;
use super::acp::AcpEngine;
use super::claude::ClaudeEngine;
use super::codex::CodexEngine;
use super::manifest::{BUILT_IN, Manifest, Protocol, UserFile};
use super::plain::PlainEngine;
use super::provider_settings::DirectSettings;
use crate::Error;
use crate::base::files;
use crate::engine::executable::{Executable, command_variable};

const MAX_MANIFEST_BYTES: u64 = 1 << 20;

/// The engines that manifests describe.
pub(crate) struct Manifests {
    /// The built-in ones in the order in which a default is sought, then the user's by file name.
    pub manifests: Vec<Manifest>,
    pub broken: Vec<Broken>,
}

/// A user's manifest that gives no engine.
pub(crate) struct Broken {
    /// The engine's name. If that is unfit or taken, the file's stem, or else its whole name.
    pub name: String,
    pub error: Error,
}

impl Manifests {
    /// Reads the built-in manifests, and the user's from `KINET_HOME`.
    pub(crate) fn load(home: &Path) -> Result<Self, Error> {
        let manifests = BUILT_IN.into_iter().map(Manifest::parse).collect::<Result<_, _>>()?;
        let mut found = Self { manifests, broken: Vec::new() };
        let folder = home.join("engines");
        match manifest_files(&folder) {
            Ok(paths) => paths.iter().for_each(|path| found.add(path)),
            Err(cause) if matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {}
            Err(cause) => {
                found.broken.push(Broken { name: "engines/".into(), error: Error::storage("read", &folder, &cause) });
            }
        }
        Ok(found)
    }

    /// Every name, also of the engines whose manifests are broken.
    pub(crate) fn names(&self) -> impl Iterator<Item = &String> {
        self.manifests.iter().map(|manifest| &manifest.name).chain(self.broken.iter().map(|broken| &broken.name))
    }

    fn add(&mut self, path: &Path) {
        let text = files::read_text(path, MAX_MANIFEST_BYTES)
            .map_err(|cause| Error::invalid(format!("{} {cause}. Mend or remove it.", path.display())));
        let file = UserFile::new(path, text.as_deref().unwrap_or_default());
        let name = file.name().and_then(|name| {
            // `a-b` and `a_b` would share a variable.
            let mut others = self.manifests.iter().filter(|other| !other.gives_way()).map(|other| &other.name);
            match others.find(|other| command_variable(other) == command_variable(&name)) {
                Some(other) => {
                    Err(file.error_at("name", &format!("there is already an engine {other:?}. Set another `name`.")))
                }
                None => Ok(name),
            }
        });
        self.manifests.retain(|other| name.as_ref() != Ok(&other.name));
        match text.as_ref().and(name.as_ref()).map_err(Error::clone).and_then(|_| file.manifest()) {
            Ok(manifest) => {
                self.broken
                    .iter_mut()
                    .filter(|broken| broken.name == manifest.name)
                    .for_each(|broken| broken.name += ".toml");
                self.manifests.push(manifest);
            }
            Err(error) => {
                let stem = path.file_stem().unwrap_or_default().display().to_string();
                let is_taken = self.names().any(|other| *other == stem);
                let name = name.unwrap_or(if is_taken { format!("{stem}.toml") } else { stem });
                self.broken.push(Broken { name, error });
            }
        }
    }
}

/// Hidden files are left out, since editors keep their locks and drafts in them.
fn manifest_files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = std::fs::read_dir(folder)?.flatten();
    let shown = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut paths: Vec<_> = shown.map(|entry| entry.path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "toml"));
    paths.sort();
    Ok(paths)
}

/// The engine that speaks the manifest's protocol, unless that is not compiled in.
#[cfg_attr(not(feature = "direct"), allow(unused_variables))]
pub(crate) fn engine(executable: Executable, direct: &DirectSettings) -> Option<Arc<dyn Engine>> {
    match executable.manifest.protocol {
        Protocol::Acp => Some(Arc::new(AcpEngine::new(executable))),
        Protocol::Claude => Some(Arc::new(ClaudeEngine::new(executable))),
        Protocol::Codex => Some(Arc::new(CodexEngine::new(executable))),
        Protocol::Plain => Some(Arc::new(PlainEngine::new(executable))),
        #[cfg(feature = "direct")]
        Protocol::Direct => {
            let Executable { manifest, environment, .. } = executable;
            Some(Arc::new(super::direct::DirectEngine::new(&manifest, environment, direct.clone())))
        }
        #[cfg(not(feature = "direct"))]
        Protocol::Direct => None,
    }
}
