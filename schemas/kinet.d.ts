// Generated from the Rust types by scripts/write-schemas. Ignore the fields and values that you do not know.

/**
 * An [`AgentEvent`] with its place in a session. It serializes to one flat JSON object.
 */
export type Event = {
  /**
   * Its number, from 1 and gapless through the session. Only `raw` events have none.
   */
  seq?: number | null;
  /**
   * The session's id.
   */
  session: string;
  /**
   * The turn, from 1. An event between turns has none.
   */
  turn?: number | null;
  /**
   * Unix time in milliseconds.
   */
  time: number;
  /**
   * For a sub-agent's event, the id of the tool call that started the sub-agent.
   */
  agent?: string | null;
} & AgentEvent;
export type AgentEvent =
  | (TurnStarted & {
      type: "turn_started";
    })
  | (ContextInjected & {
      type: "context_injected";
    })
  | (EngineReady & {
      type: "engine_ready";
    })
  | (EngineSwitched & {
      type: "engine_switched";
    })
  | (Text & {
      type: "text_delta";
    })
  | (Text & {
      type: "text_completed";
    })
  | (Text & {
      type: "reasoning_delta";
    })
  | (Text & {
      type: "reasoning_completed";
    })
  | (Retracted & {
      type: "retracted";
    })
  | (Steered & {
      type: "steered";
    })
  | (ToolStarted & {
      type: "tool_started";
    })
  | (ToolRequested & {
      type: "tool_requested";
    })
  | (Text & {
      type: "tool_output";
    })
  | (ToolCompleted & {
      type: "tool_completed";
    })
  | (ApprovalRequested & {
      type: "approval_requested";
    })
  | (ApprovalResolved & {
      type: "approval_resolved";
    })
  | (Plan & {
      type: "plan_updated";
    })
  | (Usage & {
      type: "usage";
    })
  | (Quota & {
      type: "quota";
    })
  | (Compacted & {
      type: "compacted";
    })
  | (Notice & {
      type: "notice";
    })
  | (Raw & {
      type: "raw";
    })
  | (TurnEnded & {
      type: "turn_ended";
    })
  | (Reverted & {
      type: "reverted";
    })
  | {
      type: "unknown";
    };
/**
 * What the agent may do. The levels are ordered from narrow to wide.
 */
export type Access = "read-only" | "workspace" | "full";
/**
 * The three kinds of guidance, in the order of delivery.
 */
export type Block = "rules" | "context" | "memory" | "unknown";
/**
 * Whether and how a piece reaches the model.
 */
export type PieceStatus = "injected" | "cut" | "native" | "listed" | "unchanged" | "duplicate" | "skipped" | "unknown";
/**
 * The class of an [`Error`], the same on every engine.
 */
export type ErrorKind =
  | "not_installed"
  | "auth"
  | "rate_limited"
  | "quota"
  | "overloaded"
  | "network"
  | "input_too_large"
  | "invalid_request"
  | "unsupported"
  | "prompt_refused"
  | "session_not_found"
  | "session_busy"
  | "limit_reached"
  | "output_schema"
  | "timeout"
  | "engine_exited"
  | "interrupted"
  | "storage"
  | "conflict"
  | "other";
/**
 * What sort of thing a tool does.
 */
export type ToolKind = "read" | "edit" | "search" | "execute" | "fetch" | "agent" | "other";
/**
 * How a tool call ended.
 */
export type ToolStatus = "ok" | "failed" | "denied" | "held" | "cancelled" | "unknown";
/**
 * What a [`Change`] does to its file.
 */
export type ChangeKind = "add" | "modify" | "delete" | "move" | "unknown";
/**
 * Whether a call may go on.
 */
export type Decision = "allow" | "allow_session" | "deny" | "unknown";
/**
 * Who resolved an approval.
 */
export type DecidedBy = "user" | "policy" | "cancel" | "unknown";
/**
 * How far a [`PlanStep`] is.
 */
export type PlanStatus = "pending" | "in_progress" | "completed" | "unknown";
/**
 * How much a [`Notice`] matters.
 */
export type NoticeLevel = "info" | "warning" | "unknown";
/**
 * How a turn ended.
 */
export type Outcome = "completed" | "cancelled" | "failed" | "unknown";
/**
 * Why the model stopped.
 */
export type StopReason = "end_turn" | "max_tokens" | "max_steps" | "refusal" | "unknown";
/**
 * When the model gets a piece.
 */
export type Applies = "always" | "on_match" | "described" | "recalled" | "once" | "native" | "never";
/**
 * What happens when the agent wants more than its access level allows unasked.
 */
export type Approve = "deny" | "allow" | "ask";
export type Texts = string | string[];
/**
 * Which session to branch off.
 */
export type Fork = string | boolean;
/**
 * Something for an open session to do.
 */
