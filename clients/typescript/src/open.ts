import { ChildLink } from "./child.js";
import { invalid } from "./errors.js";
import { HttpLink } from "./http.js";
import type { Link } from "./link.js";
import type { Connection, RunOptions, SessionOptions } from "./options.js";
import type { NewSession } from "./protocol.js";
import { Session } from "./session.js";
import { declarations } from "./tool.js";
import type { Result } from "./turn.js";

/** Opens a session for many turns. Close it with `await using` or `close()`. */
export async function session(options: SessionOptions = {}): Promise<Session> {
  const { server, token, reconnect_timeout, env, tools, on_approval, signal, ...fields } = options;
  // With nobody to answer, an approval would wait for ever.
  const approve = fields.approve ?? (on_approval ? "ask" : "deny");
  if (on_approval && approve !== "ask")
    throw invalid(`with \`approve: "${approve}"\`, \`on_approval\` is never asked.`);
  const spec = { ...fields, approve, tools: declarations(tools) };
  const link = await connect(spec, { server, token, reconnect_timeout, env }, signal);
  return new Session(link, options);
}

/** Runs one turn, and closes its session. A turn that fails rejects. */
export async function run<Output = unknown>(prompt: string, options: RunOptions<Output> = {}): Promise<Result<Output>> {
  const { request_id, images, skill, typed, output, ...rest } = options;
  const opened = await session(rest);
  try {
    const turn = opened.turn(prompt, { request_id, images, skill, typed, output });
    turn.discardEvents();
    return await turn;
  } finally {
    await opened.close();
  }
}

function connect(spec: NewSession, connection: Connection, signal?: AbortSignal): Promise<Link> {
  if (connection.server !== undefined) {
    if (connection.env) throw invalid("`env` has no effect with `server`. Set the variables where the server starts.");
    return HttpLink.open(spec, connection, signal);
  }
  for (const name of ["token", "reconnect_timeout"] as const) {
    if (connection[name] !== undefined) throw invalid(`\`${name}\` has no effect without \`server\`.`);
  }
  return ChildLink.open(spec, connection.env, signal);
}
