//! An engine, a scripted model and a scratch project, put together for one test.

use std::ffi::OsString;
use std::fmt::Debug;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use tempfile::TempDir;

use super::{Cli, Fault, Fixture, ModelRequest, Scenario, ScriptedModel};
use crate::engine::executable::command_variable;
use crate::engine::{Capabilities, Profile};
use crate::{Environment, Error, Runner, RunnerBuilder, SessionBuilder};

/// The engine that a [`Rig`] runs.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Target {
    /// Direct, over Anthropic Messages.
    DirectAnthropic,
    /// Direct, over chat completions.
    DirectOpenAi,
    /// Direct, over OpenAI Responses.
    DirectResponses,
    /// A fixture CLI. The path is that of `kinet`, or of a binary that calls [`fixture_main`](super::fixture_main).
    Fixture(Cli, PathBuf),
    /// The real CLI at this path, pointed at the scripted model.
    Real(Cli, PathBuf),
    /// An engine of your own.
    Custom(Arc<dyn CustomTarget>),
}

/// Plugs an engine of your own into a [`Rig`], and so into the [conformance suite](super::conformance).
pub trait CustomTarget: Debug + Send + Sync {
    /// The name that selects the engine.
    fn engine(&self) -> &str;

    /// The model to ask it for, if it needs one.
    fn model_name(&self) -> Option<&str> {
        None
    }

    /// Adds the engine to a runner, pointed at `model`.
    fn register(&self, builder: RunnerBuilder, model: &ScriptedModel) -> RunnerBuilder;
}

impl Target {
    /// The name that selects its engine.
    pub fn engine(&self) -> &str {
        match self {
            Self::DirectAnthropic | Self::DirectOpenAi | Self::DirectResponses => "direct",
            Self::Fixture(cli, _) | Self::Real(cli, _) => cli.name(),
            Self::Custom(custom) => custom.engine(),
        }
    }

    /// The model to ask for. The CLIs use their default.
    pub fn model_name(&self) -> Option<&str> {
        match self {
            Self::DirectAnthropic => Some("anthropic/scripted"),
            Self::DirectOpenAi | Self::DirectResponses => Some("openai/scripted"),
            Self::Fixture(..) | Self::Real(..) => None,
            Self::Custom(custom) => custom.model_name(),
        }
    }
}

/// Everything that one test needs: a [`Target`] that plays a [`Scenario`], a scratch home and a scratch git project.
///
/// It takes no key, login or setting from the process, so rigs can run in parallel. Dropping it removes its files.
///
/// ```
/// use kinet::testing::{Rig, Scenario, Target};
///
/// # #[cfg(not(feature = "direct"))] fn main() {}
/// # #[cfg(feature = "direct")] #[tokio::main] async fn main() -> Result<(), kinet::Error> {
/// let rig = Rig::new(Target::DirectAnthropic, Scenario::new().text("Hello.")).await?;
/// rig.write("KINET.md", "Prices are in cents.")?;
/// let session = rig.session().open().await?;
/// session.turn("Hi").finish().await?;
/// assert_eq!(rig.received().matches("Prices are in cents.").count(), 1);
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Rig {
    runner: Runner,
    target: Target,
    model: ScriptedModel,
    fixture: Option<Fixture>,
    environment: Environment,
    home: PathBuf,
    project: PathBuf,
    _scratch: TempDir,
}

impl Rig {
    /// Makes the folders and starts the scripted model. The engine starts when a session opens.
    pub async fn new(target: Target, scenario: Scenario) -> Result<Self, Error> {
        let unusable = |cause| Error::storage("create a folder in", &std::env::temp_dir(), &cause);
        let scratch = TempDir::with_prefix("kinet-").map_err(unusable)?;
        let root = scratch.path().canonicalize().map_err(unusable)?;
        let (home, project) = (root.join("home"), root.join("project"));
        let mut environment = furnish(&root).map_err(unusable)?;
        let model = ScriptedModel::start(scenario.clone()).await?;
        let mut fixture = None;
        match &target {
            Target::DirectAnthropic => {
                environment.set("ANTHROPIC_BASE_URL", model.url());
                environment.set("ANTHROPIC_API_KEY", ScriptedModel::KEY);
            }
            Target::DirectOpenAi | Target::DirectResponses => {
                let server = if matches!(target, Target::DirectOpenAi) { super::model::CHAT_ONLY } else { "" };
                environment.set("OPENAI_BASE_URL", format!("{}{server}/v1", model.url()));
                environment.set("OPENAI_API_KEY", ScriptedModel::KEY);
            }
            Target::Fixture(cli, program) => {
                set_command(&mut environment, *cli, &fixture.insert(Fixture::new(*cli, program, scenario)?).command());
            }
            Target::Real(cli, program) => set_command(&mut environment, *cli, &[program.into()]),
            Target::Custom(_) => {}
        }
        // Like the real one, Codex's fixture reads its model and its retries from the settings.
        if let Target::Real(cli, _) | Target::Fixture(cli @ Cli::Codex, _) = target {
            model.connect(cli, &home)?.into_iter().for_each(|(name, value)| environment.set(name, value));
        }
        let runner = builder(&target, &model, &home, &environment).build()?;
        Ok(Self { runner, target, model, fixture, environment, home, project, _scratch: scratch })
    }

