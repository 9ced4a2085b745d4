"""Hand-written fluid solvers."""

from . import program


@program(study=True)
def euler(inputs):
    """A step of the compressible Euler equations: linear reconstruction and Rusanov fluxes on a periodic grid."""
    import jax.numpy as jnp

    def face(primitives, axis):
        """The conserved quantities, their fluxes and the fastest wave, on one side of each face."""
        density, u, v, pressure = primitives
        across = (u, v)[axis]
        energy = pressure / 0.4 + 0.5 * density * (u * u + v * v)
        conserved = [density, density * u, density * v, energy]
        fluxes = [
            density * across,
            density * u * across + pressure * (axis == 0),
            density * v * across + pressure * (axis == 1),
            (energy + pressure) * across,
        ]
        return conserved, fluxes, jnp.sqrt(1.4 * pressure / density) + abs(across)

    def step(*state):
        density, momentum_x, momentum_y, energy = state
        u = momentum_x / density
        v = momentum_y / density
        primitives = [density, u, v, 0.4 * (energy - 0.5 * density * (u * u + v * v))]
        for axis in (0, 1):
            slopes = [(jnp.roll(field, -1, axis) - jnp.roll(field, 1, axis)) / 4 for field in primitives]
            left = [field + slope for field, slope in zip(primitives, slopes)]
            right = [jnp.roll(field - slope, -1, axis) for field, slope in zip(primitives, slopes)]
            held_left, flux_left, wave_left = face(left, axis)
            held_right, flux_right, wave_right = face(right, axis)
            wave = jnp.maximum(wave_left, wave_right)
            fluxes = [(flux_left[i] + flux_right[i] - wave * (held_right[i] - held_left[i])) / 2 for i in range(4)]
            state = [field - 1e-3 * (flux - jnp.roll(flux, 1, axis)) for field, flux in zip(state, fluxes)]
        return state

    side = inputs.size(384)
    density, momentum_x, momentum_y, energy = (inputs.uniform(side, side, low=0.5, high=1.5) for _ in range(4))
    return step, [density, momentum_x / 9, momentum_y / 9, energy + 3]


@program(study=True)
def shallow_water(inputs):
    """A step of the rotating shallow-water equations on a staggered grid, written with slices."""
    import jax.numpy as jnp

    def at(field, north=0, east=0):
        rows, columns = field.shape
        return field[1 + north : rows - 1 + north, 1 + east : columns - 1 + east]

    def with_edge(interior):
        return jnp.pad(interior, 1, mode="edge")

    def step(h, u, v):
        flux_east = with_edge((at(h) + at(h, 0, 1)) * at(u) / 2)
        flux_north = with_edge((at(h) + at(h, 1, 0)) * at(v) / 2)
        spin = 1e-2 + at(v, 0, 1) - at(v) - at(u, 1, 0) + at(u)
        vorticity = with_edge(spin / (at(h) + at(h, 0, 1) + at(h, 1, 0) + at(h, 1, 1)) * 4)
        head = with_edge(9.81 * at(h) + (at(u) ** 2 + at(u, 0, -1) ** 2 + at(v) ** 2 + at(v, -1, 0) ** 2) / 4)

        north = at(vorticity) * (at(flux_north) + at(flux_north, 0, 1))
        south = at(vorticity, -1, 0) * (at(flux_north, -1, 0) + at(flux_north, -1, 1))
        du = at(head) - at(head, 0, 1) + (north + south) / 4
        east = at(vorticity) * (at(flux_east) + at(flux_east, 1, 0))
        west = at(vorticity, 0, -1) * (at(flux_east, 0, -1) + at(flux_east, 1, -1))
        dv = at(head) - at(head, 1, 0) - (east + west) / 4
        dh = at(flux_east, 0, -1) - at(flux_east) + at(flux_north, -1, 0) - at(flux_north)
        return [field.at[1:-1, 1:-1].add(1e-3 * change) for field, change in ((h, dh), (u, du), (v, dv))]

    side = inputs.size(384)
    return step, [inputs.uniform(side, side, low=0.5, high=1.5), inputs.normal(side, side), inputs.normal(side, side)]


@program()
def lattice_boltzmann(inputs):
    """A D2Q9 step around obstacles."""
    import jax.numpy as jnp

    directions = [(0, 0), (1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (-1, 1), (-1, -1), (1, -1)]
    velocities = jnp.array(directions, jnp.float32)
    opposite = jnp.array([directions.index((-x, -y)) for x, y in directions])
    weights = jnp.array([4 / 9] + [1 / 9] * 4 + [1 / 36] * 4)

    def step(populations, is_solid):
        density = populations.sum(-1, keepdims=True)
        flow = populations @ velocities / density
        along = flow @ velocities.T
        equilibrium = density * weights * (1 + 3 * along + 4.5 * along**2 - 1.5 * (flow**2).sum(-1, keepdims=True))
        collided = jnp.where(is_solid, populations[..., opposite], populations - 1.6 * (populations - equilibrium))
        return jnp.stack([jnp.roll(collided[..., i], shift, (0, 1)) for i, shift in enumerate(directions)], -1)

    shape = (inputs.size(300), inputs.size(100))
    return step, [weights * inputs.uniform(*shape, 9, low=0.9, high=1.1), inputs.uniform(*shape, 1) < 0.05]


@program(x64=True)
def weno_advection(inputs):
    """Fifth-order WENO fluxes along rows, with a two-stage time step."""
    import jax.numpy as jnp

    def tendency(field):
        padded = jnp.pad(field, ((0, 0), (3, 2)), mode="wrap")
        a, b, c, d, e = (padded[:, start : start + field.shape[1] + 1] for start in range(5))
        estimates = [(2 * a - 7 * b + 11 * c) / 6, (5 * c + 2 * d - b) / 6, (2 * c + 5 * d - e) / 6]
        roughness = [
            13 / 12 * (a - 2 * b + c) ** 2 + (a - 4 * b + 3 * c) ** 2 / 4,
            13 / 12 * (b - 2 * c + d) ** 2 + (b - d) ** 2 / 4,
            13 / 12 * (c - 2 * d + e) ** 2 + (3 * c - 4 * d + e) ** 2 / 4,
        ]
        weights = [ideal / (1e-6 + rough) ** 2 for ideal, rough in zip((0.1, 0.6, 0.3), roughness)]
        flux = sum(weight * estimate for weight, estimate in zip(weights, estimates)) / sum(weights)
        return -jnp.diff(flux)

    def step(field):
        return field + 0.1 * tendency(field + 0.05 * tendency(field))

    return step, [inputs.normal(inputs.size(128), inputs.size(512), dtype="float64")]
