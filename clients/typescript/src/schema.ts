import { invalid, messageOf } from "./errors.js";

export type JsonSchema = Record<string, unknown>;

interface Issue {
  readonly message: string;
  readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[] | undefined;
}

type Verdict<Value> = { readonly value: Value; readonly issues?: undefined } | { readonly issues: readonly Issue[] };

/** A schema of zod 4.2 or later, or of any library that implements Standard Schema and Standard JSON Schema. */
export interface Schema<Value = unknown> {
  readonly "~standard": {
    readonly validate: (value: unknown) => Verdict<Value> | Promise<Verdict<Value>>;
    readonly jsonSchema: { readonly input: (options: { target: "draft-2020-12" }) => JsonSchema };
  };
}

export function isSchema(schema: Schema | JsonSchema): schema is Schema {
  // What `z.toJSONSchema` returns has this property too, and is happy to be treated either way.
  return "~standard" in schema;
}

/** The model writes what the schema parses, so it is shown the input side. */
export function toJsonSchema(schema: Schema, owner: string): JsonSchema {
  const convert = (schema as Partial<Schema>)["~standard"]?.jsonSchema?.input;
  if (!convert) throw invalid(`${owner} cannot be turned into JSON Schema. Use a schema of zod 4.2 or later.`);
  try {
    return convert({ target: "draft-2020-12" });
  } catch (cause) {
    throw invalid(`${owner} cannot be turned into JSON Schema: ${messageOf(cause)}`, cause);
  }
}

export async function parse<Value>(
  schema: Schema<Value>,
  value: unknown,
): Promise<{ value: Value } | { problem: string }> {
  const verdict = await schema["~standard"].validate(value);
  return verdict.issues ? { problem: verdict.issues.map(describe).join("; ") } : verdict;
}

function describe({ message, path = [] }: Issue): string {
  const place = path.map((step) => String(typeof step === "object" ? step.key : step)).join(".");
  return place ? `${place}: ${message}` : message;
}
