//! Prove what reaches the model, with the installed engines and a scripted model.
//!
//! ```
//! # #[cfg(not(feature = "direct"))] fn main() {}
//! # #[cfg(feature = "direct")] #[tokio::main] async fn main() -> anyhow::Result<()> {
//! # let (home, project) = (tempfile::tempdir()?, tempfile::tempdir()?);
//! # let runner = kinet::Runner::builder().isolated(home.path()).build()?;
//! std::fs::write(project.path().join("KINET.md"), "Prices are in cents.")?;
//! let report = kinet::verify::Verifier::new(&runner).engine("direct").cwd(project.path()).run().await?;
//! assert!(report.passed, "{report:#?}");
//! # Ok(()) }
//! ```

mod access;
mod acp;
mod claude;
mod codex;
mod count;
mod report;
mod scratch;
mod sequence;
mod stage;
mod wording;

use std::path::PathBuf;
use std::time::Duration;

pub use crate::testing::attempts::{AccessCheck, Finding};
pub use report::{EngineCheck, EngineOutcome, PieceCheck, Report, StepCheck, Verdict};

use self::acp::cannot_verify;
use self::scratch::Installed;
use self::stage::Stage;
use crate::base::off_runtime;
use crate::engine::Trust;
use crate::engine::executable::Executable;
use crate::engine::manifest::{Manifest, Protocol};
use crate::request::Spelling;
use crate::testing::{Scenario, ScriptedModel};
use crate::workspace::Project;
use crate::{Access, Error, ErrorKind, Runner, SessionBuilder};

/// It names no file, so it calls up no conditional rule.
const PROMPT: &str = "Say that you are ready";
const TURN_TIME: Duration = Duration::from_secs(120);

/// Counts every piece of guidance in the model's first request on each engine, and then follows two made-up rules through
/// a whole session in a scratch copy.
///
/// It spends no tokens, uses no login or key, runs no hook or MCP server, and changes nothing in the project or the
/// user's home.
#[derive(Debug, Clone)]
#[must_use]
pub struct Verifier {
    runner: Runner,
    engines: Vec<String>,
    cwd: Option<PathBuf>,
    trusted: bool,
    tries_access: bool,
    first_turn_only: bool,
}

impl Verifier {
    /// Takes the settings, engine commands and remembered trust of `runner`.
    pub fn new(runner: &Runner) -> Self {
        Self {
            runner: runner.clone(),
            engines: Vec::new(),
            cwd: None,
            trusted: false,
            tries_access: false,
            first_turn_only: false,
        }
    }

    /// Checks this engine, which then has to be installed. By default, all the built-in ones that are.
    pub fn engine(mut self, name: impl Into<String>) -> Self {
        self.engines.push(name.into());
        self
    }

    /// Sets the working directory.
    pub fn cwd(mut self, folder: impl Into<PathBuf>) -> Self {
        self.cwd = Some(folder.into());
        self
    }

    /// Checks what a trusted session would get. Hooks and MCP servers still stay off.
    pub fn trust(mut self, trusted: bool) -> Self {
        self.trusted = trusted;
        self
    }

    /// Stops after the first turn, which is quicker.
    pub fn first_turn_only(mut self, stops: bool) -> Self {
        self.first_turn_only = stops;
        self
    }

    /// Tries the access table instead, with made-up secrets in a scratch home and a scratch project.
    pub fn access(mut self, tries_access: bool) -> Self {
        self.tries_access = tries_access;
        self
    }

    /// Runs the engines side by side. An engine's failure is in the report; an error means wrong options or settings.
    pub async fn run(self) -> Result<Report, Error> {
        let mut checks = Vec::new();
        for executable in self.executables()? {
            let session = self.runner.session(&executable.manifest.name).trust(self.trusted).ephemeral(true);
            let session = self.cwd.iter().fold(session, SessionBuilder::cwd);
            let survey = move || session.guide().map(|(guide, to)| (guide.trust(&to.loads).0, guide.project));
            let (trust, project) = off_runtime(survey).await?;
            checks.push(self.check(executable, project, trust));
        }
        let engines = futures::future::join_all(checks).await;
        let excused = |engine: &EngineCheck| engine.outcome == EngineOutcome::NotInstalled && self.engines.is_empty();
        let mut judged = engines.iter().filter(|engine| !excused(engine)).peekable();
        let passed = judged.peek().is_some() && judged.all(|engine| engine.outcome == EngineOutcome::Passed);
        Ok(Report { passed, engines })
    }

