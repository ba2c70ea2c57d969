// Polls the cohort, and knows how old the last answer is.

import { get } from './api.js';
import { inProgress, summarize } from './model.js';

const restingInterval = 2000;
const rolloutInterval = 500;
const staleAfter = 5000;

export class Feed {
  /** The last answer, as model.js summarizes it. */
  cohort = null;
  /** Why the last poll failed, if it did. */
  failure = null;
  #receivedAt = 0;
  #timer = 0;
  #latest = 0;
  #onChange;

  constructor(onChange) {
    this.#onChange = onChange;
  }

  get age() {
    return Date.now() - this.#receivedAt;
  }

  get stale() {
    return this.failure !== null || this.age > staleAfter;
  }

  /** The member's clock, which the browser's need not agree with. */
  get now() {
    return this.cohort.time + this.age;
  }

  /** Polls now, and from then on until the key is refused. */
  async refresh() {
    clearTimeout(this.#timer);
    const poll = ++this.#latest;
    const { reply, failure = null } = await get('/cohort', { timeout: staleAfter }).then((reply) => ({ reply }), (failure) => ({ failure }));
    if (poll !== this.#latest) return;
    this.failure = failure;
    if (!failure?.badKey) {
      this.#timer = setTimeout(() => this.refresh(), inProgress(reply?.rollout) ? rolloutInterval : restingInterval);
    }
    if (reply) {
      this.cohort = summarize(reply, this.cohort);
      this.#receivedAt = Date.now();
    }
    this.#onChange();
  }
}
