// Opening a recording, labelling it, and saving the labels.

import { byId, element, showProblem } from "./dom.js";
import { Labelling } from "./labelling.js";
import { isBlank } from "./picture.js";
import { request, requestJson } from "./server.js";
import { decodedSource, findLateStart, findLayout, sourceInFile } from "./source.js";
import { Timeline } from "./timeline.js";
import { clock, counted, hertz, utc } from "./units.js";

const timeline = new Timeline(drawSummary);
const models = new Map();
const running = new Map();
let file = null;
let pcm; // undefined until the layout is known
let lateStart = null;
let format = null;
let progress = {};
let decodeProblem = "";
let listing = null;

/** Runs `work` in place of the last work of that name, and shows its failure. */
async function start(name, work) {
  running.get(name)?.abort();
  const controller = new AbortController();
  running.set(name, controller);
  timeline.redraw();
  await work(controller.signal).catch((error) => controller.signal.aborted || showProblem(error));
  if (running.get(name) === controller) running.delete(name);
  timeline.redraw();
}

function cancel() {
  for (const controller of running.values()) controller.abort();
  running.clear();
  timeline.redraw();
}

async function listModels() {
  const served = await requestJson("v1/models");
  for (const { name, card } of served.models) models.set(name, { card, thresholds: [...card.thresholds] });
  byId("model").replaceChildren(...[...models.keys()].map((name) => new Option(name, name)));
  byId("model").value = served.default;
  chooseModel();
}

/** A failed listing is tried again by the next caller. */
const modelsListed = () => (listing ??= listModels().catch((error) => ((listing = null), Promise.reject(error))));

function chooseModel() {
  const { card, thresholds } = models.get(byId("model").value);
  byId("about").textContent = `Model ${byId("model").value}, version ${card.version}. ${card.description}`;
  timeline.setModel(card, thresholds);
}

function open(chosen) {
  if (!chosen) return;
  cancel();
  showProblem(null);
  timeline.clear();
  [file, pcm, format, progress, decodeProblem] = [chosen, undefined, null, {}, ""];
  document.title = `${file.name} · Otolith`;
  byId("name").textContent = file.name;
  byId("channel").replaceChildren();
  byId("start").value = "";
  start("layout", async (signal) => {
    await modelsListed();
    const layout = await findLayout(chosen, signal);
    lateStart = await findLateStart(chosen, layout, signal);
    pcm = layout;
    loadSource();
    labelRecording();
  });
}

function loadSource(first = 0) {
  const { channel } = timeline;
  timeline.player.stop();
  timeline.source = null;
  decodeProblem = "";
  start("source", async (signal) => {
    try {
      timeline.source = pcm ? sourceInFile(file, pcm, channel) : await decodedSource(file, channel, first, { signal });
    } catch (error) {
      if (!signal.aborted) decodeProblem = error.message; // the labels may still come
    }
  });
}

function labelRecording() {
  if (pcm === undefined) return open(file);
  const labelling = new Labelling();
  const query = {
    model: byId("model").value,
    hop_s: byId("hop").value,
    channel: byId("every-channel").checked ? null : timeline.channel,
    start_time: byId("start").value.trim() || lateStart,
    filename: file.name,
  };
  const report = (news) => ((progress = news), timeline.redraw());
  Object.assign(timeline, { labelling, selected: null });
  showProblem(null);
  report({});
  start("labels", (signal) =>
    labelling.run(file, query, {
      signal,
      canPreview: Boolean(pcm),
      onChange: () => timeline.redraw(),
      onSent: (sent) => report({ sent }),
      onBusy: (waitS) => report({ waitS }),
    }),
  );
}

