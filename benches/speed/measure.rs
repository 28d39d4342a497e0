//! Running contenders in turn, and printing what they took.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use kinet::testing::{Rig, Scenario, Target};
use memchr::memmem;
use serde_json::{Value, json};

pub const KINET: &str = env!("CARGO_BIN_EXE_kinet");

/// A name, and one sample of its work in milliseconds.
pub type Contender<'a> = (&'a str, Box<dyn FnMut() -> Result<f64> + 'a>);

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Handle::current().block_on(work)
}

/// A scratch home and project, and a model that answers at once.
pub fn rig(target: Target) -> Result<Rig> {
    Ok(block_on(Rig::new(target, Scenario::new().text("THE-ANSWER").repeat()))?)
}

/// A program in the rig's project, with only the rig's environment.
pub fn command(rig: &Rig, program: impl AsRef<OsStr>, arguments: &[&str]) -> Command {
    let mut command = Command::new(program);
    command.args(arguments).env_clear().envs(rig.environment()).current_dir(rig.project());
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    command
}

pub fn timed(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let began = Instant::now();
    work().map(|()| began.elapsed().as_secs_f64() * 1e3)
}

/// Runs a command to its end, and checks that it printed `proof`.
pub fn run(command: &mut Command, proof: &str) -> Result<f64> {
    timed(|| {
        let (mut child, mut output) = (command.spawn()?, Vec::new());
        child.stdout.take().context("no stdout")?.read_to_end(&mut output)?;
        let did_it = child.wait()?.success() && memmem::find(&output, proof.as_bytes()).is_some();
        ensure!(did_it, "{:?} did not print {proof}: {}", command.get_program(), String::from_utf8_lossy(&output));
        Ok(())
    })
}

/// The kernel's high-water mark in MiB, as last seen before the process ended.
pub fn watch_memory(child: &Child) -> JoinHandle<Option<f64>> {
    let status = format!("/proc/{}/status", child.id());
    let look = move || {
        std::thread::sleep(Duration::from_micros(500));
        let text = std::fs::read_to_string(&status).ok()?;
        text.split_once("VmHWM:")?.1.split_whitespace().next()?.parse::<f64>().ok()
    };
    std::thread::spawn(|| std::iter::from_fn(look).last().map(|kibibytes| kibibytes / 1024.0))
}

/// Runs a command once more, since watching it would disturb a time.
pub fn print_peak_memory(mut command: Command) -> Result<()> {
    let child = command.spawn()?;
    let watcher = watch_memory(&child);
    ensure!(child.wait_with_output()?.status.success(), "{:?} failed", command.get_program());
    println!("  peak memory: {:.0} MiB", watcher.join().ok().flatten().context("no figure for memory")?);
    Ok(())
}

/// The median of each contender. They take turns, in an order that rotates, after one round that does not count.
pub fn interleave(rounds: usize, contenders: &mut [Contender<'_>]) -> Result<Vec<f64>> {
    let count = contenders.len();
    let mut samples = vec![Vec::new(); count];
    for round in 0..=rounds {
        for index in (0..count).map(|place| (place + round) % count) {
            let (name, sample) = &mut contenders[index];
            samples[index].extend(Some(sample().context(name.to_string())?).filter(|_| round > 0));
        }
    }
    Ok(samples.into_iter().map(|samples| percentile(samples, 50)).collect())
}

pub fn percentile(mut samples: Vec<f64>, percent: usize) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[(samples.len() - 1) * percent / 100]
}

/// Measures the contenders, and prints each beside the first.
pub fn compare(title: &str, rounds: usize, contenders: &mut [Contender<'_>]) -> Result<Vec<f64>> {
    let medians = interleave(rounds, contenders)?;
    println!("\n{title} (median of {rounds})");
    for ((name, _), median) in contenders.iter().zip(&medians) {
        println!("  {name:<28} {median:>9.2} ms {:>7.2}x {:>+10.2} ms", median / medians[0], median - medians[0]);
    }
    Ok(medians)
}

/// A process that takes and gives JSON lines. Dropping it ends its input and waits for it.
pub struct Talker {
    child: Child,
    input: Option<ChildStdin>,
    output: BufReader<ChildStdout>,
}

impl Talker {
    pub fn start(command: &mut Command) -> Result<Self> {
        let mut child = command.stdin(Stdio::piped()).spawn()?;
        let output = BufReader::new(child.stdout.take().context("no stdout")?);
        Ok(Self { input: child.stdin.take(), output, child })
    }

    /// Sends a frame, and reads up to the first line that holds `end`.
    pub fn ask(&mut self, frame: &Value, end: &str) -> Result<String> {
        self.input.as_mut().context("no stdin")?.write_all(format!("{frame}\n").as_bytes())?;
        self.read_until(end)
    }

    pub fn read_until(&mut self, end: &str) -> Result<String> {
        let mut line = String::new();
        while !line.contains(end) {
            line.clear();
            ensure!(self.output.read_line(&mut line)? > 0, "it ended before {end}");
        }
        Ok(line)
    }

    /// One turn of `kinet chat --json`.
    pub fn turn(&mut self, prompt: &str) -> Result<f64> {
        timed(|| {
            let end = self.ask(&json!({ "type": "prompt", "text": prompt }), r#""type":"turn_ended""#)?;
            ensure!(end.contains(r#""outcome":"completed""#), "{end}");
            Ok(())
        })
    }
}

impl Drop for Talker {
    fn drop(&mut self) {
        self.input = None;
        let _ = self.child.wait();
    }
}
