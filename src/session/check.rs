//! Running the caller's own command on a session's work, with no more access than the agent had.

use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::changes::since;
use super::limits::Limits;
use super::state::SessionState;
use crate::base::{off_runtime, text};
use crate::event::{Access, Notice};
use crate::process::{End, Sandbox, ScratchFolder};
use crate::request::Checked;
use crate::workspace::Shell;
use crate::{Error, ErrorKind};

const OUTPUT_CHARS: usize = 8_000;
const USUAL_TIME: Duration = Duration::from_secs(30 * 60);

/// In a worktree, what the command leaves behind is taken back, so that it is not applied with the work.
pub(super) async fn check(
    state: &mut SessionState,
    command: &str,
    cancel: CancellationToken,
) -> Result<Checked, Error> {
    let keeping = state.services.keeping.clone();
    let before = match state.record.worktree {
        Some(_) => Some(keeping.with(|checkpoints| checkpoints.take("".as_ref())).await?),
        None => None,
    };
    let (end, mut output) = run(state, command, cancel).await?;
    if let Some(before) = before {
        keeping
            .with(move |checkpoints| since(checkpoints, &before).and_then(|it| checkpoints.restore(&it.reversed())))
            .await?;
    }
    state.recorder.redactor.text(&mut output);
    let output = text::tail(&output, OUTPUT_CHARS).to_owned();
    let failure =
        |how: &str| Notice::warning("check_failed", format!("The check `{command}` {how}.\n{}", output.trim_end()));
    let notice = match end {
        End::Exited(0) => Notice::info("check_passed", format!("The check `{command}` passed.")),
        End::Exited(code) => failure(&format!("failed with status {code}")),
        End::OutOfTime(limit) => failure(&format!("was stopped after {} s", limit.as_secs())),
        End::Stopped => failure("was cancelled"),
    };
    state.recorder.record(None, notice);
    Ok(Checked { passed: end == End::Exited(0), output })
}

async fn run(state: &SessionState, command: &str, cancel: CancellationToken) -> Result<(End, String), Error> {
    let (services, grants) = (state.services.clone(), state.grants());
    let prepare = move || {
        let bounds = services.bounds(grants);
        let environment = bounds.without_keys(&services.environment);
        let sandbox =
            (bounds.access != Access::Full).then(|| Sandbox::probe(&environment, &bounds.confinement)).transpose()?;
        Ok::<_, Error>((ScratchFolder::new(&environment)?, bounds, environment, sandbox))
    };
    let (scratch, bounds, environment, sandbox) = off_runtime(prepare).await?;
    let shell = Shell {
        cwd: &state.services.guide.project.cwd,
        bounds: &bounds,
        environment: &environment,
        scratch: scratch.path(),
    };
    let started = shell.start(command, sandbox, Limits::of(&state.spec).time.unwrap_or(USUAL_TIME)).await;
    let mut running =
        started.map_err(|cause| Error::new(ErrorKind::Other, format!("the check cannot run: {cause}")))?;
    running.stop = cancel;
    let mut output = String::new();
    while let Some(piece) = running.next().await {
        output += &piece;
        if output.len() > 32 * OUTPUT_CHARS {
            output = text::tail(&output, 2 * OUTPUT_CHARS).to_owned();
        }
    }
    Ok((running.end.unwrap_or(End::Stopped), output))
}
