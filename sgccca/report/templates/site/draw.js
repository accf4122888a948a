const INK = "#1b2230", MATCHED = "#d9480f", PIECES = 24, REACH = 9;  // REACH is in the screen's pixels
const HINTS = {
  zone: "Click the zone's corners, in either picture. Click the first again, or press Enter, to close it.",
  area: "Click the corners of the floor on which people count. Click the first again, or press Enter, to close it.",
  line: "Click the line's two ends, in either picture. Its arrow shows the direction +1.",
  match: "Click a mark on the floor in a camera's view, and the same spot on the plan. Take three or more, far apart.",
  none: "Choose a tool to draw. Click a shape to drag its corners. Scroll to zoom, and drag to move a picture.",
};

const metres = flatSpace({ name: "metres" }, [[1, 0, 0], [0, 1, 0], [0, 0, 1]]);
const cameras = data.cameras.map(cameraSpace);
const maps = data.maps.map((map) => flatSpace(map, map.from_ground));
const plan = flatSpace({ ...data.plan, name: "the plan" }, null);
const shapes = data.shapes.map(({ kind, name, camera, on_plan, points }) => (
  { kind, name, points, space: on_plan ? plan : cameras.find((own) => own.name === camera) ?? metres }));
const matches = (plan.points ?? []).map((row) => ({ onPlan: row.slice(0, 2), ground: row.slice(2) }));
const panes = ["camera", "floor"].map((id) => ({ svg: byId(id), space: null, view: null }));
let tool = null, draft = null, half = null, chosen = null;

const planRows = () => matches.filter((match) => match.ground).map((match) => [...match.onPlan, ...match.ground]);
const needsCalibration = () => matches.some((match) => !match.ground);

function colour(shape) {
  const zones = [...shapes, draft].filter((other) => other?.kind === "zone");
  return { area: "#5d6878", line: INK }[shape.kind] ?? data.colours[zones.indexOf(shape) % data.colours.length];
}

// Pictures

function show(pane, space) {
  if (pane.space !== space) Object.assign(pane, { space, view: space && [0, 0, ...space.size] });
  pane.svg.replaceChildren();
  pane.svg.toggleAttribute("hidden", !space);
  if (!space) return;
  const [width, height] = space.size;
  add(add(pane.svg, "clipPath", { id: `${pane.svg.id}-clip` }), "rect", { width, height });
  add(pane.svg, "rect", { width, height, fill: "#f1f3f6" });
  if (space.picture) add(pane.svg, "image", { href: space.picture, width, height, preserveAspectRatio: "none" });
  add(pane.svg, "rect", { width, height, fill: "none", stroke: "var(--line)" });
  const clipped = add(pane.svg, "g", { "clip-path": `url(#${pane.svg.id}-clip)` });
  if (byId("feet").checked && !(space.picture && cameras.includes(space))) {
    const dots = data.feet.map((ground) => space.fromGround(ground)).filter(Boolean).map((point) => `M${point}h0`);
    add(clipped, "path", { d: dots.join(""), stroke: "#f08c2e", "stroke-opacity": 0.35, "stroke-width": 4 });
  }
  Object.assign(pane, { layer: add(clipped, "g"), names: add(clipped, "g"), top: add(pane.svg, "g") });
}

// Straight edges bend in another space, and end at its horizon.
function traced({ space, points }, to, closed) {
  const way = closed ? [...points, points[0]] : points;
  if (space === to) return way;
  const fine = way.flatMap((point, k) => (k ? Array.from({ length: PIECES }, (_, n) => between(way[k - 1], point, (n + 1) / PIECES)) : [point]));
  return fine.map((point) => convert(point, space, to)).filter(Boolean);
}