export type Op =
  | {
      type: "prompt";
      /**
       * The prompt, which reaches the model verbatim.
       */
      text?: string;
      /**
       * Whether a person typed it, so that a leading `/name` invokes that skill, if there is one.
       */
      typed?: boolean;
      /**
       * An id that `turn_started` repeats. One that the session has seen before starts nothing.
       */
      request_id?: string | null;
      /**
       * Switches the session's engine, from this turn on.
       */
      engine?: string | null;
      /**
       * Switches the engine's model, from this turn on.
       */
      model?: string | null;
      /**
       * How hard the model thinks in this turn alone, in place of the session's effort.
       */
      effort?: string | null;
      /**
       * A skill to invoke, with the text as its arguments.
       */
      skill?: string | null;
      images?: Attachment[] | null;
      /**
       * A JSON Schema that the answer must fit, in place of the session's.
       */
      schema?: unknown;
    }
  | {
      type: "steer";
      /**
       * It reaches the model verbatim.
       */
      text: string;
    }
  | {
      type: "cancel";
      /**
       * That of a turn which is running or queued. By default, the running turn is meant.
       */
      request_id?: string | null;
    }
  | {
      type: "answer";
      /**
       * That event's `id`.
       */
      id: string;
      /**
       * Whether the call may go on.
       */
      decision: Decision;
      /**
       * The choices for each question, by its id. In JSON a single choice may be a bare string.
       */
      answers?: {
        [k: string]: string[];
      };
      /**
       * Words for the model, such as why the call was denied.
       */
      message?: string | null;
    }
  | {
      type: "tool_result";
      /**
       * That event's `id`.
       */
      id: string;
      /**
       * Text for the model. Any other value is given to it as JSON.
       */
      output: unknown;
      /**
       * Whether the call failed, so that the output says why.
       */
      failed?: boolean;
    }
  | {
      type: "configure";
      /**
       * By default a resumed session's own, the configured one, or the first usable.
       */
      engine?: string | null;
      /**
       * Direct's is `PROVIDER/NAME`.
       */
      model?: string | null;
      /**
       * How hard the model thinks, such as `low` or `high`. An empty string stands for the engine's default.
       */
      effort?: string | null;
      /**
       * Where a turn goes on when its engine is out of quota, overloaded or logged out: each `ENGINE` or `ENGINE:MODEL`.
       */
      fallback?: string[] | null;
      /**
       * More arguments for the CLI of the engine that the session opens on.
       */
      engine_args?: string[] | null;
      /**
       * The working directory. By default a resumed session's own.
       */
      cwd?: string | null;
      /**
       * More folders for the workspace.
       */
      add_dirs?: string[] | null;
      /**
       * Gives a new session a git worktree of its own, which starts from the checkout as it is.
       */
      worktree?: boolean | null;
      /**
       * With `false`, no checkpoints are taken, so that turns have no `changes` and cannot be undone.
       */
      checkpoints?: boolean | null;
      /**
       * What the agent may do unasked. By default a resumed session's own level, or else `workspace`.
       */
      access?: Access | null;
      /**
       * What happens when it wants more.
       */
      approve?: Approve | null;
      /**
       * Lets commands in the sandbox use the network.
       */
      network?: boolean | null;
      /**
       * Standing approvals, each for the simple commands that match a pattern such as `cargo fetch*`.
       */
      allow_commands?: string[] | null;
      /**
       * Lets the repository's hooks, MCP servers and settings load.
       */
      trust?: boolean | null;
      /**
       * Text for the rules: one string or several.
       */
      rules?: Texts | null;
      /**
       * Text for the context: one string or several.
       */
      context?: Texts | null;
      /**
       * Text for the memory: one string or several.
       */
      memory?: Texts | null;
      /**
       * With `false`, only that text is sent, and the engine loads none of the project's files either.
       */
      discovery?: boolean | null;
      /**
       * The seconds that each turn may take.
       */
      timeout?: number | null;
      /**
       * The seconds that the engine may stay silent: 600 by default.
       */
      idle_timeout?: number | null;
      /**
       * The model requests of each turn.
       */
      max_steps?: number | null;
      /**
       * The tokens of each turn, input and output together.
       */
      max_tokens?: number | null;
      /**
       * The cost of each turn, in US dollars.
       */
      max_cost?: number | null;
      /**
       * A JSON Schema that every answer must fit.
       */
      schema?: unknown;
      /**
       * MCP servers to connect to, by name.
       */
      mcp_servers?: {
        [k: string]: McpServer;
      } | null;
      /**
       * The caller's own tools.
       */
      tools?: CallerTool[] | null;
      /**
       * Adds the engine's own frames to the stream.
       */
      raw?: boolean | null;
      /**
       * Spends one more model call after each turn, to propose facts worth keeping.
       */
      learn?: boolean | null;
      /**
       * The name in a list of sessions. By default the start of the first prompt.
       */
      title?: string | null;
      /**
       * A name that the attempts at one task share, so that the console shows them side by side.
       */
      comparison?: string | null;
      /**
       * The id for a new session: up to 64 letters, digits and `-`.
       */
      id?: string | null;
      /**
       * The id of a stored session to go on with.
       */
      session?: string | null;
      /**
       * Goes on with the working directory's latest session, or else with its repository's.
       */
      continue?: boolean | null;
      /**
       * Leaves the earlier session as it is, and goes on in a new one.
       */
      fork?: Fork | null;
      /**
       * Stores nothing.
       */
      ephemeral?: boolean | null;
    }
  | {
      type: "undo";
      /**
       * The first of them. By default, only the last turn that still counts.
       */
      turn?: number | null;
      /**
       * Only say what would change.
       */
      dry_run?: boolean;
    }
  | {
      type: "redo";
      /**
       * Only say what would change.
       */
      dry_run?: boolean;
    }
  | {
      type: "diff";
      /**
       * Those of this turn alone. By default, those of the whole session.
       */
      turn?: number | null;
    }
  | {
      type: "apply";
    }
  | {
      type: "check";
      /**
       * A line for the shell, which runs in the working directory.
       */
      command: string;
    };
/**
 * A PNG, JPEG, GIF or WebP image. Only `kinet chat --json` takes a path.
 */
export type Attachment =
  | {
      name: string;
      base64: string;
    }
  | string;
/**
 * What sort of thing a memory is.
 */
export type MemoryKind = "command" | "convention" | "gotcha" | "decision" | "fact";
/**
 * Whose a memory is.
 */
export type Shelf = "project" | "personal";
/**
 * What a [`Reference`] names.
 */
export type ReferenceKind = "file" | "conversation_id" | "url";
/**
 * A change to memory or knowledge, for [`Store::apply`](super::Store::apply). Nothing deletes.
 */
export type Edit =
  | {
      type: "save_memory";
      /**
       * What to remember.
       */
      text: string;
      /**
       * Its name. A memory of this name is updated; without one, a new name is made from the text.
       */
      name?: string | null;
      /**
       * Its kind. By default the one that it has, or else `fact`.
       */
      kind?: MemoryKind | null;
      /**
       * Where it goes.
       */
      shelf?: Shelf & string;
      /**
       * The text that the memory had when it was read. If it has changed or gone since, the save is a conflict.
       */
      replaces?: string | null;
    }
  | {
      type: "forget_memory";
      /**
       * Its name.
       */
      name: string;
      /**
       * Where it is. By default the project is tried first.
       */
      shelf?: Shelf | null;
      /**
       * For a restore, which earlier version, from 1. By default the latest.
       */
      version?: number | null;
    }
  | {
      type: "restore_memory";
      /**
       * Its name.
       */
      name: string;
      /**
       * Where it is. By default the project is tried first.
       */
      shelf?: Shelf | null;
      /**
       * For a restore, which earlier version, from 1. By default the latest.
       */
      version?: number | null;
    }
  | {
      type: "save_item";
      /**
       * 3 to 60 of `a-z`, `0-9` and `_`.
       */
      slug?: string;
      /**
       * Up to 100 characters.
       */
      title?: string | null;
      /**
       * Up to 800 characters. This is what a turn is given.
       */
      summary?: string | null;
      /**
       * Such as `1.0`.
       */
      version?: string | null;
      /**
       * `workspace`, `project` or `ecosystem`.
       */
      scope?: string | null;
      /**
       * Such as `engineering`.
       */
      domain?: string | null;
      /**
       * `context`, `playbook`, `reference` or `pitfall`.
       */
      purpose?: string | null;
      /**
       * Where the knowledge came from.
       */
      references?: Reference[] | null;
      /**
       * Words to find it by.
       */
      tags?: string[] | null;
      /**
       * The slugs of related items.
       */
      relates_to?: string[] | null;
      /**
       * Paths of related code.
       */
      code_refs?: string[] | null;
      /**
       * Ideas that it shares with other items.
       */
      concepts?: string[] | null;
      /**
       * The text of each artifact to add or replace, by its path under `artifacts/`.
       */
      artifacts?: {
        [k: string]: string;
      };
    }
  | {
      type: "confirm_item";
      /**
       * Its slug.
       */
      slug: string;
    }
  | {
      type: "archive_item";
      /**
       * Its slug.
       */
      slug: string;
    }
  | {
      type: "restore_item";
      /**
       * Its slug.
       */
      slug: string;
    }
  | {
      type: "change_rules";
      /**
       * `AGENTS.md` or `KINET.md`.
       */
      file: string;
      /**
       * The new text.
       */
      text: string;
      /**
       * The text that it replaces, which must occur once. Without it, the new text goes at the end.
       */
      replaces?: string | null;
    };

