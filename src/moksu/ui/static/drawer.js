// The explanation of whatever was clicked, kept current while it is open.

import { getJson, picture, Refusal } from "./connection.js";
import { el, find, setText, sync } from "./dom.js";
import * as format from "./format.js";
import { choose, view } from "./view.js";

const REFRESH_MILLISECONDS = 2000;
const KINDS = new Map([["nodeclaim", "Node"], ["nodepool", "Node pool"]]);
// These name a row of the timeline, and get their title with their explanation.
const isPast = (subject) => /^(decision|history)\//.test(subject);

const drawer = find("#drawer");
let shown = { subject: "" };
let opener = null;

find("#close").addEventListener("click", () => choose({ open: "" }));

export function drawDrawer() {
  if (view.open !== shown.subject) switchTo(view.open);
  if (!view.open) return;
  const card = [...picture.nodes.values()].find((each) => each.subject === view.open);
  const [kind, ...name] = view.open.split("/");
  setText(find("#drawer-kind"), KINDS.get(kind) ?? format.sentence(kind));
  if (!isPast(view.open)) setText(find("#drawer-title"), card?.name ?? name.join("/"));
  drawContents(card);
  const basis = [card, picture.savings, picture.pending, picture.totals, picture.timeline, picture.lost];
  const outdated = !shown.basis || basis.some((part, index) => part !== shown.basis[index]);
  if (outdated && !shown.busy) explain(Object.assign(shown, { basis }));
}

function switchTo(subject) {
  shown.asking?.abort();
  shown = { subject, asking: new AbortController() };
  const focusWasInside = drawer.contains(document.activeElement);
  if (subject && !focusWasInside) opener = document.activeElement;
  drawer.hidden = !subject;
  document.body.classList.toggle("explaining", Boolean(subject));
  show({ tone: "plain", headline: "Working it out…", sections: [] });
  drawer.scrollTop = 0;
  if (subject) drawer.focus();
  else if (focusWasInside) opener?.focus();
}

async function explain(asked) {
  asked.busy = true;
  const started = performance.now();
  let explanation;
  try {
    explanation = await getJson("explanation", { subject: asked.subject }, asked.asking.signal);
  } catch (error) {
    const headline = error instanceof Refusal ? error.message : "moksu ui does not answer.";
    explanation = { tone: "plain", headline, sections: [] };
  }
  const text = JSON.stringify(explanation);
  // Drawing the same again would drop the viewer's selection.
  if (asked === shown && text !== asked.text) show(explanation);
  asked.text = text;
  // An explanation that was hard to work out is refreshed more rarely.
  const rest = Math.max(REFRESH_MILLISECONDS, 3 * (performance.now() - started));
  setTimeout(() => {
    asked.busy = false;
    drawDrawer();
  }, rest);
}

function show({ object, tone, headline, sections }) {
  if (isPast(shown.subject)) setText(find("#drawer-title"), object ?? "…");
  find("#headline").dataset.tone = tone;
  setText(find("#headline"), format.sentence(headline));
  find("#why").replaceChildren(...sections.map(section));
}

function section({ title, columns, rows, notes }) {
  const used = (rows[0] ?? []).map((_, column) => column).filter((column) => rows.some((row) => row[column]));
  const cell = (tag, text, column) => {
    const element = el(tag, linked(text));
    // On a narrow screen each cell stands on a line of its own, under its column's name.
    element.dataset.column = columns[column] ?? "";
    return element;
  };
  const line = (tag, cells) => el("tr", ...used.map((column) => cell(tag, cells[column], column)));
  const head = columns.length > 0 && el("thead", line("th", columns));
  const table = el(`table.${head ? "" : "pairs"}`, head, el("tbody", ...rows.map((row) => line("td", row))));
  return el("section", el("h3", title), rows.length > 0 && table, ...notes.map((note) => el("p", note)));
}

/** In the record of something past, the nodes that still exist can be opened. */
function linked(text) {
  const card = isPast(shown.subject) && (picture.nodes.get(text) ?? picture.nodes.get(`node/${text}`));
  if (!card) return text;
  const button = el("button.link", text);
  button.dataset.open = card.subject;
  return button;
}

/** The node's pods as buttons, which is the keyboard's way to them, and its labels. */
function drawContents(card) {
  const lists = card ? [["Pods", card.pods], ["Labels", card.labels]].filter(([, items]) => items.length) : [];
  sync(find("#contents"), lists, {
    key: ([title]) => title,
    create: ([title]) => el("section", el("h3", title), el(`ul.${title.toLowerCase()}-list`)),
    update: ({ lastChild }, [title, items]) => sync(lastChild, items, title === "Pods" ? POD_ROWS : LABEL_ROWS),
  });
}

const keyOf = (pod) => `${format.namespaceOf(pod.workload)}/${pod.name}`;

const POD_ROWS = {
  key: keyOf,
  create: () => el("li", el("button", el("span.name"), el("span.muted"))),
  update({ firstChild: button }, pod) {
    button.dataset.open = `pod/${keyOf(pod)}`;
    setText(button.firstChild, keyOf(pod));
    setText(button.lastChild, `${pod.state} · ${format.cores(pod.cpu)} CPU · ${format.gibibytes(pod.memory)} GiB`);
  },
};

const LABEL_ROWS = {
  key: (label) => label,
  create: (label) => el("li", el("button", label)),
  update({ firstChild: button }, label) {
    button.dataset.search = label;
  },
};
