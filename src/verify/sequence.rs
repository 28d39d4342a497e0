//! Following two made-up rules through a session, in a scratch copy of the project's guidance.

use std::path::{Path, PathBuf};

use super::report::{EngineCheck, StepCheck, Verdict};
use super::scratch::Installed;
use super::stage::write;
use crate::base::{files, off_runtime};
use crate::testing::{Call, ModelRequest, Purpose, Reply, Rig, Scenario, Step};
use crate::{Access, Error, ErrorKind, Session};

const MAX_FILE_BYTES: u64 = 4 << 20;
const FIRST_WORDING: &str = "Count the probes in dozens.";
const SECOND_WORDING: &str = "Count the probes in scores.";
const FOLDERS_RULE: &str = "Label each probe in this folder.";
const TOUCHED: &str = "kinet-verify/probe.txt";

struct Sequence<'a> {
    rig: Rig,
    check: &'a mut EngineCheck,
}

/// `files` are the project's guidance, under `root`.
pub(super) async fn check(
    engine: &Installed,
    root: &Path,
    files: Vec<PathBuf>,
    check: &mut EngineCheck,
) -> Result<(), Error> {
    let rig = engine.rig().await?;
    let (root, copy) = (root.to_owned(), rig.project().to_owned());
    off_runtime(move || furnish(&root, &files, &copy)).await?;
    // No step is about access, and some machines have no sandbox.
    let builder = engine.session(&rig, rig.builder())?.access(Access::Full);
    let has_sub_agents = rig.runner().engine(rig.target().engine())?.profile().capabilities.sub_agents;
    let mut sequence = Sequence { rig, check };

    let session = builder.clone().open().await?;
    let (begun, id) = (sequence.begin(&session).await, session.id().to_owned());
    session.close().await;
    begun?;
    let session = builder.resume(id).open().await?;
    let ended = sequence.go_on(&session, has_sub_agents).await;
    session.close().await;
    ended
}

fn furnish(root: &Path, originals: &[PathBuf], copy: &Path) -> Result<(), Error> {
    for original in originals {
        if let (Ok(inside), Ok(bytes)) = (original.strip_prefix(root), files::read_bytes(original, MAX_FILE_BYTES)) {
            write(&copy.join(inside), &bytes)?;
        }
    }
    write(&copy.join(TOUCHED), b"A probe.")?;
    write(&copy.join(TOUCHED).with_file_name("AGENTS.md"), FOLDERS_RULE.as_bytes())
}

impl Sequence<'_> {
    async fn begin(&mut self, session: &Session) -> Result<(), Error> {
        self.set_rule(FIRST_WORDING).await?;
        // Gemini CLI can be given a rule in mid-turn only in place of an edit.
        let touch = if self.rig.target().engine() == "gemini" { Call::write(TOUCHED, "") } else { Call::read(TOUCHED) };
        let requests = self.turn(session, Scenario::new().step(Step::Call(touch)).text("Touched.")).await?;
        self.judge("a first turn", requests.first(), &[FIRST_WORDING]);
        self.judge("a touch", requests.get(1), &[FIRST_WORDING, FOLDERS_RULE]);
        self.set_rule(SECOND_WORDING).await?;
        let requests = self.turn(session, Scenario::new().text("Noted.")).await?;
        self.judge("a changed rule", requests.first(), &[SECOND_WORDING, FOLDERS_RULE]);
        Ok(())
    }

    async fn go_on(&mut self, session: &Session, has_sub_agents: bool) -> Result<(), Error> {
        // Direct compacts when it is refused, and a CLI when it finds its context full.
        let mut look = Reply::new([Step::Call(Call::shell("true"))]);
        let script = if self.rig.target().engine() == "direct" {
            Scenario::new().reply(look).error(400, "prompt is too long").end_turn()
        } else {
            look.usage.input_tokens = 990_000;
            Scenario::new().reply(look)
        };
        let requests = self.turn(session, script.text("Compacted.")).await?;
        self.judge("a resume", requests.first(), &[SECOND_WORDING, FOLDERS_RULE]);
        let mut since = requests.iter().skip_while(|request| request.purpose != Purpose::Compaction);
        self.judge("a compaction", since.find(|request| request.purpose == Purpose::Conversation), &[SECOND_WORDING]);
        if has_sub_agents {
            let script = Scenario::new().agent("Look at the probe.", Scenario::new().read(TOUCHED)).text("Helped.");
            let requests = self.turn(session, script).await?;
            self.judge("a sub-agent", requests.iter().rfind(|it| it.agent.is_some()), &[SECOND_WORDING, FOLDERS_RULE]);
        }
        Ok(())
    }

    async fn set_rule(&self, wording: &'static str) -> Result<(), Error> {
        let path = self.rig.home().join(".kinet/KINET.md");
        off_runtime(move || write(&path, wording.as_bytes())).await
    }

    /// Gives the turn's requests.
    async fn turn(&mut self, session: &Session, script: Scenario) -> Result<Vec<ModelRequest>, Error> {
        let before = self.rig.model().all_requests().len();
        self.rig.model().push(script);
        // The first turn in the project itself has reported what there is to notice.
        self.check.clone().take_turn(session, "Go on").await?;
        let mut requests = self.rig.model().all_requests().split_off(before);
        requests.retain(|request| matches!(request.purpose, Purpose::Conversation | Purpose::Compaction));
        let unasked = || Error::new(ErrorKind::Other, format!("{} did not ask the scripted model.", self.check.title));
        if requests.is_empty() { Err(unasked()) } else { Ok(requests) }
    }

    fn judge(&mut self, step: &'static str, request: Option<&ModelRequest>, rules: &[&str]) {
        let copies: Vec<_> = rules.iter().map(|rule| request.map_or(0, |request| request.count(rule))).collect();
        let verdict = match copies.iter().find(|copies| **copies != 1) {
            None => Verdict::Ok,
            Some(0) => Verdict::Missing,
            Some(_) => Verdict::Doubled,
        };
        self.check.steps.push(StepCheck { step, verdict });
    }
}
