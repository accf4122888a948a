const first = data.recorded[0][0];
const last = Math.max(data.recorded.at(-1)[1], first + 1);
const STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400];
const DAY = 86400, AT_A_TIME = 20;
const UNITS = { 1: "second", 60: "minute", 3600: "hour", [DAY]: "day" };

// Words

const counted = (count, one, many) => `${count.toLocaleString("en")} ${count === 1 ? one : many}`;
const address = (time, person) => `viewer.html#t=${+time.toFixed(1)}${person ? `&person=${person}` : ""}`;

function spoken(seconds) {
  if (seconds < 9.95) return `${+seconds.toFixed(1)} s`;
  const whole = seconds < 600 ? Math.round(seconds) : Math.round(seconds / 60) * 60;
  const parts = [[Math.floor(whole / 3600), "h"], [Math.floor(whole / 60) % 60, "min"], [whole % 60, "s"]];
  return parts.filter(([count]) => count).map((part) => part.join(" ")).join(" ");
}

const each = (step) => `each ${UNITS[step] ?? spoken(step)}`;

// The site's own time of day, whatever the reader's time zone.
function moment(time, step = 1) {
  if (data.origin === null) {
    const whole = Math.max(Math.floor(time), 0), two = (count) => String(count).padStart(2, "0");
    const [hours, minutes] = [Math.floor(whole / 3600), Math.floor(whole / 60) % 60];
    return `${last >= 3600 ? `${hours}:${two(minutes)}` : minutes}:${two(whole % 60)}`;
  }
  const text = new Date(Math.round((data.origin + time) * 1000)).toUTCString();
  const day = last - first > DAY ? `${+text.slice(5, 7)} ${text.slice(8, 11)} ` : "";
  return step >= DAY ? day : day + text.slice(17, step < 60 ? 25 : 22);
}

// Round times, at most `count` of them, from just before the start to just after the end.
function roundTimes(count, from = first, to = last) {
  const span = to - from, origin = data.origin ?? 0;
  const step = STEPS.find((step) => span / step <= count) ?? DAY * Math.ceil(span / DAY / count);
  const start = Math.floor((from + origin) / step) * step - origin;
  return { step, times: Array.from({ length: Math.ceil((to - start) / step) + 1 }, (_, k) => start + k * step) };
}

function tally(moments, { step, times }) {
  const counts = Array(times.length - 1).fill(0);
  for (const time of moments) counts[Math.min(Math.max(Math.floor((time - times[0]) / step), 0), counts.length - 1)]++;
  return counts;
}

// Charts

function tip(event, text) {
  const box = byId("tip");
  box.hidden = !text;
  box.textContent = text;
  box.style.left = `${Math.max(Math.min(event.clientX + 14, innerWidth - box.offsetWidth - 20), 0)}px`;
  box.style.top = `${event.clientY - box.offsetHeight - 10}px`;
}

function timeAxis(svg, x, y, width, from = first, to = last) {
  const { step, times } = roundTimes(Math.max(width / (last - first > DAY ? 120 : 80), 2), from, to);
  for (const time of times.filter((time) => time >= from && time <= to)) {
    add(svg, "text", { x: x(time), y, "text-anchor": "middle" }, moment(time, step));
  }
}

