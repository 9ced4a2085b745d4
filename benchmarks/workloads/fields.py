"""Steps of solvers on grids, at random sizes: stencils, with the results written into slices."""

import torch

INNER = slice(1, -1)


def _grid(rng, rank):
    """A long axis first. In three dimensions the last is often short, as a column of water or air is."""
    cells = 2 ** rng.uniform(12, 19)
    if rank == 2:
        width = rng.choice([34, 64, 100, 130, 256, 514])
        return [max(int(cells // width), 8), width]
    depth = rng.choice([8, 15, 24, 26, 32, 50, 64])
    side = max(int((cells / depth) ** 0.5), 8)
    return [side, side + rng.choice([0, 4]), depth]


def _shifted(x, axis, offset):
    """The interior, moved along one axis."""
    index = [INNER] * x.ndim
    index[axis] = slice(1 + offset, x.shape[axis] - 1 + offset)
    return x[tuple(index)]


def _interior(x):
    return _shifted(x, 0, 0)


def _with_interior(x, values):
    x = x.clone()
    x[(INNER,) * x.ndim] = values
    return x


def _laplacian(x):
    return sum(_shifted(x, axis, 1) + _shifted(x, axis, -1) for axis in range(x.ndim)) - 2 * x.ndim * _interior(x)


def diffusion(rng, new_input, dtype):
    shape = _grid(rng, rng.choice([2, 3]))
    u, v = new_input(shape, dtype), new_input(shape, dtype)
    for _ in range(rng.randint(1, 3)):
        reaction = rng.choice([lambda u, v: u * v * v, lambda u, v: v * torch.exp(-1 / u), lambda u, v: u - u**3])
        rate = _interior(reaction(u, v))
        u = _with_interior(u, _interior(u) + 0.1 * _laplacian(u) - rate)
        v = _with_interior(v, _interior(v) + 0.05 * _laplacian(v) + rate)
        if rng.random() < 0.4:
            u[0] = u[1]
            u[..., -1] = u[..., -2]
    return [u, v]


def advection(rng, new_input, dtype):
    shape = _grid(rng, rng.choice([2, 3]))
    limiter = rng.choice(
        [
            lambda r: r.clamp(0, 1),
            lambda r: (r + r.abs()) / (1 + r.abs()),
            lambda r: (r * r + r) / (r * r + 1),
            lambda r: torch.minimum(2 * r, (1 + r) / 2).clamp(0, 2),
        ]
    )
    tracer = new_input(shape, dtype)
    change = torch.zeros_like(tracer)
    for axis in rng.sample(range(len(shape)), rng.randint(1, len(shape))):
        faces = shape[axis] - 3
        far_left, left, right, far_right = (tracer.narrow(axis, start, faces) for start in range(4))
        speed = new_input(shape, dtype).narrow(axis, 1, faces) - 1
        jump = right - left
        ratio = torch.where(speed > 0, left - far_left, far_right - right) / (jump + 1e-9)
        flux = speed * torch.where(speed > 0, left, right) + 0.5 * speed.abs() * limiter(ratio) * jump
        change.narrow(axis, 2, faces - 1).sub_(flux.diff(dim=axis))
    return [tracer + 0.1 * change]


def waves(rng, new_input, dtype):
    shape = _grid(rng, rng.choice([2, 3]))
    rank = len(shape)
    pressure, density = new_input(shape, dtype), new_input(shape, dtype)
    damping = torch.exp(-(new_input([shape[0], *[1] * (rank - 1)], dtype) ** 2))
    speeds = []
    for axis in range(rank):
        speed, faces = new_input(shape, dtype).clone(), shape[axis] - 1
        speed.narrow(axis, 0, faces).add_(pressure.diff(dim=axis) / density.narrow(axis, 1, faces))
        speeds.append(speed * damping)
    divergence = sum(_interior(speed) - _shifted(speed, axis, -1) for axis, speed in enumerate(speeds))
    pressure = _with_interior(pressure, _interior(pressure) + _interior(density.sqrt()) * divergence)
    return [pressure * damping, *speeds]


def gas(rng, new_input, dtype):
    """Finite volumes for Euler's equations, with the unknowns stacked first or last."""
    shape, place = _grid(rng, 2), rng.choice([0, -1])
    shape[0] = max(shape[0] // 4, 8)
    state = new_input([4, *shape] if place == 0 else [*shape, 4], dtype)
    density, *momenta, energy = state.unbind(place)
    speeds = [momentum / density for momentum in momenta]
    pressure = 0.4 * (energy - 0.5 * density * (speeds[0] ** 2 + speeds[1] ** 2))
    sound = (1.4 * pressure / density).abs().sqrt()
    for axis in range(rng.randint(1, 2)):
        pushed = [momentum * speeds[axis] + pressure * (axis == other) for other, momentum in enumerate(momenta)]
        flux = torch.stack([momenta[axis], *pushed, (energy + pressure) * speeds[axis]], place)
        fastest, along = (speeds[axis].abs() + sound).unsqueeze(place), axis + (place == 0)
        fastest = torch.maximum(fastest, fastest.roll(-1, along))
        face = flux + flux.roll(-1, along) - fastest * (state.roll(-1, along) - state)
        state = state - 0.05 * (face - face.roll(1, along))
    return [state]


def lattice(rng, new_input, dtype):
    shape = _grid(rng, 2)
    shape[0] = max(shape[0] // 8, 8)
    place = rng.choice([0, 2])
    populations = new_input([9, *shape] if place == 0 else [*shape, 9], dtype)
    x, y, weights = (new_input([9, 1, 1] if place == 0 else [9], dtype) for _ in range(3))
    density = populations.sum(place, keepdim=True)
    u, v = ((populations * direction).sum(place, keepdim=True) / density for direction in (x, y))
    along = u * x + v * y
    settled = weights * density * (1 + 3 * along + 4.5 * along**2 - 1.5 * (u * u + v * v))
    relaxed = populations + 1.2 * (settled - populations)
    moved = [each.roll((k // 3 - 1, k % 3 - 1), (0, 1)) for k, each in enumerate(relaxed.unbind(place))]
    return [torch.stack(moved, place)]


def columns(rng, new_input, dtype):
    """A tridiagonal solve along one short axis, unrolled, with each level written in its place."""
    levels, axis = rng.choice([4, 6, 8, 12]), rng.choice([0, -1])
    rest = _grid(rng, 2)
    rest[0] = max(rest[0] // levels, 4)
    shape = [levels, *rest] if axis == 0 else [*rest, levels]
    coupling = new_input(shape, dtype).sqrt() * 0.1
    diagonal, values = 1 + 2 * coupling, new_input(shape, dtype).clone()
    for level in range(1, levels):
        factor = coupling.select(axis, level) / diagonal.select(axis, level - 1)
        diagonal.select(axis, level).sub_(factor * coupling.select(axis, level - 1))
        values.select(axis, level).add_(factor * values.select(axis, level - 1))
    return [values / diagonal]


def multigrid(rng, new_input, dtype):
    shape = [size // 2 * 2 for size in _grid(rng, 2)]
    u, source = new_input(shape, dtype), new_input(shape, dtype)
    for _ in range(rng.randint(1, 2)):
        u = _with_interior(u, _interior(u) + 0.2 * (_laplacian(u) - _interior(source)))
    residual = _with_interior(torch.zeros_like(u), _interior(source) - _laplacian(u))
    coarse = sum(residual[row::2, column::2] for row in (0, 1) for column in (0, 1)) / 4
    if rng.random() < 0.5:
        return [u, coarse, residual.square().sum().sqrt()]
    for row, column in ((0, 0), (0, 1), (1, 0), (1, 1)):
        u[row::2, column::2] += coarse
    return [u]


def _field_program(rng, new_input, dtype, steps):
    """A random program over a few fields, with masks, profiles along one axis, and updates of slices."""
    shape = _grid(rng, rng.choice([2, 3, 3, 3]))
    rank = len(shape)

    def new_field():
        if rng.random() < 0.25:  # one of several time levels or components
            return new_input([*shape, rng.choice([2, 3])], dtype)[..., 1]
        return new_input(shape, dtype)

    def profile():
        axis = rng.randrange(rank)
        return _interior(new_input([size if each == axis else 3 for each, size in enumerate(shape)], dtype))

    def expression(depth):
        if depth == 0:
            return _shifted(rng.choice(fields[-4:]), rng.randrange(rank), rng.choice([-1, 0, 0, 1]))
        x = expression(depth - 1)
        return rng.choice(
            [
                lambda: x - expression(depth - 1),
                lambda: 0.5 * (x + expression(depth - 1)),
                lambda: x * expression(rng.randrange(depth)),
                lambda: x / (expression(rng.randrange(depth)).abs() + 1e-6),
                lambda: x / profile(),
                lambda: x * profile(),
                lambda: x * _interior(mask),
                lambda: torch.where(_interior(mask), x, expression(0)),
                lambda: torch.maximum(x, expression(0)),
                lambda: rng.choice([torch.tanh, torch.exp, torch.cos, lambda x: x.abs().sqrt(), torch.square])(x),
            ]
        )()

    fields, mask = [new_field() for _ in range(rng.randint(2, 4))], new_input(shape, torch.bool)
    for _ in range(steps):
        base = rng.choice([lambda: torch.zeros(shape, dtype=dtype), lambda: rng.choice(fields)])()
        values = expression(rng.randint(2, 4))
        field = _with_interior(base, values + _interior(base) if rng.random() < 0.4 else values)
        if rng.random() < 0.3:
            field[..., -1] = 0.5 * field[..., -2]
        fields.append(field)
    return fields[-rng.randint(1, 2) :]


def short_fields(rng, new_input, dtype):
    return _field_program(rng, new_input, dtype, rng.randint(1, 2))


def medium_fields(rng, new_input, dtype):
    return _field_program(rng, new_input, dtype, 3)


def long_fields(rng, new_input, dtype):
    return _field_program(rng, new_input, dtype, rng.randint(4, 6))


FIELDS = (diffusion, advection, waves, gas, lattice, columns, multigrid, short_fields, medium_fields, long_fields)
