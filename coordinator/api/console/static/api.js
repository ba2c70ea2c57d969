// Calls the admin API of the member that served the page, and keeps its key.

const base = new URL('../api/v1/admin', document.baseURI).href;
const keyName = 'cohort-admin-key';
// Longer than any call that the page makes may take on the member.
const defaultTimeout = 90_000;

export const key = {
  get: () => sessionStorage.getItem(keyName),
  set: (value) => sessionStorage.setItem(keyName, value),
  forget: () => sessionStorage.removeItem(keyName),
};

/** A call that failed. Its status is 0 if there was no answer. */
export class Refusal extends Error {
  constructor(status, body) {
    super(body.error);
    this.status = status;
    this.details = body.validation_errors ?? [];
  }

  get badKey() {
    return this.status === 401 || this.status === 429;
  }
}

// A header is a string of bytes, and the member compares those of UTF-8.
const asHeader = (text) => String.fromCharCode(...new TextEncoder().encode(text));

async function call(method, path, { query = {}, headers, body, timeout = defaultTimeout }) {
  const url = new URL(base + path);
  url.search = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  let response, text;
  try {
    response = await fetch(url, {
      method, body, redirect: 'error', signal: AbortSignal.timeout(timeout),
      headers: { ...headers, 'X-API-Key': asHeader(key.get() ?? '') },
    });
    text = await response.text();
  } catch {
    const doubt = method === 'GET' ? '' : ', and may or may not have done it';
    throw new Refusal(0, { error: `The member at ${location.host} did not answer${doubt}.` });
  }
  if (response.ok) return { text, headers: response.headers };
  // A proxy in between refuses in its own way.
  const ours = response.headers.get('Content-Type') === 'application/json';
  throw new Refusal(response.status, ours ? JSON.parse(text) : { error: `${location.host} answered with status ${response.status}.` });
}

export async function get(path, options = {}) {
  return JSON.parse((await call('GET', path, options)).text);
}

/** Posts a string as it is, and anything else as JSON. */
export async function post(path, content, options = {}) {
  const body = typeof content === 'string' ? content : JSON.stringify(content);
  return JSON.parse((await call('POST', path, { ...options, body })).text);
}

/** Returns the confirmed config as redacted YAML. */
export async function getDocument() {
  const { text, headers } = await call('GET', '/config', { headers: { Accept: 'application/yaml' } });
  return { text, version: Number(headers.get('ETag').match(/\d+/)) };
}
