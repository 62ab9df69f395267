// The list of findings. Only the rows in view exist, so thousands cost no more than ten.

import { element, joined } from "./dom.js";
import { colourOf } from "./overlay.js";
import { STATES } from "./survey.js";

export const stateText = ({ state }) => state && `${STATES[state]} (${state})`;

export class FindingList {
  constructor(scroller, { pick, select }) {
    Object.assign(this, { scroller, pick, select, rows: new Map(), scene: { listed: [] } });
    scroller.onscroll = () => this.draw();
    new ResizeObserver(() => (this.show(this.scene), this.reveal())).observe(scroller);
  }

  get rowPx() {
    return parseFloat(getComputedStyle(this.scroller).getPropertyValue("--row"));
  }

  // `scene` has the listed findings, the chosen key, the selected ones, the colouring and each one's thumbnail.
  show(scene) {
    const { scroller, rowPx } = this;
    const place = ({ listed }, key) => listed.findIndex((each) => each.key === key);
    const first = Math.floor(scroller.scrollTop / rowPx);
    const chosen = place(this.scene, scene.chosen);
    // New findings must not push away what the user is looking at. At the very top, they are what is looked for.
    const inView = chosen >= first && chosen * rowPx < scroller.scrollTop + scroller.clientHeight;
    const held = inView ? chosen : scroller.scrollTop ? first : -1;
    const now = place(scene, this.scene.listed[held]?.key);
    this.scene = scene;
    scroller.firstElementChild.style.height = `${scene.listed.length * rowPx}px`;
    if (now >= 0 && now !== held) scroller.scrollTop += (now - held) * rowPx;
    this.draw();
  }

  reveal() {
    const top = this.scene.listed.findIndex((each) => each.key === this.scene.chosen) * this.rowPx;
    const { scrollTop, clientHeight } = this.scroller;
    if (top >= 0) this.scroller.scrollTop = Math.min(Math.max(scrollTop, top + this.rowPx - clientHeight), top);
  }

  draw() {
    const { rowPx, scene } = this;
    const first = Math.max(Math.floor(this.scroller.scrollTop / rowPx) - 2, 0);
    const shown = new Map(scene.listed.slice(first, first + Math.ceil(this.scroller.clientHeight / rowPx) + 4).map((each) => [each.key, each]));
    for (const [key, row] of this.rows) if (!shown.has(key)) (row.remove(), this.rows.delete(key));
    [...shown].forEach(([key, finding], index) => {
      if (!this.rows.has(key)) this.rows.set(key, this.scroller.firstElementChild.appendChild(this.newRow(key)));
      this.describe(this.rows.get(key), finding);
      this.rows.get(key).style.top = `${(first + index) * rowPx}px`;
    });
  }

  newRow(key) {
    const row = element("div", "", { className: "row", role: "option", onclick: () => this.pick(key) });
    const box = element("input", "", { type: "checkbox", className: "reviewing", ariaLabel: "Select" });
    box.onclick = (event) => (event.stopPropagation(), this.select(key, box.checked));
    const text = element("div");
    text.append(element("b"), element("span"), element("small"));
    row.append(box, element("img", "", { alt: "" }), text);
    row.dataset.key = key;
    return row;
  }

  describe(row, finding) {
    const [box, picture, text] = row.children;
    const verdict = finding.review?.verdict;
    const lines = [
      joined([finding.title, finding.orientation], ", "),
      finding.size,
      joined([stateText(finding), joined([finding.element, finding.face], ", "), verdict]),
    ];
    lines.forEach((line, index) => text.children[index].textContent === line || (text.children[index].textContent = line));
    const url = finding.thumbnail && this.scene.thumbnailOf(finding);
    if (url && picture.getAttribute("src") !== url) picture.src = url;
    box.checked = this.scene.selected.has(finding.key);
    row.style.setProperty("--hue", colourOf(finding, this.scene.colour));
    row.dataset.verdict = verdict ?? "";
    row.setAttribute("aria-selected", finding.key === this.scene.chosen);
  }
}
