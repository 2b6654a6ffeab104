// Draws the cursor, the break, and the memory that the kernel has granted.

const MOST_GRANTS = 5000;

// A line's corners in view. Moves that share a pixel become one upright stroke over their range.
function linePoints(frame, run, line) {
  const { moment, value } = line;
  const end = firstAtLeast(moment, frame.time.high);
  let row = firstAtLeast(moment, frame.time.low - 1);
  let level = run.before(line, row);
  const points = level === null ? [] : [[frame.x(frame.time.low - 1), frame.yOf(level)]];
  while (row < end) {
    const x = frame.x(moment[row] + 0.5);
    const until = moment[row] + 1 / frame.perMoment;
    const from = level ?? value[row];
    let [lowest, highest] = [from, from];
    do {
      level = value[row++];
      lowest = Math.min(lowest, level);
      highest = Math.max(highest, level);
    } while (row < end && moment[row] < until);
    const turns = [highest, lowest].filter((address) => address !== from && address !== level);
    for (const address of [from, ...turns, level]) points.push([x, frame.yOf(address)]);
  }
  if (level !== null) points.push([frame.x(frame.time.high + 1), frame.yOf(level)]);
  return points;
}

function drawGranted(frame, run) {
  const { grants } = run;
  const count = firstAtLeast(grants.moment, frame.time.high);
  for (let row = 0; row < count && grants.rows <= MOST_GRANTS; row++) {
    const left = grants.moment[row] ? frame.x(grants.moment[row] + 0.5) : frame.left;
    const [top, bottom] = [grants.start[row] + grants.size[row], grants.start[row]].map((a) =>
      frame.yOf(a),
    );
    frame.fill(grants.revoked[row] ? "paper" : "granted", left, top, frame.right + 20, bottom);
  }
  const points = linePoints(frame, run, run.breaks);
  const floor = frame.yOf(run.start);
  frame.polygon("granted", [...points, [points.at(-1)[0], floor], [points[0][0], floor]]);
}

// The break is wide and dashed, so that it still shows where the cursor runs on top of it.
function drawLines(frame, run, weight) {
  frame.pen.lineJoin = "bevel";
  for (const [colour, line, width, dashes] of [
    ["break", run.breaks, 8, [4, 4]],
    ["cursor", run.cursors, 3, []],
  ]) {
    const points = linePoints(frame, run, line);
    const crowded = points.length > (frame.right - frame.left) / 2;
    const scale = crowded ? Math.min(weight, 0.4) : weight;
    frame.stroke(colour, width * scale, points, crowded ? [] : dashes.map((dash) => dash * scale));
  }
}

// Arrowheads where the cursor falls, once there is room to tell calls apart.
function drawFalls(frame, run) {
  const { moment, value } = run.cursors;
  if (frame.perMoment < 12) return;
  for (let m = Math.max(Math.floor(frame.time.low), 0); m < frame.time.high; m++) {
    const row = firstAtLeast(moment, m + 1) - 1;
    if (moment[row] !== m) continue;
    const [x, y] = [frame.x(m + 0.5), frame.yOf(value[row])];
    if (y - frame.yOf(run.levelAfter(run.cursors, m - 1) ?? value[row]) > 16) {
      frame.polygon("cursor", [
        [x - 7, y - 15],
        [x + 7, y - 15],
        [x, y],
      ]);
    }
  }
}

// Names each line in the right margin, where it leaves the picture.
function labelLines(frame, run) {
  const last = Math.floor(frame.time.high - 0.5);
  const ends = [
    ["break", run.breaks],
    ["cursor", run.cursors],
  ]
    .map(([name, line]) => [name, run.levelAfter(line, last)])
    .filter(([, level]) => level !== null)
    .map(([name, level]) => [name, frame.yOf(level)])
    .sort((a, b) => a[1] - b[1]);
  let taken = -Infinity;
  for (const [name, y] of ends) {
    if (y < frame.top || y > frame.bottom) continue;
    taken = Math.max(y, taken + 14);
    frame.text("ink", name, frame.right + 6, taken, { bold: true });
  }
}
