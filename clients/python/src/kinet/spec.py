"""What a session takes.

Written by generate_types.py from schemas/openapi.json. Do not edit.
"""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Literal, TypeAlias, TypedDict

Access: TypeAlias = Literal["read-only", "workspace", "full"]
"""What the agent may do. The levels are ordered from narrow to wide."""

Approve: TypeAlias = Literal["deny", "allow", "ask"]
"""What happens when the agent wants more than its access level allows unasked."""

Texts: TypeAlias = str | Sequence[str]


class McpServer(TypedDict, total=False):
    """An MCP server, in the shape of an entry under `mcpServers`: a `command` or a `url`."""

    type: str | None
    """The transport: `stdio`, `http` or `sse`."""
    command: str | None
    """The executable."""
    args: Sequence[str]
    """Its arguments."""
    env: Mapping[str, str]
    """Variables to add to its environment."""
    url: str | None
    """The address of a remote server."""
    headers: Mapping[str, str]
    """Headers for a remote server."""


Fork: TypeAlias = str | bool
"""Which session to branch off."""

Attachment: TypeAlias = Mapping[str, Any] | str
"""A PNG, JPEG, GIF or WebP image. Only `kinet chat --json` takes a path."""

Decision: TypeAlias = Literal["allow", "allow_session", "deny", "unknown"]
"""Whether a call may go on."""


class SessionSpec(TypedDict, total=False):
    """Everything that a caller can choose of a session. Each field is named for its flag, and may be left out."""

    engine: str | None
    """By default a resumed session's own, the configured one, or the first usable."""
    model: str | None
    """Direct's is `PROVIDER/NAME`."""
    effort: str | None
    """How hard the model thinks, such as `low` or `high`. An empty string stands for the engine's default."""
    fallback: Sequence[str] | None
    """
    Where a turn goes on when its engine is out of quota, overloaded or logged out: each `ENGINE` or
    `ENGINE:MODEL`.
    """
    engine_args: Sequence[str] | None
    """More arguments for the CLI of the engine that the session opens on."""
    cwd: str | PathLike[str] | None
    """The working directory. By default a resumed session's own."""
    add_dirs: Sequence[str | PathLike[str]] | None
    """More folders for the workspace."""
    worktree: bool | None
    """Gives a new session a git worktree of its own, which starts from the checkout as it is."""
    checkpoints: bool | None
    """With `false`, no checkpoints are taken, so that turns have no `changes` and cannot be undone."""
    access: Access | None
    """What the agent may do unasked. By default a resumed session's own level, or else `workspace`."""
    approve: Approve | None
    """What happens when it wants more."""
    network: bool | None
    """Lets commands in the sandbox use the network."""
    allow_commands: Sequence[str] | None
    """Standing approvals, each for the simple commands that match a pattern such as `cargo fetch*`."""
    trust: bool | None
    """Lets the repository's hooks, MCP servers and settings load."""
    rules: Texts | None
    """Text for the rules: one string or several."""
    context: Texts | None
    """Text for the context: one string or several."""
    memory: Texts | None
    """Text for the memory: one string or several."""
    discovery: bool | None
    """With `false`, only that text is sent, and the engine loads none of the project's files either."""
    timeout: float | None
    """The seconds that each turn may take."""
    idle_timeout: float | None
    """The seconds that the engine may stay silent: 600 by default."""
    max_steps: int | None
    """The model requests of each turn."""
    max_tokens: int | None
    """The tokens of each turn, input and output together."""
    max_cost: float | None
    """The cost of each turn, in US dollars."""
    schema: Any
    """A JSON Schema that every answer must fit."""
    mcp_servers: Mapping[str, McpServer] | None
    """MCP servers to connect to, by name."""
    raw: bool | None
    """Adds the engine's own frames to the stream."""
    learn: bool | None
    """Spends one more model call after each turn, to propose facts worth keeping."""
    title: str | None
    """The name in a list of sessions. By default the start of the first prompt."""
    comparison: str | None
    """A name that the attempts at one task share, so that the console shows them side by side."""
    id: str | None
    """The id for a new session: up to 64 letters, digits and `-`."""
    session: str | None
    """The id of a stored session to go on with."""
    continue_: bool | None
    """Goes on with the working directory's latest session, or else with its repository's."""
    fork: Fork | None
    """Leaves the earlier session as it is, and goes on in a new one."""
    ephemeral: bool | None
    """Stores nothing."""


class PromptOptions(TypedDict, total=False):
    """Start a turn, or queue it."""

    typed: bool
    """Whether a person typed it, so that a leading `/name` invokes that skill, if there is one."""
    request_id: str | None
    """An id that `turn_started` repeats. One that the session has seen before starts nothing."""
    engine: str | None
    """Switches the session's engine, from this turn on."""
    model: str | None
    """Switches the engine's model, from this turn on."""
    effort: str | None
    """How hard the model thinks in this turn alone, in place of the session's effort."""
    skill: str | None
    """A skill to invoke, with the text as its arguments."""
    images: Sequence[Attachment] | None
    schema: Any
    """A JSON Schema that the answer must fit, in place of the session's."""


class Answer(TypedDict, total=False):
    """Answer an approval."""

    decision: Decision
    """Whether the call may go on."""
    answers: Mapping[str, Sequence[str]]
    """The choices for each question, by its id. In JSON a single choice may be a bare string."""
    message: str | None
    """Words for the model, such as why the call was denied."""
