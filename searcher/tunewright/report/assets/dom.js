// Making and ordering elements.

// Strings among the children stay text.
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Makes these the parent's children. Moving a node takes its focus and its scrolling away, so the
// others move around the one that is in use.
function arrange(parent, nodes, inUse = nodes.find((node) => node.contains(document.activeElement))) {
  const wanted = new Set(nodes);
  for (const node of [...parent.childNodes]) if (!wanted.has(node)) node.remove();
  let cursor = parent.firstChild;
  for (const node of nodes) {
    if (node === cursor || (node === inUse && node.parentNode === parent)) cursor = node.nextSibling;
    else if (node.parentNode === parent && parent.moveBefore) parent.moveBefore(node, cursor);
    else parent.insertBefore(node, cursor);
  }
}
