import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import type { Socket } from "node:net";
import { findBinary } from "./binary.js";
import { errorFrom, type KinetError } from "./errors.js";
import { lineSplitter } from "./link.js";
import type { Connection } from "./options.js";

const STDERR_KEPT = 2000;
const KILL_AFTER_MS = 10_000;

/** A running `kinet` that speaks in lines. It ends by itself when this process does, since its pipes close. */
export class KinetProcess {
  /** Resolves once it has ended, with the error to give whoever still waits for it. */
  readonly ended: Promise<KinetError>;
  readonly #child: ChildProcessWithoutNullStreams;
  #isHeld = true;
  #isEnding = false;

  constructor(args: string[], env: Connection["env"], onLines: (lines: string[]) => void) {
    const binary = findBinary(env);
    const child = (this.#child = spawn(binary, args, { env }));
    const split = lineSplitter();
    let stderr = "";
    child.stdout.setEncoding("utf8").on("data", (chunk: string) => onLines(split(chunk)));
    child.stderr.setEncoding("utf8").on("data", (chunk: string) => (stderr = (stderr + chunk).slice(-STDERR_KEPT)));
    // A write fails only when the process has gone, and `ended` says why.
    child.stdin.on("error", () => {});
    this.ended = new Promise((resolve) => {
      child.on("error", (cause) => {
        const message = `kinet could not be started: ${cause.message}. Check KINET_BINARY, or install kinet again.`;
        resolve(errorFrom({ kind: "not_installed", message }, { cause }));
      });
      child.on("close", (status, signal) => {
        const message = `kinet ended with ${signal ?? `status ${status}`}. ${stderr}`.trim();
        resolve(errorFrom({ kind: "interrupted", message }));
      });
    });
  }

  write(line: string): void {
    this.#child.stdin.write(`${line}\n`);
  }

  /** While it is not read, kinet slows the engine. */
  setReading(isReading: boolean): void {
    if (isReading || this.#isEnding) this.#child.stdout.resume();
    else this.#child.stdout.pause();
  }

  /** Whether it keeps this process from exiting. */
  setHeld(isHeld: boolean): void {
    if (isHeld === this.#isHeld || this.#isEnding) return;
    this.#isHeld = isHeld;
    const child = this.#child;
    for (const handle of [child, child.stdout as Socket, child.stderr as Socket]) handle[isHeld ? "ref" : "unref"]();
  }

  /** Lets it finish its work. */
  async finish(): Promise<void> {
    this.setHeld(true);
    this.setReading(true);
    this.#isEnding = true;
    this.#child.stdin.end();
    await this.ended;
  }

  /** Makes it drop its work. After a kill, kinet's watchdog ends the engines. */
  async terminate(): Promise<void> {
    this.#child.kill("SIGTERM");
    const killer = setTimeout(() => this.#child.kill("SIGKILL"), KILL_AFTER_MS);
    await this.finish();
    clearTimeout(killer);
  }
}
