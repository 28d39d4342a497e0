// The parts that the pages share.

/** @import { Child } from './dom.js' */
import { fill, h, select } from './dom.js';
import { baseName } from './format.js';
import { current, go } from './route.js';
import { changes, state } from './state.js';

/** @param {string} title @param {string} lead @param {Child[]} controls @param {...Child} content */
export function page(title, lead, controls, ...content) {
  const heading = h('div', '', h('h1', '', title), h('p', 'muted', lead));
  return h('div', 'scroller', h('div', 'page', h('header', 'page-head', heading, h('div', 'row', controls)), content));
}

/** A choice among the projects, set to the folder in use. @param {AbortSignal} signal */
export function folderSelect(signal) {
  const node = select('Folder', []);
  const draw = () => {
    const paths = [...new Set([...state.server.roots, ...state.projects.map(({ path }) => path), state.cwd])];
    /** @param {string} path */
    const isAmbiguous = (path) => paths.some((other) => other !== path && baseName(other) === baseName(path));
    fill(
      node,
      paths.map((path) => new Option(isAmbiguous(path) ? path : baseName(path), path, false, path === state.cwd)),
    );
  };
  changes.addEventListener('projects', draw, { signal });
  draw();
  return node;
}

/** The same, which opens the page again for the chosen folder. @param {AbortSignal} signal */
export function folderPicker(signal) {
  const node = folderSelect(signal);
  const shown = state.cwd;
  changes.addEventListener('projects', () => state.cwd === shown || go({ ...current(), cwd: state.cwd }), { signal });
  node.addEventListener('change', () => go({ ...current(), cwd: node.value }));
  return h('label', 'row tight muted', 'Folder', node);
}

/** @param {string} label @param {number} used @param {number} limit */
export function meter(label, used, limit) {
  const bar = h('div', used > limit ? 'over' : '');
  bar.style.width = used ? `max(3px, ${Math.min(100, (100 * used) / Math.max(limit, 1))}%)` : '0';
  const values = { 'aria-valuemin': 0, 'aria-valuemax': limit, 'aria-valuenow': Math.min(used, limit) };
  return h('div', { class: 'meter', role: 'meter', 'aria-label': label, ...values }, bar);
}

/** @param {string} label @param {[text: string, address: string][]} entries */
export function tabs(label, entries) {
  const links = entries.map(([text, href]) => h('a', { href }, text));
  /** @param {number} open */
  const mark = (open) => links.forEach((link, index) => (link.ariaCurrent = index === open ? 'page' : null));
  return { node: h('nav', { class: 'tabs', 'aria-label': label }, links), mark };
}
