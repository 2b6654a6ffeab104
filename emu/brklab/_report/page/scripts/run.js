// One run, and the questions that the picture and the panel ask of it.
// Moment m spans the times m to m + 1, and takes effect at m + 0.5.

const LISTED_FINDINGS = 100;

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
    const listed = Math.min(this.findings.rows, LISTED_FINDINGS);
    this.listed = Array.from({ length: listed }, (_, row) => this.#finding(row));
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
      blocks.ended[b] = blocks.age[b] < 0 ? Infinity : made + blocks.age[b];
    }
  }

  #finding(row) {
    const { findings, strings } = this;
    const moment = findings.moment[row];
    const address = findings.address[row] < 0 ? null : findings.address[row];
    return {
      number: row + 1,
      moment,
      address,
      block: address === null ? null : this.blockHolding(address, moment),
      check: strings[findings.check[row]],
      message: strings[findings.message[row]],
      stack: findings.stack[row],
    };
  }

  // The oldest block with this address in it that the moment found, made or freed.
  blockHolding(address, moment) {
    const { start, size, born, ended, rows } = this.blocks;
    for (let b = 0; b < rows && born[b] <= moment; b++) {
      if (ended[b] >= moment && start[b] <= address && address < start[b] + (size[b] || 1))
        return b;
    }
    return null;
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
  addressesAt(moment, ...moreBlocks) {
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
