// The chosen crack's width from one end to the other. Its slider takes the map along the crack, from photo to photo.

import { request } from "./api.js";
import { byId, setText } from "./dom.js";

export class WidthProfile {
  // `visit` is called with a point of the profile.
  constructor(visit) {
    Object.assign(this, { visit, points: [] });
    byId("along").oninput = ({ target }) => this.go(Number(target.value));
    byId("widest").onclick = () => this.goToWidest();
  }

  async show(finding) {
    const url = finding?.kind === "crack" && finding.review ? `api/profile/${finding.key}?v=${encodeURIComponent(finding.thumbnail)}` : null;
    if (url === this.url) return;
    this.url = url;
    this.draw([]);
    const points = url ? await request(url, null, 60).catch(() => []) : [];
    if (url === this.url) this.draw(points);
  }

  draw(points) {
    this.points = points;
    const most = Math.max(...points.map(({ width }) => width));
    const tops = points.map(({ width }, index) => `${(100 * index) / (points.length - 1 || 1)},${30 - (28 * width) / most}`);
    byId("widths").setAttribute("points", ["0,30", ...tops, "100,30"].join(" "));
    const widest = points.findIndex((each) => each.widest);
    Object.assign(byId("along"), { max: points.length - 1, value: Math.max(widest, 0), disabled: !points.length });
    byId("widest").disabled = widest < 0;
    this.describe(points[widest]);
  }

  describe(point) {
    setText("local", point ? `${point.widest ? "At its widest" : "Here"}: ${point.bound ? "under " : ""}${point.width} ${point.unit}` : "");
  }

  go(index) {
    const point = this.points[Math.min(Math.max(index, 0), this.points.length - 1)];
    if (!point) return;
    byId("along").value = index;
    this.describe(point);
    this.visit(point);
  }

  step(by) {
    this.go(Number(byId("along").value) + by * Math.ceil(this.points.length / 12));
  }

  goToWidest() {
    if (!byId("widest").disabled) this.go(this.points.findIndex((each) => each.widest));
  }
}
