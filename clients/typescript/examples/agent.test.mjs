// Tests an agent's rules and tools with no account. Run it with `node --test agent.test.mjs`.
import assert from "node:assert/strict";
import { test } from "node:test";
import { run, tool } from "kinet";
import { callTool, scriptedModel } from "kinet/testing";
import { z } from "zod";

const price = tool({
  name: "price",
  description: "Gives the price of an item.",
  input: z.object({ item: z.string() }),
  run: ({ item }) => ({ item, cents: 450 }),
});

test("the model gets the rule and the price", async (t) => {
  const model = await scriptedModel(callTool("price", { item: "tea" }), "Tea is 450 cents.");
  t.after(() => model.close());

  await run("What does tea cost?", { ...model.options(), rules: "Prices are in cents.", tools: [price] });

  assert.match(await model.received(), /Prices are in cents\./);
  assert.match(await model.received(), /"cents":\s*450/);
});
