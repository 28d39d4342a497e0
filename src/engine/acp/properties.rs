//! The translator on any output, for the property tests and the fuzzer.

use super::translate::{Signal, State, Translator};
use super::wire::{Notified, Request};
use crate::engine::Setup;
use crate::engine::kit::rpc::Message;
use crate::engine::manifest::dialect::Dialect;
use crate::event::AgentEvent;

/// Every event that `output` gives.
pub(crate) fn translate(output: &[u8]) -> Vec<(Option<String>, AgentEvent)> {
    let (dialect, setup, mut state) = (Dialect::default(), Setup::default(), State::default());
    let mut translator = Translator::new(&dialect, &setup, &[], &mut state);
    for message in output.split(|byte| *byte == b'\n').map(Message::parse) {
        let signal = match message {
            Message::Notification(_, params) => params.parse().ok().and_then(|it: Notified| translator.take(it.update)),
            Message::Request(_, _, params) => params.parse().ok().map(|it: Request| translator.call(it.tool_call)),
            _ => None,
        };
        if let Some(Signal::Call(id, Some(status))) = signal
            && let Some(call) = translator.calls.remove(&id)
        {
            translator.complete(id, call, status);
        }
    }
    translator.out.take_events()
}
