//! Keeping the right conversation open, and telling it what the ledger has planned.

use std::sync::Arc;

use super::missed::{holds_running_turn, missed};
use super::plan::Plan;
use super::state::SessionState;
use crate::base::off_runtime;
use crate::blocks::{Blocks, Channel, Happened, Piece, When};
use crate::engine::{Conversation, Delivery, Engine, Profile, Setup, Trust, TurnInput};
use crate::event::Notice;
use crate::guidance::{Briefing, Terms};
use crate::request::CallerTool;
use crate::workspace::Grants;
use crate::{Error, ErrorKind};

/// The session's one open conversation, if it has one.
#[derive(Default)]
pub(super) struct Link(pub Option<OpenConversation>);

pub(super) struct OpenConversation {
    opened_with: Choices,
    pub conversation: Box<dyn Conversation>,
}

/// What a conversation has to be opened anew for.
#[derive(PartialEq)]
struct Choices {
    engine: String,
    model: Option<String>,
    effort: Option<String>,
    trust: Trust,
    max_steps: Option<u32>,
    max_cost: Option<f64>,
    tools: Vec<CallerTool>,
}

/// A conversation that is ready, and the plan that it was given.
pub(super) struct Ready {
    pub open: OpenConversation,
    pub plan: Plan,
    pub delivery: Delivery,
    /// Whether it holds the turn's prompt already, from an attempt with another model.
    pub has_prompt: bool,
}

/// One engine's try at a turn.
#[derive(Clone, Copy)]
pub(super) struct Attempt<'a> {
    pub model: Option<&'a String>,
    /// Without one the engine is only started.
    pub input: Option<&'a TurnInput>,
    /// The `seq` at which the turn began, if another engine has worked on it since.
    pub takes_over_from: Option<u64>,
}

impl Link {
    pub(super) async fn prepare(
        &mut self,
        state: &mut SessionState,
        engine: &dyn Engine,
        briefing: &Arc<Briefing>,
        attempt: Attempt<'_>,
    ) -> Result<Ready, Error> {
        let Profile { name, title, .. } = engine.profile();
        loop {
            match self.try_to_prepare(state, engine, briefing, attempt).await {
                // With nothing saved there is nothing to give up, and the error is final.
                Err(error)
                    if error.kind == ErrorKind::SessionNotFound && state.record.engine_mut(name).state.is_some() =>
                {
                    state.record.engine_mut(name).state = None;
                    let message = format!(
                        "{title} cannot go on with its own conversation, so it is rebuilt from the log: {error}"
                    );
                    state.notices.push(Notice::warning("conversation_rebuilt", message));
                }
                prepared => return prepared,
            }
        }
    }

    pub(super) async fn close(&mut self) {
        if let Some(open) = self.0.take() {
            tracing::debug!(engine = open.opened_with.engine, "closing the conversation");
            open.conversation.close().await;
        }
    }

    async fn try_to_prepare(
        &mut self,
        state: &mut SessionState,
        engine: &dyn Engine,
        briefing: &Arc<Briefing>,
        attempt: Attempt<'_>,
    ) -> Result<Ready, Error> {
        let name = &engine.profile().name;
        let configured = state.services.engines.configured_models.get(name);
        let model = attempt.model.or(configured).cloned();
        let (max_steps, max_cost) = (state.spec.max_steps, state.spec.max_cost);
        let effort = state.spec.effort_for(attempt.input.and_then(|input| input.effort.as_deref())).map(str::to_owned);
        let (trust, tools) = (briefing.trust, state.spec.tools.clone().unwrap_or_default());
        let choices = Choices { engine: name.clone(), model, effort, trust, max_steps, max_cost, tools };
        // Taken out, so that a cancel in the middle of a relaunch drops the conversation with this future.
        let mut open = match self.0.take_if(|open| open.opened_with == choices) {
            Some(open) => open,
            None => {
                self.close().await;
                let setup = setup(state, engine.profile(), &choices, briefing).await?;
                tracing::debug!(engine = name, resumes = setup.state.is_some(), "opening a conversation");
                OpenConversation { conversation: engine.open(setup).await?, opened_with: choices }
            }
        };
        match give_plan(&mut *open.conversation, state, engine.profile(), briefing, attempt).await {
            Ok((plan, delivery)) => {
                let has_prompt = attempt.takes_over_from.is_some() && holds_running_turn(state, name);
                Ok(Ready { open, plan, delivery, has_prompt })
            }
            Err(error) => {
                open.conversation.close().await;
                Err(error)
            }
        }
    }
}

