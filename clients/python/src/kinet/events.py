"""What a turn emits.

Written by generate_types.py from schemas/openapi.json. Do not edit.
"""

from __future__ import annotations

from typing import Any, Literal, TypeAlias

from ._record import Record, empty, renamed

Access: TypeAlias = Literal["read-only", "workspace", "full"]
"""What the agent may do. The levels are ordered from narrow to wide."""

Block: TypeAlias = Literal["rules", "context", "memory", "unknown"]
"""The three kinds of guidance, in the order of delivery."""

PieceStatus: TypeAlias = Literal["injected", "cut", "native", "listed", "unchanged", "duplicate", "skipped", "unknown"]
"""Whether and how a piece reaches the model."""


class PieceReport(Record):
    """What became of a [`Piece`]."""

    source: str
    """A path from the repository root, or `~/…`, or a label such as `docs-map`."""
    block: Block
    """The block that it belongs to."""
    status: PieceStatus
    """Whether and how it reaches the model."""
    chars: int
    """Its size in characters, without the heading."""
    sent_chars: int
    """How many of those kinet sent with this turn."""
    reason: str | None = None
    """Why, for every status but `injected`."""
    globs: list[str] = empty(list)
    """The patterns of a conditional rule, as written."""
    description: str | None = None
    """The description of a conditional rule, as written."""


ErrorKind: TypeAlias = Literal[
    "not_installed",
    "auth",
    "rate_limited",
    "quota",
    "overloaded",
    "network",
    "input_too_large",
    "invalid_request",
    "unsupported",
    "prompt_refused",
    "session_not_found",
    "session_busy",
    "limit_reached",
    "output_schema",
    "timeout",
    "engine_exited",
    "interrupted",
    "storage",
    "conflict",
    "other",
]
"""The class of an [`Error`], the same on every engine."""


class Error(Record):
    """A failure, from a library call or inside a `turn_ended` event. The message names the cause and the fix."""

    kind: ErrorKind
    """What went wrong, for a program to branch on."""
    message: str
    """What went wrong, for a person."""
    retryable: bool = False
    """Whether the same request may succeed later."""
    retry_at: int | None = None
    """When to try again, in Unix milliseconds, if the provider said."""


ToolKind: TypeAlias = Literal["read", "edit", "search", "execute", "fetch", "agent", "other"]
"""What sort of thing a tool does."""

ToolStatus: TypeAlias = Literal["ok", "failed", "denied", "held", "cancelled", "unknown"]
"""How a tool call ended."""

ChangeKind: TypeAlias = Literal["add", "modify", "delete", "move", "unknown"]
"""What a [`Change`] does to its file."""


class Change(Record):
    """A change to one file, made or proposed."""

    path: str
    """The file's absolute path."""
    kind: ChangeKind
    """What happens to it."""
    from_: str | None = renamed("from")
    """For a move, where it was."""
    diff: str | None = None
    """A unified diff."""
    truncated: bool = False
    """Whether the diff was cut."""
    unkept: bool = False
    """Whether the file is too large for a checkpoint, or cannot be read. An undo leaves such a file as it is."""


class Question(Record):
    """A question from the agent."""

    id: str
    """Its key in [`Answer::answers`]."""
    text: str
    """The question."""
    options: list[str] = empty(list)
    """Suggested answers. Any other text is an answer too."""
    multiple: bool = False
    """Whether several may be chosen."""


Decision: TypeAlias = Literal["allow", "allow_session", "deny", "unknown"]
"""Whether a call may go on."""

DecidedBy: TypeAlias = Literal["user", "policy", "cancel", "unknown"]
"""Who resolved an approval."""

PlanStatus: TypeAlias = Literal["pending", "in_progress", "completed", "unknown"]
"""How far a [`PlanStep`] is."""


class PlanStep(Record):
    """One step of a [`Plan`]."""

    text: str
    """What is to be done."""
    status: PlanStatus
    """How far it is."""


NoticeLevel: TypeAlias = Literal["info", "warning", "unknown"]
"""How much a [`Notice`] matters."""

Outcome: TypeAlias = Literal["completed", "cancelled", "failed", "unknown"]
"""How a turn ended."""

