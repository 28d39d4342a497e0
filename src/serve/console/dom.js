// Builds the page from nodes. No string is ever parsed as HTML.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Record<string, string | number | boolean | null | undefined>} [attributes] Or just the class.
 * @param {...(Child | Child[])} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function h(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(typeof attributes === 'string' ? { class: attributes } : attributes)) {
    if (value || value === 0) node.setAttribute(name, value === true ? '' : String(value));
  }
  fill(node, ...children);
  return node;
}

/** @param {Element} node @param {...(Child | Child[])} children */
export function fill(node, ...children) {
  const fragment = document.createDocumentFragment();
  for (const child of children.flat()) if (child) fragment.append(child);
  node.replaceChildren(fragment);
}

/** Replaces the children, unless they are the same. @param {HTMLElement} parent @param {Node[]} nodes */
export function redraw(parent, nodes) {
  const { childNodes: old } = parent;
  if (nodes.length === old.length && nodes.every((node, index) => node.isEqualNode(old.item(index)))) return;
  const focused = parent.querySelector(':focus');
  fill(parent, nodes);
  const isSame = (/** @type {Element} */ it) => it.getAttribute('href') === focused?.getAttribute('href');
  const again = [...parent.querySelectorAll('a, button')].find(isSame);
  if (again instanceof HTMLElement) again.focus({ preventScroll: true });
}

const ICONS = {
  agent: 'M6 4v7a4 4 0 0 0 4 4h9M15 11l4 4-4 4',
  close: 'M6 6l12 12M18 6L6 18',
  edit: 'M4 20l1-5L16 4l4 4L9 19zM13 7l4 4',
  execute: 'M5 7l5 5-5 5M13 18h6',
  fetch: 'M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18c-5 5-5 13 0 18 5-5 5-13 0-18M3 12h18',
  folder: 'M3 6h6l2 3h10v10H3z',
  image: 'M4 5h16v14H4zM4 16l5-5 5 5 2-2 4 4M15 9h.1',
  layers: 'M12 4l9 5-9 5-9-5zM3 14l9 5 9-5',
  memory: 'M6 4h12v16l-6-4-6 4z',
  menu: 'M4 7h16M4 12h16M4 17h16',
  other: 'M12 3l8 4.5v9L12 21l-8-4.5v-9z',
  plus: 'M12 5v14M5 12h14',
  read: 'M6 3h8l4 4v14H6zM9 12h6M9 16h6',
  search: 'M11 4a7 7 0 1 0 0 14 7 7 0 0 0 0-14M16 16l5 5',
  theme: 'M12 4a8 8 0 1 0 0 16 8 8 0 0 0 0-16v16M12 9h7M12 15h7',
};

/** @param {string} name */
export function icon(name) {
  const svg = document.createElementNS('http://www.w3.org/2000/svg', 'svg');
  const path = document.createElementNS(svg.namespaceURI, 'path');
  path.setAttribute('d', Object.entries(ICONS).find(([known]) => known === name)?.[1] ?? ICONS.other);
  svg.setAttribute('viewBox', '0 0 24 24');
  svg.setAttribute('class', 'icon');
  svg.setAttribute('aria-hidden', 'true');
  svg.append(path);
  return svg;
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/** @param {string} text @param {'bad' | ''} [tone] @param {() => unknown} [undo] */
export function toast(text, tone = '', undo) {
  const node = h('div', `toast row tight ${tone}`, h('span', '', sentence(text)));
  const takeBack = () => {
    node.remove();
    return undo?.();
  };
  if (undo) node.append(button('Undo', takeBack, 'small'));
  document.getElementById('toasts')?.append(node);
  setTimeout(() => node.remove(), tone || undo ? 9000 : 4000);
}

/** Makes a handler that shows its failure, and that ignores calls while one is under way.
 * @param {() => unknown} action */
export function guarded(action) {
  let busy = false;
  return async () => {
    if (busy) return;
    busy = true;
    try {
      await action();
    } catch (error) {
      toast(messageOf(error), 'bad');
    }
    busy = false;
  };
}

/** @param {Child | Child[]} label @param {() => unknown} action @param {string} [style] */
export function button(label, action, style = '') {
  const node = h('button', { type: 'button', class: `button ${style}` }, label);
  node.addEventListener('click', guarded(action));
  return node;
}

/** @param {string} name @param {string} label @param {() => unknown} action */
export function iconButton(name, label, action) {
  const node = button(icon(name), action, 'quiet square');
  node.ariaLabel = node.title = label;
  return node;
}

/** @param {string} label @param {[value: string, text: string][]} options @param {string} [chosen] */
export function select(label, options, chosen) {
  const nodes = options.map(([value, text]) => new Option(text, value, false, value === chosen));
  return h('select', { 'aria-label': label, title: label }, nodes);
}

/** @param {string} text @param {string} [tone] */
export const badge = (text, tone = '') => h('span', `badge ${tone}`, text);

/** kinet's messages put commands in backticks. @param {string} text */
export const sentence = (text) =>
  text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? h('code', '', part) : part));

