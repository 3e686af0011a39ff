"""The reader's annotations as content items of a DICOM SR, and back."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import highdicom as hd
from pydicom.sr.coding import Code

from nodulecast.data.annotations import NoduleAnnotations
from nodulecast.data.location import LOBES
from nodulecast.data.scales import DENSITIES
from nodulecast.errors import InputError
from nodulecast.io.dicom_files import iter_dicom_headers, read_dicom

MANUFACTURER = "NoduleCast"
CODING_SCHEME = "99NODULECAST"
MILLIMETRE = Code("mm", "UCUM", "millimeter")
DENSITY_CLASS = Code("DENSITY", CODING_SCHEME, "Density class")

# By field of NoduleAnnotations. The code values are stored in files, and have at most 16 characters.
_CONCEPTS = {
    field_name: Code(code_value, CODING_SCHEME, f"Stated by reader: {meaning}")
    for field_name, code_value, meaning in (
        ("long_axis_mm", "R-LONG-AXIS", "long axis"),
        ("short_axis_mm", "R-SHORT-AXIS", "short axis"),
        ("solid_mm", "R-SOLID-PART", "solid component diameter"),
        ("density", "R-DENSITY", "density class"),
        ("spiculated", "R-SPICULATED", "spiculated"),
        ("upper_lobe", "R-UPPER-LOBE", "in an upper lobe"),
        ("lobe", "R-LOBE", "lobe"),
        ("confirmed", "R-CONFIRMED", "suggestions confirmed"),
        ("benign", "R-BENIGN", "benign calcification or fat"),
        ("proven_benign", "R-PROVEN-BENIGN", "benign by diagnostic work-up"),
        ("juxtapleural", "R-JUXTAPLEURAL", "typical juxtapleural nodule"),
        ("suspicious", "R-SUSPICIOUS", "additional suspicious features"),
        ("airway_or_cyst", "R-AIRWAY-OR-CYST", "airway nodule or cyst"),
    )
}
_VALUE_CODES: dict[bool | str, Code] = {
    True: Code("373066001", "SCT", "Yes"),
    False: Code("373067005", "SCT", "No"),
    **{value: Code(value.upper(), CODING_SCHEME, value) for value in (*LOBES, *DENSITIES)},
}
_FIELD_NAMES = {concept.value: field_name for field_name, concept in _CONCEPTS.items()}
_VALUES = {code.value: value for value, code in _VALUE_CODES.items()}


def encode_annotations(
    annotations: NoduleAnnotations,
) -> tuple[list[hd.sr.Measurement], list[hd.sr.QualitativeEvaluation]]:
    """Encode each field that differs from its default: lengths as measurements, the others as evaluations."""
    measurements, evaluations = [], []
    defaults = asdict(NoduleAnnotations())
    for field_name, value in asdict(annotations).items():
        if value == defaults[field_name]:
            continue
        if field_name.endswith("_mm"):
            measurements.append(hd.sr.Measurement(_CONCEPTS[field_name], round(float(value), 4), MILLIMETRE))
        else:
            evaluations.append(hd.sr.QualitativeEvaluation(_CONCEPTS[field_name], _VALUE_CODES[value]))
    return measurements, evaluations


def read_annotations(sr_path: Path) -> dict[str, NoduleAnnotations]:
    """Read the annotations of each nodule, by tracking UID, from an SR that NoduleCast wrote.

    Raises:
        InputError: the file is damaged, or is not such an SR.
    """
    try:
        content: Any = hd.sr.srread(sr_path).content
        groups = content.get_volumetric_roi_measurement_groups()
        return {str(group.tracking_uid): NoduleAnnotations(**dict(_decode_fields(group))) for group in groups}
    except Exception as error:  # the DICOM libraries raise many types for a damaged file
        raise InputError(f"'{sr_path}' is not a readable DICOM SR ({error}); copy it again or move it.") from error


def read_annotations_beside(seg_path: Path) -> dict[str, NoduleAnnotations]:
    """Read the annotations from the SR in the same directory that refers to this SEG; empty if there is none."""
    seg_header = read_dicom(seg_path, ["Manufacturer", "SOPInstanceUID"])
    if seg_header.get("Manufacturer") != MANUFACTURER:
        return {}
    keywords = ["Manufacturer", "CurrentRequestedProcedureEvidenceSequence"]
    for path, header in iter_dicom_headers(seg_path.parent, keywords, recursive=False):
        # Another visit's SR has the same tracking UIDs, so the SEG's own UID decides.
        evidence_uids = (element.value for element in header.iterall() if element.keyword == "ReferencedSOPInstanceUID")
        if header.get("Manufacturer") == MANUFACTURER and seg_header.SOPInstanceUID in evidence_uids:
            return read_annotations(path)
    return {}


def _decode_fields(group: Any) -> Iterator[tuple[str, Any]]:
    for measurement in group.get_measurements():
        if measurement.name.value in _FIELD_NAMES:
            yield _FIELD_NAMES[measurement.name.value], float(measurement.value)
    for evaluation in group.get_qualitative_evaluations():
        if evaluation.name.value in _FIELD_NAMES:
            yield _FIELD_NAMES[evaluation.name.value], _VALUES[evaluation.value.value]
        # The code of a suggested class ends with "?". A confirmed one must not change with a later model.
        elif evaluation.name == DENSITY_CLASS and evaluation.value.value in _VALUES:
            yield "density", _VALUES[evaluation.value.value]
