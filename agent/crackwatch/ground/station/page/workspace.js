// The survey on show, in its map, list, detail and alerts, and all that the user does with it.

import { Refusal, request } from "./api.js";
import { ask, byId, element, fill, fillOptions, joined, localTime, notify, setText } from "./dom.js";
import { FindingList, stateText } from "./list.js";
import { SurfaceMap } from "./map.js";
import { Outbox } from "./outbox.js";
import { boundsOf } from "./overlay.js";
import { showCounts } from "./overview.js";
import { WidthProfile } from "./profile.js";
import { ReviewForm } from "./review.js";
import { Survey } from "./survey.js";
import { Tools } from "./tools.js";

const FILTERS = ["sort", "colour", "kind", "graded", "least", "verdict"];
const PHOTOS_AHEAD = 4;
const unreviewed = (finding) => !finding.review.verdict;

export class Workspace {
  // `poll` resolves once the page has caught up with the station.
  constructor(poll) {
    Object.assign(this, { poll, survey: new Survey(null), plain: false });
    const edit = (operation) => this.outbox.add(operation);
    this.map = new SurfaceMap(byId("map"), { tap: (point) => this.tap(point) });
    this.list = new FindingList(byId("findings"), { pick: (key) => this.choose(key, { open: true }), select: (key, on) => this.select([key], on) });
    this.form = new ReviewForm({ edit, seenMs: () => this.map.seenMs(), judged: (save) => this.moveOn(save) });
    this.profile = new WidthProfile(({ segment, place }) => this.visit(segment, place));
    this.tools = new Tools(this.map, { edit, changed: () => this.show() });
    this.bindView();
    this.bindReview(edit);
  }

  bindView() {
    for (const id of FILTERS) {
      byId(id).value = sessionStorage[id] ?? byId(id).value;
      byId(id).oninput = () => ((sessionStorage[id] = byId(id).value), this.show());
    }
    byId("filtering").onclick = ({ target }) => target.setAttribute("aria-expanded", !(byId("filters").hidden = !byId("filters").hidden));
    byId("elements").onchange = ({ target }) => this.set({ element: target.value, segmentId: null, chosen: null });
    byId("segments").onchange = ({ target }) => this.set({ segmentId: target.value ? Number(target.value) : null, chosen: null });
    byId("zoom-in").onclick = () => this.map.zoomBy(0.7);
    byId("zoom-out").onclick = () => this.map.zoomBy(-0.7);
    byId("fit").onclick = () => this.map.fit();
    byId("native").onclick = () => this.map.lookAt();
    byId("notice").onclick = () => notify("");
    for (const button of byId("panes").children) button.onclick = () => this.openPane(button.dataset.pane);
    this.openPane("list");
  }

  bindReview(edit) {
    for (const op of ["undo", "redo"]) byId(op).onclick = () => (this.form.leave(), edit({ op }));
    for (const [id, verdict] of [["accept-all", "accepted"], ["reject-all", "rejected"]]) {
      byId(id).onclick = () => (edit({ op: "review", findings: [...this.survey.selected], verdict }), this.select([...this.survey.selected], false));
    }
    byId("all").onchange = ({ target }) => this.select(this.survey.listed.map(({ key }) => key), target.checked);
    byId("unreviewed").onclick = () => this.moveOn();
    byId("rename").onclick = () => this.rename(edit);
    byId("report").onclick = () => this.report();
  }

  get keys() {
    const { form, profile, survey } = this;
    const viewing = { "+": () => this.map.zoomBy(0.7), "-": () => this.map.zoomBy(-0.7), f: () => this.map.fit(), o: () => ((this.plain = !this.plain), this.show()) };
    if (this.tools.active) return { ...viewing, ...this.tools.keys };
    const step = (by) => () => this.choose(survey.after(survey.chosen, undefined, by)?.key);
    Object.assign(viewing, { arrowdown: step(1), arrowright: step(1), arrowup: step(-1), arrowleft: step(-1) });
    if (!survey.reviewing) return viewing;
    const once = (action) => (event) => event.repeat || action();
    const set = (fields) => once(() => survey.finding && form.set(fields));
    return {
      ...viewing, ...this.tools.keys,
      ...Object.fromEntries([0, 1, 2, 3, 4].map((state) => [state, set({ state: state || null })])),
      a: once(() => form.judge("accepted")), r: once(() => form.judge("rejected")),
      u: once(() => byId("undo").click()), y: once(() => byId("redo").click()),
      h: set({ orientation: "horizontal" }), d: set({ orientation: "diagonal" }), v: set({ orientation: "vertical" }),
      g: () => (this.openPane("detail"), byId("gauge").select()), n: () => (this.openPane("detail"), byId("note").focus()),
      w: () => profile.goToWidest(), "[": () => profile.step(-1), "]": () => profile.step(1),
      z: () => this.map.lookAt(), m: () => survey.finding && this.select([survey.chosen], !survey.selected.has(survey.chosen)),
    };
  }

  open(query) {
    this.form.leave();
    this.survey = new Survey(query);
    this.tools.start(null);
  }

