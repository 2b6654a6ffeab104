// Calls, blocks and moves in words. Calls are written as in a call script.

function blockName(run, block) {
  const { label, ordinal } = run.blocks;
  const lap = Math.floor(ordinal[block] / 26);
  return run.strings[label[block]] || String.fromCharCode(97 + (ordinal[block] % 26)) + (lap || "");
}

function blockTitle(run, block) {
  return (run.blocks.delay[block] ? "rest of " : "") + blockName(run, block);
}

function blockExtent(run, block) {
  const { start, size } = run.blocks;
  return `${counted(size[block], "byte")}, ${hex(start[block])} to ${hex(start[block] + size[block])}`;
}

function momentName(run, moment) {
  const step = run.moments.step[moment];
  return step ? `step ${grouped(step)}` : `event ${grouped(moment + 1)}`;
}

// An event outside any call is placed by the call before it.
function placeAmongSteps(run, moment) {
  const before = run.calls[firstAtLeast(run.calls, moment + 1) - 1] ?? moment;
  return (before === moment ? "" : "after ") + momentName(run, before);
}

function liveText({ usage }, moment) {
  return `${counted(usage.blocks[moment], "block")}, ${byteSize(usage.bytes[moment])}`;
}

function addressText(run, address, block) {
  const [offset, size] = [address - run.blocks.start[block], run.blocks.size[block]];
  let place = `${counted(offset, "byte")} into`;
  if (offset < 0) place = `${counted(-offset, "byte")} before`;
  else if (offset === 0) place = "the start of";
  else if (offset === size) place = "the first byte after";
  else if (offset > size) place = `${counted(offset - size, "byte")} after`;
  return `${hex(address)} is ${place} ${blockTitle(run, block)} (${counted(size, "byte")})`;
}

function callText(run, moment) {
  const { moments } = run;
  const kind = run.strings[moments.kind[moment]];
  const number = (value) => (Math.abs(value) < 2 ** 30 ? String(value) : hex(value));
  const size = number(moments.size[moment]);
  const pointer = pointerText(run, moment);
  const given = {
    __proto__: null, // the kind of a finding's own moment is any text
    alloc: size,
    reserve: size,
    reserve_at: `hint, ${size}`,
    reserve_aligned: `${size}, ${number(moments.alignment[moment])}`,
    sbrk: size,
    calloc: `${number(moments.count[moment])}, ${size}`,
    memalign: `${number(moments.alignment[moment])}, ${size}`,
    realloc: `${pointer}, ${number(moments.count[moment] * moments.size[moment])}`,
    free: pointer,
    trim: "",
    refuse_brk: "",
  }[kind];
  if (given === undefined) return kind;
  const made = run.blockMadeAt(moment);
  return `${made === null ? "" : `${blockName(run, made)} = `}${kind}(${given})`;
}

function pointerText(run, moment) {
  const pointer = run.moments.pointer[moment];
  if (!pointer) return "NULL";
  const block = run.blockEndedAt(moment);
  const { start, made } = run.blocks;
  if (block === null || start[block] > pointer) return hex(pointer);
  const offset = pointer - run.moments.result[made[block]];
  return blockName(run, block) + (offset ? ` + ${hex(offset)}` : "");
}

function moveText(name, from, to) {
  if (from === null) return `${name} starts at ${hex(to)}`;
  if (from === to) return `${name} stays at ${hex(to)}`;
  return `${name} ${hex(from)} → ${hex(to)} (${to < from ? "−" : "+"}${byteSize(Math.abs(to - from))})`;
}

function refusalLines(run, row) {
  const [request, top] = [run.request(row), run.breaks.value[row]];
  const distance = `${byteSize(Math.abs(request - top))} ${request < top ? "below" : "above"} the break`;
  return [`brk(${hex(request)}) refused`, distance, run.strings[run.breaks.error[row]]];
}

// What happened inside a moment, in order.
function happenings(run, moment) {
  const { breaks, cursors, notes } = run;
  const told = (table, tell) =>
    run.rowsAt(table.moment, moment).map((row) => ({
      order: table.order[row],
      stack: table.stack[row],
      ...tell(row),
    }));
  const move = (name, line, row) => ({
    text: moveText(name, run.before(line, row), line.value[row]),
  });
  const refusal = (row) => {
    const [call, distance, error] = refusalLines(run, row);
    return { text: `✕ ${call}, ${distance}: ${error}`, alarm: true };
  };
  return [
    ...told(breaks, (row) => (breaks.error[row] ? refusal(row) : move("break", breaks, row))),
    ...told(cursors, (row) => move("cursor", cursors, row)),
    ...told(notes, (row) => ({ text: run.strings[notes.text[row]] })),
  ].sort((a, b) => a.order - b.order);
}
