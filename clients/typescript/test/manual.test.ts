// Type-checks and runs every example, and every program in the docs, on the installed packages.
import assert from "node:assert/strict";
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { callTool, type Reply } from "kinet/testing";
import { install } from "./installed.js";
import { CHECKOUT, CLIENT, scripted, serve, succeed } from "./support.js";

interface Story {
  replies?: Reply[];
  prints?: RegExp;
  /** What the latest request must hold. */
  sends?: RegExp;
}

const QUESTION = { replies: ["It sells tea."], prints: /It sells tea/, sends: /What does this project do/ };
const OWN_TEST = { prints: /pass 1\b/ };

/** By the example's file name, or by the heading above the program. */
const STORIES: Record<string, Story> = {
  "first.mjs": { ...QUESTION, sends: /Answer in one sentence/ },
  "review.mjs": {
    replies: ['{"findings": [{"file": "a.js", "problem": "A typo.", "serious": false}]}'],
    prints: /A typo/,
    sends: /serious/,
  },
  "refunds.mjs": {
    replies: [callTool("refund", { order: "A7", cents: 1200 }), "Refunded.", "We are sorry."],
    prints: /Refunded\.\nWe are sorry/,
    sends: /Refunded 1200 cents of order A7/,
  },
  "agent.test.mjs": OWN_TEST,
  kinet: QUESTION,
  "Run a turn": QUESTION,
  "Hold a conversation": { replies: ["Added."], prints: /^Added\.\n10\n$/, sends: /whole cents.*Now test it/s },
  "Give the agent a function": { replies: [callTool("refund", { order: "A7" })], sends: /Refunded A7/ },
  "Get a typed answer": { replies: ['{"tests": 12}'], prints: /^12\n$/, sends: /"tests"/ },
  "Check the work, and keep it or take it back": {
    replies: [[{ call: { write: { path: "fix.txt", content: "Fixed.\n" } } }]],
    prints: /^1\n.*\+Fixed\./s,
  },
  "Handle errors": { replies: [[{ error: { status: 401, message: "Bad key" } }]], prints: /Log in first/ },
  "On a server, or from a browser": QUESTION,
  "Test with a scripted model": OWN_TEST,
};

function* programs() {
  for (const name of readdirSync(join(CLIENT, "examples"))) {
    yield { name, language: "js", code: readFileSync(join(CLIENT, "examples", name), "utf8") };
  }
  for (const page of [join(CHECKOUT, "docs/typescript.md"), join(CLIENT, "README.md")]) {
    for (const section of readFileSync(page, "utf8").split(/^#+ /m)) {
      for (const [, language, code] of section.matchAll(/^```(js|ts)\n(.*?)^```/gms)) {
        yield { name: section.split("\n")[0]!, language: language!, code: code! };
      }
    }
  }
}

test("the examples and the docs", async (t) => {
  const folder = await install(t);
  const all = [...programs()];
  assert.deepEqual(all.map(({ name }) => name).sort(), Object.keys(STORIES).sort());
  const files = all.map(({ language, code }, index) => {
    writeFileSync(join(folder, `${index}.${language}`), code);
    return `${index}.${language}`;
  });
  // The newest compiler, with the package's own declarations checked too.
  const flags = "--strict --allowJs --checkJs --module nodenext --target es2022 --lib es2022 --types node --outDir out";
  await succeed(join(CHECKOUT, "fixtures/tools/node_modules/.bin/tsc"), [...flags.split(" "), ...files], {
    cwd: folder,
  });

  for (const [index, { name, code }] of all.entries()) {
    await t.test(name, async (t) => {
      const { replies = [], prints, sends } = STORIES[name]!;
      const model = await scripted(t, ...replies);
      mkdirSync(model.env.KINET_HOME!, { recursive: true });
      writeFileSync(join(model.env.KINET_HOME!, "config.toml"), 'engine = "direct"\n');
      const remote = code.includes("env.SERVER") ? await serve(t, model) : undefined;
      const env = { ...model.env, SERVER: remote?.server, TOKEN: remote?.token };
      const printed = await succeed(process.execPath, [join(folder, `out/${index}.js`)], { cwd: model.cwd, env });
      if (prints) assert.match(printed, prints);
      if (sends) assert.match(await model.received(), sends);
    });
  }
});