StopReason: TypeAlias = Literal["end_turn", "max_tokens", "max_steps", "refusal", "unknown"]
"""Why the model stopped."""


class Usage(Record):
    """Tokens and cost. The four token counts are disjoint, and what the engine does not report is `None`."""

    input_tokens: int | None = None
    """Input that was neither read from the cache nor written to it."""
    cache_read_tokens: int | None = None
    """Input read from the cache."""
    cache_write_tokens: int | None = None
    """Input written to the cache."""
    output_tokens: int | None = None
    """Output, reasoning included."""
    cost_usd: float | None = None
    """Cost in US dollars."""
    model: str | None = None
    """The model in use. A level, not an increment."""
    context_tokens: int | None = None
    """The conversation's size. A level."""
    context_window: int | None = None
    """The most that the model can hold. A level."""


class Reverted(Record):
    """An undo, or the redo that takes it back."""

    turns: list[int]
    """The turns that no longer count or, after a redo, that count again."""
    redo: bool = False
    """Whether it is a redo."""
    changes: list[Change] = empty(list)
    """The changes."""
    left: list[str] = empty(list)
    """The files that stay as they are: those that no checkpoint could keep, and those that cannot be written."""
    _nested = {"changes": Change}


class Restored(Record):
    """What an undo, a redo or an apply does to the files."""

    changes: list[Change] = empty(list)
    """The changes."""
    left: list[str] = empty(list)
    """The files that stay as they are: those that no checkpoint could keep, and those that cannot be written."""
    _nested = {"changes": Change}


class Checked(Record):
    """How a check went."""

    passed: bool
    """Whether the command exited with 0."""
    output: str
    """The end of what it printed."""


class BaseEvent(Record):
    """An [`AgentEvent`] with its place in a session. It serializes to one flat JSON object."""

    seq: int | None = None
    """Its number, from 1 and gapless through the session. Only `raw` events have none."""
    session: str
    """The session's id."""
    turn: int | None = None
    """The turn, from 1. An event between turns has none."""
    time: int
    """Unix time in milliseconds."""
    agent: str | None = None
    """For a sub-agent's event, the id of the tool call that started the sub-agent."""


class TurnStarted(BaseEvent):
    """The first event of every turn."""

    type: Literal["turn_started"]
    schema: int
    """The version of the event format."""
    engine: str
    """The engine's name."""
    cwd: str
    """The working directory."""
    access: Access
    """What the agent may do."""
    prompt: str
    """The caller's prompt, without injected text."""
    attachments: list[str] = empty(list)
    """The names of the attached images."""
    request_id: str | None = None
    """The caller's own id for this turn."""
    forked_from: str | None = None
    """On the first turn of a fork, the session that it came from."""


class ContextInjected(BaseEvent):
    """What guidance the turn was given."""

    type: Literal["context_injected"]
    channel: str
    """How it travels: `system_prompt`, `append_system_prompt` or `prompt_prefix` on the built-in engines."""
    pieces: list[PieceReport]
    """What became of each piece."""
    _nested = {"pieces": PieceReport}


class EngineReady(BaseEvent):
    """The engine is up."""

    type: Literal["engine_ready"]
    version: str | None = None
    """The engine's version."""
    model: str | None = None
    """The model that it uses."""
    engine_session: str | None = None
    """The engine's own id for the conversation."""
    auth: str | None = None
    """Where its credentials come from, such as a variable's name. Never a secret."""


class EngineSwitched(BaseEvent):
    """The turn goes on with another engine or model."""

    type: Literal["engine_switched"]
    from_: str = renamed("from")
    """The engine that failed."""
    to: str
    """The engine that goes on."""
    model: str | None = None
    """Its model, if one was chosen."""
    error: Error
    """The failure."""
    _nested = {"error": Error}


class TextDelta(BaseEvent):
    """More of a text."""

    type: Literal["text_delta"]
    id: str
    """The text, reasoning block or tool call that it belongs to."""
    text: str
    """The characters."""


class TextCompleted(BaseEvent):
    """A whole text, which replaces its deltas."""

    type: Literal["text_completed"]
    id: str
    """The text, reasoning block or tool call that it belongs to."""
    text: str
    """The characters."""


