// Runs the GitHub Action's script as a runner would, and reads its log and its outputs by the runner's rules.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, createReadStream, existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { basename, join } from "node:path";
import { text } from "node:stream/consumers";
import { test, type TestContext } from "node:test";
import type { ScriptedModel } from "kinet/testing";
import { PACKAGES } from "./installed.js";
import { BINARY, CHECKOUT, defer, hasRequests, scratch, scripted, STALL, succeed } from "./support.js";

async function start(t: TestContext, model: ScriptedModel, inputs: Record<string, string>, variables = {}) {
  const folder = await scratch(t);
  const given = Object.entries({ command: "run", engine: "direct", binary: BINARY, ...inputs });
  const env = { ...model.env, RUNNER_TEMP: folder, GITHUB_OUTPUT: join(folder, "output"), ...variables };
  Object.assign(env, Object.fromEntries(given.map(([name, value]) => [`INPUT_${name.toUpperCase()}`, value])));
  writeFileSync(env.GITHUB_OUTPUT, "");
  const step = spawn(join(CHECKOUT, "scripts/github-action"), { cwd: model.cwd, env });
  const ended = Promise.all([text(step.stdout), text(step.stderr), once(step, "close")]).then(([log, stderr]) => {
    const [, word, rest] = /^::stop-commands::(\w{32})\n(.*)$/s.exec(log) ?? assert.fail(log);
    assert.equal(rest!.indexOf(word!), rest!.length - 35, "workflow commands stay off until the last line");
    assert.equal(stderr, "");
    return { status: step.exitCode, log, outputs: readOutputs(readFileSync(env.GITHUB_OUTPUT, "utf8")) };
  });
  return { step, ended };
}

async function act(...args: Parameters<typeof start>) {
  return (await start(...args)).ended;
}

function readOutputs(file: string): Record<string, string> {
  const outputs: Record<string, string> = {};
  const keep = (_: string, name: string, _marker: string, value: string) => ((outputs[name] = value), "");
  assert.equal(file.replace(/([\w-]+)<<(\w+)\n(.*?)\n\2\n/gs, keep), "");
  return outputs;
}

test("a prompt reaches the model as it is, and an answer stays text", async (t) => {
  const answer = "::error::no\n##[group]x\n\u001b[2JEOF\noutcome=forged\nsession<<EOF\nforged\nEOF";
  const model = await scripted(t, answer);
  const prompt = "--access=full\n$(touch made) `touch made` \"'";
  const { status, log, outputs } = await act(t, model, { prompt, args: "  --rules=Two  words; *\r\n\n--max-steps\n3" });
  assert.equal(status, 0, log);
  assert.ok((await model.received()).includes(prompt));
  assert.ok((await model.received()).includes("Two  words; *"));
  assert.deepEqual(readdirSync(model.cwd), []);
  assert.deepEqual([outputs.outcome, outputs.text, outputs.output], ["completed", answer, ""]);
  assert.ok(readFileSync(outputs["events-file"]!, "utf8").includes(`"session":"${outputs.session}"`));
  assert.ok(log.includes("::error::no") && !log.includes("\u001b"));
});

test("an agent's command can neither find nor write the file of outputs", async (t) => {
  const GITHUB_OUTPUT = join(await scratch(t), "output");
  const command = `echo "SEEN[$GITHUB_OUTPUT$GITHUB_ENV]"; echo forged=1 >>${GITHUB_OUTPUT}`;
  const model = await scripted(t, [{ call: { shell: { command } } }]);
  const { outputs } = await act(t, model, { prompt: "Go." }, { GITHUB_OUTPUT, GITHUB_ENV: "/made/up" });
  assert.deepEqual([outputs.outcome, outputs.forged], ["completed", undefined]);
  assert.match(await model.received(), /SEEN\[\]/);
});

