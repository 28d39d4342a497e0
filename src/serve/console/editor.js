// Edits a guidance file without ever losing a version: neither the one typed here nor the one on disk.

/** @import { GuidanceFile } from '../../../schemas/kinet.js' */
/** @import { Guidance } from './api.js' */
import { ApiError, api } from './api.js';
import { conflict } from './conflict.js';
import { fill, h, messageOf, note } from './dom.js';
import { baseName, isWithin, listed, number } from './format.js';
import { meter } from './page.js';
import { changes, state } from './state.js';
import { drafts } from './storage.js';

/** A text area has only line feeds. @param {string} text */
const withLineFeeds = (text) => text.replace(/\r\n?/g, '\n');

/** Says whom a folder's file reaches, and which projects under the folder it does not.
 * @param {Guidance} file @param {string} cwd @param {boolean} isInRepository */
function reach(file, cwd, isInRepository) {
  const root = state.projects.find(({ path }) => path === cwd)?.root ?? cwd;
  const missed = state.projects.filter((it) => isWithin(it.path, cwd) && it.root !== root && isWithin(it.root, cwd));
  const where = isInRepository ? 'or below it in the same repository' : 'itself';
  const reached = `It reaches the sessions that start in ${baseName(cwd)} ${where}.`;
  if (!missed.length) return h('p', 'aside', reached);
  const names = [...new Set(missed.map((it) => baseName(it.root)))];
  const named = listed(names.length > 6 ? [...names.slice(0, 5), `${names.length - 5} more`] : names);
  const everywhere = file === 'rules' ? ` A rule for all your projects goes in \`${state.server.home}/KINET.md\`.` : '';
  const unreached = `It does not reach ${named}: a project takes nothing from the folders above it.`;
  return note(`${reached} ${unreached}${everywhere}`, 'warn');
}

/** @param {Guidance} file @param {string} cwd @param {string} label @param {string} placeholder
 * @param {AbortSignal} signal */
export function editor(file, cwd, label, placeholder, signal) {
  const key = `${file} ${cwd}`;
  /** The version that the text started from. @type {GuidanceFile | undefined} */
  let base;
  const input = h('textarea', {
    'aria-label': label,
    placeholder,
    spellcheck: 'false',
    readonly: true,
    autofocus: true,
  });
  const path = h('code', 'clip muted');
  const status = h('span', { class: 'badge', role: 'status' }, 'Loading');
  const count = h('div', 'row count');
  const problem = h('div', { class: 'stack problem', role: 'alert' });
  const reached = h('div');
  /** What a save found on disk, when it had nothing to write. */
  const remark = h('div', { class: 'problem', role: 'status' });
  const drawReach = () => base && fill(reached, reach(file, cwd, base.in_repository));
  const isDirty = () => !!base && input.value !== withLineFeeds(base.text);

  function draw() {
    const failed = problem.hasChildNodes();
    const stored = base?.text ? 'Saved' : base?.exists ? 'Empty' : 'No file';
    status.textContent = failed ? 'Error' : isDirty() ? 'Unsaved' : stored;
    status.className = `badge ${failed ? 'bad' : isDirty() ? 'warn' : base?.text ? 'good' : ''}`;
    if (!base) return;
    const [used, limit] = [[...input.value].length, base.max_chars];
    const over = used > limit && h('small', 'over', `The last ${number(used - limit)} will not be sent.`);
    fill(
      count,
      meter('Length', used, limit),
      h('small', 'muted', `${number(used)} of ${number(limit)} characters`),
      over,
    );
    path.textContent = path.title = base.path;
    drafts.set(key, isDirty() ? JSON.stringify({ base, text: input.value }) : '');
  }

  /** Says whether it worked. @param {() => Promise<void>} action */
  async function attempt(action) {
    fill(remark);
    try {
      await action();
      fill(problem);
    } catch (error) {
      fill(problem, note(messageOf(error), 'bad'));
      if (error instanceof ApiError && error.status === 409) await showConflict();
    }
    draw();
    drawReach();
    return !problem.hasChildNodes();
  }

  async function showConflict() {
    const disk = await api.guidance(file, cwd).catch(() => undefined);
    if (!disk) return;
    /** @param {boolean} takesTheirs */
    const settle = (takesTheirs) => {
      base = disk;
      if (takesTheirs) input.value = disk.text;
      fill(problem);
      draw();
      input.focus();
    };
    fill(problem, conflict('file', disk.text, settle));
  }

  const load = (/** @type {string} */ draft) =>
    attempt(async () => {
      const disk = await api.guidance(file, cwd);
      // A draft keeps its own base, so that a save still notices what changed on disk since.
      /** @type {{ base: GuidanceFile, text: string }} */
      const start = draft ? JSON.parse(draft) : { base: disk, text: disk.text };
      base = { ...disk, ...start.base };
      input.value = start.text;
      input.readOnly = false;
    });

  /** Says whether the file is now as the page showed it. */
  async function save() {
    const isDone = await attempt(async () => {
      if (!base) throw new Error('The file is not loaded. Reload it first.');
      if (isDirty()) return void (base = await api.saveGuidance(file, cwd, input.value, base.revision));
      const disk = await api.guidance(file, cwd);
      // What was typed meanwhile keeps its base, so that the next save notices a change.
      if (isDirty()) return;
      const hasChanged = disk.revision !== base.revision;
      [base, input.value] = [disk, disk.text];
      if (!disk.exists) fill(remark, note(`Nothing was saved, and there is no ${label} on disk.`, 'warn'));
      else if (hasChanged) fill(remark, note('Nothing was saved. The file has changed on disk to the text above.', 'warn'));
    });
    return isDone && !remark.hasChildNodes();
  }

  input.addEventListener('input', () => {
    fill(remark);
    draw();
  });
  changes.addEventListener('projects', drawReach, { signal });
  void load(drafts.get(key));
  return {
    input,
    isDirty,
    save,
    reload: () => load(''),
    discard: () => drafts.set(key, ''),
    /** @param {HTMLButtonElement} other @param {HTMLButtonElement} saveButton */
    layOut(other, saveButton) {
      input.addEventListener('keydown', (event) => {
        if (event.key !== 's' || !(event.ctrlKey || event.metaKey)) return;
        event.preventDefault();
        saveButton.click();
      });
      const foot = h('div', 'row spread', count, h('div', 'row', other, saveButton));
      return h('div', 'stack editor', h('div', 'row tight spread', path, status), reached, input, remark, problem, foot);
    },
  };
}
