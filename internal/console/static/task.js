// Work that reads from the server, perhaps in many steps, and that the operator can stop.

export class Task {
  #leaving;
  #running = null;

  // The signal ends all work, as when its view is left.
  constructor(signal) {
    this.#leaving = signal;
  }

  get isRunning() {
    return this.#running !== null;
  }

  stop() {
    this.#running?.abort();
  }

  // run stops the work that is under way, and calls work with a signal for its requests. It resolves to
  // one of { value }, { error } and { isStopped }, or to null if later work has taken its place.
  async run(work) {
    this.stop();
    const own = new AbortController();
    const signal = AbortSignal.any([this.#leaving, own.signal]);
    this.#running = own;
    const outcome = await work(signal).then((value) => ({ value }), (error) => ({ error }));
    if (this.#running !== own) return null;
    this.#running = null;
    return signal.aborted ? { isStopped: true } : outcome;
  }
}
