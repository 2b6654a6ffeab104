// The dialog with the totals by function, line and stack, and with the blocks never freed.

const TOTALS_ROWS = 50;
const TOTALS_TABS = new Map([
  ["function", "By function"],
  ["line", "By line"],
  ["stack", "By stack"],
  ["kept", "Never freed"],
]);
const TOTALS_COLUMNS = {
  blocks: "Blocks made",
  bytes: "Bytes made",
  atPeak: "Bytes at the peak",
  keptBytes: "Bytes never freed",
};

// `order` is the column to sort by. `only` narrows the blocks never freed to those of one total.
function showTotals(pane, tab, { order = "atPeak", only = null } = {}) {
  const dialog = document.querySelector("#totals");
  const tabs = Array.from(TOTALS_TABS, ([name, text]) =>
    Object.assign(
      button("", () => showTotals(pane, name, { order }), text),
      { ariaPressed: name === tab },
    ),
  );
  const { role, guest } = pane.side;
  dialog.lastElementChild.replaceChildren(
    element("h2", "", element("span", "role", role), " ", guest),
    ...usageLines(pane),
    element("div", "group", ...tabs),
    ...(tab === "kept" ? keptTable(pane, only) : totalsTable(pane, tab, order)),
  );
  if (!dialog.open) dialog.showModal();
  tabs.find(({ ariaPressed }) => ariaPressed === "true").focus();
  Object.assign(pane.scene, { active: pane, totalsTab: tab });
  pane.scene.onchange();
}

function closeTotals() {
  document.querySelector("#totals").close();
}

function usageLines(pane) {
  const { run, scene } = pane;
  if (!run.blocks.rows) return [];
  const { peak } = run.usage;
  const toPeak = () => {
    closeTotals();
    scene.goTo(peak, pane);
  };
  const peakLink = button("link", toPeak, momentName(run, peak));
  const keptLink = button("link", () => showTotals(pane, "kept"), liveText(run, run.length - 1));
  return [
    element("p", "", `Peak: ${liveText(run, peak)}, at `, peakLink),
    element("p", "", "Never freed: ", run.usage.blocks.at(-1) ? keptLink : "none"),
  ];
}

function pagedTable(headings, items, cellsOf) {
  const table = element("table", "", element("tr", "", ...headings));
  const row = (item) => element("tr", "", ...cellsOf(item).map((cell) => element("td", "", cell)));
  return [table, ...fillInPages(table, items, TOTALS_ROWS, row)];
}

function totalsTable(pane, tab, order) {
  const totals = totalsBy(pane.run, tab).sort((a, b) => b[order] - a[order] || b.bytes - a.bytes);
  if (!totals.length) return [element("p", "", "No block was made.")];
  const headings = Object.entries(TOTALS_COLUMNS).map(([column, text]) => {
    const sort = button("link", () => showTotals(pane, tab, { order: column }), text);
    return Object.assign(element("th", "", sort), column === order && { ariaSort: "descending" });
  });
  return pagedTable([element("th", "", "Made by"), ...headings], totals, (total) => {
    const kept = `${grouped(total.keptBytes)} in ${counted(total.kept.length, "block")}`;
    const list = () => showTotals(pane, "kept", { order, only: total });
    return [
      frameList(total.frames),
      ...[total.blocks, total.bytes, total.atPeak].map(grouped),
      total.kept.length ? button("link", list, kept) : "0",
    ];
  });
}

function keptTable(pane, only) {
  const { run, scene } = pane;
  const { made, size, start } = run.blocks;
  const kept = (only?.kept ?? run.liveAfter(run.length - 1)).sort((a, b) => size[b] - size[a]);
  if (!kept.length) return [element("p", "", "Every block was freed.")];
  const headings = ["Made by", "Block", "Bytes", "Address", "Made at"];
  const choose = (block) => {
    closeTotals();
    scene.showBlock(pane, block);
  };
  return pagedTable(
    headings.map((text) => element("th", "", text)),
    kept,
    (b) => [
      frameList([run.caller(run.moments.stack[made[b]])]),
      button("link", () => choose(b), blockTitle(run, b)),
      grouped(size[b]),
      hex(start[b]),
      momentName(run, made[b]),
    ],
  );
}