export interface Schemas {
  Event?: Event;
  Access?: Access;
  TurnStarted?: TurnStarted;
  PieceReport?: PieceReport;
  Block?: Block;
  PieceStatus?: PieceStatus;
  ContextInjected?: ContextInjected;
  EngineReady?: EngineReady;
  Error?: Error;
  ErrorKind?: ErrorKind;
  EngineSwitched?: EngineSwitched;
  Text?: Text;
  Retracted?: Retracted;
  Steered?: Steered;
  ToolKind?: ToolKind;
  ToolStarted?: ToolStarted;
  ToolRequested?: ToolRequested;
  ToolStatus?: ToolStatus;
  Change?: Change;
  ChangeKind?: ChangeKind;
  ToolCompleted?: ToolCompleted;
  Question?: Question;
  ApprovalRequested?: ApprovalRequested;
  Decision?: Decision;
  DecidedBy?: DecidedBy;
  ApprovalResolved?: ApprovalResolved;
  PlanStep?: PlanStep;
  PlanStatus?: PlanStatus;
  Plan?: Plan;
  Usage?: Usage;
  Quota?: Quota;
  Compacted?: Compacted;
  NoticeLevel?: NoticeLevel;
  Notice?: Notice;
  Raw?: Raw;
  Outcome?: Outcome;
  StopReason?: StopReason;
  TurnEnded?: TurnEnded;
  Reverted?: Reverted;
  ServerInfo?: ServerInfo;
  Failure?: Failure;
  EngineStatus?: EngineStatus;
  Capabilities?: Capabilities;
  Model?: Model;
  Project?: Project;
  ContextReport?: ContextReport;
  PieceText?: PieceText;
  Applies?: Applies;
  Doc?: Doc;
  IndexStatus?: IndexStatus;
  Definition?: Definition;
  Plugin?: Plugin;
  GuidanceFile?: GuidanceFile;
  GuidanceSave?: GuidanceSave;
  SessionStatus?: SessionStatus;
  QueuedPrompt?: QueuedPrompt;
  SessionInfo?: SessionInfo;
  NewSession?: NewSession;
  Approve?: Approve;
  Texts?: Texts;
  McpServer?: McpServer;
  CallerTool?: CallerTool;
  Fork?: Fork;
  OpResult?: OpResult;
  Restored?: Restored;
  Checked?: Checked;
  Op?: Op;
  Attachment?: Attachment;
  TurnAccepted?: TurnAccepted;
  NewTurn?: NewTurn;
  NewAnswer?: NewAnswer;
  NewSteer?: NewSteer;
  Cancellation?: Cancellation;
  Withdrawal?: Withdrawal;
  History?: History;
  Totals?: Totals;
  Patch?: Patch;
  MemoryListing?: MemoryListing;
  Memory?: Memory;
  MemoryKind?: MemoryKind;
  Shelf?: Shelf;
  Hit?: Hit;
  ItemListing?: ItemListing;
  Item?: Item;
  Reference?: Reference;
  ReferenceKind?: ReferenceKind;
  Artifact?: Artifact;
  Receipt?: Receipt;
  Edit?: Edit;
  ProposalListing?: ProposalListing;
  Proposal?: Proposal;
  AgUiRunInput?: AgUiRunInput;
}
/**
 * The first event of a turn.
 */
export interface TurnStarted {
  /**
   * The version of the event format.
   */
  schema: number;
  /**
   * The engine's name.
   */
  engine: string;
  /**
   * The working directory.
   */
  cwd: string;
  /**
   * What the agent may do.
   */
  access: Access;
  /**
   * The caller's prompt, without injected text.
   */
  prompt: string;
  /**
   * The names of the attached images.
   */
  attachments?: string[];
  /**
   * The caller's own id for this turn.
   */
  request_id?: string | null;
  /**
   * On the first turn of a fork, the session that it came from.
   */
  forked_from?: string | null;
}
/**
 * What guidance a turn was given.
 */
export interface ContextInjected {
  /**
   * How it travels: `system_prompt`, `append_system_prompt` or `prompt_prefix` on the built-in engines.
   */
  channel: string;
  /**
   * What became of each piece.
   */
  pieces: PieceReport[];
}
/**
 * What became of a [`Piece`].
 */
export interface PieceReport {
  /**
   * A path from the repository root, or `~/…`, or a label such as `docs-map`.
   */
  source: string;
  /**
   * The block that it belongs to.
   */
  block: Block;
  /**
   * Whether and how it reaches the model.
   */
  status: PieceStatus;
  /**
   * Its size in characters, without the heading.
   */
  chars: number;
  /**
   * How many of those kinet sent with this turn.
   */
  sent_chars: number;
  /**
   * Why, for every status but `injected`.
   */
  reason?: string | null;
  /**
   * The patterns of a conditional rule, as written.
   */
  globs?: string[];
  /**
   * The description of a conditional rule, as written.
   */
  description?: string | null;
}
/**
 * The engine is up.
 */
