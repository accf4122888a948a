// Light enough for dark numbers, and none of them the red of an error.
const PALETTE = [
  "#55aaff", "#ff9d42", "#4fd67a", "#ff8ad8", "#f2ea55", "#3fe0e6", "#b48cff", "#cfa37a",
  "#b6ec5a", "#ffc6bd", "#bcd2ff", "#2bb5a0", "#ea6bff", "#ffffff", "#b0b040", "#b8f5d6",
];
const LEFT_OUT = "#aab1bd";
const TITLE = 18, TAG = 13, GAP = 6, REACH = 3; // pixels
const WEAKEST_RIVAL = 0.02, FARTHEST_RIVAL = 2; // a pair score, and metres

const part = (name) => document.getElementById(`viewer-${name}`);
const root = part("root"), slider = part("slider"), stage = root.querySelector(".stage");

let data; // the recording that is shown
let scene; // its frame that is shown
let panels, ground;
let pinned = null, pointed = null; // keys of `data.people`
let enlarged = null; // a camera's index, or "map"
let timer = null;

// Small tools. Users' text only ever enters the page as text nodes.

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
const percent = (value) => `${Math.floor(100 * value + 1e-6)}%`;
const clamp = (value, low, high) => Math.max(low, Math.min(value, high));
const nameOf = (key) => data.people[key].name;
const cameraNames = (boxes) => boxes.map(({ camera }) => data.cameras[camera].name).join(", ");
const mark = (kind) => element("span", `mark ${kind}`, kind === "error" ? "×" : "?");

function colourOf(key) {
  if (key < 0) return LEFT_OUT;
  const { colour } = data.people[key];
  return PALETTE[colour] ?? `oklch(${[0.72, 0.86, 0.79][colour % 3]} 0.14 ${45 + (colour * 191.6) % 310})`;
}

function chip(key) {
  const made = element("span", "chip", nameOf(key));
  made.style.background = colourOf(key);
  return made;
}

// One frame.

const isDoubtful = (confidence) => confidence !== null && confidence < data.doubtful;
const errorsAt = (place) => data.frames[place].boxes.filter(([, , error]) => error).length;
const doubtsAt = (place) => data.frames[place].people.filter((row) => isDoubtful(row[2])).length;

function readScene(place) {
  const { frame, people: personRows, boxes: boxRows } = data.frames[place];
  const people = new Map(personRows
    .sort((a, b) => nameOf(a[3]).localeCompare(nameOf(b[3]), "en", { numeric: true }))
    .map(([x, y, confidence, key, cluster, rival, score]) => [key, {
      key, confidence, cluster, rival, score, boxes: [],
      place: x === null || y === null ? null : [x, y],
      doubtful: isDoubtful(confidence),
    }]));
  const boxes = boxRows.map(([key, camera, error, x, y, w, h, label]) =>
    ({ key, camera, x, y, w, h, label, error: data.errors[error] }));
  for (const box of boxes) people.get(box.key)?.boxes.push(box);
  return { place, frame, people, boxes };
}

// The person with the best pair score; failing that, the nearest on the ground.
function rivalOf({ key, rival, score, place }) {
  if (rival !== null && score >= WEAKEST_RIVAL) return { key: rival, how: `score ${score.toFixed(2)}` };
  let best = null, least = FARTHEST_RIVAL;
  for (const other of scene.people.values()) {
    if (other.key === key || !place || !other.place) continue;
    const metres = Math.hypot(place[0] - other.place[0], place[1] - other.place[1]);
    if (metres < least) [best, least] = [other, metres];
  }
  return best && { key: best.key, how: `${least.toFixed(1)} m away` };
}

// The person who holds the right boxes of a label.
const ownerOf = (label, boxes = scene.boxes) =>
  label ? boxes.find((box) => box.label === label && ["", "switch"].includes(box.error))?.key : undefined;

function formerOwnerOf(label) {
  for (let place = scene.place - 1; place >= 0; place--) {
    const key = ownerOf(label, readScene(place).boxes);
    if (key !== undefined) return key;
  }
}

