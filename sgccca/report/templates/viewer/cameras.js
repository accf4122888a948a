// The cameras. They are drawn in the screen's pixels, so that numbers keep their size.

const TITLE = 18, TAG = 13, GAP = 6, REACH = 3; // pixels

class CameraPanel {
  constructor(index) {
    const { name } = recording.cameras[index];
    this.index = index;
    this.title = Object.assign(element("button", "", name), { type: "button", onclick: () => enlarge(index) });
    this.age = element("span", "age");
    this.figure = element("figure", "", element("figcaption", "", this.title, this.age));
    this.svg = draw(this.figure, "svg", { role: "img", "aria-label": name });
    this.picture = draw(this.svg, "image", { width: "100%", height: "100%", preserveAspectRatio: "none" });
    this.layer = draw(this.svg, "g");
    this.targets = [];
    this.figure.onpointerenter = () => maps.forEach((map) => map.showField(index));
    this.figure.onpointerleave = () => maps.forEach((map) => map.showField(null));
    pickable(this.svg, () => this.targets);
  }

  resize(scale) {
    [this.width, this.height] = recording.cameras[this.index].size.map((side) => side * scale);
    Object.assign(this.svg.style, { width: `${this.width}px`, height: `${this.height}px` });
    this.figure.hidden = typeof enlarged === "number" && enlarged !== this.index;
    this.title.setAttribute("aria-pressed", enlarged === this.index);
  }

  paint() {
    const scale = Math.max(this.width, this.height);
    const boxes = scene.boxes
      .filter(({ camera }) => camera === this.index)
      .map((box) => ({ ...box, x: box.x * scale, y: box.y * scale, w: box.w * scale, h: box.h * scale, look: emphasis(box) }))
      .sort((a, b) => a.w * a.h - b.w * b.h);
    const people = boxes.filter(({ key }) => key >= 0), tags = this.placeTags(people);
    this.paintPicture();
    this.layer.replaceChildren();
    for (const box of boxes.toReversed()) this.paintBox(box);
    for (const tag of tags.toReversed()) this.paintTag(tag);
    const near = ({ key, x, y, w, h }) => ({ key, x: x - REACH, y: y - REACH, w: w + 2 * REACH, h: h + 2 * REACH });
    this.targets = [...tags.filter(({ free }) => free), ...people.map(near)];
  }

  // Where pictures are thinned, the nearest stands in. It is dimmed, since its people have moved.
  paintPicture() {
    const nearest = nearestIn(recording.pictured, scene.instant), taken = recording.pictured[nearest];
    const address = scene.instant !== null && recording.cameras[this.index].pictures?.[nearest];
    const thinned = recording.pictured.length < recording.times.length, stale = address && taken !== scene.instant;
    if (!address) this.picture.removeAttribute("href");
    else if (address !== this.picture.getAttribute("href")) this.picture.setAttribute("href", address);
    this.picture.classList.toggle("stale", Boolean(stale || (thinned && playback)));
    this.age.textContent = stale && !playback ? `picture from ${recording.when(recording.times[taken], { tenths: true })}` : "";
  }

  paintBox({ key, x, y, w, h, error, look }) {
    const person = scene.people.get(key), kind = !person ? "left-out" : person.boxes.length === 1 ? "alone" : "";
    const questioned = look === "picked" && person.inQuestion === this.index ? "in-question" : "";
    const group = draw(this.layer, "g", { class: `box ${kind} ${questioned} ${error && "wrong"} ${look}`, color: recording.colourOf(key) });
    if (person) group.dataset.person = recording.nameOf(key);
    if (questioned) draw(group, "rect", { class: "halo", x: x - 4, y: y - 4, width: w + 8, height: h + 8, rx: 3 });
    for (const line of ["edge", "outline"]) draw(group, "rect", { class: line, x, y, width: w, height: h });
  }

  // A number takes the first free corner of its box. In a crowd, those that matter come first.
  placeTags(boxes) {
    const { width, height } = this, tags = [];
    const urgency = ({ key, error }) => 2 * (key === pinned) + (error !== "");
    for (const box of boxes.toSorted((a, b) => urgency(b) - urgency(a))) {
      if (!overlaps(box, { x: 0, y: 0, w: width, h: height })) continue;
      const name = recording.nameOf(box.key), text = name.length > 8 ? `${name.slice(0, 7)}…` : name;
      const flag = box.error ? "error" : scene.people.get(box.key).inQuestion === this.index ? "doubt" : null;
      const plain = 5 + 7.5 * text.length, w = plain + (flag ? 11 : 0);
      const corners = [box.y - TAG, box.y, box.y + box.h - TAG, box.y + box.h]
        .flatMap((y) => [box.x - 1, box.x + box.w + 1 - w].map((x) =>
          ({ x: clamp(x, 0, width - w), y: clamp(y, 0, height - TAG), w, h: TAG })));
      const free = corners.find((corner) => !tags.some((tag) => overlaps(corner, tag)));
      if (free || box.look === "picked" || box.error) tags.push({ ...box, ...free ?? corners[0], text, flag, plain, free });
    }
    return tags;
  }

  paintTag({ key, x, y, text, flag, plain, look }) {
    const group = draw(this.layer, "g", { class: `tag ${look}`, color: recording.colourOf(key), transform: `translate(${x} ${y})` });
    draw(group, "rect", { width: plain, height: TAG, rx: 2 });
    draw(group, "text", { x: plain / 2, y: TAG - 2.5 }, text);
    if (!flag) return;
    draw(group, "rect", { class: flag, x: plain, width: 11, height: TAG, rx: 2 });
    draw(group, "text", { x: plain + 5.5, y: TAG - 2.5 }, flag === "error" ? "×" : "?");
  }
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
