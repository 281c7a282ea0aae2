// Numbers as people read them.
"use strict";

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const formatCount = (count) => count.toLocaleString("en-US");

function timeUnit(seconds) {
  const units = [[1, "s"], [1e-3, "ms"], [1e-6, "µs"]];
  return units.find(([worth]) => seconds >= worth) ?? [1e-9, "ns"];
}

function formatTime(seconds, digits = 4) {
  const [worth, unit] = timeUnit(Number(seconds.toPrecision(digits)) || 1);
  return `${Number((seconds / worth).toPrecision(digits))} ${unit}`;
}

function formatSize(bytes) {
  const power = clamp(Math.floor(Math.log10(bytes) / 3), 0, 5);
  const unit = ["B", "kB", "MB", "GB", "TB", "PB"][power];
  return `${Number((bytes / 1000 ** power).toPrecision(4))} ${unit}`;
}

function formatRanks(first, count, size) {
  const last = Math.min(first + count, size) - 1;
  return last > first ? `ranks ${first}-${last}` : `rank ${first}`;
}

/** The smallest of 1, 2, 5, 10, 20... that is at least `least`. */
function roundStep(least) {
  const decade = 10 ** Math.floor(Math.log10(least));
  return decade * [1, 2, 5, 10].find((factor) => factor * decade >= least);
}
