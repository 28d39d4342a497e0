import { invalid } from "./errors.js";
import type { CallContext } from "./options.js";
import type { NewSession } from "./protocol.js";
import { isSchema, type JsonSchema, parse, type Schema, toJsonSchema } from "./schema.js";

type Declaration = NonNullable<NewSession["tools"]>[number];

/** A function that the agent may call. Make one with {@link tool}. */
export interface Tool {
  readonly declaration: Declaration;
  readonly call: (input: unknown, context: CallContext) => Promise<unknown>;
}

interface Definition<Input> extends Omit<Declaration, "input_schema"> {
  /** A zod schema, which types and checks the input, or a JSON Schema, which only describes it. */
  input?: Schema<Input> | JsonSchema;
  /** The model gets what this returns, a string or any JSON, or the message of what it throws. */
  run: (input: Input, context: CallContext) => unknown;
}

/** Makes a tool of a function. */
export function tool<Input = Record<string, unknown>>(definition: Definition<Input>): Tool {
  const { input = { type: "object", properties: {} }, run, ...fields } = definition;
  if (typeof run !== "function") throw invalid(`the tool \`${fields.name}\` needs a function as \`run\`.`);
  const input_schema = isSchema(input) ? toJsonSchema(input, `the input of the tool \`${fields.name}\``) : input;
  return {
    declaration: { ...fields, input_schema },
    async call(given, context) {
      const parsed = isSchema(input) ? await parse(input, given) : { value: given };
      if ("problem" in parsed) throw new Error(`The input does not fit the tool's schema: ${parsed.problem}`);
      return run(parsed.value as Input, context);
    },
  };
}

export function declarations(tools: Tool[] | undefined): Declaration[] | undefined {
  if (tools?.some((given) => !given.declaration)) throw invalid("each of `tools` must be made by `tool()`.");
  return tools?.map((given) => given.declaration);
}
