// What a turn was given, and what a new session would be.

/** @import { View } from './route.js' */
/** @import { Turn } from './transcript.js' */
import { api } from './api.js';
import { empty, h, loaded, messageOf, note, select } from './dom.js';
import { dotted } from './format.js';
import { folderPicker, page } from './page.js';
import { budgets, pieceTable } from './pieces.js';
import { go } from './route.js';
import { changes, defaultEngine, engineStatus, state } from './state.js';

/** @param {string} engine @param {string} channel */
const delivery = (engine, channel) =>
  h('p', 'aside', dotted(`For ${engine}`, channel && `sent by ${channel.replaceAll('_', ' ')}`));

/** @param {string} session @param {string} cwd @param {Turn[]} turns
 * @param {number} chosen The turn's number. By default the last. */
export function turnsGiven(session, cwd, turns, chosen) {
  const turn = turns.find(({ number }) => number === chosen) ?? turns.at(-1);
  if (!turn) return h('div', 'page', empty('No turns yet', 'Send a message, and see here what came with it.'));
  const picker = select(
    'Turn',
    turns.map(({ number, started }) => [
      String(number),
      `Turn ${number}: ${started.prompt.replace(/^(.{60}).+/su, '$1…')}`,
    ]),
    String(turn.number),
  );
  picker.addEventListener('change', () => go({ session, tab: 'given', turn: picker.value }));
  const { engine } = turn;
  const content = loaded(async () => {
    let problem = '';
    // A session that this server cannot resume still has its folder's guidance.
    const report = await api
      .sessionContext(session)
      .catch(() => api.context(cwd, engine))
      .catch((error) => void (problem = `The texts and the budgets cannot be shown. ${messageOf(error)}`));
    const later = turn.later.map(({ agent, pieces }) => {
      const heading = h('h2', '', agent ? 'Given to a sub-agent' : 'Given in mid-turn');
      return h('section', 'stack', heading, pieceTable(pieces, report));
    });
    return [report ? budgets(turn.pieces, report) : note(problem, 'warn'), pieceTable(turn.pieces, report), ...later];
  });
  return h('div', 'page', h('div', 'row spread', picker, delivery(engine, turn.channel)), content.node);
}

/** @param {AbortSignal} signal @returns {View} */
export function previewView(signal) {
  const { cwd, server } = state;
  const engine = select(
    'Engine',
    server.engines.map((name) => [name, engineStatus(name)?.title ?? name]),
    defaultEngine(),
  );
  const content = loaded(async () => {
    const report = await api.context(cwd, engine.value);
    const skills = [...report.skills, ...report.commands].map(({ name, description }) =>
      h('li', '', h('code', '', `/${name}`), ' ', h('span', 'muted', description)),
    );
    return [
      ...report.warnings.map((warning) => note(warning.message, 'warn')),
      budgets(report.pieces, report),
      pieceTable(report.pieces, report),
      delivery(report.engine, report.channel),
      skills.length > 0 && h('section', 'stack', h('h2', '', 'Skills and commands'), h('ul', 'plain', skills)),
    ];
  });
  const name = () => {
    for (const option of engine.options) option.text = engineStatus(option.value)?.title ?? option.value;
  };
  changes.addEventListener('engines', name, { signal });
  engine.addEventListener('change', content.reload);
  const controls = [folderPicker(signal), h('label', 'row tight muted', 'Engine', engine)];
  return { node: page('Given', 'What a new session here would be given, and why.', controls, content.node) };
}
