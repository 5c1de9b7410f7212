// A run's trials, as sections/table.py packs them. A column has its distinct labels in order, the
// numbers first, and a code for each row that indexes them. An empty label means no value.

const COMPARISONS = {
  "<": (a, b) => a < b,
  "<=": (a, b) => a <= b,
  ">": (a, b) => a > b,
  ">=": (a, b) => a >= b,
};

async function unpack(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  const unzipped = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Uint8Array(await new Response(unzipped).arrayBuffer());
}

class Trials {
  static async read(packed) {
    const [text, planes] = await Promise.all([packed.text, packed.codes].map(unpack));
    return new Trials(JSON.parse(new TextDecoder().decode(text)), planes);
  }

  constructor({ columns, details }, planes) {
    this.count = planes.length / 4 / columns.length;
    this.details = new Map(details);
    this.columns = columns.map((column, index) => {
      const codes = new Uint32Array(this.count);
      for (let byte = 0; byte < 4; byte++) {
        const plane = planes.subarray((4 * index + byte) * this.count);
        for (let row = 0; row < codes.length; row++) codes[row] |= plane[row] << (8 * byte);
      }
      // A parameter may share its name with a metric.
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

  // The rows that meet every term of the query.
  matching(query) {
    let rows = new Uint32Array(this.count).map((_, row) => row);
    const terms = query.replace(/\s*(<=|>=|!=|==?|<|>)\s*/g, "$1").split(/\s+/);
    for (const term of terms.filter(Boolean)) {
      const tests = this.#tests(term.toLowerCase()).filter(({ passes }) => passes.includes(true));
      rows = rows.filter((row) => tests.some(({ codes, passes }) => passes[codes[row]]));
    }
    return rows;
  }

  // For each column that the term concerns, which of its labels pass.
  #tests(term) {
    const [, name, operator, wanted] = term.match(/^(.+?)(<=|>=|!=|==?|<|>)(.*)$/) ?? [];
    const named = this.columns.filter((column) => column.name.toLowerCase() === name);
    const passes = (label, isNumber) => {
      if (!named.length) return label.includes(term);
      if (!wanted) return true; // still being typed
      if (operator in COMPARISONS) return isNumber && COMPARISONS[operator](Number(label), Number(wanted));
      const equal = isNumber ? Number(label) === Number(wanted) : label.replaceAll(" ", "") === wanted;
      return equal !== (operator === "!=");
    };
    return (named.length ? named : this.columns).map(({ codes, labels, numbers }) => ({
      codes,
      passes: labels.map((label, code) => passes(label.toLowerCase(), code < numbers)),
    }));
  }

  // Rows with no value come last in either direction.
  sorted(rows, { codes, labels }, descending) {
    const absent = labels.indexOf("");
    const place = (row) => (codes[row] === absent ? labels.length : descending ? -codes[row] : codes[row]);
    return rows.sort((one, other) => place(one) - place(other) || one - other);
  }
}
