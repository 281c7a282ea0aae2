// Which part of the timeline is in view.
"use strict";

/** A range within [0, whole] that can be moved and zoomed, down to a width of `least`. */
class Extent {
  constructor(whole, least) {
    Object.assign(this, { whole, least, from: 0, width: whole });
  }

  get to() {
    return this.from + this.width;
  }

  get middle() {
    return this.from + this.width / 2;
  }

  /** The value at a fraction of the way across, and the reverse. */
  at(fraction) {
    return this.from + fraction * this.width;
  }

  fractionOf(value) {
    return (value - this.from) / this.width;
  }

  move(fraction) {
    this.from = clamp(this.at(fraction), 0, this.whole - this.width);
  }

  centre(value) {
    this.move(this.fractionOf(value) - 0.5);
  }

  reveal(value) {
    if (value < this.from || value > this.to) this.centre(value);
  }

  /** Magnify, with `anchor` staying where it is. */
  zoom(factor, anchor = this.middle) {
    const fraction = clamp(this.fractionOf(anchor), 0, 1);
    const fixed = this.at(fraction);
    this.width = clamp(this.width / factor, Math.min(this.least, this.whole), this.whole);
    this.from = clamp(fixed - fraction * this.width, 0, this.whole - this.width);
  }

  reset() {
    this.zoom(0);
  }
}

/** The times and ranks in view, and where they are on a canvas. */
class Viewport {
  constructor(canvas, size) {
    this.canvas = canvas;
    this.times = new Extent(1, 1e-8);
    this.ranks = new Extent(size, 8);
    this.left = 30 + 7 * String(size - 1).length;
    this.top = 22;
    canvas.style.height = `${this.top + clamp(size * 22, Math.min(size * 44, 180), 528)}px`;
    this.measure();
  }

  measure() {
    this.width = Math.max(this.canvas.clientWidth - this.left, 1);
    this.height = this.canvas.clientHeight - this.top;
  }

  get rowHeight() {
    return this.height / this.ranks.width;
  }

  x(time) {
    return this.left + this.times.fractionOf(time) * this.width;
  }

  y(rank) {
    return this.top + this.ranks.fractionOf(rank) * this.height;
  }

  /** The time and the fractional rank under a pointer. */
  under(event) {
    return {
      time: this.times.at(clamp((event.offsetX - this.left) / this.width, 0, 1)),
      rank: this.ranks.at(clamp((event.offsetY - this.top) / this.height, 0, 0.9999)),
    };
  }
}
