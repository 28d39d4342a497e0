import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { basename, delimiter, join } from "node:path";
import { test } from "node:test";
import { build } from "esbuild";
import { callTool } from "kinet/testing";
import { chromium } from "playwright-core";
import { CLIENT, defer, scripted, serve, STALL } from "./support.js";

/** Runs in the page. */
async function story({ module, ...connection }: { module: string; server: string; token: string }) {
  const kinet = (await import(module)) as typeof import("kinet");
  const run = () => `TITLE: ${document.title}`;
  const tools = [kinet.tool({ name: "title", description: "Reads the title.", needs_approval: true, run })];
  const settings = { ...connection, engine: "direct", model: "anthropic/scripted", tools, on_approval: () => true };
  const chat = await kinet.session(settings);
  let text = "";
  for await (const event of chat.turn("Read it.")) if (event.type === "text_delta") text += event.text;
  const stalled = chat.turn("Stall.");
  for await (const event of stalled) if (event.type === "text_delta") break;
  const { outcome } = await stalled;
  await chat.close();
  const refusal = await kinet.run("Hi", { ...connection, token: "wrong" }).catch((e) => e instanceof kinet.AuthError);
  return { text, outcome, refusal };
}

test("a page runs a turn with a tool and an approval, bundled or not", async (t) => {
  const stdin = { contents: 'export * from "kinet";', resolveDir: CLIENT };
  const bundle = await build({ stdin, bundle: true, platform: "browser", format: "esm", write: false });
  const site = createServer(({ url = "" }, response) => {
    if (!url.endsWith(".js")) return response.setHeader("content-type", "text/html").end("<title>Shop</title>");
    const script =
      url === "/bundle.js" ? bundle.outputFiles[0]!.text : readFileSync(join(CLIENT, "dist", basename(url)));
    response.setHeader("content-type", "text/javascript").end(script);
  });
  await once(site.listen(0, "127.0.0.1"), "listening");
  defer(t, () => site.close());
  const origin = `http://127.0.0.1:${(site.address() as AddressInfo).port}`;
  const model = await scripted(t);
  const connection = await serve(t, model, ["--allow-origin", origin]);

  const executablePath = process.env
    .PATH!.split(delimiter)
    .map((folder) => join(folder, "chromium"))
    .find(existsSync);
  assert.ok(executablePath, "chromium is not on PATH. Install it with your package manager.");
  const args = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];
  const browser = await chromium.launch({ executablePath, args });
  defer(t, () => browser.close());
  const page = await browser.newPage();
  await page.goto(origin);

  for (const module of ["/bundle.js", "/browser.js"]) {
    await model.script(callTool("title"), "It says Shop.", STALL);
    const told = await page.evaluate(story, { module, ...connection });
    assert.deepEqual(told, { text: "It says Shop.", outcome: "cancelled", refusal: true });
    assert.match(await model.received(), /TITLE: Shop/);
  }
  const alone = page.evaluate("import('/bundle.js').then((kinet) => kinet.run('Hi'))");
  await assert.rejects(alone, /a browser cannot start kinet/);
});
