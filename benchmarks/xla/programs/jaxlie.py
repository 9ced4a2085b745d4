"""jaxlie: rigid motions as Lie groups."""

from . import program


@program(third_party=True)
def pose_graph_gradient(inputs):
    import jax
    from jaxlie import SE3

    def error(twists, measured):
        relative = SE3.exp(twists[:-1]).inverse() @ SE3.exp(twists[1:])
        return ((SE3(measured) @ relative).log() ** 2).sum()

    poses = inputs.size(4000)
    return jax.grad(error), [inputs.normal(poses, 6), SE3.exp(inputs.normal(poses - 1, 6)).parameters()]


@program(third_party=True)
def arm_kinematics(inputs):
    import jax
    from jaxlie import SE3

    def hand(angles, screws):
        def joint(pose, twist):
            return pose @ SE3.exp(twist), None

        return jax.lax.scan(joint, SE3.identity(), angles[:, None] * screws)[0].as_matrix()

    return jax.vmap(hand, (0, None)), [inputs.normal(inputs.size(4096), 7), inputs.normal(7, 6)]
