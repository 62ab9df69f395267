// The review form and its keys. Each change is saved at once.

import { byId, post, setText } from "./dom.js";
import { titleOf } from "./list.js";

export class ReviewForm {
  constructor({ step, saved, failed }) {
    Object.assign(this, { step, saved, failed, outlined: true, saving: Promise.resolve(), drafts: new Map() });
    byId("review").onsubmit = (event) => event.preventDefault();
    byId("accept").onclick = () => this.judge("accepted");
    byId("reject").onclick = () => this.judge("rejected");
    byId("photo").onclick = () => this.toggleOutline();
    byId("orientation").onchange = ({ target }) => (this.save({ orientation: target.value || null }), target.blur());
    byId("gauge").onchange = ({ target }) => this.save({ gauge_mm: target.value.trim().replace(",", ".") || null });
    byId("note").onchange = ({ target }) => this.save({ note: target.value });
    addEventListener("keydown", (event) => this.press(event));
  }

  press(event) {
    if (!this.crack || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.target.matches("input, select")) {
      if (["Enter", "Escape"].includes(event.key)) event.target.blur();
      return;
    }
    const action = {
      arrowdown: () => this.step(1),
      arrowright: () => this.step(1),
      arrowup: () => this.step(-1),
      arrowleft: () => this.step(-1),
      a: () => this.judge("accepted"),
      r: () => this.judge("rejected"),
      u: () => this.save({ verdict: null }),
      h: () => this.save({ orientation: "horizontal" }),
      d: () => this.save({ orientation: "diagonal" }),
      v: () => this.save({ orientation: "vertical" }),
      g: () => byId("gauge").select(),
      n: () => byId("note").focus(),
      o: () => this.toggleOutline(),
    }[event.key.toLowerCase()];
    if (action) (event.preventDefault(), action());
  }

  judge(verdict) {
    this.save({ verdict });
    this.step(1);
  }

  toggleOutline() {
    this.outlined = !this.outlined;
    this.show(this.crack);
  }

  // In turn, and each on top of the last, so that quick keys cannot undo each other.
  save(change) {
    const { id, review } = this.crack;
    const draft = { ...(this.drafts.get(id) ?? review), ...change };
    this.drafts.set(id, draft);
    this.saving = this.saving
      .then(() => post(`api/review/${id}`, draft))
      .then(this.saved, (error) => this.failed(`The review of crack ${id} was not saved. ${error.message}`))
      .finally(() => this.drafts.get(id) === draft && this.drafts.delete(id));
  }

  show(crack) {
    if (crack?.id !== this.crack?.id) document.activeElement?.closest("#review input")?.blur();
    this.crack = crack;
    byId("review").hidden = !crack;
    if (!crack) return;
    const review = this.drafts.get(crack.id) ?? crack.review;
    const url = `api/photo/${crack.id}?v=${crack.stamp}${this.outlined ? "" : "&plain"}`;
    if (byId("photo").getAttribute("src") !== url) byId("photo").src = url;
    setText("review-title", titleOf(crack));
    setText("found", `The models found: ${crack.found}`);
    byId("accept").setAttribute("aria-pressed", review.verdict === "accepted");
    byId("reject").setAttribute("aria-pressed", review.verdict === "rejected");
    for (const [id, value] of [["orientation", review.orientation], ["gauge", review.gauge_mm], ["note", review.note]]) {
      if (document.activeElement !== byId(id)) byId(id).value = value ?? "";
    }
  }
}
