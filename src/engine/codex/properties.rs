//! The translator on any output, for the property tests and the fuzzer.

use super::translate::Translator;
use super::wire::Frame;
use crate::engine::Setup;
use crate::event::{AgentEvent, Decision};

/// Every event that `output` gives, with its sub-agent. Each request is denied.
pub(crate) fn translate(output: &[u8]) -> Vec<(Option<String>, AgentEvent)> {
    let frames: Vec<_> = output.split(|byte| *byte == b'\n').map(Frame::parse).collect();
    // The first turn that is named counts as kinet's, so that any part of a transcript can be played.
    let first = frames.iter().find_map(|frame| match frame {
        Frame::Notification(said) => said.origin.thread_id.clone().zip(said.origin.turn_id.clone()),
        _ => None,
    });
    let Some((thread, turn)) = first else { return Vec::new() };
    let setup = Setup { cwd: "/project".into(), max_steps: Some(8), ..Setup::default() };
    let mut translator = Translator::new(&thread, None, &setup, None);
    translator.turn_accepted(turn);
    for frame in frames {
        match frame {
            Frame::Notification(notification) => drop(translator.take(notification)),
            Frame::Approval(_, request) => {
                if let Some((_, approval)) = translator.ask(&request, "asked".to_owned()) {
                    translator.answered(&approval.tool_id, &Decision::Deny.into());
                }
            }
            _ => {}
        }
        if translator.is_settled() {
            translator.finish();
            translator.reset();
        }
    }
    translator.threads.out.take_events()
}
