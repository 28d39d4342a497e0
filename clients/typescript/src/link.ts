import type { Event, Op, OpResult } from "./protocol.js";

/** One session's way to kinet: a child process, or HTTP. */
export interface Link {
  readonly session: string;
  /** The `seq` of the last event from before the session was opened. */
  readonly lastSeq: number;
  send(op: Op): Promise<OpResult>;
  /**
   * Batches that hold all the events of the next turn. No batch goes past the end of a turn.
   * `mayBeOld` is for a `request_id` of the user's, whose turn may have run already.
   */
  events(mayBeOld: boolean): AsyncIterable<Event[]>;
  /** Ends the turns with these request ids, and lets go. It never rejects. */
  close(unfinished: string[]): Promise<void>;
}

/** JSON that kinet can read. `slice` easily leaves half of a surrogate pair in a string, which is not Unicode. */
export function toJson(value: unknown): string {
  return JSON.stringify(value, (_, item: unknown) => (typeof item === "string" ? item.toWellFormed() : item));
}

/** Returns a function that takes text in chunks, and gives the lines that each completes. */
export function lineSplitter(): (chunk: string) => string[] {
  let start = "";
  return (chunk) => {
    const lines = chunk.split("\n");
    lines[0] = start + lines[0];
    start = lines.pop()!;
    return lines;
  };
}

/** Adds an event to the last batch, or to a new one after the end of a turn. */
export function addToBatches(batches: Event[][], event: Event): void {
  const batch = batches[batches.length - 1];
  if (batch && batch[batch.length - 1]!.type !== "turn_ended") batch.push(event);
  else batches.push([event]);
}

/** A promise with its two ends. A rejection that nobody awaits does not end the process. */
export function deferred<Value = void>() {
  let resolve!: (value: Value) => void;
  let reject!: (reason: unknown) => void;
  const promise = new Promise<Value>((...ends) => ([resolve, reject] = ends));
  promise.catch(() => {});
  return { promise, resolve, reject };
}

export type Deferred<Value = void> = ReturnType<typeof deferred<Value>>;
