import { errorFrom, type KinetError } from "./errors.js";
import { addToBatches, type Deferred, deferred, type Link, toJson } from "./link.js";
import type { Connection } from "./options.js";
import { KinetProcess } from "./process.js";
import type { Error as Failure, Event, NewSession, Op, OpResult } from "./protocol.js";

interface Reply {
  type: "reply";
  op: number;
  result?: unknown;
  error?: Failure;
}

const MAX_UNREAD_EVENTS = 4096;

/** A session in a `kinet chat --json` of its own. */
export class ChildLink implements Link {
  session = "";
  lastSeq = 0;
  readonly #process: KinetProcess;
  readonly #replies = new Map<number, Deferred<unknown>>();
  readonly #batches: Event[][] = [];
  #linesSent = 0;
  #unreadEvents = 0;
  #reader?: Deferred;
  #failure?: KinetError;

  static async open(spec: NewSession, env: Connection["env"], signal?: AbortSignal): Promise<Link> {
    const line = toJson(spec);
    signal?.throwIfAborted();
    const link = new ChildLink(env);
    const abort = () => void link.#process.terminate();
    signal?.addEventListener("abort", abort);
    try {
      const opened = (await link.#request(line)) as { session: string; last_seq: number };
      signal?.throwIfAborted();
      link.session = opened.session;
      link.lastSeq = opened.last_seq;
      return link;
    } catch (error) {
      await link.#process.terminate();
      signal?.throwIfAborted();
      throw error;
    } finally {
      signal?.removeEventListener("abort", abort);
    }
  }

  private constructor(env: Connection["env"]) {
    this.#process = new KinetProcess(["chat", "--json", "--replies", "--spec", "-"], env, (lines) => this.#take(lines));
    void this.#process.ended.then((failure) => this.#fail(failure));
  }

  async send(op: Op): Promise<OpResult> {
    return (await this.#request(toJson(op))) as OpResult;
  }

  async *events(): AsyncGenerator<Event[]> {
    for (;;) {
      const batch = this.#batches.shift();
      if (batch) {
        this.#unreadEvents -= batch.length;
        this.#adjust();
        yield batch;
      } else {
        if (this.#failure) throw this.#failure;
        this.#reader = deferred();
        this.#adjust();
        await this.#reader.promise;
      }
    }
  }

  close(unfinished: string[]): Promise<void> {
    return unfinished.length > 0 ? this.#process.terminate() : this.#process.finish();
  }

  #request(line: string): Promise<unknown> {
    if (this.#failure) return Promise.reject(this.#failure);
    const reply = deferred<unknown>();
    this.#replies.set(this.#linesSent++, reply);
    this.#process.write(line);
    this.#adjust();
    return reply.promise;
  }

  #take(lines: string[]): void {
    try {
      for (const line of lines) {
        const message = JSON.parse(line) as Event | Reply;
        if (message.type === "reply") {
          this.#settle(message);
        } else {
          addToBatches(this.#batches, message);
          this.#unreadEvents++;
        }
      }
    } catch (cause) {
      const message = "the binary printed a line that is not JSON. Check that KINET_BINARY names kinet.";
      this.#fail(errorFrom({ kind: "interrupted", message }, { cause }));
      void this.#process.terminate();
    }
    if (this.#batches.length > 0) this.#wakeReader();
    this.#adjust();
  }

  #settle({ op, result, error }: Reply): void {
    const reply = this.#replies.get(op);
    this.#replies.delete(op);
    if (error) reply?.reject(errorFrom(error));
    else reply?.resolve(result);
  }

  #fail(failure: KinetError): void {
    this.#failure ??= failure;
    for (const reply of this.#replies.values()) reply.reject(this.#failure);
    this.#replies.clear();
    this.#wakeReader();
  }

  #wakeReader(): void {
    this.#reader?.resolve();
    this.#reader = undefined;
  }

  /** A reply may be behind any number of events, so reading never pauses while one is due. */
  #adjust(): void {
    const isAwaited = this.#replies.size > 0 || this.#reader !== undefined;
    this.#process.setReading(isAwaited || this.#unreadEvents < MAX_UNREAD_EVENTS);
    this.#process.setHeld(isAwaited);
  }
}
