// One node, as a card with its pods or as a tile.

import { el, find, setText, sync } from "./dom.js";
import * as format from "./format.js";
import { podMatches, wordsForPods } from "./search.js";
import { treemap } from "./treemap.js";

// The pods' area in pixels, near enough to keep boxes square and to tell where a name fits.
const [WIDTH, HEIGHT] = [190, 66];
// A pod that asks for nothing still gets a sliver.
const LEAST_SHARE = 0.006;
const HUES = [250, 160, 305, 205, 70, 345, 125, 278, 35, 183, 98, 228];
const SIGNS = {
  launching: "↑",
  starting: "↑",
  held: "‖",
  retiring: "→",
  draining: "↓",
  cordoned: "⊘",
  "not-ready": "!",
};

const hues = new Map();

/** Hues are dealt in order of first asking, so that the first dozen workloads all differ. */
export function hueOf(workload) {
  if (!hues.has(workload)) {
    if (hues.size > 20_000) hues.clear();
    hues.set(workload, HUES[hues.size % HUES.length]);
  }
  return hues.get(workload);
}

export function describe(card, blocked) {
  return [
    `${card.name}, ${card.state}`,
    [card.instanceType, card.capacityType, card.zone].filter(Boolean).join(" "),
    card.price === null ? "no price" : `${format.hourly(card.price)} an hour`,
    `${format.count(card.pods.length, "pod")}, CPU ${format.percent(format.share(card.cpu))}` +
      `, memory ${format.percent(format.share(card.memory))}`,
    card.note,
    blocked && `saving blocked: ${blocked.reason}`,
  ].filter(Boolean).join("; ");
}

export function paintTile(element, card, { blocked }) {
  element.title = describe(card, blocked).replaceAll("; ", "\n");
  setText(element, SIGNS[card.state] ?? "");
  element.style.setProperty("--cpu-share", format.percent(Math.min(1, format.share(card.cpu))));
  element.style.setProperty("--memory-share", format.percent(Math.min(1, format.share(card.memory))));
}

export function paintCard(element, card, { blocked, move, size, words }) {
  if (!element.firstChild) {
    element.append(
      el("span.line", el("b.type"), el("span.spot"), el("span.price")),
      el("span.line.muted", el("span.name"), el("span.zone")),
      el("span.pods"),
      el("span.gauges", gauge("CPU"), gauge("Mem")),
      el("span.line.foot", el("span.state"), el("span.note")),
    );
  }
  const part = (name) => find(`.${name}`, element);
  setText(part("type"), card.instanceType || (card.state === "launching" ? "Choosing a type" : "Unknown type"));
  setText(part("spot"), card.capacityType);
  part("spot").dataset.kind = card.capacityType;
  setText(part("price"), card.price === null ? "" : `${format.hourly(card.price)}/h`);
  setText(part("name"), card.name.split(".")[0]);
  setText(part("zone"), card.zone);
  setText(part("state"), `${SIGNS[card.state] ?? "●"} ${format.words(card.state)}`);
  setText(part("note"), noteOf(card, blocked, move));
  part("note").title = card.note || blocked?.reason || "";
  paintGauge(part("gauges").firstChild, card.cpu, format.cores, "cores");
  paintGauge(part("gauges").lastChild, card.memory, format.gibibytes, "GiB");
  paintPods(part("pods"), card, size, wordsForPods(card, words));
}

function noteOf(card, blocked, move) {
  if (move) return `replaces ${format.count(move.nodes, "node")}`;
  if (card.note) return card.note;
  // A blocker's cost cannot be split between its nodes.
  if (blocked) return blocked.hourly && blocked.nodes === 1 ? `${format.monthly(blocked.hourly)}/mo blocked` : "blocked";
  const gpus = card.gpu.allocatable ? ` · ${card.gpu.requested}/${card.gpu.allocatable} GPU` : "";
  return format.count(card.pods.length, "pod") + gpus;
}

const gauge = (name) => el("span.gauge", el("span", name), el("span.bar", el("i"), el("u")), el("span.value"));

function paintGauge(element, amounts, show, unit) {
  const measured = amounts.used !== null;
  find("i", element).style.width = format.percent(Math.min(1, format.share(amounts)));
  find("u", element).hidden = !measured;
  find("u", element).style.left = format.percent(Math.min(1, format.share(amounts, "used")));
  setText(find(".value", element), format.percent(format.share(amounts)));
  const used = measured ? `, ${show(amounts.used)} in use` : "";
  element.title = `${show(amounts.requested)} of ${show(amounts.allocatable)} ${unit} requested${used}`;
}

function paintPods(area, card, size, words) {
  const room = card[size].allocatable || 1;
  const weightOf = (pod) => Math.max(LEAST_SHARE, pod[size] / room);
  const pods = card.pods.toSorted((a, b) => weightOf(b) - weightOf(a));
  const weights = pods.map(weightOf);
  const filled = Math.min(1, weights.reduce((sum, weight) => sum + weight, 0));
  const boxes = treemap(weights, filled * WIDTH, HEIGHT);
  sync(area, pods.map((pod, index) => [pod, boxes[index]]), {
    key: ([pod]) => `${pod.workload}/${pod.name}`,
    create: () => el("span.pod"),
    update: (element, [pod, box]) => paintPod(element, pod, box, words),
    animate: true,
  });
}

function paintPod(element, pod, [x, y, width, height], words) {
  const key = `${format.namespaceOf(pod.workload)}/${pod.name}`;
  Object.assign(element.dataset, { state: pod.state, open: `pod/${key}` });
  Object.assign(element.style, {
    left: `${(100 * x) / WIDTH}%`,
    top: `${(100 * y) / HEIGHT}%`,
    width: `${(100 * width) / WIDTH}%`,
    height: `${(100 * height) / HEIGHT}%`,
  });
  if (pod.state !== "daemon") element.style.setProperty("--hue", hueOf(pod.workload));
  element.classList.toggle("dim", !podMatches(pod, words));
  element.title = `${key}\n${pod.state}, ${format.cores(pod.cpu)} CPU, ${format.gibibytes(pod.memory)} GiB`;
  const name = format.nameOf(pod.workload);
  setText(element, height >= 13 && width >= Math.min(52, 5.2 * name.length + 3) ? name : "");
}
