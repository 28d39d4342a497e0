import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { callTool } from "kinet/testing";
import { install } from "./installed.js";
import { BINARY, CHECKOUT, count, ENGINES, execute, scratch, scripted, serve, succeed, TRANSPORTS } from "./support.js";

const PROGRAM = `
import { run, tool } from "kinet";
import { z } from "zod";

const steps = [];
const refund = tool({
  name: "refund",
  description: "Refunds an order.",
  input: z.object({ order: z.string() }),
  needs_approval: true,
  run: ({ order }) => (steps.push("ran"), "RECEIPT-" + order),
});
const options = { ...JSON.parse(process.argv[2]), tools: [refund], on_approval: () => (steps.push("asked"), true) };
const { text } = await run("Refund A7.", { ...options, rules: "Prices are in cents." });
console.log(JSON.stringify({ steps, text }));
`;

test("the installed packages", async (t) => {
  const cwd = await install(t);
  const env = { PATH: process.env.PATH, HOME: cwd };
  writeFileSync(join(cwd, "program.js"), PROGRAM);

  await t.test("give `npx kinet`, with its exit status, at the version in Cargo.toml", async () => {
    const version = /^version = "(.*)"/m.exec(readFileSync(join(CHECKOUT, "Cargo.toml"), "utf8"))![1];
    assert.equal(await succeed("npx", ["--offline", "kinet", "--version"], { cwd, env }), `kinet ${version}\n`);
    assert.equal((await execute("node_modules/.bin/kinet", ["no such command"], { cwd, env })).status, 2);
    for (const name of ["kinet", `kinet-${process.platform}-${process.arch}`]) {
      const manifest = JSON.parse(readFileSync(join(cwd, "node_modules", name, "package.json"), "utf8")) as Record<
        string,
        unknown
      >;
      assert.deepEqual([manifest.version, manifest.scripts, manifest.dependencies], [version, undefined, undefined]);
    }
  });

  await t.test("run the demo", async () => {
    assert.match(await succeed("node_modules/.bin/kinet", ["demo"], { cwd, env }), /Where each block landed/);
  });

  for (const engine of ENGINES) {
    for (const transport of TRANSPORTS) {
      await t.test(`run a tool with an approval on ${engine}, over ${transport}`, async (t) => {
        const model = await scripted(t, callTool("refund", { order: "A7" }), "Refunded.");
        const remote = transport === "http" && {
          env: undefined,
          ...(await serve(t, model, [], join(cwd, "node_modules/.bin/kinet"))),
        };
        const options = JSON.stringify({ ...model.options(engine), ...remote });
        const printed = await succeed(process.execPath, ["program.js", options], { cwd, env });
        assert.deepEqual(JSON.parse(printed), { steps: ["asked", "ran"], text: "Refunded." });
        const received = await model.received();
        assert.deepEqual([count(received, "RECEIPT-A7"), count(received, "Prices are in cents.")], [1, 1]);
      });
    }
  }
});

test("without the platform's package, the error names it", async (t) => {
  const cwd = await install(t, /^kinet-\d.*\.tgz$/);
  const env = { PATH: process.env.PATH };
  const command = await execute("node_modules/.bin/kinet", [], { cwd, env });
  const library = await execute(process.execPath, ["--eval", "import('kinet').then((k) => k.run('Hi'))"], { cwd, env });
  for (const { status, stderr } of [command, library]) {
    assert.equal(status, 1);
    assert.match(stderr, /package kinet-\w+-\w+ is not installed.*KINET_BINARY/);
  }
});

test("build-packages refuses a binary of another platform", async (t) => {
  const args = ["--binary", BINARY, "--target", "aarch64-apple-darwin", await scratch(t)];
  const { status, stderr } = await execute(join(CHECKOUT, "scripts/build-packages"), args, {});
  assert.equal(status, 1);
  assert.match(stderr, /not a program for aarch64-apple-darwin/);
});
