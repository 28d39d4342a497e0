//! Large repositories, memories and sessions, each beside a small one.

use std::fmt::Write;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use kinet::Runner;
use kinet::testing::{Rig, Target};

use crate::measure::{Contender, KINET, Talker, block_on, command, compare, print_peak_memory, rig, run, timed};
use crate::stand_in;

/// A repository with rules, docs, and `files` source files, 50 to a folder.
fn repository(files: usize, source: impl Fn(usize) -> (&'static str, String)) -> Result<Rig> {
    let rig = rig(Target::DirectOpenAi)?;
    for name in ["AGENTS.md", "KINET.md", "README.md", ".cursor/rules/style.mdc"] {
        rig.write(name, format!("# {name}\n\nKeep prices in whole cents.\n"))?;
    }
    for number in 0..20 {
        rig.write(format!("docs/page{number}.md"), format!("# Page {number}\n\nWhat it is about.\n"))?;
    }
    for number in 0..files {
        let (extension, text) = source(number);
        rig.write(format!("packages/p{}/m{}/f{number}.{extension}", number / 2_500, number / 50), text)?;
    }
    Ok(rig)
}

fn repeated<'a>(name: &'a str, mut command: Command, proof: &'a str) -> Contender<'a> {
    (name, Box::new(move || run(&mut command, proof)))
}

pub fn context(scale: usize) -> Result<()> {
    let many = format!("{} files", 100_000 * scale);
    let [small, large] = [1_000, 100_000 * scale].map(|files| repository(files, |_| ("rs", String::new())));
    let (small, large) = (small?, large?);
    for number in 0..1_000 {
        large.write(format!("packages/p{}/m{number}/AGENTS.md", number / 50), "Keep weights in grams.")?;
    }
    let (many, turn) = (
        format!("{many}, 1000 rules"),
        ["run", "--json", "-e", "direct", "-m", "openai/scripted", "--no-checkpoints", "Hello"],
    );
    for (title, arguments, rounds) in
        [("A first turn on Direct", &turn[..], 51), ("kinet context", &["context", "--json"], 11)]
    {
        let contender = |name, rig| repeated(name, command(rig, KINET, arguments), "KINET.md");
        compare(title, rounds, &mut [contender("1000 files", &small), contender(&many, &large)])?;
        print_peak_memory(command(&large, KINET, arguments))?;
    }
    Ok(())
}

/// About 120 lines, in one of four languages.
fn source(number: usize) -> (&'static str, String) {
    let (extension, function) = [
        (
            "rs",
            "/// Adds.\npub fn NAME(items: &[u32]) -> u32 {\n    let total = items.iter().sum::<u32>();\n    total + 1\n}\n\n",
        ),
        (
            "py",
            "def NAME(items):\n    \"\"\"Adds.\"\"\"\n    total = sum(item for item in items)\n    return total + 1\n\n\n",
        ),
        (
            "ts",
            "// Adds.\nexport function NAME(items: number[]): number {\n  const total = items.reduce((a, b) => a + b, 0);\n  return total + 1;\n}\n\n",
        ),
        ("go", "// Adds.\nfunc NAME(items []int) int {\n\ttotal := sum(items...)\n\treturn total + 1\n}\n\n"),
    ][number % 4];
    (extension, (0..20).map(|index| function.replace("NAME", &format!("add_{number}_{index}"))).collect())
}

/// The processor time of the children that have ended, in milliseconds.
fn children_time() -> Result<f64> {
    let stat = std::fs::read_to_string("/proc/self/stat")?;
    let ticks = stat.rsplit_once(')').context("no name")?.1.split_whitespace().skip(13).take(2).map(str::parse::<f64>);
    Ok(ticks.sum::<Result<f64, _>>()? * 10.0)
}

pub fn index(scale: usize) -> Result<()> {
    let files = 5_000 * scale;
    let rig = repository(files, source)?;
    rig.write(".kinet/config.toml", format!("[context]\nindex_max_files = {}", files + 100))?;
    let (mut busy, mut elapsed) = (0.0, 0.0);
    let cold = || {
        let before = children_time()?;
        let time = run(&mut command(&rig, KINET, &["index", "--rebuild"]), "Wrote")?;
        (busy, elapsed) = (busy + children_time()? - before, elapsed + time);
        Ok(time)
    };
    let mut contenders =
        [repeated("nothing changed", command(&rig, KINET, &["index"]), "Wrote"), ("cold", Box::new(cold))];
    compare(&format!("kinet index, {files} source files"), if scale == 1 { 7 } else { 3 }, &mut contenders)?;
    drop(contenders);
    println!("  cores busy when cold: {:.2} of {}", busy / elapsed, std::thread::available_parallelism()?);
    print_peak_memory(command(&rig, KINET, &["index", "--rebuild"]))
}

fn on_stand_in(rig: &Rig, arguments: &[&str]) -> Result<Command> {
    let mut command = command(rig, KINET, &[arguments, &["--json", "-e", "claude"]].concat());
    stand_in::connect(&mut command, "flood 20").map(|()| command)
}

pub fn recall(scale: usize) -> Result<()> {
    let (empty, full, memories) = (rig(Target::DirectOpenAi)?, rig(Target::DirectOpenAi)?, 10_000 * scale);
    for number in 0..memories {
        let mut text =
            format!("---\nversion: 1\nkind: fact\n---\n\nThe service{number} module keeps its settings near");
        (1..12).try_for_each(|word| write!(text, " topic{}", number * word * 7_919 % (97 * word * word)))?;
        full.write(format!(".kinet/memory/note-{number}.md"), text)?;
    }
    // Two of its words are in every memory, which is the slow case for ranking.
    let prompt = "Why does the service7342 module lose its settings after a restart?";
    let (proof, many) = ("memory/note-7342.md", format!("{memories} memories"));
    let first = run(&mut on_stand_in(&full, &["run", prompt])?, proof)?;
    let mut contenders = [
        repeated("no memories", on_stand_in(&empty, &["run", prompt])?, stand_in::WORD),
        repeated(&many, on_stand_in(&full, &["run", prompt])?, proof),
    ];
    compare("Recall in one turn on a stand-in CLI, whole process", 11, &mut contenders)?;
    println!("  the first such turn, which builds the cache: {first:.0} ms");
    print_peak_memory(on_stand_in(&full, &["run", prompt])?)?;
    // A checkpoint would look at each memory's file too.
    let chat = |rig| Talker::start(&mut on_stand_in(rig, &["chat", "--no-checkpoints"])?);
    let (mut without, mut with) = (chat(&empty)?, chat(&full)?);
    let mut contenders: [Contender<'_>; 2] =
        [("no memories", Box::new(|| without.turn(prompt))), (&many, Box::new(|| with.turn(prompt)))];
    compare("Recall in a later turn of a live session", 51, &mut contenders)?;
    Ok(())
}

pub fn open(scale: usize) -> Result<()> {
    let many = format!("{} turns", 1_000 * scale);
    // Direct sends its whole history with each turn, so a longer session takes too long to make.
    for engine in ["claude", "direct"].into_iter().take(if scale == 1 { 2 } else { 1 }) {
        let mut sessions = Vec::new();
        for (name, turns) in [("10 turns", 10), (many.as_str(), 1_000 * scale)] {
            let rig = rig(Target::DirectOpenAi)?;
            let mut chat = match engine {
                "claude" => on_stand_in(&rig, &["chat"])?,
                _ => command(&rig, KINET, &["chat", "--json", "-e", "direct", "-m", "openai/scripted"]),
            };
            let mut chat = Talker::start(&mut chat)?;
            (0..turns).try_for_each(|turn| chat.turn(&format!("This is turn {turn}. What comes next?")).map(drop))?;
            drop(chat);
            let stand_in = [std::env::current_exe()?];
            let runner = rig.builder().engine_command("claude", stand_in).env(stand_in::VARIABLE, "flood 1").build()?;
            ensure!(runner.sessions()?[0].turns as usize == turns, "the session is not whole");
            sessions.push((name, runner, rig));
        }
        let opening = |(name, runner, rig): &(_, Runner, Rig)| -> Contender<'_> {
            let builder = runner.default_session().cwd(rig.project()).resume_latest();
            let sample = move || {
                let mut session = None;
                let time = timed(|| Ok(block_on(builder.clone().open()).map(|opened| session = Some(opened))?))?;
                session.into_iter().for_each(|session| block_on(session.close()));
                Ok(time)
            };
            (*name, Box::new(sample))
        };
        let title = format!("Opening a stored session on {engine}, in the library");
        compare(&title, 101, &mut sessions.iter().map(opening).collect::<Vec<_>>())?;
    }
    Ok(())
}
