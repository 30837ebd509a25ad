// One recording's rows from one model, as they arrive.

import { requestLines } from "./server.js";

// A browser reads no reply until it has sent everything. So that a long WAV shows rows early, these shares
// of its start are labelled first. Downloads come only from the whole, as on the command line.
const PREVIEW_SHARES = [1 / 64, 1 / 8];
const LEAST_PREVIEW_BYTES = 2 << 20;

/** As the server labels: null where the class cannot be heard. */
export const label = (score, threshold) => (score === null ? null : +(score >= threshold));

export class Labelling {
  header = null;
  end = null;
  segments = [];
  #channels = new Map();

  get isComplete() {
    return this.end?.status === "complete";
  }

  rows(channel) {
    return this.#channels.get(channel) ?? [];
  }

  /** The index of the last row that starts by this time, or -1. */
  indexAt(channel, timeS) {
    const rows = this.rows(channel);
    let [low, high] = [0, rows.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (rows[middle].start_s <= timeS) low = middle + 1;
      else high = middle;
    }
    return low - 1;
  }

  rowAt(channel, timeS) {
    const row = this.rows(channel)[this.indexAt(channel, timeS)];
    return row && timeS <= row.end_s ? row : null;
  }

  async run(file, query, { canPreview, onChange, onSent, ...options }) {
    const previews = PREVIEW_SHARES.filter((share) => canPreview && share * file.size >= LEAST_PREVIEW_BYTES);
    const total = previews.reduce((sum, share) => sum + share, 1);
    let done = 0;
    for (const share of [...previews, 1]) {
      const body = file.slice(0, Math.ceil(share * file.size));
      const sending = { ...options, body, onSent: (sent) => onSent((done + sent * share) / total) };
      let count = 0;
      await requestLines("v1/classify", query, sending, ({ type, ...line }) => {
        if (type === "header") this.header = line;
        if (type === "end" && share === 1) this.end = line;
        if (type === "segment" && (share === 1 || !line.flags.includes("partial"))) this.#put(count++, line);
        onChange();
      });
      done += share;
    }
    if (this.end?.error) throw new Error(`${this.end.error.title}: ${this.end.error.detail}`);
    if (!this.isComplete) throw new Error("The server stopped before the end of the recording.");
  }

  /** A row of the whole recording takes the place of the preview's. */
  #put(index, row) {
    if (this.segments[index]) return void Object.assign(this.segments[index], row);
    this.segments.push(row);
    if (!this.#channels.has(row.channel)) this.#channels.set(row.channel, []);
    this.#channels.get(row.channel).push(row);
  }

  /** The reply that /v1/classify would have given with these thresholds. */
  classification(thresholds) {
    const { header, end } = this;
    const labelled = (row) => ({ ...row, labels: row.scores.map((score, i) => label(score, thresholds[i])) });
    return {
      ...header,
      audio: { ...header.audio, duration_s: end.analysed_s },
      segments: this.segments.map(labelled),
      latency_ms: end.latency_ms,
      warnings: end.warnings,
    };
  }
}
