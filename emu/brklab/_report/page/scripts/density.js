// Draws a crowd of small blocks as a density map.

const FAINTEST_SHADE = 0.45;
const SHADES = 32;

let coverTable = new Float64Array(0);

// Shades each pixel by the share of it that freed and never freed blocks cover, each in its own
// colour, and returns the blocks large enough to be rectangles. Corners go into a table of
// differences, so a block costs the same at any size. A pixel has two cells: freed, never freed.
function drawDensity(frame, { run, placed }, visible) {
  const { born, ended } = run.blocks;
  const { low, high } = placed;
  const { perMoment, perByte } = frame;
  const [width, tall] = [Math.ceil(frame.right - frame.left), Math.ceil(frame.bottom - frame.top)];
  const [since, ceiling, stride] = [frame.time.low - 0.5, frame.height.high, 2 * (width + 2)];
  const cover = emptyCover(stride * (tall + 2));
  const corner = (kind, x, y, sign) => {
    const across = x - (x | 0);
    const down = (y - (y | 0)) * sign;
    const at = (y | 0) * stride + 2 * (x | 0) + kind;
    cover[at] += (1 - across) * (sign - down);
    cover[at + 2] += across * (sign - down);
    cover[at + stride] += (1 - across) * down;
    cover[at + stride + 2] += across * down;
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
    const kind = ended[b] === Infinity ? 1 : 0;
    corner(kind, left, top, 1);
    corner(kind, right, top, -1);
    corner(kind, left, bottom, -1);
    corner(kind, right, bottom, 1);
  }
  const image = shaded(cover, stride, width, tall, shadeTable(frame.colour));
  frame.pen.drawImage(image, frame.left, frame.top);
  return large;
}

// The table is kept between frames, because a fresh one costs more than filling it does.
function emptyCover(length) {
  if (coverTable.length < length) coverTable = new Float64Array(length);
  return coverTable.fill(0, 0, length);
}

// The pixel for each shade of never freed blocks over each shade of freed ones.
function shadeTable(colours) {
  const [freed, live] = [colours.freed, colours.live].map((colour) =>
    [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16)),
  );
  const opacity = (shade) => shade && FAINTEST_SHADE + ((1 - FAINTEST_SHADE) * shade) / SHADES;
  const bytes = new Uint8ClampedArray(4 * (SHADES + 1) ** 2);
  for (let at = 1; at < bytes.length / 4; at++) {
    const over = opacity(Math.floor(at / (SHADES + 1)));
    const alpha = over + opacity(at % (SHADES + 1)) * (1 - over);
    for (let i = 0; i < 3; i++) bytes[4 * at + i] = freed[i] + ((live[i] - freed[i]) * over) / alpha;
    bytes[4 * at + 3] = 255 * alpha;
  }
  return new Uint32Array(bytes.buffer);
}

// A lone small block still shows.
function shadeOf(share) {
  return share < 1e-10 ? 0 : share >= 1 ? SHADES : ((share * SHADES) | 0) + 1;
}

function shaded(cover, stride, width, tall, shades) {
  const image = new ImageData(width, tall);
  const pixels = new Uint32Array(image.data.buffer);
  const above = new Float64Array(2 * width);
  for (let y = 0; y < tall; y++) {
    let freed = 0;
    let live = 0;
    for (let x = 0; x < width; x++) {
      freed += cover[y * stride + 2 * x];
      live += cover[y * stride + 2 * x + 1];
      const under = shadeOf((above[2 * x] += freed));
      const over = shadeOf((above[2 * x + 1] += live));
      pixels[y * width + x] = shades[over * (SHADES + 1) + under];
    }
  }
  const canvas = new OffscreenCanvas(width, tall);
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}