function explainErrors(boxes) {
  const alike = new Map();
  for (const box of boxes.filter(({ error }) => error)) {
    const cause = JSON.stringify([box.key, box.error, box.label]);
    alike.set(cause, [...alike.get(cause) ?? [], box]);
  }
  return [...alike.values()].map((wrong) => {
    const { key, error, label } = wrong[0], where = cameraNames(wrong), owner = ownerOf(label);
    const truth = owner === undefined ? `label ${label}` : chip(owner);
    const former = error === "switch" ? formerOwnerOf(label) : undefined;
    const words = error === "missed" ? [truth, ` is left out in ${where}`]
      : error === "false" ? [chip(key), ` in ${where} is a false box`]
      : error === "switch" ? [chip(key), " was ", [undefined, key].includes(former) ? "another track" : chip(former), " before"]
      : [chip(key), ` in ${where} is really `, truth];
    return element("span", "finding", mark("error"), ...words);
  });
}

function show(place) {
  scene = readScene(clamp(place, 0, data.frames.length - 1));
  slider.value = scene.place;
  const time = data.fps ? ` · ${(scene.frame / data.fps).toFixed(1)} s` : "";
  part("status").textContent = `Frame ${scene.frame}${time} · ${count(scene.people.size, "person", "people")}`
    + ` · ${count(scene.boxes.length, "box", "boxes")}`;
  for (const button of root.querySelectorAll("[data-frame]")) {
    button.setAttribute("aria-current", Number(button.dataset.frame) === scene.frame);
  }
  panels.forEach(({ picture }, index) => {
    const address = data.cameras[index].pictures?.[scene.place];
    if (address) picture.setAttribute("href", address);
    else picture.removeAttribute("href");
  });
  paint();
}

function paint() {
  // The pinned person stays bright, and so do their rival and the boxes that truly are theirs.
  const person = scene.people.get(pinned), rival = person?.doubtful ? rivalOf(person)?.key : null;
  const labels = new Set(person?.boxes.map(({ label }) => label).filter(Boolean));
  const emphasis = (key, label) => {
    if (key === pinned || key === pointed) return "picked";
    return !person || key === rival || labels.has(label) ? "" : "faded";
  };
  panels.forEach((panel, index) => paintCamera(panel, scene.boxes.filter((box) => box.camera === index), emphasis));
  if (ground) paintMap(emphasis);
  paintList();
  paintDetail();
}

function pin(key) {
  pinned = key;
  paint();
  drawTimeline();
  const row = part("people").querySelector(".picked"), list = root.querySelector(".roster");
  if (row) list.scrollTop = clamp(list.scrollTop, row.offsetTop + row.offsetHeight - list.clientHeight, row.offsetTop - 24);
}

function point(key) {
  if (key === pointed) return;
  pointed = key;
  paint();
}

// The cameras. They are drawn in the screen's pixels, so that numbers keep their size.

const overlaps = (a, b) => a.x < b.x + b.w && b.x < a.x + a.w && a.y < b.y + b.h && b.y < a.y + a.h;

function paintCamera(panel, boxes, emphasis) {
  const { layer, scale, width, height } = panel;
  layer.replaceChildren();
  const shapes = boxes
    .map((box) => ({ ...box, x: box.x * scale, y: box.y * scale, w: box.w * scale, h: box.h * scale, look: emphasis(box.key, box.label) }))
    .sort((a, b) => a.w * a.h - b.w * b.h);
  for (const { key, x, y, w, h, error, look } of shapes.toReversed()) {
    const kind = key < 0 ? "left-out" : scene.people.get(key).boxes.length === 1 ? "alone" : "";
    const group = draw(layer, "g", { class: `box ${kind} ${error && "wrong"} ${look}`, color: colourOf(key) });
    if (key >= 0) group.dataset.person = nameOf(key);
    for (const line of ["edge", "outline"]) draw(group, "rect", { class: line, x, y, width: w, height: h });
  }

  // A number takes the first free corner of its box. In a crowd, those that matter come first.
  const urgency = ({ key, error }) => 2 * (key === pinned) + (error !== "");
  const tags = [];
  for (const box of shapes.filter(({ key }) => key >= 0).sort((a, b) => urgency(b) - urgency(a))) {
    if (box.x > width || box.y > height || box.x + box.w < 0 || box.y + box.h < 0) continue;
    const name = nameOf(box.key), text = name.length > 8 ? `${name.slice(0, 7)}…` : name;
    const flag = box.error ? "error" : scene.people.get(box.key).doubtful ? "doubt" : null;
    const plain = 5 + 7.5 * text.length, w = plain + (flag ? 11 : 0);
    const corners = [box.y - TAG, box.y, box.y + box.h - TAG, box.y + box.h]
      .flatMap((y) => [box.x - 1, box.x + box.w + 1 - w].map((x) =>
        ({ x: clamp(x, 0, width - w), y: clamp(y, 0, height - TAG), w, h: TAG })));
    const free = corners.find((corner) => !tags.some((tag) => overlaps(corner, tag)));
    if (free || box.look === "picked" || box.error) tags.push({ ...box, ...free ?? corners[0], text, flag, plain, free });
  }
  for (const { key, x, y, text, flag, plain, look } of tags.toReversed()) {
    const group = draw(layer, "g", { class: `tag ${look}`, color: colourOf(key), transform: `translate(${x} ${y})` });
    draw(group, "rect", { width: plain, height: TAG, rx: 2 });
    draw(group, "text", { x: plain / 2, y: TAG - 2.5 }, text);
    if (!flag) continue;
    draw(group, "rect", { class: flag, x: plain, width: 11, height: TAG, rx: 2 });
    draw(group, "text", { x: plain + 5.5, y: TAG - 2.5 }, flag === "error" ? "×" : "?");
  }
  const near = ({ key, x, y, w, h }) => ({ key, x: x - REACH, y: y - REACH, w: w + 2 * REACH, h: h + 2 * REACH });
  panel.targets = [...tags.filter(({ free }) => free), ...shapes.filter(({ key }) => key >= 0).map(near)];
}

