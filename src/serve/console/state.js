// What the server has told the page, shared by every view.

/** @import * as Api from '../../../schemas/kinet.js' */
import { api } from './api.js';
import { messageOf } from './dom.js';
import { isWithin } from './format.js';
import { settings } from './storage.js';

/** How many sessions are listed at first. */
export const PAGE = 50;

export const state = {
  /** @type {Api.ServerInfo} */
  server: { version: '', roots: [], home: '', access: 'read-only', engines: [] },
  /** Empty until they are listed, which reads every session. @type {Api.Project[]} */
  projects: [],
  /** The latest, up to `limit`. @type {Api.SessionStatus[]} */
  sessions: [],
  limit: PAGE,
  /** Why there is no list, if there is none. */
  sessionsProblem: 'Loading…',
  /** Empty until the slow check of the engines is done. @type {Api.EngineStatus[]} */
  engines: [],
  proposals: 0,
  /** The folder that was last worked in. */
  cwd: '',
};

/** Dispatches `sessions`, `projects` and `engines`. */
export const changes = new EventTarget();

/** Fetches the little that no page can do without. */
export async function load() {
  state.server = await api.server();
  const [{ roots }, last] = [state.server, settings.get('cwd')];
  state.cwd = roots.some((root) => isWithin(last, root)) ? last : (roots[0] ?? '');
}

export async function loadProjects() {
  state.projects = await api.projects();
  // The folder of an earlier visit may be gone.
  if (!state.projects.some(({ path }) => path === state.cwd) && state.cwd === settings.get('cwd')) {
    const isThere = await api.proposals(state.cwd).then(Boolean, () => false);
    if (!isThere) workIn(state.server.roots[0] ?? '');
  }
  changes.dispatchEvent(new Event('projects'));
}

/** Fetches what is slow to find. Without it every engine and root is still offered, and a turn says what is wrong. */
export function loadRest() {
  const checked = api.engines().then((engines) => {
    state.engines = engines;
    changes.dispatchEvent(new Event('engines'));
  });
  return Promise.allSettled([checked, loadProjects()]);
}

let latest = 0;

/** A failure leaves the last lists in place, until the next call. */
export async function refresh(limit = state.limit) {
  const mine = ++latest;
  state.limit = limit;
  const [sessions, proposals] = await Promise.allSettled([api.sessions({ limit }), api.proposals(state.cwd)]);
  if (mine !== latest) return;
  if (sessions.status === 'fulfilled') state.sessions = sessions.value.sort((a, b) => b.updated - a.updated);
  state.sessionsProblem = sessions.status === 'fulfilled' ? '' : messageOf(sessions.reason);
  if (proposals.status === 'fulfilled') state.proposals = proposals.value.entries.length;
  changes.dispatchEvent(new Event('sessions'));
}

/** @param {string} cwd */
export function workIn(cwd) {
  state.cwd = cwd;
  settings.set('cwd', cwd);
}

/** @param {string} name */
export const engineStatus = (name) => state.engines.find((engine) => engine.name === name);

export function defaultEngine() {
  const { engines, default_engine: preferred } = state.server;
  const candidates = [preferred, settings.get('engine'), ...engines].filter((name) => name && engines.includes(name));
  return candidates.find((name) => engineStatus(name ?? '')?.usable !== false) ?? candidates[0] ?? '';
}
