//! The promise of "once", over seeded sequences of everything that can happen to a session.
//!
//! `steps` makes the sequences and `play` runs one, checking each request to the model as `reading` understands it.
//! The engines are simulated ones, a channel each, or else the real three.

mod play;
mod reading;
mod real;
mod simulated;
mod steps;

use anyhow::Result;
use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::{Config, RngSeed, TestCaseError, TestRunner};

fn seeded(seed: u64, cases: u32) -> TestRunner {
    TestRunner::new(Config {
        rng_seed: RngSeed::Fixed(seed),
        cases,
        failure_persistence: None,
        max_shrink_time: 30_000,
        ..Config::default()
    })
}

/// `KINET_SEQUENCES` asks for a longer search.
#[test]
fn every_channel_keeps_the_promise() -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let cases = std::env::var("KINET_SEQUENCES").map_or(Ok(120), |cases| cases.parse())?;
    let outcome = seeded(1, cases).run(&steps::sequence(40), |steps| {
        let played = runtime.block_on(async { play::play(&simulated::Simulation::new()?, &steps).await });
        played.map(drop).map_err(|error| TestCaseError::fail(format!("{error:#}")))
    });
    outcome.map_err(|failure| anyhow::anyhow!("{failure}"))
}

async fn replay(seeds: std::ops::Range<u64>, with_clis: bool) -> Result<()> {
    let mut total = play::Tally::default();
    for seed in seeds {
        let steps = steps::sequence(16).new_tree(&mut seeded(seed, 1)).expect("a sequence").current();
        let played = play::play(&real::RealEngines::new(with_clis).await?, &steps).await;
        total += played.map_err(|error| error.context(format!("seed {seed}: {steps:#?}")))?;
    }
    println!("{total:?}");
    assert!(total.requests > 0 && total.compactions > 0 && total.rejections > 0 && total.held_edits > 0, "{total:?}");
    Ok(())
}

#[tokio::test]
async fn direct_keeps_the_promise() -> Result<()> {
    replay(100..140, false).await
}

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_engines_keep_the_promise() -> Result<()> {
    replay(0..15, true).await
}

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_engines_keep_the_promise_in_more_sequences() -> Result<()> {
    replay(15..30, true).await
}
