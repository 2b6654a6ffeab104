// Draws what went wrong: findings, interruptions, refused brk calls and failed calls.

const MOST_CAPTIONS = 3;
const CAPTION_GAPS = Array.from({ length: 16 }, (_, i) => 24 + 16 * i);
const LANE = 13;

// Of items in time order, those in view, thinned to one in each `spacing` pixels.
function spaced(frame, items, momentOf, spacing) {
  let next = -Infinity;
  return items.filter((item) => {
    const moment = momentOf(item);
    if (moment < next || !frame.shows(moment)) return false;
    next = moment + spacing / frame.perMoment;
    return true;
  });
}

function drawCross(frame, x, y, radius) {
  for (const [colour, width, reach] of [
    ["paper", radius * 0.9, radius + 1],
    ["alarm", radius / 2, radius],
  ]) {
    for (const slope of [reach, -reach]) {
      frame.stroke(colour, width, [
        [x - reach, y - slope],
        [x + reach, y + slope],
      ]);
    }
  }
}

// A cross stands at the address asked for, on a dotted stem from the break. Returns the crosses.
function drawRefusals(frame, run, radius) {
  const { moment, value } = run.breaks;
  return spaced(frame, run.refusals, (row) => moment[row], 2 * radius).map((row) => {
    const x = frame.x(moment[row] + 0.5);
    const y = clamp(frame.yOf(run.request(row)), frame.top + radius, frame.bottom - radius);
    frame.stroke(
      "alarm",
      radius / 3,
      [
        [x, frame.yOf(value[row])],
        [x, y],
      ],
      [3, 3],
    );
    drawCross(frame, x, y, radius);
    return { row, x, y };
  });
}

function drawFindingLines(frame, run) {
  for (const { moment } of spaced(frame, run.listed, (finding) => finding.moment, 1)) {
    const x = frame.x(moment + 0.5);
    frame.stroke(
      "alarm",
      1,
      [
        [x, frame.top],
        [x, frame.bottom],
      ],
      [2, 4],
    );
  }
}

// A ring marks the address that the program misused. A line joins it to a block freed earlier.
function drawMisuses(frame, run) {
  for (const finding of run.listed) {
    const address = misusedAddress(run, finding);
    if (address === null) continue;
    const [x, y] = [frame.x(finding.moment + 0.5), frame.yOf(address)];
    const freed = frame.x(run.blocks.ended[finding.block] + 0.5);
    const line = [
      [freed, y],
      [x, y],
    ];
    if (freed < x) frame.stroke("alarm", 1.5, line, [5, 3]);
    frame.disc("alarm", x, y, 6);
    frame.disc("paper", x, y, 3);
  }
}

// A bracket spans the interrupted call, and the second caller's calls are shaded inside it.
function drawInterruptions(frame, { interruptions, strings }) {
  for (let row = 0; row < interruptions.rows; row++) {
    const [stopped, ended] = [interruptions.stopped[row], interruptions.ended[row]];
    const [left, right] = [frame.x(stopped + 0.5), frame.x(ended + 0.5)];
    const y = frame.bottom - 22;
    frame.fill("ink", frame.x(stopped + 1), frame.top, frame.x(ended), frame.bottom, 0.09);
    frame.stroke("ink", 1.5, [
      [left, y - 8],
      [left, y],
      [right, y],
      [right, y - 8],
    ]);
    const word = strings[interruptions.word[row]];
    const text = `second caller${word && `; fought over: ${word}`}`;
    const half = frame.measure(text, true) / 2 + 4;
    const middle = clamp((left + right) / 2, frame.left + half, frame.right - half);
    if (right > frame.left && left < frame.right) {
      frame.fill("paper", middle - half, y + 3, middle + half, y + 19, 0.85);
      frame.text(word ? "alarm" : "ink", text, middle, y + 11, { align: "center", bold: true });
    }
    if (word) {
      const level = frame.yOf(interruptions.address[row]);
      frame.stroke("alarm", 3, [
        [left, level],
        [right, level],
      ]);
    }
  }
}

