// The view as the fragment of the page's address. Anyone can write a fragment, so each value is
// checked, and one that fits nothing is ignored. Numbers count from 1, and a key for the second
// side ends in 2.

function linkOf(scene, runNumber, theme) {
  const { time, height, panes } = scene;
  const link = new URLSearchParams({ run: runNumber, at: scene.moment + 1 });
  panes.forEach(({ finding, block, address }, side) => {
    if (finding) link.set(sideKey("finding", side), finding.number);
    if (block !== null) link.set(sideKey("block", side), block + 1);
    if (address !== null) link.set(sideKey("address", side), hex(address));
  });
  if (panes.length > 1) link.set("side", panes.indexOf(scene.active) + 1);
  if (!scene.folded) link.set("fold", "no");
  if (scene.totalsTab) link.set("totals", scene.totalsTab);
  if (theme) link.set("theme", theme);
  const edges = [time.low, time.high, height.low, height.high];
  link.set("view", edges.map((edge) => Number(edge.toFixed(3))).join("_"));
  link.set("trace", scene.description.checksum);
  return `#${link}`;
}

function sideKey(name, side) {
  return side ? `${name}2` : name;
}

function linkedIndex(link, key, count) {
  const number = Number(link.get(key));
  return Number.isInteger(number) && 1 <= number && number <= count ? number - 1 : null;
}

function linkedTheme(link) {
  return ["light", "dark"].find((theme) => theme === link.get("theme"));
}

// Whatever a link leaves out stays as the scene opened.
function followLink(scene, link) {
  const { panes } = scene;
  if (link.get("fold") === "no") scene.fold(false);
  const side = panes[linkedIndex(link, "side", panes.length)] ?? scene.active;
  const { listed } = side.run;
  const finding =
    listed[linkedIndex(link, sideKey("finding", panes.indexOf(side)), listed.length)] ??
    listed.find(({ check }) => check === link.get("check"));
  const moment = linkedIndex(link, "at", scene.length);
  if (finding) scene.showFinding(side, finding);
  else if (moment !== null) scene.showMoment(side, moment);
  const edges = (link.get("view") ?? "").split("_").map(Number);
  const hasView = edges.length === 4 && edges.every((edge) => Math.abs(edge) < 2 ** 53);
  panes.forEach((pane, index) => followSelection(pane, link, index, hasView));
  if (hasView) {
    scene.time.show(edges[0], edges[1]);
    scene.height.show(edges[2], edges[3]);
  }
  if (TOTALS_TABS.has(link.get("totals"))) showTotals(side, link.get("totals"));
}

// In a link that `isWhole`, the lack of a block means that none is selected.
function followSelection(pane, link, side, isWhole) {
  const { listed, blocks } = pane.run;
  const finding = listed[linkedIndex(link, sideKey("finding", side), listed.length)];
  if (finding?.moment === pane.scene.moment) pane.finding = finding;
  const block = linkedIndex(link, sideKey("block", side), blocks.rows);
  const written = link.get(sideKey("address", side)) ?? "";
  const address = /^0x[0-9a-f]{1,12}$/.test(written) ? Number(written) : null;
  if (isWhole || block !== null || address !== null) pane.choose(block, address);
  if (pane.finding?.block === pane.block) pane.chosen = "finding";
}
