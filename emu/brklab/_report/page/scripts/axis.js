// The address axis. A height is an address with the folds below it squeezed; it starts at 0.

const FOLD_SHARE = 0.14;
const ALL_FOLDS_SHARE = 0.7;

class Axis {
  constructor({ low, high, folds }, folded) {
    this.folds = folded ? folds : [];
    const rest = this.folds.reduce((sum, [from, to]) => sum - (to - from), high - low);
    const foldHeight = rest * Math.min(FOLD_SHARE, ALL_FOLDS_SHARE / this.folds.length);
    // Corners of the mapping. The pieces between them are in turn true to scale and folded.
    this.addresses = [low];
    this.heights = [0];
    for (const [from, to] of this.folds) {
      const foot = this.heights.at(-1) + from - this.addresses.at(-1);
      this.addresses.push(from, to);
      this.heights.push(foot, foot + foldHeight);
    }
    this.top = Math.max(this.height(high), 16);
  }

  height(address) {
    return convert(address, this.addresses, this.heights);
  }

  address(height) {
    return convert(height, this.heights, this.addresses);
  }

  isFolded(address) {
    return this.folds.some(([from, to]) => from < address && address < to);
  }

  // The heights of every block's edges, which each frame needs.
  place({ start, size, rows }) {
    const [low, high] = [new Float64Array(rows), new Float64Array(rows)];
    for (let b = 0; b < rows; b++) {
      low[b] = this.height(start[b]);
      high[b] = this.height(start[b] + size[b]);
    }
    return { low, high };
  }
}

function convert(value, from, to) {
  let i = from.length - 1;
  while (i > 0 && from[i] > value) i--;
  const slope = i % 2 ? (to[i + 1] - to[i]) / (from[i + 1] - from[i]) : 1;
  return to[i] + (value - from[i]) * slope;
}
