// Everything from the server or the keyboard enters the page through `element`, as text.

import { clock, drawChart } from "./chart.js";

const REFRESH_MS = 2000;
const byId = (id) => document.getElementById(id);
const points = (value) => value?.toFixed(1) ?? "–";
let token = "";

function element(name, properties, ...children) {
  const node = Object.assign(document.createElement(name), properties);
  node.append(...children);
  return node;
}

async function ask(path, body) {
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    headers: { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) },
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(15000),
  }).catch(() => Promise.reject(new Error("The server is not answering")));
  byId("sign-in").hidden = response.status !== 401;
  if (response.status === 401) throw new Error(token ? "That token is wrong" : "Not signed in");
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.detail);
  return answer;
}

function showHealth(text, bad) {
  Object.assign(byId("health"), { textContent: text, className: bad ? "bad" : "" });
}

function worries(status) {
  const floor = status.reference_f1 - status.epsilon;
  return [
    ...status.problems,
    status.version === null && "no model yet",
    status.held && `version ${status.version} is held by a rollback`,
    status.suspects > 0 && `${status.suspects} events are suspects; run "slotstream suspects"`,
    status.refusals > 0 && `publishing is held: ${status.refusals} refused in a row`,
    status.reservoir_f1_interval?.[1] < floor && "F1 is more than ε below the reference",
  ].filter(Boolean);
}

function showFigures(status) {
  const interval = status.reservoir_f1_interval?.map(points).join(" to ") ?? "too little held out";
  const figures = [
    ["Reservoir F1", points(status.reservoir_f1), interval],
    ["Reference F1", points(status.reference_f1), `ε = ${status.epsilon ?? "–"}`],
    ["Live F1", points(status.live_f1), "before learning"],
    ["Intent accuracy", points(status.reservoir_intent_accuracy), `live ${points(status.live_intent_accuracy)}`],
    ["Version", status.version ?? "–", status.published_at ? `since ${clock(status.published_at)}` : ""],
    ["Examples", status.examples.toLocaleString(), `${status.held_out} held out, ${status.rejected} rejected`],
    ["Retrains", status.decisions.retrain, `in ${status.decisions.incremental + status.decisions.retrain} updates`],
  ];
  byId("figures").replaceChildren(
    ...figures.map(([name, value, note]) =>
      element("div", { className: "card" }, element("dt", {}, name), element("dd", {}, value, element("small", {}, note))),
    ),
  );
}

function showTables(entries, slots) {
  const row = (...cells) => element("tr", {}, ...cells.map(([text, className = ""]) => element("td", { className }, text)));
  byId("decisions").replaceChildren(
    ...entries.slice(-50).reverse().map((e) => row([clock(e.time)], [e.kind, e.kind], [points(e.f1), "number"], [e.explanation])),
  );
  byId("slots").replaceChildren(
    ...Object.entries(slots)
      .sort(([, a], [, b]) => a.f1 - b.f1)
      .map(([name, { f1, support }]) =>
        row([name], [element("progress", { max: 100, value: f1 })], [points(f1), "number"], [support, "number"]),
      ),
  );
}

async function refresh() {
  try {
    const [status, entries] = await Promise.all([ask("v1/status"), ask("v1/history?last=300")]);
    document.querySelector("main").hidden = false;
    document.title = byId("name").textContent = `slotstream: ${status.name}`;
    const found = worries(status);
    showHealth(found.length ? `Needs a look: ${found.join("; ")}` : "Healthy", found.length);
    showFigures(status);
    showTables(entries, status.slots);
    (window.onresize = () => drawChart(byId("chart"), entries, status.epsilon))();
  } catch (error) {
    showHealth(error.message, true);
  }
}

function highlighted({ text, spans }) {
  const characters = [...text]; // Offsets count code points, and string indices do not.
  const parts = [];
  let cursor = 0;
  for (const { start, end, label, value, confidence, canonical } of spans) {
    const name = canonical && canonical !== value ? `${label}: ${canonical}` : label;
    const title = `confidence ${confidence.toFixed(2)}`;
    parts.push(characters.slice(cursor, start).join(""), element("mark", { title }, value, element("small", {}, name)));
    cursor = end;
  }
  return [...parts, characters.slice(cursor).join("")];
}

function describe({ intent_ranking, out_of_scope, version }) {
  const [best, ...others] = (intent_ranking ?? []).map((each) => `${each.intent} ${each.confidence.toFixed(2)}`);
  return [out_of_scope && "Out of scope", best && `Intent: ${best}`, others.length && `then ${others.join(", ")}`, `version ${version}`]
    .filter(Boolean)
    .join(" · ");
}

async function tagTyped() {
  const text = byId("text").value;
  let [parts, note] = [[], ""];
  try {
    if (text.trim()) {
      const [result] = (await ask("v1/tag", { texts: [text], top: 3 })).results;
      parts = highlighted(result);
      note = describe(result);
    }
  } catch (error) {
    note = error.message;
  }
  if (byId("text").value !== text) return; // A later answer is on its way.
  byId("tagged").replaceChildren(...parts);
  byId("intent").textContent = note;
}

byId("text").addEventListener("input", tagTyped);
byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  token = byId("token").value;
  refresh();
});
refresh();
setInterval(() => document.hidden || refresh(), REFRESH_MS);
