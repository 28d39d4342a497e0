//! Which engines a turn may run on, and in which order.

use std::collections::VecDeque;

use super::state::SessionState;
use crate::event::unix_millis;
use crate::request::Prompt;
use crate::store::Route;
use crate::{Error, ErrorKind};

/// How long an engine is passed over if its provider names no time.
const USUAL_OUTAGE_MS: u64 = 5 * 60_000;

pub(super) struct Routes {
    pub current: Route,
    /// The session's own choice, if that is passed over for now.
    pub passed_over: Option<Route>,
    rest: VecDeque<Route>,
}

impl Routes {
    /// The session's engine and then each fallback that can take `prompt`, but those that are known to be out last.
    pub(super) fn of(state: &mut SessionState, prompt: &Prompt) -> Self {
        let SessionState { record, services, spec, .. } = state;
        let now = unix_millis();
        record.outages.retain(|(_, until)| *until > now);
        let with_model = |Route { engine, model }| {
            let chosen = record.engines.get(&engine).and_then(|saved| saved.model.clone());
            Route { model: model.or(chosen), engine }
        };
        let chosen = with_model(Route { engine: record.engine.clone(), model: None });
        let mut routes = vec![chosen.clone()];
        let mut copy = None;
        for route in services.support().fallbacks(spec).into_iter().map(with_model) {
            let prompt = copy.get_or_insert_with(|| prompt.clone());
            prompt.model.clone_from(&route.model);
            if !routes.contains(&route) && services.support().check_turn(&route.engine, spec, prompt).is_ok() {
                routes.push(route);
            }
        }
        routes.sort_by_key(|route| record.outages.iter().any(|(out, _)| out == route));
        let current = routes.remove(0);
        Self { passed_over: Some(chosen).filter(|chosen| *chosen != current), current, rest: routes.into() }
    }

    /// Whether there is a next, and another engine could do better.
    pub(super) fn has_way_out(&self, error: &Error) -> bool {
        use ErrorKind::{Auth, NotInstalled, Overloaded, Quota, RateLimited};
        !self.rest.is_empty() && matches!(error.kind, Quota | RateLimited | Overloaded | Auth | NotInstalled)
    }

    /// Goes on to the next, if that is a way out. Gives the one that failed, which said that it ran `model`.
    pub(super) fn fall_back(
        &mut self,
        state: &mut SessionState,
        error: &Error,
        model: Option<String>,
    ) -> Option<Route> {
        let has_other_model = self.rest.iter().any(|route| route.engine == self.current.engine);
        let next = self.has_way_out(error).then(|| self.rest.pop_front()).flatten()?;
        let mut failed = std::mem::replace(&mut self.current, next);
        // A CLI resumes a conversation with its last model, so the way back to its default has to name that.
        if has_other_model && failed.model.is_none() {
            state.record.engine_mut(&failed.engine).model.clone_from(&model);
            failed.model = model;
        }
        state.record.outages.push((failed.clone(), error.retry_at.unwrap_or(unix_millis() + USUAL_OUTAGE_MS)));
        Some(failed)
    }
}
