// Starts a comparison, and keeps what its sessions' logs cannot tell: the checks that are yet to run.

/** @import { NewSession } from '../../../schemas/kinet.js' */
/** @import { Prompt } from './api.js' */
import { api, newId } from './api.js';
import { h, messageOf } from './dom.js';
import { changes, engineStatus, state } from './state.js';
import { settings } from './storage.js';

/** @typedef {{ engine: string, model?: string }} Entrant */
/** @typedef {{ command: string, isSent?: boolean }} Check */

/** @template Value @param {string} kind */
const stored = (kind) => ({
  /** @param {string} id @returns {Value | undefined} */
  get: (id) => JSON.parse(settings.get(`${kind}.${id}`) || 'null') ?? undefined,
  /** @param {string} id @param {Value} [value] */
  set: (id, value) => settings.set(`${kind}.${id}`, value ? JSON.stringify(value) : ''),
});

/** By session, until the check's verdict is in the log. @type {ReturnType<typeof stored<Check>>} */
export const dueChecks = stored('check');

/** By comparison, the engines that got no session. @type {ReturnType<typeof stored<(Entrant & { why: string })[]>>} */
export const nonStarters = stored('non-starters');

/** The choice of engines and of a check. @param {AbortSignal} signal */
export function contestForm(signal) {
  const rows = state.server.engines.map((engine) => ({
    engine,
    box: h('input', { type: 'checkbox' }),
    title: h('span'),
    model: h('input', { type: 'text', placeholder: 'Default model', 'aria-label': `Model for ${engine}` }),
  }));
  const draw = () => {
    for (const { engine, box, title, model } of rows) {
      const status = engineStatus(engine);
      title.textContent = status ? status.title + (status.usable ? '' : ' (not ready)') : engine;
      model.hidden = !box.checked;
    }
  };
  const check = h('input', { type: 'text', placeholder: 'Optional, such as: cargo test', spellcheck: 'false' });
  const node = h(
    'fieldset',
    'card contest',
    h('legend', 'label', 'Engines to compare'),
    rows.map(({ box, title, model }) => h('div', 'row tight spread', h('label', 'row tight', box, title), model)),
    h('label', 'row tight', 'Check command', check),
  );
  node.addEventListener('change', draw);
  changes.addEventListener('engines', draw, { signal });
  draw();
  return {
    node,
    command: () => check.value.trim(),
    entrants: () =>
      rows
        .filter(({ box }) => box.checked)
        .map(({ engine, model }) => ({ engine, model: model.value.trim() || undefined })),
  };
}

/** Makes a session and starts its first turn. @param {NewSession} spec @param {Prompt} prompt @param {string} [command] */
export async function begin(spec, prompt, command) {
  const { id } = await api.createSession(spec);
  if (command) dueChecks.set(id, { command });
  try {
    await api.turn(id, { ...prompt, engine: spec.engine, model: spec.model });
  } catch (error) {
    // The empty session would only be clutter.
    dueChecks.set(id);
    await api.deleteSession(id).catch(() => {});
    throw error;
  }
  return id;
}

/** Gives the comparison's id. It fails only if no engine starts.
 * @param {NewSession} spec @param {Prompt} prompt @param {Entrant[]} entrants @param {string} command */
export async function startComparison(spec, prompt, entrants, command) {
  if (entrants.length < 2) throw new Error('Choose two or more engines to compare.');
  const comparison = newId();
  const shared = { ...spec, worktree: true, fallback: [], comparison };
  const results = await Promise.allSettled(entrants.map((it) => begin({ ...shared, ...it }, prompt, command)));
  const failed = entrants.flatMap((entrant, index) => {
    const result = results[index];
    return result?.status === 'rejected' ? [{ ...entrant, why: messageOf(result.reason) }] : [];
  });
  if (failed.length === entrants.length) throw new Error([...new Set(failed.map(({ why }) => why))].join(' '));
  if (failed.length) nonStarters.set(comparison, failed);
  return comparison;
}
