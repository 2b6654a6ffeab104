// How much memory a run has live, and which code asked for it. Sizes are as they were asked for.

// The blocks and bytes that are live after each moment, and the first moment with the most bytes.
function measureUsage({ blocks: { born, ended, size, rows }, length }) {
  const [blocks, bytes] = [new Int32Array(length), new Float64Array(length)];
  for (let b = 0; b < rows; b++) {
    blocks[born[b]]++;
    bytes[born[b]] += size[b];
    if (ended[b] === Infinity) continue;
    blocks[ended[b]]--;
    bytes[ended[b]] -= size[b];
  }
  let peak = 0;
  for (let m = 1; m < length; m++) {
    blocks[m] += blocks[m - 1];
    bytes[m] += bytes[m - 1];
    if (bytes[m] > bytes[peak]) peak = m;
  }
  return { blocks, bytes, peak };
}

// The frames that stand for a stack in each kind of total.
const GROUPINGS = {
  function: (run, stack) => {
    const [name, place] = run.caller(stack);
    return [[name.replace(/\+0x\w+$/, ""), place.replace(/:\d+$|^0x\w+$/, "")]];
  },
  line: (run, stack) => [run.caller(stack)],
  stack: (run, stack) => {
    const frames = run.frames(stack, MOST_FRAMES);
    return frames.length > 1 ? frames.slice(1) : frames;
  },
};

// A total for each group of stacks. `kept` lists its blocks that are never freed.
function totalsBy(run, grouping) {
  const { made, born, ended, size, delay, rows } = run.blocks;
  const { peak } = run.usage;
  const [totals, ofStack] = [new Map(), new Array(run.stacks.length)];
  const totalOf = (stack) => {
    const frames = GROUPINGS[grouping](run, stack);
    const key = JSON.stringify(frames);
    if (!totals.has(key))
      totals.set(key, { frames, blocks: 0, bytes: 0, atPeak: 0, keptBytes: 0, kept: [] });
    return totals.get(key);
  };
  for (let b = 0; b < rows; b++) {
    const stack = run.moments.stack[made[b]];
    const total = (ofStack[stack] ??= totalOf(stack));
    // What a partial free leaves was counted when it was made.
    if (!delay[b]) {
      total.blocks++;
      total.bytes += size[b];
    }
    if (born[b] <= peak && ended[b] > peak) total.atPeak += size[b];
    if (ended[b] === Infinity) {
      total.keptBytes += size[b];
      total.kept.push(b);
    }
  }
  return [...totals.values()];
}
