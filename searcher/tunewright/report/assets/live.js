// Keeps the page up to date. It is changed in place, so that the reader's scroll, focus, sort,
// filter and open logs stay as they are.

const POLL_MS = 1000;
const ANSWER_MS = 3000;
// Building the page of a large run takes a while.
const BUILD_MS = 300_000;

// Returns the node to show: `shown` brought up to date, or else `fresh`.
function patch(shown, fresh) {
  if (shown?.nodeName !== fresh.nodeName) return fresh;
  if (shown.isEqualNode(fresh) || shown.matches?.("[data-scripted]")) return shown;
  if (shown.nodeType !== Node.ELEMENT_NODE) return fresh;
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open") continue;
    if (fresh.hasAttribute(name)) shown.setAttribute(name, fresh.getAttribute(name));
    else shown.removeAttribute(name);
  }
  const before = keyed(shown);
  arrange(shown, [...keyed(fresh)].map(([key, node]) => patch(before.get(key), node)));
  return shown;
}

// A child is known by its id, or else by its place after the last one that has an id.
function keyed(parent) {
  let [id, place] = ["", 0];
  return new Map(
    [...parent.childNodes].map((node) => {
      [id, place] = node.id ? [node.id, 0] : [id, place + 1];
      return [`${id} ${place}`, node];
    }),
  );
}

// Not every browser keeps what is being read still when something above it grows.
function holdingPlace(change) {
  const sections = [...document.querySelectorAll("header, section")];
  const inSight = (node) => node.getBoundingClientRect().bottom > 0 && node.getBoundingClientRect().top < innerHeight;
  const read =
    [...document.querySelectorAll(".cause[open]")].find(inSight) ??
    sections.find((section) => section.getBoundingClientRect().bottom > innerHeight / 3);
  const top = read?.getBoundingClientRect().top;
  change();
  if (scrollY && read?.isConnected) scrollBy(0, read.getBoundingClientRect().top - top);
}

async function every(milliseconds, act) {
  for (;;) {
    await new Promise((wake) => setTimeout(wake, milliseconds));
    if (!document.hidden) await act();
  }
}

// It is asked apart from the page, so that a slow build does not pass for a stalled server, nor delay the news.
async function showCourse() {
  let course, label;
  try {
    const response = await fetch("./", { method: "HEAD", signal: AbortSignal.timeout(ANSWER_MS) });
    course = response.headers.get("Run-Course");
    label = !course ? "The run cannot be read" : course === "running" ? "Live" : course[0].toUpperCase() + course.slice(1);
  } catch (error) {
    label = error.name === "TimeoutError" ? "The server is not answering" : "Disconnected";
  }
  const connection = document.getElementById("connection");
  connection.dataset.course = course ?? "unknown";
  if (connection.textContent !== label) connection.textContent = label;
}

// A click needs the same element under the pointer from its start to its end.
let pressed = false;
for (const type of ["pointerdown", "pointerup", "pointercancel", "contextmenu", "blur"]) {
  addEventListener(type, () => (pressed = type === "pointerdown"));
}

async function update() {
  const headers = { "If-None-Match": document.body.dataset.edition };
  const response = await fetch("./", { headers, signal: AbortSignal.timeout(BUILD_MS) }).catch(() => null);
  const text = response?.ok && (await response.text().catch(() => null));
  if (!text) return;
  const fresh = new DOMParser().parseFromString(text, "text/html");
  const trials = await readTrials(fresh);
  if (pressed) return;
  document.body.dataset.edition = fresh.body.dataset.edition;
  holdingPlace(() => {
    patch(document.querySelector("main"), fresh.querySelector("main"));
    fillTables(trials);
  });
}

every(POLL_MS, showCourse);
every(POLL_MS, update);
