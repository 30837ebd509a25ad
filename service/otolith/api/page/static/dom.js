// Elements are made from nodes and strings, never from markup, so users' text stays text.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const { style = {}, ...rest } = properties;
  const node = Object.assign(document.createElement(tag), rest);
  for (const [name, value] of Object.entries(style)) node.style.setProperty(name, value);
  node.append(...children);
  return node;
}

export const percent = (fraction) => `${100 * fraction}%`;

/** A cleared context with one unit to a pixel of the screen. */
export function freshContext(canvas) {
  canvas.width = Math.max(1, Math.round(canvas.clientWidth * devicePixelRatio));
  canvas.height = Math.max(1, Math.round(canvas.clientHeight * devicePixelRatio));
  return canvas.getContext("2d");
}

export function showProblem(error) {
  if (error?.name === "AbortError") return;
  byId("problem").hidden = !error;
  byId("problem").textContent = error?.message ?? "";
}
