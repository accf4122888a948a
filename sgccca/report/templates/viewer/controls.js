// The pointer and the keys.

const TYPING = 900; // milliseconds between the digits of one number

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

// Each digit pins whoever the number names so far. If that is nobody, the earlier pin comes back.
let typing = { at: -Infinity };
function typeDigit(digit, at) {
  if (at - typing.at > TYPING) typing = { name: "", before: pinned };
  typing = { ...typing, name: typing.name + digit, at };
  const key = recording.personNamed(typing.name);
  pin(key ?? typing.before);
  if (key === null) say(nobodyIs(typing.name));
}

function pinNext(direction) {
  const keys = [...scene.people.keys()], from = keys.indexOf(pinned);
  if (keys.length) pin(keys.at(from < 0 ? Math.min(direction, 0) : (from + direction) % keys.length));
}

// From within a gap, the first step reaches its edge.
const instantAfter = (steps) => (wanted.instant ?? lastUpTo(recording.times, wanted.time) + (steps < 0)) + steps;

function goToNext(matches, direction, lacking) {
  const { length } = recording.times;
  for (let steps = 1; steps <= length; steps++) {
    const instant = (instantAfter(direction * steps) + length) % length;
    if (matches(instant)) return goTo(instant);
  }
  say(lacking);
}

function togglePlay() {
  play(!playback);
  paint();
  writeAddress();
}

function letGo() {
  if (part("help").open) part("help").open = false;
  else if (pinned !== null) pin(null);
  else if (enlarged !== null) enlarge(enlarged);
  else sheet?.close();
}

function actionOf({ key, shiftKey, target, timeStamp }) {
  const stride = shiftKey ? 10 : 1, direction = shiftKey ? -1 : 1;
  const { errors, doubts } = recording.instants, { pictured } = recording;
  const begins = (instant) => recording.people[pinned]?.visits.some(([first]) => first === instant);
  // A control that has the focus keeps the keys that work it.
  if (target.matches("select") && key !== "Escape") return null;
  if (target.matches("button, summary, a") && key === " ") return null;
  if (target.matches("[tabindex='0']") && ["ArrowUp", "ArrowDown"].includes(key)) return null;
  if (/^\d$/.test(key)) return () => typeDigit(key, timeStamp);
  return {
    ArrowLeft: () => goTo(instantAfter(-stride)),
    ArrowRight: () => goTo(instantAfter(stride)),
    Home: () => goTo(0),
    End: () => goTo(Infinity),
    ArrowUp: () => pinNext(-1),
    ArrowDown: () => pinNext(1),
    Escape: letGo,
    " ": togglePlay,
    e: () => goToNext((instant) => errors[instant], direction, "No frame has an error."),
    d: () => goToNext((instant) => doubts[instant], direction, "Nobody is doubtful."),
    p: () => goToNext((instant) => pictured[lastUpTo(pictured, instant)] === instant, direction, "There are no pictures."),
    v: () => goToNext(begins, direction, "Pin a person first."),
  }[key.length === 1 ? key.toLowerCase() : key];
}

// On a page of runs the keys are the page's own, until the viewer is opened over it.
document.addEventListener("keydown", (event) => {
  if (!scene || sheet?.open === false || event.ctrlKey || event.metaKey || event.altKey) return;
  const action = actionOf(event);
  if (!action) return;
  event.preventDefault();
  pointed = null;
  say("");
  action();
});

// After the pointer has used a control, Space plays instead of working that control again.
root.addEventListener("click", ({ detail, target }) => {
  if (detail && target.closest("button, summary")) root.focus({ preventScroll: true });
});
part("play").onclick = togglePlay;
slider.oninput = () => {
  if (playback) play(false);
  showTime(slider.valueAsNumber);
};
slider.onchange = () => showTime(wanted.time).then(writeAddress);
part("marks").onclick = ({ clientX }) => {
  const { left, width } = part("marks").getBoundingClientRect();
  if (playback) play(false);
  showTime(recording.start + (clientX - left) / width * (recording.end - recording.start)).then(writeAddress);
};
part("people").onpointerleave = () => point(null);
part("ground").querySelector("button").onclick = () => enlarge("map");
part("recording").onchange = ({ target }) => location.replace(`#cases=${Number(target.value) + 1}`);
sheet?.addEventListener("close", () => {
  if (playback) play(false);
  if (location.hash.startsWith("#cases=")) history.replaceState(null, "", "#");
});
addEventListener("hashchange", readAddress);
new ResizeObserver(layOut).observe(stage);
readAddress();
