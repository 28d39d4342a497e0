import assert from "node:assert/strict";
import { once } from "node:events";
import { describe, test } from "node:test";
import { CancelledError, run, session, tool } from "kinet";
import { callTool } from "kinet/testing";
import { z } from "zod";
import { hasRequests, rig, STALL, TRANSPORTS } from "./support.js";

for (const transport of TRANSPORTS) {
  describe(`cancelling over ${transport}`, () => {
    test("break cancels the turn, and the session goes on", async (t) => {
      const { model, options } = await rig(t, transport, STALL, "Next.");
      await using chat = await session(options);
      const turn = chat.turn("Stall.");
      for await (const event of turn) if (event.type === "text_delta") break;
      assert.equal((await turn).outcome, "cancelled");
      assert.equal((await chat.turn("Go on.")).text, "Next.");
      assert.match(await model.received(), /Go on\./);
    });

    test("a signal rejects with its reason, and aborts the tool's own signal", async (t) => {
      const { options } = await rig(t, transport, callTool("slow"));
      const [controller, reason] = [new AbortController(), new Error("Enough.")];
      let stopped: Promise<unknown> | undefined;
      const slow = tool({
        name: "slow",
        description: "Waits.",
        run: (_, { signal }) => ((stopped = once(signal, "abort")), controller.abort(reason), stopped),
      });
      await using chat = await session({ ...options, tools: [slow] });
      await assert.rejects(chat.turn("Go.", { signal: controller.signal }).result(), reason);
      assert.ok(await stopped);
    });

    test("a signal ends `run`, and one that has aborted starts nothing", async (t) => {
      const { model, options } = await rig(t, transport, STALL);
      await assert.rejects(run("Never.", { ...options, signal: AbortSignal.abort() }), { name: "AbortError" });
      const controller = new AbortController();
      const running = run("Stall.", { ...options, signal: controller.signal });
      await hasRequests(model, 1);
      controller.abort();
      await assert.rejects(running, { name: "AbortError" });
      assert.doesNotMatch(JSON.stringify(await model.requests()), /Never\./);
    });

    test("a queued turn is cancelled alone", async (t) => {
      const { model, options } = await rig(t, transport, STALL, "Third.");
      await using chat = await session(options);
      const output = z.object({});
      const [first, second, third] = [chat.turn("FIRST", { output }), chat.turn("SECOND"), chat.turn("THIRD")];
      await hasRequests(model, 1);
      await second.cancel();
      assert.equal(await chat.cancel(), true);
      await assert.rejects(first.result(), CancelledError);
      assert.deepEqual([(await second).outcome, (await third).text], ["cancelled", "Third."]);
      assert.equal((await model.requests()).length, 2);
    });

    test("leaving the block cancels what runs and what is queued", async (t) => {
      const { model, options } = await rig(t, transport, STALL, "Later.");
      const chat = await session(options);
      const turns = [chat.turn("Stall."), chat.turn("QUEUED")];
      {
        await using leaving = chat;
        await hasRequests(model, 1);
        assert.ok(leaving.id);
      }
      for (const turn of turns) await assert.rejects(turn.result(), CancelledError);
      await assert.rejects(chat.turn("Late.").result(), /session is closed/);
      assert.equal((await run("Resume.", { ...options, session: chat.id })).text, "Later.");
      assert.equal((await model.requests()).length, 2);
    });
  });
}
