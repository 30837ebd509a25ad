// A batch of windows, one of which is selected.

import { byId, clock, hertz, html, score } from "./dom.js";

const NARROWEST_TILE_PX = 170;

export function picture(url, ...overlays) {
  const image = html("img", { src: url, alt: "", draggable: "false" });
  image.addEventListener("error", () => (image.alt = "This audio cannot be read"));
  return html("div", { class: "picture" }, image, ...overlays);
}

export function axes({ low_hz, high_hz }, seconds) {
  const ticks = { top: hertz(high_hz), middle: hertz((low_hz + high_hz) / 2), bottom: hertz(low_hz) };
  if (seconds) ticks.end = `${+seconds.toFixed(2)} s`;
  return Object.entries(ticks).map(([place, text]) => html("span", { class: `tick ${place}` }, text));
}

export class Grid {
  tiles = [];
  position = 0;
  columns = 1;
  #node = byId("grid");
  #blind = false;

  constructor({ pictureOf, onSelect, onClick }) {
    Object.assign(this, { pictureOf, onSelect, onClick });
    new ResizeObserver(() => this.#arrange()).observe(this.#node);
  }

  get current() {
    return this.tiles[this.position];
  }

  get unlabelled() {
    return this.tiles.filter((tile) => !tile.answer);
  }

  get currentPicture() {
    return this.#node.children[this.position].querySelector(".picture");
  }

  // A blind batch hides its scores, which would sway a verdict.
  show(tiles, { blind = this.#blind, position = 0 } = {}) {
    this.tiles = tiles;
    this.#blind = blind;
    this.#node.replaceChildren(...tiles.map((tile, index) => this.#build(tile, index)));
    this.#arrange();
    this.paint();
    this.select(position);
  }

  paint() {
    this.tiles.forEach((tile, index) => {
      const node = this.#node.children[index];
      node.className = `tile ${tile.answer ?? ""}`;
      node.querySelector(".answer").textContent = tile.answer ?? "";
    });
  }

  select(position) {
    this.position = Math.max(0, Math.min(position, this.tiles.length - 1));
    [...this.#node.children].forEach((node, index) => node.setAttribute("aria-selected", index === this.position));
    const node = this.#node.children[this.position];
    node?.scrollIntoView({ block: "nearest" });
    this.#node.setAttribute("aria-activedescendant", node?.id ?? "");
    this.onSelect(this.current);
  }

  move(step) {
    if (this.tiles[this.position + step]) this.select(this.position + step);
  }

  focus() {
    this.#node.focus({ preventScroll: true });
  }

  #arrange() {
    const wanted = Math.max(12, Math.min(this.tiles.length, 30));
    const fitting = Math.max(1, Math.floor(this.#node.clientWidth / NARROWEST_TILE_PX));
    this.columns = Math.min(Math.floor(Math.sqrt(wanted)), fitting);
    this.#node.style.setProperty("--columns", this.columns);
    this.#node.style.setProperty("--rows", Math.ceil(wanted / this.columns));
  }

  #build(tile, index) {
    const where = tile.note || `${clock(tile.start_s)} · ${tile.recording.split("/").pop()}`;
    const caption = html(
      "div",
      { class: "caption" },
      html("span", { class: "where" }, where),
      html("span", { class: "answer" }),
      html("span", { class: "score" }, this.#blind ? "" : score(tile.score)),
    );
    const onclick = () => this.onClick(index);
    return html("div", { id: `window-${tile.window}`, role: "option", onclick }, picture(this.pictureOf(tile)), caption);
  }
}
