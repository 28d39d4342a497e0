// What the scripted model is told to do, and what it reports. docs/testing.md describes each step.

/** The response to one request: a text, a list of steps, or the long form. */
export type Reply = string | Step[] | FullReply;

export interface FullReply {
  steps: Step[];
  usage?: { input_tokens?: number; cache_read_tokens?: number; output_tokens?: number };
  /** Whether it also answers every later request. */
  repeat?: boolean;
}

export type Step =
  | { text: string }
  | { reasoning: string }
  | { call: Call }
  | { pause_ms: number }
  | { error: { status: number; message: string; code?: string; retry_after?: number } }
  | "disconnect"
  | "max_tokens"
  | "refusal";

/** Each engine gets a call under its own tool's name. */
export type Call =
  | { read: { path: string } }
  | { write: { path: string; content: string } }
  | { edit: { path: string; old: string; new: string } }
  | { shell: { command: string } }
  | { plan: { steps: string[] } }
  | { agent: { prompt: string; reply: FullReply[] } }
  | { named: { name: string; input: unknown } };

/** One request to the model, in the same shape for every API. */
export interface ModelRequest {
  api: string;
  path: string;
  model: string;
  purpose: string;
  /** Set on a sub-agent's requests. */
  agent?: string | null;
  /** All of its text, with earlier tool calls and their results. */
  text: string;
  system: string;
  messages: { role: string; text: string }[];
  /** The names of the tools on offer. */
  tools: string[];
  /** The request as it was sent. */
  body: unknown;
}
