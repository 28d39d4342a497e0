// The page on which a session begins.

/** @import { Access } from '../../../schemas/kinet.js' */
/** @import { View } from './route.js' */
import { composer } from './composer.js';
import { begin, contestForm, startComparison } from './contest.js';
import { h, select } from './dom.js';
import { folderSelect } from './page.js';
import { go } from './route.js';
import { refresh, state, workIn } from './state.js';

/** From narrow to wide. @type {Map<Access, string>} */
const LEVELS = new Map([
  ['read-only', 'The agent can read and search, and change nothing.'],
  ['workspace', 'The agent can edit inside this project, and asks before it goes further.'],
  ['full', 'The agent can do anything that you can, without asking.'],
]);

/** @param {AbortSignal} signal @returns {View} */
export function startView(signal) {
  const folder = folderSelect(signal);
  const levels = [...LEVELS.keys()].slice(0, [...LEVELS.keys()].indexOf(state.server.access) + 1);
  const access = select(
    'Access',
    levels.map((level) => [level, level]),
    'workspace',
  );
  const level = () => levels[access.selectedIndex] ?? 'read-only';
  const meaning = h('p', 'aside', LEVELS.get(level()));
  access.addEventListener('change', () => (meaning.textContent = LEVELS.get(level()) ?? ''));
  folder.addEventListener('change', () => workIn(folder.value));
  const worktree = h('input', { type: 'checkbox' });
  const compare = h('input', { type: 'checkbox' });
  const contest = contestForm(signal);
  const isolation = h('p', 'aside', 'The work happens in a git worktree. Your files change only when you press Apply.');
  const box = composer({
    draft: 'new',
    signal,
    async send(prompt) {
      const { engine, model } = prompt;
      const spec = { cwd: folder.value, access: level() };
      if (compare.checked)
        go({ comparison: await startComparison(spec, prompt, contest.entrants(), contest.command()) });
      else go({ session: await begin({ ...spec, engine, model, worktree: worktree.checked || undefined }, prompt) });
      void refresh();
    },
  });
  const worktreeChoice = h('label', 'row tight muted', worktree, 'In a worktree');
  const choices = h(
    'div',
    'row',
    h('label', 'row tight muted', 'Folder', folder),
    h('label', 'row tight muted', 'Access', access),
    h('label', 'row tight muted', compare, 'Compare engines'),
    worktreeChoice,
  );
  const draw = () => {
    contest.node.hidden = !compare.checked;
    worktreeChoice.hidden = compare.checked;
    isolation.hidden = !compare.checked && !worktree.checked;
    box.offerEngine(!compare.checked);
  };
  choices.addEventListener('change', draw);
  draw();
  const node = h(
    'div',
    'scroller',
    h('div', 'start stack', h('h1', '', 'What shall we work on?'), choices, contest.node, box.node, meaning, isolation),
  );
  return { node };
}
