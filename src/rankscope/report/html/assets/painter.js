// Draw the timeline. A pixel mixes the activities under it, so nothing brief is lost.
"use strict";

const LEAST_DETAILED_ROW = 3; // pixels
const LEAST_LABELLED_ROW = 13;
const MOST_MESSAGES = 1500;

class Painter {
  constructor(lanes, view) {
    Object.assign(this, { lanes, view });
    this.backdrop = null; // the lanes as last drawn, which pointing does not change
    this.overviewShares = null;
  }

  draw({ selection, showsPath, showsMessages }) {
    const { view } = this;
    view.measure();
    const context = blankContext(view.canvas);
    this.drawLanes(context);
    this.drawAxes(context);
    context.beginPath();
    context.rect(view.left, view.top, view.width, view.height);
    context.clip();
    this.drawRowGaps(context);
    if (showsMessages) this.drawMessages(context);
    if (showsPath) this.drawPath(context);
    if (view.rowHeight >= LEAST_LABELLED_ROW) this.drawNames(context);
    if (selection) this.drawSelection(context, selection);
  }

  drawLanes(context) {
    const { times, ranks, width, height, left, top } = this.view;
    const key = [times.from, times.width, ranks.from, ranks.width, width, root.dataset.theme].join();
    if (this.backdrop?.key !== key) this.backdrop = { key, image: this.rasterise() };
    context.imageSmoothingEnabled = false;
    context.drawImage(this.backdrop.image, left, top, width, height);
  }

  rasterise() {
    const { lanes, view } = this;
    const [width, height] = [view.width * Math.min(devicePixelRatio, 2), view.height].map(Math.ceil);
    const image = new ImageData(width, height);
    const shares = new Float32Array(width * ACTIVITY_COUNT);
    const paper = channels(themed("card"));
    const tints = lanes.activities.flatMap((name) => channels(themed(name)).map((value, at) => value - paper[at]));
    const wantsDetail = view.rowHeight >= LEAST_DETAILED_ROW;
    let previous = -1;
    for (let y = 0; y < height; y++) {
      const first = Math.floor(view.ranks.at(y / height));
      const stop = clamp(Math.floor(view.ranks.at((y + 1) / height)), first + 1, lanes.size);
      const offset = y * width * 4;
      if (first === previous) {
        image.data.copyWithin(offset, offset - width * 4, offset);
        continue;
      }
      previous = first;
      lanes.sample(shares, first, stop, view.times.from, view.times.to, wantsDetail);
      for (let x = 0; x < width; x++) {
        for (let channel = 0; channel < 3; channel++) {
          let value = paper[channel];
          for (let activity = 0; activity < ACTIVITY_COUNT; activity++) {
            value += shares[x * ACTIVITY_COUNT + activity] * tints[activity * 3 + channel];
          }
          image.data[offset + x * 4 + channel] = value;
        }
        image.data[offset + x * 4 + 3] = 255;
      }
    }
    const canvas = new OffscreenCanvas(width, height);
    canvas.getContext("2d").putImageData(image, 0, 0);
    return canvas;
  }

  *visibleRanks(step = 1) {
    const { from, to } = this.view.ranks;
    const stop = Math.min(to, this.lanes.size);
    for (let rank = Math.floor(from / step) * step; rank < stop; rank += step) yield rank;
  }

  drawAxes(context) {
    const { lanes, view } = this;
    const [from, to] = [view.times.from, view.times.to].map((time) => lanes.seconds(time));
    const step = roundStep(((to - from) * 85) / view.width);
    const [worth, unit] = timeUnit(to);
    const decimals = clamp(Math.ceil(-Math.log10(step / worth) - 1e-9), 0, 12);
    context.fillStyle = themed("faint");
    for (let tick = Math.ceil(from / step); tick * step <= to; tick++) {
      const x = Math.round(view.x((tick * step - lanes.start) / lanes.duration));
      const label = `${((tick * step) / worth).toFixed(decimals)} ${unit}`;
      context.fillRect(x, 6, 1, view.top - 6);
      if (x + 4 + context.measureText(label).width < view.left + view.width) context.fillText(label, x + 4, 11);
    }
    context.textAlign = "right";
    context.fillText("rank", view.left - 8, 11);
    for (const rank of this.visibleRanks(Math.max(1, roundStep(16 / view.rowHeight)))) {
      const y = view.y(rank + 0.5);
      if (y > view.top && y < view.top + view.height - 4) context.fillText(rank, view.left - 8, y);
    }
    context.textAlign = "left";
  }

  drawRowGaps(context) {
    const { view } = this;
    if (view.rowHeight < 6) return;
    context.fillStyle = themed("card");
    const gap = view.rowHeight > 15 ? 2 : 1;
    for (const rank of this.visibleRanks()) context.fillRect(view.left, Math.round(view.y(rank)), view.width, gap);
  }

