//! Which reply answers which request.

use std::collections::VecDeque;

use super::answer::Answer;
use super::request::{Api, ModelRequest, Purpose, Role, is_directs_summary};
use super::{calls, strictness};
use crate::testing::{Call, Reply, Scenario, Step};

/// Claude Code asks a second time if the tags are missing.
const SUMMARY: &str = "<summary>The conversation so far.</summary>";
/// A real summary takes seconds, which is when kinet sends again what the compaction drops.
const SUMMARY_MS: u64 = 500;
const TITLE: &str = r#"{"title":"A scripted session"}"#;

#[derive(Debug, Default)]
pub(super) struct Script {
    main: Speaker,
    agents: Vec<Speaker>,
    pub requests: Vec<ModelRequest>,
    pub window: Option<u64>,
    /// The answers to the next requests for a summary.
    pub summaries: VecDeque<Reply>,
}

/// The replies that are left for one agent.
#[derive(Debug, Default)]
struct Speaker {
    /// A sub-agent's task, and the id that its first request gave.
    prompt: String,
    id: Option<String>,
    replies: VecDeque<Reply>,
    repeating: Option<Reply>,
    /// Sub-agents that it has started and that Codex does not wait for unless told to.
    unawaited: usize,
}

impl Script {
    pub fn push(&mut self, scenario: &Scenario) {
        self.main.repeating = None;
        self.main.replies.extend(scenario.replies().iter().cloned());
    }

    /// Answers a request, and records it.
    pub fn answer(&mut self, request: ModelRequest) -> Answer {
        let answer = match self.window.filter(|_| request.purpose != Purpose::TokenCount) {
            None => self.play(&request),
            Some(window) if request.tokens > window => Answer::new(&Reply::new([too_long(&request, window)]), &request),
            Some(_) => {
                let mut answer = self.play(&request);
                (answer.usage.input_tokens, answer.usage.cache_read_tokens) = (request.tokens, 0);
                answer
            }
        };
        self.requests.push(request);
        answer
    }

    fn play(&mut self, request: &ModelRequest) -> Answer {
        if let Some(message) = strictness::objection(request) {
            return Answer::new(&Reply::new([Step::error(400, message)]), request);
        }
        match request.purpose {
            Purpose::Conversation => self.converse(request),
            Purpose::Compaction => {
                let pause = if is_directs_summary(request.messages()) { 0 } else { SUMMARY_MS };
                let usual = || Reply::new([Step::PauseMs(pause), Step::Text(SUMMARY.into())]);
                Answer::new(&self.summaries.pop_front().unwrap_or_else(usual), request)
            }
            Purpose::Title => Answer::new(&Reply::saying(TITLE), request),
            Purpose::ModelCheck | Purpose::TokenCount => Answer::new(&Reply::saying("OK"), request),
        }
    }

    fn converse(&mut self, request: &ModelRequest) -> Answer {
        let Some(speaker) = self.speaker(request) else {
            return Answer::new(&Reply::saying(Scenario::LAST_WORD), request);
        };
        if speaker.unawaited > 0 {
            speaker.unawaited -= 1;
            if let Some(wait) = calls::wait_for_agent(request, speaker.unawaited) {
                return Answer::unscripted(wait, request);
            }
        }
        let reply = speaker.next_reply();
        let started: Vec<_> = reply.steps.iter().filter_map(Speaker::started_by).collect();
        speaker.unawaited = started.len();
        self.agents.extend(started);
        Answer::new(&reply, request)
    }

    fn speaker(&mut self, request: &ModelRequest) -> Option<&mut Speaker> {
        if request.agent.is_none() {
            return Some(&mut self.main);
        }
        let known = self.agents.iter().position(|agent| agent.id == request.agent);
        let index = known.or_else(|| self.newcomer(request))?;
        let agent = &mut self.agents[index];
        agent.id.clone_from(&request.agent);
        Some(agent)
    }

    /// A sub-agent may inherit a history that names its siblings' tasks, so its own is the one that ends last.
    fn newcomer(&self, request: &ModelRequest) -> Option<usize> {
        let text = request.text_of(Role::User);
        let waiting = self.agents.iter().enumerate().filter(|(_, agent)| agent.id.is_none());
        let rank = |prompt: &str| text.rfind(prompt).map(|start| (start + prompt.len(), prompt.len()));
        waiting.rev().max_by_key(|(_, agent)| rank(&agent.prompt)).map(|(index, _)| index)
    }
}

impl Speaker {
    fn next_reply(&mut self) -> Reply {
        if let Some(reply) = &self.repeating {
            return reply.clone();
        }
        let reply = self.replies.pop_front().unwrap_or_else(|| Reply::saying(Scenario::LAST_WORD));
        self.repeating = reply.repeat.then(|| reply.clone());
        reply
    }

    fn started_by(step: &Step) -> Option<Self> {
        let Step::Call(Call::Agent { prompt, replies }) = step else { return None };
        Some(Self { prompt: prompt.clone(), replies: replies.clone().into(), ..Self::default() })
    }
}

fn too_long(request: &ModelRequest, window: u64) -> Step {
    let tokens = request.tokens;
    let message = match request.api {
        Api::Messages => format!("prompt is too long: {tokens} tokens > {window} maximum"),
        Api::Gemini => {
            format!("The input token count ({tokens}) exceeds the maximum number of tokens allowed ({window}).")
        }
        Api::Responses => format!(
            "Input tokens exceed the configured limit of {window} tokens. Your messages resulted in {tokens} tokens."
        ),
        Api::ChatCompletions => format!(
            "This model's maximum context length is {window} tokens. However, your messages resulted in {tokens} tokens."
        ),
    };
    Step::Error { status: 400, message, code: Some("context_length_exceeded".to_owned()), retry_after: None }
}
