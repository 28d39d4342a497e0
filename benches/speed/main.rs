//! kinet beside the bare CLIs and its peers. Run it with `scripts/bench`; docs/performance.md has the method.

mod checkpoints;
mod clients;
mod console;
mod measure;
mod sessions;
mod sizes;
mod stand_in;
mod streaming;
mod turns;

use anyhow::{Context, Result, bail};

type Bench = fn(usize) -> Result<()>;

const BENCHES: [(&str, Bench); 15] = [
    ("turn", |_| turns::one_turn()),
    ("acp", |_| turns::acp_turn()),
    ("warm", |_| turns::warm_turns()),
    ("calls", |_| turns::tool_calls()),
    ("sandbox", |_| turns::sandboxed_command()),
    ("flood", streaming::flood),
    ("latency", |_| streaming::latency()),
    ("clients", clients::clients),
    ("checkpoints", checkpoints::checkpoints),
    ("context", sizes::context),
    ("index", sizes::index),
    ("recall", sizes::recall),
    ("open", sizes::open),
    ("sessions", sessions::sessions),
    ("console", console::console),
];

fn main() -> Result<()> {
    if let Ok(script) = std::env::var(stand_in::VARIABLE) {
        return stand_in::main(&script);
    }
    let (mut scale, mut chosen) = (1, Vec::new());
    let mut arguments = std::env::args().skip(1);
    while let Some(argument) = arguments.next() {
        match argument.as_str() {
            "--bench" => {}
            "--scale" => scale = arguments.next().context("--scale needs a number")?.parse()?,
            name if BENCHES.iter().any(|(known, _)| *known == name) => chosen.push(argument),
            other => bail!("{other} is not one of {:?}", BENCHES.map(|(name, _)| name)),
        }
    }
    // The scripted model runs here, while the measurements block this thread.
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let _entered = runtime.enter();
    let is_chosen = |name: &str| chosen.is_empty() || chosen.iter().any(|chosen| chosen == name);
    BENCHES.iter().filter(|(name, _)| is_chosen(name)).try_for_each(|(name, bench)| bench(scale).context(*name))
}
