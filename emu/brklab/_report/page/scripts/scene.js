// What is on show: one pane or two, which share the view and the current moment.

const MOMENTS_AROUND_FOCUS = 24;
const FOCUS_MARGIN = 3;

class Scene {
  constructor(description, runs, onchange) {
    Object.assign(this, { description, onchange, moment: 0, totalsTab: null });
    this.panes = runs.map((run, i) => new Pane(this, run, description.sides[i]));
    this.active = this.panes.find((pane) => pane.run.troubles.length) ?? this.panes[0];
    this.length = Math.max(...runs.map((run) => run.length));
    this.time = new Span(0, this.length + Math.max(0.5, this.length * 0.01), 3);
    this.fold(true);
  }

  // A finding that names a block has the most to show, so it goes before the others, and what is
  // still wrong goes before what was. Without findings, the whole run is shown, at its first
  // trouble or its last call.
  open() {
    const flagged = this.panes.findLast((pane) => pane.run.listed.length);
    const listed = flagged?.run.listed;
    if (flagged) this.showFinding(flagged, listed.find(({ block }) => block !== null) ?? listed[0]);
    else this.goTo(this.active.run.troubles[0] ?? this.active.run.calls.at(-1) ?? 0);
  }

  fold(folded) {
    this.folded = folded;
    this.axis = new Axis(this.description.axis, folded);
    this.height = new Span(-0.03 * this.axis.top, 1.25 * this.axis.top, 16);
    for (const pane of this.panes) pane.placed = this.axis.place(pane.run.blocks);
    this.restyle();
  }

  restyle() {
    for (const pane of this.panes) pane.forgetOverview();
    this.redraw();
  }

  redraw() {
    this.pending ??= requestAnimationFrame(() => {
      this.pending = null;
      const { element, chosen } = this.active;
      if (!element.isConnected) return;
      if (chosen) scrollWithin(element.parentElement, element);
      for (const pane of this.panes) pane.draw();
      element.parentElement.setAttribute("aria-busy", false);
      this.onchange();
    });
  }

  select(moment) {
    this.moment = clamp(moment, 0, this.length - 1);
    for (const pane of this.panes) {
      if (pane.finding?.moment === this.moment) continue;
      pane.finding = pane.run.listed.find((finding) => finding.moment === this.moment) ?? null;
    }
    this.redraw();
  }

  goTo(moment, pane = this.active) {
    this.active = pane;
    this.select(moment);
    this.time.reveal(this.moment, this.moment + 1);
    const range = this.#heights(pane.run.addressesAt(pane.moment));
    if (range) this.height.reveal(...range);
  }

  showFinding(pane, finding) {
    pane.finding = finding;
    this.showMoment(pane, finding.moment);
  }

  // Zooms until the call, and what it did, are easy to see. A finding there selects its block.
  showMoment(pane, moment) {
    this.active = pane;
    this.select(moment);
    for (const each of this.panes) each.chooseFinding();
    const { run, finding } = pane;
    const blocks = finding ? harmedBlocks(finding) : [];
    const usual = MOMENTS_AROUND_FOCUS / this.panes.length;
    if (finding && looksBack(run, finding)) this.#showLives(run, blocks, moment, usual);
    else this.time.centre(moment + 0.5, usual);
    const misused = finding && misusedAddress(run, finding);
    const addresses = run.addressesAt(pane.moment, blocks).concat(misused ?? []);
    const [low, high] = this.#heights(addresses) ?? [0, 0];
    if (high > low)
      this.height.centre((low + high) / 2, Math.max((high - low) * FOCUS_MARGIN, 256));
    else this.height.showAll();
  }

  showBlock(pane, block) {
    this.selectBlock(pane, block);
    const { run, placed } = pane;
    const [low, high] = [placed.low[block], placed.high[block]];
    this.#showLives(run, [block], Math.min(run.blocks.ended[block], run.length), 8);
    this.height.centre((low + high) / 2, Math.max((high - low) * FOCUS_MARGIN, 64));
  }

  // An address, with the lives of the blocks that hold it at other times.
  showAddress(pane, holders) {
    const { run } = (this.active = pane);
    const last = holders.at(-1);
    const until = Math.max(Math.min(run.blocks.ended[last], run.length), this.moment);
    this.#showLives(run, [holders[0]], until, 8);
    this.time.reveal(this.moment, this.moment + 1);
    const size = pane.placed.high[last] - pane.placed.low[last];
    this.height.centre(this.axis.height(pane.address), Math.max(size * FOCUS_MARGIN, 256));
    this.redraw();
  }

  selectBlock(pane, block) {
    this.active = pane;
    pane.choose(block, block === null ? null : pane.address);
    if (block !== null) this.height.reveal(pane.placed.low[block], pane.placed.high[block]);
    this.redraw();
  }

  revealBlock(pane, block) {
    this.selectBlock(pane, block);
    this.time.reveal(...pane.run.lifeOf(block));
  }

  // Zooms around the selected block, which stays in view. Without one, it zooms around the
  // selected address or the current call, while that is in view.
  zoom(factor) {
    const { run, placed, block, address, moment } = this.active;
    const { time, height } = this;
    const now = [this.moment + 0.5, this.moment + 0.5];
    if (block === null) {
      const heights = this.#heights(address === null ? run.addressesAt(moment) : [address]);
      time.zoom(factor, time.middleOf(...now));
      height.zoom(factor, height.middleOf(...(heights ?? [-Infinity, Infinity])));
      return;
    }
    const [life, heights] = [run.lifeOf(block), [placed.low[block], placed.high[block]]];
    const isLiveInView = life[0] <= now[0] && now[0] <= life[1] && time.overlaps(...now);
    time.zoom(factor, time.middleOf(...(isLiveInView ? now : life)));
    height.zoom(factor, height.middleOf(...heights));
    time.reveal(...life);
    height.reveal(...heights);
  }

  #showLives(run, blocks, until, fewestMoments) {
    const since = blocks.reduce((first, b) => Math.min(first, run.blocks.born[b]), until);
    this.time.centre((since + until + 1) / 2, Math.max((until - since) * 1.3, fewestMoments));
  }

  #heights(addresses) {
    if (!addresses.length) return null;
    const heights = addresses.map((address) => clamp(this.axis.height(address), 0, this.axis.top));
    return [heights.reduce((a, b) => Math.min(a, b)), heights.reduce((a, b) => Math.max(a, b))];
  }
}