// `targets()` lists rectangles, the smallest first, so that no box can hide another.
function pickable(svg, targets) {
  const under = ({ clientX, clientY }) => {
    const { left, top } = svg.getBoundingClientRect(), spot = { x: clientX - left, y: clientY - top, w: 0, h: 0 };
    return [...new Set(targets().filter((target) => overlaps(spot, target)).map(({ key }) => key))];
  };
  svg.onpointermove = (event) => {
    point(under(event)[0] ?? null);
    svg.style.cursor = pointed === null ? "" : "pointer";
  };
  svg.onpointerleave = () => point(null);
  // Not `click`, which is lost when playback replaces a shape between press and release.
  svg.onpointerdown = (event) => {
    if (event.button) return;
    const keys = under(event);
    pointed = null;
    pin(keys[keys.indexOf(pinned) + 1] ?? null);
  };
}

function makePanel({ name }, index) {
  const title = Object.assign(element("button", "", name), { type: "button", onclick: () => enlarge(index) });
  const figure = element("figure", "", element("figcaption", "", title));
  const svg = draw(figure, "svg", { role: "img", "aria-label": name });
  const picture = draw(svg, "image", { width: "100%", height: "100%", preserveAspectRatio: "none" });
  const panel = { figure, title, svg, picture, layer: draw(svg, "g") };
  figure.onpointerenter = () => ground?.fields[index].classList.add("picked");
  figure.onpointerleave = () => ground?.fields[index].classList.remove("picked");
  pickable(svg, () => panel.targets);
  return panel;
}

function enlarge(what) {
  enlarged = enlarged === what ? null : what;
  layOut();
}

// The grid that gives pictures of these sizes the most room in an area.
function bestGrid(sizes, { clientWidth, clientHeight }) {
  return sizes.map((_, index) => {
    const columns = index + 1, rows = Math.ceil(sizes.length / columns);
    const cell = [(clientWidth + GAP) / columns - GAP, (clientHeight + 2) / rows - 2 - TITLE];
    const fit = ([w, h]) => Math.max(Math.min(cell[0] / w, cell[1] / h), 8 / w);
    return {
      columns, fit,
      width: Math.max(...sizes.map((size) => fit(size) * size[0])),
      room: sizes.reduce((sum, size) => sum + fit(size) ** 2 * size[0] * size[1], 0),
    };
  }).reduce((best, grid) => grid.room > best.room ? grid : best);
}

