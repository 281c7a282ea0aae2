// The communication matrix: senders down, receivers across.
"use strict";

// From little to much. Lightness alone tells the order.
const RAMPS = {
  light: ["#d5e8f5", "#7db7dc", "#2f7fb8", "#1c4a8c", "#151f52"],
  dark: ["#24405f", "#2f6fa3", "#4aa3c7", "#a2d6d0", "#fbf3c0"],
};
const MEASURES = { bytes: formatSize, messages: formatCount };
const MATRIX_MARGIN = 52;

class Matrix {
  constructor(section, { size, step, cells }) {
    Object.assign(this, { section, size, step });
    this.side = Math.ceil(size / step);
    this.cells = new Map();
    for (const [source, target, bytes, messages] of cells) {
      const [row, column] = [source / step, target / step];
      this.cells.set(row * this.side + column, { row, column, bytes, messages });
    }
    this.selection = null;
    this.canvas = section.querySelector("canvas");
    this.redraw = keepDrawn(this.canvas, () => this.draw());
    section.addEventListener("change", this.redraw);
    this.listen();
  }

  get pitch() {
    return (this.canvas.clientWidth - MATRIX_MARGIN - 1) / this.side;
  }

  listen() {
    for (const type of ["pointermove", "pointerdown"]) {
      this.canvas.addEventListener(type, ({ offsetX, offsetY }) =>
        this.select(...[offsetY, offsetX].map((at) => Math.floor((at - MATRIX_MARGIN) / this.pitch))));
    }
    const arrows = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };
    this.canvas.addEventListener("keydown", (event) => {
      const arrow = arrows[event.key];
      if (!arrow || event.altKey) return;
      event.preventDefault();
      this.select(...(this.selection?.map((at, axis) => at + arrow[axis]) ?? [0, 0]));
    });
  }

  select(...place) {
    const [row, column] = (this.selection = place.map((at) => clamp(at, 0, this.side - 1)));
    const [from, to] = [row, column].map((at) => formatRanks(at * this.step, this.step, this.size));
    const cell = this.cells.get(row * this.side + column);
    const amount = cell
      ? `${formatSize(cell.bytes)} in ${formatCount(cell.messages)} message${cell.messages > 1 ? "s" : ""}`
      : "nothing";
    this.section.querySelector("output").textContent = `${from} to ${to}: ${amount}`;
    this.redraw();
  }

  /** Show the scale, and return the colour of a value. A wide range is logarithmic. */
  colourScale(measure) {
    const values = [...this.cells.values()].map((cell) => cell[measure]);
    const most = Math.max(...values);
    const least = Math.min(most, ...values.filter(Boolean));
    const isWide = most > 30 * least;
    const ramp = RAMPS[root.dataset.theme];
    const [low, bar, high] = this.section.querySelector(".scale").children;
    low.textContent = MEASURES[measure](isWide ? least : 0);
    high.textContent = MEASURES[measure](most) + (isWide ? " (logarithmic)" : "");
    bar.style.background = `linear-gradient(to right, ${ramp})`;
    const stops = ramp.map(channels);
    return (value) => {
      const fraction = isWide ? Math.log(value / least) / Math.log(most / least) : value / (most || 1);
      const position = clamp(fraction, 0, 0.9999) * (stops.length - 1);
      const [below, above] = stops.slice(Math.floor(position));
      return `rgb(${below.map((channel, at) => channel + (above[at] - channel) * (position % 1))})`;
    };
  }

  draw() {
    const context = blankContext(this.canvas);
    const { pitch, side } = this;
    const edge = (index) => Math.round(MATRIX_MARGIN + index * pitch);
    const square = (row, column, gap) =>
      [edge(column), edge(row), edge(column + 1) - edge(column) - gap, edge(row + 1) - edge(row) - gap];
    const measure = this.section.querySelector(":checked").value;
    const colour = this.colourScale(measure);
    context.fillStyle = themed("page");
    context.fillRect(edge(0), edge(0), pitch * side, pitch * side);
    for (const cell of this.cells.values()) {
      context.fillStyle = colour(cell[measure]);
      context.fillRect(...square(cell.row, cell.column, pitch > 8 ? 1 : 0));
    }
    if (this.selection) {
      context.strokeStyle = themed("alarm");
      context.lineWidth = 2;
      context.strokeRect(...square(...this.selection, 0));
    }
    this.drawAxes(context, edge);
  }

  drawAxes(context, edge) {
    const every = 2 ** Math.max(0, Math.ceil(Math.log2((8 + 8 * String(this.size).length) / this.pitch)));
    context.fillStyle = themed("faint");
    for (let index = 0; index < this.side; index += every) {
      context.textAlign = "right";
      context.fillText(index * this.step, MATRIX_MARGIN - 6, edge(index + 0.5));
      context.textAlign = "center";
      context.fillText(index * this.step, edge(index + 0.5), MATRIX_MARGIN - 10);
    }
    context.fillText("receiver", edge(this.side / 2), MATRIX_MARGIN - 30);
    context.rotate(-Math.PI / 2);
    context.fillText("sender", -edge(this.side / 2), 7);
  }
}

new Matrix(document.getElementById("matrix"), readData("matrix-data"));
