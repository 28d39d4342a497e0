// What the tests share. Each kinet gets the scripted model's environment, and only the pinned CLIs.
import assert from "node:assert/strict";
import { spawn, type SpawnOptions } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { mkdtemp, readdir, readlink, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import type { TestContext } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import type { Event, SessionOptions } from "kinet";
import { type Reply, type ScriptedModel, scriptedModel } from "kinet/testing";

export const CLIENT = fileURLToPath(new URL("..", import.meta.url));
export const CHECKOUT = join(CLIENT, "../..");
export const BINARY = process.env.KINET_BINARY ?? assert.fail("Set KINET_BINARY, or run .ci/node.");
export const ENGINES = ["direct", "claude", "codex"];
export const TRANSPORTS = ["child", "http"] as const;
/** A reply that starts and never ends. */
export const STALL: Reply = [{ text: "Working on it." }, { pause_ms: 600_000 }];

for (const cli of ["claude", "codex"]) {
  const path = join(CHECKOUT, "fixtures/tools/node_modules/.bin", cli);
  assert.ok(existsSync(path), `${path} is missing. Run: npm install --prefix fixtures/tools`);
  process.env[`KINET_${cli.toUpperCase()}_COMMAND`] = `'${path}'`;
}

const cleanups = new WeakMap<TestContext, (() => unknown)[]>();

/** Like `t.after`, but last in, first out. */
export function defer(t: TestContext, cleanup: () => unknown): void {
  if (!cleanups.has(t)) {
    cleanups.set(t, []);
    t.after(async () => {
      for (const step of cleanups.get(t)!) await step();
    });
  }
  cleanups.get(t)!.unshift(cleanup);
}

export async function scripted(t: TestContext, ...replies: Reply[]): Promise<ScriptedModel> {
  const model = await scriptedModel(...replies);
  defer(t, () => model.close());
  return model;
}

export async function scratch(t: TestContext): Promise<string> {
  const folder = await mkdtemp(join(tmpdir(), "kinet-test-"));
  defer(t, () => rm(folder, { recursive: true, force: true }));
  return folder;
}

export async function serve(t: TestContext, model: ScriptedModel, args: string[] = [], binary = BINARY) {
  const options = { env: model.env, cwd: model.cwd };
  const child = spawn(binary, ["serve", "--port", "0", "--json", ...args], {
    ...options,
    stdio: ["ignore", "pipe", 2],
  });
  const closed = once(child, "close");
  defer(t, () => (child.kill(), closed));
  for await (const line of createInterface(child.stdout!)) {
    const { url, token } = JSON.parse(line) as { url: string; token: string };
    return { server: url, token };
  }
  assert.fail("kinet serve printed no address");
}

/** A scripted model, and the options that reach it on Direct over one transport. */
export async function rig(t: TestContext, transport: (typeof TRANSPORTS)[number], ...replies: Reply[]) {
  const model = await scripted(t, ...replies);
  const options: SessionOptions = model.options();
  return {
    model,
    options: transport === "child" ? options : { ...options, env: undefined, ...(await serve(t, model)) },
  };
}

export async function execute(program: string, args: string[], options: SpawnOptions) {
  const child = spawn(program, args, { ...options, stdio: ["ignore", "pipe", "pipe"] });
  const [stdout, stderr] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "close")]);
  return { status: child.exitCode, stdout, stderr };
}

export async function succeed(program: string, args: string[], options: SpawnOptions): Promise<string> {
  const { status, stdout, stderr } = await execute(program, args, options);
  assert.equal(status, 0, stdout + stderr);
  return stdout;
}

export async function collect(turn: AsyncIterable<Event>): Promise<Event[]> {
  const events = [];
  for await (const event of turn) events.push(event);
  return events;
}

/** The deadline only turns a hang into a failure. */
export async function eventually(what: string, holds: () => boolean | Promise<boolean>): Promise<void> {
  for (const deadline = Date.now() + 60_000; !(await holds()); await sleep(20)) {
    assert.ok(Date.now() < deadline, `It never happened that ${what}.`);
  }
}

export function hasRequests(model: ScriptedModel, count: number): Promise<void> {
  return eventually(`the model had ${count} requests`, async () => (await model.requests()).length >= count);
}

/** The live processes that work in this model's scratch project. */
export async function processesOf(model: ScriptedModel): Promise<number[]> {
  const pids = (await readdir("/proc")).map(Number).filter(Boolean);
  const isOwn = async (pid: number) => (await readlink(`/proc/${pid}/cwd`)).startsWith(model.cwd);
  const owned = await Promise.all(pids.map((pid) => isOwn(pid).catch(() => false)));
  return pids.filter((_, index) => owned[index]);
}

export function count(text: string, needle: string): number {
  return text.split(needle).length - 1;
}
