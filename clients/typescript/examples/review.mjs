// Reviews the uncommitted changes, prints the findings as JSON, and fails if one is serious.
import { run } from "kinet";
import { z } from "zod";

const Review = z.object({
  findings: z.array(z.object({ file: z.string(), problem: z.string(), serious: z.boolean() })),
});

const { output } = await run("Review the output of `git diff HEAD`.", { access: "read-only", output: Review });
console.log(JSON.stringify(output.findings, null, 2));
process.exitCode = output.findings.some((finding) => finding.serious) ? 1 : 0;