export interface EngineReady {
  /**
   * The engine's version.
   */
  version?: string | null;
  /**
   * The model that it uses.
   */
  model?: string | null;
  /**
   * The engine's own id for the conversation.
   */
  engine_session?: string | null;
  /**
   * Where its credentials come from, such as a variable's name. Never a secret.
   */
  auth?: string | null;
}
/**
 * An engine could not go on, and the turn goes on with the next fallback.
 */
export interface EngineSwitched {
  /**
   * The engine that failed.
   */
  from: string;
  /**
   * The engine that goes on.
   */
  to: string;
  /**
   * Its model, if one was chosen.
   */
  model?: string | null;
  /**
   * The failure.
   */
  error: Error;
}
/**
 * A failure, from a library call or inside a `turn_ended` event. The message names the cause and the fix.
 */
export interface Error {
  /**
   * What went wrong, for a program to branch on.
   */
  kind: ErrorKind;
  /**
   * What went wrong, for a person.
   */
  message: string;
  /**
   * Whether the same request may succeed later.
   */
  retryable?: boolean;
  /**
   * When to try again, in Unix milliseconds, if the provider said.
   */
  retry_at?: number | null;
}
/**
 * Text under an id.
 */
export interface Text {
  /**
   * The text, reasoning block or tool call that it belongs to.
   */
  id: string;
  /**
   * The characters.
   */
  text: string;
}
/**
 * See [`AgentEvent::Retracted`].
 */
export interface Retracted {
  /**
   * The text or reasoning block that is void.
   */
  id: string;
}
/**
 * See [`AgentEvent::Steered`].
 */
export interface Steered {
  /**
   * The message.
   */
  text: string;
}
/**
 * A tool call began.
 */
export interface ToolStarted {
  /**
   * The call's id.
   */
  id: string;
  /**
   * The engine's own name for the tool.
   */
  name: string;
  /**
   * What sort of thing it does, the same on every engine.
   */
  kind: ToolKind;
  /**
   * One line for a person: the command, the path from the working directory, or else the tool's name.
   */
  title: string;
  /**
   * The arguments, in the engine's own shape.
   */
  input?: unknown;
  /**
   * The absolute paths that it touches, where known.
   */
  paths?: string[];
  /**
   * The shell command, as the model wrote it.
   */
  command?: string | null;
}
/**
 * A call of one of the caller's own tools, which waits for a `tool_result` op.
 */
export interface ToolRequested {
  /**
   * The id to answer to, which is that of the call. It has started, and has any approval that it needs.
   */
  id: string;
  /**
   * The tool.
   */
  name: string;
  /**
   * Its arguments, whole.
   */
  input: unknown;
}
/**
 * A tool call ended.
 */
export interface ToolCompleted {
  /**
   * The call's id.
   */
  id: string;
  /**
   * How it ended.
   */
  status: ToolStatus;
  /**
   * What it printed or returned.
   */
  output?: string | null;
  /**
   * Whether the output was cut.
   */
  truncated?: boolean;
  /**
   * A command's exit status.
   */
  exit_code?: number | null;
  /**
   * The files that it changed.
   */
  changes?: Change[];
}
/**
 * A change to one file, made or proposed.
 */
export interface Change {
  /**
   * The file's absolute path.
   */
  path: string;
  /**
   * What happens to it.
   */
  kind: ChangeKind;
  /**
   * For a move, where it was.
   */
  from?: string | null;
  /**
   * A unified diff.
   */
  diff?: string | null;
  /**
   * Whether the diff was cut.
   */
  truncated?: boolean;
  /**
   * Whether the file is too large for a checkpoint, or cannot be read. An undo leaves such a file as it is.
   */
  unkept?: boolean;
}
/**
 * The agent waits for permission or, if there are `questions`, for answers.
 */
export interface ApprovalRequested {
  /**
   * The id to answer to. The runner sets it.
   */
  id: string;
  /**
   * The tool call that waits. It has already started.
   */
  tool_id: string;
  /**
   * What sort of thing the call does.
   */
  kind: ToolKind;
  /**
   * One line for a person.
   */
  title: string;
  /**
   * Why it needs approval.
   */
  reason?: string | null;
  /**
   * The command that would run.
   */
  command?: string | null;
  /**
   * What the command would get beyond its sandbox, each in a few words, where the engine asks for no more than that.
   */
  grants?: string[];
  /**
   * The changes that would be made.
   */
  changes?: Change[];
  /**
   * The agent's questions to the user.
   */
  questions?: Question[];
  /**
   * Whether the policy decides it, so that its `approval_resolved` follows at once and nobody need be asked.
   */
  settled?: boolean;
}
/**
 * A question from the agent.
 */
export interface Question {
  /**
   * Its key in [`Answer::answers`].
   */
  id: string;
  /**
   * The question.
   */
  text: string;
  /**
   * Suggested answers. Any other text is an answer too.
   */
  options?: string[];
  /**
   * Whether several may be chosen.
   */
  multiple?: boolean;
}
/**
 * A wait for approval ended.
 */
export interface ApprovalResolved {
  /**
   * The request's id.
   */
  id: string;
  /**
   * Whether the call may go on.
   */
  decision: Decision;
  /**
   * The choices for each question, by its id. In JSON a single choice may be a bare string.
   */
  answers?: {
    [k: string]: string[];
  };
  /**
   * Words for the model, such as why the call was denied.
   */
  message?: string | null;
  /**
   * Who decided.
   */
  by: DecidedBy;
}
/**
 * See [`AgentEvent::PlanUpdated`].
 */
export interface Plan {
  /**
   * The steps, in order.
   */
  steps: PlanStep[];
}
/**
 * One step of a [`Plan`].
 */
export interface PlanStep {
  /**
   * What is to be done.
   */
  text: string;
  /**
   * How far it is.
   */
  status: PlanStatus;
}
/**
 * Tokens and cost. The four token counts are disjoint, and what the engine does not report is `None`.
 */
export interface Usage {
  /**
   * Input that was neither read from the cache nor written to it.
   */
  input_tokens?: number | null;
  /**
   * Input read from the cache.
   */
  cache_read_tokens?: number | null;
  /**
   * Input written to the cache.
   */
  cache_write_tokens?: number | null;
  /**
   * Output, reasoning included.
   */
  output_tokens?: number | null;
  /**
   * Cost in US dollars.
   */
  cost_usd?: number | null;
  /**
   * The model in use. A level, not an increment.
   */
  model?: string | null;
  /**
   * The conversation's size. A level.
   */
  context_tokens?: number | null;
  /**
   * The most that the model can hold. A level.
   */
  context_window?: number | null;
}
/**
 * The state of the account's allowance, in the window that is nearest to its limit.
 */
