import { Demand } from "./demand.js";
import { errorFrom, invalid } from "./errors.js";
import type { Link } from "./link.js";
import type { Answer, ApprovalCallback, OpFields, SessionOptions, Settings, TurnOptions } from "./options.js";
import type { Checked, Event, Op, OpResult, Restored, Reverted } from "./protocol.js";
import { answerOp, Responder } from "./responder.js";
import { toJsonSchema } from "./schema.js";
import { declarations, type Tool } from "./tool.js";
import { Turn } from "./turn.js";

/** A conversation with a warm engine. */
export class Session implements AsyncDisposable {
  readonly id: string;
  readonly #link: Link;
  readonly #onApproval?: ApprovalCallback;
  readonly #demand = new Demand();
  readonly #unfinished = new Map<Turn, Responder>();
  readonly #stopWatching: () => void;
  #tools: Tool[];
  /** Events up to this one are history. */
  #lastSeq: number;
  #lastTurn: Promise<void> = Promise.resolve();
  #closing?: Promise<void>;

  /** @internal */
  constructor(link: Link, { tools = [], on_approval, signal }: SessionOptions) {
    this.id = link.session;
    this.#link = link;
    this.#lastSeq = link.lastSeq;
    this.#tools = tools;
    this.#onApproval = on_approval;
    this.#stopWatching = watch(signal, (reason) => void this.#close(reason));
  }