class ReasoningDelta(BaseEvent):
    """More of the model's reasoning."""

    type: Literal["reasoning_delta"]
    id: str
    """The text, reasoning block or tool call that it belongs to."""
    text: str
    """The characters."""


class ReasoningCompleted(BaseEvent):
    """A whole block of reasoning, which replaces its deltas."""

    type: Literal["reasoning_completed"]
    id: str
    """The text, reasoning block or tool call that it belongs to."""
    text: str
    """The characters."""


class Retracted(BaseEvent):
    """A retry made a text void. This closes it."""

    type: Literal["retracted"]
    id: str
    """The text or reasoning block that is void."""


class Steered(BaseEvent):
    """The engine took a message in mid-turn."""

    type: Literal["steered"]
    text: str
    """The message."""


class ToolStarted(BaseEvent):
    """A tool call began."""

    type: Literal["tool_started"]
    id: str
    """The call's id."""
    name: str
    """The engine's own name for the tool."""
    kind: ToolKind
    """What sort of thing it does, the same on every engine."""
    title: str
    """One line for a person: the command, the path from the working directory, or else the tool's name."""
    input: Any = None
    """The arguments, in the engine's own shape."""
    paths: list[str] = empty(list)
    """The absolute paths that it touches, where known."""
    command: str | None = None
    """The shell command, as the model wrote it."""


class ToolRequested(BaseEvent):
    """A call of one of the caller's own tools waits for its result."""

    type: Literal["tool_requested"]
    id: str
    """The id to answer to, which is that of the call. It has started, and has any approval that it needs."""
    name: str
    """The tool."""
    input: Any
    """Its arguments, whole."""


class ToolOutput(BaseEvent):
    """Live output of a tool call."""

    type: Literal["tool_output"]
    id: str
    """The text, reasoning block or tool call that it belongs to."""
    text: str
    """The characters."""


class ToolCompleted(BaseEvent):
    """A tool call ended."""

    type: Literal["tool_completed"]
    id: str
    """The call's id."""
    status: ToolStatus
    """How it ended."""
    output: str | None = None
    """What it printed or returned."""
    truncated: bool = False
    """Whether the output was cut."""
    exit_code: int | None = None
    """A command's exit status."""
    changes: list[Change] = empty(list)
    """The files that it changed."""
    _nested = {"changes": Change}


class ApprovalRequested(BaseEvent):
    """The agent waits for permission or for answers."""

    type: Literal["approval_requested"]
    id: str
    """The id to answer to. The runner sets it."""
    tool_id: str
    """The tool call that waits. It has already started."""
    kind: ToolKind
    """What sort of thing the call does."""
    title: str
    """One line for a person."""
    reason: str | None = None
    """Why it needs approval."""
    command: str | None = None
    """The command that would run."""
    grants: list[str] = empty(list)
    """
    What the command would get beyond its sandbox, each in a few words, where the engine asks for no more than
    that.
    """
    changes: list[Change] = empty(list)
    """The changes that would be made."""
    questions: list[Question] = empty(list)
    """The agent's questions to the user."""
    settled: bool = False
    """Whether the policy decides it, so that its `approval_resolved` follows at once and nobody need be asked."""
    _nested = {"changes": Change, "questions": Question}


class ApprovalResolved(BaseEvent):
    """That wait ended."""

    type: Literal["approval_resolved"]
    id: str
    """The request's id."""
    decision: Decision
    """Whether the call may go on."""
    answers: dict[str, list[str]] = empty(dict)
    """The choices for each question, by its id. In JSON a single choice may be a bare string."""
    message: str | None = None
    """Words for the model, such as why the call was denied."""
    by: DecidedBy
    """Who decided."""


class PlanUpdated(BaseEvent):
    """The agent's whole plan, as it now stands."""

    type: Literal["plan_updated"]
    steps: list[PlanStep]
    """The steps, in order."""
    _nested = {"steps": PlanStep}


class UsageEvent(BaseEvent):
    """Tokens and cost since the last such event."""

    type: Literal["usage"]
    input_tokens: int | None = None
    """Input that was neither read from the cache nor written to it."""
    cache_read_tokens: int | None = None
    """Input read from the cache."""
    cache_write_tokens: int | None = None
    """Input written to the cache."""
    output_tokens: int | None = None
    """Output, reasoning included."""
    cost_usd: float | None = None
    """Cost in US dollars."""
    model: str | None = None
    """The model in use. A level, not an increment."""
    context_tokens: int | None = None
    """The conversation's size. A level."""
    context_window: int | None = None
    """The most that the model can hold. A level."""


