//! One turn, for the kit's driver.

use super::control::Control;
use super::in_time::InTime;
use super::send;
use super::state::State;
use super::translate::Signal;
use crate::Error;
use crate::blocks::{Happened, Receipt};
use crate::engine::Finish;
use crate::engine::kit::{Outbox, Protocol, Voice};
use crate::event::Answer;

pub(super) struct Turn<'a> {
    pub control: &'a mut Control,
    pub state: &'a mut State,
    pub in_time: InTime<'a>,
    /// That of the guidance which came with the prompt.
    pub receipt: Receipt,
}

impl Protocol for Turn<'_> {
    fn outbox(&mut self) -> &mut Outbox {
        &mut self.control.translator.out
    }

    async fn take_line(&mut self, line: &[u8]) {
        let signal = self.control.translator.take(line);
        self.control.release_placeholders(false).await;
        let Some(signal) = signal else { return };
        match signal {
            Signal::Request(request) => {
                if !Box::pin(self.in_time.answer(&request, &mut self.control.translator, self.state)).await {
                    Box::pin(self.control.answer(*request)).await;
                }
                return;
            }
            Signal::Withdrawn(id) => return self.control.withdraw(&id),
            Signal::PromptTaken(session) => {
                self.control.is_warm = true;
                (self.state.session, self.state.last_message) = (Some(session), None);
                self.control.translator.out.note(Happened::Accepted(self.receipt));
            }
            Signal::Compacted(preserved) => {
                return self.control.translator.out.note(Happened::Compacted(self.state.survivors(&preserved)));
            }
            Signal::PlanChanged => self.state.tasks.clone_from(&self.control.translator.calls.tasks),
        }
        self.control.translator.out.save(self.state);
    }

    fn outcome(&mut self) -> Option<Result<Finish, Error>> {
        let outcome = self.control.translator.finish()?;
        self.outcome_so_far().or(Some(outcome))
    }

    fn outcome_so_far(&mut self) -> Option<Result<Finish, Error>> {
        self.control.translator.fatal.clone().map(Err)
    }

    fn interrupt(&mut self) {
        self.control.translator.interrupt();
    }

    fn answered(&mut self, request_id: &str, answer: Answer) {
        self.control.pass_on_answer(request_id, answer);
    }

    fn can_steer(&self) -> bool {
        true
    }

    fn steer(&mut self, text: &str) {
        self.control.translator.steer(send::new_id(), text);
    }

    /// The whole text comes in a frame of its own, so there is nothing to keep.
    fn extend_text(&mut self, _: &str, _: Voice, _: &str) -> bool {
        true
    }
}
