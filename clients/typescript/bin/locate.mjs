// Prints the path of the bundled binary, for the script beside it.
import { bundledBinary } from "../dist/binary.js";

try {
  console.log(bundledBinary());
} catch (error) {
  console.error(`error: ${error.message}`);
  process.exitCode = 1;
}
