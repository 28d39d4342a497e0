import { run } from "kinet";

const result = await run("What does this project do?", { rules: "Answer in one sentence.", access: "read-only" });
console.log(result.text);
