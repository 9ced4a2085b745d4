"""jax-cosmo: differentiable cosmology."""

from . import program


@program(third_party=True, benchmark=True)
def lensing_spectrum(inputs):
    """The angular power spectra of weak lensing in two redshift bins."""
    import jax.numpy as jnp
    import jax_cosmo

    def spectra(dark_matter, multipoles):
        bins = [jax_cosmo.redshift.smail_nz(1.0, 2.0, depth) for depth in (0.5, 1.0)]
        cosmology = jax_cosmo.Planck15(Omega_c=dark_matter)
        return jax_cosmo.angular_cl.angular_cl(cosmology, multipoles, [jax_cosmo.probes.WeakLensing(bins)])

    return spectra, [jnp.float32(0.26), jnp.logspace(1, 3, inputs.size(50))]


@program(third_party=True)
def matter_power_spectrum(inputs):
    """The linear spectrum at 16 epochs."""
    import jax.numpy as jnp
    import jax_cosmo

    def spectrum(dark_matter, wavenumbers, epochs):
        return jax_cosmo.power.linear_matter_power(jax_cosmo.Planck15(Omega_c=dark_matter), wavenumbers, epochs)

    wavenumbers = jnp.logspace(-3, 1, inputs.size(1024))
    return spectrum, [jnp.float32(0.26), wavenumbers[:, None], jnp.linspace(0.3, 1, 16)]


@program(third_party=True)
def supernova_distances(inputs):
    import jax
    import jax_cosmo

    def distances(dark_matter, epochs):
        return jax_cosmo.background.angular_diameter_distance(jax_cosmo.Planck15(Omega_c=dark_matter), epochs)

    arrays = [inputs.uniform(inputs.size(64), low=0.2, high=0.3), inputs.uniform(inputs.size(500), low=0.4)]
    return jax.vmap(distances, (0, None)), arrays


@program(third_party=True, x64=True)
def transfer_function_derivative(inputs):
    import jax
    import jax.numpy as jnp
    import jax_cosmo

    def transfer(densities, wavenumbers):
        cosmology = jax_cosmo.Planck15(Omega_c=densities[0], Omega_b=densities[1])
        return jax_cosmo.transfer.Eisenstein_Hu(cosmology, wavenumbers)

    return jax.jacfwd(transfer), [jnp.array([0.26, 0.05]), jnp.logspace(-3, 1, inputs.size(20_000))]
