import { ConflictError, InputTooLargeError, invalid, messageOf } from "./errors.js";
import type { Link } from "./link.js";
import type { Answer, ApprovalCallback } from "./options.js";
import type { Event, Op, ToolStarted } from "./protocol.js";
import type { Tool } from "./tool.js";

type Request = Extract<Event, { type: "tool_requested" | "approval_requested" }>;

export function answerOp(id: string, answer: Answer): Op {
  if (typeof answer === "boolean") return { type: "answer", id, decision: answer ? "allow" : "deny" };
  if (typeof answer === "string") return { type: "answer", id, decision: answer };
  if (!answer?.decision) throw invalid("an approval's answer must be true, false, a decision, or { decision }.");
  return { ...answer, type: "answer", id };
}

/** Runs the user's tools and approval callback for one turn. */
export class Responder {
  readonly #waiting = new Map<string, Request>();
  readonly #running = new Map<string, AbortController>();
  readonly #calls = new Map<string, ToolStarted>();

  constructor(
    private readonly link: Link,
    private readonly tools: Tool[],
    private readonly onApproval: ApprovalCallback | undefined,
    private readonly onFailure: (error: unknown) => void,
  ) {}

  note(event: Event): void {
    if (event.type === "tool_started") {
      this.#calls.set(event.id, event);
    } else if (event.type === "tool_requested" || (event.type === "approval_requested" && !event.settled)) {
      this.#waiting.set(`${event.type} ${event.id}`, event);
    } else if (event.type === "tool_completed") {
      this.#calls.delete(event.id);
      this.#forget(`tool_requested ${event.id}`);
    } else if (event.type === "approval_resolved") {
      this.#forget(`approval_requested ${event.id}`);
    }
  }

  /** Starts on the requests that are still open. Call it only at the present, so that old ones do not run again. */
  respond(): void {
    for (const [key, request] of this.#waiting) {
      const controller = new AbortController();
      this.#running.set(key, controller);
      const { signal } = controller;
      const responded = request.type === "tool_requested" ? this.#call(request, signal) : this.#ask(request, signal);
      responded.catch((error) => signal.aborted || this.onFailure(error));
    }
    this.#waiting.clear();
  }

  stop(): void {
    this.#waiting.clear();
    for (const key of this.#running.keys()) this.#forget(key);
  }

  #forget(key: string): void {
    this.#waiting.delete(key);
    this.#running.get(key)?.abort();
    this.#running.delete(key);
  }

  async #call({ id, name, input }: Request & { type: "tool_requested" }, signal: AbortSignal): Promise<void> {
    const fail = (error: unknown) =>
      this.#send({ type: "tool_result", id, output: messageOf(error), failed: true }, signal);
    let output: unknown;
    try {
      const tool = this.tools.find(({ declaration }) => declaration.name === name);
      if (!tool) throw new Error(`The program has no tool named ${name}.`);
      // Here, so that a value with no JSON form fails the call and not the turn.
      output = JSON.parse(JSON.stringify((await tool.call(input, { id, signal })) ?? ""));
    } catch (error) {
      return fail(error);
    }
    await this.#send({ type: "tool_result", id, output }, signal).catch((error) => {
      if (error instanceof InputTooLargeError) return fail(error);
      throw error;
    });
  }

  async #ask(request: Request & { type: "approval_requested" }, signal: AbortSignal): Promise<void> {
    if (!this.onApproval) return;
    const answer = await this.onApproval(request, { id: request.id, signal, call: this.#calls.get(request.tool_id) });
    await this.#send(answerOp(request.id, answer), signal);
  }

  async #send(op: Op, signal: AbortSignal): Promise<void> {
    if (signal.aborted) return;
    try {
      await this.link.send(op);
    } catch (error) {
      // A cancel, the policy or another client settled it first.
      if (!(error instanceof ConflictError)) throw error;
    }
  }
}
