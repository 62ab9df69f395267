// The chosen finding's review: its verdict and fields. Nothing typed is lost, and nothing unseen is judged.

import { byId, notify } from "./dom.js";

const SEEN_MS = 200;
const SECOND_TAP_MS = 450;
const MENUS = { orientation: "orientation", grade: "state" };
const TYPED = ["gauge", "note"];

export class ReviewForm {
  constructor({ edit, seenMs, judged }) {
    Object.assign(this, { edit, seenMs, judged, tappedAt: -Infinity });
    for (const [id, verdict] of [["accept", "accepted"], ["reject", "rejected"]]) {
      byId(id).onclick = ({ timeStamp }) => {
        if (timeStamp - this.tappedAt > SECOND_TAP_MS) this.judge(verdict);
        this.tappedAt = timeStamp;
      };
    }
    for (const [id, field] of Object.entries(MENUS)) byId(id).onchange = ({ target }) => this.set({ [field]: target.value || null });
    for (const id of TYPED) {
      const input = byId(id);
      input.oninput = () => (localStorage[this.draftKey(id)] = input.value);
      input.onblur = () => document.hasFocus() && this.commit(id);
      input.onkeydown = ({ key }) => {
        if (key === "Escape") localStorage.removeItem(this.draftKey(id));
        if (key === "Escape" || key === "Enter") (this.commit(id), input.blur(), this.fillIn());
      };
    }
  }

  draftKey(field, finding = this.finding?.key) {
    return `draft ${this.survey} ${finding} ${field}`;
  }

  // A reading that the station could not read comes back to its field, to be mended.
  restore({ op, findings, gauge }) {
    if (op !== "review" || gauge === undefined) return;
    localStorage[this.draftKey("gauge", findings[0])] = this.refusedReading = gauge;
    this.fillIn();
  }

  commit(field) {
    const draft = localStorage[this.draftKey(field)];
    if (draft === undefined || draft === this.refusedReading) return;
    localStorage.removeItem(this.draftKey(field));
    if (draft !== this.finding.review[field]) this.set({ [field]: draft });
  }

  set(fields) {
    this.edit({ op: "review", findings: [this.finding.key], ...fields });
  }

  judge(verdict) {
    if (!this.finding) return;
    if (this.seenMs() < SEEN_MS) return notify("Not judged: its photo was not on the screen yet.");
    this.leave();
    this.judged(() => this.set({ verdict }));
  }

  // Call it before another finding is chosen.
  leave() {
    if (this.finding) TYPED.forEach((field) => this.commit(field));
    document.activeElement?.closest("#fields input")?.blur();
  }

  show(survey, finding) {
    Object.assign(this, { survey, finding });
    this.fillIn();
  }

  fillIn() {
    const review = this.finding?.review;
    if (!review) return;
    byId("accept").setAttribute("aria-pressed", review.verdict === "accepted");
    byId("reject").setAttribute("aria-pressed", review.verdict === "rejected");
    const values = [
      ...Object.entries(MENUS).map(([id, field]) => [id, review[field] ?? ""]),
      ...TYPED.map((id) => [id, localStorage[this.draftKey(id)] ?? review[id] ?? ""]),
    ];
    for (const [id, value] of values) if (byId(id).value !== String(value)) byId(id).value = value;
  }
}
