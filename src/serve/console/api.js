/** @import * as Api from '../../../schemas/kinet.js' */
import { capitalized } from './format.js';
import { settings } from './storage.js';

export class ApiError extends Error {
  /** @param {number} status 0 if nothing answered. @param {string} message @param {Api.ErrorKind} [kind] */
  constructor(status, message, kind) {
    super(capitalized(message));
    this.status = status;
    this.kind = kind;
  }
}

/** Dispatched on `window` when the server refuses the token. */
export const REFUSED = 'kinet-refused';

/** @param {string} method @param {string} path @param {unknown} [body] @param {RequestInit} [options] */
async function request(method, path, body, options) {
  const token = settings.get('token');
  const headers = new Headers({ authorization: `Bearer ${token}` });
  if (body) headers.set('content-type', 'application/json');
  const init = { method, headers, body: body ? JSON.stringify(body) : null, ...options };
  const response = await fetch(`v1/${path}`, init).catch(() => {
    throw new ApiError(0, 'The server does not answer. Check that `kinet serve` is still running.');
  });
  if (response.ok) return response;
  const json = await response.json().catch(() => undefined);
  // The refusal of a token that has since been replaced is no news.
  if (response.status === 401 && token === settings.get('token')) dispatchEvent(new Event(REFUSED));
  throw new ApiError(
    response.status,
    json?.error?.message ?? `The server answered ${response.status}.`,
    json?.error?.kind,
  );
}

/** @param {Parameters<typeof request>} parts */
const call = async (...parts) => (await request(...parts)).json().catch(() => undefined);

/** `crypto.randomUUID` is missing from pages that plain HTTP serves. */
export const newId = () => crypto.getRandomValues(new Uint32Array(2)).join('-');

/** A path whose values are escaped. @param {TemplateStringsArray} parts @param {...(string | number | boolean)} values */
const at = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

/** @param {Record<string, string | number | undefined>} fields */
const queryOf = (fields) =>
  new URLSearchParams(Object.entries(fields).flatMap(([name, value]) => (value ? [[name, String(value)]] : [])));

/** @typedef {{ limit?: number, query?: string, comparison?: string }} Listed */
/** @typedef {'rules' | 'context'} Guidance */
/** @typedef {Api.NewTurn & { text: string }} Prompt */
/** @typedef {Omit<Api.NewAnswer, 'id'>} Answer */