export interface Quota {
  /**
   * The share that is used, from 0 to 1.
   */
  used?: number | null;
  /**
   * When it starts afresh, in Unix milliseconds.
   */
  resets_at?: number | null;
  /**
   * Whether requests are now paid for as extra usage.
   */
  overage?: boolean;
}
/**
 * See [`AgentEvent::Compacted`].
 */
export interface Compacted {
  /**
   * The conversation's size before.
   */
  before_tokens?: number | null;
  /**
   * Its size after.
   */
  after_tokens?: number | null;
}
/**
 * See [`AgentEvent::Notice`].
 */
export interface Notice {
  /**
   * How much it matters.
   */
  level: NoticeLevel;
  /**
   * A stable name for its cause, such as `retry`.
   */
  code: string;
  /**
   * The notice in words.
   */
  message: string;
}
/**
 * See [`AgentEvent::Raw`].
 */
export interface Raw {
  /**
   * The engine's line: its JSON value, or a string if it was not JSON.
   */
  frame: unknown;
}
/**
 * The last event of a turn.
 */
export interface TurnEnded {
  /**
   * How it ended.
   */
  outcome: Outcome;
  /**
   * Why the model stopped.
   */
  stop_reason?: StopReason | null;
  /**
   * The final answer.
   */
  text?: string | null;
  /**
   * The structured answer, checked against the turn's schema.
   */
  output?: unknown;
  /**
   * The turn's net effect on the workspace, whatever made it. Absent if the turn has no checkpoint.
   */
  changes?: Change[] | null;
  /**
   * The sum of this turn's `usage` events.
   */
  usage?: Usage | null;
  /**
   * How many tool calls were denied. A lower bound, since an engine may not show them all.
   */
  denied?: number;
  /**
   * How long the turn took.
   */
  duration_ms?: number;
  /**
   * Why it failed.
   */
  error?: Error | null;
}
/**
 * An undo, or the redo that takes it back.
 */
export interface Reverted {
  /**
   * The turns that no longer count or, after a redo, that count again.
   */
  turns: number[];
  /**
   * Whether it is a redo.
   */
  redo?: boolean;
  /**
   * The changes.
   */
  changes?: Change[];
  /**
   * The files that stay as they are: those that no checkpoint could keep, and those that cannot be written.
   */
  left?: string[];
}
/**
 * What the server was started with.
 */
export interface ServerInfo {
  /**
   * kinet's version.
   */
  version: string;
  /**
   * The folders that sessions may work in or under.
   */
  roots: string[];
  /**
   * `KINET_HOME`, whose `KINET.md` applies in every folder.
   */
  home: string;
  /**
   * The widest access that a session gets.
   */
  access: Access;
  /**
   * The engine of a session that names none, if the server was given one.
   */
  default_engine?: string | null;
  /**
   * The engines' names.
   */
  engines: string[];
}
/**
 * The body of every response that is not a success.
 */
export interface Failure {
  error: Error;
}
/**
 * An engine, and whether it can run a turn.
 */
export interface EngineStatus {
  /**
   * The name that selects it.
   */
  name: string;
  /**
   * The name for a person.
   */
  title: string;
  /**
   * Whether a turn could run.
   */
  usable: boolean;
  /**
   * Its executable.
   */
  path?: string | null;
  /**
   * Its version.
   */
  version?: string | null;
  /**
   * Where its credentials come from. Never a secret.
   */
  auth?: string | null;
  /**
   * What it lacks though it is usable, and the fix.
   */
  advice?: string | null;
  /**
   * Why not, and the fix.
   */
  error?: Error | null;
  /**
   * What it can honour and report.
   */
  capabilities: Capabilities;
}
/**
 * What an engine can honour and report.
 */
export interface Capabilities {
  /**
   * It can be told which model to use.
   */
  models?: boolean;
  /**
   * It can be told how hard the model should think.
   */
  effort?: boolean;
  /**
   * It takes more arguments for its CLI.
   */
  engine_args?: boolean;
  /**
   * It can be held to read-only access.
   */
  read_only?: boolean;
  /**
   * It holds the whole access table, for commands and file tools alike.
   */
  sandbox?: boolean;
  /**
   * Its file tools reach outside the workspace and into `.git`, where the access level allows that.
   */
  reaches_outside?: boolean;
  /**
   * It takes a message in mid-turn.
   */
  steer?: boolean;
  /**
   * It takes images.
   */
  images?: boolean;
  /**
   * It can be asked for an answer that fits a schema.
   */
  structured_output?: boolean;
  /**
   * It connects to MCP servers.
   */
  mcp_servers?: boolean;
  /**
   * It can call the host's tools.
   */
  host_tools?: boolean;
  /**
   * It stops after a given number of model requests.
   */
  max_steps?: boolean;
  /**
   * It reports tokens.
   */
  usage?: boolean;
  /**
   * It reports cost.
   */
  cost?: boolean;
  /**
   * It reports plans.
   */
  plans?: boolean;
  /**
   * It runs sub-agents.
   */
  sub_agents?: boolean;
  /**
   * It can go back to the end of an earlier turn. Without this, an undo has its conversation retold from the log.
   */
  rewind?: boolean;
}
/**
 * A model that an engine offers.
 */
export interface Model {
  /**
   * The name that selects it.
   */
  id: string;
  /**
   * The name for a person.
   */
  title: string;
  /**
   * Whether the engine uses it when no model is named.
   */
  is_default: boolean;
}
/**
 * A root, a repository directly in one, or a session's folder.
 */
export interface Project {
  path: string;
  /**
   * The folder's name.
   */
  name: string;
  /**
   * The root of its repository, or the folder itself outside one. No rule file above that applies to it.
   */
  root: string;
  /**
   * How many sessions work in this very folder.
   */
  sessions: number;
  /**
   * The time of their last event, in Unix milliseconds.
   */
  updated?: number | null;
}
/**
 * What a new conversation would be given, and what else was found. It comes from the same code as the injection.
 */
