//! What checkpoints add to a turn, beside `git status` in the same repository.

use std::time::Duration;

use anyhow::Result;
use kinet::testing::{Cli, Rig, Scenario, Target};

use crate::measure::{Contender, KINET, Talker, block_on, command, compare, interleave, run};
use crate::turns::{PROMPT, installed};

const ROUNDS: usize = 21;
/// No model answers sooner, and a file that has only just been written would have to be read once more.
const THINKING: Duration = Duration::from_millis(30);
const BOTH: [(&str, &[&str]); 2] = [("without checkpoints", &["--no-checkpoints"]), ("with them", &[])];

/// Committed source files of 1 KiB, 50 to a folder.
fn repository(files: usize) -> Result<Rig> {
    let rig = block_on(Rig::new(
        Target::Real(Cli::Claude, installed(Cli::Claude)),
        Scenario::new().text("THE-ANSWER").repeat(),
    ))?;
    rig.write(".gitignore", "target/\n*.log\nnode_modules\n")?;
    for number in 0..files {
        rig.write(
            format!("p{}/m{}/f{number}.rs", number / 2_500, number / 50),
            format!("// {number:>28}\n").repeat(32),
        )?;
    }
    let commit = "git add . && git -c user.name=a -c user.email=a@example.com -c gc.auto=0 commit -qm all && sleep 1 && git status";
    run(&mut command(&rig, "sh", &["-c", commit]), "clean")?;
    Ok(rig)
}

pub fn checkpoints(scale: usize) -> Result<()> {
    for files in [1_000, 100_000 * scale] {
        let rig = repository(files)?;
        let first = run(&mut command(&rig, KINET, &["run", "-e", "direct", PROMPT]), "THE-ANSWER")?;
        println!("\nThe first turn ever in {files} files, on Direct: {first:.0} ms");
        let mut status = command(&rig, "git", &["status"]);
        compare("git status there", 11, &mut [("git status", Box::new(|| run(&mut status, "clean")))])?;

        let mut launches = BOTH.map(|(name, flags)| -> Contender<'_> {
            let mut command = command(&rig, KINET, &[&["run", "-e", "claude", PROMPT], flags].concat());
            (name, Box::new(move || run(&mut command, "THE-ANSWER")))
        });
        compare("One turn on claude there, whole process", 11, &mut launches)?;
        warm_turns(&rig, "changes nothing", |_| Scenario::new().text("Done."))?;
        warm_turns(&rig, "writes a file", |number| {
            Scenario::new().write(format!("new{number}.rs"), "// New\n").pause(THINKING).text("Done.")
        })?;
    }
    Ok(())
}

/// One contender after the other, since each would otherwise have the other's files to take in as well.
fn warm_turns(rig: &Rig, work: &str, scenario: fn(usize) -> Scenario) -> Result<()> {
    let mut medians = Vec::new();
    for (_, flags) in BOTH {
        let mut kinet =
            Talker::start(&mut command(rig, KINET, &[&["chat", "--json", "-e", "direct"], flags].concat()))?;
        let sample = || {
            rig.model().push(scenario(rig.model().requests().len()));
            kinet.turn(PROMPT)
        };
        medians.extend(interleave(ROUNDS, &mut [("kinet", Box::new(sample))])?);
    }
    println!("\nA warm turn on Direct that {work} (median of {ROUNDS})");
    println!("  {:.2} ms without checkpoints, and {:+.2} ms with them", medians[0], medians[1] - medians[0]);
    Ok(())
}