function paint(pane) {
  const { svg, space, layer, names, top } = pane;
  if (!space) return;
  svg.setAttribute("viewBox", pane.view.join(" "));
  const unit = pane.unit = 1 / svg.getScreenCTM().a;
  const stroke = (way, paint, more = {}) => {
    add(layer, "path", { d: `M${way.join("L")}`, fill: "none", stroke: "#fff", "stroke-width": 5, "stroke-opacity": 0.8 });
    return add(layer, "path", { d: `M${way.join("L")}`, fill: "none", stroke: paint, "stroke-width": 2.5, ...more });
  };
  const write = (parent, text, [x, y], fill) => add(parent, "text", { x, y, fill, "font-size": 13 * unit, "stroke-width": 4 * unit }, text);
  const dot = ([cx, cy], paint, more = {}) => add(top, "circle", { cx, cy, r: 5.5 * unit, fill: "#fff", stroke: paint, "stroke-width": 2.5, ...more });
  for (const group of [layer, names, top]) group.replaceChildren();
  for (const shape of [...shapes, ...draft ? [draft] : []]) {
    const isLine = shape.kind === "line", own = colour(shape), way = traced(shape, space, !isLine && shape !== draft);
    if (!way.length) continue;
    const filled = shape.kind === "zone" ? { fill: own, "fill-opacity": shape === chosen ? 0.3 : 0.16 } : {};
    stroke(way, own, { ...filled, "stroke-dasharray": shape.kind === "area" ? "7 6" : "none", "pointer-events": "none" });
    const grip = { d: `M${way.join("L")}`, class: "shape", fill: filled.fill ? "transparent" : "none", stroke: "transparent", "stroke-width": 14 };
    add(layer, "path", grip).shape = shape;
    if (isLine && shape !== draft && distance(way[0], way.at(-1))) {
      // Every picture looks down on the floor with y down, so a line's right is the same in each.
      const [x, y] = way.at(-1).map((value, axis) => (value - way[0][axis]) / distance(way[0], way.at(-1)) * unit);
      const foot = way.length > 2 ? way[way.length >> 1] : middleOf(way), at = (along, right) => [foot[0] + along * x - right * y, foot[1] + along * y + right * x];
      stroke([foot, at(0, 22), at(5, 15), at(0, 22), at(-5, 15)], own);
      const [left, base] = at(0, -14 - 4 * shape.name.length * Math.abs(y / unit));
      write(names, shape.name, [left, base + 4 * unit], own);
    } else if (shape.kind === "zone" && shape !== draft) write(names, shape.name, middleOf(way.slice(1)), own);
    if (shape !== chosen && shape !== draft) continue;
    shape.points.forEach((point, corner) => {
      const here = convert(point, shape.space, space);
      if (here) Object.assign(dot(here, own, { class: "handle" }), { shape, corner });
    });
  }
  if (draft?.space === space && pane.pointer) stroke([draft.points.at(-1), pane.pointer], colour(draft), { "stroke-dasharray": "2 6" });
  [...matches, ...half ? [half] : []].forEach((match, k) => {
    const point = space === plan ? match.onPlan : space === match.camera ? match.pixel : match.ground && space.fromGround(match.ground);
    if (!point || tool !== "match") return;
    dot(point, "#fff", { fill: MATCHED, "pointer-events": "none" });
    write(top, k + 1, [point[0], point[1] - 10 * unit], MATCHED);
  });
}

// The list, and what comes of it

function listShapes() {
  byId("shapes").replaceChildren();
  const button = (row, text, label, act) => { add(row, "button", { title: label, "aria-label": label }, text).onclick = () => { act(); update(); }; };
  for (const shape of shapes) {
    const row = add(byId("shapes"), "li", { class: shape === chosen ? "chosen" : "" });
    add(row, "i", { class: shape.kind }).style.background = colour(shape);
    if (shape.kind === "area") add(row, "b", {}, "Counted area");
    else {
      const name = add(row, "input", { value: shape.name, "aria-label": `Name of the ${shape.kind}` });
      name.oninput = () => { shape.name = name.value; refresh(); };
      name.onfocus = () => { chosen = shape; refresh(); };
    }
    add(row, "span", {}, `${shape.space === plan ? "on" : "in"} ${shape.space.name}`);
    if (shape.kind === "line") button(row, "⇄", "Turn its arrow round", () => shape.points.reverse());
    button(row, "✕", `Delete the ${shape.kind}`, () => shapes.splice(shapes.indexOf(shape), 1));
  }
  matches.forEach((match, k) => {
    const row = add(byId("shapes"), "li"), placed = match.ground && plan.toGround(match.onPlan);
    add(row, "i").style.background = MATCHED;
    add(row, "b", {}, `Matched point ${k + 1}`);
    if (placed && planRows().length > 3) add(row, "span", {}, `off by ${distance(placed, match.ground).toFixed(2)} m`);
    button(row, "✕", "Delete the point", () => matches.splice(k, 1));
  });
}

