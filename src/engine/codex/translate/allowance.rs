//! The account's allowance, from Codex's reports of its rate limits.

use crate::engine::codex::wire::{RateLimits, RateWindow};
use crate::event::Quota;

#[derive(Default)]
pub(super) struct Allowance {
    last: Quota,
    /// A report that says nothing of credits leaves them as they were.
    has_credits: bool,
}

impl Allowance {
    /// Gives the quota if it has changed. Under an API key the reports are empty.
    pub fn take(&mut self, RateLimits { primary, secondary, credits }: RateLimits) -> Option<Quota> {
        self.has_credits = credits.map_or(self.has_credits, |credits| credits.has_credits);
        let used = |window: &RateWindow| (window.used_percent / 100.0).min(1.0);
        let windows = primary.into_iter().chain(secondary);
        let fullest = windows.max_by(|a, b| used(a).total_cmp(&used(b)).then(a.resets_at.cmp(&b.resets_at)))?;
        let quota = Quota {
            used: Some(used(&fullest)),
            resets_at: fullest.resets_at.and_then(|seconds| seconds.checked_mul(1000)),
            overage: used(&fullest) >= 1.0 && self.has_credits,
        };
        (std::mem::replace(&mut self.last, quota) != quota).then_some(quota)
    }

    /// When it comes back, in Unix milliseconds, if it is used up.
    pub fn returns_at(&self) -> Option<u64> {
        self.last.resets_at.filter(|_| self.last.used >= Some(1.0))
    }
}