export const api = {
  /** @type {() => Promise<Api.ServerInfo>} */
  server: () => call('GET', 'server'),
  /** @type {() => Promise<Api.EngineStatus[]>} */
  engines: () => call('GET', 'engines'),
  /** @type {(engine: string) => Promise<Api.Model[]>} */
  models: (engine) => call('GET', at`engines/${engine}/models`),
  /** @type {() => Promise<Api.Project[]>} */
  projects: () => call('GET', 'projects'),
  /** @type {(which: Listed, signal?: AbortSignal) => Promise<Api.SessionStatus[]>} */
  sessions: (which, signal) => call('GET', `sessions?${queryOf(which)}`, undefined, { signal }),
  /** @type {(id: string) => Promise<Api.SessionStatus>} */
  session: (id) => call('GET', at`sessions/${id}`),
  /** @type {(id: string, turns: number, before?: number) => Promise<Api.History>} */
  history: (id, turns, before) => call('GET', at`sessions/${id}/history?` + queryOf({ turns, before })),
  /** @type {(id: string, until: number) => Promise<Api.Totals>} */
  totals: (id, until) => call('GET', at`sessions/${id}/totals?until=${until}`),
  /** @type {(id: string, request: string) => Promise<void>} */
  withdraw: (id, request) => call('POST', at`sessions/${id}/withdraw`, { request_id: request }),
  /** @type {(options: Api.NewSession) => Promise<Api.SessionInfo>} */
  createSession: (options) => call('POST', 'sessions', options),
  /** @type {(id: string, force?: boolean) => Promise<void>} */
  deleteSession: (id, force = false) => call('DELETE', at`sessions/${id}?force=${force}`),
  /** @type {(id: string, op: Api.Op) => Promise<Api.OpResult>} */
  op: (id, op) => call('POST', at`sessions/${id}/ops`, op),
  /** The request outlives the page. @type {(id: string, command: string) => Promise<Api.OpResult>} */
  check: (id, command) => call('POST', at`sessions/${id}/ops`, { type: 'check', command }, { keepalive: true }),
  /** @type {(id: string) => Promise<Api.Patch>} */
  diff: (id) => call('GET', at`sessions/${id}/diff`),
  /** @type {(id: string, prompt: Prompt) => Promise<unknown>} */
  turn: (id, prompt) => call('POST', at`sessions/${id}/turns`, { ...prompt, typed: true }),
  /** @type {(session: string, id: string, answer: Answer) => Promise<void>} */
  answer: (session, id, answer) => call('POST', at`sessions/${session}/answer`, { id, ...answer }),
  /** @type {(id: string, text: string) => Promise<void>} */
  steer: (id, text) => call('POST', at`sessions/${id}/steer`, { text }),
  /** @type {(id: string) => Promise<Api.Cancellation>} */
  cancel: (id) => call('POST', at`sessions/${id}/cancel`),
  /** @type {(cwd: string, engine: string) => Promise<Api.ContextReport>} */
  context: (cwd, engine) => call('GET', at`context?cwd=${cwd}&engine=${engine}&texts=true`),
  /** @type {(id: string) => Promise<Api.ContextReport>} */
  sessionContext: (id) => call('GET', at`sessions/${id}/context?texts=true`),
  /** @type {(file: Guidance, cwd: string) => Promise<Api.GuidanceFile>} */
  guidance: (file, cwd) => call('GET', at`guidance/${file}?cwd=${cwd}`),
  /** @type {(file: Guidance, cwd: string, text: string, revision: string) => Promise<Api.GuidanceFile>} */
  saveGuidance: (file, cwd, text, revision) => call('PUT', at`guidance/${file}?cwd=${cwd}`, { text, revision }),
  /** @type {(cwd: string, forgotten?: boolean) => Promise<Api.MemoryListing>} */
  memories: (cwd, forgotten = false) => call('GET', at`memories?cwd=${cwd}&forgotten=${forgotten}`),
  /** @type {(cwd: string, query: string) => Promise<Api.Hit[]>} */
  search: (cwd, query) => call('GET', at`memories/search?cwd=${cwd}&query=${query}`),
  /** @type {(cwd: string, archived: boolean) => Promise<Api.ItemListing>} */
  items: (cwd, archived) => call('GET', at`items?cwd=${cwd}&archived=${archived}`),
  /** @type {(cwd: string, slug: string, name: string) => Promise<Api.Artifact>} */
  artifact: (cwd, slug, name) => call('GET', at`items/${slug}/artifact?cwd=${cwd}&name=${name}`),
  /** @type {(cwd: string, edit: Api.Edit) => Promise<Api.Receipt>} */
  edit: (cwd, edit) => call('POST', at`edits?cwd=${cwd}`, edit),
  /** @type {(cwd: string) => Promise<Api.ProposalListing>} */
  proposals: (cwd) => call('GET', at`proposals?cwd=${cwd}`),
  /** @type {(cwd: string, id: string) => Promise<Api.Receipt>} */
  accept: (cwd, id) => call('POST', at`proposals/${id}/accept?cwd=${cwd}`),
  /** @type {(cwd: string, id: string) => Promise<void>} */
  reject: (cwd, id) => call('POST', at`proposals/${id}/reject?cwd=${cwd}`),
};

/** The events that are logged so far, with no connection left open.
 * @param {string} id @param {number} seq @returns {Promise<Api.Event[]>} */
export async function eventsAfter(id, seq) {
  const response = await request('GET', at`sessions/${id}/events?after=${seq}&follow=false`);
  const lines = (await response.text()).split('\n');
  return lines.filter((line) => line.startsWith('data:')).map((line) => JSON.parse(line.slice('data:'.length)));
}

/**
 * Passes on each of a session's events after the `seq` `last` once, until the returned function is called.
 * @param {string} id @param {number} last
 * @param {(event: Api.Event) => void} take @param {(problem: string) => void} report
 */
export function follow(id, last, take, report) {
  let stopped = false;
  /** @type {EventSource} */
  let source;
  const connect = () => {
    if (stopped) return;
    source = new EventSource(at`v1/sessions/${id}/events?after=${last}&token=${settings.get('token')}`);
    source.onopen = () => report('');
    source.onmessage = (message) => {
      /** @type {Api.Event} */
      const event = JSON.parse(message.data);
      last = event.seq ?? last;
      take(event);
    };
    // An EventSource does not say why it failed, and gives up after an error status. So ask, and retry here.
    source.onerror = async () => {
      source.close();
      const error = await api.session(id).catch((/** @type {unknown} */ cause) => cause);
      if (error instanceof ApiError && error.status >= 400 && error.status < 500) return report(error.message);
      report('The connection was lost. Reconnecting…');
      setTimeout(connect, 1000);
    };
  };
  connect();
  return () => {
    stopped = true;
    source.close();
  };
}