/** @param {string} text @param {string} [tone] */
export const note = (text, tone = '') => h('p', `note ${tone}`, sentence(text));

/** Spells out the marks that reorder text, with which a command could read as another. @param {string} text */
export const inOrder = (text) =>
  text.replace(/[\u202a-\u202e\u2066-\u2069]/g, (mark) => `\\u${mark.charCodeAt(0).toString(16)}`);

/** @param {string} title @param {string} text */
export const empty = (title, text) => h('div', 'empty', h('strong', '', title), h('p', '', text));

/** A box that scrolls, which the keyboard can reach. @param {string} text */
export const verbatim = (text) => h('pre', { class: 'verbatim', tabindex: 0 }, inOrder(text));

/** A disclosure whose body is built only when it is open.
 * @param {string} style @param {Child[]} summary @param {() => Child | Child[]} build */
export function fold(style, summary, build) {
  const body = h('div', 'fold-body');
  const node = h('details', `fold ${style}`, h('summary', '', summary), body);
  const refresh = () => node.open && fill(body, build());
  node.addEventListener('toggle', refresh);
  return { node, refresh };
}

/** A box that shows what `load` gives, or why it could not. @param {() => Promise<Child | Child[]>} load */
export function loaded(load) {
  const node = h('div', 'stack', h('p', 'muted', 'Loading…'));
  let latest = 0;
  const reload = async () => {
    const mine = ++latest;
    const content = await load().catch((error) => note(messageOf(error), 'bad'));
    if (mine === latest) fill(node, content);
  };
  void reload();
  return { node, reload };
}

/** Opens a modal dialog, which leaves the page when it closes. @param {string} title @param {...Child} content */
export function dialog(title, ...content) {
  const node = h('dialog', { 'aria-label': title }, h('div', 'stack', h('h2', '', title), content));
  node.addEventListener('close', () => node.remove());
  document.body.append(node);
  node.showModal();
  return node;
}

/** For what takes longer to read than a toast lasts. @param {string} title @param {Child} content */
export function tell(title, content) {
  const close = button('Close', () => node.close());
  const node = dialog(title, content, h('div', 'row end', close));
  node.classList.add('small');
}

/** @param {string} title @param {string} text @param {string} verb @param {...Child} details
 * @returns {Promise<boolean>} */
export function confirmed(title, text, verb, ...details) {
  const no = button('Cancel', () => node.close());
  const yes = button(verb, () => node.close('yes'), 'danger');
  const node = dialog(title, h('p', 'muted', sentence(text)), ...details, h('div', 'row end', no, yes));
  node.classList.toggle('small', !details.some(Boolean));
  no.focus();
  return new Promise((resolve) => node.addEventListener('close', () => resolve(node.returnValue === 'yes')));
}
