// Writes the package.json of the two packages that scripts/build-packages packs.
// usage: write-manifests.mjs VERSION PLATFORM CLIENT_FOLDER PLATFORM_FOLDER
import { readFileSync, writeFileSync } from "node:fs";

const PLATFORMS = ["linux-x64", "linux-arm64", "darwin-x64", "darwin-arm64"];

const [version, platform, clientFolder, platformFolder] = process.argv.slice(2);
const [os, cpu] = platform.split("-");
const source = JSON.parse(readFileSync(new URL("package.json", import.meta.url), "utf8"));
const write = (folder, manifest) => writeFileSync(`${folder}/package.json`, `${JSON.stringify(manifest, null, 2)}\n`);

write(clientFolder, {
  ...source,
  version,
  private: undefined,
  browser: undefined,
  prettier: undefined,
  scripts: undefined,
  devDependencies: undefined,
  optionalDependencies: Object.fromEntries(PLATFORMS.map((name) => [`kinet-${name}`, version])),
});
write(platformFolder, {
  name: `kinet-${platform}`,
  version,
  description: `The kinet binary for ${platform}. Install the package kinet, which brings it.`,
  license: source.license,
  os: [os],
  cpu: [cpu],
  libc: os === "linux" ? ["glibc"] : undefined,
  preferUnplugged: true,
});