function layOut() {
  root.classList.toggle("large-map", enlarged === "map");
  part("ground").querySelector("button").setAttribute("aria-pressed", enlarged === "map");
  const alone = typeof enlarged === "number", area = part("cameras");
  const sizes = data.cameras.map(({ size }) => size);
  const side = Math.max(310, (enlarged === "map" ? 0.4 : 0.28) * stage.clientWidth);
  stage.style.setProperty("--side", `${side}px`);
  stage.classList.remove("wide");
  const best = bestGrid(alone ? [sizes[enlarged]] : sizes, area);
  // The map and the list get the width that the pictures cannot use.
  const spare = enlarged === "map" ? 0 : area.clientWidth + GAP - best.columns * (best.width + GAP);
  const wider = Math.min(side + spare, Math.max(side, 0.55 * stage.clientWidth));
  stage.style.setProperty("--side", `${wider}px`);
  stage.classList.toggle("wide", enlarged !== "map" && wider > 640);
  area.style.gridTemplateColumns = `repeat(${best.columns}, ${best.width}px)`;
  panels.forEach((panel, index) => {
    const scale = best.fit(sizes[index]), [width, height] = sizes[index].map((side) => side * scale);
    Object.assign(panel, { scale, width, height });
    Object.assign(panel.svg.style, { width: `${width}px`, height: `${height}px` });
    panel.figure.hidden = alone && index !== enlarged;
    panel.title.setAttribute("aria-pressed", index === enlarged);
  });
  ground = drawGround();
  paint();
}

// The map.

function drawGround() {
  const map = part("map"), { width, height } = map.getBoundingClientRect();
  map.replaceChildren();
  if (!data.map) {
    draw(map, "text", { class: "axis", x: "50%", y: "50%" }, "There is no map, because no box has a place on the ground.");
    return null;
  }
  const { middle, size, cameras } = data.map;
  const left = 26 + 6.5 * Math.round(Math.abs(middle[1]) + size[1]).toString().length;
  const w = Math.max(width - left - 1, 60), h = Math.max(height - 28, 60);
  const scale = Math.min((w - 40) / size[0], (h - 40) / size[1]); // pixels a metre
  const at = ([x, y]) => [w / 2 + (x - middle[0]) * scale, h / 2 - (y - middle[1]) * scale];
  const plot = draw(map, "svg", { x: left, width: w, height: h });
  draw(plot, "rect", { class: "plot", width: w, height: h });

  const least = Math.max(36, 8 * Math.round(Math.abs(middle[0]) + size[0]).toString().length) / scale;
  const power = 10 ** Math.floor(Math.log10(least));
  const cell = power * [1, 2, 5, 10].find((factor) => power * factor >= least);
  [w, h].forEach((length, axis) => {
    const first = Math.ceil((middle[axis] - length / 2 / scale) / cell);
    for (let index = 0; index < length / scale / cell; index++) {
      const value = (first + index) * cell, pixel = at([value, value])[axis];
      if (pixel < 6 || pixel > length - 6) continue;
      const text = String(+value.toFixed(3)).replace("-", "−");
      draw(plot, "path", { class: "rule", d: axis ? `M0 ${pixel}H${w}` : `M${pixel} 0V${h}` });
      if (axis) draw(map, "text", { class: "axis y", x: left - 4, y: pixel + 3.5 }, text);
      else draw(map, "text", { class: "axis x", x: left + pixel, y: h + 12 }, text);
    }
  });
  draw(map, "text", { class: "axis", x: left + w / 2, y: h + 25 }, "x (m)");
  draw(map, "text", { class: "axis", transform: `translate(9 ${h / 2}) rotate(-90)` }, "y (m)");

  plot.style.setProperty("--shade", Math.min(0.04, 0.14 / cameras.length));
  const fields = cameras.map(({ view }) => draw(plot, "polygon", { class: "field", points: view.map(at).join(" ") }));
  if (data.map.area.length) draw(plot, "polygon", { class: "area", points: data.map.area.map(at).join(" ") });
  const named = [];
  cameras.forEach(({ place, exact }, index) => {
    if (!place) return;
    const [x, y] = at(place);
    draw(plot, "rect", { class: `place${exact ? " exact" : ""}`, x: x - 3, y: y - 3, width: 6, height: 6 });
    const { name } = data.cameras[index], half = 3 * name.length;
    const spot = (y < h / 2 ? [-7, 15] : [15, -7])
      .map((shift) => ({ x: clamp(x - half, 0, w - 2 * half), y: y + shift, w: 2 * half, h: 10 }))
      .find((place) => !named.some((other) => overlaps(place, other)));
    if (!spot) return;
    named.push(spot);
    draw(plot, "text", { class: "name", x: spot.x + half, y: spot.y }, name);
  });
  return { at, left, fields, layer: draw(plot, "g"), targets: [] };
}

