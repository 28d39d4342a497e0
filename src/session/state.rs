//! What a session's task changes as it goes.

use std::sync::Arc;

use super::recorder::Recorder;
use super::recover::recover;
use super::services::Services;
use crate::Error;
use crate::event::Notice;
use crate::request::SessionSpec;
use crate::store::{OpenSession, SessionFiles, SessionRecord};

pub(super) struct SessionState {
    pub services: Arc<Services>,
    pub spec: SessionSpec,
    pub record: SessionRecord,
    pub recorder: Recorder,
    /// Notices that wait for their place in a turn.
    pub notices: Vec<Notice>,
    pub files: SessionFiles,
}

impl SessionState {
    /// Takes up a stored session. It blocks, since it reads the end of the log.
    pub(super) fn take_up(services: Arc<Services>, spec: SessionSpec, stored: OpenSession) -> Result<Self, Error> {
        let OpenSession { record, log, files } = stored;
        let mut recorder = Recorder::new(record.id.clone(), log, services.hosting.redactor.clone());
        recover(&mut recorder)?;
        Ok(Self { services, spec, record, recorder, notices: Vec::new(), files })
    }

    /// The number of the last turn that began, counting those of the session that this one was forked from.
    pub(super) fn turn_number(&self) -> u32 {
        self.record.inherited_turns() + self.recorder.last_turn
    }

    pub(super) async fn save(&mut self) -> Result<(), Error> {
        self.files.save(&self.record, &self.recorder.redactor).await
    }

    pub(super) fn record_notices(&mut self) {
        for mut notice in self.notices.drain(..) {
            notice.message = self.services.hosting.spelling.text(&notice.message);
            self.recorder.record(None, notice);
        }
    }
}
