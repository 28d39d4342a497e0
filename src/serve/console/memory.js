// Memories, knowledge items, and the proposals that wait for the user.

/** @import * as Api from '../../../schemas/kinet.js' */
/** @import { Child } from './dom.js' */
/** @import { View } from './route.js' */
import { api } from './api.js';
import { diff } from './diff.js';
import { badge, button, confirmed, empty, fill, fold, h, icon, loaded, note, toast } from './dom.js';
import { ago, baseName, dotted } from './format.js';
import { markdown } from './markdown.js';
import { editMemory } from './memory-editor.js';
import { folderPicker, page, tabs } from './page.js';
import { href } from './route.js';
import { refresh, state } from './state.js';

/** @typedef {Promise<Pick<Api.Receipt, 'message' | 'warnings'>>} Change */
/** Runs a change, says what came of it, offers to undo it if that can be done, and shows the lists anew.
 * @typedef {(change: Change, undo?: () => Change) => Promise<void>} Apply */

/** @param {string} title @param {Child[]} labels @param {Child[]} actions @param {...(Child | Child[])} body */
const entry = (title, labels, actions, ...body) =>
  h(
    'article',
    { class: 'card stack', 'aria-label': title },
    h('div', 'row spread', h('div', 'row', h('h2', '', title), labels), h('div', 'row tight', actions)),
    ...body,
  );

/** @param {Api.Memory} memory */
const labelsOf = ({ kind, shelf }) => [badge(kind), shelf === 'personal' && badge('personal', 'accent')];

/** @param {string} cwd @param {Apply} apply @param {Api.Memory} memory */
function memoryCard(cwd, apply, memory) {
  const { name, shelf } = memory;
  const edit = button('Edit', () => editMemory(cwd, apply, memory), 'quiet small');
  const forget = () =>
    apply(api.edit(cwd, { type: 'forget_memory', name, shelf }), () => restore(cwd, memory));
  return entry(name, labelsOf(memory), [edit, button('Forget', forget, 'quiet small')], markdown(memory.text));
}

/** A second restore would undo the first, so one that is back already is left alone.
 * @param {string} cwd @param {Api.Memory} memory */
async function restore(cwd, { name, shelf }) {
  const { entries } = await api.memories(cwd, true);
  const isForgotten = entries.some((it) => it.name === name && it.shelf === shelf);
  if (!isForgotten) return { message: `The memory ${name} is back already.`, warnings: [] };
  return api.edit(cwd, { type: 'restore_memory', name, shelf });
}

/**
 * @param {string} cwd @param {Apply} apply @param {Api.Item} item @param {boolean} archived
 * @param {boolean} [succeeded] Whether a live item has its slug, and would be the one that a restore changes.
 */
function itemCard(cwd, apply, item, archived, succeeded) {
  const { slug } = item;
  /** @param {string} label @param {'restore_item' | 'confirm_item' | 'archive_item'} type */
  const action = (label, type) => button(label, () => apply(api.edit(cwd, { type, slug })), 'quiet small');
  const actions = archived
    ? [succeeded ? h('span', 'aside', 'Archive the newer item to restore this one') : action('Restore', 'restore_item')]
    : [action('Still true', 'confirm_item'), action('Archive', 'archive_item')];
  /** @param {string} name */
  const artifact = (name) =>
    fold(
      'tool',
      [icon('read'), h('code', 'clip', name)],
      () => loaded(async () => markdown((await api.artifact(cwd, slug, name)).text)).node,
    ).node;
  return entry(
    item.title,
    [item.system && badge('system', 'accent'), archived && badge('archived')],
    item.system ? [] : actions,
    h('p', '', item.summary),
    !archived && item.artifacts.map(artifact),
    h('p', 'aside', dotted(slug, !!item.modified && `changed ${ago(item.modified)}`)),
  );
}

/** @param {string} cwd @param {Apply} apply @param {Api.Proposal} proposal */
function proposalCard(cwd, apply, { id, title, root, created, changes, problem }) {
  const accept = button('Accept', () => apply(api.accept(cwd, id)), 'primary');
  const reject = button('Reject', async () => {
    if (!(await confirmed('Reject this proposal?', `${title}. A rejected proposal is not kept.`, 'Reject'))) return;
    await apply(api.reject(cwd, id).then(() => ({ message: 'Rejected.', warnings: [] })));
  });
  return entry(
    title,
    [h('span', 'aside', dotted(baseName(root), ago(created)))],
    [!problem && accept, reject],
    problem && note(problem, 'warn'),
    changes.map((change) => diff(change, root)),
  );
}

