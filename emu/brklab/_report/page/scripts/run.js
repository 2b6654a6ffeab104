// One run, and the questions that the picture and the panel ask of it.
// Moment m spans the times m to m + 1, and takes effect at m + 0.5.

class Run {
  constructor(contents) {
    Object.assign(this, contents);
    const { moments, breaks, origin } = this;
    this.length = moments.rows;
    this.rules = new Map(this.rules);
    this.start = origin.start[0];
    breaks.first = origin.top[0];
    this.cursors.first = origin.cursor[0] || null;
    this.#placeBlocks();
    this.calls = indicesWhere(this.length, (m) => moments.step[m]);
    this.failures = indicesWhere(this.length, (m) => this.hasFailed(m));
    this.refusals = indicesWhere(breaks.rows, (row) => breaks.error[row]);
    this.usage = measureUsage(this);
    this.listed = listedFindings(this);
    const refused = this.refusals.map((row) => breaks.moment[row]);
    this.troubles = Float64Array.from([
      ...this.findings.moment,
      ...refused,
      ...this.failures,
    ]).sort();
  }

  hasFailed(moment) {
    return !["", "interrupted"].includes(this.strings[this.moments.fate[moment]]);
  }

  #placeBlocks() {
    const { blocks, moments } = this;
    for (const name of ["start", "size", "born", "ended"])
      blocks[name] = new Float64Array(blocks.rows);
    for (let b = 0; b < blocks.rows; b++) {
      const made = blocks.made[b];
      const wanted = moments.size[made] * moments.count[made];
      blocks.start[b] = moments.result[made] + blocks.offset[b];
      blocks.size[b] = Math.min(wanted, 2 ** 32) - blocks.cut[b];
      blocks.born[b] = made + blocks.delay[b];
      blocks.ended[b] = blocks.age[b] ? made + blocks.age[b] : Infinity;
    }
  }

  // Each frame is a function and its place, innermost first.
  frames(stack, most) {
    const parts = this.stacks[stack];
    return Array.from({ length: Math.min(parts.length / 2, most) }, (_, i) => [
      this.strings[parts[2 * i]],
      this.strings[parts[2 * i + 1]],
    ]);
  }

  // A call's stack starts in the allocator. A call that brklab made has no other frame.
  caller(stack) {
    return this.frames(stack, 2).at(-1);
  }

  momentOfStep(step) {
    const moment = step ? this.moments.step.indexOf(step) : -1;
    return moment < 0 ? null : moment;
  }

  lifeOf(block) {
    const { born, ended } = this.blocks;
    return [born[block] + 0.5, Math.min(ended[block] + 0.5, this.length)];
  }

  holds(block, address) {
    const { start, size } = this.blocks;
    return start[block] <= address && address < start[block] + (size[block] || 1);
  }

  // Every block that ever has this address in it, oldest first.
  holdersOf(address) {
    if (this.lastHolders?.address !== address) {
      const holders = indicesWhere(this.blocks.rows, (b) => this.holds(b, address));
      this.lastHolders = { address, holders };
    }
    return this.lastHolders.holders;
  }

  liveAfter(moment) {
    const { born, ended } = this.blocks;
    return indicesWhere(firstAtLeast(born, moment + 1), (b) => ended[b] > moment);
  }

  blockMadeAt(moment) {
    const { blocks } = this;
    return this.rowsAt(blocks.born, moment).find((b) => !blocks.delay[b]) ?? null;
  }

  blockEndedAt(moment) {
    // An interrupted call's block ends where the call is stopped.
    const stopped = this.interruptions.stopped[this.interruptions.ended.indexOf(moment)];
    const block = this.moments.pointer[moment] ? this.blocks.ended.indexOf(stopped ?? moment) : -1;
    return block < 0 ? null : block;
  }

  // The rows of a sorted column of moments that equal `moment`.
  rowsAt(column, moment) {
    const first = firstAtLeast(column, moment);
    return Array.from({ length: firstAtLeast(column, moment + 1) - first }, (_, i) => first + i);
  }

  // Where the cursor or the break stood before one of its rows; null if it is not known yet.
  before(line, row) {
    return row ? line.value[row - 1] : line.first;
  }

  levelAfter(line, moment) {
    return this.before(line, firstAtLeast(line.moment, moment + 1));
  }

  request(row) {
    return this.breaks.value[row] + this.breaks.excess[row];
  }

  // The addresses that a moment concerns: its blocks, and the moves of both lines.
  addressesAt(moment, moreBlocks = []) {
    const { start, size } = this.blocks;
    const blocks = [this.blockMadeAt(moment), this.blockEndedAt(moment), ...moreBlocks];
    const edges = blocks.flatMap((b) => (b === null ? [] : [start[b], start[b] + size[b]]));
    const line = this.cursors.rows ? this.cursors : this.breaks;
    const moves = this.rowsAt(line.moment, moment).flatMap((row) => [
      this.before(line, row) ?? line.value[row],
      line.value[row],
    ]);
    const refused = this.rowsAt(this.breaks.moment, moment).filter((row) => this.breaks.error[row]);
    return [
      ...edges,
      ...moves,
      ...refused.flatMap((row) => [this.breaks.value[row], this.request(row)]),
    ];
  }
}