// The line breaks where the person was away.
function trailPath(points) {
  const joined = (index) => index && points[index][0] - points[index - 1][0] <= 8 * data.trail_step;
  return points.map(([, x, y], index) => `${joined(index) ? "L" : "M"}${ground.at([x, y]).map((v) => v.toFixed(1))}`).join("");
}

function paintMap(emphasis) {
  const { at, layer, left } = ground;
  layer.replaceChildren();
  const past = (key, steps) => data.people[key].trail
    .filter(([frame]) => frame <= scene.frame && frame >= scene.frame - steps * data.trail_step);
  if (pinned !== null) {
    draw(layer, "path", { class: "trail", color: colourOf(pinned), d: trailPath(data.people[pinned].trail) });
  }
  const placed = [...scene.people.values()].filter(({ place }) => place), crowded = placed.length > 25 && enlarged !== "map";
  for (const { key, place, boxes } of placed) {
    const look = emphasis(key), [x1, y1] = at(place);
    if (look === "picked" || !crowded) {
      draw(layer, "path", { class: `tail ${look}`, color: colourOf(key), d: trailPath(past(key, key === pinned ? 30 : 5)) });
    }
    for (const { place: lens } of look === "picked" ? boxes.map(({ camera }) => data.map.cameras[camera]) : []) {
      if (lens) draw(layer, "line", { class: "ray", x1, y1, x2: at(lens)[0], y2: at(lens)[1] });
    }
  }
  const onTop = ({ key }) => emphasis(key) === "picked";
  ground.targets = [];
  for (const person of placed.toSorted((a, b) => onTop(a) - onTop(b))) {
    const { key, place, boxes, doubtful } = person, [x, y] = at(place), wrong = boxes.some(({ error }) => error);
    const r = crowded && !onTop(person) ? 4 : 7.5;
    const group = draw(layer, "g", { class: `dot ${emphasis(key)}${wrong ? " wrong" : ""}`, color: colourOf(key) });
    if (wrong || doubtful) draw(group, "circle", { class: "ring", cx: x, cy: y, r: r + 2 });
    draw(group, "circle", { cx: x, cy: y, r });
    if (r > 4 && nameOf(key).length < 4) {
      draw(group, "text", { x, y: y + 3.5, ...nameOf(key).length > 2 && { textLength: 14, lengthAdjust: "spacingAndGlyphs" } }, nameOf(key));
    }
  }
  // In a fixed order, whoever is on top, so that clicks go through all who stand together.
  const r = crowded ? 5 : 8;
  ground.targets = placed.toReversed().map(({ key, place }) => ({ key, x: left + at(place)[0] - r, y: at(place)[1] - r, w: 2 * r, h: 2 * r }));
}

// The list, and the words below the cameras.

const SHORT = { joined: "mixed", split: "split", false: "false box", switch: "switch" };

function paintList() {
  const body = part("people"), people = [...scene.people.values()];
  while (body.rows.length > people.length) body.deleteRow(-1);
  people.forEach((person, index) => {
    // Rows and cells are reused, so that a click during playback finds its row.
    const row = body.rows[index] ?? body.appendChild(element("tr", "", ...[0, 1, 2, 3].map(() => element("td"))));
    const { key, boxes, confidence, doubtful } = person;
    const meter = element("span", "meter");
    meter.style.setProperty("--value", percent(confidence));
    const error = boxes.find((box) => box.error)?.error, rival = doubtful && rivalOf(person);
    const notes = [
      ...doubtful ? [mark("doubt"), ...rival ? ["or ", chip(rival.key), " "] : []] : [],
      ...error ? [mark("error"), SHORT[error]] : [],
    ];
    [[chip(key)], [boxes.length], confidence === null ? ["–"] : [meter, percent(confidence)], notes]
      .forEach((content, column) => row.cells[column].replaceChildren(...content));
    row.className = `${key === pinned ? "picked" : ""} ${doubtful ? "doubtful" : ""}`;
    row.onclick = () => pin(key === pinned ? null : key);
    row.onpointerenter = () => point(key);
  });
}

