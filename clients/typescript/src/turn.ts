import type { Demand } from "./demand.js";
import { errorFrom } from "./errors.js";
import { type Deferred, deferred } from "./link.js";
import type { Event, TurnEnded, Usage } from "./protocol.js";
import { parse, type Schema } from "./schema.js";

const MAX_UNREAD_BATCHES = 8;

/** How a turn ended. */
export interface Result<Output = unknown> extends Omit<TurnEnded, "text" | "output" | "usage"> {
  /** The final answer. */
  text: string;
  /** The answer as data, if the turn had an `output` or a `schema`. */
  output: Output;
  usage: Usage;
  /** The session's id. Pass it as the option `session` to go on. */
  session: string;
}

/** One turn. Await it for its result, or loop over its events. Leaving the loop early cancels it. */
export class Turn<Output = unknown> implements AsyncIterable<Event>, PromiseLike<Result<Output>> {
  readonly request_id: string;
  readonly #output?: Schema<Output>;
  readonly #demand: Demand;
  readonly #sendCancel: () => Promise<unknown>;
  readonly #result = deferred<Result>();
  #batches: Event[][] = [];
  #reader?: Deferred;
  #events: "kept" | "read" | "discarded" = "kept";
  #isOver = false;
  #abort?: { reason: unknown };

  /** @internal */
  constructor(request_id: string, output: Schema<Output> | undefined, demand: Demand, cancel: () => Promise<unknown>) {
    this.request_id = request_id;
    this.#output = output;
    this.#demand = demand;
    this.#sendCancel = cancel;
  }

  /** Waits for the end. It rejects if the turn failed. */
  result(): Promise<Result<Output>> {
    return this.#demand.during(this.#result.promise as Promise<Result<Output>>);
  }

  then<Fulfilled = Result<Output>, Rejected = never>(
    onFulfilled?: ((result: Result<Output>) => Fulfilled | PromiseLike<Fulfilled>) | null,
    onRejected?: ((reason: unknown) => Rejected | PromiseLike<Rejected>) | null,
  ): Promise<Fulfilled | Rejected> {
    return this.result().then(onFulfilled, onRejected);
  }

  /** Cancels this turn, whether it runs or is queued. */
  async cancel(): Promise<void> {
    if (!this.#isOver) await this.#sendCancel();
  }

  // Not a generator, which would add several promises to each event.
  [Symbol.asyncIterator](): AsyncIterator<Event> {
    if (this.#events !== "kept") throw new TypeError("A turn's events can be read only once.");
    this.#events = "read";
    let [batch, index]: [Event[], number] = [[], 0];
    const refill = async (): Promise<IteratorResult<Event>> => {
      while (this.#batches.length === 0 && !this.#isOver) {
        await this.#demand.during((this.#reader ??= deferred()).promise);
      }
      if (index < batch.length) return next();
      [batch, index] = [this.#batches.shift() ?? [], 0];
      if (batch.length > 0) return next();
      await this.#result.promise;
      return { done: true, value: undefined };
    };
    const next = (): Promise<IteratorResult<Event>> =>
      index < batch.length ? Promise.resolve({ done: false, value: batch[index++]! }) : refill();
    const leave = async (): Promise<IteratorResult<Event>> => {
      this.discardEvents();
      await Promise.allSettled([this.cancel(), this.result()]);
      return { done: true, value: undefined };
    };
    return { next, return: leave };
  }

  /** @internal */
  discardEvents(): void {
    this.#events = "discarded";
    this.#batches = [];
  }

  /** @internal */
  get isOver(): boolean {
    return this.#isOver;
  }

  /** @internal */
  get isBehind(): boolean {
    return this.#events === "read" && this.#batches.length > MAX_UNREAD_BATCHES;
  }

  /** @internal */
  push(batch: Event[]): void {
    if (this.#events === "discarded" || this.#isOver || batch.length === 0) return;
    this.#batches.push(batch);
    this.#wakeReader();
  }

  /**
   * Cancels the turn, which rejects with `reason` once it has ended.
   * @internal
   */
  abort(reason: unknown): void {
    this.#abort ??= { reason };
    this.cancel().catch(() => this.fail(reason));
  }

  /** @internal */
  end(event: Event & TurnEnded): void {
    if (this.#isOver) return;
    this.#isOver = true;
    this.#conclude(event).then(this.#result.resolve, this.#result.reject);
    this.#wakeReader();
  }

  /** @internal */
  fail(error: unknown): void {
    if (this.#isOver) return;
    this.#isOver = true;
    this.#result.reject(error);
    this.#wakeReader();
  }

  async #conclude(event: Event & TurnEnded): Promise<Result> {
    if (this.#abort) throw this.#abort.reason;
    const { type: _type, seq: _seq, time: _time, ...fields } = event;
    const result = { ...fields, text: event.text ?? "", usage: event.usage ?? {}, output: event.output };
    if (event.outcome === "failed")
      throw errorFrom(event.error ?? { kind: "other", message: "the turn failed." }, { result });
    if (!this.#output) return result;
    if (event.outcome === "cancelled") {
      throw errorFrom(
        { kind: "cancelled", message: "the turn was cancelled before it gave its `output`." },
        { result },
      );
    }
    const parsed = await parse(this.#output, event.output);
    if ("value" in parsed) return { ...result, output: parsed.value };
    throw errorFrom(
      { kind: "output_schema", message: `the answer does not fit \`output\`: ${parsed.problem}` },
      { result },
    );
  }

  #wakeReader(): void {
    this.#reader?.resolve();
    this.#reader = undefined;
  }
}
