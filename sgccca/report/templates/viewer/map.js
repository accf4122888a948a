// The map: the floor plan or a grid of metres, with the site's shapes, the cameras and the people.

const TAIL = 2, PINNED_TAIL = 8, ABSENCE = 2; // seconds
const CROWD = 40; // people, beyond which they are small dots

class GroundMap {
  // `ground` is from ground_map.py.
  constructor(ground) {
    this.ground = ground;
    this.svg = draw(element("div", "place"), "svg", { class: "map", role: "img", "aria-label": "Map of the ground" });
    this.targets = [];
    pickable(this.svg, () => this.targets);
  }

  resize() {
    const { width, height } = this.svg.getBoundingClientRect(), { middle, size, to_map: toMap } = this.ground;
    const plan = this.ground.on_plan, margin = plan ? 0 : 36;
    this.left = plan ? 0 : 26 + 6.5 * Math.round(Math.abs(middle[1]) + size[1]).toString().length;
    [this.w, this.h] = [width - this.left - 1, height - (plan ? 1 : 28)].map((side) => Math.max(side, 60));
    this.zoom = Math.min((this.w - margin) / size[0], (this.h - margin) / size[1]);
    this.perMetre = this.zoom * Math.hypot(toMap[0][0], toMap[1][0]);
    this.svg.replaceChildren();
    this.plot = draw(this.svg, "svg", { x: this.left, width: this.w, height: this.h, class: plan ? "on-plan" : "" });
    if (plan) this.drawPlan();
    else this.drawGrid();
    this.names = [];
    if (this.ground.name) this.name(this.ground.name, 0, [14], "of-place");
    this.drawCameras();
    this.drawShapes();
    this.layer = draw(this.plot, "g");
  }

  // From metres on the ground to the plot's pixels.
  at = ([x, y]) => this.ground.to_map.map(([a, b, c], axis) =>
    [this.w, this.h][axis] / 2 + (a * x + b * y + c - this.ground.middle[axis]) * this.zoom);

  drawPlan() {
    const [width, height] = this.ground.size.map((side) => side * this.zoom);
    const x = (this.w - width) / 2, y = (this.h - height) / 2, metres = roundStep(30 / this.perMetre);
    draw(this.plot, "image", { href: recording.plan, x, y, width, height, preserveAspectRatio: "none" });
    draw(this.plot, "path", { class: "bar", d: `M${x + 8} ${y + height - 10}v4h${metres * this.perMetre}v-4` });
    draw(this.plot, "text", { class: "name", x: x + 8 + metres * this.perMetre / 2, y: y + height - 10 }, `${metres} m`);
  }

  drawGrid() {
    const { svg, plot, left, w, h, zoom, ground: { middle, size, to_map: toMap } } = this;
    const cell = roundStep(Math.max(36, 8 * Math.round(Math.abs(middle[0]) + size[0]).toString().length) / zoom);
    draw(plot, "rect", { class: "plot", width: w, height: h });
    [w, h].forEach((length, axis) => {
      const first = Math.ceil((middle[axis] * toMap[axis][axis] - length / 2 / zoom) / cell);
      for (let index = 0; index < length / zoom / cell; index++) {
        const value = (first + index) * cell, pixel = this.at([value, value])[axis];
        if (pixel < 6 || pixel > length - 6) continue;
        const text = String(+value.toFixed(3)).replace("-", "−");
        draw(plot, "path", { class: "rule", d: axis ? `M0 ${pixel}H${w}` : `M${pixel} 0V${h}` });
        if (axis) draw(svg, "text", { class: "axis y", x: left - 4, y: pixel + 3.5 }, text);
        else draw(svg, "text", { class: "axis x", x: left + pixel, y: h + 12 }, text);
      }
    });
    draw(svg, "text", { class: "axis", x: left + w / 2, y: h + 25 }, "x (m)");
    draw(svg, "text", { class: "axis", transform: `translate(9 ${h / 2}) rotate(-90)` }, "y (m)");
  }

  drawCameras() {
    const { plot, at, ground: { cameras } } = this;
    plot.style.setProperty("--shade", this.ground.on_plan ? 0 : Math.min(0.04, 0.14 / cameras.length));
    this.fields = cameras.map((camera) => draw(plot, "polygon", { class: "field", points: camera?.view.map(at).join(" ") ?? "" }));
    cameras.forEach((camera, index) => {
      if (!camera?.place) return;
      const [x, y] = at(camera.place);
      draw(plot, "rect", { class: `camera${camera.exact ? " exact" : ""}`, x: x - 3, y: y - 3, width: 6, height: 6 });
      this.name(recording.cameras[index].name, x, y < this.h / 2 ? [y - 7, y + 15] : [y + 15, y - 7]);
    });
  }