function paintDetail() {
  const key = pointed ?? pinned, person = scene.people.get(key), words = [];
  if (key === null || (!person && pinned === null)) {
    words.push(...explainErrors(scene.boxes));
    const labelled = scene.boxes.some(({ label }) => label !== null);
    const right = !data.summary.worst_frames ? "" : labelled ? "This frame agrees with the labels. " : "This frame is not labelled. ";
    if (!words.length) words.push(element("span", "muted", `${right}Click a person, or type their number, to follow them.`));
  } else if (!person) {
    const { first, last } = data.people[pinned];
    words.push(chip(pinned), ` is not in this frame; first seen in frame ${first}, and last in ${last}.`);
  } else {
    const { boxes, cluster, confidence, doubtful } = person, { first, last } = data.people[key];
    const labels = [...new Set(boxes.map(({ label }) => label).filter(Boolean))], rival = rivalOf(person);
    const facts = [
      `seen by ${cameraNames(boxes)}`,
      `frames ${first}–${last}`,
      cluster && `cluster ${cluster}`,
      labels.length && `label ${labels.join(", ")}`,
      confidence !== null && `confidence ${percent(confidence)}`,
    ];
    words.push(chip(key), ` ${facts.filter(Boolean).join(" · ")}. `);
    if (rival && (doubtful || confidence === null)) words.push(...doubtful ? [mark("doubt")] : [], "Rival: ", chip(rival.key), `, ${rival.how}. `);
    words.push(...explainErrors(scene.boxes.filter((box) => box.key === key || labels.includes(box.label))));
  }
  part("detail").replaceChildren(...words);
}

// Moving through time.

function drawTimeline() {
  const marks = part("marks"), last = Math.max(data.frames.length - 1, 1);
  marks.replaceChildren();
  marks.setAttribute("viewBox", `0 0 ${last} 16`);
  const width = clamp(last / 500, Math.min(last / 150, 0.8), last); // of a bar, in steps
  const bars = (heights, bottom, attributes) => draw(marks, "path", {
    ...attributes,
    d: heights.map((height, place) => height ? `M${place - width / 2} ${bottom}v${-height}h${width}v${height}z` : "").join(""),
  });
  const scaled = (counter, tallest) => {
    const counts = data.frames.map((_, place) => counter(place)), most = Math.max(...counts, 3);
    return counts.map((n) => n && 2 + (tallest - 2) * n / most);
  };
  const labelled = Boolean(data.summary.worst_frames);
  bars(scaled(errorsAt, 10), 10, { class: "error" });
  bars(scaled(doubtsAt, labelled ? 3 : 13), 13.5, { class: "doubt" });
  if (pinned === null) return;
  const seen = data.frames.flatMap(({ people }, place) => people.some((row) => row[3] === pinned) ? [place] : []);
  const d = seen.map((place) => `M${Math.max(place - 0.5, 0)} 14H${Math.min(place + 0.5, last)}v2.5H${Math.max(place - 0.5, 0)}z`).join("");
  draw(marks, "path", { fill: colourOf(pinned), d });
}

function goTo(place) {
  play(false);
  show(place);
}

const placeOf = (frame) => data.frames.findIndex((entry) => entry.frame === frame);

function goToNext(counter, direction) {
  const { length } = data.frames;
  for (let steps = 1; steps <= length; steps++) {
    const place = (scene.place + direction * steps + length) % length;
    if (counter(place)) return goTo(place);
  }
}

function play(on) {
  clearInterval(timer);
  const { frames, frames_shown: shown } = data.summary;
  const seconds = data.fps && shown === frames ? clamp(data.step / data.fps, 1 / 30, 0.5) : 0.2;
  timer = on ? setInterval(() => show((scene.place + 1) % data.frames.length), 1000 * seconds) : null;
  part("play").textContent = on ? "Pause" : "Play";
}

function listFrames(line, title, entries, describe) {
  line.hidden = !entries?.length;
  line.replaceChildren(element("span", "", title), ...(entries ?? []).map((entry) => {
    const button = element("button", "", `${entry.frame} `, element("span", "muted", describe(entry)));
    button.dataset.frame = entry.frame;
    return Object.assign(button, { type: "button", title: `Go to frame ${entry.frame}`, onclick: () => goTo(placeOf(entry.frame)) });
  }));
}