// An empty chart over the recording's time. `say(time)` is the tip, and a click opens the viewer.
function chart(holder, height, { most, say, bare = false }) {
  holder.replaceChildren();
  const [left, top, bottom] = bare ? [0, 0, height] : [30, 8, height - 22];
  const width = holder.clientWidth, svg = add(holder, "svg", { height, role: "img" });
  const rise = [1, 2, 5].flatMap((k) => [k, k * 10, k * 100, k * 1000, k * 1e4]).sort((a, b) => a - b)
    .find((rise) => most / rise <= height / 40) ?? most;
  const ceiling = bare ? most : Math.max(Math.ceil(most / rise), 1) * rise;
  const x = (time) => left + (width - left) * Math.min(Math.max((time - first) / (last - first), 0), 1);
  const y = (value) => bottom - (bottom - top) * value / ceiling;
  for (let value = 0; !bare && value <= ceiling; value += rise) {
    add(svg, "line", { class: "grid", x1: left, x2: width, y1: y(value), y2: y(value) });
    add(svg, "text", { x: left - 8, y: y(value) + 4, "text-anchor": "end" }, value);
  }
  if (!bare) timeAxis(svg, x, height - 4, width - left);
  const hatch = add(svg, "pattern", { id: "hatch", width: 6, height: 6, patternUnits: "userSpaceOnUse", patternTransform: "rotate(45)" });
  add(hatch, "rect", { width: 2, height: 6, fill: "var(--line)" });
  data.recorded.slice(1).forEach(([end], k) => {
    const start = x(data.recorded[k][1]);
    add(svg, "rect", { x: start, y: top, width: x(end) - start, height: bottom - top, fill: "url(#hatch)" });
  });
  const cursor = add(svg, "line", { class: "cursor", y1: top, y2: bottom, visibility: "hidden" });
  const timeAt = (event) => {
    const share = (event.clientX - svg.getBoundingClientRect().left - left) / (width - left);
    return first + (last - first) * Math.min(Math.max(share, 0), 0.9999);
  };
  svg.onpointermove = (event) => {
    const time = timeAt(event), isRecorded = data.recorded.some(([start, end]) => start <= time && time <= end);
    for (const [name, value] of [["x1", x(time)], ["x2", x(time)], ["visibility", "visible"]]) cursor.setAttribute(name, value);
    tip(event, isRecorded ? say(time) : "Not recorded");
  };
  svg.onpointerleave = (event) => { cursor.setAttribute("visibility", "hidden"); tip(event, ""); };
  svg.onclick = (event) => { location.href = address(timeAt(event)); };
  return { svg, x, y };
}

function bars({ svg, x }, { step, times }, counts, span, fill) {
  counts.forEach((count, k) => {
    const [start, end] = [x(times[k]), x(times[k] + step)], [top, bottom] = span(count);
    if (count) add(svg, "rect", { x: start, y: top, width: Math.max(end - start - 1.5, 1.5), height: bottom - top, rx: 1.5, fill });
  });
}

const during = ({ step, times }, time) => {
  const k = Math.floor((time - times[0]) / step);
  return [k, `${moment(times[k], step)} to ${moment(times[k] + step, step)}`];
};

function drawOccupancy(zone) {
  const { step, times, series } = data.occupancy, { mean, peak } = series[zone];
  const colour = zone ? data.zones[zone - 1][1] : "var(--accent)";
  const say = (time) => {
    const k = Math.max(times.findLastIndex((start) => start <= time), 0), people = counted(peak[k], "person", "people");
    return `${moment(times[k], step)}\n${step > 1 ? `${mean[k].toFixed(1)} on average, up to ${people}` : people}`;
  };
  const { svg, x, y } = chart(byId("occupancy"), 200, { most: Math.max(...peak), say });
  const outline = (values) => times.map((time, k) => {
    const opens = !k || time - times[k - 1] > step * 1.5, closes = !(times[k + 1] - time < step * 1.5);
    return `${opens ? `M${x(time)} ${y(0)}` : ""}V${y(values[k])}H${x(time + step)}${closes ? `V${y(0)}` : ""}`;
  }).join("");
  add(svg, "path", { d: outline(peak), fill: colour, "fill-opacity": 0.18, stroke: step > 1 ? "none" : colour, "stroke-width": 1.75, "stroke-linejoin": "round" });
  if (step > 1) add(svg, "path", { d: outline(mean), fill: colour, "fill-opacity": 0.8 });
  svg.setAttribute("aria-label", `People over time: up to ${Math.max(...peak)} at once`);
  const shades = step > 1 ? `Dark is the average of ${each(step)}, and pale the most at once. ` : "";
  byId("occupancy-words").textContent = `${shades}Click a moment to watch it.`;
}

function drawArrivals() {
  const slots = roundTimes(36), counts = tally(people.map((person) => person.arrival), slots);
  const say = (time) => { const [k, words] = during(slots, time); return `${words}\n${counts[k]} new`; };
  const frame = chart(byId("arrivals"), 100, { most: Math.max(...counts), say });
  bars(frame, slots, counts, (count) => [frame.y(count), frame.y(0)], "var(--elsewhere)");
  frame.svg.setAttribute("aria-label", "New arrivals over time");
  byId("arrivals-words").textContent = `in ${each(slots.step)}`;
}

