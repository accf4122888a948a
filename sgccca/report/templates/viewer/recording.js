// One recording, as view.py packs it. Only the chunks around the instant in view are unpacked.

const LEFT_OUT = "#aab1bd", UNLABELLED = -2;

// The columns of a table from packing.py.
async function unpack({ rows, columns, content }) {
  const stored = new Blob([Uint8Array.from(atob(content), (letter) => letter.charCodeAt())]);
  const bytes = new Uint8Array(await new Response(stored.stream().pipeThrough(new DecompressionStream("deflate"))).arrayBuffer());
  const table = {};
  let start = 0;
  for (const { name, base, width } of columns) {
    let value = 0;
    table[name] = Array.from({ length: rows }, (_, row) => {
      let folded = 0;
      for (let plane = width - 1; plane >= 0; plane--) folded = 256 * folded + bytes[start + plane * rows + row];
      value += folded % 2 ? -(folded + 1) / 2 : folded / 2;
      return value ? base + value : null;
    });
    start += width * rows;
  }
  return table;
}

// Gives the rows of a table that have one value in this column.
function rowsBy(column, table) {
  const places = new Map(), names = Object.keys(table);
  table[column].forEach((value, row) => places.get(value)?.push(row) ?? places.set(value, [row]));
  return (value) => (places.get(value) ?? []).map((row) => Object.fromEntries(names.map((name) => [name, table[name][row]])));
}

class Recording {
  static async open(view) {
    return new Recording(view, await unpack(view.instants));
  }

  constructor(view, instants) {
    Object.assign(this, view, { instants, unpacked: new Map() });
    this.times = instants.milliseconds.map((time) => time / 1000);
    [this.start, this.end] = [this.times[0], this.times.at(-1)];
    this.reach = Math.max(this.step, 0.25); // seconds for which an instant stands in
    this.labelled = "worst_frames" in this.summary;
  }

  nameOf(key) {
    return this.names[key];
  }

  personNamed(name) {
    const key = this.names.indexOf(name);
    return key in this.people ? key : null;
  }

  colourOf(key) {
    if (!(key in this.people)) return LEFT_OUT;
    const { colour } = this.people[key];
    return this.palette[colour] ?? `oklch(${[0.72, 0.86, 0.79][colour % 3]} 0.14 ${45 + (colour * 191.6) % 310})`;
  }

  // The wall clock's time if it is known, else that since the start; without a rate, the frame.
  when(time, { tenths = false, date = false } = {}) {
    if (!this.timed) return `frame ${this.instants.frame[nearestIn(this.times, time)]}`;
    if (this.wall === null && Math.abs(this.end) < 600) return `${tenths ? time.toFixed(1) : Math.round(time)} s`;
    const textOf = (milliseconds) => new Date(Math.round(milliseconds)).toISOString().slice(0, tenths ? 21 : 19);
    if (this.wall !== null) return textOf(this.wall + 1000 * time).slice(date ? 0 : 11).replace("T", " ");
    return `${time < 0 ? "−" : ""}${Math.floor(Math.abs(time) / 3600)}${textOf(1000 * Math.abs(time)).slice(13)}`;
  }

  // Null in a stretch without any box.
  instantAt(time) {
    const instant = nearestIn(this.times, time);
    return Math.abs(this.times[instant] - time) <= this.reach ? instant : null;
  }

  async chunksAround(instant) {
    const here = this.chunks.findLastIndex(({ first }) => first <= instant);
    const wanted = [here, here - 1, here + 1].filter((index) => index in this.chunks);
    this.unpacked = new Map(wanted.map((index) => [index, this.unpacked.get(index) ?? this.unpackChunk(index)]));
    return Promise.all(this.unpacked.values());
  }

  async unpackChunk(index) {
    const [boxes, people] = await Promise.all([this.chunks[index].boxes, this.chunks[index].people].map(unpack));
    const paths = new Map();
    people.person.forEach((key, row) => {
      const place = this.placeOf(people.ground_x[row], people.ground_y[row]);
      if (!paths.has(key)) paths.set(key, []);
      if (place) paths.get(key).push({ time: this.times[people.instant[row]], place });
    });
    return { index, paths, boxesAt: rowsBy("instant", boxes), peopleAt: rowsBy("instant", people) };
  }

  placeOf(x, y) {
    return x === null || y === null ? null : [this.origin[0] + x / 100, this.origin[1] + y / 100];
  }

  // Everything that is drawn of one moment. Boxes are in shares of their picture's longer side.
  async scene(time, instant) {
    const chunks = await this.chunksAround(instant ?? nearestIn(this.times, time));
    const boxes = chunks[0].boxesAt(instant).map(({ person, error, x, y, w, h, ...rest }) => ({
      ...rest, key: person, error: this.errors[error],
      x: x / this.grid, y: y / this.grid, w: w / this.grid, h: h / this.grid,
    }));
    const people = chunks[0].peopleAt(instant).map(({ person: key, camera, ...row }) => ({
      ...row, key,
      place: this.placeOf(row.ground_x, row.ground_y),
      boxes: boxes.filter((box) => box.key === key),
      doubtful: row.confidence !== null && row.confidence < this.doubtful,
      inQuestion: camera,
    })).sort((a, b) => this.nameOf(a.key).localeCompare(this.nameOf(b.key), "en", { numeric: true }));
    const inOrder = chunks.toSorted((a, b) => a.index - b.index);
    return {
      time, instant, boxes,
      people: new Map(people.map((person) => [person.key, person])),
      pathOf: (key) => this.people[key].fleeting ? [] : inOrder.flatMap(({ paths }) => paths.get(key) ?? []),
    };
  }
}
