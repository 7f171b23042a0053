import { follow, picture } from "./connection.js";
import { el, find, setText, sync } from "./dom.js";
import { drawDrawer } from "./drawer.js";
import { sentence, showRelativePrices } from "./format.js";
import { drawMap } from "./map.js";
import { drawPanels } from "./panels.js";
import { drawSummary } from "./summary.js";
import { choose, view, watchView } from "./view.js";

const LINKS = { loading: "Loading", live: "Live", outage: "Cluster unreachable", lost: "Disconnected" };

function draw() {
  drawStatus();
  if (!picture.status) return;
  showRelativePrices(picture.status.relativePrices);
  drawSummary();
  drawMap();
  drawPanels();
  drawDrawer();
}

function drawStatus() {
  const { status, lost } = picture;
  const link = lost ? "lost" : status?.outage ? "outage" : status?.loaded ? "live" : "loading";
  document.body.dataset.link = link;
  setText(find("#link"), LINKS[link]);
  setText(find("#cluster"), status?.cluster ?? "");
  document.title = status ? `${status.cluster} · moksu` : "moksu";
  const trouble = lost || (status?.outage && `${sentence(status.outage)}.`);
  const outlook = status?.loaded ? "Showing the last known state, and reconnecting." : "Trying again.";
  sync(find("#notices"), [...(trouble ? [`${trouble} ${outlook}`] : []), ...(status?.notices ?? [])], {
    key: (text) => text,
    create: (text) => el("p.notice", text),
    update() {},
  });
}

document.addEventListener("click", ({ target }) => {
  const { open, search } = target.closest("[data-open], [data-search]")?.dataset ?? {};
  if (open) choose({ open });
  else if (search !== undefined) choose({ q: search });
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape" && view.open) {
    choose({ open: "" });
  } else if (event.key === "/" && event.target !== find("#search")) {
    event.preventDefault();
    find("#search").focus();
  }
});

watchView(draw);
follow(draw);
