//! Deltas from a stand-in CLI: how many, how soon, and in how much memory.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Command};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kinet::testing::{Cli, Rig, Target};
use memchr::memmem;

use crate::measure::{Contender, KINET, command, compare, percentile, rig, timed, watch_memory};
use crate::stand_in;
use crate::turns::peer;

fn wrappers(rig: &Rig, script: &str) -> Result<[(&'static str, Command); 3]> {
    let stand_in = std::env::current_exe()?.to_string_lossy().into_owned();
    let mut commands = [
        ("kinet", command(rig, KINET, &["run", "--json", "-e", "claude", "Hello"])),
        ("the Claude SDK", peer(rig, "sdk", Cli::Claude, &stand_in)),
        ("agent-harness", peer(rig, "agent-harness", Cli::Claude, &stand_in)),
    ];
    commands.iter_mut().try_for_each(|(_, command)| stand_in::connect(command, script))?;
    Ok(commands)
}

/// Reads to the end, and checks that each delta came as a line of its own.
pub fn drain(mut child: Child, deltas: usize) -> Result<()> {
    let (mut output, mut buffer, mut lines) = (child.stdout.take().context("no stdout")?, vec![0; 1 << 20], 0);
    let mut has_word = false;
    while let length @ 1.. = output.read(&mut buffer)? {
        lines += memchr::memchr_iter(b'\n', &buffer[..length]).count();
        has_word = has_word || memmem::find(&buffer[..length], stand_in::WORD.as_bytes()).is_some();
    }
    ensure!(child.wait()?.success() && has_word && (deltas..deltas + 20).contains(&lines), "{lines} lines came");
    Ok(())
}

pub fn flood(scale: usize) -> Result<()> {
    let (rig, deltas) = (rig(Target::DirectOpenAi)?, 200_000 * scale);
    let script = format!("flood {deltas}");
    let mut commands = Vec::from(wrappers(&rig, &script)?);
    for (name, engine) in
        [("kinet on Codex", "codex"), ("kinet on an ACP agent", "gemini"), ("kinet on Direct", "direct")]
    {
        let mut kinet = command(&rig, KINET, &["run", "--json", "--access", "full", "-e", engine, "Hello"]);
        stand_in::connect(&mut kinet, &script)?;
        if engine == "direct" && scale > 1 {
            println!("Direct is left out, since so many deltas would pass its limit for one response.");
            continue;
        } else if engine == "direct" {
            kinet.args(["-m", "openai/m"]).env("OPENAI_BASE_URL", stand_in::serve_model(deltas)?);
        }
        commands.push((name, kinet));
    }
    let contender = |(name, mut command): (&'static str, Command)| -> Contender<'_> {
        (name, Box::new(move || timed(|| drain(command.spawn()?, deltas))))
    };
    let mut contenders: Vec<_> = commands.into_iter().map(contender).collect();
    let rounds = if scale == 1 { 7 } else { 3 };
    let medians = compare(&format!("{deltas} deltas to JSON lines, whole process"), rounds, &mut contenders)?;
    let rates: Vec<_> = medians.iter().map(|median| format!("{:.0}k", deltas as f64 / median)).collect();
    println!("  events a second: {}", rates.join(", "));

    println!("\nPeak memory in that flood, with the reader stalled for 5 s");
    let mut first = None;
    // After a stall in a larger flood, the Claude SDK takes many minutes to catch up.
    let can_stall = |(name, _): &(&str, Command)| scale == 1 || *name != "the Claude SDK";
    for (name, mut command) in wrappers(&rig, &script)?.into_iter().filter(can_stall) {
        let child = command.spawn()?;
        let watcher = watch_memory(&child);
        std::thread::sleep(Duration::from_secs(5));
        drain(child, deltas)?;
        let peak = watcher.join().ok().flatten().context("no figure for memory")?;
        println!("  {name:<28} {peak:>8.1} MiB {:>7.2}x", peak / *first.get_or_insert(peak));
    }
    Ok(())
}

pub fn latency() -> Result<()> {
    let (rig, script) = (rig(Target::DirectOpenAi)?, "drip 1000");
    let mut alone = command(&rig, std::env::current_exe()?, &[]);
    stand_in::connect(&mut alone, script)?;
    let contenders = [("no wrapper", alone)].into_iter().chain(wrappers(&rig, script)?);
    let mut contenders: Vec<_> = contenders.map(|(name, command)| (name, command, Vec::new())).collect();
    for _ in 0..3 {
        for (_, command, delays) in &mut contenders {
            let mut child = command.spawn()?;
            for line in BufReader::new(child.stdout.take().context("no stdout")?).lines() {
                let arrived = stand_in::now_in_nanoseconds();
                if let [_, sent, _] = line?.split('@').collect::<Vec<_>>()[..] {
                    delays.push(arrived.saturating_sub(sent.parse()?) as f64 / 1e6);
                }
            }
            child.wait()?;
        }
    }
    println!("\nA lone delta, from the CLI's stdout to the reader (3,000 each)");
    for (name, _, delays) in contenders {
        ensure!(delays.len() == 3_000, "{name} gave {} deltas", delays.len());
        let [median, tail] = [50, 99].map(|percent| percentile(delays.clone(), percent));
        println!("  {name:<28} {median:>9.3} ms at the median {tail:>7.3} ms at the 99th percentile");
    }
    Ok(())
}