export interface ContextReport {
  /**
   * The engine that it is for.
   */
  engine: string;
  /**
   * How guidance reaches that engine.
   */
  channel: string;
  /**
   * The working directory.
   */
  cwd: string;
  /**
   * The repository root, or the working directory outside a repository.
   */
  root: string;
  /**
   * Whether `root` is a repository's.
   */
  in_repository: boolean;
  /**
   * The working directory from the root, unless it is the root.
   */
  part?: string | null;
  /**
   * The repository's other parts.
   */
  other_parts: string[];
  /**
   * Whether a task that spans the repository would be better started at its root.
   */
  suggest_root: boolean;
  /**
   * Every piece, sent or not.
   */
  pieces: PieceReport[];
  /**
   * The text of each piece, after `with_texts`.
   */
  texts?: PieceText[];
  /**
   * The characters that each `KINET.md` may take.
   */
  max_rules_chars: number;
  /**
   * The characters that each `KINET-CONTEXT.md` may take.
   */
  max_context_chars: number;
  /**
   * The characters that all instruction files together may take.
   */
  max_instruction_chars: number;
  /**
   * The characters of memory that one turn may get.
   */
  max_memory_chars: number;
  /**
   * The docs map.
   */
  docs: Doc[];
  /**
   * The project index.
   */
  index: IndexStatus;
  /**
   * The skills that can be invoked.
   */
  skills: Definition[];
  /**
   * The commands, which are invoked like skills.
   */
  commands: Definition[];
  /**
   * The agent definitions. Only the CLI that owns one uses it.
   */
  agents: Definition[];
  /**
   * The plugins that the CLIs' settings turn on.
   */
  plugins: Plugin[];
  /**
   * What needs the user's attention.
   */
  warnings: Notice[];
}
/**
 * A piece as the model would read it.
 */
export interface PieceText {
  /**
   * The `source` of its report.
   */
  source: string;
  /**
   * Its text, heading first.
   */
  text: string;
  /**
   * When the model gets it.
   */
  applies: Applies;
}
/**
 * A document in the docs map.
 */
export interface Doc {
  /**
   * Its path from the repository root.
   */
  path: string;
  /**
   * Its first heading.
   */
  title?: string | null;
  /**
   * Its first sentence.
   */
  summary?: string | null;
}
/**
 * Where a project's index is, and how old.
 */
export interface IndexStatus {
  /**
   * Where it is or would be. `None` outside a repository, and when the index is turned off.
   */
  path?: string | null;
  /**
   * Whether that is in the project, and not in kinet's cache.
   */
  in_project: boolean;
  /**
   * Whether the file exists.
   */
  built: boolean;
  /**
   * How long ago it was written.
   */
  age_seconds?: number | null;
}
/**
 * A skill, a command or an agent definition.
 */
export interface Definition {
  /**
   * The name that invokes it.
   */
  name: string;
  /**
   * Its file: a path from the repository root, or `~/…`.
   */
  source: string;
  /**
   * What it is for.
   */
  description?: string | null;
}
/**
 * A plugin that a CLI's settings turn on.
 */
export interface Plugin {
  /**
   * Its name.
   */
  name: string;
  /**
   * The settings file that turns it on.
   */
  source: string;
}
/**
 * A folder's `KINET.md` or `KINET-CONTEXT.md`.
 */
export interface GuidanceFile {
  /**
   * Where it is or would be.
   */
  path: string;
  /**
   * Its text, which is empty if it does not exist.
   */
  text: string;
  /**
   * Changes whenever the file does. A save must name it.
   */
  revision: string;
  /**
   * How many of its characters are delivered.
   */
  max_chars: number;
  /**
   * Whether there is such a file.
   */
  exists: boolean;
  /**
   * Whether its folder is in a repository. Only then does it apply to sessions that start in the folders below.
   */
  in_repository: boolean;
}
/**
 * A guidance file's new text.
 */
export interface GuidanceSave {
  text: string;
  /**
   * The revision that was read. If the file is no longer at it, the status is 409.
   */
  revision: string;
}
/**
 * A stored session, and what it waits for in this server.
 */
export interface SessionStatus {
  /**
   * The id that resumes it.
   */
  id: string;
  /**
   * The start of its first prompt.
   */
  title: string;
  /**
   * The engine that it last used.
   */
  engine: string;
  /**
   * Its working directory.
   */
  cwd: string;
  /**
   * What its agent may do.
   */
  access: Access;
  /**
   * How many turns it has begun.
   */
  turns: number;
  /**
   * Whether its last turn has no end yet: it is running, or its process died and nobody has opened it since.
   */
  in_turn: boolean;
  /**
   * The `seq` of its last event, or 0.
   */
  last_seq: number;
  /**
   * When it was made, in Unix milliseconds.
   */
  created: number;
  /**
   * The time of its last event, in Unix milliseconds.
   */
  updated: number;
  /**
   * The session that it was forked from.
   */
  forked_from?: string | null;
  /**
   * The root of its worktree, if it has one. `cwd` is then the folder in the checkout.
   */
  worktree?: string | null;
  /**
   * The name that it shares with the other attempts at its task.
   */
  comparison?: string | null;
  /**
   * Why it cannot be resumed, if its record cannot be read. The other fields then come from its log.
   */
  damaged?: string | null;
  /**
   * Whether its turn waits for an approval or an answer.
   */
  needs_answer: boolean;
  /**
   * The prompts that wait for their turns, the next first.
   */
  queued: QueuedPrompt[];
  /**
   * In a search, a passage with one of the words. There is none if the title and the folder have them all.
   */
  passage?: string | null;
}
/**
 * A prompt that waits for its turn.
 */
export interface QueuedPrompt {
  /**
   * The id that withdraws it.
   */
  request_id: string;
  /**
   * Its text.
   */
  text: string;
  /**
   * Whether a person typed it. A program may be waiting for the turn of any other, so cancel that one instead.
   */
  typed: boolean;
  /**
   * The names of its images.
   */
  attachments: string[];
}
/**
 * A stored session, as a picker shows it.
 */
export interface SessionInfo {
  /**
   * The id that resumes it.
   */
  id: string;
  /**
   * The start of its first prompt.
   */
  title: string;
  /**
   * The engine that it last used.
   */
  engine: string;
  /**
   * Its working directory.
   */
  cwd: string;
  /**
   * What its agent may do.
   */
  access: Access;
  /**
   * How many turns it has begun.
   */
  turns: number;
  /**
   * Whether its last turn has no end yet: it is running, or its process died and nobody has opened it since.
   */
  in_turn: boolean;
  /**
   * The `seq` of its last event, or 0.
   */
  last_seq: number;
  /**
   * When it was made, in Unix milliseconds.
   */
  created: number;
  /**
   * The time of its last event, in Unix milliseconds.
   */
  updated: number;
  /**
   * The session that it was forked from.
   */
  forked_from?: string | null;
  /**
   * The root of its worktree, if it has one. `cwd` is then the folder in the checkout.
   */
  worktree?: string | null;
  /**
   * The name that it shares with the other attempts at its task.
   */
  comparison?: string | null;
  /**
   * Why it cannot be resumed, if its record cannot be read. The other fields then come from its log.
   */
  damaged?: string | null;
}
/**
 * Everything that a caller can choose of a session. Each field is named for its flag, and may be left out.
 */
