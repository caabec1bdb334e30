/** The console's own addresses: `#/PAGE/ID?QUERY`. */

/**
 * @param {string} page
 * @param {string} [id]
 * @param {Record<string, string | undefined>} [query] Empty values are left out.
 */
export function address(page, id, query = {}) {
  const given = Object.entries(query).flatMap(([name, value]) => (value ? [[name, value]] : []));
  return `#/${page}${id ? `/${encodeURIComponent(id)}` : ""}${given.length ? `?${new URLSearchParams(given)}` : ""}`;
}

export function current() {
  const [, page, id, query] = /^#?\/?([^/?]*)\/?([^?]*)\??(.*)$/s.exec(location.hash) ?? [];
  return { page, id: id || undefined, query: new URLSearchParams(query) };
}

/**
 * Keeps a page's filters in its address, for a reload, a link or the way back.
 * @param {Record<string, string | undefined>} query
 */
export function remember(query) {
  const { page, id } = current();
  history.replaceState(null, "", address(page, id, query));
}
