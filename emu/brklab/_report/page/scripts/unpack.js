// Reads a packed run: a line of JSON, then the columns that table.py wrote.

async function unpack(packed) {
  const stream = new Blob([fromBase64(packed)]).stream();
  const inflated = new Response(stream.pipeThrough(new DecompressionStream("deflate")));
  const bytes = new Uint8Array(await inflated.arrayBuffer());
  let at = bytes.indexOf(10) + 1;
  const { tables, ...contents } = JSON.parse(new TextDecoder().decode(bytes.subarray(0, at)));
  for (const [name, { rows, columns }] of Object.entries(tables)) {
    contents[name] = { rows };
    for (const column of columns) {
      contents[name][column.name] = unpackColumn(bytes.subarray(at), rows, column);
      at += rows * column.planes;
    }
  }
  return contents;
}

function fromBase64(text) {
  const characters = atob(text);
  const bytes = new Uint8Array(characters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = characters.charCodeAt(i);
  return bytes;
}

function unpackColumn(bytes, rows, { planes, differences }) {
  if (!planes) return new Uint8Array(rows);
  const values = new Float64Array(rows);
  let previous = 0;
  for (let row = 0; row < rows; row++) {
    let high = 0;
    for (let plane = planes - 1; plane > 0; plane--) high = high * 256 + bytes[plane * rows + row];
    const magnitude = high * 128 + (bytes[row] >> 1);
    const value = bytes[row] & 1 ? -magnitude - 1 : magnitude;
    previous = values[row] = differences ? previous + value : value;
  }
  return values;
}
