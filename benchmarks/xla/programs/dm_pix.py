"""PIX: image processing."""

from . import program


@program(third_party=True, study=True)
def image_pipeline(inputs):
    import dm_pix as pix

    def rotate_and_recolour(image):
        image = pix.rotate(image, 0.3)
        image = pix.adjust_saturation(image, 1.2)
        image = pix.adjust_hue(image, 0.1)
        image = pix.adjust_contrast(image, 1.1)
        return pix.adjust_gamma(image, 0.9)

    side = inputs.size(224)
    return rotate_and_recolour, [inputs.uniform(side, side, 3)]


@program(third_party=True, benchmark=True)
def image_quality(inputs):
    import dm_pix as pix

    side = inputs.size(256)
    images = [inputs.uniform(1, side, side, 3) for _ in range(2)]
    return lambda first, second: (pix.ssim(first, second), pix.psnr(first, second)), images


@program(third_party=True)
def random_augmentation(inputs):
    import dm_pix as pix
    import jax

    side = inputs.size(96)

    def augment(key, image):
        crop, flip, brightness, saturation = jax.random.split(key, 4)
        image = pix.random_crop(crop, pix.pad_to_size(image, side + 8, side + 8, mode="reflect"), image.shape)
        image = pix.random_flip_left_right(flip, image)
        image = pix.random_brightness(brightness, image, 0.2)
        return pix.solarize(pix.random_saturation(saturation, image, 0.6, 1.4), 0.8)

    return jax.vmap(augment), [inputs.keys(8), inputs.uniform(8, side, side, 3)]


@program(third_party=True)
def elastic_warp(inputs):
    import dm_pix as pix

    side = inputs.size(160)
    return lambda key, image: pix.elastic_deformation(key, image, 20, 3), [inputs.key(), inputs.uniform(side, side, 3)]


@program(third_party=True)
def colour_loss_gradient(inputs):
    import dm_pix as pix
    import jax

    def loss(image, target):
        blurred = pix.gaussian_blur(pix.depth_to_space(image, 2), 1.5, 5)
        return pix.mae(pix.rgb_to_hsl(blurred), target) + pix.simse(blurred, target)

    side = inputs.size(96)
    return jax.grad(loss), [inputs.uniform(side, side, 12), inputs.uniform(2 * side, 2 * side, 3)]
