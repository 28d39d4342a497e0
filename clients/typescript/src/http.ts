import { ConflictError, errorFrom, invalid, type KinetError, messageOf, NetworkError } from "./errors.js";
import { addToBatches, lineSplitter, type Link, toJson } from "./link.js";
import type { Connection } from "./options.js";
import type { Event, Failure, NewSession, Op, OpResult, SessionInfo } from "./protocol.js";

const FIRST_PAUSE_MS = 50;
const LONGEST_PAUSE_MS = 2000;
const CLOSE_WITHIN_MS = 5000;
/** The server sends a comment every 15 s, so a longer silence is a connection that died unannounced. */
const LONGEST_SILENCE_MS = 45_000;
/** These are answered only once a turn has got far enough, which may need a later op. */
const SLOW_OPS = new Set<Op["type"]>(["steer", "undo", "redo", "diff", "apply", "check"]);

/** A session on a `kinet serve`. It uses only what a browser has too. */
export class HttpLink implements Link {
  session = "";
  lastSeq = 0;
  readonly #base: string;
  readonly #headers: Record<string, string>;
  readonly #patienceMs: number;
  readonly #closed = new AbortController();
  #cursor = 0;
  #lastOp: Promise<unknown> = Promise.resolve();

  static async open(spec: NewSession, connection: Connection, signal?: AbortSignal): Promise<Link> {
    const link = new HttpLink(connection);
    const info = await link.#post<SessionInfo>("", spec, signal);
    link.session = info.id;
    link.lastSeq = link.#cursor = info.last_seq;
    return link;
  }

  private constructor({ server, token, reconnect_timeout = 30 }: Connection) {
    const address = String(server);
    if (!/^https?:\/\/[^?#@]+$/.test(address)) {
      throw invalid("`server` must be a plain address such as http://127.0.0.1:4747. The token goes in `token`.");
    }
    if (!token || !/^[!-~]+$/.test(token)) throw invalid("`token` must be the one that `kinet serve` printed.");
    if (!(reconnect_timeout >= 0)) throw invalid("`reconnect_timeout` must be a number of seconds.");
    this.#base = `${address.replace(/\/+$/, "")}/v1/sessions`;
    this.#headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
    this.#patienceMs = reconnect_timeout * 1000;
  }

  /** Each op waits for the one before, since requests can overtake each other. A slow one holds up none. */
  send(op: Op): Promise<OpResult> {
    const sent = this.#lastOp.then(() => this.#deliver(op));
    if (!SLOW_OPS.has(op.type)) this.#lastOp = sent.catch(() => {});
    return sent;
  }

  async *events(mayBeOld: boolean): AsyncGenerator<Event[]> {
    let after = mayBeOld ? 0 : this.#cursor;
    let pause = this.#backoff();
    for (;;) {
      try {
        for await (const batches of this.#stream(after)) {
          pause = this.#backoff();
          for (const batch of batches) {
            after = batch[batch.length - 1]!.seq ?? after;
            this.#cursor = Math.max(this.#cursor, after);
            yield batch;
          }
        }
      } catch (error) {
        await pause(error);
      }
    }
  }

  async close(unfinished: string[]): Promise<void> {
    const timer = setTimeout(() => this.#closed.abort(), CLOSE_WITHIN_MS);
    // Last first, so that no queued turn starts. A server that is out of reach cannot be told.
    await Promise.allSettled(unfinished.toReversed().map((request_id) => this.send({ type: "cancel", request_id })));
    clearTimeout(timer);
    this.#closed.abort();
  }

  async #deliver(op: Op): Promise<OpResult> {
    const isAnswer = op.type === "answer" || op.type === "tool_result";
    const isSafeToRepeat = isAnswer || op.type === "configure" || "request_id" in op;
    const pause = this.#backoff();
    for (let isRepeat = false; ; isRepeat = true) {
      try {
        return await this.#post<OpResult>(`/${this.session}/ops`, op, this.#closed.signal);
      } catch (error) {
        if (isRepeat && isAnswer && error instanceof ConflictError) return {};
        if (!isSafeToRepeat) throw error;
        await pause(error);
      }
    }
  }

  /** One connection's events. It only ends by throwing. */
  async *#stream(after: number): AsyncGenerator<Event[][]> {
    const connection = new AbortController();
    const hangUp = () => connection.abort();
    const unlessSilent = <Value>(step: Promise<Value>) => {
      const timer = setTimeout(hangUp, LONGEST_SILENCE_MS);
      return step.catch((cause) => Promise.reject(this.#lost(cause))).finally(() => clearTimeout(timer));
    };
    this.#closed.signal.throwIfAborted();
    this.#closed.signal.addEventListener("abort", hangUp);
    try {
      const address = `${this.#base}/${this.session}/events?after=${after}`;
      const response = await unlessSilent(fetch(address, { headers: this.#headers, signal: connection.signal }));
      if (!response.ok) throw this.#refusal(response, await unlessSilent(response.text()));
      const [reader, decoder, split] = [response.body!.getReader(), new TextDecoder(), lineSplitter()];
      for (;;) {
        const { done, value } = await unlessSilent(reader.read());
        if (done) throw this.#lost("it closed the stream");
        const batches: Event[][] = [];
        for (const line of split(decoder.decode(value, { stream: true }))) {
          if (line.startsWith("data:")) addToBatches(batches, JSON.parse(line.slice(5)) as Event);
        }
        yield batches;
      }
    } finally {
      this.#closed.signal.removeEventListener("abort", hangUp);
      hangUp();
    }
  }

  async #post<Reply>(path: string, body: NewSession | Op, signal?: AbortSignal): Promise<Reply> {
    const request = { method: "POST", headers: this.#headers, body: toJson(body), signal };
    let response: Response, text: string;
    try {
      response = await fetch(this.#base + path, request);
      text = await response.text();
    } catch (cause) {
      signal?.throwIfAborted();
      throw this.#lost(cause);
    }
    const reply = response.ok && tryToParse(text);
    if (!reply) throw this.#refusal(response, text);
    return reply as Reply;
  }

  /** Returns a function that waits before another try, or throws the error if none is due. */
  #backoff(): (error: unknown) => Promise<void> {
    let [deadline, pauseMs] = [0, FIRST_PAUSE_MS];
    return async (error) => {
      deadline ||= Date.now() + this.#patienceMs;
      const isPassing = error instanceof NetworkError && error.retryable;
      if (!isPassing || this.#closed.signal.aborted || Date.now() >= deadline) throw error;
      await new Promise((resolve) => setTimeout(resolve, pauseMs));
      pauseMs = Math.min(pauseMs * 2, LONGEST_PAUSE_MS);
    };
  }

  #lost(cause: unknown): KinetError {
    const reason = messageOf((cause instanceof Error && cause.cause) || cause);
    const message =
      `kinet serve cannot be reached at ${this.#base} (${reason}). ` +
      "Check that it runs, and for a web page that it has --allow-origin.";
    return errorFrom({ kind: "network", message, retryable: true }, { cause });
  }

  /** A body that is not kinet's comes from a proxy, or from some other server. */
  #refusal({ status }: Response, text: string): KinetError {
    const error = (tryToParse(text) as Partial<Failure> | undefined)?.error;
    if (error?.kind) return errorFrom(error);
    const message = `${this.#base} answered ${status}, and not as kinet does. Check \`server\`.`;
    return errorFrom({ kind: "network", message, retryable: status >= 500 });
  }
}

function tryToParse(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