export interface NewSession {
  /**
   * By default a resumed session's own, the configured one, or the first usable.
   */
  engine?: string | null;
  /**
   * Direct's is `PROVIDER/NAME`.
   */
  model?: string | null;
  /**
   * How hard the model thinks, such as `low` or `high`. An empty string stands for the engine's default.
   */
  effort?: string | null;
  /**
   * Where a turn goes on when its engine is out of quota, overloaded or logged out: each `ENGINE` or `ENGINE:MODEL`.
   */
  fallback?: string[] | null;
  /**
   * More arguments for the CLI of the engine that the session opens on.
   */
  engine_args?: string[] | null;
  /**
   * The working directory. By default a resumed session's own.
   */
  cwd?: string | null;
  /**
   * More folders for the workspace.
   */
  add_dirs?: string[] | null;
  /**
   * Gives a new session a git worktree of its own, which starts from the checkout as it is.
   */
  worktree?: boolean | null;
  /**
   * With `false`, no checkpoints are taken, so that turns have no `changes` and cannot be undone.
   */
  checkpoints?: boolean | null;
  /**
   * What the agent may do unasked. By default a resumed session's own level, or else `workspace`.
   */
  access?: Access | null;
  /**
   * What happens when it wants more.
   */
  approve?: Approve | null;
  /**
   * Lets commands in the sandbox use the network.
   */
  network?: boolean | null;
  /**
   * Standing approvals, each for the simple commands that match a pattern such as `cargo fetch*`.
   */
  allow_commands?: string[] | null;
  /**
   * Lets the repository's hooks, MCP servers and settings load.
   */
  trust?: boolean | null;
  /**
   * Text for the rules: one string or several.
   */
  rules?: Texts | null;
  /**
   * Text for the context: one string or several.
   */
  context?: Texts | null;
  /**
   * Text for the memory: one string or several.
   */
  memory?: Texts | null;
  /**
   * With `false`, only that text is sent, and the engine loads none of the project's files either.
   */
  discovery?: boolean | null;
  /**
   * The seconds that each turn may take.
   */
  timeout?: number | null;
  /**
   * The seconds that the engine may stay silent: 600 by default.
   */
  idle_timeout?: number | null;
  /**
   * The model requests of each turn.
   */
  max_steps?: number | null;
  /**
   * The tokens of each turn, input and output together.
   */
  max_tokens?: number | null;
  /**
   * The cost of each turn, in US dollars.
   */
  max_cost?: number | null;
  /**
   * A JSON Schema that every answer must fit.
   */
  schema?: unknown;
  /**
   * MCP servers to connect to, by name.
   */
  mcp_servers?: {
    [k: string]: McpServer;
  } | null;
  /**
   * The caller's own tools.
   */
  tools?: CallerTool[] | null;
  /**
   * Adds the engine's own frames to the stream.
   */
  raw?: boolean | null;
  /**
   * Spends one more model call after each turn, to propose facts worth keeping.
   */
  learn?: boolean | null;
  /**
   * The name in a list of sessions. By default the start of the first prompt.
   */
  title?: string | null;
  /**
   * A name that the attempts at one task share, so that the console shows them side by side.
   */
  comparison?: string | null;
  /**
   * The id for a new session: up to 64 letters, digits and `-`.
   */
  id?: string | null;
  /**
   * The id of a stored session to go on with.
   */
  session?: string | null;
  /**
   * Goes on with the working directory's latest session, or else with its repository's.
   */
  continue?: boolean | null;
  /**
   * Leaves the earlier session as it is, and goes on in a new one.
   */
  fork?: Fork | null;
  /**
   * Stores nothing.
   */
  ephemeral?: boolean | null;
}
/**
 * An MCP server, in the shape of an entry under `mcpServers`: a `command` or a `url`.
 */
export interface McpServer {
  /**
   * The transport: `stdio`, `http` or `sse`.
   */
  type?: string | null;
  /**
   * The executable.
   */
  command?: string | null;
  /**
   * Its arguments.
   */
  args?: string[];
  /**
   * Variables to add to its environment.
   */
  env?: {
    [k: string]: string;
  };
  /**
   * The address of a remote server.
   */
  url?: string | null;
  /**
   * Headers for a remote server.
   */
  headers?: {
    [k: string]: string;
  };
}
/**
 * A tool that the caller runs. Each call is a `tool_requested` event, which waits for a `tool_result` op.
 */
export interface CallerTool {
  /**
   * Up to 48 letters, digits, `_` and `-`.
   */
  name: string;
  /**
   * What it does and when to use it.
   */
  description: string;
  /**
   * A JSON Schema for its arguments, which are an object.
   */
  input_schema: unknown;
  /**
   * Whether it changes nothing. Such a tool may run in parallel, and under read-only access.
   */
  read_only?: boolean;
  /**
   * Whether each call needs approval, except under full access.
   */
  needs_approval?: boolean;
}
/**
 * What an op did, as a program in another process is told. Whatever becomes of a turn is in the events.
 */
export interface OpResult {
  /**
   * For a prompt, the `request_id` of its `turn_started`. One is made if the prompt has none.
   */
  request_id?: string | null;
  /**
   * For a cancel, whether there was such a turn to cancel.
   */
  cancelled?: boolean | null;
  /**
   * For an undo or a redo, what it did or would do.
   */
  reverted?: Reverted | null;
  /**
   * For a diff, a patch that `git apply` takes in the project's root.
   */
  patch?: string | null;
  /**
   * For an apply, what it did to the checkout.
   */
  applied?: Restored | null;
  /**
   * For a check, how it went.
   */
  checked?: Checked | null;
}
/**
 * What an undo, a redo or an apply does to the files.
 */
export interface Restored {
  /**
   * The changes.
   */
  changes?: Change[];
  /**
   * The files that stay as they are: those that no checkpoint could keep, and those that cannot be written.
   */
  left?: string[];
}
/**
 * How a check went.
 */
export interface Checked {
  /**
   * Whether the command exited with 0.
   */
  passed: boolean;
  /**
   * The end of what it printed.
   */
  output: string;
}
/**
 * The turn is running or queued. Whatever becomes of it is in the events.
 */
