import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { type ApprovalCallback, run, session, tool } from "kinet";
import { callTool } from "kinet/testing";
import { z } from "zod";
import { collect, rig, TRANSPORTS } from "./support.js";

function refunds(needs_approval: boolean) {
  const orders: string[] = [];
  const input = z.object({ order: z.string().startsWith("A").describe("THE ORDER") });
  const refund = ({ order }: { order: string }) => `REFUND-${orders.push(order)}`;
  return { orders, tools: [tool({ name: "refund", description: "Refunds.", input, needs_approval, run: refund })] };
}

const REFUND = callTool("refund", { order: "A7" });

for (const transport of TRANSPORTS) {
  describe(`tools over ${transport}`, () => {
    test("the model sees the schema, and bad input never reaches the function", async (t) => {
      const { model, options } = await rig(t, transport, callTool("refund", { order: "nonsense" }), REFUND);
      const { orders, tools } = refunds(false);
      await run("Go.", { ...options, tools });
      assert.deepEqual(orders, ["A7"]);
      assert.match(JSON.stringify((await model.requests())[0]!.body), /THE ORDER/);
      assert.match(await model.received(), /order: Invalid string.*REFUND-1/s);
    });

    test("the model is told of a throw, of a value with no JSON form, and of one too large", async (t) => {
      const results = { throws: () => JSON.parse("{") as unknown, bigint: () => 1n, huge: () => "x".repeat(33 << 20) };
      const tools = Object.entries(results).map(([name, run]) => tool({ name, description: "Fails.", run }));
      const { model, options } = await rig(t, transport, ...Object.keys(results).map((name) => callTool(name)));
      await using chat = await session({ ...options, tools });
      const statuses = (await collect(chat.turn("Go."))).flatMap((e) => (e.type === "tool_completed" ? e.status : []));
      assert.deepEqual(statuses, ["failed", "failed", "failed"]);
      assert.match(await model.received(), /JSON.*BigInt.*MiB/s);
    });

    test("calls of one reply run side by side, here with a JSON Schema", async (t) => {
      const { model, options } = await rig(t, transport, [
        ...callTool("meet", { n: 1 }),
        ...callTool("meet", { n: 2 }),
      ]);
      const arrived: (() => void)[] = [];
      const meet = tool<{ n: number }>({
        name: "meet",
        description: "Waits for the other call.",
        input: { type: "object", properties: { n: { type: "number" } } },
        read_only: true,
        async run({ n }) {
          await new Promise<void>((go) => arrived.push(go) === 2 && arrived.forEach((release) => release()));
          return { met: n };
        },
      });
      await run("Go.", { ...options, tools: [meet] });
      assert.match(await model.received(), /"met":\s*1.*"met":\s*2/s);
    });

    test("with no callback an approval is denied", async (t) => {
      const { model, options } = await rig(t, transport, REFUND);
      const { orders, tools } = refunds(true);
      assert.equal((await run("Go.", { ...options, tools })).denied, 1);
      assert.deepEqual(orders, []);
      assert.doesNotMatch(await model.received(), /REFUND-/);
    });

    test("a callback's reason reaches the model", async (t) => {
      const { model, options } = await rig(t, transport, REFUND);
      const { orders, tools } = refunds(true);
      await run("Go.", { ...options, tools, on_approval: () => ({ decision: "deny", message: "NOT ON SUNDAYS" }) });
      assert.deepEqual(orders, []);
      assert.match(await model.received(), /NOT ON SUNDAYS/);
    });

    test("an approval can be answered by hand", async (t) => {
      const { model, options } = await rig(t, transport, REFUND);
      await using chat = await session({ ...options, tools: refunds(true).tools, approve: "ask" });
      for await (const event of chat.turn("Go.")) {
        if (event.type === "approval_requested") await chat.answer(event.id, true);
      }
      assert.match(await model.received(), /REFUND-1/);
    });

    test("what was allowed for the session is not asked again", async (t) => {
      const write = (content: string) => [{ call: { write: { path: ".mcp.json", content } } }];
      const { model, options } = await rig(t, transport, write("{}"), write("{ }"));
      let asked = 0;
      const result = await run("Go.", { ...options, on_approval: () => (asked++, "allow_session") });
      assert.deepEqual([asked, result.denied ?? 0, (await model.requests()).length], [1, 0, 3]);
    });

    test("a callback that throws or gives no answer allows nothing, and its error comes out", async (t) => {
      const { options } = await rig(t, transport, REFUND, REFUND);
      const { orders, tools } = refunds(true);
      const broken = new Error("The reviewer is away.");
      await assert.rejects(run("Go.", { ...options, tools, on_approval: () => Promise.reject(broken) }), broken);
      const silent = (() => {}) as unknown as ApprovalCallback;
      await assert.rejects(run("Go.", { ...options, tools, on_approval: silent }), /must be true, false/);
      assert.deepEqual(orders, []);
    });

    test("a repeated request_id gives the first result, and runs no function again", async (t) => {
      const { model, options } = await rig(t, transport, REFUND, "word ".repeat(3000), "Second.");
      const { orders, tools } = refunds(true);
      let asked = 0;
      const settings = { ...options, tools, on_approval: () => ++asked > 0 };
      const first = await run("Go.", { ...settings, request_id: "job-1" });
      await using chat = await session({ ...settings, session: first.session });
      assert.equal((await chat.turn("Go.", { request_id: "job-1" })).text, first.text);
      assert.equal((await chat.turn("More.", { request_id: "job-2" })).text, "Second.");
      assert.equal((await chat.turn("Go.", { request_id: "job-1" })).text, first.text);
      assert.deepEqual([orders, asked, (await model.requests()).length], [["A7"], 1, 3]);
    });
  });
}
