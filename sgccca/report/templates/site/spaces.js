// A space is what a point can be given in: a camera's pixels, the plan's, a map's, or metres.
// Each has toGround and fromGround, which give null where there is no answer.

function apply(matrix, [x, y]) {
  const [u, v, w] = matrix.map((row) => row[0] * x + row[1] * y + row[2]);
  return w > 0 ? [u / w, v / w] : null;
}

function inverse(m) {
  const cofactor = (r, c) => m[(r + 1) % 3][(c + 1) % 3] * m[(r + 2) % 3][(c + 2) % 3] - m[(r + 1) % 3][(c + 2) % 3] * m[(r + 2) % 3][(c + 1) % 3];
  const determinant = m[0].reduce((sum, value, c) => sum + value * cofactor(0, c), 0);
  return [0, 1, 2].map((r) => [0, 1, 2].map((c) => cofactor(c, r) / determinant));
}

const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
const between = (a, b, share) => a.map((value, axis) => value + share * (b[axis] - value));
const middleOf = (points) => points[0].map((_, axis) => points.reduce((sum, point) => sum + point[axis], 0) / points.length);

// A lens, from a grid of the picture's points without it: [straighten, bend].
function lensOf({ mesh, size }) {
  if (!mesh) return [(point) => point, (point) => point];
  const cells = Math.sqrt(mesh.length) - 1;
  const straighten = (point) => {
    const [x, y] = point.map((value, axis) => value / size[axis] * cells);
    const [column, row] = [x, y].map((value) => Math.min(Math.max(Math.floor(value), 0), cells - 1));
    const corners = [0, 1, cells + 1, cells + 2].map((step) => mesh[row * (cells + 1) + column + step]);
    if (!corners.every(Boolean)) return null;
    return between(between(corners[0], corners[1], x - column), between(corners[2], corners[3], x - column), y - row);
  };
  const bend = (target) => {  // Newton's method, from the nearest point of the grid
    let nearest = 0, least = Infinity;
    mesh.forEach((node, k) => { if (node && distance(node, target) < least) [nearest, least] = [k, distance(node, target)]; });
    let point = [nearest % (cells + 1) * size[0] / cells, Math.floor(nearest / (cells + 1)) * size[1] / cells];
    for (let round = 0; point && round < 4; round++) {
      const [here, right, below] = [[0, 0], [1, 0], [0, 1]].map(([x, y]) => straighten([point[0] + x, point[1] + y]));
      if (!(here && right && below)) return null;
      const step = apply(inverse([...[0, 1].map((k) => [right[k] - here[k], below[k] - here[k], here[k]]), [0, 0, 1]]), target);
      point = step && [point[0] + step[0], point[1] + step[1]];
    }
    return point;
  };
  return [straighten, bend];
}

function cameraSpace(camera) {
  const [straighten, bend] = lensOf(camera), matrix = camera.to_ground, back = matrix && inverse(matrix);
  return {
    ...camera,
    toGround(point) { const straight = matrix && straighten(point); return straight && apply(matrix, straight); },
    fromGround(ground) { const straight = back && apply(back, ground); return straight && bend(straight); },
  };
}

// `matrix` leads from the ground, and may be set later.
function flatSpace(about, matrix) {
  return {
    ...about,
    matrix,
    toGround(point) { return this.matrix && apply(inverse(this.matrix), point); },
    fromGround(ground) { return this.matrix && apply(this.matrix, ground); },
  };
}

function convert(point, from, to) {
  if (from === to) return point;
  const ground = from.toGround(point);
  return ground && to.fromGround(ground);
}

// The affine map from ground to plan that fits rows [pixel x, y, ground x, y]; null if they lie on a line.
function fitPlan(rows) {
  if (rows.length < 3) return null;
  const middle = middleOf(rows);
  const moment = (a, b) => rows.reduce((sum, row) => sum + (row[a] - middle[a]) * (row[b] - middle[b]), 0);
  const spread = (a, b) => moment(a, a) * moment(b, b) - moment(a, b) ** 2;
  if ([[0, 1], [2, 3]].some(([a, b]) => spread(a, b) <= (0.03 * (moment(a, a) + moment(b, b))) ** 2)) return null;
  const row = (k) => {
    const x = (moment(k, 2) * moment(3, 3) - moment(k, 3) * moment(2, 3)) / spread(2, 3);
    const y = (moment(k, 3) * moment(2, 2) - moment(k, 2) * moment(2, 3)) / spread(2, 3);
    return [x, y, middle[k] - x * middle[2] - y * middle[3]];
  };
  return [row(0), row(1), [0, 0, 1]];
}

function isTangled(points) {
  const turn = (a, b, c) => Math.sign((b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0]));
  const edges = points.map((point, k) => [point, points[(k + 1) % points.length]]);
  const cross = ([a, b], [c, d]) => turn(a, b, c) * turn(a, b, d) < 0 && turn(c, d, a) * turn(c, d, b) < 0;
  return edges.some((edge) => edges.some((other) => cross(edge, other))) || points.every((point) => !turn(...edges[0], point));
}
