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
