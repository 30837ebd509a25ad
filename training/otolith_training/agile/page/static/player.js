// Plays one clip at a time, with a line that follows it across its pictures.

import { html } from "./dom.js";

export class Player {
  #audio = html("audio", { id: "player" });
  #playheads = [];

  constructor() {
    document.body.append(this.#audio);
    this.#audio.addEventListener("playing", () => this.#follow());
    this.#audio.addEventListener("ended", () => this.stop());
  }

  // Asking for the clip that is playing stops it.
  async toggle(url, pictures) {
    const wasPlaying = !this.#audio.paused && this.#audio.getAttribute("src") === url;
    this.stop();
    if (wasPlaying) return;
    this.#playheads = pictures.map((picture) => picture.appendChild(html("div", { class: "playhead" })));
    this.#audio.src = url;
    try {
      await this.#audio.play();
    } catch (error) {
      if (error.name === "AbortError") return; // another clip took over
      this.stop();
      if (error.name !== "NotAllowedError") throw new Error("This window cannot be played");
    }
  }

  stop() {
    this.#audio.pause();
    for (const playhead of this.#playheads.splice(0)) playhead.remove();
  }

  #follow() {
    const { currentTime, duration, paused } = this.#audio;
    for (const playhead of this.#playheads) playhead.style.left = `${(100 * currentTime) / duration}%`;
    if (!paused) requestAnimationFrame(() => this.#follow());
  }
}
