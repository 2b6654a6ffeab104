// What the keys and the buttons do to a scene.

const ACTIONS = {
  previous: (scene, far) => scene.goTo(scene.moment - (far ? 10 : 1)),
  next: (scene, far) => scene.goTo(scene.moment + (far ? 10 : 1)),
  first: (scene) => scene.goTo(0),
  last: (scene) => scene.goTo(scene.length - 1),
  nextTrouble: (scene) => goToTrouble(scene, 1),
  previousTrouble: (scene) => goToTrouble(scene, -1),
  blockAbove: (scene) => selectNeighbour(scene, 1),
  blockBelow: (scene) => selectNeighbour(scene, -1),
  made: (scene) => goToBlockEnd(scene, "made"),
  freed: (scene) => goToBlockEnd(scene, "ended"),
  clear: (scene) => scene.selectBlock(scene.active, null),
  focus: (scene) =>
    scene.active.block === null
      ? scene.showMoment(scene.active, scene.moment)
      : scene.showBlock(scene.active, scene.active.block),
  zoomIn: (scene) => scene.zoom(2),
  zoomOut: (scene) => scene.zoom(0.5),
  whole: (scene) => [scene.time, scene.height].forEach((span) => span.showAll()),
  panLeft: (scene) => scene.time.pan(-0.2),
  panRight: (scene) => scene.time.pan(0.2),
  panUp: (scene) => scene.height.pan(0.2),
  panDown: (scene) => scene.height.pan(-0.2),
  fold: (scene) => scene.fold(!scene.folded),
  theme: switchTheme,
  totals: (scene) => showTotals(scene.active, "function"),
  search: () => document.querySelector("#go").select(),
  help: () => document.querySelector("#help").showModal(),
  source: () => document.querySelector("#source")?.showModal(),
};

const KEYS = {
  arrowleft: "previous",
  arrowright: "next",
  home: "first",
  end: "last",
  n: "nextTrouble",
  p: "previousTrouble",
  arrowup: "blockAbove",
  arrowdown: "blockBelow",
  "[": "made",
  "]": "freed",
  escape: "clear",
  z: "focus",
  "+": "zoomIn",
  "=": "zoomIn",
  "-": "zoomOut",
  0: "whole",
  a: "panLeft",
  d: "panRight",
  w: "panUp",
  s: "panDown",
  f: "fold",
  t: "theme",
  b: "totals",
  g: "search",
  l: "source",
  "?": "help",
};

function goToBlockEnd(scene, column) {
  const { run, block } = scene.active;
  if (block !== null) scene.goTo(run.blocks[column][block]);
}

// With nothing selected, the first press takes the current call's own block.
function selectNeighbour(scene, way) {
  const { run, block, moment } = scene.active;
  const { start } = run.blocks;
  const order = (a, b) => way * (start[a] - start[b] || a - b);
  const own = block === null ? (run.blockMadeAt(moment) ?? run.blockEndedAt(moment)) : null;
  const beyond = run.liveAfter(moment).filter((b) => block === null || order(b, block) > 0);
  const nearest = beyond.length ? beyond.reduce((a, b) => (order(a, b) < 0 ? a : b)) : block;
  scene.selectBlock(scene.active, own ?? nearest);
}
