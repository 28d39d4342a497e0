import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { symlink, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { TestContext } from "node:test";
import { CLIENT, scratch, succeed } from "./support.js";

export const PACKAGES = process.env.KINET_PACKAGES ?? assert.fail("Set KINET_PACKAGES to what build-packages built.");

/** Installs tarballs into an empty folder outside the checkout, as a user would, and adds the user's own libraries. */
export async function install(t: TestContext, tarballs = /\.tgz$/): Promise<string> {
  const folder = await scratch(t);
  await writeFile(join(folder, "package.json"), '{ "type": "module" }');
  const files = readdirSync(PACKAGES).filter((name) => tarballs.test(name));
  const args = ["install", "--offline", "--no-audit", ...files.map((name) => join(PACKAGES, name))];
  await succeed("npm", args, { cwd: folder, env: { PATH: process.env.PATH, HOME: folder } });
  for (const name of ["zod", "@types"]) {
    await symlink(join(CLIENT, "node_modules", name), join(folder, "node_modules", name));
  }
  return folder;
}
