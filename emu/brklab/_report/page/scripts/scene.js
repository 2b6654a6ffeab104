// What is on show: one pane or two, which share the view and the current moment.

const MOMENTS_AROUND_FOCUS = 24;
const FOCUS_MARGIN = 3;

class Scene {
  constructor(description, runs) {
    this.description = description;
    this.moment = 0;
    this.panes = runs.map((run, i) => new Pane(this, run, description.sides[i]));
    this.active = this.panes.find((pane) => pane.run.troubles.length) ?? this.panes[0];
    this.length = Math.max(...runs.map((run) => run.length));
    this.time = new Span(0, this.length + Math.max(0.5, this.length * 0.01), 3);
    this.fold(true);
  }

  // A finding that names a block has the most to show, so it goes before the others. Without
  // findings, the whole run is shown, at its first trouble or its last call.
  open() {
    const flagged = this.panes.find((pane) => pane.run.listed.length);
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
      if (!this.active.element.isConnected) return;
      for (const pane of this.panes) pane.draw();
      this.active.element.parentElement.setAttribute("aria-busy", false);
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

  goTo(moment) {
    this.select(moment);
    this.time.reveal(this.moment, this.moment + 1);
    const range = this.#heights(this.active.run.addressesAt(this.active.moment));
    if (range) this.height.reveal(...range);
  }

  showFinding(pane, finding) {
    pane.finding = finding;
    this.showMoment(pane, finding.moment);
  }

  // Zooms until the call, and what it did, are easy to see.
  showMoment(pane, moment) {
    const { run } = (this.active = pane);
    this.select(moment);
    this.time.centre(moment + 0.5, MOMENTS_AROUND_FOCUS / this.panes.length);
    const addresses = run.addressesAt(pane.moment, pane.finding?.block ?? null);
    const range = this.#heights(
      addresses.length ? addresses : [pane.finding?.address ?? run.start],
    );
    const [low, high] = range;
    if (high > low)
      this.height.centre((low + high) / 2, Math.max((high - low) * FOCUS_MARGIN, 256));
    else this.height.showAll();
  }

  showBlock({ run, placed, block }) {
    const [born, ended] = [run.blocks.born[block], Math.min(run.blocks.ended[block], run.length)];
    const [low, high] = [placed.low[block], placed.high[block]];
    this.time.centre((born + ended + 1) / 2, Math.max((ended - born) * 1.3, 8));
    this.height.centre((low + high) / 2, Math.max((high - low) * FOCUS_MARGIN, 64));
  }

  selectBlock(pane, block) {
    pane.block = block;
    if (block !== null) this.height.reveal(pane.placed.low[block], pane.placed.high[block]);
    this.redraw();
  }

  // Zooms around the current call while it is in view.
  zoom(factor) {
    const range = this.#heights(this.active.run.addressesAt(this.active.moment)) ?? [NaN, NaN];
    for (const [span, focus] of [
      [this.time, this.moment + 0.5],
      [this.height, (range[0] + range[1]) / 2],
    ]) {
      span.zoom(factor, span.low <= focus && focus <= span.high ? focus : span.low + span.size / 2);
    }
  }

  #heights(addresses) {
    if (!addresses.length) return null;
    const heights = addresses.map((address) => clamp(this.axis.height(address), 0, this.axis.top));
    return [heights.reduce((a, b) => Math.min(a, b)), heights.reduce((a, b) => Math.max(a, b))];
  }
}