function drawCrossings(holder, line) {
  const slots = roundTimes(24);
  const [there, back] = data.crossings[line].map((tenths) => tally(tenths.map((tenth) => first + tenth / 10), slots));
  const ways = [...holder.parentNode.querySelectorAll("p")].map((way) => way.lastChild.textContent.trim());
  const say = (time) => { const [k, words] = during(slots, time); return `${words}\n${ways[0]}: ${there[k]}\n${ways[1]}: ${back[k]}`; };
  const most = Math.max(...there, ...back, 1), frame = chart(holder, 50, { most, say, bare: true });
  add(frame.svg, "line", { class: "grid", x1: 0, x2: "100%", y1: 25, y2: 25 });
  bars(frame, slots, there, (count) => [24 - 22 * count / most, 24], "var(--accent)");
  bars(frame, slots, back, (count) => [26, 26 + 22 * count / most], "var(--second)");
  frame.svg.setAttribute("aria-label", "Crossings over time");
}

// People

const people = data.people.map(([track, ...flat]) => {
  const stays = Array.from({ length: flat.length / 3 }, (_, k) => (
    { zone: flat[3 * k], start: first + flat[3 * k + 1] / 10, seconds: flat[3 * k + 2] / 10 }));
  const seconds = stays.reduce((sum, stay) => sum + (stay.zone ? 0 : stay.seconds), 0);
  const departure = stays.reduce((latest, stay) => Math.max(latest, stay.start + stay.seconds), -Infinity);
  return { track, stays, seconds, arrival: stays[0].start, departure };
});

// A page of them, over the time in which they were there, so that a day's visits are no slivers.
function drawPeople() {
  const start = byId("page").valueAsNumber * AT_A_TIME, shown = people.slice(start, start + AT_A_TIME);
  const from = Math.min(...shown.map((person) => person.arrival));
  const to = Math.max(...shown.map((person) => person.departure), from + 1);
  const percent = (seconds) => `${100 * seconds / (to - from)}%`, axis = byId("visits-axis");
  axis.replaceChildren();
  timeAxis(add(axis, "svg", { height: 14 }), (time) => percent(time - from), 10, axis.clientWidth, from, to);
  byId("visits").replaceChildren();
  for (const { track, stays, seconds, arrival } of shown) {
    const row = add(byId("visits"), "div", { class: "person" });
    add(row, "a", { href: address(arrival, track) }, `Person ${track}`);
    const lane = add(row, "div");
    for (const stay of stays.toSorted((a, b) => Math.sign(a.zone) - Math.sign(b.zone))) {
      const [name, colour] = data.zones[stay.zone - 1] ?? ["Visit", ""];
      const bar = add(lane, "a", { href: address(stay.start, track), tabindex: -1, class: stay.zone ? "zone" : "visit" });
      Object.assign(bar.style, { left: percent(stay.start - from), width: percent(stay.seconds), background: colour });
      bar.onpointermove = (event) => tip(event, `${name}: ${spoken(stay.seconds)}\nfrom ${moment(stay.start)}`);
      bar.onpointerleave = (event) => tip(event, "");
    }
    add(row, "span", {}, spoken(seconds));
  }
  const [low, high, all] = [start + 1, start + shown.length, people.length].map((count) => count.toLocaleString("en"));
  byId("pages").textContent = `${low} to ${high} of ${all}`;
}

function sortPeople(longestFirst) {
  people.sort((a, b) => (longestFirst ? b.seconds - a.seconds : a.arrival - b.arrival) || a.track - b.track);
  byId("page").value = 0;
  drawPeople();
}

// The page

function choices(id, choose) {
  const buttons = [...byId(id)?.children ?? []];
  buttons.forEach((button, k) => button.addEventListener("click", () => {
    for (const other of buttons) other.setAttribute("aria-pressed", other === button);
    choose(k);
  }));
}

let shownZone = 0;

function draw() {
  drawOccupancy(shownZone);
  drawArrivals();
  document.querySelectorAll(".crossings .chart").forEach(drawCrossings);
  if (people.length) drawPeople();
}

choices("where", (zone) => drawOccupancy(shownZone = zone));
choices("order", sortPeople);
if (people.length) {
  const page = Object.assign(byId("page"), { max: Math.ceil(people.length / AT_A_TIME) - 1, oninput: drawPeople });
  page.parentNode.hidden = people.length <= AT_A_TIME;
  byId("visits").style.minHeight = `${24 * Math.min(people.length, AT_A_TIME)}px`;
  byId("earlier").onclick = () => { page.stepDown(); drawPeople(); };
  byId("later").onclick = () => { page.stepUp(); drawPeople(); };
  sortPeople(false);
}
draw();
addEventListener("resize", draw);
matchMedia("print").addEventListener("change", draw);