/** @template T @param {{ entries: T[], problems: string[] }} listing @param {(entry: T) => Node} card @param {Child} none */
const cards = ({ entries, problems }, card, none) => [
  ...problems.map((problem) => note(problem, 'warn')),
  ...(entries.length ? entries.map(card) : [none]),
];

/** @param {string} cwd @param {Apply} apply @param {string} query */
async function memories(cwd, apply, query) {
  if (query) {
    const [hits, { entries }] = await Promise.all([api.search(cwd, query), api.memories(cwd)]);
    /** @param {Api.Hit} hit */
    const card = (hit) => {
      const memory = entries.find(({ path }) => path === hit.path);
      return memory ? memoryCard(cwd, apply, memory) : entry(hit.name, [badge(hit.sort)], [], markdown(hit.text));
    };
    return cards({ entries: hits, problems: [] }, card, empty('Nothing found', 'The search matches whole words.'));
  }
  const none = empty(
    'No memories yet',
    'Agents save what they learn here, and every engine is given it. You can add one too.',
  );
  return cards(await api.memories(cwd), (memory) => memoryCard(cwd, apply, memory), none);
}

/** @param {string} cwd @param {Apply} apply */
async function forgotten(cwd, apply) {
  /** @param {Api.Memory} memory */
  const card = (memory) => {
    const action = button('Restore', () => apply(restore(cwd, memory)), 'small');
    return entry(memory.name, labelsOf(memory), [action], markdown(memory.text));
  };
  const none = empty('Nothing is forgotten', 'A memory that you or an agent forgets is kept here, to be restored.');
  return cards(await api.memories(cwd, true), card, none);
}

/** @param {string} cwd @param {Apply} apply */
async function items(cwd, apply) {
  const [live, archived] = await Promise.all([api.items(cwd, false), api.items(cwd, true)]);
  const slugs = new Set(live.entries.map((item) => item.slug));
  const none = empty(
    'No knowledge items',
    'An item is a summary with longer notes behind it. Ask an agent to propose one.',
  );
  return [
    ...cards(live, (item) => itemCard(cwd, apply, item, false), none),
    ...cards(archived, (item) => itemCard(cwd, apply, item, true, slugs.has(item.slug.replace(/\.\d+$/, ''))), null),
  ];
}

/** @param {string} cwd @param {Apply} apply */
async function proposals(cwd, apply) {
  const none = empty(
    'Nothing to review',
    'When an agent wants to change your rules, items or personal memories, it waits here.',
  );
  return cards(await api.proposals(cwd), (proposal) => proposalCard(cwd, apply, proposal), none);
}

/** @param {AbortSignal} signal @returns {View} */
export function memoryView(signal) {
  const { cwd } = state;
  const names = ['memories', 'items', 'proposals', 'forgotten'];
  /** @param {string} tab */
  const address = (tab) => href({ view: 'memory', cwd, tab });
  const switcher = tabs('Memory', [
    ['Memories', address('memories')],
    ['Items', address('items')],
    ['Proposals', address('proposals')],
    ['Forgotten', address('forgotten')],
  ]);
  const search = h('input', { type: 'search', placeholder: 'Search', 'aria-label': 'Search memories and items' });
  const tools = h(
    'div',
    'row tight',
    search,
    button([icon('plus'), 'New memory'], () => editMemory(cwd, apply)),
  );
  const body = h('div', { tabindex: -1 });
  let reload = async () => {};
  /** @type {Apply} */
  const apply = async (change, undo) => {
    const { message, warnings } = await change;
    toast([message, ...(warnings ?? [])].join(' '), '', undo && (() => apply(undo())));
    await Promise.all([reload(), refresh()]);
    if (document.activeElement === document.body) body.focus({ preventScroll: true });
  };
  search.addEventListener('input', () => reload());
  const lead = 'What one engine learns, every engine is given.';
  return {
    node: page('Memory', lead, [folderPicker(signal)], h('div', 'row spread', switcher.node, tools), body),
    update(route) {
      if (route.view !== 'memory' || state.cwd !== cwd) return false;
      const index = Math.max(0, names.indexOf(route.tab ?? (state.proposals ? 'proposals' : '')));
      const load = [memories, items, proposals, forgotten][index] ?? memories;
      const list = loaded(() => load(cwd, apply, search.value.trim()));
      reload = list.reload;
      switcher.mark(index);
      tools.hidden = index !== 0;
      fill(body, list.node);
      return true;
    },
  };
}