function download({ format: kind, suffix }) {
  const body = JSON.stringify(timeline.labelling.classification(timeline.thresholds));
  const { name } = file;
  start(`download ${kind}`, async (signal) => {
    const options = { body, headers: { "content-type": "application/json" }, responseType: "blob", signal };
    const href = URL.createObjectURL((await request("v1/export", { format: kind, filename: name }, options)).response);
    element("a", { href, download: name.replace(/\.[^.]*$/, "") + suffix }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  });
}

function statusText(isBusy) {
  const { labelling } = timeline;
  if (!isBusy) return labelling.isComplete ? counted(labelling.segments.length, "segment") : "Not finished";
  if (labelling.isComplete) return "Decoding";
  return progress.waitS ? `The server is busy: trying again in ${progress.waitS} s` : "Labelling";
}

/** The length is the server's once it has read everything, and until then the most that is known. */
function updateFormat() {
  const { source, labelling } = timeline;
  const audio = labelling.header?.audio;
  const [rate, channels] = [source?.rate ?? audio?.sample_rate, source?.channels ?? audio?.channels];
  if (!rate) return;
  const knownS = Math.max(format?.durationS ?? 0, (source?.end ?? 0) / rate, labelling.segments.at(-1)?.end_s ?? 0);
  format = { rate, channels, durationS: labelling.isComplete ? labelling.end.analysed_s : knownS, start: audio?.start_time };
  timeline.setExtent(rate, format.durationS);
  if (byId("channel").length !== channels) {
    byId("channel").replaceChildren(...Array.from({ length: channels }, (_, i) => new Option(i + 1)));
  }
}

/** Why some of the view has no picture, and whether decoding from the view's start would help. */
function pictureNote() {
  const { source, view } = timeline;
  if (running.has("source")) return ["Decoding…", false];
  if (!source) return [decodeProblem || "The audio has not been decoded.", true];
  const [startS, endS] = [source.first / source.rate, source.end / source.rate];
  const slackS = view.time.span / 100;
  if (view.time.start < startS - slackS || view.time.end > endS + slackS) {
    const isElsewhere = Math.abs(view.time.start - startS) > slackS;
    return [`The browser holds ${clock(startS)} to ${clock(endS)} of this compressed file.`, isElsewhere];
  }
  return [isBlank() ? "The samples in view do not vary: this is digital silence." : "", false];
}

function drawPictureNote() {
  const [text, canDecode] = timeline.view ? pictureNote() : ["", false];
  const [words, button] = byId("picture-note").children;
  words.textContent = text;
  button.hidden = !canDecode;
  byId("picture-note").hidden = !text;
}

function drawSummary() {
  byId("welcome").hidden = Boolean(file);
  byId("recording").hidden = byId("start").parentNode.hidden = !file;
  if (!file) return;
  updateFormat();
  drawPictureNote();
  const { labelling } = timeline;
  const isBusy = ["layout", "source", "labels"].some((name) => running.has(name));
  const facts = format && [clock(format.durationS), hertz(format.rate), counted(format.channels, "channel"), format.start && utc(format.start)];
  const status = statusText(isBusy);
  const warnings = labelling.end?.warnings ?? [];
  byId("facts").textContent = (facts ?? []).filter(Boolean).join(" · ");
  if (status !== byId("status").textContent) byId("status").textContent = status;
  byId("recording").ariaBusy = isBusy;
  byId("progress").hidden = byId("cancel").hidden = !isBusy;
  if (progress.sent < 1) byId("progress").value = progress.sent;
  else byId("progress").removeAttribute("value");
  byId("again").hidden = isBusy || labelling.isComplete;
  for (const control of document.querySelectorAll(".channels")) control.hidden = !(format?.channels > 1);
  for (const button of byId("downloads").querySelectorAll("button")) button.disabled = !labelling.isComplete;
  byId("warnings").hidden = !warnings.length;
  byId("warnings").replaceChildren(...warnings.map((text) => element("li", {}, text)));
}

byId("open").onclick = byId("welcome").onclick = () => byId("file").click();
byId("file").onchange = ({ target }) => {
  open(target.files[0]);
  target.value = ""; // so that the same file can be chosen again
};
byId("model").onchange = () => (chooseModel(), labelRecording());
byId("hop").onchange = ({ target }) => target.reportValidity() && labelRecording();
byId("start").onchange = byId("every-channel").onchange = byId("again").onclick = labelRecording;
byId("cancel").onclick = cancel;
byId("channel").onchange = ({ target }) => {
  Object.assign(timeline, { channel: +target.value, selected: null });
  loadSource(timeline.source?.first);
  if (!byId("every-channel").checked) labelRecording();
};
byId("picture-note").lastElementChild.onclick = () => loadSource(Math.floor(timeline.view.time.start * format.rate));
for (const button of byId("downloads").querySelectorAll("button")) button.onclick = () => download(button.dataset);

for (const type of ["dragover", "dragleave", "drop"]) {
  addEventListener(type, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dropping", type === "dragover");
    const { files } = event.dataTransfer;
    if (files.length > 1) showProblem(new Error("Drop one recording at a time. For many, use otolith classify or otolith ingest."));
    else if (type === "drop") open(files[0]);
  });
}

modelsListed().catch(showProblem);