  /** Starts a turn, or queues it behind the running one. */
  turn<Output = unknown>(prompt: string, options: TurnOptions<Output> = {}): Turn<Output> {
    const { output, signal, ...fields } = options;
    if (typeof prompt !== "string") throw invalid("the prompt must be a string. The options come after it.");
    if (output && fields.schema) throw invalid("give `output` or `schema`, and not both.");
    const schema = output ? toJsonSchema(output, "`output`") : fields.schema;
    const request_id = fields.request_id ?? newRequestId();
    const turn = new Turn(request_id, output, this.#demand, () => this.#link.send({ type: "cancel", request_id }));
    if (signal?.aborted) {
      turn.fail(signal.reason);
      return turn;
    }

    const accepted = this.#send({ ...fields, type: "prompt", text: prompt, request_id, schema });
    accepted.catch((error) => turn.fail(error));
    const responder = new Responder(this.#link, this.#tools, this.#onApproval, (error) => turn.abort(error));
    const stopWatching = watch(signal, (reason) => turn.abort(reason));
    this.#unfinished.set(turn, responder);
    this.#lastTurn = this.#lastTurn
      .then(() => accepted)
      .then(() => this.#follow(turn, responder, request_id === fields.request_id))
      .catch((error) => turn.fail(error))
      .finally(() => {
        this.#unfinished.delete(turn);
        responder.stop();
        stopWatching();
      });
    return turn;
  }

  /** Adds a message to the running turn. It resolves once the engine has taken it. */
  async steer(text: string): Promise<void> {
    await this.#send({ type: "steer", text });
  }

  /** Cancels the running turn, and says whether there was one. */
  async cancel(): Promise<boolean> {
    return (await this.#send({ type: "cancel" })).cancelled === true;
  }

  /** Answers an approval by hand, in a session with `approve: "ask"`. */
  async answer(id: string, answer: Answer): Promise<void> {
    await this.#send(answerOp(id, answer));
  }

  /** Changes settings from the next prompt on. */
  async configure({ tools, ...fields }: Settings): Promise<void> {
    const configured = this.#send({ ...fields, type: "configure", tools: declarations(tools) });
    // At once, for a turn that is started before the reply comes.
    const before = this.#tools;
    this.#tools = tools ?? before;
    try {
      await configured;
    } catch (error) {
      if (this.#tools === tools) this.#tools = before;
      throw error;
    }
  }

  /** Takes back the last turn, or every turn from `turn` on: its changes, and the model's memory of it. */
  async undo(options: OpFields<"undo"> = {}): Promise<Required<Reverted>> {
    return (await this.#queue({ ...fieldsOf(options), type: "undo" })).reverted as Required<Reverted>;
  }

  /** Takes the last undo back. */
  async redo(options: OpFields<"redo"> = {}): Promise<Required<Reverted>> {
    return (await this.#queue({ ...fieldsOf(options), type: "redo" })).reverted as Required<Reverted>;
  }

  /** The session's changes, or one turn's, as a patch that `git apply` takes. */
  async diff(options: OpFields<"diff"> = {}): Promise<string> {
    return (await this.#queue({ ...fieldsOf(options), type: "diff" })).patch!;
  }

  /** Brings the changes in the session's worktree to the checkout. */
  async apply(): Promise<Required<Restored>> {
    return (await this.#queue({ type: "apply" })).applied as Required<Restored>;
  }

  /** Runs a line of shell, such as the project's tests, under the session's access level. */
  async check(command: string): Promise<Checked> {
    return (await this.#queue({ type: "check", command })).checked!;
  }

  /** Cancels this session's unfinished turns. A kinet that was started for it has ended when this resolves. */
  close(): Promise<void> {
    return this.#close(errorFrom({ kind: "cancelled", message: "the session was closed before the turn ended." }));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #send(op: Op): Promise<OpResult> {
    if (this.#closing) throw invalid("this session is closed. Open it again with the option `session`.");
    return this.#link.send(op);
  }

  /** The op waits behind the turns, so their events must keep flowing. */
  #queue(op: Op): Promise<OpResult> {
    return this.#demand.during(this.#send(op));
  }

  #close(reason: unknown): Promise<void> {
    if (this.#closing) return this.#closing;
    this.#stopWatching();
    const running = [...this.#unfinished.keys()].filter((turn) => !turn.isOver);
    this.#closing = this.#demand.during(this.#link.close(running.map((turn) => turn.request_id)));
    for (const [turn, responder] of this.#unfinished) {
      turn.fail(reason);
      responder.stop();
    }
    return this.#closing;
  }

  /** Hands a turn its events. A server's log also holds the turns of other clients. */
  async #follow(turn: Turn, responder: Responder, mayBeOld: boolean): Promise<void> {
    let hasStarted = false;
    for await (const batch of this.#link.events(mayBeOld)) {
      if (this.#closing) return;
      const own: Event[] = [];
      for (const event of batch) {
        hasStarted ||= event.type === "turn_started" && event.request_id === turn.request_id;
        if (hasStarted) responder.note(event);
        const isFreshNotice = !hasStarted && event.turn == null && (event.seq ?? Infinity) > this.#lastSeq;
        if (hasStarted || isFreshNotice) own.push(event);
      }
      turn.push(own);
      const last = batch[batch.length - 1]!;
      const seq = batch.findLast((event) => event.seq != null)?.seq ?? this.#lastSeq;
      this.#lastSeq = Math.max(this.#lastSeq, seq);
      if (hasStarted && last.type === "turn_ended") return turn.end(last);
      if (seq === this.#lastSeq) responder.respond();
      if (turn.isBehind) await this.#demand.exists();
    }
  }
}

/** Spreading a number gives nothing, so `undo(2)` would take back the wrong turn. */
function fieldsOf<Fields>(options: Fields): Fields {
  if (typeof options !== "object") throw invalid("the options must be an object, such as { turn: 2 }.");
  return options;
}

/** Returns a function that stops watching. */
function watch(signal: AbortSignal | undefined, onAbort: (reason: unknown) => void): () => void {
  const listener = () => onAbort(signal?.reason);
  signal?.addEventListener("abort", listener);
  return () => signal?.removeEventListener("abort", listener);
}

/** It need only be unique in its session. `crypto.randomUUID` is missing from pages that plain HTTP serves. */
function newRequestId(): string {
  return `${Date.now().toString(36)}-${Math.random().toString(36).slice(2)}`;
}
