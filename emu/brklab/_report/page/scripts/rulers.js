// Draws the two rulers and the folds.

const MOST_EDGE_TICKS = 40;

// With few blocks in view, their edges are the ticks; otherwise round addresses are.
function addressTicks(frame, { run, side }, shapes) {
  const { axis, height } = frame;
  const { start, size } = run.blocks;
  const few = shapes.length <= MOST_EDGE_TICKS ? [...shapes].reverse() : [];
  const edges = [...few.map((b) => start[b]), ...few.map((b) => start[b] + size[b])];
  const wanted = [...edges, ...side.foldEdges].map((address) => [address, 14]);
  const unit = 2 ** Math.max(0, Math.ceil(Math.log2(56 / frame.perByte)));
  for (let y = frame.top; y < frame.bottom; y += 28) {
    const address = Math.round(axis.address(frame.heightAt(y)) / unit) * unit;
    if (!axis.isFolded(address)) wanted.push([address, edges.length ? 70 : 24]);
  }
  const ticks = [];
  for (const [address, room] of wanted) {
    const [at, y] = [axis.height(address), frame.yOf(address)];
    const inView = address >= 0 && height.low <= at && at <= height.high;
    if (inView && ticks.every((tick) => Math.abs(tick.y - y) >= room)) ticks.push({ address, y });
  }
  return ticks;
}

function drawAddressRuler(frame, pane, shapes) {
  for (const { address, y } of addressTicks(frame, pane, shapes)) {
    frame.stroke("faint", 1, [
      [frame.left - 4, y],
      [frame.left, y],
    ]);
    frame.text("faint", hex(address), frame.left - 7, y, { align: "right" });
  }
}

function drawTimeRuler(frame, run, current) {
  const { bottom, perMoment, time } = frame;
  const byCall = run.calls.length > 0;
  frame.text("faint", byCall ? "step" : "event", frame.left - 22, bottom + 14, { align: "right" });
  const room = (frame.measure(grouped(run.length)) + 14) / perMoment;
  const power = 10 ** Math.floor(Math.log10(Math.max(room, 1)));
  const unit = [1, 2, 5, 10].find((factor) => factor * power >= room) * power;
  const before = (moment) =>
    byCall ? firstAtLeast(run.calls, moment) : clamp(Math.ceil(moment), 0, run.length);
  for (
    let n = Math.ceil((before(time.low - 0.5) + 1) / unit) * unit;
    n <= before(time.high - 0.5);
    n += unit
  ) {
    const moment = byCall ? run.calls[n - 1] : n - 1;
    const x = frame.x(moment + 0.5);
    frame.stroke("faint", 1, [
      [x, bottom],
      [x, bottom + 4],
    ]);
    const label = grouped(byCall ? run.moments.step[moment] : n);
    frame.text(moment === current ? "accent" : "faint", label, x, bottom + 14, {
      align: "center",
      bold: moment === current,
    });
  }
  for (
    let m = Math.max(Math.floor(time.low), 0);
    perMoment >= 34 && m < Math.min(time.high, run.length);
    m++
  ) {
    const [, name = "", rest] = callText(run, m).match(/^(?:(.*) = )?(.*)$/s);
    const kind = rest.split(/[( ]/)[0];
    const label = [name ? `${name}=${rest}` : rest, name ? `${kind} ${name}` : rest, kind].find(
      (text) => frame.measure(text) < perMoment - 2,
    );
    if (label && frame.shows(m))
      frame.text("ink", label, frame.x(m + 0.5), bottom + 29, { align: "center" });
  }
}

// A fold is a tear across the picture, with the size of what it stands for.
function drawFolds(frame) {
  for (const [from, to] of frame.axis.folds) {
    const [top, bottom] = [
      Math.max(frame.yOf(to), frame.top),
      Math.min(frame.yOf(from), frame.bottom),
    ];
    if (bottom - top < 3) continue;
    const [y, half] = [
      (top + bottom) / 2 + (bottom - top > 44 ? 8 : 0),
      Math.min(8, (bottom - top) / 6),
    ];
    const zigzag = (middle) =>
      Array.from({ length: (frame.right - frame.left) / 7 + 2 }, (_, i) => [
        frame.left + 7 * i,
        middle + (i % 2 ? 1 : -1) * half * 0.3,
      ]);
    const [upper, lower] = [zigzag(y - half), zigzag(y + half).reverse()];
    frame.polygon("paper", [...upper, ...lower]);
    for (const edge of [upper, lower]) frame.stroke("faint", 1, edge);
    if (bottom - top < 10) continue;
    const label = `${byteSize(to - from)} folded`;
    const [x, reach] = [
      frame.left + (frame.right - frame.left) * 0.7,
      frame.measure(label) / 2 + 6,
    ];
    frame.fill("paper", x - reach, y - 6, x + reach, y + 6);
    frame.text("ink", label, x, y + 1, { align: "center" });
  }
}
