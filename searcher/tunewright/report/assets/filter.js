// Reads the table's filter. A term that makes no sense has a `fault`, which says why, in place of a test.

const COMPARISONS = {
  "<": (a, b) => a < b,
  "<=": (a, b) => a <= b,
  ">": (a, b) => a > b,
  ">=": (a, b) => a >= b,
};
const OPERATORS = "=, !=, <, <=, > or >=";
const LISTED_VALUES = 8;

function plain(text) {
  return text.toLowerCase().replaceAll(" ", "");
}

function startsAlike(text, start) {
  return text.slice(0, start.length).toLowerCase() === start.toLowerCase();
}

function termsOf(query, columns) {
  const terms = [];
  for (let rest = query.trim(); rest; ) {
    const term = comparisonAt(rest, columns) ?? wordAt(rest, columns, terms.length > 0);
    terms.push(term);
    rest = term.rest.trimStart().replace(/^(and\s|&&?|,)\s*/i, "");
  }
  return terms;
}

// The first term, if it compares a column. Names and values may hold spaces, so they are looked up.
function comparisonAt(query, columns) {
  const comparison = ({ name }) => query.slice(name.length).match(/^\s*(<=|>=|!=|==?|<|>)\s*(.*)$/);
  const [column] = columns
    .filter((each) => startsAlike(query, each.name) && comparison(each))
    .sort((a, b) => b.name.length - a.name.length || query.startsWith(b.name) - query.startsWith(a.name));
  if (!column) return null;
  const [, operator, after] = comparison(column);
  const words = column.labels.slice(column.numbers).filter(Boolean);
  let { length } = after.match(/^("[^"]*"|'[^']*'|(\[[^\]]*\]|(?!&&|,(\s|$))\S)*)/)[0];
  for (const word of words) {
    if (word.length > length && startsAlike(after, word) && !after[word.length]?.trim()) length = word.length;
  }
  const [typed, rest] = [after.slice(0, length), after.slice(length)];
  const value = words.includes(typed) ? typed : typed.replace(/^(["'])(.+)\1$/, "$2");
  const fault = comparisonFault(column, words, operator, value);
  if (fault) return { fault, rest };
  const wanted = plain(value);
  const passes = (label, isNumber) => {
    if (operator in COMPARISONS) return isNumber && COMPARISONS[operator](Number(label), Number(wanted));
    const equal = isNumber ? Number(label) === Number(wanted) : plain(label) === wanted;
    return equal !== (operator === "!=");
  };
  const isUnknown = Number.isNaN(Number(wanted)) && !words.some((word) => plain(word) === wanted);
  const known = words.slice(0, LISTED_VALUES).join(", ") + (words.length > LISTED_VALUES ? ", …" : "");
  const hint = isUnknown ? `No trial has “${value}” as its ${column.name}; they have ${known}.` : null;
  return { columns: [column], passes, hint, rest };
}

function comparisonFault({ name, numbers }, words, operator, value) {
  if (!value) return `“${name}${operator}” needs a value.`;
  const [stray] = value.match(/^[<>=!]*/);
  if (stray && !words.some((word) => startsAlike(word, value))) {
    return `“${operator}${stray}” is no comparison; use ${OPERATORS}.`;
  }
  if (operator in COMPARISONS && !numbers) return `“${name}” holds no numbers; compare it with = or !=.`;
  if ((operator in COMPARISONS || !words.length) && Number.isNaN(Number(value))) {
    return `“${value}” is not a number, which “${name}${operator}” needs.`;
  }
  return null;
}

// The first term, as text to find in any column.
function wordAt(query, columns, followsAnother) {
  const [word] = query.match(/^\S+/);
  const [wanted, rest] = [word.toLowerCase(), query.slice(word.length)];
  if (followsAnother && rest && /^(or|\|\|?)$/.test(wanted)) {
    return { fault: `There is no “${word}”: a trial must meet every term.`, rest: "" };
  }
  const occurs = (text) => columns.some(({ labels }) => labels.some((label) => label.toLowerCase().includes(text)));
  const [term, name] = query.match(/^([^\s<>=!]*)\s*(?:[<>=]|!=)[<>=!]*\s*\S*/) ?? [];
  // An error's text may hold what looks like a comparison.
  if (term && !occurs(term.toLowerCase())) {
    const fault = name && Number.isNaN(Number(name)) ? `There is no column “${name}”.` : `“${term}” must start with a column.`;
    return { fault: `${fault} The columns are ${columns.map((each) => each.name).join(", ")}.`, rest: query.slice(term.length) };
  }
  const hint = occurs(wanted) ? null : `No trial has “${word}” in any column. To compare a column, use ${OPERATORS}.`;
  return { columns, passes: (label) => label.includes(wanted), hint, rest };
}
