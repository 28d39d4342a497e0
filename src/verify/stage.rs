//! The scratch home and the environment that an engine runs in.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::base::files::{self, ReadError};
use crate::engine::Trust;
use crate::engine::executable::Executable;
use crate::testing::{Cli, ScriptedModel};
use crate::workspace::Project;
use crate::{Environment, Error, ErrorKind};

const MAX_FILE_BYTES: u64 = 4 << 20;
const MAX_COPIES: usize = 2_000;
/// All that a CLI inherits, but for `PATH`: the locale, and where version managers keep their programs.
const INHERITED: [&str; 8] =
    ["LANG", "LC_ALL", "LC_CTYPE", "TZ", "ASDF_DATA_DIR", "MISE_DATA_DIR", "NVM_DIR", "VOLTA_HOME"];
/// The CLIs run `git status`, which would rewrite the index and start the repository's file monitor.
const QUIET_GIT: [(&str, &str); 5] = [
    ("GIT_OPTIONAL_LOCKS", "0"),
    ("GIT_ALLOW_PROTOCOL", "none"),
    ("GIT_CONFIG_COUNT", "1"),
    ("GIT_CONFIG_KEY_0", "core.fsmonitor"),
    ("GIT_CONFIG_VALUE_0", "false"),
];

/// One engine's surroundings. Dropping it removes its files.
pub(super) struct Stage<'a> {
    pub user: &'a Environment,
    pub model: &'a ScriptedModel,
    pub project: Project,
    pub trust: Trust,
    /// Stands in for the user's home.
    pub home: PathBuf,
    folder: TempDir,
}

impl<'a> Stage<'a> {
    pub fn new(user: &'a Environment, model: &'a ScriptedModel, project: Project, trust: Trust) -> Result<Self, Error> {
        let parent = user.get_os("TMPDIR").map_or_else(std::env::temp_dir, PathBuf::from);
        let folder = parent.canonicalize().and_then(|parent| TempDir::with_prefix_in("kinet-verify-", parent));
        let folder = folder.map_err(|cause| Error::storage("create a folder in", &parent, &cause))?;
        let mut stage = Self { user, model, project, trust, home: PathBuf::new(), folder };
        stage.home = stage.mirror(user.home().unwrap_or("/home".as_ref()));
        files::create_private_dir(&stage.home)?;
        Ok(stage)
    }

    /// The place that stands in for `path`. Paths keep their shape, so relative imports still resolve.
    pub fn mirror(&self, path: &Path) -> PathBuf {
        let plain = files::without_dots(path);
        self.folder.path().join("files").join(plain.strip_prefix("/").unwrap_or(&plain))
    }

    /// The CLI's own folder: the one that `variable` names, or `default` in the user's home.
    pub fn user_folder(&self, variable: &str, default: &str) -> Option<PathBuf> {
        self.user.get_os(variable).map(PathBuf::from).or_else(|| Some(self.user.home()?.join(default)))
    }

    pub fn direct(&self, executable: &Executable) -> Executable {
        let mut environment = Environment::default();
        environment.set("HOME", &self.home);
        environment.set("ANTHROPIC_BASE_URL", self.model.url());
        environment.set("ANTHROPIC_API_KEY", ScriptedModel::KEY);
        Executable { environment, ..executable.clone() }
    }

    /// The user's CLI, in an environment that knows only the scratch home and the scripted model.
    pub fn cli(&self, cli: Cli, executable: &Executable) -> Result<Executable, Error> {
        let mut found = found(executable)?;
        let environment = &mut found.environment;
        environment.set("TMPDIR", self.folder.path().join("tmp"));
        files::create_private_dir(&self.folder.path().join("tmp"))?;
        // Whatever else the CLI would fetch ends at the scripted model, which forwards nothing.
        let proxies = ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"].map(|name| (name, self.model.url()));
        let unproxied = ["NO_PROXY", "no_proxy"].map(|name| (name, "127.0.0.1"));
        QUIET_GIT.into_iter().chain(proxies).chain(unproxied).for_each(|(name, value)| environment.set(name, value));
        self.model.connect(cli, &self.home)?.into_iter().for_each(|(name, value)| environment.set(name, value));
        Ok(found)
    }

