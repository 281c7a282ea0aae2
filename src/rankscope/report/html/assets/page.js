// What all sections share: the theme, links into folded parts, and canvases.
"use strict";

const root = document.documentElement;
const themed = (name) => getComputedStyle(root).getPropertyValue(`--${name}`).trim();
const readData = (id) => JSON.parse(document.getElementById(id).textContent);
const channels = (hex) => [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));

function setTheme(isDark) {
  root.dataset.theme = isDark ? "dark" : "light";
  document.getElementById("theme").textContent = isDark ? "Light" : "Dark";
  dispatchEvent(new Event("themechange"));
}

/** Return a function that asks for `draw`, which also follows the size and the theme. */
function keepDrawn(canvas, draw) {
  let isDue = false;
  const request = () => {
    if (isDue) return;
    isDue = true;
    requestAnimationFrame(() => {
      isDue = false;
      draw();
      canvas.dataset.drawn = Number(canvas.dataset.drawn ?? 0) + 1;
    });
  };
  new ResizeObserver(request).observe(canvas);
  addEventListener("themechange", request);
  return request;
}

/** Return an empty context that is sharp on any screen, and measures in CSS pixels. */
function blankContext(canvas) {
  canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
  canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = `11px ${themed("sans")}`;
  context.textBaseline = "middle";
  return context;
}

{
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  const button = document.getElementById("theme");
  setTheme(prefersDark.matches);
  prefersDark.addEventListener("change", () => setTheme(prefersDark.matches));
  button.addEventListener("click", () => setTheme(root.dataset.theme !== "dark"));
  button.hidden = false;

  addEventListener("click", (event) => {
    const link = event.target.closest("a[href^='#']");
    const target = link && document.getElementById(link.hash.slice(1));
    target?.closest("details")?.setAttribute("open", "");
  });
}
