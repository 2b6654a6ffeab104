// Draws blocks. Few or large ones are rectangles; a crowd of small ones becomes a density map.

const MOST_RECTANGLES = 2500;
const THINNEST = 2;
const THINNEST_OUTLINED = 6;
const HATCH_SPACING = 8;

// A block's left, top, right and bottom on the canvas, never too thin to see.
function blockBox(frame, { run, placed }, b) {
  const [left, bottom] = [frame.x(run.blocks.born[b] + 0.5), frame.y(placed.low[b])];
  const right = Math.max(frame.x(run.blocks.ended[b] + 0.5), left + THINNEST);
  return [left, Math.min(frame.y(placed.high[b]), bottom - THINNEST), right, bottom];
}

function visibleBlocks({ time, height }, { run, placed }) {
  const { born, ended } = run.blocks;
  const { low, high } = placed;
  const count = firstAtLeast(born, time.high - 0.5);
  const [since, floor, ceiling] = [time.low - 0.5, height.low, height.high];
  const found = new Uint32Array(count);
  let length = 0;
  for (let b = 0; b < count; b++) {
    if (ended[b] > since && high[b] >= floor && low[b] <= ceiling) found[length++] = b;
  }
  return found.subarray(0, length);
}

// Returns the blocks that were drawn as rectangles.
function drawBlocks(frame, side) {
  const visible = visibleBlocks(frame, side);
  const shapes =
    visible.length > MOST_RECTANGLES ? drawDensity(frame, side, visible) : [...visible];
  const { size, ended } = side.run.blocks;
  // Thin blocks are widened and so overlap. Those never freed must not be lost under the others.
  for (const b of [...shapes].sort((a, b) => (ended[a] === Infinity) - (ended[b] === Infinity))) {
    const box = blockBox(frame, side, b);
    const [left, top, right, bottom] = box;
    if (!size[b])
      frame.stroke(
        "edge",
        2,
        [
          [left, bottom],
          [right, bottom],
        ],
        [2, 3],
      );
    else frame.fill(ended[b] === Infinity ? "live" : "freed", ...box);
  }
  // Outlines go on afterwards, so that a block under an overlapping one can still be seen.
  // Thin blocks get none, or a crowd of them would take the outline's colour.
  for (const b of shapes) {
    const box = blockBox(frame, side, b);
    const across = Math.min(box[3] - box[1], box[2] - box[0]);
    if (size[b] && across >= THINNEST_OUTLINED)
      frame.outline("edge", across < 3 * THINNEST_OUTLINED ? 0.5 : 1, ...box);
  }
  return shapes;
}

// Hatches the blocks that findings name: from the finding on, or all of one that ended or leaked.
function drawHarm(frame, side) {
  const { run } = side;
  if (!run.listed.length) return;
  const pattern = hatching(frame);
  for (const finding of run.listed) {
    for (const block of harmedBlocks(finding)) {
      const [born, top, right, bottom] = blockBox(frame, side, block);
      if (bottom < frame.top || top > frame.bottom) continue;
      const isWhole = finding.isLeak || run.blocks.ended[block] <= finding.moment;
      const left = isWhole ? born : frame.x(finding.moment + 0.5);
      frame.fill("harmed", left, top, right, bottom, 0.85);
      frame.pen.fillStyle = pattern;
      frame.pen.fillRect(left, top, right - left, bottom - top);
      frame.outline("alarm", 1.5, left, top, right, bottom);
    }
  }
}

function hatching(frame) {
  const side = Math.ceil(HATCH_SPACING * devicePixelRatio);
  const pen = new OffscreenCanvas(side, side).getContext("2d");
  Object.assign(pen, { strokeStyle: frame.colour.alarm, lineWidth: devicePixelRatio * 0.8 });
  pen.moveTo(0, side);
  pen.lineTo(side, 0);
  pen.stroke();
  const pattern = frame.pen.createPattern(pen.canvas, "repeat");
  pattern.setTransform(new DOMMatrix().scale(1 / devicePixelRatio));
  return pattern;
}

// An address without a block is a line across the picture.
function drawSelection(frame, side) {
  if (side.block !== null) frame.outline("accent", 3, ...blockBox(frame, side, side.block));
  else if (side.address !== null) {
    const y = frame.yOf(side.address);
    frame.fill("accent", frame.left, y - 1, frame.right, y + 1);
  }
}

function labelBlocks(frame, side, shapes) {
  const { run } = side;
  for (const b of shapes) {
    const [left, top, right, bottom] = blockBox(frame, side, b);
    const [x, high, low] = [
      Math.max(left, frame.left) + 7,
      Math.max(top, frame.top),
      Math.min(bottom, frame.bottom),
    ];
    if (low - high < 13) continue;
    const name = blockTitle(run, b);
    const harm = run.listed.find(({ block, moment }) => block === b && moment > run.blocks.born[b]);
    const room = Math.min(harm ? frame.x(harm.moment + 0.5) : right, right, frame.right) - x - 3;
    const label = [`${name} ${byteSize(run.blocks.size[b])}`, name].find(
      (text) => frame.measure(text) <= room,
    );
    if (label) frame.text("ink", label, x, Math.min(high + 13, (high + low) / 2 + 1));
  }
}

// The smallest block at a point, or failing that within a few pixels of it.
function blockAtPoint(frame, side, x, y) {
  for (const reach of [0, 3]) {
    const time = { low: frame.timeAt(x - reach), high: frame.timeAt(x + reach) };
    const height = { low: frame.heightAt(y + reach), high: frame.heightAt(y - reach) };
    const near = visibleBlocks({ time, height }, side);
    const { size } = side.run.blocks;
    if (near.length) return near.reduce((a, b) => (size[b] <= size[a] ? b : a));
  }
  return null;
}