// The lane above the picture. Returns the badges, which can be clicked.
function drawLane(frame, run) {
  const y = frame.top - LANE;
  for (const moment of spaced(frame, run.failures, (m) => m, 10)) {
    const x = frame.x(moment + 0.5);
    frame.stroke("ink", 1.5, [
      [x, y + 11],
      [x - 5, y + 2],
      [x + 5, y + 2],
      [x, y + 11],
    ]);
  }
  let taken = -Infinity;
  return run.listed
    .filter(({ moment }) => frame.shows(moment))
    .map((finding) => {
      const x = (taken = Math.max(frame.x(finding.moment + 0.5), taken + 20));
      frame.disc("alarm", x, y - 9, 9);
      frame.text("paper", finding.number, x, y - 8, { align: "center", bold: true });
      return { finding, x, y: y - 9 };
    });
}

// Says in the picture what the current finding and the refusals in view are.
function drawCaptions(frame, side, crosses) {
  const { run, finding } = side;
  const taken = crosses.map(({ x, y }) => [x - 12, y - 12, x + 12, y + 12]);
  if (finding && frame.shows(finding.moment)) {
    const box = finding.block === null ? null : blockBox(frame, side, finding.block);
    const addresses = run.addressesAt(finding.moment, harmedBlocks(finding)).slice(0, 100);
    const address = finding.address ?? addresses[0] ?? run.levelAfter(run.breaks, finding.moment);
    const y = box && misusedAddress(run, finding) === null ? box[1] : frame.yOf(address);
    const lines = [`${finding.number} ${finding.check}`, ...wrapped(finding.message, 40)];
    const anchor = [frame.x(finding.moment + 0.5), clamp(y, frame.top, frame.bottom)];
    // No caption may hide what the finding is about.
    const ys = addresses.map((address) => frame.yOf(address));
    taken.push([anchor[0] - 8, Math.min(y, ...ys) - 8, frame.right, Math.max(y, ...ys) + 8]);
    if (box && looksBack(run, finding)) taken.push(box);
    drawCaption(frame, lines, anchor, -1, taken);
  }
  if (crosses.length > MOST_CAPTIONS) return;
  for (const { row, x, y } of crosses) {
    const lines = refusalLines(run, row).flatMap((line) => wrapped(line, 40));
    drawCaption(frame, lines, [x, y], run.breaks.excess[row] < 0 ? 1 : -1, taken);
    drawCross(frame, x, y, 8);
  }
}

function wrapped(text, width) {
  const lines =
    text
      .slice(0, 5 * width)
      .match(new RegExp(`\\S.{0,${width - 1}}(?=\\s|$)|\\S{${width}}`, "g")) ?? [];
  return lines.length > 4 ? [...lines.slice(0, 3), `${lines[3]}…`] : lines;
}

// Puts a box at the nearest free place above (-1) or below (1) its anchor, or else on the other side.
function drawCaption(frame, lines, [x, y], preferred, taken) {
  const width = Math.max(...lines.map((line, i) => frame.measure(line, i === 0))) + 16;
  const tall = lines.length * 15 + 10;
  const left = clamp(x - width + 30, frame.left + 4, frame.right - width - 4);
  const box = [preferred, -preferred]
    .flatMap((way) => CAPTION_GAPS.map((gap) => (way < 0 ? y - gap - tall : y + gap)))
    .map((top) => [left, top, left + width, top + tall])
    .find(
      ([l, t, r, b]) =>
        t >= frame.top &&
        b <= frame.bottom &&
        taken.every((other) => r < other[0] || l > other[2] || b < other[1] || t > other[3]),
    );
  if (!box) return;
  taken.push(box);
  frame.stroke("alarm", 1.5, [
    [x, y],
    [clamp(x, box[0], box[2]), clamp(y, box[1], box[3])],
  ]);
  frame.fill("paper", ...box);
  frame.outline("alarm", 1.5, ...box);
  lines.forEach((line, i) =>
    frame.text(i ? "ink" : "alarm", line, left + 8, box[1] + 13 + 15 * i, { bold: !i }),
  );
}
