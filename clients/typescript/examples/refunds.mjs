// A session of two turns, in which the agent may refund orders. Small refunds are approved, and nothing else is.
import { session, tool } from "kinet";
import { z } from "zod";

const Refund = z.object({ order: z.string(), cents: z.int().positive() });
const SmallRefund = Refund.refine(({ cents }) => cents <= 5000);

const refund = tool({
  name: "refund",
  description: "Refunds an order.",
  input: Refund,
  needs_approval: true,
  run: ({ order, cents }) => `Refunded ${cents} cents of order ${order}.`,
});

const support = await session({
  tools: [refund],
  on_approval: (_, { call }) => call?.name === "refund" && SmallRefund.safeParse(call.input).success,
});
try {
  for (const prompt of ["Order A7 came broken. Refund its 1200 cents.", "Write two lines to the customer."]) {
    for await (const event of support.turn(prompt)) {
      if (event.type === "text_completed") console.log(event.text);
    }
  }
} finally {
  await support.close();
}
