// One question's answers. The service sends some of them, each with a few paths, and the rest is fetched when needed.
import { fetchAnswer } from "./api.js";
import { sum } from "./dom.js";

// The service's limits on one reply's paths and on one answer's, and how many ids fit in a request.
const MAX_PATHS = 20_000, MAX_PATHS_EACH = 1000, MAX_IDS = 500;
export const lacksPaths = (item) => !item.wasFetched && item.paths.length < Math.min(item.path_count, MAX_PATHS_EACH);

export class Listing {
  #offsets = new Map();
  #work = Promise.resolve();

  constructor(answer, signal) {
    Object.assign(this, { question: answer.question, total: answer.total, signal, answers: [] });
    this.#add(answer);
    this.predicted = answer.predicted.filter((item) => !this.#offsets.has(item.id));
  }

  get hasMore() {
    return this.isTruncated && this.answers.length < this.total && !this.isStuck;
  }

  fetchAnswers(wanted) {
    return this.#inTurn(async () => {
      while (this.hasMore && this.answers.length < wanted) this.#add(await this.#fetch({ offset: this.answers.length }));
    });
  }

  fetchPaths(items) {
    return this.#inTurn(async () => {
      const waiting = items.filter(lacksPaths).sort((one, other) => other.path_count - one.path_count);
      while (waiting.length) {
        // The service shares its limit equally, so a batch is as large as its first and largest item allows.
        const offset = this.#offsets.get(waiting[0].id) ?? 0, size = Math.min(MAX_PATHS / Math.min(waiting[0].path_count, MAX_PATHS_EACH), MAX_IDS);
        const batch = waiting.filter((item) => (this.#offsets.get(item.id) ?? 0) === offset).slice(0, size);
        const reply = await this.#fetch({ offset, paths_of: batch.map((item) => item.id) });
        for (const item of batch) {
          item.paths = [...reply.answers, ...reply.predicted].find(({ id }) => id === item.id)?.paths ?? item.paths;
          item.wasFetched = true;
          waiting.splice(waiting.indexOf(item), 1);
        }
      }
    });
  }

  // Every answer, and every path unless there are more than a browser should hold.
  async fetchAll() {
    await this.fetchAnswers(Infinity);
    const items = [...this.answers, ...this.predicted];
    if (sum(items.map((item) => Math.min(item.path_count, MAX_PATHS_EACH))) <= 2 * MAX_PATHS) await this.fetchPaths(items);
  }

  #add({ answers, predicted, offset, truncated }) {
    for (const item of [...answers, ...predicted]) item.pathsAtFirst = item.paths.length;
    const fresh = answers.filter((item) => !offset || (item.id && !this.#offsets.has(item.id)));
    for (const item of fresh) this.#offsets.set(item.id, offset);
    Object.assign(this, { answers: [...this.answers, ...fresh], isTruncated: truncated || !fresh.length, isStuck: !fresh.length });
  }

  #fetch(fields) {
    return fetchAnswer({ question: this.question, ...fields }, this.signal);
  }

  #inTurn(task) {
    return (this.#work = this.#work.then(task, task));
  }
}
