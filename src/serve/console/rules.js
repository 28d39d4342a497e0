/** @import { View } from './route.js' */
import { button, confirmed } from './dom.js';
import { editor } from './editor.js';
import { folderPicker, page } from './page.js';
import { state } from './state.js';

/** @param {AbortSignal} signal @returns {View} */
export function rulesView(signal) {
  const example = 'How should agents work here? For example: Keep prices in whole cents.';
  const file = editor('rules', state.cwd, 'KINET.md', example, signal);
  const reload = async () => {
    const warning = 'Your unsaved text will be replaced by the file on disk.';
    if (!file.isDirty() || (await confirmed('Reload KINET.md?', warning, 'Discard and reload'))) await file.reload();
  };
  const form = file.layOut(button('Reload', reload), button('Save', file.save, 'primary'));
  return { node: page('Rules', 'Every engine gets KINET.md with its next turn.', [folderPicker(signal)], form) };
}
