/** @import { Project } from '../../../schemas/kinet.js' */
/** @import { View } from './route.js' */
import { api } from './api.js';
import { button, dialog, h, icon, loaded, messageOf, toast } from './dom.js';
import { editor } from './editor.js';
import { ago, dotted, plural } from './format.js';
import { page } from './page.js';
import { href } from './route.js';
import { loadProjects, state } from './state.js';

/** @param {Project} project @param {() => void} closed */
function editContext(project, closed) {
  const open = new AbortController();
  const question = 'What is this project, and how does it fit together?';
  const file = editor('context', project.path, 'KINET-CONTEXT.md', question, open.signal);
  const save = async () => {
    if (!(await file.save())) return;
    node.close();
    toast(`Saved the context of ${project.name}.`);
  };
  const cancel = button('Cancel', () => node.close());
  const node = dialog(`Context of ${project.name}`, file.layOut(cancel, button('Save', save, 'primary')));
  // Escape abandons the text as Cancel does. A reload, or a change of page, keeps it.
  node.addEventListener('cancel', file.discard);
  cancel.addEventListener('click', file.discard);
  node.addEventListener('close', () => {
    open.abort();
    closed();
  });
}

/** @param {Project} project */
function card(project) {
  const cwd = project.path;
  const excerpt = h('p', 'excerpt');
  const showContext = async () => {
    const text = await api.guidance('context', cwd).then((file) => file.text.trim(), messageOf);
    excerpt.textContent =
      text.replace(/^#+ /gm, '').slice(0, 400) || 'No context yet. Tell agents what this project is.';
    excerpt.classList.toggle('muted', !text);
  };
  void showContext();
  return h(
    'article',
    { class: 'card stack project', 'aria-label': project.name },
    h(
      'div',
      '',
      h('h2', 'row tight', icon('folder'), h('span', 'clip', project.name)),
      h('code', { class: 'clip muted', title: cwd }, cwd),
    ),
    excerpt,
    h('p', 'aside', dotted(plural(project.sessions, 'session'), !!project.updated && ago(project.updated))),
    h(
      'div',
      'row',
      button('Context', () => editContext(project, showContext)),
      h('a', { class: 'button quiet', href: href({ view: 'rules', cwd }) }, 'Rules'),
      h('a', { class: 'button quiet', href: href({ cwd }) }, 'New session'),
    ),
  );
}

/** @returns {View} */
export function projectsView() {
  const cards = loaded(async () => {
    await loadProjects();
    return h('div', 'projects', state.projects.map(card));
  });
  return { node: page('Projects', 'The folders in which this server may work.', [], cards.node) };
}
