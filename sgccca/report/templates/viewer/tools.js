// Small tools. Users' text only ever enters the page as text nodes.

const part = (name) => document.getElementById(`viewer-${name}`);

function draw(parent, tag, attributes = {}, text = "") {
  const shape = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
  shape.textContent = text;
  return parent.appendChild(shape);
}

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), className && { className });
  made.append(...children);
  return made;
}

const count = (n, one, many = `${one}s`) => `${n.toLocaleString("en")} ${n === 1 ? one : many}`;
const clamp = (value, low, high) => Math.max(low, Math.min(value, high));
const overlaps = (a, b) => a.x < b.x + b.w && b.x < a.x + a.w && a.y < b.y + b.h && b.y < a.y + a.h;

// The least of 1, 2, 5, 10, 20 and so on that reaches `least`.
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((factor) => power * factor >= least);
}

// The index of the last of the rising values that is at most `value`, or -1.
function lastUpTo(rising, value) {
  let low = 0, high = rising.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (rising[middle] <= value) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}

function nearestIn(rising, value) {
  const before = Math.max(lastUpTo(rising, value), 0);
  return rising[before + 1] - value < value - rising[before] ? before + 1 : before;
}
