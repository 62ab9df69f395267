// Edits wait in the browser's storage until the station has them, so a dropped link or a reload loses none.

import { pause, Refusal, request } from "./api.js";

const RETRY_MS = 700;

export class Outbox {
  // `done` gets each operation with its answer, and `refused` each one with the reason.
  constructor(survey, { changed, done, refused }) {
    Object.assign(this, { survey, changed, done, refused, prefix: `edit ${survey} `, stalled: false });
    // One item for each, so that two tabs do not overwrite each other's.
    const keys = Object.keys(localStorage).filter((key) => key.startsWith(this.prefix));
    this.waiting = keys.sort().map((key) => JSON.parse(localStorage[key]));
    this.send();
  }

  add(operation) {
    this.stamp = Math.max(Date.now(), (this.stamp ?? 0) + 1);
    const keyed = { ...operation, key: `${this.stamp}-${crypto.getRandomValues(new Uint32Array(1))}` };
    localStorage[this.prefix + keyed.key] = JSON.stringify(keyed);
    this.waiting.push(keyed);
    this.changed();
    this.send();
  }

  drop() {
    localStorage.removeItem(this.prefix + this.waiting.shift().key);
  }

  async emptied() {
    while (this.waiting.length && !this.stalled) await pause(50);
    if (this.waiting.length) throw new Error("stalled");
  }

  // By finding: the review fields that are still on their way.
  reviews() {
    const [fields, applied] = [new Map(), []];
    for (const operation of this.waiting) operation.op === "undo" ? applied.pop() : applied.push(operation);
    for (const { op, key, findings, ...changes } of applied) {
      for (const finding of op === "review" ? findings : []) fields.set(finding, { ...fields.get(finding), ...changes });
    }
    return fields;
  }

  async send() {
    if (this.sending) return;
    this.sending = true;
    while (this.waiting.length) {
      const [operation] = this.waiting;
      try {
        await this.done(operation, await request(`api/edit?survey=${encodeURIComponent(this.survey)}`, operation, 60));
        this.drop();
        this.stalled = false;
      } catch (error) {
        this.stalled = !(error instanceof Refusal);
        if (!this.stalled) {
          this.drop();
          if (this.waiting[0]?.op === "undo" && operation.op !== "undo") this.drop(); // it would undo an earlier edit
          this.refused(operation, error.message);
        }
      }
      this.changed();
      if (this.stalled) await pause(RETRY_MS);
    }
    this.sending = false;
  }
}
