// The survey on show: its findings as the station has told them, and which of them the user has asked for.

const ascending = (value) => (a, b) => String(value(a) ?? "").localeCompare(String(value(b) ?? ""), [], { numeric: true });
const descending = (value) => (a, b) => (value(b) ?? -1) - (value(a) ?? -1);
const SORTS = {
  order: () => 0,
  width: descending((each) => each.width_mm),
  length: descending((each) => each.length),
  state: descending((each) => each.state),
  element: ascending((each) => `${each.element ?? ""} ${each.face ?? ""}`),
  verdict: ascending((each) => each.review?.verdict),
};
const KINDS = ["area", "crack", "change"];

export const STATES = { 1: "good", 2: "fair", 3: "poor", 4: "severe" };
export const stands = (finding) => finding.review?.verdict !== "rejected";

export class Survey {
  // `query` names it to the station. The folder under review has an empty one.
  constructor(query) {
    Object.assign(this, { query, revision: 0, told: new Map(), segments: [], alerts: [], history: {}, selected: new Set() });
    Object.assign(this, { reviewing: query === "", chosen: null, segmentId: null, element: query === "" ? "*" : "", findings: new Map(), listed: [] });
  }

  // A station that has restarted tells all again. What the user has chosen stays.
  forget() {
    this.told = new Map();
  }

  absorb({ findings, gone, ...rest }) {
    Object.assign(this, rest);
    for (const key of gone) this.told.delete(key);
    for (const finding of findings) this.told.set(finding.key, finding);
  }

  // `unsent` are review fields by finding. They show at once, as if the station had them.
  arrange(filters, unsent = new Map()) {
    this.findings = unsent.size ? new Map(this.told) : this.told;
    for (const [key, fields] of unsent) {
      const finding = this.told.get(key);
      if (finding) this.findings.set(key, { ...finding, review: { ...finding.review, ...fields } });
    }
    const element = this.elementOnShow();
    this.scope = [...this.findings.values()].filter((each) => element === "*" || (each.element ?? "") === element);
    const least = parseFloat(filters.least.replace(",", "."));
    const newest = this.reviewing ? 1 : -1;
    this.listed = this.scope
      .filter((each) => !filters.kind || each.kind === filters.kind)
      .filter((each) => !filters.graded || String(each.state ?? "none") === filters.graded)
      .filter((each) => !this.reviewing || !filters.verdict || (each.review.verdict ?? "none") === filters.verdict)
      .filter((each) => !least || each.width_mm >= least)
      .sort((a, b) => SORTS[filters.sort](a, b) || KINDS.indexOf(a.kind) - KINDS.indexOf(b.kind) || newest * (a.order - b.order));
    const listed = this.selected.size && new Set(this.listed.map(({ key }) => key));
    for (const key of this.selected) if (!listed.has(key)) this.selected.delete(key);
  }

  get finding() {
    return this.findings.get(this.chosen);
  }

  // Findings can come before their segment's map does.
  faces() {
    const faces = new Map();
    for (const { segment, element, face } of this.told.values()) faces.set(segment, { id: segment, element, face, last_keyframe: -1 });
    for (const segment of this.segments) faces.set(segment.id, segment);
    return [...faces.values()].sort((a, b) => a.last_keyframe - b.last_keyframe || a.id - b.id);
  }

  // `element` is "" to follow the camera, "*" for all, or else "=" and a name.
  elementOnShow() {
    if (this.element === "") return this.flown ?? this.faces().at(-1)?.element ?? "";
    return this.element === "*" ? "*" : this.element.slice(1);
  }

  facesOnShow() {
    const element = this.elementOnShow();
    return this.faces().filter((each) => element === "*" || (each.element ?? "") === element);
  }

  segment() {
    const faces = this.facesOnShow();
    return faces.find(({ id }) => id === this.segmentId) ?? faces.at(this.reviewing ? 0 : -1);
  }

  after(key, wanted = () => true, by = 1) {
    const count = this.listed.length;
    const place = this.listed.findIndex((each) => each.key === key);
    for (let step = 1; step <= count; step++) {
      const candidate = this.listed[(place + by * step + 2 * count) % count];
      if (wanted(candidate)) return candidate;
    }
  }
}
