// The lists beside the map.

import { now, picture } from "./connection.js";
import { el, find, setText, sync } from "./dom.js";
import * as format from "./format.js";
import { podMatches, wordsOf } from "./search.js";
import { view } from "./view.js";

const MOST_ROWS = 200;
const WAITING = { blocked: ["!", "error"], waiting: ["…", "plain"], coming: ["↑", "info"] };
const HAPPENING = {
  launch: ["↑", "info"],
  removal: ["↓", "plain"],
  decision: ["✓", "ok"],
  cancelled: ["×", "warning"],
  warning: ["!", "warning"],
  note: ["•", "plain"],
};

export function drawPanels() {
  if (!picture.status.loaded) return;
  drawNamespaces();
  drawPending();
  drawExposure();
  drawSavings();
  drawTimeline();
}

function drawNamespaces() {
  const dearest = picture.namespaces[0]?.[1];
  sync(find("#namespaces ul"), picture.namespaces, {
    key: ([name]) => name,
    create: () => el("li", el("button", el("span.name"), el("span.bar", el("i")), el("span.amount"))),
    update({ firstChild: button }, [name, hourly]) {
      const chosen = view.q === `ns:${name}`;
      button.dataset.search = chosen ? "" : `ns:${name}`;
      button.ariaPressed = chosen;
      setText(find(".name", button), name);
      find("i", button).style.width = format.percent(hourly / dearest);
      setText(find(".amount", button), format.monthly(hourly));
    },
  });
  setText(find("#namespaces .aside"), dearest ? `${format.count(picture.namespaces.length, "namespace")}, a month` : "");
  setText(find("#namespaces .empty"), dearest ? "" : "No pod requests room on a node with a price.");
}

function drawPending() {
  const words = wordsOf(view.q);
  const rows = picture.pending.flatMap((group) => {
    const { workload } = group;
    const rest = words.filter((word) => word !== group.state);
    const names = group.pods.filter((name) => podMatches({ workload, name }, rest));
    if (!names.length) return [];
    const whole = names.length === group.count;
    return {
      key: `${workload} ${group.reason}`,
      sign: WAITING[group.state],
      title: `${whole ? "" : `${format.number(names.length)} of `}${format.number(group.count)} × ${workload}`,
      detail: group.reason,
      amount: format.duration(now() - group.since),
      open: whole ? group.subject : `pod/${format.namespaceOf(workload)}/${names[0]}`,
    };
  });
  const { pending } = picture.totals;
  const empty = pending ? "None of them matches the search." : "Every pod has a node.";
  drawRows("#pending", rows, pending ? format.number(pending) : "", empty);
}

function drawExposure() {
  const { exposure, status } = picture;
  if (!exposure) return drawRows("#exposure", [], "", status.advised ? "Not known here." : "Counting replicas…");
  const { services, on_one_node: onNode, in_one_zone: inZone } = exposure;
  const zonal = inZone.filter((service) => !service.node);
  const words = wordsOf(view.q);
  const rows = [...onNode, ...zonal]
    .filter(({ workload }) => podMatches({ workload, name: "" }, words))
    .map(({ workload, replicas, serving, node, zone }) => ({
      key: workload,
      sign: node ? ["!", "warning"] : ["•", "plain"],
      title: workload,
      detail:
        `${serving === replicas ? "All" : `${serving} ready of`} ${replicas} replicas ` +
        (node ? `on ${node.split(".")[0]}` : `in ${zone}`),
      amount: node ? "one node" : "one zone",
      search: view.q === workload ? "" : workload,
    }));
  const exposed = onNode.length + zonal.length;
  const empty = exposed
    ? "None of them matches the search."
    : services
      ? "No replicated service depends on one node or zone."
      : "No service has several replicas.";
  drawRows("#exposure", rows, exposed ? `${exposed} of ${format.count(services, "service")}` : "", empty);
}

function drawSavings() {
  const { savings, status, totals } = picture;
  if (!savings) {
    const unplanned = totals.nodes
      ? "No savings are planned here. They need nodes that have NodeClaims, moksu's or Karpenter's."
      : "No nodes, so nothing to save.";
    return drawRows("#savings", [], "", status.advised ? unplanned : "Looking for a cheaper fleet…");
  }
  const row = (saving, sign, title) => ({
    key: `${title} ${saving.nodes[0]}`,
    sign,
    title,
    detail: saving.detail,
    amount: saving.hourly === null ? "" : `${format.monthly(saving.hourly)}/mo`,
    open: `nodeclaim/${saving.nodes[0]}`,
  });
  const rows = [
    ...savings.moves.map((move) => row(move, ["↓", "ok"], move.title)),
    ...(savings.settled ? [row(savings.settled, ["…", "info"], savings.settled.title)] : []),
    ...savings.blockers.map((blocker) => row(blocker, ["×", "warning"], blockerTitle(blocker))),
  ];
  const causes = savings.otherCauses.map(([cause, nodes]) => `${format.words(cause).replace(/^./, (first) => first.toLowerCase())} (${nodes})`);
  const blocked = savings.blocked ? ` · at least ${format.monthly(savings.blocked)}/mo blocked` : "";
  const sums = `${format.monthly(savings.possible)}/mo now${blocked}`;
  drawRows("#savings", rows, sums, `Nothing to save now${causes.length ? `: ${causes.join(", ")}` : ""}.`);
  const unsearched = new Map(savings.otherCauses).get("not-searched");
  if (rows.length && unsearched) {
    setText(find("#savings .empty"), `There may be more: the search left out ${format.count(unsearched, "node")}.`);
  }
}

function blockerTitle({ title, nodes }) {
  const pools = new Set(nodes.map((id) => picture.nodes.get(id)?.pool).filter(Boolean));
  const where = pools.size === 1 ? ` of pool ${[...pools][0]}` : "";
  return `${format.words(title)} keeps ${format.count(nodes.length, "node")}${where}`;
}

function drawTimeline() {
  const rows = picture.timeline.map((happening) => ({
    key: happening.subject,
    sign: HAPPENING[happening.kind],
    title: happening.title,
    detail: [format.clock(happening.time), happening.detail].filter(Boolean).join(" · "),
    amount: happening.hourly ? format.change(happening.hourly) : "",
    open: happening.subject,
  }));
  const { hourly, since } = picture.bill ?? {};
  const bill = `bill ${hourly < 0 ? "down" : "up"} ${format.monthly(hourly)}/mo since ${since && format.clock(since)}`;
  drawRows("#timeline", rows, hourly ? bill : "", "Nothing has happened yet.");
}

function drawRows(panel, rows, aside, empty) {
  sync(find(`${panel} ul`), rows.slice(0, MOST_ROWS), {
    key: (row) => row.key,
    create: (row) =>
      el("li", el("button.row", el("span.sign"), el("b"), el("span.amount"), el("span.detail"))),
    update({ firstChild: element }, row) {
      [row.sign[0], row.title, row.amount, row.detail].forEach((text, index) => setText(element.children[index], text));
      element.firstChild.ariaHidden = true;
      element.dataset.tone = row.sign[1];
      Object.assign(element.dataset, row.open ? { open: row.open } : { search: row.search });
    },
  });
  setText(find(`${panel} .aside`), aside);
  const more = rows.length > MOST_ROWS ? `And ${format.number(rows.length - MOST_ROWS)} more, which a search finds.` : "";
  setText(find(`${panel} .empty`), rows.length ? more : empty);
}
