//! A subscription's allowance.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::lenient::lenient;
use crate::event::Quota;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RateLimit {
    status: String,
    /// In Unix seconds.
    resets_at: Option<u64>,
    /// Given only near the limit.
    utilization: Option<f64>,
    #[serde(default, deserialize_with = "lenient")]
    is_using_overage: bool,
    #[serde(default, deserialize_with = "lenient")]
    unified_windows: BTreeMap<String, Window>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Window {
    utilization: f64,
    resets_at: Option<u64>,
}

impl RateLimit {
    pub fn is_used_up(&self) -> bool {
        self.status == "rejected"
    }

    pub fn quota(&self) -> Quota {
        let fullest = self.unified_windows.values().max_by(|a, b| a.utilization.total_cmp(&b.utilization));
        let (used, resets_at) = match fullest {
            _ if self.is_used_up() => (Some(1.0), self.resets_at),
            Some(window) if Some(window.utilization) > self.utilization => (Some(window.utilization), window.resets_at),
            _ => (self.utilization, self.resets_at),
        };
        Quota { used, resets_at: resets_at.map(|seconds| seconds.saturating_mul(1000)), overage: self.is_using_overage }
    }
}
