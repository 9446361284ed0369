// A canvas that is measured in CSS pixels, drawn in the theme's colours, and sharp on any screen.

const colourOf = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
const indices = (begin, end) => Array.from({ length: end - begin }, (_, i) => begin + i);
const sum = (values) => values.reduce((total, value) => total + value, 0);
const largestBy = (items, size) => items.reduce((best, item) => (size(item) > size(best) ? item : best));

/** The least of 1, 2 or 5 times a power of ten that is not below `value`. */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return [1, 2, 5, 10].find((factor) => factor * power >= value) * power;
}

const plots = [];

class Plot {
  /** The room for the vertical scale. */
  left = 52;

  /** `draw` gets the plot, cleared, whenever it has to be drawn. Without a `height`, the style sheet gives one. */
  constructor(parent, { label, height, draw }) {
    this.canvas = parent.appendChild(element("canvas", { role: "img", ariaLabel: label }));
    if (height) this.canvas.style.height = `${height}px`;
    this.context = this.canvas.getContext("2d");
    this.draw = draw;
    plots.push(this);
    new ResizeObserver(() => this.redraw()).observe(this.canvas);
  }

  get width() {
    return this.right - this.left;
  }

  redraw() {
    this.right = this.canvas.clientWidth;
    this.height = this.canvas.clientHeight;
    if (this.width <= 0) return;
    this.canvas.width = Math.round(this.right * devicePixelRatio);
    this.canvas.height = Math.round(this.height * devicePixelRatio);
    this.context.scale(devicePixelRatio, devicePixelRatio);
    this.context.font = `11px ${getComputedStyle(this.canvas).fontFamily}`;
    this.context.textBaseline = "middle";
    this.colours = {};
    this.draw(this);
  }

  /** Where an event happened on the canvas. */
  pointOf(event) {
    const box = this.canvas.getBoundingClientRect();
    return { x: event.clientX - box.left, y: event.clientY - box.top };
  }

  /** `colour` is a name from the theme, or a CSS colour. */
  use(colour) {
    this.context.fillStyle = this.context.strokeStyle = this.colours[colour] ??= colourOf(colour) || colour;
  }

  /** On whole pixels of the screen, so that neighbours meet without a seam. */
  box(x0, y0, x1, y1, colour, opacity = 1) {
    const [left, top, right, bottom] = [x0, y0, x1, y1].map((v) => Math.round(v * devicePixelRatio) / devicePixelRatio);
    this.use(colour);
    this.context.globalAlpha = opacity;
    this.context.fillRect(left, top, right - left, bottom - top);
    this.context.globalAlpha = 1;
  }

  dashes(x, y0, y1, colour) {
    for (let y = y0; y < y1; y += 7) this.box(x, y, x + 1, Math.min(y + 4, y1), colour);
  }

  polygon(points, colour) {
    this.use(colour);
    this.context.beginPath();
    for (const [x, y] of points) this.context.lineTo(x, y);
    this.context.fill();
  }

  textWidth(text) {
    return this.context.measureText(text).width;
  }

  /** `anchor` is the share of the text that lies left of `x`. The text is moved to stay on the canvas. */
  text(text, x, y, { anchor = 0, colour = "muted" } = {}) {
    const width = this.textWidth(text);
    this.use(colour);
    this.context.fillText(text, clamp(x - anchor * width, 0, this.right - width), y);
  }

  /** Draws a scale from 0 at `bottom` to `most` at `top`, and returns the function from a value to its height. */
  scale(most, top, bottom, ticks, textOf) {
    const yOf = (value) => bottom - (Math.min(value, most) / most) * (bottom - top);
    const stride = roundUp(most / ticks);
    for (let i = 0; i * stride <= most; i++) {
      const y = yOf(i * stride);
      this.box(this.left, y, this.right, y + 1, "rule");
      this.text(i === 0 ? "0" : textOf(i * stride), this.left - 6, y, { anchor: 1 });
    }
    return yOf;
  }

  /** A bar of phases, from the bottom up. */
  stack(x0, x1, phaseMs, yOf) {
    let below = 0;
    run.phases.forEach((phase, i) => {
      if (!(phaseMs[i] > 0)) return;
      this.box(x0, yOf(below + phaseMs[i]), x1, yOf(below), phase);
      below += phaseMs[i];
    });
  }
}

const timeTickText = (ms) => (ms < 1000 ? `${tickText(ms)} ms` : `${tickText(ms / 1000)} s`);

