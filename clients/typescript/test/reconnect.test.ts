import assert from "node:assert/strict";
import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { test, type TestContext } from "node:test";
import { AuthError, NetworkError, run, session, tool } from "kinet";
import { callTool } from "kinet/testing";
import { collect, count, defer, eventually, hasRequests, rig, STALL } from "./support.js";

/** Stands before the server. `cut` sees each piece of a response, and gives the number of bytes after which to hang up. */
async function proxy(t: TestContext, target: unknown, cut: (request: string, piece: Buffer) => number | undefined) {
  const sockets = new Set<Socket>();
  const server = createServer((client) => {
    const upstream = connect(Number(new URL(String(target)).port), "127.0.0.1");
    let request = "";
    client.on("data", (piece) => {
      request = (/^(GET|POST) /.test(String(piece)) ? "" : request) + String(piece);
      upstream.write(piece);
    });
    upstream.on("data", (piece) => {
      const kept = cut(request, piece);
      if (kept === undefined) return void client.write(piece);
      client.end(piece.subarray(0, kept));
      upstream.destroy();
    });
    client.on("error", () => {}).on("close", () => upstream.destroy());
    upstream.on("error", () => {}).on("close", () => client.end());
    sockets.add(client);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const stop = () => (server.close(), sockets.forEach((socket) => socket.destroy()));
  defer(t, stop);
  return { server: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, stop };
}

test("a stream that is cut again and again has no gap and no repeat", async (t) => {
  const answer = Array.from({ length: 600 }, (_, index) => `é${index}🌍`).join(" ");
  const { options } = await rig(t, "http", answer);
  let [passed, cuts] = [0, 0];
  const { server } = await proxy(t, options.server, (request, piece) => {
    if (!request.startsWith("GET") || (passed += piece.length) < 12_001) return undefined;
    const kept = piece.length - (passed - 12_001);
    [passed, cuts] = [0, cuts + 1];
    return kept;
  });
  await using chat = await session({ ...options, server });
  const events = await collect(chat.turn("Count."));
  assert.ok(cuts >= 5);
  assert.deepEqual(
    events.map((event) => event.seq),
    events.map((_, index) => index + 1),
  );
  assert.equal(events.map((event) => (event.type === "text_delta" ? event.text : "")).join(""), answer);
});

test("an op whose response is lost takes effect once", async (t) => {
  const { model, options } = await rig(t, "http", callTool("pay"), "Paid.");
  const lost = new Set<string>();
  const { server } = await proxy(t, options.server, (request) => {
    const type = /"type":"(prompt|answer|tool_result)"/.exec(request)?.[1];
    return type && !lost.has(type) && lost.add(type) ? 0 : undefined;
  });
  let payments = 0;
  const pay = tool({ name: "pay", description: "Pays.", needs_approval: true, run: () => `PAYMENT-${++payments}` });
  const result = await run("PAY NOW", { ...options, server, tools: [pay], on_approval: () => true });
  assert.deepEqual([result.text, payments, lost.size], ["Paid.", 1, 3]);
  const received = await model.received();
  assert.deepEqual([count(received, "PAY NOW"), count(received, "PAYMENT-1")], [1, 1]);
});

test("a second client picks up a turn, and answers only what still waits", async (t) => {
  const { model, options } = await rig(t, "http", callTool("step", { n: 1 }), callTool("step", { n: 2 }), "Finished.");
  const { server, stop } = await proxy(t, options.server, () => undefined);
  const steps: string[] = [];
  const tools = (client: string) => [
    tool<{ n: number }>({
      name: "step",
      description: "Steps.",
      run({ n }) {
        steps.push(`${client} ${n}`);
        return client === "first" && n === 2 ? new Promise(() => {}) : `STEP ${n} BY ${client}`;
      },
    }),
  ];
  await using first = await session({ ...options, server, reconnect_timeout: 0, tools: tools("first") });
  const turn = first.turn("Go.", { request_id: "job" });
  await eventually("the second step began", () => steps.length === 2);
  stop();
  await assert.rejects(turn.result(), NetworkError);

  const result = await run("Go.", { ...options, session: first.id, request_id: "job", tools: tools("second") });
  assert.deepEqual([result.text, steps], ["Finished.", ["first 1", "first 2", "second 2"]]);
  assert.match(await model.received(), /STEP 1 BY first.*STEP 2 BY second/s);
});

test("a server that stays away, a wrong token and a wider access are each named", async (t) => {
  const { model, options } = await rig(t, "http", STALL);
  await assert.rejects(run("Hi", { ...options, token: "wrong" }), AuthError);
  await assert.rejects(run("Hi", { ...options, access: "full" }), /`access`/);
  const { server, stop } = await proxy(t, options.server, () => undefined);
  await using chat = await session({ ...options, server, reconnect_timeout: 0.2 });
  const turn = chat.turn("Stall.");
  await hasRequests(model, 1);
  stop();
  await assert.rejects(turn.result(), { name: NetworkError.name, message: /cannot be reached at http:/ });
});
