// A run's findings, and the blocks that each concerns, the most likely first.

const LISTED_FINDINGS = 100;

function listedFindings(run) {
  const { findings, related, suspects, strings } = run;
  const madeIn = blocksMadeIn(run, suspects.step);
  return Array.from({ length: Math.min(findings.rows, LISTED_FINDINGS) }, (_, row) => {
    const [moment, check] = [findings.moment[row], strings[findings.check[row]]];
    const address = findings.address[row] < 0 ? null : findings.address[row];
    // A block that was freed in parts has several rows.
    const named = run.rowsAt(suspects.finding, row).flatMap((at) => {
      const parts = madeIn.get(suspects.step[at]).filter((b) => run.blocks.born[b] <= moment);
      return parts.findLast((b) => run.holds(b, address)) ?? parts.slice(-1);
    });
    const blocks = named.length || address === null ? named : blocksAt(run, address, moment);
    const places = run
      .rowsAt(related.finding, row)
      .map((at) => ({ caption: strings[related.caption[at]], stack: related.stack[at] }));
    return {
      number: row + 1,
      moment,
      address,
      check,
      blocks,
      block: blocks[0] ?? null,
      isGuess: !named.length && blocks.length > 1,
      isLeak: check === "leak",
      message: strings[findings.message[row]],
      stack: findings.stack[row],
      related: places.length ? places : placesOfFreed(run, blocks[0], moment),
    };
  });
}

function blocksMadeIn({ blocks, moments }, steps) {
  const found = new Map(Array.from(steps, (step) => [step, []]));
  for (let b = 0; found.size && b < blocks.rows; b++)
    found.get(moments.step[blocks.made[b]])?.push(b);
  return found;
}

// For a finding that names no block. A stale pointer may be to any block that began where it
// points, and the block that now lies around that address is no more than a bystander.
function blocksAt(run, address, moment) {
  const { start, born, ended } = run.blocks;
  const holders = run.holdersOf(address).filter((b) => born[b] <= moment);
  const isStray = run.moments.pointer[moment] === address && run.blockEndedAt(moment) === null;
  const live = holders.filter((b) => ended[b] >= moment);
  const exact = holders.filter((b) => start[b] === address).reverse();
  if (isStray && exact.length && ended[exact[0]] < moment) return exact;
  if (live.length) return live.slice(0, 1);
  return isStray || !run.moments.step[moment] ? holders.slice(-1) : [];
}

function placesOfFreed(run, block, moment) {
  const { made, ended } = run.blocks;
  if (block === undefined || ended[block] >= moment) return [];
  const place = (verb, at) => ({
    caption: `${blockTitle(run, block)} was ${verb} in ${momentName(run, at)}`,
    stack: run.moments.stack[at],
  });
  return [place("freed", ended[block]), place("allocated", made[block])];
}

// The blocks that are hatched. A leak concerns all of its blocks; others only may.
function harmedBlocks({ blocks, isLeak }) {
  return isLeak ? blocks : blocks.slice(0, 1);
}

// Whether a finding is about the whole life of its block, and not what happens to it from then on.
function looksBack(run, { block, moment, isLeak }) {
  return block !== null && (isLeak || run.blocks.ended[block] < moment);
}

// The address that the program wrongly touched or freed; null for the allocator's own faults.
function misusedAddress(run, finding) {
  const byProgram = !run.moments.step[finding.moment] || finding.check === "bad-free";
  return byProgram && !finding.isLeak && finding.block !== null ? finding.address : null;
}
