//! The Python and TypeScript clients, beside the makers' own SDKs.

use std::process::Command;

use anyhow::{Result, ensure};
use kinet::testing::{Cli, Rig, Target};

use crate::measure::{Contender, KINET, command, compare, in_repository, rig, run, timed};
use crate::stand_in;
use crate::streaming::drain;
use crate::turns::{PROMPT, RULES, installed};

#[derive(Debug, Clone, Copy)]
enum Language {
    Python,
    Node,
}

impl Language {
    fn command(self, rig: &Rig, script: &str, arguments: &[&str]) -> Command {
        let program =
            if let Self::Python = self { in_repository(".tools/python-peers/bin/python") } else { "node".into() };
        let mut command = command(rig, program, &[]);
        command.arg(in_repository("benches/peers").join(script)).args(arguments);
        command.env("KINET_BINARY", KINET).env("PYTHONPATH", in_repository("clients/python/src"));
        command
    }

    fn makers(self, rig: &Rig, cli: Cli, executable: &str) -> Command {
        let ending = if let Self::Python = self { "_sdk.py" } else { "-sdk.mjs" };
        self.command(rig, &format!("{}{ending}", cli.name()), &[executable, RULES, PROMPT])
    }

    fn own(self, rig: &Rig, cli: Cli, executable: &str, access: &str) -> Command {
        let script = if let Self::Python = self { "kinet_sdk.py" } else { "kinet.mjs" };
        self.command(rig, script, &[cli.name(), executable, RULES, PROMPT, access])
    }
}

pub fn clients(scale: usize) -> Result<()> {
    for language in [Language::Python, Language::Node] {
        [Cli::Claude, Cli::Codex].into_iter().try_for_each(|cli| one_turn(language, cli))?;
        flood(language, 200_000 * scale)?;
    }
    Ok(())
}

fn one_turn(language: Language, cli: Cli) -> Result<()> {
    let (rig, executable) = (rig(Target::Real(cli, installed(cli)))?, installed(cli).to_string_lossy().into_owned());
    let commands = [
        ("the maker's SDK", language.makers(&rig, cli, &executable)),
        ("kinet", language.own(&rig, cli, &executable, "workspace")),
        ("kinet, with no sandbox", language.own(&rig, cli, &executable, "full")),
    ];
    let mut contenders = commands
        .map(|(name, mut command)| -> Contender<'_> { (name, Box::new(move || run(&mut command, "THE-ANSWER"))) });
    compare(&format!("One turn from {language:?} on {}, whole process", cli.name()), 11, &mut contenders)?;
    ensure!(rig.model().requests().iter().all(|request| request.count(RULES) == 1), "the work was not the same");
    Ok(())
}

fn flood(language: Language, deltas: usize) -> Result<()> {
    let (rig, stand_in) = (rig(Target::DirectOpenAi)?, std::env::current_exe()?.to_string_lossy().into_owned());
    let mut commands = [
        ("kinet", language.own(&rig, Cli::Claude, &stand_in, "workspace")),
        ("the Claude SDK", language.makers(&rig, Cli::Claude, &stand_in)),
    ];
    commands.iter_mut().try_for_each(|(_, command)| stand_in::connect(command, &format!("flood {deltas}")))?;
    let mut contenders = commands.map(|(name, mut command)| -> Contender<'_> {
        (name, Box::new(move || timed(|| drain(command.spawn()?, deltas))))
    });
    compare(&format!("{deltas} deltas through {language:?} to JSON lines, whole process"), 5, &mut contenders).map(drop)
}
