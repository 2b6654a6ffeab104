// Draws blocks. Few or large ones are rectangles; a crowd of small ones becomes a density map.

const MOST_RECTANGLES = 2500;
const THINNEST = 2;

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
  for (const b of shapes) {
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
  for (const b of shapes) {
    const box = blockBox(frame, side, b);
    if (size[b]) frame.outline("edge", box[3] - box[1] < 5 ? 0.5 : 1, ...box);
  }
  return shapes;
}

// Shades each pixel by the share of it that blocks cover, and returns the blocks large enough to
// be rectangles. Corners go into a table of differences, so a block costs the same at any size.
function drawDensity(frame, { run, placed }, visible) {
  const { born, ended } = run.blocks;
  const { low, high } = placed;
  const { perMoment, perByte } = frame;
  const [width, tall] = [Math.ceil(frame.right - frame.left), Math.ceil(frame.bottom - frame.top)];
  const [since, ceiling, stride] = [frame.time.low - 0.5, frame.height.high, width + 2];
  const cover = new Float64Array(stride * (tall + 2));
  const corner = (x, y, sign) => {
    const across = x - (x | 0);
    const down = (y - (y | 0)) * sign;
    const at = (y | 0) * stride + (x | 0);
    cover[at] += (1 - across) * (sign - down);
    cover[at + 1] += across * (sign - down);
    cover[at + stride] += (1 - across) * down;
    cover[at + stride + 1] += across * down;
  };
  const large = [];
  for (let i = 0; i < visible.length; i++) {
    const b = visible[i];
    const left = Math.max((born[b] - since) * perMoment, 0);
    const right = Math.min((ended[b] - since) * perMoment, width);
    const top = Math.max((ceiling - high[b]) * perByte, 0);
    const bottom = Math.min((ceiling - low[b]) * perByte, tall);
    if (bottom - top >= 4 && right - left >= 4 && large.length < MOST_RECTANGLES) {
      large.push(b);
      continue;
    }
    corner(left, top, 1);
    corner(right, top, -1);
    corner(left, bottom, -1);
    corner(right, bottom, 1);
  }
  frame.pen.drawImage(shaded(cover, width, tall, frame.colour.edge), frame.left, frame.top);
  return large;
}

function shaded(cover, width, tall, colour) {
  const image = new ImageData(width, tall);
  const above = new Float64Array(width);
  for (let y = 0; y < tall; y++) {
    let across = 0;
    for (let x = 0; x < width; x++) {
      across += cover[y * (width + 2) + x];
      above[x] += across;
      // A lone small block still shows.
      if (above[x] > 1e-10) image.data[4 * (y * width + x) + 3] = 50 + 170 * above[x];
    }
  }
  const canvas = new OffscreenCanvas(width, tall);
  const pen = canvas.getContext("2d");
  pen.putImageData(image, 0, 0);
  Object.assign(pen, { globalCompositeOperation: "source-in", fillStyle: colour });
  pen.fillRect(0, 0, width, tall);
  return canvas;
}

// Hatches the block that a finding names, from the finding on.
function drawHarm(frame, side) {
  for (const { block, moment } of side.run.listed) {
    if (block === null) continue;
    const [born, top, right, bottom] = blockBox(frame, side, block);
    const left = side.run.blocks.ended[block] > moment ? frame.x(moment + 0.5) : born;
    frame.fill("harmed", left, top, right, bottom, 0.75);
    const tall = bottom - top;
    for (let x = left - tall; x < right; x += 8) {
      const [from, to] = [Math.max(x, left), Math.min(x + tall, right)];
      frame.stroke("alarm", 1, [
        [from, bottom - (from - x)],
        [to, bottom - (to - x)],
      ]);
    }
    frame.outline("alarm", 1.5, left, top, right, bottom);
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
