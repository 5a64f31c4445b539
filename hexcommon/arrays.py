"""Growth of one-dimensional buffers."""

import numpy as np


def resize_array(array: np.ndarray, length: int) -> np.ndarray:
    """Return `array` extended with zeros to `length`, or `array` itself if it already has that length.

    The new elements are zeroed because policies can read these buffers, and uninitialised memory could
    contain later orders of the same day.
    """
    if length == len(array):
        return array
    resized = np.zeros(length, array.dtype)
    # Copying bytes is faster, because NumPy copies records field by field.
    copy_dtype = array.dtype if array.dtype.hasobject else np.uint8
    resized[: len(array)].view(copy_dtype)[:] = array.view(copy_dtype)
    return resized
