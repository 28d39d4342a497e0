// Bundles the code, since Node takes about a millisecond for each module that it imports. tsc writes the types.
import { build } from "esbuild";

const common = { bundle: true, format: "esm", target: "es2023", outdir: "dist", logLevel: "warning" };

// The two share a chunk, so that an error class is the same in both.
await build({ ...common, platform: "node", entryPoints: ["src/index.ts", "src/testing.ts"], splitting: true });
await build({ ...common, platform: "node", entryPoints: ["src/print-binary.ts"] });
await build({ ...common, platform: "browser", entryPoints: { browser: "src/index.ts" } });