  // Takes the station's answer. `flown` is the element that the device is at.
  update({ boot, changes }, heading, flown) {
    const { survey } = this;
    const stale = !survey.revision || changes?.findings || survey.flown !== flown || this.heading?.incomplete !== heading?.incomplete;
    const first = !survey.revision && changes?.findings;
    Object.assign(this, { boot, heading });
    survey.flown = flown;
    if (survey.reviewing && heading.survey !== this.outbox?.survey) this.openOutbox(heading.survey);
    if (changes?.findings) survey.absorb(changes);
    if (stale) this.show();
    if (first && survey.reviewing) this.resume();
  }

  openOutbox(surveyId) {
    this.map.photos.survey = surveyId;
    this.outbox = new Outbox(surveyId, {
      changed: () => this.show(),
      done: async ({ op }, { text, finding }) => {
        await this.poll();
        if (op === "review") return;
        notify(text);
        if (this.survey.told.has(finding)) this.choose(finding, { stay: !["undo", "redo"].includes(op) });
      },
      refused: (operation, why) => (notify(`Not saved: ${why}`, { failed: true }), this.form.restore(operation)),
    });
  }

  resume() {
    const { survey } = this;
    const left = sessionStorage[`chosen ${this.heading.survey}`];
    this.choose(survey.findings.has(left) ? left : (survey.after(null, unreviewed) ?? survey.listed[0])?.key, { open: true });
  }

  set(fields) {
    this.form.leave();
    Object.assign(this.survey, fields);
    this.mark = null;
    this.show();
  }

  openPane(name) {
    byId("survey").dataset.pane = name;
    for (const button of byId("panes").children) button.setAttribute("aria-pressed", button.dataset.pane === name);
  }

  tap(point) {
    if (this.tools.active) this.tools.tap(point);
    else this.choose(this.map.overlay.findingAt(point)?.key, { open: true, stay: !this.survey.reviewing });
  }

  // With `open`, a small screen turns to its detail. With `stay`, the map does not move.
  choose(key, { open = false, stay = false } = {}) {
    const { survey } = this;
    const finding = survey.findings.get(key);
    if (!finding) return;
    const segmentId = finding.lines[survey.segment()?.id] ? survey.segment().id : finding.segment;
    this.set({ chosen: key, segmentId, element: survey.scope.includes(finding) ? survey.element : `=${finding.element ?? ""}` });
    this.list.reveal();
    const box = boundsOf(finding.lines[segmentId].flat());
    if (!stay && (survey.reviewing || !this.map.isInView(box))) this.map.zoomTo(box, survey.reviewing ? (finding.keyframe ?? null) : undefined);
    if (open) this.openPane("detail");
    if (!survey.reviewing) return;
    sessionStorage[`chosen ${this.heading.survey}`] = key;
    this.loadAhead();
  }

  loadAhead() {
    const { survey } = this;
    const photos = survey.segments.flatMap((segment) => segment.photos);
    for (let [count, next] = [0, survey.finding]; count < PHOTOS_AHEAD && (next = survey.after(next.key, unreviewed)); count++) {
      const photo = photos.find(({ keyframe }) => keyframe === next.keyframe);
      if (photo) this.map.photos.load(photo);
    }
  }

  // The next one is found first, since a verdict may take this one off the list.
  moveOn(save = () => {}) {
    const { survey } = this;
    const next = survey.after(survey.chosen, (each) => unreviewed(each) && each.key !== survey.chosen);
    save();
    if (next) this.choose(next.key);
    else if (!survey.scope.some(unreviewed)) notify("All are reviewed. The report is next.");
  }

  visit(segmentId, place) {
    Object.assign(this.survey, { segmentId });
    this.mark = place;
    this.show();
    this.map.lookAt(place, { keepNearer: true });
  }

  openAlert({ finding, segment, box, element: name }) {
    if (this.survey.findings.has(finding)) return this.choose(finding, { open: true });
    if (finding) return notify("A better view has refuted that finding.");
    this.openPane("alerts");
    if (!box) return;
    this.set({ segmentId: segment, element: this.survey.element === "*" ? "*" : `=${name ?? ""}` });
    this.map.zoomTo(box);
  }

  select(keys, on) {
    for (const key of keys) this.survey.selected[on ? "add" : "delete"](key);
    this.show();
  }

  async rename(edit) {
    const segment = this.survey.segment();
    const said = await ask("Names of this face", {
      bridge: ["Bridge", { value: segment.bridge ?? "" }],
      element: ["Element", { value: segment.element ?? "" }],
      face: ["Face", { value: segment.face ?? "" }],
      ...(this.survey.segments.length > 1 && { all: ["Bridge and element for all its element's faces", { type: "checkbox", checked: true }] }),
    });
    if (!said) return;
    const { all, face, ...shared } = said;
    const others = this.survey.segments.filter((each) => all && each !== segment && each.element === segment.element).map(({ id }) => id);
    if (others.length) edit({ op: "describe", segments: others, ...shared });
    edit({ op: "describe", segments: [segment.id], ...shared, face });
    if (this.survey.element !== "*") this.set({ element: "*" });
  }

