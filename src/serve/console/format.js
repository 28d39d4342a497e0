/** @import { Outcome, Quota, Usage } from '../../../schemas/kinet.js' */

// The first use of Intl is slow, so none is made as the page loads.

/** @param {number} count */
export const number = (count) => count.toLocaleString('en');

/** @param {number} count @param {string} noun */
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? '' : 's'}`;

/** @param {number} count */
export const short = (count) => count.toLocaleString('en', { notation: 'compact', maximumFractionDigits: 1 });

/** Leaves a path, or kinet's own name, as it is. @param {string} text */
export const capitalized = (text) => text.replace(/^(?!kinet )[a-z](?=[a-z]* )/, (first) => first.toUpperCase());

/** @param {...(string | false | null | undefined)} parts */
export const dotted = (...parts) => parts.filter(Boolean).join(' · ');

/** @param {string} path */
export const baseName = (path) => path.split('/').findLast(Boolean) ?? path;

/** @param {string} path @param {string} folder */
export const relative = (path, folder) => (path.startsWith(`${folder}/`) ? path.slice(folder.length + 1) : path);

/** Whether `path` is `folder` or lies under it. @param {string} path @param {string} folder */
export const isWithin = (path, folder) => `${path}/`.startsWith(folder.replace(/\/?$/, '/'));

/** @param {string[]} names */
export const listed = (names) => new Intl.ListFormat('en').format(names);

/** @param {number} ms */
export function duration(ms) {
  const seconds = Math.round(ms / 1000);
  return seconds < 60 ? `${(ms / 1000).toFixed(1)} s` : `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
}

/** @param {number} time Unix milliseconds. */
export function ago(time) {
  const minutes = Math.floor((Date.now() - time) / 60_000);
  if (minutes < 1) return 'just now';
  if (minutes < 60) return `${minutes} min ago`;
  if (minutes < 24 * 60) return `${Math.floor(minutes / 60)} h ago`;
  return new Date(time).toLocaleDateString(undefined, { dateStyle: 'medium' });
}

/** @param {number} time Unix milliseconds. */
export const moment = (time) => new Date(time).toLocaleString(undefined, { dateStyle: 'medium', timeStyle: 'short' });

/** @param {Outcome} outcome */
export const outcomeWord = (outcome) =>
  outcome === 'completed' ? 'Done' : outcome === 'cancelled' ? 'Stopped' : 'Failed';

/** @param {Quota} quota */
export const allowance = ({ used, overage }) =>
  overage ? 'extra usage' : typeof used === 'number' && `allowance ${Math.round(100 * used)}% used`;

/** @param {Usage} usage */
export const tokensOf = (usage) =>
  [usage.input_tokens, usage.cache_read_tokens, usage.cache_write_tokens, usage.output_tokens]
    .map((count) => count ?? 0)
    .reduce((sum, count) => sum + count);

/** What an engine does not report is left out, not shown as zero. @param {number} tokens @param {number | null} [usd] */
export const spent = (tokens, usd) =>
  dotted(tokens > 0 && `${short(tokens)} tokens`, typeof usd === 'number' && `$${usd.toFixed(usd < 0.1 ? 4 : 2)}`);
