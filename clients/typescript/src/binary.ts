import { createRequire } from "node:module";
import { errorFrom } from "./errors.js";
import type { Connection } from "./options.js";

/** The binary in this platform's package. */
export function bundledBinary(): string {
  const name = `kinet-${process.platform}-${process.arch}`;
  try {
    return createRequire(import.meta.url).resolve(`${name}/kinet`);
  } catch (cause) {
    const message =
      `kinet's binary is missing, since the package ${name} is not installed. It exists for Linux with glibc and for ` +
      "macOS. Install kinet with its optional dependencies, or set KINET_BINARY to a binary of your own.";
    throw errorFrom({ kind: "not_installed", message }, { cause });
  }
}

export function findBinary(env: Connection["env"]): string {
  return env?.KINET_BINARY || process.env.KINET_BINARY || bundledBinary();
}
