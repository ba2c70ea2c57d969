// A page of routes or of sessions, of which there may be thousands.

import { h, patch } from './dom.js';
import { count, number } from './format.js';
import { card, empty, field, muted } from './widgets.js';

const step = 100;

export function listingPage(feed, { title, noun, rowsOf, table }) {
  let limit = step;
  const filter = h('input', { type: 'search', placeholder: 'name, state or error', oninput: () => { limit = step; update(); } });
  const results = h('div');

  function update() {
    const words = filter.value.toLowerCase().split(/\s+/);
    const all = rowsOf(feed.cohort);
    const matches = all.filter((row) => {
      const text = `${row.id} ${row.state.label} ${row.error}`.toLowerCase();
      return words.every((word) => text.includes(word));
    });
    const shown = matches.slice(0, limit);
    patch(results,
      shown.length > 0 ? table(shown, feed.cohort) : empty(all.length > 0 ? `No ${noun} matches.` : `No member reports a ${noun}.`),
      h('div', { class: 'bar' },
        muted(`${number(shown.length)} of ${count(matches.length, noun)}, problems first`),
        matches.length > limit && h('button', { onclick: () => { limit += step; update(); } }, 'Show more')));
  }

  return { element: card(title, field('Filter', filter), results), update };
}
