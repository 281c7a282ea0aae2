// The timeline's data, as timeline.py has packed it. Times are fractions of the whole.
"use strict";

const ACTIVITY_COUNT = 4;

async function inflate(text) {
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = letters.charCodeAt(at);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

async function unpack(text) {
  const planes = await inflate(text);
  const count = planes.length / 4;
  const words = new Uint32Array(count);
  for (let plane = 0; plane < 4; plane++) {
    for (let at = 0; at < count; at++) words[at] |= planes[plane * count + at] << (8 * plane);
  }
  return words;
}

async function unpackSteps(text) {
  const words = await unpack(text);
  for (let at = 1; at < words.length; at++) words[at] += words[at - 1];
  return words;
}

async function unpackTimes(text) {
  const times = new Float64Array(await unpackSteps(text));
  for (let at = 0; at < times.length; at++) times[at] /= 2 ** 32 - 1;
  return times;
}

/** Await all the values of an object at once. */
async function settled(promises) {
  const values = await Promise.all(Object.values(promises));
  return Object.fromEntries(Object.keys(promises).map((key, at) => [key, values[at]]));
}

/** The index of the first of the sorted `values` in [low, high) that exceeds `value`. */
function firstAfter(values, value, low = 0, high = values.length) {
  while (low < high) {
    const middle = (low + high) >> 1;
    if (values[middle] > value) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** Add `weight` to one activity of the pixels from `left` to `right`, ends in part. */
function cover(pixels, activity, left, right, weight) {
  left = Math.max(left, 0);
  right = Math.min(right, pixels.length / ACTIVITY_COUNT);
  for (let x = Math.floor(left); x < right; x++) {
    pixels[x * ACTIVITY_COUNT + activity] += (Math.min(right, x + 1) - Math.max(left, x)) * weight;
  }
}

class Lanes {
  static async load(data) {
    const { spans, messages, path, summary } = data;
    const parts = await settled({
      spans: settled({
        ranks: unpackSteps(spans.ranks),
        counts: unpack(spans.counts),
        ends: unpackTimes(spans.ends),
        calls: unpack(spans.calls),
        sites: unpackSteps(spans.sites),
      }),
      messages: settled({
        sources: unpackSteps(messages.sources),
        targets: unpackSteps(messages.targets),
        starts: unpackTimes(messages.starts),
        ends: unpackTimes(messages.ends),
      }),
      path: settled({ ranks: unpack(path.ranks), times: unpackTimes(path.times) }),
      summary: summary && settled({ ...summary, shares: inflate(summary.shares) }),
    });
    return new Lanes({ ...data, ...parts });
  }

  constructor(data) {
    Object.assign(this, data);
    this.duration = data.end - data.start;
    this.activityOfCall = new Uint8Array(256);
    for (const [call, [, activity]] of Object.entries(data.calls)) this.activityOfCall[call] = activity;
    this.detail = new Map(); // from a rank to its range of spans
    let first = 0;
    data.spans.ranks.forEach((rank, at) => {
      const stop = first + data.spans.counts[at];
      this.detail.set(rank, { first, stop, file: data.files?.[at] });
      first = stop;
    });
  }

  seconds(time) {
    return this.start + time * this.duration;
  }

  /** Call `visit(index, start, end)` for each span of a rank between two times. */
  eachSpan(rank, from, to, visit) {
    const { first, stop } = this.detail.get(rank);
    const { ends } = this.spans;
    let at = firstAfter(ends, from, first, stop);
    for (let start = at > first ? ends[at - 1] : 0; at < stop && start <= to; start = ends[at++]) {
      visit(at, start, ends[at]);
    }
  }

  activity(span) {
    return this.activityOfCall[this.spans.calls[span]];
  }

  name(span) {
    const [name] = this.calls[this.spans.calls[span]];
    return (name.startsWith("MPI_") && this.sites?.[this.spans.sites[span]][0]) || name;
  }

  place(rank, span) {
    const site = this.spans.sites[span];
    if (!this.sites) return `at ${this.detail.get(rank).file}:${site}`;
    const [call, place] = this.sites[site];
    return this.name(span).startsWith("MPI_") ? `at ${place}` : `before ${call} at ${place}`;
  }

  /** The share of an activity in a cell of the summary. */
  share(rank, column, activity) {
    const { ranksPerRow, columns, shares, parts } = this.summary;
    const cell = Math.floor(rank / ranksPerRow) * columns + column;
    return shares[(activity * shares.length) / ACTIVITY_COUNT + cell] / parts;
  }

  /** Fill a row of pixels with the mean activities of the ranks in [first, stop). */
  sample(pixels, first, stop, from, to, wantsDetail) {
    const scale = pixels.length / ACTIVITY_COUNT / (to - from);
    pixels.fill(0);
    if (this.summary && !(wantsDetail && this.detail.has(first))) {
      this.sampleSummary(pixels, first, stop, from, to, scale);
      return;
    }
    const weight = 1 / (stop - first);
    const add = (span, start, end) =>
      cover(pixels, this.activity(span), (start - from) * scale, (end - from) * scale, weight);
    for (let rank = first; rank < stop; rank++) this.eachSpan(rank, from, to, add);
  }

  sampleSummary(pixels, first, stop, from, to, scale) {
    const { ranksPerRow, columns } = this.summary;
    const rows = Math.ceil((stop - first) / ranksPerRow);
    const last = Math.min(Math.ceil(to * columns), columns);
    for (let column = Math.floor(from * columns); column < last; column++) {
      const left = (column / columns - from) * scale;
      for (let activity = 0; activity < ACTIVITY_COUNT; activity++) {
        let sum = 0;
        for (let rank = first; rank < stop; rank += ranksPerRow) sum += this.share(rank, column, activity);
        if (sum) cover(pixels, activity, left, left + scale / columns, sum / rows);
      }
    }
  }

  /** What a rank does at a time: `{start, end, text}`, a call or else a slice. */
  describe(rank, time) {
    const dated = (start, end) =>
      `${formatTime((end - start) * this.duration)}, from ${formatTime(this.seconds(start), 7)}`;
    if (!this.detail.has(rank)) {
      const { ranksPerRow, columns } = this.summary;
      const column = Math.min(Math.floor(time * columns), columns - 1);
      const [start, end] = [column / columns, (column + 1) / columns];
      const parts = this.activities
        .map((name, activity) => [name, Math.round(100 * this.share(rank, column, activity))])
        .filter(([, percent]) => percent)
        .map(([name, percent]) => `${percent}% ${name}`);
      const who = formatRanks(rank - (rank % ranksPerRow), ranksPerRow, this.size);
      const what = parts.length ? `about ${parts.join(", ")}` : "ended";
      return { start, end, text: `${who}: ${what} · ${dated(start, end)}` };
    }
    const { first, stop } = this.detail.get(rank);
    const span = firstAfter(this.spans.ends, time, first, stop);
    const start = span > first ? this.spans.ends[span - 1] : 0;
    if (span === stop) return { start, end: 1, text: `rank ${rank}: ended at ${formatTime(this.seconds(start), 7)}` };
    const end = this.spans.ends[span];
    return { start, end, text: `rank ${rank}: ${this.name(span)} ${this.place(rank, span)} · ${dated(start, end)}` };
  }
}
