// The part of the recording that is shown.

import { clamp } from "./units.js";

const LEAST_FRAMES = 256;
const LEAST_BAND = 1 / 2048;

/** A stretch of an axis that runs from 0 to `whole`. */
class Range {
  constructor(whole, least) {
    Object.assign(this, { whole, least, start: 0, end: whole });
  }

  get span() {
    return this.end - this.start;
  }

  at(fraction) {
    return this.start + fraction * this.span;
  }

  fraction(value) {
    return (value - this.start) / this.span;
  }

  show(start, span = this.span) {
    span = Math.min(this.whole, Math.max(this.least, span));
    this.start = clamp(start, 0, this.whole - span);
    this.end = this.start + span;
  }

  /** The value at `anchor`, a fraction of the way along, stays where it is. */
  zoom(factor, anchor) {
    const span = Math.max(this.least, this.span / factor);
    this.show(this.at(anchor) - anchor * span, span);
  }

  setWhole(whole) {
    const showedAll = this.span >= this.whole;
    this.whole = whole;
    this.show(this.start, showedAll ? whole : this.span);
  }
}

/** `time` is in seconds. `band` runs from 0 to 1 along the frequency scale, which `toHz` undoes. */
export class View {
  constructor(rate, durationS, isLog) {
    this.time = new Range(durationS, LEAST_FRAMES / rate);
    this.band = new Range(1, LEAST_BAND);
    this.topHz = rate / 2;
    this.kneeHz = Math.max(10, this.topHz / 500); // the log scale is linear below this, so it reaches 0 Hz
    this.isLog = isLog;
  }

  toHz(place) {
    return this.isLog ? this.kneeHz * Math.expm1(place * Math.log1p(this.topHz / this.kneeHz)) : place * this.topHz;
  }

  fromHz(hz) {
    return this.isLog ? Math.log1p(hz / this.kneeHz) / Math.log1p(this.topHz / this.kneeHz) : hz / this.topHz;
  }

  hzAt(fraction) {
    return this.toHz(this.band.at(fraction));
  }

  setLog(isLog) {
    const edgesHz = [this.hzAt(0), this.hzAt(1)];
    this.isLog = isLog;
    const [bottom, top] = edgesHz.map((hz) => this.fromHz(hz));
    this.band.show(bottom, top - bottom);
  }

  fit() {
    for (const range of [this.time, this.band]) range.show(0, range.whole);
  }
}
