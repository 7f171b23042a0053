// The map of nodes. A card is painted only while it is near the screen, so size costs little.

import { describe, hueOf, paintCard, paintTile } from "./card.js";
import { picture } from "./connection.js";
import { el, find, setText, sync } from "./dom.js";
import * as format from "./format.js";
import { cardMatches, wordsOf } from "./search.js";
import { choose, view } from "./view.js";

const MOST_CARDS = 150;
const COLUMN_REM = 15;
const TILES_A_COLUMN = 28;
const MOST_MOVES = 3;
const WORKLOADS_IN_LEGEND = 8;
const GROUPS = {
  pool: (card) => card.pool || "No pool",
  zone: (card) => card.zone || "No zone yet",
  type: (card) => card.instanceType || "No type yet",
  none: () => "All nodes",
};
const ORDERS = { age: (card) => card.created, cost: (card) => -card.price, waste: (card) => -card.waste };

const root = find("#groups");
const drawn = new WeakMap();
const nearScreen = new WeakSet();
const observer = new IntersectionObserver(cameOrWent, { scrollMargin: "300px", rootMargin: "300px" });
let lastChoices = "";
let columns = 1;

new ResizeObserver(([{ contentRect }]) => {
  const rem = parseFloat(getComputedStyle(document.documentElement).fontSize);
  const fitting = Math.max(1, Math.floor((contentRect.width / rem - 1.5) / COLUMN_REM));
  if (fitting === columns) return;
  columns = fitting;
  root.style.setProperty("--columns", columns);
  if (picture.status) requestAnimationFrame(drawMap);
}).observe(find("#map"));

root.addEventListener("keydown", moveFocus);
root.addEventListener("focusin", ({ target }) => target.matches(".node") && makeTabStop(target));
find("#no-nodes button").addEventListener("click", () => choose({ q: "", show: "all" }));

export function drawMap() {
  const blocked = new Map(Object.entries(picture.savings?.blocks ?? {}));
  const moves = new Map(picture.moves.flatMap((move) => move.arriving.map((id) => [id, move])));
  const words = wordsOf(view.q);
  const cards = [...picture.nodes.values()].filter((card) => isShown(card, blocked) && cardMatches(card, words));
  const order = ORDERS[view.sort];
  cards.sort((a, b) => order(a) - order(b));
  const tiles = view.layout === "tiles" || (view.layout === "auto" && cards.length > MOST_CARDS);
  const choices = JSON.stringify([view.q, view.show, view.group, view.size, tiles]);
  // Only the cluster's own changes are animated, so that movement always means something.
  const context = { blocked, moves, words, tiles, choices, animate: choices === lastChoices };
  lastChoices = picture.status.loaded ? choices : "";
  Object.assign(find("#map").dataset, { colour: view.colour, layout: tiles ? "tiles" : "cards" });

  drawLegend(cards, tiles);
  const groups = [...Map.groupBy(cards, GROUPS[view.group])].sort(([a], [b]) => a.localeCompare(b));
  sync(root, groups, {
    key: ([name]) => `${tiles} ${view.group} ${name}`,
    create: () => el("section.group", el("header", el("h3.name"), el("span.muted.name"), el("button.link", "Explain")), el("div.nodes")),
    update: (element, group) => drawGroup(element, ...group, context),
    removed: (element) => element.querySelectorAll(".node").forEach((node) => observer.unobserve(node)),
  });
  if (!find(".node[tabindex='0']:not(.departing)", root)) makeTabStop(find(".node:not(.departing)", root));
  drawHeading(cards.length);
  drawMoves();
}

function isShown(card, blocked) {
  if (view.show === "changing") return card.state !== "ready";
  if (view.show === "blocked") return blocked.has(card.id);
  return view.show === "all" || card.capacityType === view.show;
}

function drawGroup(element, name, cards, context) {
  const sum = (amountOf) => cards.reduce((total, card) => total + amountOf(card), 0);
  const requested = (resource) =>
    format.percent(sum((card) => card[resource].requested) / (sum((card) => card[resource].allocatable) || 1));
  const cost = sum((card) => card.price);
  const facts = [format.count(cards.length, "node"), cost && `${format.monthly(cost)}/mo`];
  setText(find("h3", element), name);
  setText(
    find("header span", element),
    [...facts, `CPU ${requested("cpu")}`, `memory ${requested("memory")}`].filter(Boolean).join(" · "),
  );
  const link = find("header button", element);
  link.hidden = view.group !== "pool" || !cards.some((card) => card.pool && card.subject.startsWith("nodeclaim/"));
  link.dataset.open = `nodepool/${name}`;
  link.ariaLabel = `Explain pool ${name}`;
  // Small groups stand side by side.
  element.style.setProperty("--span", Math.min(columns, Math.ceil(cards.length / (context.tiles ? TILES_A_COLUMN : 1))));
  sync(element.lastChild, cards, {
    key: (card) => card.id,
    create: () => newNode(context.tiles),
    update: (node, card) => updateNode(node, card, context),
    removed: (node) => observer.unobserve(node),
    animate: context.animate,
  });
}

function newNode(tile) {
  const element = el(`button.node.${tile ? "tile" : "card"}`);
  element.tabIndex = -1;
  if (!tile) observer.observe(element);
  return element;
}

