import assert from "node:assert/strict";
import { describe, test } from "node:test";
import {
  AuthError,
  InvalidRequestError,
  LimitReachedError,
  OutputError,
  run,
  session,
  SessionNotFoundError,
  tool,
} from "kinet";
import { callTool } from "kinet/testing";
import { z } from "zod";
import { collect, count, eventually, rig, TRANSPORTS } from "./support.js";

for (const transport of TRANSPORTS) {
  describe(`turns over ${transport}`, () => {
    test("the prompt and the rules arrive, and the result comes back", async (t) => {
      const { model, options } = await rig(t, transport, "Héllo\u2028 🌍");
      const result = await run("-x 'a'\n$(b) \ud83d", { ...options, rules: "Prices are in cents." });
      assert.deepEqual([result.text, result.outcome, result.usage.output_tokens], ["Héllo\u2028 🌍", "completed", 10]);
      assert.equal(count(await model.received(), "Prices are in cents."), 1);
      assert.ok((await model.received()).includes("-x 'a'\n$(b) \ufffd"));
    });

    test("queued turns each get their own events, whichever is read first", async (t) => {
      const { model, options } = await rig(t, transport, "One.", "Two.", "Three.");
      await using chat = await session(options);
      const turns = ["first", "second", "third"].map((word) => chat.turn(`the ${word} prompt`));
      for (const number of [3, 1, 2]) {
        const events = await collect(turns[number - 1]!);
        assert.deepEqual([events[0]!.type, events.at(-1)!.type], ["turn_started", "turn_ended"]);
        assert.ok(events.every((event) => event.turn === number));
      }
      assert.deepEqual(
        (await Promise.all(turns)).map((result) => result.text),
        ["One.", "Two.", "Three."],
      );
      assert.match(await model.received(), /first prompt.*second prompt.*third prompt/s);
    });

    test("a loop that is far behind can await an op and its own result, and misses nothing", async (t) => {
      const answer = Array.from({ length: 6000 }, (_, index) => index).join(" ");
      const { options } = await rig(t, transport, answer);
      await using chat = await session(options);
      const turn = chat.turn("Count.");
      let text = "";
      for await (const event of turn) {
        if (event.type !== "text_delta") continue;
        if (!text) await Promise.all([chat.configure({ title: "Counting" }), turn]);
        text += event.text;
      }
      assert.equal(text, answer);
    });

    test("configure and steer reach the model", async (t) => {
      const { model, options } = await rig(t, transport, { steps: callTool("count"), repeat: true });
      await using chat = await session({ ...options, rules: "OLD RULE" });
      let calls = 0;
      await chat.configure({
        rules: "NEW RULE",
        tools: [tool({ name: "count", description: "Counts.", run: () => ++calls })],
      });
      const turn = chat.turn("Go.");
      await eventually("the tool was called", () => calls > 0);
      await chat.steer("Also say please.");
      await model.script("Stopping.");
      assert.equal((await turn).text, "Stopping.");
      const received = await model.received();
      assert.deepEqual(
        ["OLD RULE", "NEW RULE", "Also say please."].map((text) => count(received, text)),
        [0, 1, 1],
      );
    });

    test("a later run goes on with the session", async (t) => {
      const { model, options } = await rig(t, transport, "Noted.", "Teal.");
      const first = await run("My colour is teal.", options);
      const second = await run("Which colour?", { ...options, session: first.session });
      assert.deepEqual([second.session, second.text], [first.session, "Teal."]);
      assert.match(await model.received(), /My colour is teal.*Noted.*Which colour/s);
    });

    test("zod describes the answer to the model, and parses it", async (t) => {
      const { model, options } = await rig(t, transport, '{"due": "2030-01-02"}', '{"due": "soon"}');
      const due = z.string().describe("THE DAY").refine(Date.parse, "not a day");
      const output = z.object({ due: due.transform((day) => new Date(day)) });
      assert.equal((await run("When?", { ...options, output })).output.due.getUTCFullYear(), 2030);
      assert.match(await model.received(), /THE DAY/);
      await assert.rejects(run("When?", { ...options, output }), (error) => {
        return error instanceof OutputError && /due: not a day/.test(error.message) && /soon/.test(error.result!.text);
      });
    });

    test("a failed turn throws its class from the loop, and the session goes on", async (t) => {
      const { model, options } = await rig(t, transport, [{ error: { status: 401, message: "Bad key" } }], "Back.");
      await using chat = await session(options);
      await assert.rejects(collect(chat.turn("Hi")), AuthError);
      assert.equal((await chat.turn("Again")).text, "Back.");
      assert.match(await model.received(), /Again/);
    });

    test("a limit has its own class, and carries the result", async (t) => {
      const { options } = await rig(t, transport, { steps: [{ call: { read: { path: "x" } } }], repeat: true });
      await assert.rejects(run("Loop.", { ...options, max_steps: 2 }), (error) => {
        return error instanceof LimitReachedError && error.result?.stop_reason === "max_steps";
      });
    });

    test("what kinet does not know is refused by name, and reaches no model", async (t) => {
      const { model, options } = await rig(t, transport);
      const refusal = (field: string) => ({ name: InvalidRequestError.name, message: new RegExp(field) });
      // @ts-expect-error The types refuse it too.
      await assert.rejects(run("Hi", { ...options, maxSteps: 1 }), refusal("maxSteps"));
      await assert.rejects(run("Hi", { ...options, session: "0123abcd" }), SessionNotFoundError);
      await using chat = await session(options);
      // @ts-expect-error The types refuse it too.
      await assert.rejects(chat.turn("Hi", { efort: "low" }).result(), refusal("efort"));
      assert.deepEqual(await model.requests(), []);
      assert.equal((await chat.turn("Hi")).text, "Done.");
    });
  });
}
