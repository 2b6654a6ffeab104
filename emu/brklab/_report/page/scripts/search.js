// Finds a step, an address or the next trouble, on either side of a scene.

function activeFirst({ active, panes }) {
  return [active, ...panes.filter((pane) => pane !== active)];
}

// Several findings may share a moment. Past the last trouble comes the first.
function goToTrouble(scene, way) {
  const { active, moment, length } = scene;
  const neighbour = active.finding && active.run.listed[active.finding.number - 1 + way];
  if (neighbour?.moment === moment) return scene.showFinding(active, neighbour);
  const nearest = activeFirst(scene)
    .filter(({ run }) => run.troubles.length)
    .map((pane) => {
      const { troubles, listed } = pane.run;
      const index =
        way > 0 ? firstAtLeast(troubles, moment + 1) : firstAtLeast(troubles, moment) - 1;
      const at = troubles.at(index % troubles.length);
      const finding = listed.filter((each) => each.moment === at).at(way > 0 ? 0 : -1);
      return { pane, at, finding, distance: (way * (at - moment) + length - 1) % length };
    })
    .sort((a, b) => a.distance - b.distance || !a.finding - !b.finding)[0];
  if (nearest?.finding) scene.showFinding(nearest.pane, nearest.finding);
  else if (nearest) scene.showMoment(nearest.pane, nearest.at);
}

// Takes a step's number, or an address in hex. Returns why it could not, if it could not.
function goToTyped(scene, text) {
  const number = Number(text.replace(/[\s,_]/g, "") || NaN);
  if (!Number.isInteger(number)) return "Type a step number, or an address that starts with 0x";
  return /^\s*0x/i.test(text) ? goToAddress(scene, number) : goToStep(scene, number);
}

// A run without calls has its events numbered instead.
function goToStep(scene, number) {
  for (const pane of activeFirst(scene)) {
    const { run } = pane;
    const moment = run.calls.length ? run.momentOfStep(number) : number - 1;
    if (moment === null || moment < 0 || moment >= run.length) continue;
    scene.showMoment(pane, moment);
    return "";
  }
  return `${scene.panes.length > 1 ? "Neither side has a" : "This run has no"} step ${number}`;
}

// Only a block that is live now is selected. The panel lists those that were, or will be.
function goToAddress(scene, address) {
  const sides = activeFirst(scene).map((pane) => {
    const { born, ended } = pane.run.blocks;
    const holders = pane.run.holdersOf(address);
    const live = holders.findLast((b) => born[b] <= pane.moment && pane.moment < ended[b]);
    return { pane, holders, block: live ?? null };
  });
  const best =
    sides.find(({ block }) => block !== null) ?? sides.find(({ holders }) => holders.length);
  if (!best) return `No block ever holds ${hex(address)}`;
  for (const { pane, block } of sides) pane.choose(block, address);
  if (best.block === null) scene.showAddress(best.pane, best.holders);
  else scene.showBlock(best.pane, best.block);
  return "";
}
