//! Where each piece of guidance goes in a request.

use crate::blocks::{Block, Blocks, Place, Receipt, When, paragraphs};
use crate::engine::{Setup, TurnInput, schema};
use crate::event::Access;

const BASE_PROMPT: &str = include_str!("../../../engines/direct-prompt.md");

/// One turn's guidance, sorted by where it goes.
#[derive(Default)]
pub(super) struct Guidance {
    pub system: String,
    /// Heads the first user message, so that a change of memory leaves the cached system prompt alone.
    pub memory: String,
    pub receipt: Receipt,
    head: String,
}

impl Guidance {
    pub(super) fn new(base_prompt: &str, blocks: &Blocks) -> Self {
        let standing = |is_skill, is_memory| {
            blocks.text_of(|piece| {
                let kind = (piece.when == When::Invoked, piece.report.block == Block::Memory);
                piece.place == Some(Place::Standing) && kind == (is_skill, is_memory)
            })
        };
        let system = paragraphs([base_prompt, &standing(true, false), &standing(false, false)]);
        Self { system, memory: standing(false, true), receipt: blocks.receipt(), head: blocks.head() }
    }

    /// The turn's message as the history keeps it.
    pub(super) fn message(&self, input: &TurnInput) -> String {
        let format = input.schema.as_ref().map(schema::in_words).unwrap_or_default();
        paragraphs([&*self.head, &format, &input.prompt])
    }
}

/// A sub-agent's first message. The scripted model tells sub-agents apart by the name in it.
pub(super) fn sub_agents_task(task: &str) -> String {
    let name = uuid::Uuid::new_v4().as_fields().0;
    format!(
        "You are sub-agent {name:08x}. Another agent gave you this task, and will see only your last message, so put \
         all that it needs there.\n\n{task}"
    )
}

pub(super) fn base_prompt(setup: &Setup, has_sandbox: bool) -> String {
    let network = if setup.network { "can use" } else { "has no" };
    let access = match setup.access {
        Access::ReadOnly if has_sandbox => {
            &format!("read-only. You can read, search and run commands, in a sandbox that {network} network.")
        }
        Access::ReadOnly => "read-only. You can read and search; edits and commands will be denied.",
        Access::Workspace if has_sandbox => &format!(
            "you can edit files inside the project; other edits need approval. Commands run in a sandbox that {network} \
             network and can write only to $TMPDIR and the project, apart from .git and agents' settings. For one that \
             needs more, set `outside_sandbox`, which needs approval."
        ),
        Access::Workspace => "you can edit files inside the project. Other edits, and commands, need approval.",
        Access::Full => "full.",
    };
    BASE_PROMPT.trim_end().replace("{access}", access).replace("{cwd}", &setup.cwd.to_string_lossy())
}
