"""The reference for convolution.cl. It takes the kernel's arguments by name, and returns the outputs."""

import numpy as np


def expected(image, weights, result, height, width):
    total = np.zeros((height, width))
    for (down, across), weight in np.ndenumerate(weights):
        total += weight * image[down : down + height, across : across + width]
    return {"result": total}
