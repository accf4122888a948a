// The timeline, on which equal lengths are equal times, and playback along it.

const HEIGHT = 24; // pixels, of the bars
const LONGEST_WAIT = 3; // seconds of playback in a stretch with nobody, before it is skipped
const TICKS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200]; // seconds

let playback = null; // the request for its next picture

function drawTimeline() {
  const marks = part("marks"), width = Math.max(Math.floor(marks.getBoundingClientRect().width), 1);
  const { times, start, end, step, reach, instants } = recording;
  const pixelOf = (time) => clamp((time - start) / (end - start || 1), 0, 1) * (width - 1);
  marks.replaceChildren();

  // Each column of pixels shows the most that any of its instants has.
  const bars = (kind, counts, tallest, bottom) => {
    const columns = new Array(width).fill(0);
    counts.forEach((n, instant) => {
      if (!n) return;
      const next = times[instant + 1] - times[instant], half = (next <= 2 * reach ? next : step) / 2;
      const from = Math.round(pixelOf(times[instant] - step / 2)), to = Math.round(pixelOf(times[instant] + half));
      for (let x = from; x <= to; x++) columns[x] = Math.max(columns[x], n);
    });
    const most = Math.max(...columns, 3);
    const d = columns.map((n, x) => n ? `M${x} ${bottom}v${-2 - (tallest - 2) * n / most}h1V${bottom}z` : "").join("");
    draw(marks, "path", { class: kind, d });
  };
  bars("present", instants.people, HEIGHT - 4, HEIGHT - 4);
  bars("error", instants.errors, HEIGHT - 8, HEIGHT - 4);
  bars("doubt", instants.doubts, 2, 2);
  for (const [first, last] of pinned === null ? [] : recording.people[pinned].visits) {
    const x = pixelOf(times[first] - step / 2), length = Math.max(pixelOf(times[last] + step / 2) - x, 2);
    draw(marks, "rect", { class: "visit", x, y: HEIGHT - 3.5, width: length, height: 3.5, fill: recording.colourOf(pinned) });
  }

  const least = 80 * (end - start) / width, tick = TICKS.find((seconds) => seconds >= least) ?? 86400 * Math.ceil(least / 86400);
  const shift = (recording.wall ?? 0) / 1000, days = recording.wall !== null && end - start > 86400, labels = [];
  for (let time = Math.ceil((start + shift) / tick) * tick - shift; time <= end; time += tick) {
    const text = recording.when(time, { date: days }), label = element("span", "", days ? text.slice(5, 16) : text);
    label.style.left = `${pixelOf(time)}px`;
    labels.push(label);
  }
  part("ticks").replaceChildren(...labels);
}

// Times come from the browser's clock, so a slow machine drops instants and keeps the pace.
function play(on) {
  cancelAnimationFrame(playback);
  let time = scene.time >= recording.end ? recording.start : scene.time, before = performance.now(), waited = 0;
  const advance = () => {
    const now = performance.now(), passed = Math.min(now - before, 1000) / 1000;
    before = now;
    time = Math.min(time + passed * part("speed").value, recording.end);
    waited = recording.instantAt(time) === null ? waited + passed : 0;
    if (waited > LONGEST_WAIT) time = recording.times[lastUpTo(recording.times, time) + 1];
    if (time === recording.end) return goTo(recording.times.length - 1);
    playback = requestAnimationFrame(advance);
    const instant = recording.instantAt(time);
    if (instant === null || instant !== wanted.instant) showTime(time);
  };
  playback = on ? requestAnimationFrame(advance) : null;
  part("play").textContent = on ? "Pause" : "Play";
}

function listFrames(line, title, entries, describe) {
  line.replaceChildren(element("span", "", title), ...entries.map((entry) => {
    const instant = lastUpTo(recording.instants.frame, entry.frame);
    const name = recording.timed ? recording.when(recording.times[instant]) : entry.frame;
    const button = element("button", "", `${name} `, element("span", "muted", describe(entry)));
    button.dataset.instant = instant;
    return Object.assign(button, { type: "button", title: `Go to frame ${entry.frame}`, onclick: () => goTo(instant) });
  }));
}
