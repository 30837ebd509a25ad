// Elements are built from nodes and strings, never from markup, so users' text stays text.

export const byId = (id) => document.getElementById(id);

function build(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(node.style, value);
    else node.setAttribute(name, value);
  }
  node.append(...children);
  return node;
}

export const html = (tag, attributes = {}, ...children) => build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const hint = (text) => html("p", { class: "hint" }, text);

export const legend = (names) =>
  html("p", { class: "legend hint" }, ...Object.entries(names).map(([tone, name]) => html("span", { class: tone }, name)));

export const whole = (number) => Math.round(number).toLocaleString("en");

export const sigmoid = (logit) => 1 / (1 + Math.exp(-logit));

// Scores crowd at both ends, where two decimals would make them all alike.
export const score = (value) => value.toFixed(value < 0.01 || value > 0.99 ? 4 : 2);

export const hertz = (hz) => (hz >= 2000 ? `${+(hz / 1000).toFixed(1)} kHz` : `${Math.round(hz)} Hz`);

export function clock(seconds) {
  const tenths = Math.round(seconds * 10);
  return `${Math.floor(tenths / 600)}:${((tenths % 600) / 10).toFixed(1).padStart(4, "0")}`;
}
