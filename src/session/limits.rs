use std::time::Duration;

use tokio::time::Instant;

use crate::event::Usage;
use crate::request::SessionSpec;
use crate::{Error, ErrorKind};

/// The bounds on each turn. The engines count steps; the session watches the rest.
#[derive(Debug, Clone, Copy)]
pub(super) struct Limits {
    pub time: Option<Duration>,
    pub silence: Duration,
    pub steps: Option<u32>,
    pub tokens: Option<u64>,
    pub cost: Option<f64>,
}

impl Limits {
    pub(super) fn of(spec: &SessionSpec) -> Self {
        let time = |seconds: Option<f64>| Some(Duration::try_from_secs_f64(seconds?).unwrap_or(Duration::MAX));
        let silence = time(spec.idle_timeout).unwrap_or(Duration::from_secs(600));
        Self { time: time(spec.timeout), silence, steps: spec.max_steps, tokens: spec.max_tokens, cost: spec.max_cost }
    }

    /// The error for a turn that has spent its tokens or its money.
    pub(super) fn spent(&self, usage: &Usage) -> Option<Error> {
        if let Some(limit) = self.tokens.filter(|limit| usage.total_tokens() >= *limit) {
            return Some(reached(&format!("{limit} tokens, with {}", usage.total_tokens()), "`.max_tokens()`"));
        }
        let (limit, cost) = self.cost.zip(usage.cost_usd).filter(|(limit, cost)| cost >= limit)?;
        Some(reached(&format!("${limit}, with ${cost:.4}"), "`.max_cost()`"))
    }

    pub(super) fn out_of_steps(&self) -> Error {
        reached(&self.steps.map_or("steps".to_owned(), |steps| format!("{steps} steps")), "`.max_steps()`")
    }

    pub(super) fn out_of_time(&self) -> Error {
        let seconds = self.time.unwrap_or_default().as_secs_f64();
        let message = format!("the turn took over {seconds} s. Raise `.timeout()`, or continue the session.");
        Error::new(ErrorKind::Timeout, message)
    }

    pub(super) fn went_silent(&self) -> Error {
        let seconds = self.silence.as_secs_f64();
        let message = format!("the engine was silent for {seconds} s. Try again, or raise `.idle_timeout()`.");
        Error::new(ErrorKind::Timeout, message)
    }
}

fn reached(limit: &str, option: &str) -> Error {
    let message = format!("the turn reached its limit of {limit}. Raise {option}, or continue the session.");
    Error::new(ErrorKind::LimitReached, message)
}

/// Sleeps for ever if there is no limit.
pub(super) async fn sleep_for(limit: Option<Duration>) {
    sleep_until(limit.and_then(|limit| Instant::now().checked_add(limit))).await;
}

pub(super) async fn sleep_until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => tokio::time::sleep_until(deadline).await,
        None => std::future::pending().await,
    }
}
