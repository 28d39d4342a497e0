import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test, type TestContext } from "node:test";
import { ExitedError, NotInstalledError, run, session, tool } from "kinet";
import { scriptedModel } from "kinet/testing";
import { z } from "zod";
import {
  BINARY,
  CLIENT,
  defer,
  ENGINES,
  eventually,
  hasRequests,
  processesOf,
  scripted,
  STALL,
  succeed,
} from "./support.js";

/** A model that starts a long command. */
async function busyModel(t: TestContext) {
  const model = await scripted(t, [{ call: { shell: { command: "touch started; sleep 600" } } }], STALL);
  const started = () => eventually("the command started", () => existsSync(join(model.cwd, "started")));
  return { model, started };
}

function hostProgram(body: string): string[] {
  const prelude = `import { run, session } from ${JSON.stringify(join(CLIENT, "dist/index.js"))};`;
  return ["--input-type=module", "--eval", `${prelude} const options = JSON.parse(process.argv[1]); ${body}`];
}

/** kinet starts in this process's folder, and is found by that. */
function enter(t: TestContext, folder: string): void {
  process.chdir(folder);
  defer(t, () => process.chdir(CLIENT));
}

for (const engine of ENGINES) {
  test(`no process outlives the block, on ${engine}`, async (t) => {
    const { model, started } = await busyModel(t);
    enter(t, model.cwd);
    {
      await using chat = await session(model.options(engine));
      void chat.turn("Go.");
      await started();
      assert.ok((await processesOf(model)).length >= 3);
    }
    assert.deepEqual(await processesOf(model), [process.pid]);
  });

  test(`no process outlives a host that is killed, on ${engine}`, async (t) => {
    const { model, started } = await busyModel(t);
    const args = [...hostProgram("await run('Go.', options);"), JSON.stringify(model.options(engine))];
    const host = spawn(process.execPath, args, { cwd: model.cwd, env: { KINET_BINARY: BINARY }, stdio: "ignore" });
    defer(t, () => host.kill("SIGKILL"));
    await started();
    assert.ok((await processesOf(model)).length >= 3);
    host.kill("SIGKILL");
    await once(host, "close");
    await eventually("all had ended", async () => (await processesOf(model)).length === 0);
  });
}

test("a session that nobody closes lets its host exit, after its turn", async (t) => {
  const model = await scripted(t);
  const args = [...hostProgram("(await session(options)).turn('UNAWAITED');"), JSON.stringify(model.options())];
  await succeed(process.execPath, args, { cwd: model.cwd, env: { KINET_BINARY: BINARY } });
  assert.match(await model.received(), /UNAWAITED/);
  await eventually("all had ended", async () => (await processesOf(model)).length === 0);
});

test("a kinet that dies fails the turn, and later ones", async (t) => {
  const model = await scripted(t, STALL);
  enter(t, model.cwd);
  await using chat = await session(model.options());
  const turn = chat.turn("Stall.");
  await hasRequests(model, 1);
  const isChild = (pid: number) => readFileSync(`/proc/${pid}/status`, "utf8").includes(`PPid:\t${process.pid}\n`);
  process.kill((await processesOf(model)).find(isChild)!, "SIGKILL");
  await assert.rejects(turn.result(), { name: ExitedError.name, message: /SIGKILL/ });
  await assert.rejects(chat.turn("Again.").result(), ExitedError);
});

test("a binary or a CLI that is missing or wrong is named", async (t) => {
  const model = await scripted(t);
  const using = (variables: object, engine?: string) =>
    run("Hi", { ...model.options(engine), env: { ...model.env, ...variables } });
  await assert.rejects(using({ KINET_BINARY: "/no/kinet" }), { name: NotInstalledError.name, message: /\/no\/kinet/ });
  await assert.rejects(using({ KINET_BINARY: "/bin/echo" }), /not JSON.*KINET_BINARY/);
  await assert.rejects(using({ KINET_CLAUDE_COMMAND: "/no/claude" }, "claude"), NotInstalledError);
});

test("mistakes in the client's own options are named before anything starts", async () => {
  const env = { KINET_BINARY: "/no/kinet" };
  await assert.rejects(run("Hi", { env, token: "t" }), /`token` has no effect without `server`/);
  await assert.rejects(run("Hi", { env, server: "http://127.0.0.1:1" }), /`env` has no effect with `server`/);
  await assert.rejects(run("Hi", { server: "127.0.0.1:1", token: "t" }), /`server` must be/);
  await assert.rejects(run("Hi", { server: "http://127.0.0.1:1" }), /`token` must be/);
  await assert.rejects(run("Hi", { env, approve: "allow", on_approval: () => false }), /never asked/);
  // @ts-expect-error The types refuse it too.
  await assert.rejects(run("Hi", { env, tools: [() => {}] }), /made by `tool\(\)`/);
  const input = z.object({ day: z.date() });
  assert.throws(() => tool({ name: "when", description: "", input, run() {} }), /`when` cannot be turned into JSON/);
});

test("the scripted model names a bad step, and removes its folders", async () => {
  // @ts-expect-error The types refuse it too.
  await assert.rejects(scriptedModel([{ txet: "Hi" }]), /txet/);
  const model = await scriptedModel();
  await model.close();
  assert.deepEqual([model.cwd, model.env.HOME!].filter(existsSync), []);
});
