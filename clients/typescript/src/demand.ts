import { type Deferred, deferred } from "./link.js";

/**
 * Whether the program waits for anything from a session. Events are held back for a slow loop only while it does not,
 * or a loop that awaits a result in its body would wait for itself.
 */
export class Demand {
  #waiters = 0;
  #arrival?: Deferred;

  during<Value>(wait: Promise<Value>): Promise<Value> {
    this.#waiters++;
    this.#arrival?.resolve();
    this.#arrival = undefined;
    return wait.finally(() => this.#waiters--);
  }

  async exists(): Promise<void> {
    if (this.#waiters === 0) await (this.#arrival ??= deferred()).promise;
  }
}
