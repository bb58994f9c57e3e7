// F1 at each decision, drawn at the element's real size so that its text is never stretched.

const MARGIN = { left: 32, right: 8, top: 8, bottom: 22 };

export const clock = (time) => new Date(time).toLocaleTimeString([], { hourCycle: "h23" });

export function drawChart(svg, entries, epsilon) {
  const { width, height } = svg.getBoundingClientRect();
  const add = (name, attributes, text = "") => {
    const shape = svg.appendChild(document.createElementNS(svg.namespaceURI, name));
    for (const [key, value] of Object.entries(attributes)) shape.setAttribute(key, value);
    shape.textContent = text;
  };
  svg.replaceChildren();
  const scored = entries.filter((entry) => entry.f1 !== null || entry.live_f1 !== null);
  if (!scored.length) {
    add("text", { x: width / 2, y: height / 2, "text-anchor": "middle" }, "No scores yet");
    return;
  }

  const floor = (entry) => (entry.reference_f1 === null ? null : entry.reference_f1 - epsilon);
  const values = scored.flatMap((e) => [e.f1_low, e.f1_high, e.live_f1, floor(e)]).filter((v) => v !== null);
  const step = [1, 2, 5, 10, 20].find((size) => Math.max(...values) - Math.min(...values) <= 5 * size) ?? 20;
  const top = Math.max(step, Math.ceil(Math.max(...values) / step) * step);
  const bottom = Math.max(0, Math.min(top - step, Math.floor(Math.min(...values) / step) * step));
  const [first, last] = [entries[0], entries.at(-1)].map((entry) => Date.parse(entry.time));
  const [right, base] = [width - MARGIN.right, height - MARGIN.bottom];
  const x = (entry) =>
    last === first ? width / 2 : MARGIN.left + ((Date.parse(entry.time) - first) / (last - first)) * (right - MARGIN.left);
  const y = (value) => base - (Math.max(0, value - bottom) / (top - bottom)) * (base - MARGIN.top);
  const trace = (list, read) => list.filter((e) => read(e) !== null).map((e) => `${x(e)},${y(read(e))}`);
  const path = (kind, points) => points.length && add("path", { class: kind, d: `M${points[0]}L${points.join("L")}` });

  for (let value = bottom; value <= top; value += step) {
    add("line", { class: "grid", x1: MARGIN.left, x2: right, y1: y(value), y2: y(value) });
    add("text", { x: MARGIN.left - 6, y: y(value) + 4, "text-anchor": "end" }, value);
  }
  const label = last - first > 864e5 ? (time) => new Date(time).toLocaleString() : clock;
  add("text", { x: MARGIN.left, y: height - 4 }, label(first));
  add("text", { x: right, y: height - 4, "text-anchor": "end" }, label(last));

  const published = entries.filter((entry) => entry.published && entry.f1 !== null);
  path("interval", [...trace(published, (e) => e.f1_high), ...trace(published, (e) => e.f1_low).reverse()]);
  path("floor", trace(entries, floor));
  path("live", trace(entries, (entry) => entry.live_f1));
  path("reservoir", trace(published, (entry) => entry.f1));
  for (const entry of published.slice(-1)) add("circle", { class: "reservoir", cx: x(entry), cy: y(entry.f1), r: 3.5 });
  for (const entry of entries) {
    if (entry.kind === "retrain") add("line", { class: "retrain", x1: x(entry), x2: x(entry), y1: MARGIN.top, y2: base });
    if (!entry.published && entry.f1 !== null) add("circle", { class: "refused", cx: x(entry), cy: y(entry.f1), r: 3.5 });
  }
}
