import { button, h } from './dom.js';

/** Keeps the end of `content` in view as it grows, until the reader scrolls up.
 * @param {HTMLElement} content @param {AbortSignal} signal */
export function tail(content, signal) {
  const node = h('div', 'scroller', content);
  let following = true;
  let top = 0;
  const toEnd = () => {
    following = true;
    node.scrollTop = node.scrollHeight;
    top = node.scrollTop;
  };
  const jump = button('Jump to the end', toEnd, 'small jump');
  jump.hidden = true;
  const measure = () => {
    const atEnd = node.scrollHeight - node.scrollTop - node.clientHeight < 24;
    following = atEnd || (following && node.scrollTop >= top);
    top = node.scrollTop;
    jump.hidden = following;
  };
  node.addEventListener('scroll', measure);
  // What the reader unfolds should stay where it is.
  node.addEventListener('click', ({ target }) => {
    if (target instanceof Element && target.closest('details:not([open]) > summary, .earlier')) following = false;
  });
  const observer = new ResizeObserver(() => (following ? toEnd() : measure()));
  for (const box of [content, node]) observer.observe(box);
  signal.addEventListener('abort', () => observer.disconnect());
  return { node, jump, toEnd };
}