function openRecording(index) {
  data = views[index];
  pinned = pointed = enlarged = null;
  part("recording").value = index;
  const { frames, frames_shown: shown, frames_matched: matched, frames_with_errors: wrong, worst_frames: worst } = data.summary;
  const number = (n) => n.toLocaleString("en");
  part("sampled").hidden = shown === frames;
  part("sampled").textContent = `To stay small, this page shows ${number(shown)} of the ${number(frames)} frames. `
    + "For every frame of a stretch, give sgccca report --frames A:B."
    + (matched < frames ? ` Only ${number(matched)} were matched; to rank them all, give it the output of sgccca associate.` : "");
  part("numbers").textContent = data.tracked ? "They are the table's tracks. One counts as a person after a second in the area."
    : "Each frame is matched by itself. A number passes to the cluster that continues it in the next frame; sgccca track gives identities that last.";
  part("doubt").textContent = `Doubtful: the confidence that this group is exactly right is below ${percent(data.doubtful)}. `
    + `The rival is the other person with the best pair score${data.second_opinion ? " by RayLink" : ""}, or else the nearest.`;
  const verdict = wrong ? `Errors in ${number(wrong)} of ${count(data.summary.frames_labelled, "labelled frame")}; worst:` : "No labelled frame has an error.";
  listFrames(part("worst"), verdict, worst, (entry) => `×${entry.wrong_boxes}`);
  part("worst").hidden = !worst;
  listFrames(part("least"), "Least confident:", data.summary.least_confident, (entry) => percent(entry.confidence));
  slider.max = data.frames.length - 1;
  panels = data.cameras.map(makePanel);
  part("cameras").replaceChildren(...panels.map(({ figure }) => figure));
  scene = readScene(startAtWorst && worst?.length ? placeOf(worst[0].frame) : 0);
  layOut();
  drawTimeline();
  goTo(scene.place);
}

// Keys.

let typed = "", typedAt = -Infinity;
function typeDigit(digit, time) {
  typed = (time - typedAt < 700 ? typed : "") + digit;
  typedAt = time;
  const find = (name) => Object.keys(data.people).find((key) => nameOf(key) === name);
  if (!Object.values(data.people).some(({ name }) => name.startsWith(typed))) typed = digit;
  if (find(typed) !== undefined) pin(Number(find(typed)));
}

function pinNext(direction) {
  const keys = [...scene.people.keys()], from = keys.indexOf(pinned);
  if (keys.length) pin(keys.at(from < 0 ? Math.min(direction, 0) : (from + direction) % keys.length));
}

function letGo() {
  if (part("help").open) part("help").open = false;
  else if (pinned !== null) pin(null);
  else enlarge(enlarged);
}

document.addEventListener("keydown", (event) => {
  const { key, shiftKey, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const stride = shiftKey ? 10 : 1, direction = shiftKey ? -1 : 1;
  const anywhere = { ArrowLeft: () => goTo(scene.place - stride), ArrowRight: () => goTo(scene.place + stride) };
  // These keys also scroll a page or work a control, so they count only while the viewer is in sight.
  const { top, bottom } = root.getBoundingClientRect();
  const inSight = top < innerHeight / 2 && bottom > innerHeight / 2 && !target.matches("select") && {
    ArrowUp: () => pinNext(-1),
    ArrowDown: () => pinNext(1),
    Escape: letGo,
    " ": !target.matches("button, summary") && (() => play(timer === null)),
    e: () => goToNext(errorsAt, direction),
    d: () => goToNext(doubtsAt, direction),
    ...(/^\d$/.test(key) && { [key]: () => typeDigit(key, event.timeStamp) }),
  };
  const action = anywhere[key] || inSight[key.length === 1 ? key.toLowerCase() : key];
  if (!action) return;
  event.preventDefault();
  pointed = null;
  action();
});

// After a click with the pointer, Space plays instead of pressing that button again.
root.addEventListener("click", ({ detail, target }) => {
  if (detail && target.closest("button, summary")) root.focus({ preventScroll: true });
});
part("play").onclick = () => play(timer === null);
slider.oninput = () => show(slider.valueAsNumber);
part("marks").onclick = ({ clientX }) => {
  const { left, width } = part("marks").getBoundingClientRect();
  goTo(Math.round((clientX - left) / width * slider.max));
};
part("people").onpointerleave = () => point(null);
part("ground").querySelector("button").onclick = () => enlarge("map");
pickable(part("map"), () => ground?.targets ?? []);
part("recording").onchange = ({ target }) => openRecording(Number(target.value));
views.forEach(({ name, summary: { frames_with_errors: wrong } }, index) =>
  part("recording").add(new Option(`${name} · errors in ${count(wrong ?? 0, "frame")}`, index)));

const errorCounts = views.map(({ summary }) => summary.frames_with_errors ?? 0);
openRecording(errorCounts.indexOf(Math.max(...errorCounts)));
new ResizeObserver(layOut).observe(stage);
