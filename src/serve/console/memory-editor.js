// The dialog in which a memory is written.

/** @import { Memory, Receipt } from '../../../schemas/kinet.js' */
import { ApiError, api } from './api.js';
import { conflict } from './conflict.js';
import { button, confirmed, dialog, fill, h, messageOf, note, select } from './dom.js';

const KINDS = /** @type {const} */ (['fact', 'command', 'convention', 'gotcha', 'decision']);

/** @param {string} cwd @param {(change: Promise<Receipt>) => Promise<void>} apply @param {Memory} [memory] */
export function editMemory(cwd, apply, memory) {
  /** The version that the text started from, unless there is none on disk. */
  let base = memory;
  const label = 'What to remember';
  const text = h('textarea', { rows: 5, 'aria-label': label, placeholder: label }, memory?.text);
  const name = h('input', { type: 'text', value: memory?.name, placeholder: 'Optional', disabled: !!memory });
  const kind = select(
    'Kind',
    KINDS.map((kind) => [kind, kind]),
    memory?.kind,
  );
  const shelf = select(
    'For',
    [
      ['project', 'this project'],
      ['personal', 'me, everywhere'],
    ],
    memory?.shelf,
  );
  shelf.disabled = !!memory;
  const problem = h('div', { class: 'stack problem', role: 'alert' });
  const onDisk = async () =>
    (await api.memories(cwd)).entries.find((it) => it.name === name.value.trim() && it.shelf === shelf.value);

  async function showConflict() {
    const disk = await onDisk();
    /** @param {boolean} takesTheirs */
    const settle = (takesTheirs) => {
      if (disk && (takesTheirs || kind.value === base?.kind)) kind.value = disk.kind;
      if (takesTheirs) text.value = disk?.text ?? '';
      base = disk;
      fill(problem);
      text.focus();
    };
    fill(problem, conflict('memory', disk?.text ?? '', settle));
  }

  async function save() {
    try {
      const taken = base ? undefined : await onDisk();
      if (taken && !(await confirmed(`Replace ${taken.name}?`, taken.text, 'Replace'))) return;
      const change = api.edit(cwd, {
        type: 'save_memory',
        text: text.value,
        name: name.value.trim() || undefined,
        // A kind that was not touched here stays as it is on disk.
        kind: kind.value === base?.kind ? undefined : KINDS[kind.selectedIndex],
        shelf: shelf.value === 'personal' ? 'personal' : 'project',
        replaces: (base ?? taken)?.text,
      });
      await apply(change);
      node.close();
    } catch (error) {
      fill(problem, note(messageOf(error), 'bad'));
      if (error instanceof ApiError && error.kind === 'conflict') await showConflict();
    }
  }

  const fields = Object.entries({ Name: name, Kind: kind, For: shelf }).map(([label, field]) =>
    h('label', 'row tight muted', label, field),
  );
  const actions = h(
    'div',
    'row end',
    button('Cancel', () => node.close()),
    button('Save', save, 'primary'),
  );
  const node = dialog(memory ? 'Edit the memory' : 'New memory', text, h('div', 'row', fields), problem, actions);
}