    fn executables(&self) -> Result<Vec<&Executable>, Error> {
        let known = self.runner.executables();
        for name in &self.engines {
            self.runner.engine(name)?;
            let can_verify = |manifest: &Manifest| manifest.name == *name && manifest.protocol != Protocol::Plain;
            if !known.iter().any(|executable| can_verify(&executable.manifest)) {
                return Err(cannot_verify(name));
            }
        }
        // A user's wrapper may bring a key and an endpoint of its own, so it runs only when it is named.
        let is_wanted = |manifest: &Manifest| match self.engines.is_empty() {
            true => !manifest.is_users && self.runner.engine(&manifest.name).is_ok(),
            false => self.engines.contains(&manifest.name),
        };
        Ok(known.iter().filter(|executable| is_wanted(&executable.manifest)).collect())
    }

    async fn check(&self, executable: &Executable, project: Project, trust: Trust) -> EngineCheck {
        let mut check = EngineCheck {
            engine: executable.manifest.name.clone(),
            title: executable.manifest.title().to_owned(),
            version: None,
            outcome: EngineOutcome::Failed,
            error: None,
            pieces: Vec::new(),
            notices: Vec::new(),
            steps: Vec::new(),
            access: Vec::new(),
        };
        let ran = async {
            if self.tries_access {
                return access::check(&Installed::find(executable).await?, &mut check).await;
            }
            let root = project.root.clone();
            let files = self.run_staged(executable, project, trust, &mut check).await?;
            match self.first_turn_only {
                true => Ok(()),
                false => sequence::check(&Installed::find(executable).await?, &root, files, &mut check).await,
            }
        };
        let ran = ran.await;
        check.error = ran.err().map(|error| self.runner.redacted(error));
        check.outcome = match &check.error {
            Some(error) if error.kind == ErrorKind::NotInstalled => EngineOutcome::NotInstalled,
            None if check.is_right() => EngineOutcome::Passed,
            _ => EngineOutcome::Failed,
        };
        check
    }

    /// Takes a first turn in the project itself, and gives the files of its guidance.
    async fn run_staged(
        &self,
        executable: &Executable,
        project: Project,
        trust: Trust,
        check: &mut EngineCheck,
    ) -> Result<Vec<PathBuf>, Error> {
        let model = ScriptedModel::start(Scenario::new().text("Ready.").repeat()).await?;
        // With a window, it counts the tokens of each request instead of reporting a fixed few.
        model.set_window(u64::MAX);
        let stage = Stage::new(&executable.environment, &model, project, trust)?;
        let protocol = executable.manifest.protocol;
        let staged = match protocol {
            Protocol::Acp => acp::stage(executable, &stage)?,
            Protocol::Claude => claude::stage(executable, &stage)?,
            Protocol::Codex => codex::stage(executable, &stage)?,
            Protocol::Direct => stage.direct(executable),
            Protocol::Plain => return Err(cannot_verify(&check.engine)),
        };
        let runner = self.runner.with_only(staged);
        let session = runner.session(&check.engine).cwd(&stage.project.cwd).trust(self.trusted);
        let model_name = (protocol == Protocol::Direct).then_some("anthropic/scripted");
        let session = model_name.into_iter().fold(session, SessionBuilder::model);
        // The model calls no tool, and a CLI's sandbox would write in the project as it starts.
        let builder =
            session.access(Access::Full).ephemeral(true).lazy(true).timeout(TURN_TIME).spelling(Spelling::Flag);
        let session = builder.clone().open().await?;
        let (blocks, _) =
            off_runtime(move || builder.guide().and_then(|(guide, to)| guide.preview(&to, Default::default()))).await?;
        let injected = check.take_turn(&session, PROMPT).await;
        session.close().await;

        let injected = injected?;
        let request = model.requests().into_iter().find(|request| request.agent.is_none());
        let (Some(request), Some(injected)) = (request, injected) else {
            let title = &check.title;
            let message = format!("{title} answered without asking the scripted model. Check the engine's command.");
            return Err(Error::new(ErrorKind::Other, message));
        };
        check.pieces = count::check_pieces(blocks.pieces(), &injected, &request.text());
        // They are off only here.
        check.notices.retain(|notice| notice.code != "hooks_off");
        Ok(blocks.pieces().iter().filter_map(|piece| piece.path.clone()).collect())
    }
}
