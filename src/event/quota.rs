//! How much of a subscription's allowance is used.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

/// The share of the allowance from which a person should be told.
const NEARLY_ALL: f64 = 0.8;

/// The state of the account's allowance, in the window that is nearest to its limit.
#[skip_serializing_none]
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Quota {
    /// The share that is used, from 0 to 1.
    pub used: Option<f64>,
    /// When it starts afresh, in Unix milliseconds.
    pub resets_at: Option<u64>,
    /// Whether requests are now paid for as extra usage.
    pub overage: bool,
}

#[derive(PartialEq)]
enum Stage {
    Ample,
    NearlyUsed,
    Used,
    Overage,
}

impl Quota {
    /// Words for a person, if it has come near its limit, reached it or passed it since the `earlier` event. `now` is
    /// in Unix milliseconds.
    pub fn warning(&self, earlier: &Self, now: u64) -> Option<String> {
        let state = match Some(self.stage()).filter(|stage| *stage != earlier.stage())? {
            Stage::Ample => return None,
            Stage::NearlyUsed => format!("{:.0}% of the allowance is used.", 100.0 * self.used?),
            Stage::Used => "The allowance is used up.".to_owned(),
            Stage::Overage => "The allowance is used up, and this is now paid extra usage.".to_owned(),
        };
        let wait = match self.resets_at.map_or(0, |time| time.saturating_sub(now).div_ceil(60_000)) {
            0 => return Some(state),
            minutes @ ..60 => format!("{minutes} min"),
            minutes @ ..2880 => format!("{} h {} min", minutes / 60, minutes % 60),
            minutes => format!("{} days", minutes / 1440),
        };
        Some(format!("{state} It resets in {wait}."))
    }

    fn stage(&self) -> Stage {
        match self.used {
            _ if self.overage => Stage::Overage,
            Some(1.0..) => Stage::Used,
            Some(NEARLY_ALL..) => Stage::NearlyUsed,
            _ => Stage::Ample,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_stage_is_told_once() {
        let at = |used, overage| Quota { used: Some(used), resets_at: Some(90 * 60_000), overage };
        let states = [at(0.0, false), at(0.5, false), at(0.8, false), at(0.9, false), at(1.0, true), at(1.0, true)];
        let told: Vec<_> = states.windows(2).filter_map(|pair| pair[1].warning(&pair[0], 0)).collect();
        let extra = "The allowance is used up, and this is now paid extra usage. It resets in 1 h 30 min.";
        assert_eq!(told, ["80% of the allowance is used. It resets in 1 h 30 min.", extra]);
    }
}
