//! The translator on any output, for the property tests and the fuzzer.

use super::plan::Tasks;
use super::translate::Translator;
use crate::event::AgentEvent;

/// Every event that `output` gives, with its sub-agent.
pub(crate) fn translate(output: &[u8]) -> Vec<(Option<String>, AgentEvent)> {
    let mut translator = Translator::new("/project".into(), Tasks::default(), Vec::new(), false);
    for line in output.split(|byte| *byte == b'\n') {
        translator.take(line);
        translator.finish();
    }
    translator.out.take_events()
}
