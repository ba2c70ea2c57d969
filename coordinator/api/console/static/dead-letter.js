// One dead letter in full. All of it came from a stranger, and is shown as text.

import { h } from './dom.js';
import { count, moment, visible } from './format.js';
import { empty, facts, muted, notice } from './widgets.js';

const textShown = 64 * 1024;
const hexShown = 4 * 1024;

const decode = (base64) => Uint8Array.from(atob(base64 ?? ''), (character) => character.charCodeAt(0));
const hex = (bytes) => [...bytes].map((byte) => byte.toString(16).padStart(2, '0')).join(' ');
const code = (text) => text && h('code', null, visible(text));

export function describeDeadLetter(letter) {
  const payload = decode(letter.payload);
  return [
    facts([
      ['Topic', code(letter.topic)],
      ['Subject', letter.subject !== letter.topic && code(letter.subject)],
      ['Error', visible(letter.last_error || letter.reason)],
      ['Category', `${letter.category} (${letter.error_code})`],
      ['Failed', `${moment(letter.failed_at)}, after ${count(letter.attempts, 'attempt')}`],
      ['Route', letter.route_id],
      ['Binding', letter.binding_id],
      ['Session', letter.session_id],
      ['Content type', code(letter.content_type)],
      ['Response topic', code(letter.response_topic)],
      ['Correlation data', code(hex(decode(letter.correlation_data)))],
      ['Retained', letter.retain && 'yes'],
      ['Expires', moment(letter.expires_at)],
      ['Id', code(letter.id)],
    ]),
    letter.headers.length > 0 && [h('h3', null, 'Headers'), facts(letter.headers.map(({ name, value }) => [code(name), code(value) || muted('empty')]))],
    h('div', { class: 'bar' },
      h('h3', null, 'Payload ', muted(count(letter.payload_size, 'byte'))),
      payload.length > 0 && h('button', { onclick: () => save(payload, letter.id) }, 'Download')),
    letter.truncated && notice('warn', `Only the first ${count(payload.length, 'byte')} were kept, so it cannot be redriven.`),
    payload.length > 0 ? preview(payload) : empty('The payload is empty.'),
  ];
}

function preview(payload) {
  const text = asText(payload);
  const limit = text === null ? hexShown : textShown;
  return [
    text === null && muted('It is not UTF-8, so it is shown in hexadecimal.'),
    h('pre', { class: 'payload', tabindex: 0 }, text === null ? hex(payload.subarray(0, limit)) : visible(text)),
    payload.length > limit && muted(`These are the first ${count(limit, 'byte')}.`),
  ];
}

function asText(payload) {
  try {
    // Streaming, since the cut may fall inside a character.
    return new TextDecoder('utf-8', { fatal: true, ignoreBOM: true }).decode(payload.subarray(0, textShown), { stream: payload.length > textShown });
  } catch {
    return null;
  }
}

function save(payload, id) {
  const href = URL.createObjectURL(new Blob([payload], { type: 'application/octet-stream' }));
  h('a', { href, download: `dead-letter-${id}.bin` }).click();
  URL.revokeObjectURL(href);
}
