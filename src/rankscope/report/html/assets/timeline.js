// Let pointers, buttons and keys move through the timeline.
"use strict";

const INSTANT = 2 ** -33; // half of the data's resolution

class Timeline {
  constructor(section, lanes) {
    this.lanes = lanes;
    this.canvas = section.querySelector(".lanes");
    this.readout = section.querySelector("output");
    this.view = new Viewport(this.canvas, lanes.size);
    this.selection = null;

    const overview = section.querySelector(".overview");
    const painter = new Painter(lanes, this.view);
    const isOn = (name) => section.querySelector(`[name=${name}]`).checked;
    this.redraw = keepDrawn(this.canvas, () => {
      painter.draw({ selection: this.selection, showsPath: isOn("path"), showsMessages: isOn("messages") });
      painter.drawOverview(overview);
    });
    section.addEventListener("change", this.redraw);
    this.listenToControls(section);
    this.listenToPointer(overview);
  }

  select(rank, time) {
    rank = clamp(Math.floor(rank), 0, this.lanes.size - 1);
    time = clamp(time, 0, 1 - INSTANT);
    this.selection = { rank, time, ...this.lanes.describe(rank, time) };
    this.readout.textContent = this.selection.text;
  }

  /** Select, and bring the selection into view. */
  visit(rank, time) {
    this.select(rank, time);
    this.view.times.reveal(this.selection.time);
    this.view.ranks.reveal(this.selection.rank + 0.5);
  }

  /** Go to the neighbouring call or rank. The first step selects the first in view. */
  step(across, down) {
    const { times, ranks } = this.view;
    if (!this.selection) return this.visit(ranks.from, times.from);
    const { rank, time, start, end } = this.selection;
    this.visit(rank + down, across > 0 ? end + INSTANT : across < 0 ? start - INSTANT : time);
  }

  /** Go to the next stretch that the critical path spends on one rank. */
  followPath() {
    const { ranks, times } = this.lanes.path;
    let at = this.selection ? firstAfter(times, this.selection.time) : 0;
    while (at + 1 < times.length && ranks[at] !== ranks[at + 1]) at++;
    if (at + 1 >= times.length) at = 0;
    if (times.length) this.visit(ranks[at], times[at] + INSTANT);
  }

  listenToControls(section) {
    const { times, ranks } = this.view;
    const actions = {
      in: () => times.zoom(2, this.selection?.time),
      out: () => times.zoom(1 / 2, this.selection?.time),
      fewer: () => ranks.zoom(2, this.selection ? this.selection.rank + 0.5 : ranks.from),
      more: () => ranks.zoom(1 / 2),
      reset: () => [times, ranks].forEach((extent) => extent.reset()),
      follow: () => this.followPath(),
    };
    const keys = { "+": "in", "=": "in", "-": "out", "]": "fewer", "[": "more", 0: "reset", c: "follow" };
    const arrows = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
    for (const button of section.querySelectorAll("[data-action]")) {
      button.addEventListener("click", () => {
        actions[button.dataset.action]();
        this.redraw();
      });
    }
    this.canvas.addEventListener("keydown", (event) => {
      const [action, arrow] = [keys[event.key.toLowerCase()], arrows[event.key]];
      const isForBrowser = (event.ctrlKey || event.metaKey || (event.altKey && arrow)) && !event.getModifierState("AltGraph");
      if (isForBrowser || !(action || arrow)) return;
      if (action) actions[action]();
      else if (event.shiftKey) [times, ranks].forEach((extent, axis) => extent.move(arrow[axis] / 4));
      else this.step(...arrow);
      event.preventDefault();
      this.redraw();
    });
  }

  listenToPointer(overview) {
    const { canvas, view } = this;
    const on = (target, type, handle) =>
      target.addEventListener(type, (event) => {
        if (type === "pointerdown") target.setPointerCapture(event.pointerId);
        handle(event, view.under(event));
        this.redraw();
      }, { passive: false });

    let grip = null; // what a drag holds on to
    on(canvas, "pointerdown", (event, point) => {
      grip = event;
      this.select(point.rank, point.time);
    });
    on(canvas, "pointermove", (event, point) => {
      if (!(event.buttons && grip)) return this.select(point.rank, point.time);
      view.times.move((grip.clientX - event.clientX) / view.width);
      view.ranks.move((grip.clientY - event.clientY) / view.height);
      grip = event;
    });
    on(canvas, "lostpointercapture", () => (grip = null));
    on(canvas, "dblclick", (event, point) => view.times.zoom(4, point.time));
    on(canvas, "wheel", (event, point) => {
      const factor = 2 ** -clamp((event.deltaY || event.deltaX) / 100, -1, 1);
      if (event.ctrlKey || event.metaKey) view.times.zoom(factor, point.time);
      else if (event.shiftKey) view.ranks.zoom(factor, point.rank);
      else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) view.times.move(event.deltaX / view.width);
      else return; // The page scrolls.
      event.preventDefault();
    });
    for (const type of ["pointerdown", "pointermove"]) {
      on(overview, type, (event) => {
        if (event.buttons) view.times.centre((event.offsetX - view.left) / view.width);
      });
    }
  }
}

const timeline = Lanes.load(readData("timeline-data")).then(
  (lanes) => new Timeline(document.getElementById("timeline"), lanes),
);
