"""Numerical code off the grid, at random sizes: long formulas, pairs of points, lookups and statistics."""

import torch


def _count(rng, per_item=1):
    return max(int(2 ** rng.uniform(12, 19.5)) // per_item, 8)


def formulas(rng, new_input, dtype):
    """Fitted polynomials in a few variables, of which one may vary along a single axis."""
    shape = [_count(rng, 40), 40]
    variables = [new_input(shape, dtype), new_input(shape, dtype).sqrt()]
    variables.append(rng.choice([torch.log, torch.sin, torch.neg])(new_input(rng.choice([shape, [40]]), dtype)))

    def polynomial(depth):
        variable, value = rng.choice(variables), rng.random()
        for _ in range(rng.randint(2, 3)):
            value = value * variable + (polynomial(depth - 1) if depth and rng.random() < 0.7 else rng.random())
        return value

    below, depth = polynomial(1), rng.randint(1, 2)
    return [polynomial(depth) / below + rng.choice([torch.log, torch.sqrt])(below) for _ in range(rng.randint(1, 3))]


def pairs(rng, new_input, dtype):
    count, rank = rng.choice([64, 100, 200, 256, 500]), rng.choice([2, 3, 3, 8])
    points, charges = new_input([count, rank], dtype), new_input([count], dtype)
    apart = points[:, None] - points
    if rng.random() < 0.4:
        apart = apart - 1.5 * (apart / 1.5).round()
    square = apart.square().sum(-1) + 1e-3
    strength = rng.choice(
        [
            lambda: square**-1.5,
            lambda: torch.where(square < 1, 2 / square**7 - 1 / square**4, 0),
            lambda: torch.erfc(square.sqrt()) / square.sqrt(),
            lambda: (1 + square.sqrt()) * torch.exp(-square.sqrt()),
        ]
    )()
    strength = strength * charges
    return [(strength[..., None] * apart).sum(1), *([strength.sum()] if rng.random() < 0.5 else [])]


def neighbours(rng, new_input, dtype):
    degree, width = rng.choice([4, 6, 16, 32]), rng.choice([1, 3, 3, 16])
    count = _count(rng, degree * width)
    values = rng.choice([torch.tanh, torch.sqrt, torch.sin, torch.neg])(new_input([count, width], dtype))
    near = new_input([count, degree], torch.int64)
    apart = values[near] - values[:, None]
    distance = apart.norm(dim=-1, keepdim=True)
    pull = rng.choice([lambda: torch.exp(-distance), lambda: (1 - distance).clamp(min=0) ** 3])() * apart
    if rng.random() < 0.35:
        targets = new_input([count * degree], torch.int64)
        return [torch.zeros_like(values).index_add(0, targets, pull.flatten(0, 1)) * 0.5 + values]
    return [values + pull.sum(1)]


def tables(rng, new_input, dtype):
    """Interpolation in tables that are computed first."""
    count, size = _count(rng), rng.choice([64, 1000, 30000, 400000])
    table = rng.choice([torch.exp, torch.cos, torch.erf, torch.square])(new_input([size], dtype))
    weight, result = new_input([count], dtype).frac(), 0
    for _ in range(rng.randint(1, 4)):
        place = new_input([count], torch.int64)
        found = table[place] if rng.random() < 0.5 else table.gather(0, place)
        result = result * (1 - weight) + found * weight
    return [rng.choice([torch.log, torch.abs, torch.sigmoid])(result)]


def options(rng, new_input, dtype):
    steps = rng.choice([12, 50, 64, 250])
    count = _count(rng, steps)
    spot, volatility = new_input([count, 1], dtype), new_input(rng.choice([[count, 1], [count, steps]]), dtype)
    years = new_input([steps], dtype)
    spread = volatility * years.sqrt()
    if rng.random() < 0.4:
        paths = spot * (spread * new_input([count, steps], dtype) - 0.5 * spread**2).cumsum(1).exp()
        return [(paths.mean(1) - 1).clamp(min=0).mean(), paths.amax(1)]
    upper = (spot.log() + 0.03 * years) / spread + spread / 2
    above, below = (0.5 + 0.5 * torch.erf(each * 0.7071) for each in (upper, upper - spread))
    vega = spot * years.sqrt() * torch.exp(-0.5 * upper**2)
    return [spot * above - torch.exp(-0.03 * years) * below, above, vega][: rng.randint(1, 3)]


def orbits(rng, new_input, dtype):
    """Runge-Kutta steps of many small systems."""
    place, count = rng.choice([0, 1]), _count(rng, 8)
    state = new_input([3, count] if place == 0 else [count, 3], dtype)
    system = rng.choice(
        [
            lambda x, y, z: (10 * (y - x), x * (28 - z) - y, x * y - 2.7 * z),
            lambda x, y, z: (y, torch.cos(z) - torch.sin(x) - 0.1 * y, 0.5 * z),
            lambda x, y, z: (-x * torch.exp(-1 / z), x / (1 + x) - y, torch.tanh(y - z)),
        ]
    )
    slopes = [torch.stack(system(*state.unbind(place)), place)]
    for _ in range(rng.randint(1, 3)):
        slopes.append(torch.stack(system(*(state + 0.01 * slopes[-1]).unbind(place)), place))
    return [state + 0.005 * sum(slopes)]


def mixtures(rng, new_input, dtype):
    parts, width = rng.choice([3, 8, 20, 64]), rng.choice([2, 5, 16, 48])
    x = new_input([_count(rng, parts * width // 2), 1, width], dtype)
    centres, scales = new_input([parts, width], dtype), new_input([parts, width], dtype)
    scales = rng.choice([torch.exp, torch.sqrt, torch.nn.functional.softplus])(scales)
    z = (x - centres) / scales
    density = rng.choice([lambda: -0.5 * z * z, lambda: -2 * torch.log1p(z * z / 3), lambda: -z.abs()])()
    joint = (density - scales.log()).sum(-1) + new_input([parts], dtype).log_softmax(0)
    if rng.random() < 0.5:
        return [joint.logsumexp(1).sum()]
    shares = joint.softmax(1)[..., None]
    return [(shares * x).sum(0) / shares.sum(0)]


def geometry(rng, new_input, dtype):
    """Turns points about axes and shades them."""
    each = rng.choice([1, 1, 8, 50])
    count = _count(rng, 4 * each)
    axes, points = new_input([count, 1, 3], dtype), new_input([count, each, 3], dtype)
    angle = axes.norm(dim=-1, keepdim=True)
    axes = (axes / angle).expand_as(points)
    along = (axes * points).sum(-1, keepdim=True)
    turned = points * angle.cos() + torch.linalg.cross(axes, points) * angle.sin() + axes * along * (1 - angle.cos())
    x, y, z = turned.unbind(-1)
    return rng.choice(
        [
            lambda: [turned],
            lambda: [torch.stack([x / z, y / z], -1)],
            lambda: [torch.atan2(y, x), torch.hypot(x, y)],
            lambda: [(turned * new_input([3], dtype)).sum(-1).clamp(min=0) ** 2.2],
        ]
    )()


def signals(rng, new_input, dtype):
    """Sums of harmonics, and filters over them."""
    length, harmonics = rng.choice([200, 1024, 4000]), rng.choice([3, 8, 24])
    count = _count(rng, length * harmonics // 4)
    time, pitch = new_input([length], dtype), new_input([count, harmonics, 1], dtype)
    envelope = torch.exp(-time) * (1 - torch.cos(time * 6.28))
    signal = (torch.sin(pitch * time) / pitch).sum(1) * envelope if rng.random() < 0.4 else None
    if signal is None:
        signal = new_input([count, length], dtype).tanh() * envelope
    taps = rng.choice([3, 5, 9])
    padded = torch.nn.functional.pad(signal, (taps - 1, 0))
    filtered = sum(padded[:, tap : tap + length] * rng.random() for tap in range(taps))
    return [filtered[:, :: rng.choice([1, 2])].square().log1p()]


def products(rng, new_input, dtype):
    """A few steps of an iterative solver."""
    size, sides = rng.choice([64, 200, 384, 700]), rng.choice([1, 8, 64, 200])
    matrix, x = new_input([size, size], dtype), new_input([size, sides], dtype)
    residual = new_input([size, sides], dtype) - matrix @ x
    step = residual.square().sum(0) / (residual * (matrix.T @ residual)).sum(0)
    return [x + step * residual]


NUMERICS = (formulas, pairs, neighbours, tables, options, orbits, mixtures, geometry, signals, products)
