// Prints the path of the bundled binary, for bin/kinet.
import { bundledBinary } from "./binary.js";
import { messageOf } from "./errors.js";

try {
  console.log(bundledBinary());
} catch (error) {
  console.error(`error: ${messageOf(error)}`);
  process.exitCode = 1;
}
