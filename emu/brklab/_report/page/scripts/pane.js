// One side of a scene: its picture, its overview and its panel.

const PLOT_MARGINS = { left: 88, top: 36, right: 58, bottom: 42 };
const NO_MARGINS = { left: 0, top: 0, right: 0, bottom: 0 };

class Pane {
  constructor(scene, run, side) {
    const { role, guest, setting } = side;
    Object.assign(this, { scene, run, side, box: null, badges: [] });
    Object.assign(this, { block: null, address: null, finding: null, chosen: null });
    this.element = document.querySelector("#pane").content.firstElementChild.cloneNode(true);
    this.canvas = this.part(".plot canvas");
    this.overview = this.part(".overview canvas");
    this.part(".role").textContent = role;
    this.part(".guest").textContent = guest;
    const calls = run.calls.length - run.interruptions.rows; // an interrupted one has two moments
    const totals = `${counted(calls, "call")} · ${counted(run.breaks.rows, "brk request")}`;
    this.part(".setting").textContent = `${setting} · ${totals}`;
  }

  part(selector) {
    return this.element.querySelector(selector);
  }

  // Two runs side by side may differ in length.
  get moment() {
    return Math.min(this.scene.moment, this.run.length - 1);
  }

  // Selects a block, an address or both. The panel lists the holders of `address`, and scrolls to
  // what is `chosen`.
  choose(block, address = null) {
    const fits = block === null || (address !== null && this.run.holds(block, address));
    this.address = fits ? address : this.run.blocks.start[block];
    this.block = block;
    this.chosen = "block";
  }

  chooseFinding() {
    const { finding } = this;
    if (!finding) return;
    this.choose(finding.block, finding.block === null ? null : finding.address);
    this.chosen = "finding";
  }

  // The axis, the theme or the size has changed.
  forgetOverview() {
    this.wholePicture = null;
  }

  draw() {
    this.#drawPlot();
    this.#drawOverview();
    fillPanel(this);
  }

  #drawPlot() {
    const { run, moment } = this;
    const frame = (this.frame = new Frame(this.canvas, PLOT_MARGINS, this.scene));
    let shapes;
    frame.clipped(() => {
      drawGranted(frame, run);
      shapes = drawBlocks(frame, this);
      const left = frame.x(moment);
      frame.fill(
        "accent",
        left,
        frame.top,
        Math.max(frame.x(moment + 1), left + 2),
        frame.bottom,
        frame.perMoment < 6 ? 0.7 : 0.1,
      );
      drawHarm(frame, this);
      drawFolds(frame);
      drawInterruptions(frame, run);
      drawFindingLines(frame, run);
      drawSelection(frame, this);
      drawLines(frame, run, 1);
      drawFalls(frame, run);
      labelBlocks(frame, this, shapes);
      drawMisuses(frame, run);
      drawCaptions(frame, this, drawRefusals(frame, run, 8));
      if (this.box) frame.outline("accent", 1, ...this.box);
    });
    frame.outline("rule", 1, frame.left, frame.top, frame.right, frame.bottom);
    drawAddressRuler(frame, this, shapes);
    drawTimeRuler(frame, run, moment);
    labelLines(frame, run);
    this.badges = drawLane(frame, run);
  }

  #drawOverview() {
    const { run } = this;
    const { time, height, axis } = this.scene;
    const whole = (span) => new Span(span.least, span.most, span.smallest);
    const frame = new Frame(this.overview, NO_MARGINS, {
      time: whole(time),
      height: whole(height),
      axis,
    });
    this.overviewFrame = frame;
    if (this.wholePicture) {
      frame.pen.drawImage(this.wholePicture, 0, 0, frame.right, frame.bottom);
    } else {
      frame.fill("paper", 0, 0, frame.right, frame.bottom);
      drawGranted(frame, run);
      drawBlocks(frame, this);
      drawHarm(frame, this);
      drawFolds(frame);
      drawFindingLines(frame, run);
      drawLines(frame, run, 0.45);
      drawRefusals(frame, run, 4);
      this.wholePicture = new OffscreenCanvas(this.overview.width, this.overview.height);
      this.wholePicture.getContext("2d").drawImage(this.overview, 0, 0);
    }
    const [left, top] = [frame.x(time.low), frame.y(height.high)];
    frame.outline(
      "accent",
      2,
      left + 1,
      top + 1,
      Math.max(frame.x(time.high) - 1, left + 3),
      Math.max(frame.y(height.low) - 1, top + 3),
    );
    const [first, last] = [time.low, time.high - 1].map((t) =>
      clamp(Math.round(t), 0, run.length - 1),
    );
    const [low, high] = [height.low, height.high].map((h) => hex(Math.max(axis.address(h), 0)));
    this.part(".range").textContent =
      `In view: ${momentName(run, first)} to ${momentName(run, last)}, ${low} to ${high}`;
  }
}