function refresh() {
  panes.forEach(paint);
  const wrong = faults();
  Object.assign(byId("faults"), { hidden: !wrong.length, textContent: wrong.join(" ") });
  byId("yaml").value = yaml();
  byId("copy").disabled = Boolean(wrong.length) || !yaml();
  byId("copy").textContent = "Copy";
  byId("table").hidden = !needsCalibration();
  byId("csv").value = pointTable();
}

function update(camera = panes[0].space) {
  plan.matrix = plan.scale ? [[plan.scale, 0, 0], [0, plan.scale, 0], [0, 0, 1]] : fitPlan(planRows());
  const floor = plan.image ? plan : maps.find((map) => map.place === camera.place);
  byId("floor-name").textContent = plan.image ?? (floor ? "The floor from above" : "");
  byId("no-floor").hidden = Boolean(floor);
  [camera, floor].forEach((space, k) => show(panes[k], space));
  [...byId("cameras").children].forEach((tab, k) => tab.setAttribute("aria-pressed", cameras[k] === camera));
  for (const button of byId("tools").children) button.setAttribute("aria-pressed", button.dataset.tool === tool);
  document.body.classList.toggle("drawing", Boolean(tool));
  hint(HINTS[tool ?? "none"]);
  listShapes();
  refresh();
}

function hint(text, isWarning = false) {
  Object.assign(byId("hint"), { textContent: text, className: isWarning ? "notice" : "muted" });
}

// Drawing

function choose(next) {
  [tool, draft, half] = [next, null, null];
  if (next) chosen = null;
  update();
  if (next === "match" && !plan.image) hint("Choose a floor plan first, with the button above the picture on the right.", true);
}

function closeDraft() {
  if (!draft || draft.points.length < (draft.kind === "line" ? 2 : 3)) return;
  const shape = draft, old = shapes.findIndex((other) => other.kind === "area");
  if (shape.kind === "area" && old >= 0) shapes.splice(old, 1);
  if (maps.includes(shape.space)) Object.assign(shape, { points: shape.points.map((point) => shape.space.toGround(point)), space: metres });
  let number = 1;
  while (shapes.some((other) => other.name === `${shape.kind} ${number}`)) number++;
  shapes.push(chosen = Object.assign(shape, { name: `${shape.kind} ${number}` }));
  choose(null);
  const name = byId("shapes").querySelector(".chosen input");
  name?.focus();
  name?.select();
}

function addCorner({ space, unit }, point) {
  if (draft?.space !== space) draft = { kind: tool, space, points: [] };
  const isAt = (corner) => corner && distance(corner, point) < REACH * unit;
  if (isAt(draft.points[0]) || isAt(draft.points.at(-1))) return closeDraft();
  draft.points.push(point);
  return tool === "line" && draft.points.length === 2 ? closeDraft() : refresh();
}

function addMatch({ space }, point) {
  if (!plan.image) return choose("match");
  const ground = space.toGround(point);
  if (space !== plan && space.to_ground && !ground) return hint("That point lies above the horizon. Choose one on the floor.", true);
  half = { ...half, ...space === plan ? { onPlan: point } : { camera: space, pixel: point, ground: plan.scale ? null : ground } };
  if (half.onPlan && half.camera) { matches.push(half); half = null; }
  update();
  return half && hint(`Now click the same spot ${half.onPlan ? "in the camera's view" : "on the plan"}.`);
}

