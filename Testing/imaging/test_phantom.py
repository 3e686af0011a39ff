import numpy as np

from nodulecast.models.detection.detector import find_nodules


def test_the_demo_patient_has_only_its_nodules_as_candidates(phantom_patient):
    for scan in phantom_patient:
        indices = [
            tuple(scan.ct.to_indices(detection.point_lps).round().astype(int)) for detection in find_nodules(scan.ct)
        ]
        is_hit = np.array([[mask.array[index] for mask in scan.masks.values()] for index in indices])
        assert is_hit.shape == (4, 4)
        assert is_hit.any(axis=0).all()
