import assert from "node:assert/strict";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { ConflictError, InvalidRequestError, session } from "kinet";
import type { Reply } from "kinet/testing";
import { collect, count, rig, succeed, TRANSPORTS } from "./support.js";

const write = (path: string, content: string): Reply => [{ call: { write: { path, content } } }];

for (const transport of TRANSPORTS) {
  describe(`changes over ${transport}`, () => {
    test("a turn is undone and redone", async (t) => {
      const blacken: Reply = [{ call: { shell: { command: "echo black > tea.txt" } } }];
      const { model, options } = await rig(t, transport, write("tea.txt", "green\n"), "One.", blacken, "Two.");
      const tea = join(model.cwd, "tea.txt");
      const read = () => (existsSync(tea) ? readFileSync(tea, "utf8") : null);
      await using chat = await session(options);
      const { changes } = await chat.turn("FIRST");
      assert.deepEqual(
        changes?.map(({ path, kind }) => [path, kind]),
        [[tea, "add"]],
      );
      await chat.turn("SECOND");
      assert.match(await chat.diff({ turn: 2 }), /-green/);
      assert.doesNotMatch(await chat.diff(), /green/);
      assert.deepEqual([(await chat.undo({ turn: 1, dry_run: true })).changes[0]?.kind, read()], ["delete", "black\n"]);
      await assert.rejects(chat.undo(1 as never), InvalidRequestError);
      writeFileSync(tea, "by hand\n");
      await assert.rejects(chat.undo(), (error) => error instanceof ConflictError && /tea\.txt/.test(error.message));
      writeFileSync(tea, "black\n");
      assert.deepEqual([(await chat.undo({ turn: 1 })).turns, read()], [[1, 2], null]);
      assert.deepEqual([(await chat.redo()).redo, read()], [true, "black\n"]);
      assert.deepEqual([(await chat.undo()).turns, read()], [[2], "green\n"]);
      const types = (await collect(chat.turn("THIRD"))).map((event) => event.type);
      assert.deepEqual(types.slice(0, 4), ["reverted", "reverted", "reverted", "turn_started"]);
      const received = await model.received();
      assert.deepEqual(
        ["FIRST", "SECOND", "THIRD"].map((word) => count(received, word)),
        [1, 0, 1],
      );
    });

    test("a check waits behind a turn that needs an answer, and the worktree is applied", async (t) => {
      const { model, options } = await rig(t, transport, write(".mcp.json", "{}"));
      await succeed("git", ["init", "--quiet"], { cwd: model.cwd, env: model.env });
      await using chat = await session({ ...options, worktree: true, on_approval: () => true });
      const [, checked] = await Promise.all([chat.turn("Go."), chat.check("cat .mcp.json")]);
      assert.deepEqual(checked, { passed: true, output: "{}" });
      assert.ok(!existsSync(join(model.cwd, ".mcp.json")));
      const { changes, left } = await chat.apply();
      assert.deepEqual([changes.length, left, readFileSync(join(model.cwd, ".mcp.json"), "utf8")], [1, [], "{}"]);
      const codes = (await collect(chat.turn("More."))).flatMap((event) => (event.type === "notice" ? event.code : []));
      assert.deepEqual(codes, ["check_passed", "applied"]);
    });
  });
}
