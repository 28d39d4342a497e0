import { button, h, note, verbatim } from './dom.js';

/** Shows the text that a save would have overwritten, under the one that was typed.
 * @param {'file' | 'memory'} noun @param {string} theirs
 * @param {(takesTheirs: boolean) => void} settle */
export function conflict(noun, theirs, settle) {
  const choices = [button('Keep my text', () => settle(false)), button(`Take the ${noun}’s text`, () => settle(true))];
  return [
    note(`Nothing was saved: the ${noun} has changed on disk to the text below. Merge it into yours, or take it.`, 'bad'),
    verbatim(theirs || `(The ${noun} is now empty or gone.)`),
    h('div', 'row', choices),
  ];
}
