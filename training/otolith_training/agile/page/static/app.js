// The page's state, and what each key and control does to it.

import { call, Desk } from "./api.js";
import * as charts from "./charts.js";
import { byId, clock, hint, whole } from "./dom.js";
import { axes, Grid, picture } from "./grid.js";
import { showDays, showFindings } from "./panels.js";
import { Player } from "./player.js";

const REFRESH_DELAY_MS = 500;
const FIRST_SOURCE = { train: "default", days: "days" };
const REVIEW_HEADING = "A random sample across all scores: judge every window";
const KEYS = {
  t: "target", 1: "target", o: "other", 2: "other", u: "unsure", 3: "unsure",
  r: "rest", z: "undo", backspace: "undo", " ": "play", e: "example", s: "similar", enter: "next",
  arrowleft: "left", arrowright: "right", arrowup: "up", arrowdown: "down",
};

const state = { desk: null, mode: null, overview: null, view: null, source: null, shown: [], busy: true, unsaved: 0 };
const player = new Player();
const grid = new Grid({
  pictureOf: (tile) => mediaUrl(tile.window, "picture"),
  onSelect: showSelected,
  onClick(index) {
    const playsItself = byId("autoplay").checked && index !== grid.position;
    if (index !== grid.position) grid.select(index);
    if (!playsItself) actions.play();
  },
});

// Requests go one after another, so that a batch or an undo always follows the labels before it.
let queue = Promise.resolve();
let refreshTimer;

function enqueue(task) {
  queue = queue.then(task).catch(showError);
}

// While the batch is being replaced, keys would label windows that the user has not seen.
function replaceBatch(task) {
  if (state.busy) return;
  setBusy(true);
  byId("error").hidden = true;
  enqueue(() => task().finally(() => setBusy(false)));
  enqueue(refresh);
}

function setBusy(busy) {
  state.busy = busy;
  document.body.setAttribute("aria-busy", busy);
}

function showError(error) {
  byId("error").textContent = error.message;
  byId("error").hidden = false;
}

function mediaUrl(window, kind) {
  const style = kind === "sound" ? { playback: byId("playback").value } : { flatten: byId("flatten").checked };
  return state.desk.media(window, kind, { ...state.view, ...style });
}

async function openSound(sound) {
  const desk = new Desk(state.run, sound);
  const overview = await desk.overview();
  const viewKey = JSON.stringify([state.title, state.sounds[sound], overview.band_hz]);
  const [low_hz, high_hz] = JSON.parse(localStorage.getItem(viewKey)) ?? overview.band_hz;
  Object.assign(state, { desk, overview, viewKey, view: { low_hz, high_hz } });
  byId("low").value = Math.round(low_hz);
  byId("high").value = Math.round(high_hz);
  byId("head").value = overview.training?.head ?? "default";
  byId("ratio").value = overview.training?.ratio ?? "";
  showExample();
  await openMode(overview.reviewed && overview.training ? "review" : overview.modes[0]);
}

async function openMode(mode) {
  const { modes, training, answers } = state.overview;
  Object.assign(state, { mode, source: null });
  for (const tab of document.querySelectorAll("[data-mode]")) {
    tab.hidden = !modes.includes(tab.dataset.mode);
    tab.setAttribute("aria-current", tab.dataset.mode === mode);
  }
  for (const node of document.querySelectorAll("[data-modes]")) node.hidden = !node.dataset.modes.split(" ").includes(mode);
  for (const node of document.querySelectorAll("[data-needs=example]")) node.hidden = !training;
  byId("map-panel").open = false;
  byId("source").value = FIRST_SOURCE[mode] ?? "";
  grid.show([]);
  const isNew = mode === "train" && !answers.target && !answers.other;
  await load(isNew ? { source: "similar" } : chosenSource(), isNew ? "Most like your example" : chosenHeading());
}

function chosenSource() {
  if (state.mode === "review") return { source: "review" };
  const source = byId("source").value;
  return ["cosine", "euclidean"].includes(source) ? { source: "similar", metric: source } : { source };
}

const chosenHeading = () => (state.mode === "review" ? REVIEW_HEADING : byId("source").selectedOptions[0].text);