  /** Name the spans that are wide enough, and part those that are not tiny. */
  drawNames(context) {
    const { lanes, view } = this;
    const paper = themed("card");
    const fills = lanes.activities.map(themed);
    const inks = fills.map((fill) => {
      const [red, green, blue] = channels(fill);
      return 0.3 * red + 0.59 * green + 0.11 * blue > 135 ? "#14181f" : "#ffffff";
    });
    for (const rank of this.visibleRanks()) {
      if (!lanes.detail.has(rank)) continue;
      lanes.eachSpan(rank, view.times.from, view.times.to, (span, start, end) => {
        const left = Math.max(view.x(start), view.left);
        const room = Math.min(view.x(end), view.left + view.width) - left;
        if (room < 24) return;
        context.fillStyle = paper;
        context.fillRect(view.x(start), view.y(rank), 0.5, view.rowHeight);
        const name = lanes.name(span);
        const width = context.measureText(name).width + 6;
        if (name === "compute" || width + 2 > room) return;
        context.fillStyle = fills[lanes.activity(span)]; // over the critical path
        context.fillRect(left + 1, view.y(rank + 0.5) - 4, width, 9);
        context.fillStyle = inks[lanes.activity(span)];
        context.fillText(name, left + 4, view.y(rank + 0.5) + 1);
      });
    }
  }

  /** Messages appear once they are few enough to tell apart. */
  drawMessages(context) {
    const { view } = this;
    const { sources, targets, starts, ends } = this.lanes.messages;
    const isInView = (rank) => rank + 1 > view.ranks.from && rank < view.ranks.to;
    const most = Math.min(MOST_MESSAGES, (view.width * view.height) / 2500);
    const shown = [];
    for (let at = 0; at < sources.length; at++) {
      if (ends[at] < view.times.from || starts[at] > view.times.to) continue;
      if ((isInView(sources[at]) || isInView(targets[at])) && shown.push(at) > most) return;
    }
    context.save();
    context.strokeStyle = context.fillStyle = themed("ink");
    context.globalAlpha = 0.5;
    for (const at of shown) {
      const [x, y] = [view.x(ends[at]), view.y(targets[at] + 0.5)];
      context.beginPath();
      context.moveTo(view.x(starts[at]), view.y(sources[at] + 0.5));
      context.lineTo(x, y);
      context.stroke();
      context.beginPath();
      context.arc(x, y, 2, 0, 2 * Math.PI);
      context.fill();
    }
    context.restore();
  }

  drawPath(context) {
    const { view } = this;
    const { ranks, times } = this.lanes.path;
    const first = Math.max(firstAfter(times, view.times.from) - 1, 0);
    const stop = Math.min(firstAfter(times, view.times.to) + 1, times.length);
    const point = (at) => [view.x(times[at]), view.y(ranks[at] + 0.5)];
    const [along, across] = [new Path2D(), new Path2D()];
    for (let at = first + 1; at < stop; at++) {
      const line = ranks[at] === ranks[at - 1] ? along : across;
      line.moveTo(...point(at - 1));
      line.lineTo(...point(at));
    }
    // Where the path changes rank at every pixel, those lines would hide all else.
    const crowding = (stop - first) / view.width;
    context.save();
    context.strokeStyle = themed("ink");
    context.globalAlpha = clamp(0.08 / crowding, 0.15, 1);
    context.lineWidth = crowding > 0.05 ? 1 : 1.75;
    if (crowding < 1) context.stroke(across);
    context.globalAlpha = 1;
    for (const [colour, width] of [["card", 5], ["ink", 3]]) {
      context.strokeStyle = themed(colour);
      context.lineWidth = width;
      context.stroke(along);
    }
    context.restore();
  }

  drawSelection(context, { rank, start, end }) {
    const { view } = this;
    const left = Math.max(view.x(start), 0);
    const width = Math.min(view.x(end), view.left + view.width + 9) - left;
    for (const [colour, thickness] of [["card", 4], ["ink", 1.5]]) {
      context.strokeStyle = themed(colour);
      context.lineWidth = thickness;
      context.strokeRect(left, view.y(rank) + 1, Math.max(width, 2), Math.max(view.rowHeight, 3));
    }
  }

  /** The activities of all ranks stacked over the whole time, and the part in view. */
  drawOverview(canvas) {
    const { lanes, view } = this;
    const context = blankContext(canvas);
    const height = canvas.clientHeight;
    if (this.overviewShares?.length !== view.width * ACTIVITY_COUNT) {
      this.overviewShares = new Float32Array(view.width * ACTIVITY_COUNT);
      lanes.sample(this.overviewShares, 0, lanes.size, 0, 1, false);
    }
    const tops = new Float32Array(view.width).fill(height);
    lanes.activities.forEach((name, activity) => {
      context.fillStyle = themed(name);
      for (let x = 0; x < view.width; x++) {
        const thickness = this.overviewShares[x * ACTIVITY_COUNT + activity] * height;
        if (thickness) context.fillRect(view.left + x, (tops[x] -= thickness), 1, thickness);
      }
    });
    context.fillStyle = themed("faint");
    context.textAlign = "right";
    context.fillText("all", view.left - 8, height / 2);
    if (view.times.width === 1) return;
    const [left, right] = [view.times.from, view.times.to].map((time) => view.left + time * view.width);
    context.fillStyle = `${themed("card")}99`;
    context.fillRect(view.left, 0, left - view.left, height);
    context.fillRect(right, 0, view.width, height);
    context.strokeStyle = themed("ink");
    context.strokeRect(left, 0.5, right - left, height - 1);
  }
}