  async report() {
    this.form.leave();
    notify("Writing the report…");
    byId("report").disabled = true;
    try {
      await this.outbox.emptied();
      const { folder, files } = await request("api/report", {}, 1800);
      ask("The report is written", {}, ...files.map((name) => element("a", name, { href: `report/${name}`, target: "_blank" })), element("p", folder));
    } catch (error) {
      notify(`No report was written: ${error instanceof Refusal ? error.message : "the station does not answer."}`, { failed: true });
    }
    byId("report").disabled = false;
  }

  show() {
    const { survey } = this;
    const filters = Object.fromEntries(FILTERS.map((id) => [id, byId(id).value]));
    survey.arrange(filters, survey.reviewing ? this.outbox?.reviews() : undefined);
    byId("survey").classList.toggle("review", survey.reviewing);
    const pictureOf = (finding, extra = "") => `api/thumbnail/${finding.key}?${survey.query}&v=${this.boot}-${encodeURIComponent(finding.thumbnail)}${extra}`;
    showCounts(survey, this.heading);
    this.showMap(filters);
    this.list.show({ listed: survey.listed, chosen: survey.chosen, selected: survey.selected, colour: filters.colour, thumbnailOf: pictureOf });
    this.showDetail(survey.finding, pictureOf);
    this.showAlerts();
    setText("selected", `${survey.selected.size} of ${survey.listed.length} selected`);
    byId("all").checked = survey.selected.size > 0 && survey.selected.size === survey.listed.length;
    byId("accept-all").disabled = byId("reject-all").disabled = !survey.selected.size;
    byId("filtering").setAttribute("aria-pressed", survey.listed.length < survey.scope.length);
    for (const op of ["undo", "redo"]) {
      byId(op).disabled = !survey.history[op] && !this.outbox?.waiting.length;
      byId(op).title = survey.history[op] ?? "";
    }
  }

  showMap({ colour, kind }) {
    const { survey } = this;
    const [faces, segment] = [survey.faces(), survey.segment()];
    const names = [...new Set([...faces.map((each) => each.element ?? ""), ...(survey.flown ? [survey.flown] : [])])];
    const ways = [...(survey.reviewing ? [] : [["", "Follow the camera"]]), ["*", "All elements"]];
    fillOptions(byId("elements"), names.length > 1 ? [...ways, ...names.map((name) => [`=${name}`, name || "Unnamed"])] : [], survey.element);
    const options = survey.facesOnShow().map((each) => [each.id, joined([each.element, each.face], ", ") + ` (segment ${each.id}${each.not_concrete ? ", not concrete" : ""})`]);
    const latest = !survey.reviewing && options.length > 1 ? [["", "Latest face"]] : [];
    fillOptions(byId("segments"), [...latest, ...options], latest.length && survey.segmentId === null ? "" : segment?.id);
    const drawn = (each) => each.lines[segment.id] && (each.kind !== "change" || kind === "change" || each.key === survey.chosen);
    this.map.show({
      key: `${survey.query} ${segment?.id}`,
      segment, colour, chosen: survey.chosen, plain: this.plain, mark: this.mark,
      url: segment?.box && `api/mosaic/${segment.id}?${survey.query}&v=${this.boot}-${segment.version}`,
      findings: segment ? [...new Set([...survey.listed, ...(survey.finding ? [survey.finding] : [])])].filter(drawn) : [],
      camera: segment === faces.at(-1) && segment?.camera,
      sketch: this.tools.active && this.tools.points,
    });
  }

  showDetail(finding, pictureOf) {
    const { survey } = this;
    byId("detail").dataset.kind = finding?.kind ?? "";
    this.form.show(this.heading?.survey, finding?.review && finding);
    this.profile.show(finding);
    if (!finding) return;
    const readings = finding.review?.readings.length > 1 && `Gauge readings: ${finding.review.readings.join(" and ")}`;
    setText("title", joined([finding.title, joined([finding.element, finding.face], ", ")]));
    setText("size", joined([finding.orientation, finding.size, stateText(finding)]));
    setText("found", joined([readings, finding.found ?? finding.reason], ". "));
    const picture = byId("picture");
    const url = (!survey.reviewing || finding.kind === "change") && finding.thumbnail ? pictureOf(finding, "&large") : "";
    picture.hidden = !url;
    if (url && picture.getAttribute("src") !== url) {
      if (picture.dataset.key !== finding.key) picture.removeAttribute("src");
      Object.assign(picture, { src: url }).dataset.key = finding.key;
    }
  }

  showAlerts() {
    const alerts = [...this.survey.alerts].reverse();
    byId("panes").lastElementChild.textContent = `Alerts${alerts.length ? ` (${alerts.length})` : ""}`;
    fill(byId("alerts"), alerts, (alert) => {
      const button = element("button", "", { onclick: () => this.openAlert(alert) });
      button.append(element("small", joined([localTime(alert.time), alert.element])), alert.text);
      return button;
    });
  }
}
