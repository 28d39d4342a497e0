//! Keeping the right conversation open, and telling it what the ledger has planned.

use std::sync::Arc;

use super::plan::Plan;
use super::state::SessionState;
use crate::base::off_runtime;
use crate::blocks::{Blocks, Happened, Piece};
use crate::engine::{Conversation, Delivery, Engine, Profile, Setup, Trust, TurnInput};
use crate::event::Notice;
use crate::guidance::{Briefing, Terms, handoff};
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
}

impl Link {
    /// Gets the engine ready for a turn with `input`, or without one, only started.
    pub(super) async fn prepare(
        &mut self,
        state: &mut SessionState,
        engine: &dyn Engine,
        briefing: &Arc<Briefing>,
        input: Option<&TurnInput>,
    ) -> Result<Ready, Error> {
        let Profile { name, title, .. } = engine.profile();
        loop {
            match self.try_to_prepare(state, engine, briefing, input).await {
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
        input: Option<&TurnInput>,
    ) -> Result<Ready, Error> {
        let name = &engine.profile().name;
        let configured = state.services.engines.configured_models.get(name);
        let model = state.record.engine_mut(name).model.as_ref().or(configured).cloned();
        let (max_steps, max_cost) = (state.spec.max_steps, state.spec.max_cost);
        let effort = state.spec.effort_for(input.and_then(|input| input.effort.as_deref())).map(str::to_owned);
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
        match give_plan(&mut *open.conversation, state, engine.profile(), briefing, input).await {
            Ok((plan, delivery)) => Ok(Ready { open, plan, delivery }),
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
    if saved.state.is_none() {
        saved.is_parents = false;
        saved.ledger.note(Happened::Lost);
    }
    let workspace: Vec<_> = std::iter::once(&project.root).chain(spec.add_dirs.iter().flatten()).cloned().collect();
    let (given, roots, network) = (services.clone(), workspace.clone(), spec.network == Some(true));
    let loads = (choices.trust == Trust::Given).then(|| profile.loads.clone());
    let bounds = off_runtime(move || {
        let scripts = loads.map(|loads| given.guide.scripts(&loads)).unwrap_or_default();
        given.bounds(Grants { access: given.access, network, roots, scripts })
    });
    Ok(Setup {
        cwd: project.cwd.clone(),
        workspace,
        network,
        bounds: bounds.await,
        model: choices.model.clone(),
        effort: choices.effort.clone(),
        engine_args: services.arguments_for(&profile.name, spec).to_vec(),
        access: services.access,
        trust: choices.trust,
        project_files: services.guide.discovers,
        gets_folders_rules: services.guide.looks_everywhere(),
        tools: services.tools(profile, &choices.tools, handle),
        mcp_servers: spec.mcp_servers.clone().unwrap_or_default(),
        max_steps: choices.max_steps,
        max_cost: choices.max_cost,
        state: saved.state.clone(),
        fork: saved.is_parents,
        state_dir: files.engine_folder(&profile.name),
        redactor: services.hosting.redactor.clone(),
    })
}

async fn give_plan(
    conversation: &mut dyn Conversation,
    state: &mut SessionState,
    profile: &Profile,
    briefing: &Arc<Briefing>,
    input: Option<&TurnInput>,
) -> Result<(Plan, Delivery), Error> {
    let outlook = conversation.outlook(&briefing.native_fingerprint()).await?;
    let mut pieces = match (outlook.loaded_files, briefing.clone()) {
        (Some(loaded), briefing) => off_runtime(move || briefing.given_loaded(&loaded)).await,
        (None, _) => briefing.pieces.clone(),
    };
    if !profile.keeps_history {
        state.record.engine_mut(&profile.name).ledger.note(Happened::Lost);
    }
    if input.is_some() {
        pieces.extend(missed_turns(state, &profile.name).await?);
    }
    let guide = &state.services.guide;
    let terms = Terms { channel: profile.channel_kind, turn: state.turn_number(), memory_chars: guide.memory_chars() };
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

/// The turns before the running one that `engine` has not seen, as one piece.
async fn missed_turns(state: &mut SessionState, engine: &str) -> Result<Option<Piece>, Error> {
    let (last, seen) = (state.turn_number().saturating_sub(1), state.record.engine_mut(engine).ledger.last_turn.number);
    if seen >= last {
        return Ok(None);
    }
    let (record, log) = (state.record.clone(), state.recorder.log.reader());
    Ok(handoff::piece(&off_runtime(move || record.digests(&log, seen + 1..=last)).await?, seen, engine))
}