function updateNode(element, card, { blocked, moves, words, tiles, choices }) {
  const blocker = blocked.get(card.id);
  const details = { blocked: blocker, move: moves.get(card.id), size: view.size, words };
  const signature = JSON.stringify([choices, blocker, details.move?.nodes]);
  element.classList.toggle("chosen", view.open === card.subject);
  const last = drawn.get(element);
  if (last?.card === card && last.signature === signature) return;
  drawn.set(element, { card, signature, details });
  Object.assign(element.dataset, { open: card.subject, state: card.state });
  element.classList.toggle("blocked", Boolean(blocker));
  element.ariaLabel = describe(card, blocker);
  if (tiles) paintTile(element, card, details);
  else if (nearScreen.has(element)) paintCard(element, card, details);
}

function cameOrWent(entries) {
  for (const { target, isIntersecting } of entries) {
    const { card, details } = drawn.get(target);
    if (isIntersecting) {
      nearScreen.add(target);
      paintCard(target, card, details);
    } else {
      nearScreen.delete(target);
      target.replaceChildren();
    }
  }
}

function drawHeading(shown) {
  const { totals, status } = picture;
  const nodes = shown === totals.nodes ? format.number(shown) : `${shown} of ${format.number(totals.nodes)}`;
  const facts = [nodes, totals.spot && `${format.number(totals.spot)} spot`, format.count(totals.pods, "pod")];
  setText(find("#fleet"), status.loaded ? facts.filter(Boolean).join(" · ") : "");
  const [title, advice] = !status.loaded
    ? ["Reading the cluster…", "A large one takes a few seconds."]
    : totals.nodes
      ? ["No node matches", "Search looks at names, pools, zones, types, states, labels, workloads and pods."]
      : ["No nodes yet", "They appear here as they launch. Scale a workload up to see it happen."];
  find("#no-nodes").hidden = shown > 0;
  setText(find("#no-nodes strong"), title);
  setText(find("#no-nodes p"), advice);
  find("#no-nodes button").hidden = !totals.nodes;
}

function drawMoves() {
  const lines = picture.moves.slice(0, MOST_MOVES).map((move) => {
    const leaving = format.count(move.nodes, "node");
    const action = move.launches ? `Replacing ${leaving} with ${move.launches}` : `Removing ${leaving}`;
    const left = move.leaving.length < move.nodes ? `, ${format.count(move.leaving.length, "node")} to go` : "";
    return [move.leaving[0], action, `${move.reason}, moving ${format.count(move.pods, "pod")}${left}`, -move.saving];
  });
  const more = picture.moves.length - lines.length;
  sync(find("#moves"), more ? [...lines, ["", `and ${format.count(more, "more move")}`, "", 0]] : lines, {
    key: ([first]) => first,
    create: () => el("li", el("b"), el("span"), el("b.amount")),
    update({ children }, [, action, why, hourly]) {
      [action, why, hourly ? `planned ${format.change(hourly)}` : ""].forEach((text, index) => setText(children[index], text));
    },
  });
}

function drawLegend(cards, tiles) {
  const states = ["starting", "unready", "leaving", "daemon"];
  let keys = [["cpu", "CPU requested"], ["memory", "Memory requested"], ["blocked", "Saving blocked"]];
  if (tiles) {
    keys.push(["", "↑ starting   ‖ held   → retiring   ↓ draining   ⊘ cordoned   ! not ready"]);
  } else {
    const workloads = view.colour === "workload" ? largestWorkloads(cards) : [];
    keys = [
      ...workloads.map((workload) => ["running", workload, workload]),
      ...(workloads.length ? states : ["running", ...states]).map((state) => [state, format.words(state)]),
      ...(picture.totals.cpu.used === null ? [] : [["used", "In use"]]),
    ];
  }
  sync(find("#legend"), cards.length ? keys : [], {
    key: (key) => key.join(),
    create([state, text, workload]) {
      const swatch = el("span.pod");
      swatch.dataset.state = state;
      if (workload) swatch.style.setProperty("--hue", hueOf(workload));
      return el("li", state && swatch, text);
    },
    update() {},
  });
}

function largestWorkloads(cards) {
  const sizes = new Map();
  for (const card of cards) {
    for (const pod of card.pods) {
      if (pod.state !== "daemon") sizes.set(pod.workload, (sizes.get(pod.workload) ?? 0) + pod[view.size]);
    }
  }
  return [...sizes.keys()].sort((a, b) => sizes.get(b) - sizes.get(a)).slice(0, WORKLOADS_IN_LEGEND);
}

/** The whole map is one stop for Tab, and the arrow keys move within it. */
function makeTabStop(element) {
  find(".node[tabindex='0']", root)?.setAttribute("tabindex", "-1");
  element?.setAttribute("tabindex", "0");
}

function moveFocus(event) {
  if (!event.target.matches(".node") || event.altKey) return;
  const nodes = [...root.querySelectorAll(".node:not(.departing)")];
  const at = nodes.indexOf(event.target);
  const inColumn = (node) => node.offsetLeft === event.target.offsetLeft;
  const targets = {
    ArrowRight: () => nodes[at + 1],
    ArrowLeft: () => nodes[at - 1],
    ArrowDown: () => nodes.slice(at + 1).find(inColumn),
    ArrowUp: () => nodes.slice(0, at).findLast(inColumn),
    Home: () => nodes[0],
    End: () => nodes.at(-1),
  };
  if (!Object.hasOwn(targets, event.key)) return;
  event.preventDefault();
  targets[event.key]()?.focus();
}
