// Arithmetic that the other scripts share, and how numbers are written.

const GROUPED = new Intl.NumberFormat("en-US");

function clamp(value, low, high) {
  return Math.max(low, Math.min(high, value));
}

// The index of the first item of a sorted array that is at least `value`.
function firstAtLeast(sorted, value) {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (sorted[middle] < value) low = middle + 1;
    else high = middle;
  }
  return low;
}

function indicesWhere(count, test) {
  const found = [];
  for (let i = 0; i < count; i++) if (test(i)) found.push(i);
  return found;
}

function hex(value) {
  return `${value < 0 ? "-" : ""}0x${Math.abs(Math.round(value)).toString(16)}`;
}

function grouped(value) {
  return GROUPED.format(value);
}

function counted(count, noun) {
  return `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;
}

function byteSize(bytes) {
  const power = clamp(Math.floor(Math.log2(bytes) / 10), 0, 3);
  const amount = bytes / 1024 ** power;
  return `${Number(amount.toFixed(amount < 100 ? 1 : 0))} ${["B", "KiB", "MiB", "GiB"][power]}`;
}
