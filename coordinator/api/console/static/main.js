// The frame around the pages: signing in, navigation, and how fresh the data is.

import { key } from './api.js';
import { deadLettersPage } from './dead-letters.js';
import { h, patch } from './dom.js';
import { editorPage } from './editor.js';
import { Feed } from './feed.js';
import { duration, moment, number } from './format.js';
import { listingPage } from './listing.js';
import { inProgress, troubled } from './model.js';
import { overviewPage } from './overview.js';
import { findProblems } from './problems.js';
import { rolloutsPage } from './rollouts.js';
import { routeTable, sessionTable } from './tables.js';

const find = (selector) => document.querySelector(selector);
const feed = new Feed(render);

// A page is {element, update(argument), enter()}, and keeps its state while another is shown.
const tabs = [
  { path: '', title: 'Overview', page: overviewPage(feed), flag: (cohort) => findProblems(cohort).length },
  listingTab({ title: 'Routes', noun: 'route', rowsOf: (cohort) => cohort.routes, table: routeTable }),
  listingTab({ title: 'Sessions', noun: 'session', rowsOf: (cohort) => cohort.sessions, table: sessionTable }),
  { path: 'rollouts', title: 'Rollouts', page: rolloutsPage(feed), flag: (cohort) => Number(inProgress(cohort.rollout)) },
  { path: 'config', title: 'Config', page: editorPage(feed), flag: () => 0 },
  { path: 'dead-letters', title: 'Dead letters', page: deadLettersPage(feed), flag: (cohort) => cohort.dead_letters },
];

function listingTab(listing) {
  return { path: `${listing.noun}s`, title: listing.title, page: listingPage(feed, listing), flag: (cohort) => listing.rowsOf(cohort).filter(troubled).length };
}

function render() {
  if (feed.failure?.badKey) key.forget();
  const signedIn = key.get() !== null && feed.cohort !== null;
  const asking = !signedIn && (key.get() === null || feed.failure !== null);
  const beginsAsking = asking && find('#sign-in').hidden;
  find('#console').hidden = !signedIn;
  find('#sign-in').hidden = !asking;
  patch(find('#sign-in-error'), feed.failure?.badKey ? 'The member does not accept that key.' : feed.failure?.message);
  if (beginsAsking) {
    find('dialog')?.close();
    find('#key').focus();
    document.title = 'Cohort';
  }
  if (signedIn) {
    renderPage(feed.cohort);
    renderFreshness(feed.cohort);
  }
}

function renderPage(cohort) {
  const [, path, argument] = location.hash.split('/');
  const current = tabs.find((tab) => tab.path === path) ?? tabs[0];
  const flags = tabs.map((tab) => tab.flag(cohort));
  patch(find('#bridge'), cohort.bridge_id);
  patch(find('nav'), tabs.map((tab, i) => h('a', { href: `#/${tab.path}`, 'aria-current': tab === current && 'page' },
    tab.title, flags[i] > 0 && [' ', h('span', { class: 'flag' }, number(flags[i]))])));
  const alarm = feed.stale ? 'stale' : flags[0];
  document.title = `${alarm ? `(${alarm}) ` : ''}${current.title} · ${cohort.bridge_id} · Cohort`;

  const main = find('main');
  if (main.lastChild !== current.page.element) {
    main.replaceChildren(h('h1', { class: 'unseen' }, current.title), current.page.element);
    main.focus({ preventScroll: true });
    current.page.enter?.();
  }
  current.page.update(argument);
}

function renderFreshness(cohort) {
  document.body.classList.toggle('stale', feed.stale);
  patch(find('#freshness'), feed.stale ? `${duration(feed.age)} old` : `Live from ${cohort.member_id}`);
  // The age is kept out of the alert, or a screen reader would repeat it every second.
  patch(find('#stale'), feed.stale && h('p', null,
    h('strong', null, 'This data is stale. '),
    `${cohort.member_id} last answered at ${moment(cohort.time)}. The console keeps trying; any other member serves it too.`));
}

find('#sign-in').onsubmit = (event) => {
  event.preventDefault();
  key.set(find('#key').value.trim());
  find('#key').value = '';
  feed.failure = null;
  feed.refresh();
};
find('#sign-out').onclick = () => {
  key.forget();
  location.reload(); // so that nothing that was read stays in the page
};
addEventListener('hashchange', () => {
  render();
  scrollTo(0, 0);
});
// Browsers slow the timers of a hidden tab.
document.addEventListener('visibilitychange', () => !document.hidden && key.get() !== null && feed.refresh());
// Countdowns and ages move between polls.
setInterval(render, 1000);

render();
if (key.get() !== null) feed.refresh();