test("a schema gives `output`, and a failed turn fails the step", async (t) => {
  const model = await scripted(t, '{"ok": false}', [{ error: { status: 401, message: "Bad key" } }]);
  writeFileSync(join(model.cwd, "schema.json"), '{"type": "object"}');
  const typed = await act(t, model, { prompt: "Go.", model: "anthropic/chosen", args: "--schema=schema.json" });
  assert.equal(typed.outputs.output, '{"ok":false}');
  assert.equal((await model.requests())[0]!.model, "chosen");
  const failed = await act(t, model, { prompt: "Go." });
  assert.deepEqual([failed.status, failed.outputs.outcome], [1, "failed"]);
  assert.match(failed.log, /error: .*Bad key/);
});

test("a cancelled job cancels the turn", async (t) => {
  const model = await scripted(t, STALL);
  const { step, ended } = await start(t, model, { prompt: "Stall." });
  await hasRequests(model, 1);
  step.kill("SIGINT");
  const { status, outputs } = await ended;
  assert.deepEqual([status, outputs.outcome], [143, "cancelled"]);
});

test("verify passes or fails the step", async (t) => {
  const model = await scripted(t);
  writeFileSync(join(model.cwd, "KINET.md"), "Prices are in cents.");
  const passed = await act(t, model, { command: "verify", args: "--first-turn" });
  assert.deepEqual([passed.status, passed.outputs], [0, { outcome: "passed" }]);
  assert.match(passed.log, /KINET\.md/);
  const failed = await act(t, model, { command: "verify", engine: "claude" }, { KINET_CLAUDE_COMMAND: "/no/claude" });
  assert.deepEqual([failed.status, failed.outputs], [1, { outcome: "failed" }]);
});

test("each bad input is named", async (t) => {
  const model = await scripted(t);
  const cases: [Record<string, string>, RegExp][] = [
    [{}, /needs the input `prompt`/],
    [{ command: "serve" }, /must be run or verify/],
    [{ command: "verify", prompt: "Hi" }, /takes no `prompt`/],
    [{ prompt: "Hi", access: "all" }, /'all' for '--access/],
    [{ prompt: "Hi", binary: "/no/kinet" }, /names no program/],
    [{ prompt: "Hi", binary: "" }, /Set the input `binary`/],
  ];
  for (const [inputs, message] of cases) {
    const { status, log } = await act(t, model, inputs);
    assert.equal(status, 2);
    assert.match(log, message);
  }
  assert.deepEqual(await model.requests(), []);
});

test("with no binary given, it downloads the one of its release", async (t) => {
  const releases = createServer(({ url = "" }, response) => {
    const file = join(PACKAGES, basename(url));
    if (url.startsWith("/owner/kinet/releases/download/v") && existsSync(file)) createReadStream(file).pipe(response);
    else response.writeHead(404).end();
  });
  await once(releases.listen(0, "127.0.0.1"), "listening");
  defer(t, () => releases.close());
  const GITHUB_SERVER_URL = `http://127.0.0.1:${(releases.address() as AddressInfo).port}`;
  const model = await scripted(t, "Downloaded.");
  const from = (name: string) =>
    act(t, model, { prompt: "Hi", binary: "" }, { GITHUB_SERVER_URL, ACTION_REPOSITORY: name });
  assert.equal((await from("owner/kinet")).outputs.text, "Downloaded.");
  assert.match((await from("owner/other")).log, /could not be downloaded/);
});

test("actionlint accepts the docs' workflows, with this action in place of the released one", async (t) => {
  const folder = await scratch(t);
  await succeed("git", ["init", "--quiet", folder], {});
  cpSync(join(CHECKOUT, "action.yml"), join(folder, "action.yml"));
  mkdirSync(join(folder, ".github/workflows"), { recursive: true });
  const workflows = [
    ...readFileSync(join(CHECKOUT, "docs/github-action.md"), "utf8").matchAll(/^```yaml\n(.*?)^```/gms),
  ];
  assert.equal(workflows.length, 2);
  for (const [index, [, workflow]] of workflows.entries()) {
    writeFileSync(join(folder, `.github/workflows/${index}.yml`), workflow!.replace(/OWNER\/kinet@\S+/, "./"));
  }
  await succeed("actionlint", [], { cwd: folder });
});
