// What the user takes away: lines for rig.yaml, and a table for `calibrate --points`.

const quoted = (name) => (/^[A-Za-z][\w.-]*$/.test(name) && !/^(null|true|false|yes|no|on|off|[yn])$/i.test(name) ? name : JSON.stringify(name));
const listed = (rows, ...digits) => `[${rows.map((row) => `[${row.map((value, k) => +value.toFixed(digits[k] ?? digits[0])).join(", ")}]`).join(", ")}]`;

function shapeYaml({ space, points }) {
  if (space === metres) return listed(points, 3);
  if (space === plan) return `{plan: ${listed(points, 1)}}`;
  return `{camera: ${quoted(space.name)}, pixels: ${listed(points, 1)}}`;
}

function yaml() {
  const of = (kind) => shapes.filter((shape) => shape.kind === kind);
  const lines = of("area").map((area) => `area: ${shapeYaml(area)}`);
  for (const kind of ["zone", "line"].filter((kind) => of(kind).length)) {
    lines.push(`${kind}s:`, ...of(kind).map((shape) => `  ${quoted(shape.name.trim())}: ${shapeYaml(shape)}`));
  }
  if (plan.image) lines.push("plan:", `  image: ${quoted(plan.image)}`);
  if (plan.scale) lines.push("  is_ground: true");
  else if (plan.matrix) lines.push(`  points: ${listed(planRows(), 1, 1, 3, 3)}`);
  return lines.map((line) => `${line}\n`).join("");
}

function pointTable() {
  const cell = (name) => `"${name.replace(/^[-=+@]/, "'$&").replaceAll('"', '""')}"`;
  const rows = matches.filter((match) => match.camera).map(({ camera, pixel, onPlan }) => (
    [cell(camera.name), ...[...pixel, ...onPlan].map((value) => +value.toFixed(1))].join(",")));
  return ["camera,u,v,x (px),y (px)", ...rows, ""].join("\n");
}

// What `sgccca run` would refuse, in words.
function faults() {
  const found = [];
  for (const { kind, name, space, points } of shapes) {
    const called = kind === "area" ? "The area" : `“${name}”`;
    if (!name.trim()) found.push(`A ${kind} has no name.`);
    if (shapes.filter((other) => other.kind === kind && other.name.trim() === name.trim()).length > 1) found.push(`Two ${kind}s are called ${called}.`);
    if (kind !== "line" && isTangled(points)) found.push(`${called} crosses itself or encloses nothing; drag its corners apart.`);
    if (space === plan && !plan.matrix && !needsCalibration()) found.push("To draw on the plan, match three points of it with a camera's view.");
    const onFloor = points.filter((point) => space.toGround(point)).length;
    if (space.to_ground && onFloor < (kind === "line" ? 2 : 1)) found.push(`${called} lies above the horizon; draw it on the floor.`);
  }
  return [...new Set(found)];
}