    /// Makes the fixture misbehave. Any other target is an error.
    pub fn fault(mut self, fault: Fault) -> Result<Self, Error> {
        let (Target::Fixture(cli, _), Some(fixture)) = (&self.target, self.fixture.take()) else {
            return Err(Error::invalid("only a fixture can be given a fault. Use `Target::Fixture`."));
        };
        set_command(&mut self.environment, *cli, &self.fixture.insert(fixture.fault(fault)).command());
        Ok(Self { runner: self.builder().build()?, ..self })
    }

    /// The engine under test.
    pub fn target(&self) -> &Target {
        &self.target
    }

    /// The project: an empty git repository, by its canonical path.
    pub fn project(&self) -> &Path {
        &self.project
    }

    /// The scratch `HOME`, beside the project. `KINET_HOME` is `.kinet` in it.
    pub fn home(&self) -> &Path {
        &self.home
    }

    /// Writes a file in the project, with any folders above it, and returns its path.
    pub fn write(&self, relative: impl AsRef<Path>, content: impl AsRef<[u8]>) -> Result<PathBuf, Error> {
        let path = self.project().join(relative);
        let parent = path.parent().map_or(Ok(()), fs::create_dir_all);
        parent.and_then(|()| fs::write(&path, content)).map_err(|cause| Error::storage("write", &path, &cause))?;
        Ok(path)
    }

    /// The runner behind [`session`](Self::session).
    pub fn runner(&self) -> &Runner {
        &self.runner
    }

    /// A builder set up like [`runner`](Self::runner), for a test that changes the environment or the settings.
    pub fn builder(&self) -> RunnerBuilder {
        builder(&self.target, &self.model, &self.home, &self.environment)
    }

    /// A session on the target, in the project.
    pub fn session(&self) -> SessionBuilder {
        self.session_on(&self.runner)
    }

    /// The same, on a runner made from [`builder`](Self::builder).
    pub fn session_on(&self, runner: &Runner) -> SessionBuilder {
        let session = runner.session(self.target().engine()).cwd(self.project());
        self.target.model_name().into_iter().fold(session, SessionBuilder::model)
    }

    /// Every variable that the `kinet` command needs to reach the target from a cleared environment.
    pub fn environment(&self) -> Vec<(OsString, OsString)> {
        self.environment.iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
    }

    /// The scripted model. A fixture plays the scenario by itself and never calls it.
    pub fn model(&self) -> &ScriptedModel {
        &self.model
    }

    /// The fixture, if the target is one.
    pub fn fixture(&self) -> Option<&Fixture> {
        self.fixture.as_ref()
    }

    /// The text of the last request to the model, or what the fixture would have sent.
    pub fn received(&self) -> String {
        if let Some(fixture) = self.fixture() {
            return fixture.received();
        }
        self.model().requests().last().map(ModelRequest::text).unwrap_or_default()
    }

    pub(super) fn capabilities(&self) -> Result<Capabilities, Error> {
        let claimed = self.profile()?.capabilities;
        Ok(Capabilities { sandbox: claimed.sandbox && self.fixture.is_none(), ..claimed })
    }

    pub(super) fn profile(&self) -> Result<Profile, Error> {
        Ok(self.runner.engine(self.target().engine())?.profile().clone())
    }
}

fn builder(target: &Target, model: &ScriptedModel, home: &Path, environment: &Environment) -> RunnerBuilder {
    let builder = Runner::builder().isolated(home).envs(environment.iter());
    if let Target::Custom(custom) = target { custom.register(builder, model) } else { builder }
}

/// Makes the scratch folders in `root`, and gives the variables that lead to them.
fn furnish(root: &Path) -> io::Result<Environment> {
    for folder in ["home", "bin", "tmp", "project/.git/objects", "project/.git/refs"] {
        fs::create_dir_all(root.join(folder))?;
    }
    fs::write(root.join("project/.git/HEAD"), "ref: refs/heads/main\n")?;
    let bin = root.join("bin");
    // npm's Codex needs node. Its whole folder stays off PATH, since the user's own agent CLIs tend to be there.
    if let Ok(node) = which::which("node") {
        std::os::unix::fs::symlink(node, bin.join("node"))?;
    }
    let path = std::env::join_paths([bin.as_path(), "/usr/bin".as_ref(), "/bin".as_ref()]);
    let unfit = |cause| io::Error::other(format!("it cannot be on PATH: {cause}. Set TMPDIR"));
    let mut environment = Environment::default();
    environment.set("PATH", path.map_err(unfit)?);
    for (name, folder) in [("HOME", "home"), ("KINET_HOME", "home/.kinet"), ("TMPDIR", "tmp")] {
        environment.set(name, root.join(folder));
    }
    // Any CLI but the target is missing, whatever the machine has installed.
    for cli in Cli::ALL {
        set_command(&mut environment, cli, &[bin.join(cli.name()).into()]);
    }
    Ok(environment)
}

fn set_command(environment: &mut Environment, cli: Cli, command: &[OsString]) {
    let line = shell_words::join(command.iter().map(|word| word.to_string_lossy()));
    environment.set(command_variable(cli.name()), line);
}
