// A run's trials, as sections/table.py packs them. A column has its distinct labels in order, the
// numbers first, and a code for each row that indexes them. An empty label means no value.

async function unpack(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  const unzipped = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Uint8Array(await new Response(unzipped).arrayBuffer());
}

class Trials {
  static async read(packed) {
    const [text, planes, details] = await Promise.all([packed.text, packed.codes, packed.details].map(unpack));
    const parsed = (bytes) => JSON.parse(new TextDecoder().decode(bytes));
    return new Trials(parsed(text), planes, parsed(details));
  }

  constructor(columns, planes, details) {
    this.count = planes.length / 4 / columns.length;
    this.details = new Map(details);
    this.columns = columns.map((column, index) => {
      const codes = new Uint32Array(this.count);
      for (let byte = 0; byte < 4; byte++) {
        const plane = planes.subarray((4 * index + byte) * this.count);
        for (let row = 0; row < codes.length; row++) codes[row] |= plane[row] << (8 * byte);
      }
      return { ...column, codes, key: `${column.role} ${column.name}` };
    });
    this.numberColumn = this.columns.find((column) => column.role === "trial");
  }

  label(column, row) {
    return column.labels[column.codes[row]];
  }

  // -1 if the trial was thinned away.
  rowOf(number) {
    return this.numberColumn.codes.indexOf(this.numberColumn.labels.indexOf(String(number)));
  }

  // The rows that meet every term. A term is met if one of its columns has a label that it `passes`.
  matching(terms) {
    let rows = new Uint32Array(this.count).map((_, row) => row);
    for (const term of terms) {
      const tests = term.columns
        .map(({ codes, labels, numbers }) => ({
          codes,
          passes: labels.map((label, code) => term.passes(label.toLowerCase(), code < numbers)),
        }))
        .filter(({ passes }) => passes.includes(true));
      rows = rows.filter((row) => tests.some(({ codes, passes }) => passes[codes[row]]));
    }
    return rows;
  }

  // Rows with no value come last in either direction.
  sorted(rows, { codes, labels }, descending) {
    const absent = labels.indexOf("");
    const place = (row) => (codes[row] === absent ? labels.length : descending ? -codes[row] : codes[row]);
    return rows.sort((one, other) => place(one) - place(other) || one - other);
  }
}
