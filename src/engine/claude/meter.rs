//! Turns Claude Code's repeated and running counts into increments.

use std::collections::HashMap;

use super::wire::{Tokens, TurnResult};
use crate::event::Usage;

const ROUNDING_USD: f64 = 1e-9;

/// Counts tokens and cost as they become known, and settles the rest at each result.
#[derive(Default)]
pub(super) struct Meter {
    /// What was reported for each API message since the last result.
    reported: HashMap<String, Usage>,
    /// The conversation's cost at the last result. Unknown after a resume.
    total_cost: Option<f64>,
    /// What has been reported of the cost since then.
    reported_cost: f64,
    main_model: Option<String>,
}

impl Meter {
    pub fn new(resumed: bool) -> Self {
        Self { total_cost: (!resumed).then_some(0.0), ..Self::default() }
    }

    pub fn set_main_model(&mut self, model: Option<String>) {
        self.main_model = model;
    }

    /// Takes the counts so far of one API message, and gives what is new in them.
    pub fn message(&mut self, id: &str, tokens: Tokens, is_main_agent: bool) -> Option<Usage> {
        let reported = self.reported.entry(id.to_owned()).or_default();
        let mut new = excess(&usage(tokens), reported);
        if new.total_tokens() == 0 {
            return None;
        }
        // A reply's last count can come after a fallback has changed the model.
        new.model = reported.model.as_ref().or(self.main_model.as_ref()).filter(|_| is_main_agent).cloned();
        *reported += &new;
        if is_main_agent {
            new.context_tokens = Some(reported.total_tokens());
        }
        Some(new)
    }

    pub fn knows_total_cost(&self) -> bool {
        self.total_cost.is_some()
    }

    /// Takes the conversation's cost in mid-turn, and gives what is new in it.
    pub fn running_cost(&mut self, total: f64) -> Option<Usage> {
        let new = total - *self.total_cost.get_or_insert(total) - self.reported_cost;
        (new > ROUNDING_USD).then(|| {
            self.reported_cost += new;
            Usage { cost_usd: Some(new), ..Usage::default() }
        })
    }

    /// Gives the rest of the cost, and the tokens that no frame showed: sub-agents' output and side requests.
    pub fn result(&mut self, result: &TurnResult) -> Option<Usage> {
        let reported = sum(std::mem::take(&mut self.reported).into_values());
        let earlier_cost = std::mem::replace(&mut self.total_cost, result.total_cost_usd);
        let mut rest = match &result.model_usage_since_last_result {
            Some(by_model) => {
                let spent = sum(by_model.values().copied().map(usage));
                let main = self.main_model.as_ref().and_then(|model| by_model.get(model));
                let main = main.or_else(|| by_model.values().next().filter(|_| by_model.len() == 1));
                let context_window = main.and_then(|tokens| tokens.context_window);
                Usage { cost_usd: spent.cost_usd, context_window, ..excess(&spent, &reported) }
            }
            None => excess(&usage(result.usage.unwrap_or_default()), &reported),
        };
        if result.model_usage_since_last_result.is_none() {
            rest.cost_usd = result.total_cost_usd.zip(earlier_cost).map(|(now, earlier)| now - earlier);
        }
        let reported_cost = std::mem::take(&mut self.reported_cost);
        rest.cost_usd = rest.cost_usd.map(|cost| (cost - reported_cost).max(0.0));
        (rest != Usage::default()).then_some(rest)
    }
}

fn usage(tokens: Tokens) -> Usage {
    Usage {
        input_tokens: tokens.input_tokens,
        cache_read_tokens: tokens.cache_read_input_tokens,
        cache_write_tokens: tokens.cache_creation_input_tokens,
        output_tokens: tokens.output_tokens,
        cost_usd: tokens.cost_usd,
        ..Usage::default()
    }
}

fn sum(parts: impl Iterator<Item = Usage>) -> Usage {
    let mut total = Usage::default();
    parts.for_each(|part| total += &part);
    total
}

/// The tokens of `now` beyond those `reported`. A zero is given only the first time.
fn excess(now: &Usage, reported: &Usage) -> Usage {
    let beyond = |now: Option<u64>, reported: Option<u64>| match reported {
        Some(reported) => now?.checked_sub(reported).filter(|more| *more > 0),
        None => now,
    };
    Usage {
        input_tokens: beyond(now.input_tokens, reported.input_tokens),
        cache_read_tokens: beyond(now.cache_read_tokens, reported.cache_read_tokens),
        cache_write_tokens: beyond(now.cache_write_tokens, reported.cache_write_tokens),
        output_tokens: beyond(now.output_tokens, reported.output_tokens),
        ..Usage::default()
    }
}