export interface TurnAccepted {
  /**
   * The `request_id` of its `turn_started`. One is made if the prompt has none.
   */
  request_id: string;
}
/**
 * What one turn asks for. A string converts into one.
 */
export interface NewTurn {
  /**
   * The prompt, which reaches the model verbatim.
   */
  text?: string;
  /**
   * Whether a person typed it, so that a leading `/name` invokes that skill, if there is one.
   */
  typed?: boolean;
  /**
   * An id that `turn_started` repeats. One that the session has seen before starts nothing.
   */
  request_id?: string | null;
  /**
   * Switches the session's engine, from this turn on.
   */
  engine?: string | null;
  /**
   * Switches the engine's model, from this turn on.
   */
  model?: string | null;
  /**
   * How hard the model thinks in this turn alone, in place of the session's effort.
   */
  effort?: string | null;
  /**
   * A skill to invoke, with the text as its arguments.
   */
  skill?: string | null;
  images?: Attachment[] | null;
  /**
   * A JSON Schema that the answer must fit, in place of the session's.
   */
  schema?: unknown;
}
/**
 * The answer to an `approval_requested` event.
 */
export interface NewAnswer {
  /**
   * That event's `id`.
   */
  id: string;
  /**
   * Whether the call may go on.
   */
  decision: Decision;
  /**
   * The choices for each question, by its id. In JSON a single choice may be a bare string.
   */
  answers?: {
    [k: string]: string[];
  };
  /**
   * Words for the model, such as why the call was denied.
   */
  message?: string | null;
}
/**
 * A message for the running turn.
 */
export interface NewSteer {
  /**
   * It reaches the model verbatim.
   */
  text: string;
}
/**
 * What a cancel did.
 */
export interface Cancellation {
  /**
   * Whether this server was running a turn of the session.
   */
  cancelled: boolean;
}
/**
 * Which queued prompt to take back.
 */
export interface Withdrawal {
  request_id: string;
}
/**
 * Some whole turns of a session, with the events between them.
 */
export interface History {
  /**
   * The oldest first. A delta is left out if a later event holds its whole text.
   */
  events: Event[];
  /**
   * Whether the log has turns before these.
   */
  has_earlier: boolean;
}
/**
 * What a session has used.
 */
export interface Totals {
  /**
   * The sum of its `usage` events.
   */
  usage: Usage;
  /**
   * The allowance that its present engine last reported.
   */
  quota?: Quota | null;
}
/**
 * Changes, as `git apply` takes them in the project's root.
 */
export interface Patch {
  patch: string;
}
/**
 * What could be read, and what could not.
 */
export interface MemoryListing {
  /**
   * In a stable order.
   */
  entries: Memory[];
  /**
   * For each file that was left out, the cause and the fix.
   */
  problems: string[];
}
/**
 * Something worth knowing in later sessions.
 */
export interface Memory {
  /**
   * Its file's name, without `.md`.
   */
  name: string;
  /**
   * What sort of thing it is.
   */
  kind: MemoryKind;
  /**
   * Whose it is.
   */
  shelf: Shelf;
  /**
   * What it says.
   */
  text: string;
  /**
   * Its file.
   */
  path: string;
}
/**
 * A memory or an item that fits a search.
 */
export interface Hit {
  /**
   * The memory's name, or the item's slug.
   */
  name: string;
  /**
   * What it is, in words, such as `project command` or `knowledge item`.
   */
  sort: string;
  /**
   * The memory's text, or the item's title and summary.
   */
  text: string;
  /**
   * Its file or folder.
   */
  path: string;
}
/**
 * What could be read, and what could not.
 */
export interface ItemListing {
  /**
   * In a stable order.
   */
  entries: Item[];
  /**
   * For each file that was left out, the cause and the fix.
   */
  problems: string[];
}
/**
 * A body of knowledge: a summary that turns are given, and artifacts to read on demand.
 */
export interface Item {
  /**
   * Its folder's name.
   */
  slug: string;
  /**
   * Its title, or else its slug.
   */
  title: string;
  /**
   * Its summary, which may be empty.
   */
  summary: string;
  /**
   * Whether only a sync may change it.
   */
  system: boolean;
  /**
   * The references that could be understood.
   */
  references: Reference[];
  /**
   * The paths of its files under `artifacts/`.
   */
  artifacts: string[];
  /**
   * When it last changed or was confirmed, in Unix milliseconds.
   */
  modified?: number | null;
  /**
   * Its folder.
   */
  path: string;
  /**
   * Its `metadata.json`, as it stands.
   */
  metadata: {
    [k: string]: unknown;
  };
}
/**
 * Where an item's knowledge came from.
 */
export interface Reference {
  /**
   * What `value` is.
   */
  type: ReferenceKind;
  /**
   * A path, an id or a URL.
   */
  value: string;
}
/**
 * One of an item's files.
 */
export interface Artifact {
  text: string;
}
/**
 * What the gate did. With no `changes`, things were already as asked.
 */
export interface Receipt {
  /**
   * What happened, in a sentence.
   */
  message: string;
  /**
   * The memory's name, the item's slug or the rule file's name.
   */
  name: string;
  /**
   * If the change waits for the user, the id of its proposal.
   */
  proposal?: string | null;
  /**
   * The files that changed, or that would.
   */
  changes: Change[];
  /**
   * Where the version that it replaced is kept.
   */
  replaced?: string | null;
  /**
   * What the user should know.
   */
  warnings: string[];
}
/**
 * What could be read, and what could not.
 */
export interface ProposalListing {
  /**
   * In a stable order.
   */
  entries: Proposal[];
  /**
   * For each file that was left out, the cause and the fix.
   */
  problems: string[];
}
/**
 * A change that an agent asked for, and that waits for the user.
 */
export interface Proposal {
  /**
   * The id that accepts or rejects it.
   */
  id: string;
  /**
   * What it asks, in a few words.
   */
  title: string;
  /**
   * When it was made, in Unix milliseconds.
   */
  created: number;
  /**
   * The root of the project in which it was made.
   */
  root: string;
  /**
   * The change itself.
   */
  edit: Edit;
  /**
   * What accepting it would do to the files as they now stand.
   */
  changes: Change[];
  /**
   * Why it can no longer be accepted, if it cannot.
   */
  problem?: string | null;
}
/**
 * AG-UI's `RunAgentInput`. The session holds the history, so only the messages at the end are read.
 */
export interface AgUiRunInput {
  threadId: string;
  runId: string;
  messages: unknown[];
  tools?: unknown[];
  context?: unknown[];
  resume?: unknown[] | null;
}
