// `kinet/testing`: real turns with no account, key or network.
import { mkdtemp, realpath, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { invalid } from "./errors.js";
import { deferred, toJson } from "./link.js";
import { KinetProcess } from "./process.js";
import type { Call, ModelRequest, Reply } from "./scenario.js";

export type * from "./scenario.js";

/** A reply in which the model calls one of your tools. */
export function callTool(name: string, input: unknown = {}): { call: Call }[] {
  return [{ call: { named: { name, input } } }];
}

/** Starts a model that gives these replies, one for each request, and then "Done." */
export function scriptedModel(...replies: Reply[]): Promise<ScriptedModel> {
  return ScriptedModel.start(replies);
}

/** A running `kinet model`, with a scratch home and a scratch project. */
class ScriptedModel implements AsyncDisposable {
  readonly #process: KinetProcess;

  /** @internal */
  static async start(replies: Reply[]): Promise<ScriptedModel> {
    const greeting = deferred<string>();
    // Only what finds the engines is passed on, so that no key or login of yours can be used.
    const inherited = Object.entries(process.env).filter(([name]) => /^(PATH|KINET_\w+_COMMAND)$/.test(name));
    const child = new KinetProcess(["model", "--json"], undefined, ([line]) => line && greeting.resolve(line));
    void child.ended.then(greeting.reject);
    let model: ScriptedModel | undefined;
    try {
      const { url, env } = JSON.parse(await greeting.promise) as { url: string; env: Record<string, string> };
      const cwd = await realpath(await mkdtemp(join(tmpdir(), "kinet-project-")));
      model = new ScriptedModel(child, url, { ...env, ...Object.fromEntries(inherited) }, cwd);
      await model.script(...replies);
      child.setHeld(false);
      return model;
    } catch (error) {
      await (model?.close() ?? child.terminate());
      throw error;
    }
  }

  private constructor(
    child: KinetProcess,
    readonly url: string,
    /** The whole environment for a kinet that talks to this model. */
    readonly env: Record<string, string | undefined>,
    /** An empty folder for the agent to work in. */
    readonly cwd: string,
  ) {
    this.#process = child;
  }

  /** The options that point `run` or `session` at this model and its project. */
  options(engine = "direct") {
    return { engine, model: engine === "direct" ? "anthropic/scripted" : undefined, cwd: this.cwd, env: this.env };
  }

  /** Adds replies. */
  async script(...replies: Reply[]): Promise<void> {
    const reply = replies.map((given) => {
      if (typeof given === "string") return { steps: [{ text: given }] };
      return Array.isArray(given) ? { steps: given } : given;
    });
    const headers = { "content-type": "application/json" };
    const response = await fetch(`${this.url}/scenario`, {
      method: "POST",
      headers,
      body: toJson({ version: 1, reply }),
    });
    const text = await response.text();
    if (!response.ok) throw invalid(text);
  }

  /** The requests of the conversation so far. `all` adds side requests, such as for a title. */
  async requests({ all = false } = {}): Promise<ModelRequest[]> {
    return (await (await fetch(`${this.url}/requests?all=${all}`)).json()) as ModelRequest[];
  }

  /** All the text of the latest request. */
  async received(): Promise<string> {
    const latest = (await this.requests()).at(-1);
    if (!latest) throw invalid("the model has had no request. Pass `model.options()` to `run` or `session`.");
    return latest.text;
  }

  /** Stops the model, and removes its folders. */
  async close(): Promise<void> {
    await this.#process.terminate();
    await rm(this.cwd, { recursive: true, force: true });
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

export type { ScriptedModel };