async fn setup(
    state: &mut SessionState,
    profile: &Profile,
    choices: &Choices,
    briefing: &Briefing,
) -> Result<Setup, Error> {
    let grants = state.grants();
    let SessionState { services, handle, spec, record, files, .. } = state;
    let (project, parent) = (&services.guide.project, record.parent.clone());
    let saved = record.engine_mut(&profile.name);
    // A conversation that is still the parent's is of no use once the parent has taken another turn.
    if let Some(parent) = parent.filter(|_| saved.is_parents) {
        let store = services.store.clone();
        if off_runtime(move || store.turns(&parent.id).is_some_and(|turns| turns != parent.own_turns)).await {
            saved.state = None;
        }
    }
    let is_projects = |piece: &Piece| piece.path.as_ref().is_some_and(|path| path.starts_with(&project.root));
    if std::mem::take(&mut saved.has_moved) && saved.state.is_some() && briefing.native().any(is_projects) {
        let message = "the project has moved, and it would load the instruction files a second time.";
        return Err(Error::new(ErrorKind::SessionNotFound, message));
    }
    if saved.is_behind && saved.state.is_some() && !profile.capabilities.rewind {
        return Err(Error::new(ErrorKind::SessionNotFound, "it cannot go back to an earlier turn."));
    }
    if saved.state.is_none() {
        (saved.is_parents, saved.is_behind, saved.left_at) = (false, false, None);
        saved.ledger.note(Happened::Lost);
    }
    let (given, workspace, network) = (services.clone(), grants.roots.clone(), grants.network);
    let loads = (choices.trust == Trust::Given).then(|| profile.loads.clone());
    let bounds = off_runtime(move || {
        let scripts = loads.map(|loads| given.guide.scripts(&loads)).unwrap_or_default();
        given.bounds(Grants { scripts, ..grants })
    });
    Ok(Setup {
        cwd: project.cwd.clone(),
        workspace,
        network,
        bounds: bounds.await,
        model: choices.model.clone(),
        effort: choices.effort.clone(),
        engine_args: services.support().arguments_for(&profile.name, spec).to_vec(),
        access: services.access,
        trust: choices.trust,
        project_files: services.guide.discovers,
        gets_folders_rules: services.guide.looks_everywhere(),
        tools: services.tools(profile, &choices.tools, handle),
        needs_tools: !(choices.tools.is_empty() && services.host_tools.is_empty()),
        mcp_servers: spec.mcp_servers.clone().unwrap_or_default(),
        max_steps: choices.max_steps,
        max_cost: choices.max_cost,
        state: saved.state.clone(),
        fork: saved.is_parents,
        rewind: saved.is_behind,
        state_dir: files.engine_folder(&profile.name),
        redactor: services.hosting.redactor.clone(),
    })
}

async fn give_plan(
    conversation: &mut dyn Conversation,
    state: &mut SessionState,
    profile: &Profile,
    briefing: &Arc<Briefing>,
    Attempt { input, takes_over_from, .. }: Attempt<'_>,
) -> Result<(Plan, Delivery), Error> {
    let outlook = conversation.outlook(&briefing.native_fingerprint()).await?;
    let mut pieces = match (outlook.loaded_files, briefing.clone()) {
        (Some(loaded), briefing) => off_runtime(move || briefing.given_loaded(&loaded)).await,
        (None, _) => briefing.pieces.clone(),
    };
    if !profile.keeps_history {
        state.record.engine_mut(&profile.name).ledger.note(Happened::Lost);
    }
    let channel = if outlook.only_prefix { Channel::AppendOnly } else { profile.channel_kind };
    if holds_running_turn(state, &profile.name) && channel != Channel::RebuiltEachRequest {
        pieces.retain(|piece| piece.when != When::Invoked);
    }
    if input.is_some() {
        pieces.extend(missed(state, &profile.name, takes_over_from).await?);
    }
    let guide = &state.services.guide;
    let terms = Terms { channel, turn: state.turn_number(), memory_chars: guide.memory_chars() };
    let ledger = &mut state.record.engine_mut(&profile.name).ledger;
    ledger.begin_turn(&pieces);
    ledger.folders.clone_from(&briefing.folders);
    let plan = |blocks: &Blocks, pieces| Plan::new(blocks.receipt(), briefing.with(pieces), profile.recipient(), terms);
    let Some(input) = input else {
        let blocks = ledger.plan(&pieces, terms);
        conversation.warm_up(&blocks, state.spec.schema.as_ref()).await?;
        return Ok((plan(&blocks, pieces), Delivery::default()));
    };
    outlook.compaction.into_iter().for_each(|survivors| ledger.note(Happened::Compacted(survivors)));
    ledger.touch(&pieces, &briefing.named);
    let blocks = ledger.plan(&pieces, terms);
    tracing::debug!(standing_bytes = blocks.standing().len(), head_bytes = blocks.head().len(), "planned the guidance");
    let delivery = conversation.prepare(&blocks, input).await?;
    Ok((plan(&blocks, pieces), delivery))
}
