"""The Numba loops of `compiled`. Arrays are contiguous, and their numbers are float32."""

import numpy as np

from sgccca.utils.jit import Function, kernel


def _loops(function: Function) -> Function:
    return kernel(function, any_order=True)


@_loops
def fourier(points: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """`FourierFeatures`, by the half angle's Taylor series, which unlike libm's is vectorised."""
    half, f32 = frequencies.shape[1], np.float32
    features, norm = np.empty((len(points), 2 * half), f32), f32(half**-0.5)
    for i in range(len(points)):
        x, y = points[i, 0] * f32(0.5 / np.pi), points[i, 1] * f32(0.5 / np.pi)
        cosines, sines = features[i, :half], features[i, half:]
        for k in range(half):
            turns = x * frequencies[0, k] + y * frequencies[1, k]
            angle = f32(np.pi) * (turns - np.rint(turns))
            square, sin, cos = angle * angle, f32(1), f32(1)
            for n in range(12, 0, -2):
                sin = f32(1) - sin * square * f32(1 / (n * (n + 1)))
                cos = f32(1) - cos * square * f32(1 / (n * (n - 1)))
            sin *= angle
            cosines[k], sines[k] = norm * (cos * cos - sin * sin), norm * f32(2) * sin * cos
    return features


@_loops
def nearest(
    features: np.ndarray, ground: np.ndarray, scene: np.ndarray, view: np.ndarray, slots: int
) -> tuple[np.ndarray, np.ndarray]:
    """[N × slots] each box's pick in each view of its scene, or -1; and their cosine."""
    pick = np.full(len(scene) * slots, -1)
    least, cosine = np.full(len(pick), np.inf, np.float32), np.zeros(len(pick), np.float32)
    first = 0
    for i in range(len(scene)):
        if scene[i] != scene[first]:
            first = i
        for j in range(first, i):
            if view[j] == view[i]:
                break
            product = np.float32(0)
            for k in range(features.shape[1]):
                product += features[i, k] * features[j, k]
            x, y = ground[i, 0] - ground[j, 0], ground[i, 1] - ground[j, 1]
            cost = (np.float32(1) - product) * np.sqrt(x * x + y * y)  # NaN is never the least
            for picker, other in ((i, j), (j, i)):
                choice = picker * slots + view[other] - view[first]
                if cost < least[choice]:
                    pick[choice], least[choice], cosine[choice] = other, cost, product
    return pick, cosine


@_loops
def gather(
    projected: np.ndarray,
    bias: np.ndarray,
    edges: np.ndarray,
    weight: np.ndarray,
    dropout: float,
    seed: int,
) -> np.ndarray:
    """[N, W] from [N, 2W], which is each node's own term and then what it sends."""
    width = len(bias)
    hidden = np.empty((len(projected), width), np.float32)
    for node in range(len(hidden)):
        for k in range(width):
            hidden[node, k] = projected[node, k] + bias[k]
    for edge in range(len(weight)):
        sent, total, share = projected[edges[0, edge], width:], hidden[edges[1, edge]], weight[edge]
        for k in range(width):
            total[k] += share * sent[k]
    units, u32 = hidden.ravel(), np.uint32
    limit, gain = u32(dropout * (2**32 - 1)), np.float32(1 / max(1 - dropout, 1e-9))
    for k in range(len(units)):
        draw = u32(u32(k) * u32(0x9E3779B9) + u32(seed))  # then MurmurHash3's finaliser
        draw = u32(u32(draw ^ draw >> u32(16)) * u32(0x85EBCA6B))
        draw = u32(u32(draw ^ draw >> u32(13)) * u32(0xC2B2AE35))
        units[k] *= gain if (units[k] > 0) & (draw >= limit) else np.float32(0)
    return hidden


@_loops
def scatter(
    gradient: np.ndarray, hidden: np.ndarray, edges: np.ndarray, weight: np.ndarray, dropout: float
) -> tuple[np.ndarray, np.ndarray]:
    """The gradients of `gather`'s first two arguments."""
    width, gain = hidden.shape[1], np.float32(1 / max(1 - dropout, 1e-9))
    projected, bias = np.zeros((len(hidden), 2 * width), np.float32), np.zeros(width, np.float32)
    for node in range(len(hidden)):
        for k in range(width):
            own = gradient[node, k] * (gain if hidden[node, k] > 0 else np.float32(0))
            projected[node, k] = own
            bias[k] += own
    for edge in range(len(weight)):
        sent, own, share = (
            projected[edges[0, edge], width:],
            projected[edges[1, edge]],
            weight[edge],
        )
        for k in range(width):
            sent[k] += share * own[k]
    return projected, bias


@_loops
def classify(
    ends: np.ndarray,
    edges: np.ndarray,
    end_slope: np.ndarray,
    matrix: np.ndarray,
    bias: np.ndarray,
    slope: np.ndarray,
    last: np.ndarray,
    last_bias: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """[E] logits, and [8, E] the hidden layer before its PReLU, from the nodes' `ends` [16, N]."""
    (width, inputs), nodes, count = matrix.shape, ends.shape[1], edges.shape[1]
    logit, inner = np.full(count, last_bias[0]), np.empty((width, count), np.float32)
    for unit in range(width):
        parts = np.zeros((2, nodes), np.float32)  # each node's term as a source, and as a target
        for k in range(inputs):
            end, part, leak, factor = ends[k], parts[2 * k // inputs], end_slope[k], matrix[unit, k]
            for node in range(nodes):
                part[node] += factor * _prelu(end[node], leak)
        for edge in range(count):
            inner[unit, edge] = parts[0, edges[0, edge]] + parts[1, edges[1, edge]] + bias[unit]
        leak, factor = slope[unit], last[0, unit]
        for edge in range(count):
            logit[edge] += factor * _prelu(inner[unit, edge], leak)
    return logit, inner


@_loops
def classify_backward(
    gradient: np.ndarray,
    ends: np.ndarray,
    edges: np.ndarray,
    inner: np.ndarray,
    end_slope: np.ndarray,
    matrix: np.ndarray,
    slope: np.ndarray,
    last: np.ndarray,
) -> tuple[np.ndarray, ...]:
    """The gradients, named d_, of `ends` and of the weights that `classify` takes."""
    (width, inputs), nodes, zero = matrix.shape, ends.shape[1], np.float32(0)
    d_parts, d_inner = np.zeros((width, 2, nodes), np.float32), np.empty_like(gradient)
    d_bias, d_slope, d_last = np.empty_like(slope), np.empty_like(slope), np.empty_like(last)
    for unit in range(width):
        d_last[0, unit] = _weighted_prelu(gradient, inner[unit], slope[unit])
        for edge in range(len(gradient)):
            d_inner[edge] = gradient[edge] * last[0, unit]
        d_slope[unit] = _prelu_backward(d_inner, inner[unit], slope[unit])
        total = zero
        for edge in range(len(gradient)):
            d_parts[unit, 0, edges[0, edge]] += d_inner[edge]
            d_parts[unit, 1, edges[1, edge]] += d_inner[edge]
            total += d_inner[edge]
        d_bias[unit] = total

    d_ends, d_end_slope, d_matrix = (
        np.zeros_like(ends),
        np.empty_like(end_slope),
        np.empty_like(matrix),
    )
    for k in range(inputs):
        for unit in range(width):
            d_part, d_end, factor = d_parts[unit, 2 * k // inputs], d_ends[k], matrix[unit, k]
            d_matrix[unit, k] = _weighted_prelu(d_part, ends[k], end_slope[k])
            for node in range(nodes):
                d_end[node] += factor * d_part[node]
        d_end_slope[k] = _prelu_backward(d_ends[k], ends[k], end_slope[k])
    return d_ends, d_end_slope, d_matrix, d_bias, d_slope, d_last, np.full(1, gradient.sum())


@_loops
def cross_entropy(
    logit: np.ndarray, odds: np.ndarray, surprise: np.ndarray, target: np.ndarray
) -> tuple[float, np.ndarray]:
    """The mean over the known targets, and its gradient. `surprise` is log(1 + e^−|logit|)."""
    known, total, slope = 0, 0.0, np.zeros_like(logit)
    for edge in range(len(logit)):
        if not np.isnan(target[edge]):
            known += 1
            total += max(logit[edge], 0) - logit[edge] * target[edge] + surprise[edge]
            slope[edge] = (1 if logit[edge] > 0 else odds[edge]) / (1 + odds[edge]) - target[edge]
    for edge in range(len(logit)):
        slope[edge] /= max(known, 1)
    return total / max(known, 1), slope


@_loops
def _prelu(value: float, slope: float) -> float:
    return value if value > 0 else slope * value


@_loops
def _weighted_prelu(weights: np.ndarray, values: np.ndarray, slope: float) -> np.float32:
    total = np.float32(0)
    for k in range(len(values)):
        total += weights[k] * _prelu(values[k], slope)
    return total


@_loops
def _prelu_backward(gradient: np.ndarray, values: np.ndarray, slope: float) -> np.float32:
    """Takes `gradient` back through the PReLU in place, and returns that of its slope."""
    total = np.float32(0)
    for k in range(len(values)):
        total += gradient[k] * min(values[k], np.float32(0))
        gradient[k] *= np.float32(1) if values[k] > 0 else slope
    return total
