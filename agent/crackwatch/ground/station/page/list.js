// The list of cracks. Only the rows in view exist, so thousands cost no more than ten.

import { element } from "./dom.js";

const ROW_PX = parseFloat(getComputedStyle(document.documentElement).getPropertyValue("--row"));

export const titleOf = (crack) => `#${crack.id} ${crack.orientation} ${Math.round(crack.angle_deg)}°`;

function sizeOf(crack) {
  const length = crack.length_mm == null ? `${Math.round(crack.length_px)} px` : `${Math.round(crack.length_mm)} mm`;
  const width = crack.width_mm == null ? `${crack.width_px.toFixed(1)} px` : `${crack.width_mm.toFixed(2)} mm`;
  return `${length} × ${crack.width_is_upper_bound ? "under " : ""}${width}`;
}

export class CrackList {
  constructor(scroller, onPick) {
    Object.assign(this, { scroller, onPick, rows: new Map(), cracks: [] });
    scroller.onscroll = () => this.draw();
    new ResizeObserver(() => this.draw()).observe(scroller);
  }

  show(cracks, chosen, thumbnailOf) {
    Object.assign(this, { cracks, chosen, thumbnailOf });
    this.scroller.firstElementChild.style.height = `${cracks.length * ROW_PX}px`;
    this.draw();
  }

  reveal(id) {
    const [top, { scrollTop, clientHeight }] = [this.cracks.findIndex((crack) => crack.id === id) * ROW_PX, this.scroller];
    this.scroller.scrollTop = Math.min(Math.max(scrollTop, top + ROW_PX - clientHeight), top);
  }

  draw() {
    const first = Math.max(Math.floor(this.scroller.scrollTop / ROW_PX) - 2, 0);
    const shown = this.cracks.slice(first, first + Math.ceil(this.scroller.clientHeight / ROW_PX) + 4);
    for (const [crack, row] of this.rows) if (!shown.includes(crack)) (row.remove(), this.rows.delete(crack));
    shown.forEach((crack, index) => {
      if (!this.rows.has(crack)) this.rows.set(crack, this.scroller.firstElementChild.appendChild(this.row(crack)));
      const row = this.rows.get(crack);
      row.style.top = `${(first + index) * ROW_PX}px`;
      row.setAttribute("aria-selected", crack.id === this.chosen);
    });
  }

  row(crack) {
    const [row, picture, text] = [element("div"), new Image(), element("div", sizeOf(crack))];
    const verdict = crack.review?.verdict;
    if (crack.thumbnail) picture.src = this.thumbnailOf(crack);
    picture.alt = "";
    text.prepend(element("b", titleOf(crack)));
    text.append(element("small", [crack.condition_state && `suggested state ${crack.condition_state}`, verdict].filter(Boolean).join(", ")));
    row.append(picture, text);
    row.className = `row ${crack.orientation}`;
    row.setAttribute("role", "option");
    Object.assign(row.dataset, { id: crack.id, verdict: verdict ?? "", state: crack.condition_state ?? "" });
    row.onclick = () => this.onPick(crack.id);
    return row;
  }
}
