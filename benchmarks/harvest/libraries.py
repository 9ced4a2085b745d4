"""The modules whose public functions are harvested, by the family that their programs get.

Only modules of arithmetic may be listed: every public function in them is called.
"""

TORCH = {
    "torch": "torch.nn.functional torch.special torch.signal.windows",
    "auraloss": "auraloss.time",
    "beignet": "beignet beignet.special",
    "botorch": "botorch.test_functions.synthetic botorch.test_functions.multi_objective botorch.utils.safe_math "
    "botorch.utils.transforms botorch.utils.probability.utils",
    "deepali": "deepali.core.affine deepali.core.flow deepali.core.image deepali.core.pointset deepali.core.math "
    "deepali.losses.functional",
    "diffusers": "diffusers.models.embeddings diffusers.models.upsampling diffusers.models.downsampling "
    "diffusers.models.activations diffusers.models.normalization",
    "e3nn": "e3nn.o3._rotation e3nn.math",
    "evox": "evox.problems.numerical.basic evox.operators.crossover evox.operators.mutation evox.metrics",
    "geoopt": "geoopt.manifolds.stereographic.math geoopt.manifolds.lorentz.math",
    "gpytorch": "gpytorch.kernels",
    "gsplat": "gsplat.cuda._torch_impl gsplat.utils",
    "julius": "julius.core julius.filters julius.lowpass torch_dct",
    "keras": "keras.losses keras.activations keras.ops.image keras.ops.nn",
    "monai": "monai.losses monai.networks.layers.simplelayers monai.networks.blocks.warp monai.data.box_utils "
    "monai.metrics.regression",
    "pfhedge": "pfhedge.nn.functional",
    "pyg": "torch_geometric.utils._softmax torch_geometric.nn.functional torch_geometric.nn.dense "
    "torch_geometric.utils.geodesic",
    "pypose": "pypose.lietensor.operation pypose.lietensor.basics pypose.function.geometry",
    "pyro": "pyro.distributions pyro.ops.stats pyro.ops.special pyro.ops.tensor_utils",
    "segmentation": "pytorch_optimizer.loss entmax",
    "torcheval": "torcheval.metrics.functional",
    "torchmetrics": "torchmetrics.functional.image torchmetrics.functional.regression torchmetrics.functional.pairwise "
    "torchmetrics.functional.audio.snr torchmetrics.functional.audio.sdr torchmetrics.functional.segmentation",
    "transformers": "transformers.activations transformers.loss.loss_for_object_detection "
    "transformers.models.esm.openfold_utils.rigid_utils transformers.models.esm.openfold_utils.loss",
    # Set aside
    "kornia": "kornia.color kornia.enhance kornia.filters kornia.losses kornia.morphology kornia.feature.responses "
    "kornia.geometry.conversions kornia.geometry.depth kornia.geometry.epipolar kornia.geometry.linalg "
    "kornia.geometry.subpix kornia.geometry.transform kornia.geometry.camera",
    "roma": "roma.mappings roma.utils",
    "pytorch_kinematics": "pytorch_kinematics.transforms.rotation_conversions pytorch_kinematics.transforms.so3",
    "tad_mctc": "tad_mctc.ncoord.count tad_mctc.storch",
}
JAX = {
    "jax": "jax.nn jax.numpy jax.scipy.special jax.scipy.ndimage jax.scipy.stats.beta jax.scipy.stats.gamma "
    "jax.scipy.stats.t jax.scipy.stats.truncnorm jax.scipy.stats.vonmises jax.scipy.stats.dirichlet",
    "brax": "brax.math",
    "distrax": "distrax",
    "dlux": "dLux.utils.geometry dLux.utils.array_ops dLux.utils.interpolation dLux.utils.math",
    "dm_pix": "dm_pix",
    "e3nn": "e3nn_jax._src.rotation e3nn_jax._src.radial e3nn_jax._src.activation",
    "evosax": "evosax.problems.bbob.bbob_fns evosax.core.fitness_shaping evosax.core.kernel",
    "flax": "flax.linen.activation flax.linen.pooling flax.linen.attention",
    "interpax": "interpax",
    "jax_md": "jax_md.space",
    "keras": "keras.losses keras.activations keras.ops.image keras.ops.nn",
    "numpyro": "numpyro.distributions numpyro.distributions.transforms numpyro.distributions.util",
    "optax": "optax.losses optax.projections",
    "ott": "ott.geometry.costs ott.math.utils",
    "rlax": "rlax",
    # Set aside
    "tfp": "tensorflow_probability.substrates.jax.math tensorflow_probability.substrates.jax.stats",
    "differt": "differt.geometry differt.em",
    "mjx": "mujoco.mjx._src.math",
    "jaxpm": "jaxpm.painting jaxpm.kernels",
    "e3x": "e3x.nn.functions e3x.ops e3x.so3",
    "jaxopt": "jaxopt.loss jaxopt.projection jaxopt.prox",
    "jaxley": "jaxley.solver_gate",
    "jaxoplanet": "jaxoplanet.core",
}
# No model is trained on their programs. They are those of benchmarks/public.
SET_ASIDE = {
    *("kornia", "roma", "pytorch_kinematics", "tad_mctc"),
    *("tfp", "differt", "mjx", "jaxpm", "e3x", "jaxopt", "jaxley", "jaxoplanet"),
}
