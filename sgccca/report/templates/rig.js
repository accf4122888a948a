const MAP_SIDE = 400;
const byId = (id) => document.getElementById(id);
const slider = byId("slider");

function draw(parent, tag, attributes = {}, text = "") {
  const shape = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
  shape.textContent = text;
  return parent.appendChild(shape);
}

function onMap([x, y]) {
  const { middle, half } = data.map;
  return [(1 + (x - middle[0]) / half) * MAP_SIDE / 2, (1 - (y - middle[1]) / half) * MAP_SIDE / 2];
}

function drawGround() {
  const map = byId("map");
  const { middle, half, cameras } = data.map;
  const power = 10 ** Math.floor(Math.log10(half / 8));
  const cell = power * [1, 2, 5, 10].find((step) => power * step >= half / 8);
  for (let step = -10; step <= 10; step++) {
    const [x, y] = onMap(middle.map((value) => (Math.round(value / cell) + step) * cell));
    draw(map, "path", { class: "grid", d: `M${x} 0V${MAP_SIDE}M0 ${y}H${MAP_SIDE}` });
  }
  const views = cameras.map(({ view }) =>
    draw(map, "polygon", { class: "view", points: view.map(onMap).join(" ") }));
  const people = draw(map, "g");
  cameras.forEach(({ place, exact }, index) => {
    if (!place) return;
    const [x, y] = onMap(place);
    draw(map, "rect", { class: `place${exact ? " exact" : ""}`, x: x - 4, y: y - 4, width: 8, height: 8 });
    draw(map, "text", { x, y: y + (y < MAP_SIDE / 2 ? -9 : 17) }, data.cameras[index].name);
  });
  const estimated = cameras.some(({ place, exact }) => place && !exact);
  byId("legend").textContent = `Fields of view, on a ${+cell.toPrecision(1)} m grid.`
    + (estimated ? " Hollow cameras' places are estimates." : "");
  return { views, people };
}

const ground = data.map && drawGround();

const panels = data.cameras.map(({ name, size: [width, height] }, index) => {
  const figure = byId("cameras").appendChild(document.createElement("figure"));
  const svg = draw(figure, "svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": name });
  figure.appendChild(document.createElement("figcaption")).textContent = name;
  figure.onpointerenter = () => ground?.views[index].classList.add("picked");
  figure.onpointerleave = () => ground?.views[index].classList.remove("picked");
  return { picture: draw(svg, "image", { width, height }), boxes: draw(svg, "g"), type: width / 28 };
});

function drawPerson(parent, index, [name, colour, , , confidence], cameras) {
  const kind = cameras.length > 1 ? "person" : "person alone";
  const group = draw(parent, "g", { class: kind, "data-person": index });
  // Steps of the golden angle keep any number of hues apart.
  group.style.color = `oklch(${[0.62, 0.7, 0.55][colour % 3]} 0.18 ${(255 + colour * 137.5) % 360})`;
  const sure = confidence === null ? "" : `, confidence ${Math.round(100 * confidence)}%`;
  const names = cameras.map((camera) => data.cameras[camera].name).join(", ");
  draw(group, "title", {}, `Cluster ${name}: seen by ${names}${sure}`);
  return group;
}

function show(place) {
  const { frame, people, boxes } = data.frames[place];
  slider.value = place;
  const seenBy = people.map(() => []);
  for (const [person, camera] of boxes) seenBy[person].push(camera);

  panels.forEach(({ picture, boxes }, index) => {
    const address = data.cameras[index].pictures?.[place];
    if (address) picture.setAttribute("href", address);
    else picture.removeAttribute("href");
    boxes.replaceChildren();
  });
  for (const [person, camera, x, y, width, height] of boxes) {
    const { boxes: parent, type } = panels[camera];
    const group = drawPerson(parent, person, people[person], seenBy[person]);
    draw(group, "rect", { x, y, width, height, rx: type / 6 });
    const above = { x: x + width / 2, y: Math.max(y - type / 3, type) };
    draw(group, "text", above, people[person][0]).style.fontSize = `${type}px`;
  }
  if (ground) showOnMap(people, seenBy);

  const count = (number, one, many) => `${number} ${number === 1 ? one : many}`;
  byId("status").textContent =
    `Frame ${frame} · ${count(people.length, "person", "people")} · ${count(boxes.length, "box", "boxes")}`;
  for (const button of document.querySelectorAll("[data-frame]")) {
    button.setAttribute("aria-current", Number(button.dataset.frame) === frame);
  }
}

function showOnMap(people, seenBy) {
  ground.people.replaceChildren();
  const crowded = people.length > 20;
  people.forEach((person, index) => {
    if (person[2] === null || person[3] === null) return;
    const [x, y] = onMap(person.slice(2, 4));
    const group = drawPerson(ground.people, index, person, seenBy[index]);
    for (const { place } of crowded ? [] : seenBy[index].map((camera) => data.map.cameras[camera])) {
      if (place) draw(group, "line", { x1: x, y1: y, x2: onMap(place)[0], y2: onMap(place)[1] });
    }
    draw(group, "circle", { cx: x, cy: y, r: crowded ? 4 : 7.5 });
    if (!crowded) draw(group, "text", { x, y: y + 3 }, person[0]);
  });
}

document.addEventListener("pointerover", ({ target }) => {
  const picked = target.closest(".person")?.dataset.person;
  for (const shape of document.querySelectorAll(".person")) {
    shape.classList.toggle("faded", picked !== undefined && shape.dataset.person !== picked);
  }
});

let timer = null;
function play(on) {
  clearInterval(timer);
  timer = on ? setInterval(() => show((slider.valueAsNumber + 1) % data.frames.length), 200) : null;
  byId("play").textContent = on ? "Pause" : "Play";
}
byId("play").onclick = () => play(timer === null);
slider.oninput = () => show(slider.valueAsNumber);
for (const button of document.querySelectorAll("[data-frame]")) {
  button.onclick = () => {
    play(false);
    show(data.frames.findIndex(({ frame }) => frame === Number(button.dataset.frame)));
  };
}
show(0);
