import type { ApprovalRequested, NewAnswer, NewSession, Op, ToolStarted } from "./protocol.js";
import type { Schema } from "./schema.js";
import type { Tool } from "./tool.js";

/** The fields of one kind of op. */
export type OpFields<Type extends Op["type"]> = Omit<Extract<Op, { type: Type }>, "type">;

/** `true` allows once and `false` denies. The longer forms can last, give a reason, or answer questions. */
export type Answer = boolean | NewAnswer["decision"] | Omit<NewAnswer, "id">;

/** What a tool or an approval callback gets beside its input. */
export interface CallContext {
  /** The id of the call or the approval, as in the events. */
  id: string;
  /** Aborts once nobody waits for the result, as when the turn is cancelled. */
  signal: AbortSignal;
}

export interface ApprovalContext extends CallContext {
  /** The call that needs the approval, with its tool's `name` and its `input`. */
  call?: ToolStarted;
}

export type ApprovalCallback = (request: ApprovalRequested, context: ApprovalContext) => Answer | Promise<Answer>;

/** How to reach kinet. Without `server`, its binary is started. */
export interface Connection {
  /** The address of a `kinet serve`. */
  server?: string | URL;
  /** The token that the server printed. */
  token?: string;
  /** How many seconds to try to reach a server that was lost. The default is 30. */
  reconnect_timeout?: number;
  /** The binary's whole environment. The default is this process's. */
  env?: Record<string, string | undefined>;
}

export interface SessionOptions extends Omit<NewSession, "tools">, Connection {
  /** Functions that the agent may call. */
  tools?: Tool[];
  /** Decides what the agent asks for. Without it, and without `approve`, all is denied. */
  on_approval?: ApprovalCallback;
  /** Closes the session. */
  signal?: AbortSignal;
}

export interface TurnOptions<Output = unknown> extends Omit<OpFields<"prompt">, "text"> {
  /** The shape of the answer, such as a zod schema. It types and parses the result's `output`. */
  output?: Schema<Output>;
  /** Cancels the turn, which then rejects with the signal's reason. */
  signal?: AbortSignal;
}

export interface RunOptions<Output = unknown> extends SessionOptions, TurnOptions<Output> {}

export interface Settings extends Omit<OpFields<"configure">, "tools"> {
  tools?: Tool[];
}
