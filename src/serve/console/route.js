// What is open lives in the address's fragment, so a reload or a bookmark comes back to it.

/** @typedef {{ view?: string, session?: string, comparison?: string, cwd?: string, tab?: string, turn?: string }} Route */

/** @returns {Route} */
export const current = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

/** @param {Route} route */
export const href = (route) => `#${new URLSearchParams(Object.entries(route).filter(([, value]) => value))}`;

/** @param {Route} route */
export function go(route) {
  location.hash = href(route);
}

/**
 * What fills the main area.
 * @typedef {object} View
 * @property {HTMLElement} node
 * @property {(route: Route) => boolean} [update] Takes a new route without being rebuilt, if it can.
 */
