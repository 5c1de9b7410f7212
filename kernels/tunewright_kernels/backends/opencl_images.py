"""OpenCL's images and samplers. An image is a copy of a buffer, so all else deals only with buffers."""

from typing import Any

import numpy as np
import pyopencl as cl

from ..errors import DescriptionError
from .device import Buffer, Image, Sampler

_ORDERS = {1: cl.channel_order.R, 2: cl.channel_order.RG, 4: cl.channel_order.RGBA}


class Images:
    def __init__(self, queue: Any) -> None:
        self._queue = queue
        self._held: dict[str | Sampler, tuple[Image | Sampler, Any]] = {}

    def handle(self, wanted: Image | Sampler) -> Any:
        """Only the latest image of each name is kept."""
        key = wanted.name if isinstance(wanted, Image) else wanted
        if key not in self._held or self._held[key][0] != wanted:
            try:
                made = self._image(wanted) if isinstance(wanted, Image) else self._sampler(wanted)
            except (cl.Error, AttributeError) as error:
                raise DescriptionError(f"{self._queue.device.name} cannot make {wanted}: {error}") from None
            self._held[key] = wanted, made
        return self._held[key][1]

    def load(self, image: Image, buffer: Buffer) -> None:
        cl.enqueue_copy(self._queue, self.handle(image), buffer, **_whole(image))

    def store(self, image: Image, buffer: Buffer) -> None:
        cl.enqueue_copy(self._queue, buffer, self.handle(image), **_whole(image))

    def _image(self, image: Image) -> Any:
        dtype = np.dtype(image.dtype)
        signed, unsigned = ("SNORM", "UNORM") if image.normalized else ("SIGNED", "UNSIGNED")
        name = {"float32": "FLOAT", "float16": "HALF_FLOAT"}.get(
            image.dtype, f"{unsigned if dtype.kind == 'u' else signed}_INT{8 * dtype.itemsize}"
        )
        layout = cl.ImageFormat(_ORDERS[image.channels], getattr(cl.channel_type, name))
        return cl.create_image(self._queue.context, cl.mem_flags.READ_WRITE, layout, shape=image.sides)

    def _sampler(self, sampler: Sampler) -> Any:
        address = getattr(cl.addressing_mode, sampler.address.upper())
        return cl.Sampler(
            self._queue.context, sampler.normalized, address, getattr(cl.filter_mode, sampler.filter.upper())
        )


def _whole(image: Image) -> dict[str, Any]:
    return {"offset": 0, "origin": (0,) * len(image.sides), "region": image.sides}
