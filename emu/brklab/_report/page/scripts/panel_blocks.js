// The panel's sections on the selected block, and on the other blocks that held its address.

const FIRST_BLOCKS_LISTED = 8;

function blockSection(pane) {
  const { run, scene, block } = pane;
  if (block === null) return [];
  const { made, ended } = run.blocks;
  const told = (verb, moment) => [
    element(
      "p",
      "",
      `${verb} at `,
      momentLink(pane, moment),
      ": ",
      element("span", "code", callText(run, moment)),
    ),
    stackList(run, run.moments.stack[moment]),
  ];
  return [
    element(
      "span",
      "tools",
      button("link", () => scene.showBlock(pane, block), "Zoom to it"),
      button("link", () => scene.selectBlock(pane, null), "Clear"),
    ),
    element("h3", "", `Block ${blockTitle(run, block)}`),
    element("p", "code", blockExtent(run, block)),
    ...told("Made", made[block]),
    ...(ended[block] === Infinity
      ? [element("p", "", "Never freed")]
      : told("Freed", ended[block])),
  ];
}

// Each list starts with the holder that is nearest in time.
function holdersSection(pane) {
  const { run, scene, block, address, moment } = pane;
  if (address === null) return [];
  const { born, ended } = run.blocks;
  const others = run.holdersOf(address).filter((b) => b !== block);
  const live = block === null ? others.filter((b) => born[b] <= moment && moment < ended[b]) : [];
  const earlier = others.filter((b) => (block === null ? ended[b] <= moment : b < block));
  const later = others.filter((b) => (block === null ? born[b] > moment : b > block));
  const section = [
    ...blockList(pane, `Holding ${hex(address)} now`, live, address),
    ...blockList(pane, `Earlier holders of ${hex(address)}`, earlier.reverse(), address),
    ...blockList(pane, `Later holders of ${hex(address)}`, later, address),
  ];
  if (block !== null) return section;
  const clear = button("link", () => scene.selectBlock(pane, null), "Clear");
  const news = `No block holds ${hex(address)} at ${momentName(run, moment)}.`;
  return [element("span", "tools", clear), live.length ? "" : element("p", "", news), ...section];
}

function blockList(pane, title, blocks, address = null) {
  if (!blocks.length) return [];
  const { run, scene } = pane;
  const { made, ended, start, size } = run.blocks;
  const told = (verb, moment) => {
    const [name, title] = run.caller(run.moments.stack[moment]);
    const place = element("span", "code", name + (title.match(/:\d+$/) ?? ""));
    const line = element("div", "", `${verb} at ${momentName(run, moment)}, in `, place);
    return Object.assign(line, { title });
  };
  const item = (b) =>
    element(
      "li",
      "",
      button("link", () => scene.revealBlock(pane, b), blockTitle(run, b)),
      `: ${counted(size[b], "byte")}${start[b] === address ? "" : ` from ${hex(start[b])}`}`,
      told("made", made[b]),
      ended[b] === Infinity ? element("div", "", "never freed") : told("freed", ended[b]),
    );
  const list = element("ol", "blocks");
  const more = fillInPages(list, blocks, FIRST_BLOCKS_LISTED, item);
  return [element("h3", "", `${title} (${grouped(blocks.length)})`), list, ...more];
}
