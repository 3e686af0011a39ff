import numpy as np
import pytest
from scipy import ndimage

from nodulecast.tracking.blob_response import compute_blob_response

Z, Y, X = np.indices((21, 21, 21)) - 10
SHAPES = {
    "sphere": (X**2 + Y**2 + Z**2 <= 9, 1.0),
    "oblique tube": (X**2 + Y**2 + Z**2 - (X + 2 * Y + 2 * Z) ** 2 / 9 <= 9, 0.0),
    "end of a tube": ((X**2 + Y**2 <= 9) & (Z <= 3), 0.5),
    "wall": (X + Y <= 3, 0.0),
}


@pytest.mark.parametrize("name", SHAPES)
def test_response_at_the_centre(name):
    shape, expected = SHAPES[name]
    image = ndimage.gaussian_filter(shape.astype(float), 0.6)
    assert compute_blob_response(image, X**2 + Y**2 + Z**2 == 0, 1.0) == pytest.approx([expected], abs=0.1)