// Asking for the same kind of batch again goes on from the last one, whether or not it was labelled.
async function load(source, heading, train) {
  const skip = JSON.stringify(source) === state.source ? state.shown : [];
  const tiles = await state.desk.batch({ ...source, count: +byId("count").value, skip, train });
  state.source = JSON.stringify(source);
  state.shown = tiles.length ? [...skip, ...tiles.map((tile) => tile.window)] : [];
  showBatch(tiles, heading);
}

function showBatch(tiles, heading) {
  byId("heading").textContent = heading;
  byId("empty").hidden = tiles.length > 0;
  byId("empty").textContent = "There are no more windows of this kind.";
  grid.show(tiles, { blind: state.mode === "review" });
  grid.focus();
  showProgress();
}

async function refresh() {
  clearTimeout(refreshTimer);
  const overview = await state.desk.overview(state.mode);
  state.overview = overview;
  for (const [answer, count] of Object.entries(overview.answers)) byId(`count-${answer}`).textContent = whole(count);
  byId("notice").textContent = overview.notice;
  byId("notice").hidden = !overview.notice;
  byId("trained-on").textContent = overview.trained_on;
  const near = (logit) => replaceBatch(() => load({ source: "logit", logit }, `Around logit ${logit.toFixed(1)}`));
  byId("histogram").replaceChildren(charts.histogram(overview.histogram, overview.threshold, near));
  byId("curve").replaceChildren(charts.learningCurve(overview.curve));
  showDays(overview.days, (day) => replaceBatch(() => load({ source: "days", day }, overview.days[day].name)));
  if (overview.findings) showFindings(overview.findings, overview.advice);
}

const trainsOnNext = () => state.mode === "train" && !["target", "other", "unsure"].includes(byId("source").value);

function showProgress() {
  byId("next-name").textContent = trainsOnNext() ? "Train and go on" : "Next batch";
  byId("next").classList.toggle("ready", grid.unlabelled.length === 0);
}

function showSelected(tile) {
  player.stop();
  byId("focus-name").textContent = byId("focus-name").title = tile?.recording ?? "";
  byId("focus-time").textContent = tile ? `channel ${tile.channel}, ${clock(tile.start_s)}` : "";
  byId("focus").replaceChildren();
  if (!tile) return;
  byId("focus").append(picture(mediaUrl(tile.window, "picture"), ...axes(state.view, tile.end_s - tile.start_s)));
  if (byId("autoplay").checked) actions.play();
}

function showExample() {
  if (state.overview.training) byId("example").replaceChildren(picture(mediaUrl("example", "picture"), ...axes(state.view)));
}

async function showMap() {
  byId("map").replaceChildren(hint("Drawing the map. The first one takes up to a minute; you can go on labelling."));
  const { desk } = state;
  const points = await desk.map();
  if (desk === state.desk) byId("map").replaceChildren(...charts.map(points, state.overview.threshold, showSimilar));
}

function showSimilar(window) {
  replaceBatch(() => load({ source: "similar", window }, "Most like the window that you chose"));
}

// A label shows at once, and is taken off the page again if the server did not save it.
function label(tiles, answer) {
  if (!tiles.length) return;
  const { desk, mode } = state;
  for (const tile of tiles) Object.assign(tile, { answer, saved: "saved" in tile ? tile.saved : tile.answer });
  grid.paint();
  showProgress();
  state.unsaved += 1;
  byId("saved").textContent = "Saving…";
  enqueue(async () => {
    try {
      await desk.label({ windows: tiles.map((tile) => tile.window), answer, review: mode === "review" });
      for (const tile of tiles) tile.saved = answer;
      if (state.unsaved === 1) byId("saved").textContent = "Saved";
      clearTimeout(refreshTimer);
      refreshTimer = setTimeout(() => enqueue(refresh), REFRESH_DELAY_MS);
    } catch (error) {
      for (const tile of tiles) tile.answer = tile.saved;
      grid.paint();
      byId("saved").textContent = "Not saved";
      throw new Error(`A label was not saved. ${error.message}`);
    } finally {
      state.unsaved -= 1;
    }
  });
}

function labelSelected(answer) {
  if (!grid.current) return;
  label([grid.current], answer);
  grid.move(1);
}

