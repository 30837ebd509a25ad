// What the pointer does on the timeline.

import { byId, percent } from "./dom.js";
import { hideTooltip } from "./readout.js";
import { clamp } from "./units.js";

const DRAG_PX = 5;
const DOUBLING_SCROLL_PX = 250;

/** Fractions from the left and from the bottom. */
function placeIn(area, { clientX, clientY }) {
  const { left, bottom, width, height } = area.getBoundingClientRect();
  return { x: clamp((clientX - left) / width, 0, 1), y: clamp((bottom - clientY) / height, 0, 1) };
}

function showBox(from, to) {
  const [left, bottom] = [Math.min(from.x, to.x), Math.min(from.y, to.y)];
  const box = { left, bottom, width: Math.abs(to.x - from.x), height: Math.abs(to.y - from.y) };
  for (const [side, fraction] of Object.entries(box)) byId("box").style[side] = percent(fraction);
  byId("box").hidden = false;
  return box;
}

export function attachGestures(timeline) {
  const [tracks, picture, overview] = ["tracks", "picture", "overview"].map(byId);
  const areaOf = (event) => (event.target.closest("button") ? null : event.target.closest(".timed"));
  let drag = null;

  tracks.onpointerdown = (event) => {
    const area = areaOf(event);
    if (!area || event.button) return;
    area.setPointerCapture(event.pointerId);
    drag = { area, event, from: placeIn(area, event), startS: timeline.view.time.start, bottom: timeline.view.band.start };
  };
  tracks.onpointermove = (event) => {
    hideTooltip();
    const area = drag?.area ?? areaOf(event);
    if (!area) return;
    const to = placeIn(area, event);
    if (!drag) return timeline.hover(event, to.x, area === picture ? to.y : null);
    drag.moved ||= Math.hypot(event.clientX - drag.event.clientX, event.clientY - drag.event.clientY) > DRAG_PX;
    if (!drag.moved) return;
    if (area === picture && drag.event.shiftKey) return void (drag.box = showBox(drag.from, to));
    const { time, band } = timeline.view;
    time.show(drag.startS + (drag.from.x - to.x) * time.span);
    if (area === picture) band.show(drag.bottom + (drag.from.y - to.y) * band.span);
    picture.classList.add("panning");
    timeline.redraw();
  };
  tracks.onpointerup = tracks.onpointercancel = (event) => {
    if (!drag) return;
    const { area, from, moved, box } = drag;
    const { time, band } = timeline.view;
    drag = null;
    byId("box").hidden = true;
    picture.classList.remove("panning");
    if (event.type === "pointercancel") return;
    if (box) {
      time.show(time.at(box.left), box.width * time.span);
      band.show(band.at(box.bottom), box.height * band.span);
    } else if (!moved) {
      picture.focus({ preventScroll: true });
      timeline.listenAt(time.at(from.x), { segmentOnly: area !== picture });
    }
    timeline.redraw();
  };
  tracks.onpointerleave = hideTooltip;

  picture.addEventListener("wheel", (event) => {
    event.preventDefault();
    const { time, band } = timeline.view;
    const { x, y } = placeIn(picture, event);
    const pixels = event.deltaMode ? 30 : 1;
    if (event.shiftKey) band.zoom(2 ** ((-pixels * (event.deltaY || event.deltaX)) / DOUBLING_SCROLL_PX), y);
    else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) time.show(time.at((pixels * event.deltaX) / picture.clientWidth));
    else time.zoom(2 ** ((-pixels * event.deltaY) / DOUBLING_SCROLL_PX), x);
    hideTooltip();
    timeline.redraw();
  }, { passive: false });

  overview.onpointerdown = overview.onpointermove = (event) => {
    if (event.type === "pointerdown") overview.setPointerCapture(event.pointerId);
    if (!overview.hasPointerCapture(event.pointerId)) return;
    const { time } = timeline.view;
    time.show(placeIn(overview, event).x * time.whole - time.span / 2);
    timeline.redraw();
  };
}