  drawShapes() {
    const { plot, at, ground: { area, zones, lines } } = this;
    const outline = (rings) => rings.map((ring) => `M${ring.map(at).join("L")}z`).join("");
    if (area.length) draw(plot, "path", { class: "area", d: outline(area) });
    for (const [name, rings] of Object.entries(zones)) {
      const { x, y, width, height } = draw(plot, "path", { class: "zone", d: outline(rings) }).getBBox();
      if (!overlaps({ x, y, w: width, h: height }, { x: 0, y: 0, w: this.w, h: this.h })) continue;
      const middle = (clamp(x, 0, this.w) + clamp(x + width, 0, this.w)) / 2;
      this.name(name, middle, [y + 11, y + 23, y - 3], "of-zone");
    }
    for (const [name, { ends, forward }] of Object.entries(lines)) {
      const middle = [0, 1].map((axis) => (ends[0][axis] + ends[1][axis]) / 2);
      const [x, y] = at(middle), ahead = at(middle.map((value, axis) => value + forward[axis]));
      const angle = Math.atan2(ahead[1] - y, ahead[0] - x) * 180 / Math.PI, end = at(ends[1]);
      draw(plot, "path", { class: "line", d: `M${at(ends[0])}L${end}` });
      draw(plot, "path", { class: "arrow", d: "M0 -5l8 5l-8 5z", transform: `translate(${x} ${y}) rotate(${angle})` });
      if (overlaps({ x, y, w: 0, h: 0 }, { x: 0, y: 0, w: this.w, h: this.h })) this.name(name, end[0], [end[1] - 5, end[1] + 13], "of-line");
    }
  }

  // At the first of the heights where it covers no other name.
  name(text, x, heights, kind = "") {
    const half = 3 * text.length + 4;
    const spot = heights
      .map((y) => ({ x: clamp(x - half, 0, this.w - 2 * half), y: clamp(y, 10, this.h - 3), w: 2 * half, h: 10 }))
      .find((place) => !this.names.some((other) => overlaps(place, other)));
    if (!spot) return;
    this.names.push(spot);
    draw(this.plot, "text", { class: `name ${kind}`, x: spot.x + half, y: spot.y }, text);
  }

  showField(camera) {
    this.fields.forEach((field, index) => field.classList.toggle("picked", index === camera));
  }

  paint() {
    const people = [...scene.people.values()].filter(({ place, boxes }) => place && this.ground.cameras[boxes[0].camera]);
    const crowded = people.length > CROWD && enlarged !== "map", isPicked = (person) => emphasis(person) === "picked";
    this.layer.replaceChildren();
    if (pinned !== null) this.paintPath(pinned, "trail", scene.pathOf(pinned));
    for (const person of people.filter((one) => !crowded || isPicked(one))) {
      const since = scene.time - (person.key === pinned ? PINNED_TAIL : TAIL);
      const recent = scene.pathOf(person.key).filter(({ time }) => since <= time && time <= scene.time);
      this.paintPath(person.key, `tail ${emphasis(person)}`, recent);
      if (isPicked(person)) this.paintRays(person);
    }
    for (const person of people.toSorted((a, b) => isPicked(a) - isPicked(b))) this.paintDot(person, crowded && !isPicked(person));
    // In a fixed order, whoever is on top, so that clicks go through all who stand together.
    const r = crowded ? 5 : 8;
    this.targets = people.toReversed().map(({ key, place }) => {
      const [x, y] = this.within(place);
      return { key, x: this.left + x - r, y: y - r, w: 2 * r, h: 2 * r };
    });
  }

  // Whoever is beyond the map is shown at its edge.
  within = (place) => this.at(place).map((pixel, axis) => clamp(pixel, 0, [this.w, this.h][axis]));

  // The line breaks where the person was away.
  paintPath(key, kind, points) {
    const joined = (index) => index && points[index].time - points[index - 1].time <= Math.max(ABSENCE, 2 * recording.step);
    const d = points.map(({ place }, index) => `${joined(index) ? "L" : "M"}${this.at(place).map((v) => v.toFixed(1))}`).join("");
    draw(this.layer, "path", { class: kind, color: recording.colourOf(key), d });
  }

  paintRays({ place, boxes }) {
    for (const lens of boxes.map(({ camera }) => this.ground.cameras[camera]?.place).filter(Boolean)) {
      draw(this.layer, "path", { class: "ray", d: `M${this.at(place)}L${this.at(lens)}` });
    }
  }

  paintDot(person, small) {
    const { key, place, boxes, doubtful } = person, [x, y] = this.within(place), name = recording.nameOf(key);
    const wrong = boxes.some(({ error }) => error), r = small ? 4 : 7.5;
    const group = draw(this.layer, "g", { class: `dot ${emphasis(person)}${wrong ? " wrong" : ""}`, color: recording.colourOf(key) });
    if (wrong || doubtful) draw(group, "circle", { class: "ring", cx: x, cy: y, r: r + 2 });
    draw(group, "circle", { cx: x, cy: y, r });
    if (!small && name.length < 4) {
      draw(group, "text", { x, y: y + 3.5, ...name.length > 2 && { textLength: 14, lengthAdjust: "spacingAndGlyphs" } }, name);
    }
  }
}
