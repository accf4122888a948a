// The list of people, and what there is to say of the instant or of one person.

const WEAKEST_RIVAL = 2, SURE_MATCH = 90; // percent
const SHORT = { joined: "mixed", split: "split", false: "false box", switch: "switch" };

const cameraName = (camera) => recording.cameras[camera].name;
const cameraNames = (boxes) => boxes.map(({ camera }) => cameraName(camera)).join(", ");
const mark = (kind) => element("span", `mark ${kind}`, kind === "error" ? "×" : "?");

function chip(key) {
  const made = element("span", "chip", recording.nameOf(key));
  made.style.background = recording.colourOf(key);
  return made;
}

function paintList() {
  const body = part("people"), people = [...scene.people.values()];
  while (body.rows.length > people.length) body.deleteRow(-1);
  people.forEach(({ key, boxes, confidence, doubtful, inQuestion }, index) => {
    // Rows and cells are reused, so that a click during playback finds its row.
    const row = body.rows[index] ?? body.appendChild(element("tr", "", ...[0, 1, 2, 3].map(() => element("td"))));
    const meter = element("span", "meter"), error = boxes.find((box) => box.error)?.error;
    meter.style.setProperty("--value", `${confidence}%`);
    const notes = error ? [mark("error"), SHORT[error]] : inQuestion !== null ? [mark("doubt"), cameraName(inQuestion)] : [];
    [[chip(key)], [boxes.length], confidence === null ? ["–"] : [meter, `${confidence}%`], notes]
      .forEach((content, column) => row.cells[column].replaceChildren(...content));
    row.className = `${key === pinned ? "picked" : ""} ${doubtful ? "doubtful" : ""}`;
    row.onclick = () => pin(key === pinned ? null : key);
    row.onpointerenter = () => point(key);
  });
}

function paintFindings() {
  const key = scene.people.has(pointed) ? pointed : pinned;
  const lines = key === null ? aboutInstant() : aboutPerson(key);
  part("findings").replaceChildren(...lines.map((words) => element("li", "", ...words)));
}

function aboutInstant() {
  if (scene.instant === null) return [["Nobody is seen at this time. ", element("kbd", "", "→"), " goes to the next who is."]];
  const errors = explainErrors(scene.boxes);
  if (errors.length) return errors;
  const labelled = scene.boxes.some(({ label }) => label !== UNLABELLED);
  const verdict = !recording.labelled ? "" : labelled ? "This frame agrees with the labels. " : "This frame is not labelled. ";
  return [[element("span", "muted", `${verdict}Click a person, or type their number, to follow them.`)]];
}

function aboutPerson(key) {
  const person = scene.people.get(key), { visits, fleeting, uncounted } = recording.people[key];
  const [first, last] = [visits[0][0], visits.at(-1)[1]].map((instant) => recording.when(recording.times[instant]));
  const span = fleeting ? "A letter holds for one frame alone."
    : `Seen from ${first} to ${last}${visits.length > 1 ? `, in ${visits.length} visits` : ""}.${uncounted ? " Not counted: never stayed a second in the area." : ""}`;
  if (!person) return [[chip(key), ` is not in this frame. ${span}`]];
  const labels = new Set(person.boxes.map(({ label }) => label).filter((label) => label >= 0));
  const facts = [
    `in ${cameraNames(person.boxes)}`,
    person.cluster >= 0 && `cluster ${recording.nameOf(person.cluster)}`,
    labels.size && `label ${[...labels].map((label) => recording.nameOf(label)).join(", ")}`,
  ];
  return [
    [chip(key), ` ${facts.filter(Boolean).join(" · ")}. ${span}`],
    ...person.inQuestion === null ? [] : [explainDoubt(person)],
    ...explainErrors(scene.boxes.filter((box) => box.key === key || labels.has(box.label))),
  ];
}

function explainDoubt({ boxes, inQuestion, support, rival, rival_camera: where, rival_score: score }) {
  const words = [mark("doubt"), `The box in ${cameraName(inQuestion)} is in question.`];
  if (boxes.length === 1) words.push(" No other camera confirms it.");
  if (support !== null) words.push(` It matches this person's other boxes by ${support}%.`);
  if (support >= SURE_MATCH && score < 100 - SURE_MATCH) {
    return [...words, " So the doubt is rather that a box shows only part of them, or that a camera's box is missing."];
  }
  if (score < WEAKEST_RIVAL) return words;
  const other = rival === null ? ["a box that was left out"] : ["the box of ", chip(rival)];
  if (where === inQuestion) words.push(" In the same picture, ", ...other, ` matches one of them by ${score}%.`);
  else words.push(" It matches ", ...other, `${where === null ? "" : ` in ${cameraName(where)}`} by ${score}%.`);
  return words;
}

// One line for each set of boxes that are wrong in one way.
function explainErrors(boxes) {
  const alike = new Map(), listed = [...scene.people.keys()];
  for (const box of boxes.filter(({ error }) => error).sort((a, b) => listed.indexOf(a.key) - listed.indexOf(b.key))) {
    const cause = `${box.key} ${box.error} ${box.label}`;
    alike.set(cause, [...alike.get(cause) ?? [], box]);
  }
  return [...alike.values()].map((wrong) => {
    const { key, error, label, owner } = wrong[0], where = cameraNames(wrong);
    const truth = (owner ?? -1) >= 0 ? chip(owner) : `label ${recording.nameOf(label)}`;
    const words = {
      missed: [truth, ` is left out in ${where}`],
      false: [chip(key), ` in ${where} is a false box`],
      switch: [chip(key), " was ", truth, " before"],
    };
    return [mark("error"), ...words[error] ?? [chip(key), ` in ${where} is really `, truth]];
  });
}

// A short message, which also reaches screen readers.
function say(message) {
  part("message").textContent = message;
}