async function undo() {
  const restored = await state.desk.undo();
  const places = restored.map(({ window }) => grid.tiles.findIndex((tile) => tile.window === window));
  if (!restored.length) throw new Error("There is nothing to undo");
  if (places.includes(-1)) return showBatch(restored, "Undone, from an earlier batch");
  places.forEach((place, index) => (grid.tiles[place] = restored[index]));
  grid.paint();
  grid.select(Math.min(...places));
  showProgress();
}

function agreesToEndReview() {
  const dialog = byId("end-review");
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "train")));
}

async function next() {
  const trains = trainsOnNext() && (!state.overview.reviewed || (await agreesToEndReview()));
  const train = trains ? { head: byId("head").value, ratio: byId("ratio").value || null } : undefined;
  await load(chosenSource(), chosenHeading(), train);
}

function play(window, pictures) {
  player.toggle(mediaUrl(window, "sound"), pictures).catch(showError);
}

function changeView() {
  const [low_hz, high_hz] = [byId("low").valueAsNumber, byId("high").valueAsNumber];
  byId("high").setCustomValidity(high_hz >= low_hz + 1 ? "" : "The band must end above its start");
  if (!byId("low").validity.valid || !byId("high").validity.valid) return;
  state.view = { low_hz, high_hz };
  localStorage.setItem(state.viewKey, JSON.stringify([low_hz, high_hz]));
  showExample();
  grid.show(grid.tiles, { position: grid.position });
}

const actions = {
  target: () => labelSelected("target"),
  other: () => labelSelected("other"),
  unsure: () => labelSelected("unsure"),
  rest: () => label(grid.unlabelled, "other"),
  undo: () => replaceBatch(undo),
  next: () => replaceBatch(next),
  play: () => grid.current && play(grid.current.window, [grid.currentPicture, byId("focus").firstChild]),
  example: () => state.overview.training && play("example", [byId("example").firstChild]),
  similar: () => state.mode === "train" && grid.current && showSimilar(grid.current.window),
  left: () => grid.move(-1),
  right: () => grid.move(1),
  up: () => grid.move(-grid.columns),
  down: () => grid.move(grid.columns),
};

function act(name) {
  if (!state.busy) actions[name]();
}

function onKey(event) {
  const name = KEYS[event.key.toLowerCase()];
  const isUndoChord = name === "undo" && !event.altKey && !event.shiftKey;
  const activates = ["play", "next"].includes(name) && event.target.matches("button, summary, input");
  if (!name || ((event.ctrlKey || event.metaKey || event.altKey) && !isUndoChord)) return;
  if (activates || event.target.matches("select, [type=number], dialog *")) return;
  event.preventDefault();
  if (!event.repeat || event.key.startsWith("Arrow")) act(name);
}

function listen() {
  const on = (selector, type, handler) =>
    document.querySelectorAll(selector).forEach((node) => node.addEventListener(type, () => handler(node)));
  document.addEventListener("keydown", onKey);
  addEventListener("beforeunload", (event) => state.unsaved && event.preventDefault());
  on("[data-action]", "click", (button) => act(button.dataset.action));
  on("[data-mode]", "click", (tab) => replaceBatch(() => openMode(tab.dataset.mode)));
  on("dialog button", "click", (button) => byId("end-review").close(button.value));
  on("#next", "click", () => act("next"));
  on("#focus", "click", () => act("play"));
  on("#example", "click", () => act("example"));
  on("#source", "change", () => replaceBatch(() => load(chosenSource(), chosenHeading())));
  on("#low, #high, #flatten", "change", changeView);
  on("#map-panel", "toggle", (panel) => panel.open && showMap().catch(showError));
  on("#sound", "change", (select) => {
    if (state.busy) select.selectedIndex = state.sound;
    else replaceBatch(() => openSound((state.sound = select.selectedIndex)));
  });
  // After a control is used with the mouse, the keys go back to labelling.
  on("select, [type=checkbox]", "change", () => grid.focus());
  on("footer button, aside summary", "pointerup", () => setTimeout(() => grid.focus()));
}

async function start() {
  const { run, title, sounds } = await call("api/session");
  Object.assign(state, { run, title, sounds, sound: 0 });
  byId("title").textContent = title;
  document.title = `${title} · Otolith`;
  byId("sound").append(...sounds.map((name) => new Option(name)));
  listen();
  setBusy(false);
  replaceBatch(() => openSound(0));
}

start().catch(showError);