class Quota(BaseEvent):
    """The account's allowance has changed."""

    type: Literal["quota"]
    used: float | None = None
    """The share that is used, from 0 to 1."""
    resets_at: int | None = None
    """When it starts afresh, in Unix milliseconds."""
    overage: bool = False
    """Whether requests are now paid for as extra usage."""


class Compacted(BaseEvent):
    """The conversation was shortened to fit the model."""

    type: Literal["compacted"]
    before_tokens: int | None = None
    """The conversation's size before."""
    after_tokens: int | None = None
    """Its size after."""


class Notice(BaseEvent):
    """Something to know that does not end the turn."""

    type: Literal["notice"]
    level: NoticeLevel
    """How much it matters."""
    code: str
    """A stable name for its cause, such as `retry`."""
    message: str
    """The notice in words."""


class Raw(BaseEvent):
    """The engine's own frame, on request. It is never logged."""

    type: Literal["raw"]
    frame: Any
    """The engine's line: its JSON value, or a string if it was not JSON."""


class TurnEnded(BaseEvent):
    """The last event of every turn."""

    type: Literal["turn_ended"]
    outcome: Outcome
    """How it ended."""
    stop_reason: StopReason | None = None
    """Why the model stopped."""
    text: str | None = None
    """The final answer."""
    output: Any = None
    """The structured answer, checked against the turn's schema."""
    changes: list[Change] | None = None
    """The turn's net effect on the workspace, whatever made it. Absent if the turn has no checkpoint."""
    usage: Usage | None = None
    """The sum of this turn's `usage` events."""
    denied: int = 0
    """How many tool calls were denied. A lower bound, since an engine may not show them all."""
    duration_ms: int = 0
    """How long the turn took."""
    error: Error | None = None
    """Why it failed."""
    _nested = {"changes": Change, "usage": Usage, "error": Error}


class RevertedEvent(BaseEvent):
    """Turns were undone or redone. This comes between turns."""

    type: Literal["reverted"]
    turns: list[int]
    """The turns that no longer count or, after a redo, that count again."""
    redo: bool = False
    """Whether it is a redo."""
    changes: list[Change] = empty(list)
    """The changes."""
    left: list[str] = empty(list)
    """The files that stay as they are: those that no checkpoint could keep, and those that cannot be written."""
    _nested = {"changes": Change}


class Unknown(BaseEvent):
    """An event from a later version."""

    type: Literal["unknown"]


Event: TypeAlias = (
    TurnStarted
    | ContextInjected
    | EngineReady
    | EngineSwitched
    | TextDelta
    | TextCompleted
    | ReasoningDelta
    | ReasoningCompleted
    | Retracted
    | Steered
    | ToolStarted
    | ToolRequested
    | ToolOutput
    | ToolCompleted
    | ApprovalRequested
    | ApprovalResolved
    | PlanUpdated
    | UsageEvent
    | Quota
    | Compacted
    | Notice
    | Raw
    | TurnEnded
    | RevertedEvent
    | Unknown
)

BY_TYPE: dict[str, type[Event]] = {
    "turn_started": TurnStarted,
    "context_injected": ContextInjected,
    "engine_ready": EngineReady,
    "engine_switched": EngineSwitched,
    "text_delta": TextDelta,
    "text_completed": TextCompleted,
    "reasoning_delta": ReasoningDelta,
    "reasoning_completed": ReasoningCompleted,
    "retracted": Retracted,
    "steered": Steered,
    "tool_started": ToolStarted,
    "tool_requested": ToolRequested,
    "tool_output": ToolOutput,
    "tool_completed": ToolCompleted,
    "approval_requested": ApprovalRequested,
    "approval_resolved": ApprovalResolved,
    "plan_updated": PlanUpdated,
    "usage": UsageEvent,
    "quota": Quota,
    "compacted": Compacted,
    "notice": Notice,
    "raw": Raw,
    "turn_ended": TurnEnded,
    "reverted": RevertedEvent,
    "unknown": Unknown,
}
