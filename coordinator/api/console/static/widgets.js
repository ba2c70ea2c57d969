// The parts that every page is made of.

import { h } from './dom.js';

export const badge = ({ tone, label }) => h('span', { class: `badge ${tone}` }, label);

export const muted = (...children) => h('span', { class: 'muted' }, children);

export const empty = (text) => h('p', { class: 'empty' }, text);

export const card = (title, aside, ...children) => h('section', { class: 'card' }, h('div', { class: 'bar' }, h('h2', null, title), aside), children);

export const field = (label, control) => h('label', { class: 'field' }, label, control);

export const notice = (tone, ...children) => h('div', { class: `notice ${tone}` }, children);

export const bullets = (items) => items.length > 0 && h('ul', null, items.map((item) => h('li', null, item)));

export const failure = (error) => notice('bad', error.message, bullets(error.details ?? []));

/** Lists [term, value] pairs, without those that have no value. */
export const facts = (pairs) => h('dl', null, pairs.filter(([, value]) => value).map(([term, value]) => [h('dt', null, term), h('dd', null, value)]));

/** A column is {title, cell(row), kind}, where kind is a class such as "number". */
export function table(label, columns, rows, keyOf = (row) => row.id) {
  // It can take the focus, so that the keyboard can scroll it sideways.
  return h('div', { class: 'scroll', role: 'region', 'aria-label': label, tabindex: 0 }, h('table', null,
    h('thead', null, h('tr', null, columns.map(({ title, kind }) => h('th', { scope: 'col', class: kind }, title)))),
    h('tbody', null, rows.map((row) => h('tr', { 'data-key': keyOf(row) }, columns.map(({ cell, kind }) => h('td', { class: kind }, cell(row))))))));
}

/**
 * Opens a modal dialog. Each action is {label, kind, value}; the promise gives the value of the one chosen,
 * or undefined. The focus starts on the way out, so that a stray Enter does no harm.
 */
export function ask(title, content, actions, wayOut = 'Cancel') {
  const { promise, resolve } = Promise.withResolvers();
  const choose = (value) => {
    resolve(value);
    dialog.close();
  };
  const dialog = h('dialog', { 'aria-label': title, onclose: () => { dialog.remove(); resolve(); } },
    h('h2', null, title),
    h('div', { class: 'content' }, content),
    h('div', { class: 'actions' },
      h('button', { autofocus: true, onclick: () => choose() }, wayOut),
      actions.map(({ label, kind, value = true }) => h('button', { class: kind, onclick: () => choose(value) }, label))));
  document.body.append(dialog);
  dialog.showModal();
  return promise;
}

export const tell = (title, content) => ask(title, content, [], 'Close');

/** Wraps a handler so that it runs once at a time. Disabling its button would drop the keyboard's focus. */
export function oneAtATime(handler) {
  let busy = false;
  return async (...args) => {
    if (busy) return;
    busy = true;
    try {
      await handler(...args);
    } finally {
      busy = false;
    }
  };
}