function listen(pane) {
  const { svg } = pane;
  const pointAt = (event) => { const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse()); return [x, y]; };
  const within = (point) => point.map((value, axis) => Math.min(Math.max(value, 0), pane.space.size[axis]));
  const move = (corner, scale) => {
    const size = pane.space.size.map((side) => side * scale);
    pane.view = [...corner.map((value, axis) => Math.min(Math.max(value, 0), pane.space.size[axis] - size[axis])), ...size];
    paint(pane);
  };
  const zoom = () => pane.view[2] / pane.space.size[0];
  let press = null;
  svg.onpointerdown = (event) => {
    if (event.button) return;
    press = { point: pointAt(event), shape: event.target.shape, corner: event.target.corner, isDrag: false };
    svg.setPointerCapture(event.pointerId);
  };
  svg.onpointermove = (event) => {
    const point = pointAt(event);
    pane.pointer = within(point);
    if (!press) return draft && paint(pane);
    if (press.corner !== undefined) {
      press.shape.points[press.corner] = convert(pane.pointer, pane.space, press.shape.space) ?? press.shape.points[press.corner];
      return refresh();
    }
    press.isDrag ||= zoom() < 1 && distance(point, press.point) > REACH * pane.unit;
    return press.isDrag && move(point.map((value, axis) => pane.view[axis] + press.point[axis] - value), zoom());
  };
  svg.onpointerup = (event) => {
    const done = press;
    press = null;
    if (!done || done.isDrag) return;
    if (tool) (tool === "match" ? addMatch : addCorner)(pane, within(pointAt(event)));
    else { chosen = done.shape ?? null; listShapes(); refresh(); }
  };
  svg.onpointerleave = () => { pane.pointer = null; paint(pane); };
  svg.onmousedown = (event) => event.detail > 1 && event.preventDefault();  // a double click leaves the name in focus
  svg.addEventListener("wheel", (event) => {
    event.preventDefault();
    const scale = Math.min(Math.max(zoom() * 1.2 ** Math.sign(event.deltaY), 1 / 16), 1);
    move(pointAt(event).map((value, axis) => value - (value - pane.view[axis]) * scale / zoom()), scale);
  }, { passive: false });
}

function loadPlan(file) {
  const reader = new FileReader(), image = new Image();
  reader.onload = () => { image.src = reader.result; };
  image.onerror = () => hint("That file is no picture. Save the plan as PNG or JPEG.", true);
  image.onload = () => {
    // Shapes on the plan that goes keep their place on the floor.
    for (const shape of shapes.filter((shape) => shape.space === plan && plan.matrix)) {
      Object.assign(shape, { points: shape.points.map((point) => plan.toGround(point)), space: metres });
    }
    Object.assign(plan, { image: file.name, picture: image.src, size: [image.naturalWidth, image.naturalHeight], scale: null });
    matches.length = 0;
    panes[1].space = null;
    byId("plan-note").textContent = `Put ${file.name} beside it.`;
    choose("match");
  };
  reader.readAsDataURL(file);
}

for (const camera of cameras) add(byId("cameras"), "button", {}, camera.name).onclick = () => update(camera);
for (const button of byId("tools").children) button.onclick = () => { button.blur(); choose(button.dataset.tool === tool ? null : button.dataset.tool); };
byId("feet").onchange = () => update();
byId("choose").onclick = () => byId("file").click();
byId("file").onchange = ({ target }) => target.files[0] && loadPlan(target.files[0]);
byId("copy").onclick = () => {
  byId("yaml").select();
  // Unlike the newer interface, this needs no permission in a page that is opened as a file.
  byId("copy").textContent = document.execCommand("copy") ? "Copied" : "Press Ctrl+C";
};
byId("save").onclick = () => {
  const link = Object.assign(document.createElement("a"), { download: "points.csv" });
  link.href = `data:text/csv;charset=utf-8,${encodeURIComponent(pointTable())}`;
  link.click();
};
addEventListener("keydown", (event) => {
  if (event.target.matches("input, textarea")) return event.key === "Enter" && event.target.blur();
  if (event.key === "Escape") choose(null);
  else if (event.key === "Enter") closeDraft();
  else if (event.key === "Backspace" && draft) {
    draft.points.pop();
    if (!draft.points.length) draft = null;
    refresh();
  }
});
addEventListener("resize", refresh);
panes.forEach(listen);
update(cameras[0]);
