// The sortable tables of inputs, routes and actors.

import { byId, colourOf, html, series, setText, showKey } from "./dom.js";
import { count, millis, number, percent } from "./format.js";

// Sorting brings any row to the top, and thousands more would only make a phone stutter.
const MOST_ROWS = 300;

const SPLIT = [
  { name: "transmission", field: "transmission_ms", colour: series(4) },
  { name: "queueing", field: "queueing_ms", colour: series(2) },
  { name: "processing", field: "processing_ms", colour: series(1) },
];

const text = (title, value) => ({ title, value, show: String });
const figure = (title, field, show) => ({ title, value: (row) => row[field], show, class: "number" });
const device = (title, field) => ({
  title,
  value: (row) => row[field],
  show: (name) => html("span", {}, html("span", { class: "swatch", style: { "--colour": colourOf(name) } }), name),
});

function standing({ suspected, set_aside: setAside, selected, resting }) {
  if (suspected) return "silent";
  if (setAside) return "set aside";
  return resting ? "resting" : selected ? "selected" : "standby";
}

// An instance that has had no tuple has no times yet.
const measured = (ms, edge) => (total(edge) > 0 ? millis(ms) : "–");

const total = (edge) => edge.transmission_ms + edge.queueing_ms + edge.processing_ms;

function splitBar(edge) {
  const part = ({ field, colour }) => html("i", { style: { "--colour": colour, width: `${(100 * edge[field]) / edge.longest}%` } });
  return html("span", { class: "bar" }, SPLIT.map(part));
}

const INPUTS = [
  text("Input", (source) => source.name),
  device("Device", "device"),
  text("State", ({ state, why }) => (why ? `${state}: ${why}` : state)),
  figure("Rate", "rate", number),
  figure("Read", "emitted", count),
];

const ROUTES = [
  text("Unit", (edge) => edge.node),
  device("From", "from"),
  device("To", "to"),
  text("Standing", standing),
  figure("Weight", "weight", percent),
  figure("Rate", "rate", number),
  figure("In flight", "in_flight", count),
  figure("Transmission", "transmission_ms", measured),
  figure("Queueing", "queueing_ms", measured),
  figure("Processing", "processing_ms", measured),
  { title: "Latency", value: total, show: (_, edge) => splitBar(edge) },
];

const ACTORS = [
  device("Device", "device"),
  text("Kind", (actor) => actor.kind),
  text("Node", (actor) => actor.node ?? ""),
  figure("Busy", "busy_share", percent),
  figure("In", "tuples_in", count),
  figure("Out", "tuples_out", count),
  figure("Rate out", "rate_out", number),
  figure("Mailbox", "mailbox", count),
  figure("Restarts", "restarts", count),
];

const compare = (a, b) => (typeof a === "number" ? a - b : a.localeCompare(b, undefined, { numeric: true }));

/** Builds a table's head, and returns the function that fills its body. */
function sortable(table, columns) {
  const [body, caption] = [html("tbody"), html("caption", { class: "hint" })];
  let [rows, sortedBy, direction] = [[], null, 1];
  const draw = () => {
    const sorted = sortedBy ? [...rows].sort((a, b) => direction * compare(sortedBy.value(a), sortedBy.value(b))) : rows;
    const cell = (row, column) => html("td", { class: column.class ?? "" }, column.show(column.value(row), row));
    body.replaceChildren(...sorted.slice(0, MOST_ROWS).map((row) => html("tr", {}, columns.map((column) => cell(row, column)))));
    setText(caption, rows.length > MOST_ROWS ? `The first ${MOST_ROWS} of ${count(rows.length)}` : "");
  };
  const heads = columns.map((column) => {
    const head = html("th", { scope: "col", class: column.class ?? "" }, html("button", { type: "button" }, column.title));
    head.firstChild.addEventListener("click", () => {
      direction = sortedBy === column ? -direction : column.class ? -1 : 1;
      sortedBy = column;
      heads.forEach((other) => other.removeAttribute("aria-sort"));
      head.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
      draw();
    });
    return head;
  });
  table.append(caption, html("thead", {}, html("tr", {}, heads)), body);
  return (latest) => {
    rows = latest;
    draw();
  };
}

const drawInputs = sortable(byId("inputs"), INPUTS);
const [drawRoutes, drawActors] = [sortable(byId("routes"), ROUTES), sortable(byId("actors"), ACTORS)];
showKey(byId("split-key"), SPLIT);

export function drawTables({ run, devices, edges, actors }) {
  drawInputs(run?.sources ?? []);
  const resting = new Set(devices.filter(({ state }) => state === "resting").map(({ name }) => name));
  const longest = edges.reduce((most, edge) => Math.max(most, total(edge)), Number.MIN_VALUE);
  byId("routes").closest("section").hidden = edges.length === 0;
  drawRoutes(edges.map((edge) => ({ ...edge, longest, resting: resting.has(edge.to) })));
  // Those that handle tuples come before those that only oversee.
  drawActors([...actors].sort((a, b) => (a.node === null) - (b.node === null)));
}
