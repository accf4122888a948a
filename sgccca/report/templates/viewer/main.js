// What is in view, and how the parts are kept in step with it.

const root = part("root"), slider = part("slider"), stage = root.querySelector(".stage");

let recording, opened = null; // and its index among the `views`
let wanted = {}, scene; // the moment that was asked for last, and the one that is drawn
let panels = [], maps = [];
let pinned = null, pointed = null; // keys of `recording.people`
let enlarged = null; // a camera's index, or "map"

async function openRecording(index) {
  if (playback) play(false);
  recording = await Recording.open(views[index]);
  part("recording").value = opened = index;
  pinned = pointed = enlarged = scene = null;
  panels = recording.cameras.map((_, camera) => new CameraPanel(camera));
  maps = recording.maps.map((ground) => new GroundMap(ground));
  part("cameras").replaceChildren(...panels.map(({ figure }) => figure));
  part("maps").replaceChildren(...maps.map(({ svg }) => svg.parentElement));
  part("status").classList.toggle("dated", recording.wall !== null);
  Object.assign(slider, { min: recording.start, max: recording.end });

  const { summary, pictured, times } = recording, { frames_with_errors: wrong = 0, worst_frames: worst = [] } = summary;
  const verdict = wrong ? `Errors in ${wrong.toLocaleString("en")} of ${count(summary.frames_labelled, "frame")}; worst:` : "No labelled frame has an error.";
  listFrames(part("worst"), verdict, worst, (entry) => `×${entry.wrong_boxes}`);
  listFrames(part("least"), "Least confident:", summary.least_confident, (entry) => `${Math.floor(100 * entry.confidence)}%`);
  part("worst").hidden = !recording.labelled;
  part("least").hidden = !summary.least_confident.length;
  part("thinned").hidden = [0, times.length].includes(pictured.length);
  part("pictured").textContent = `${pictured.length.toLocaleString("en")} of ${count(times.length, "frame")}`;
  layOut();
}

async function show(time, instant) {
  const request = wanted = { time, instant }, found = await recording.scene(time, instant);
  if (request !== wanted) return;
  scene = found;
  slider.value = time;
  const frame = instant === null ? [] : [`frame ${recording.instants.frame[instant]}`];
  const clock = recording.timed ? [recording.when(time, { tenths: true, date: true })] : [];
  const people = scene.people.size ? count(scene.people.size, "person", "people") : "nobody";
  part("status").textContent = slider.ariaValueText = [...clock, ...frame, people].join(" · ");
  for (const button of root.querySelectorAll("[data-instant]")) {
    button.setAttribute("aria-current", Number(button.dataset.instant) === instant);
  }
  paint();
}

function showTime(time) {
  const instant = recording.instantAt(time);
  return show(instant === null ? clamp(time, recording.start, recording.end) : recording.times[instant], instant);
}

async function goTo(instant) {
  if (playback) play(false);
  instant = clamp(instant, 0, recording.times.length - 1);
  await show(recording.times[instant], instant);
  writeAddress();
}

function paint() {
  if (!scene) return;
  for (const one of [...panels, ...maps]) one.paint();
  paintList();
  paintFindings();
}

// Of a box or a person. Beside the pinned person, their rival and their true boxes stay bright.
function emphasis({ key, label }) {
  if (key === pinned || key === pointed) return "picked";
  const person = scene.people.get(pinned);
  if (!person || (person.rival_score >= WEAKEST_RIVAL && key === (person.rival ?? -1))) return "";
  return label >= 0 && person.boxes.some((box) => box.label === label) ? "" : "faded";
}

function pin(key) {
  pinned = key;
  say("");
  paint();
  drawTimeline();
  writeAddress();
  const row = part("people").querySelector(".picked"), list = root.querySelector(".roster");
  if (row) list.scrollTop = clamp(list.scrollTop, row.offsetTop + row.offsetHeight - list.clientHeight, row.offsetTop - 24);
}

function point(key) {
  if (key === pointed) return;
  pointed = key;
  paint();
}

function enlarge(what) {
  enlarged = enlarged === what ? null : what;
  layOut();
}

function layOut() {
  if (!recording || !stage.clientWidth) return;
  root.classList.toggle("large-map", enlarged === "map");
  part("ground").querySelector("button").setAttribute("aria-pressed", enlarged === "map");
  const area = part("cameras"), sizes = recording.cameras.map(({ size }) => size);
  const side = Math.max(330, (enlarged === "map" ? 0.4 : 0.28) * stage.clientWidth);
  stage.style.setProperty("--side", `${side}px`);
  stage.classList.remove("wide");
  const best = bestGrid(typeof enlarged === "number" ? [sizes[enlarged]] : sizes, area);
  // The map and the list get the width that the pictures cannot use.
  const spare = enlarged === "map" ? 0 : area.clientWidth + GAP - best.columns * (best.width + GAP);
  const wider = Math.min(side + spare, Math.max(side, 0.55 * stage.clientWidth));
  stage.style.setProperty("--side", `${wider}px`);
  stage.classList.toggle("wide", enlarged !== "map" && wider > 600);
  area.style.gridTemplateColumns = `repeat(${best.columns}, ${best.width}px)`;
  panels.forEach((panel, index) => panel.resize(best.fit(sizes[index])));
  for (const map of maps) map.resize();
  drawTimeline();
  paint();
}

// The address holds the moment and the pin, as in #t=12.5&person=3, so that both can be linked to.

const sheet = root.closest("dialog"); // on a page of runs, which names its recording as `cases`

function writeAddress() {
  if (!scene || playback || sheet?.open === false) return;
  const state = { ...sheet && { cases: opened + 1 }, t: scene.time, ...pinned !== null && { person: recording.nameOf(pinned) } };
  history.replaceState(null, "", `#${new URLSearchParams(state)}`);
}

async function readAddress() {
  const state = new URLSearchParams(location.hash.slice(1)), index = sheet ? state.get("cases") - 1 : 0;
  if (!(index in views)) return sheet.close();
  root.setAttribute("aria-busy", true);
  if (sheet && !sheet.open) {
    sheet.showModal();
    root.focus();
  }
  if (index !== opened) await openRecording(index);
  if (playback) play(false);
  const name = state.get("person"), time = parseFloat(state.get("t")), { times, start, end, reach } = recording;
  pinned = recording.personNamed(name);
  await showTime(Number.isFinite(time) ? clamp(time, start, end) : times[openingInstant()]);
  layOut();
  const held = `${recording.when(start)} to ${recording.when(end)}`;
  say(name !== null && pinned === null ? nobodyIs(name) : time < start - reach || time > end + reach ? `This page has boxes only from ${held}.` : "");
  root.setAttribute("aria-busy", false);
}

// Where the pinned person appears; or else a run's worst frame; or else the first with somebody.
function openingInstant() {
  if (pinned !== null) return recording.people[pinned].visits[0][0];
  const worst = sheet && part("worst").querySelector("button");
  const instants = [...recording.pictured, ...recording.times.keys()];
  return worst ? Number(worst.dataset.instant) : instants.find((instant) => recording.instants.people[instant]) ?? 0;
}

const nobodyIs = (name) => `Nobody on this page has the number ${name}.`;
