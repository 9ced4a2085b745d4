"""OTT: optimal transport."""

from . import program


@program(third_party=True, benchmark=True)
def sinkhorn(inputs):
    from ott.geometry.pointcloud import PointCloud
    from ott.solvers import linear

    def solve(x, y):
        solution = linear.solve(PointCloud(x, y))
        return solution.reg_ot_cost, solution.f, solution.g

    return solve, [inputs.normal(inputs.size(400), 2), inputs.normal(inputs.size(500), 2) + 1]


@program(third_party=True)
def sinkhorn_divergence_gradient(inputs):
    import jax
    from ott.geometry.pointcloud import PointCloud
    from ott.tools.sinkhorn_divergence import sinkhorn_divergence

    def divergence(x, y):
        return sinkhorn_divergence(PointCloud, x, y, epsilon=1.0)[0]

    return jax.grad(divergence), [inputs.normal(inputs.size(256), 3), inputs.uniform(inputs.size(200), 3)]


@program(third_party=True)
def soft_ranks(inputs):
    from ott.tools import soft_sort

    return soft_sort.ranks, [inputs.normal(inputs.size(32), inputs.size(50))]
