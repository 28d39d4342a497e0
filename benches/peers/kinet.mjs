// One turn through kinet's TypeScript client, printed as JSON lines. KINET_BINARY names kinet.
// Usage: node kinet.mjs ENGINE EXECUTABLE RULES PROMPT [ACCESS]
// Build the client first: npm ci --prefix clients/typescript && npm run build --prefix clients/typescript
import { once } from "node:events";
import { session } from "../../clients/typescript/dist/index.js";

const [engine, executable, rules, prompt, level] = process.argv.slice(2);
const access = /** @type {import("../../clients/typescript/dist/index.js").Access | undefined} */ (level);
const env = { ...process.env, [`KINET_${engine.toUpperCase()}_COMMAND`]: `'${executable.replaceAll("'", "'\\''")}'` };
const opened = await session({ engine, rules, access, env });
for await (const event of opened.turn(prompt)) {
  if (!process.stdout.write(`${JSON.stringify(event)}\n`)) await once(process.stdout, "drain");
}
await opened.close();
