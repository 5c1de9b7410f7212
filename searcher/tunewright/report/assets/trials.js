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

function startsAlike(text, start) {
  return text.slice(0, start.length).toLowerCase() === start.toLowerCase();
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
    for (let rest = query.trim(); rest; ) {
      const term = this.#condition(rest) ?? this.#word(rest);
      const tests = term.columns
        .map(({ codes, labels, numbers }) => ({
          codes,
          passes: labels.map((label, code) => term.passes(label.toLowerCase(), code < numbers)),
        }))
        .filter(({ passes }) => passes.includes(true));
      rows = rows.filter((row) => tests.some(({ codes, passes }) => passes[codes[row]]));
      rest = term.rest.trimStart();
    }
    return rows;
  }

  // The first term, if it compares a column. Names and values may hold spaces, so they are looked up.
  #condition(query) {
    const comparison = ({ name }) => query.slice(name.length).match(/^\s*(<=|>=|!=|==?|<|>)\s*(.*)$/);
    const [column] = this.columns
      .filter((each) => startsAlike(query, each.name) && comparison(each))
      .sort((a, b) => b.name.length - a.name.length || query.startsWith(b.name) - query.startsWith(a.name));
    if (!column) return null;
    const [, operator, after] = comparison(column);
    let { length } = after.match(/^(\[[^\]]*\]|\S)*/)[0];
    for (const word of column.labels.slice(column.numbers)) {
      if (word.length > length && startsAlike(after, word) && !after[word.length]?.trim()) length = word.length;
    }
    const wanted = after.slice(0, length).toLowerCase().replaceAll(" ", "");
    const passes = (label, isNumber) => {
      if (!wanted) return true; // still being typed
      if (operator in COMPARISONS) return isNumber && COMPARISONS[operator](Number(label), Number(wanted));
      const equal = isNumber ? Number(label) === Number(wanted) : label.replaceAll(" ", "") === wanted;
      return equal !== (operator === "!=");
    };
    return { columns: [column], passes, rest: after.slice(length) };
  }

  // The first term, as text to find in any column.
  #word(query) {
    const [word] = query.match(/^\S+/);
    const wanted = word.toLowerCase();
    return { columns: this.columns, passes: (label) => label.includes(wanted), rest: query.slice(word.length) };
  }

  // Rows with no value come last in either direction.
  sorted(rows, { codes, labels }, descending) {
    const absent = labels.indexOf("");
    const place = (row) => (codes[row] === absent ? labels.length : descending ? -codes[row] : codes[row]);
    return rows.sort((one, other) => place(one) - place(other) || one - other);
  }
}
