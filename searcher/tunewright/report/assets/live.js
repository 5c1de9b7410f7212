// Keeps the page up to date. It is changed in place, so that the reader's scroll, focus, sort,
// filter and open logs stay as they are.

const POLL_MS = 1000;

function patch(shown, fresh) {
  if (shown.nodeName !== fresh.nodeName) return shown.replaceWith(fresh);
  if (shown.isEqualNode(fresh) || shown.matches?.("[data-scripted]")) return;
  if (shown.nodeType !== Node.ELEMENT_NODE) return shown.replaceWith(fresh);
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open") continue;
    if (fresh.hasAttribute(name)) shown.setAttribute(name, fresh.getAttribute(name));
    else shown.removeAttribute(name);
  }
  patchChildren(shown, fresh);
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

function patchChildren(shown, fresh) {
  const [before, after] = [keyed(shown), keyed(fresh)];
  for (const [key, node] of before) if (!after.has(key)) node.remove();
  let cursor = shown.firstChild;
  for (const [key, node] of after) {
    const kept = before.get(key);
    if (kept && kept === cursor) cursor = cursor.nextSibling;
    else shown.insertBefore(kept ?? node, cursor);
    if (kept) patch(kept, node);
  }
}

// Not every browser keeps what is being read still when something above it grows.
function holdingPlace(change) {
  const sections = [...document.querySelectorAll("header, section")];
  const read = sections.find((section) => section.getBoundingClientRect().bottom > innerHeight / 3);
  const top = read?.getBoundingClientRect().top;
  change();
  if (scrollY && read?.isConnected) scrollBy(0, read.getBoundingClientRect().top - top);
}

async function follow() {
  const connection = document.getElementById("connection");
  let tag = document.body.dataset.edition;
  for (;;) {
    await new Promise((wake) => setTimeout(wake, POLL_MS));
    if (document.hidden) continue;
    const response = await fetch("./", { headers: { "If-None-Match": tag } }).catch(() => null);
    const text = await response?.text().catch(() => null);
    const connected = typeof text === "string" && response.status < 400;
    connection.className = connected ? "" : "lost";
    connection.textContent = connected ? "Live" : response ? "The run cannot be read" : "Disconnected";
    if (connected && response.ok) {
      const fresh = new DOMParser().parseFromString(text, "text/html");
      tag = fresh.body.dataset.edition;
      holdingPlace(() => patch(document.querySelector("main"), fresh.querySelector("main")));
      await fillTables();
    }
  }
}

follow();