    /// Copies instruction files and folders to their mirrors, with everything that an `@path` in them could mean.
    pub fn copy_with_imports(&self, mut paths: Vec<PathBuf>) -> Result<(), Error> {
        let mut seen = BTreeSet::new();
        let mut folders = paths.clone();
        while let Some(folder) = folders.pop() {
            if folder.canonicalize().is_ok_and(|real| seen.insert(real)) && paths.len() < MAX_COPIES {
                let entries = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
                entries.for_each(|entry| if entry.is_dir() { folders.push(entry) } else { paths.push(entry) });
            }
        }
        while let Some(path) = paths.pop() {
            let (Ok(real), Ok(bytes)) = (path.canonicalize(), files::read_bytes(&path, MAX_FILE_BYTES)) else {
                continue;
            };
            let (copy, link) = (self.mirror(&real), self.mirror(&path));
            if !copy.exists() {
                write(&copy, &bytes)?;
                let text = String::from_utf8_lossy(&bytes).replace("\\ ", "\0");
                for import in text.split_whitespace().filter_map(|word| Some(word.split_once('@')?.1)) {
                    let import = import.split('#').next().unwrap_or_default().trim_end_matches(['*', '_']);
                    paths.push(real.with_file_name(self.user.expand_home(import.replace('\0', " ").as_ref())));
                }
            }
            if !link.exists() {
                link_to(&copy, &link)?;
            }
        }
        Ok(())
    }
}

/// The CLI by its full path, since the user's home is one of the places to look, and with all that it inherits.
pub(super) fn found(executable: &Executable) -> Result<Executable, Error> {
    let command = executable.bare_command("/".as_ref())?.into_std();
    let mut environment = Environment::default();
    for (name, value) in command.get_envs() {
        if name == "PATH" || INHERITED.iter().any(|inherited| name == *inherited) {
            environment.set(name, value.unwrap_or_default());
        }
    }
    let argv = [command.get_program().to_owned()].into_iter().chain(executable.argv.iter().skip(1).cloned());
    Ok(Executable { argv: argv.collect(), environment, ..executable.clone() })
}

pub(super) fn write(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    path.parent().map_or(Ok(()), files::create_private_dir)?;
    fs::write(path, bytes).map_err(|cause| Error::storage("write", path, &cause))
}

pub(super) fn link_to(target: &Path, link: &Path) -> Result<(), Error> {
    link.parent().map_or(Ok(()), files::create_private_dir)?;
    std::os::unix::fs::symlink(target, link).map_err(|cause| Error::storage("create", link, &cause))
}

/// Reads a CLI's settings. What cannot be read cannot be made harmless, so that is an error.
pub(super) fn read_settings<T: Default>(path: &Path, parse: impl Fn(&str) -> Option<T>) -> Result<T, Error> {
    let problem = match files::read_text(path, MAX_FILE_BYTES) {
        Err(ReadError::Absent) => return Ok(T::default()),
        Ok(text) if text.trim().is_empty() => return Ok(T::default()),
        Ok(text) => match parse(&text) {
            Some(settings) => return Ok(settings),
            None => "does not hold valid settings".to_owned(),
        },
        Err(cause) => cause.to_string(),
    };
    Err(Error::invalid(format!("{} {problem}. Mend or remove it.", path.display())))
}

/// The error for a setting that would take the turn elsewhere, or run something.
pub(super) fn refusal(path: &Path, setting: &str) -> Error {
    let message = format!(
        "{} sets {setting}, so the CLI cannot be held to the scripted model and was not started. Verify where that \
         setting does not load.",
        path.display()
    );
    Error::new(ErrorKind::Unsupported, message)
}
