"""Building the TID 1500 SR of an assessment."""

from collections.abc import Sequence

import highdicom as hd
import pydicom
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from nodulecast import __version__
from nodulecast.assessment.results import NoduleAssessment, StudyAssessment
from nodulecast.data.location import NoduleLocation
from nodulecast.data.track import make_track_id
from nodulecast.guidelines.lung_rads import CATEGORIES
from nodulecast.io.dicom_annotations import CODING_SCHEME, DENSITY_CLASS, MANUFACTURER, MILLIMETRE, encode_annotations
from nodulecast.reporting.dicom_segmentation import LUNG, NODULE, format_label, make_series_arguments

_SERIES_NUMBER = 902
_CUBIC_MILLIMETRE = Code("mm3", "UCUM", "cubic millimeter")
_MILLIGRAM = Code("mg", "UCUM", "milligram")
_HOUNSFIELD_UNIT = Code("[hnsf'U]", "UCUM", "Hounsfield unit")
_RATING_UNIT = Code("{1:5}", "UCUM", "range: 1:5")
_MASS_QUANTITY = Code("118538004", "SCT", "Mass")  # SCT 4147007, also "Mass", is the lesion
_LOBE_SITES = {
    "upper": codes.SCT.UpperLobeOfLung,
    "middle": codes.SCT.MiddleLobeOfRightLung,
    "lower": codes.SCT.LowerLobeOfLung,
}
_LATERALITIES = {"right": codes.SCT.Right, "left": codes.SCT.Left}


def build_structured_report(
    assessment: StudyAssessment, segmentation: hd.seg.Segmentation, source_headers: Sequence[pydicom.Dataset]
) -> hd.sr.Comprehensive3DSR:
    """Build an SR with a measurement group for each segment of `segmentation`, and the exam's recommendation."""
    source_series = hd.sr.SourceSeriesForSegmentation.from_source_image(source_headers[0])
    groups = []
    for number, nodule in enumerate(assessment.nodules, start=1):
        reference = hd.sr.ReferencedSegment(
            segmentation.SOPClassUID, segmentation.SOPInstanceUID, number, source_series=source_series
        )
        groups.append(_build_measurement_group(nodule, reference))
    device = hd.sr.DeviceObserverIdentifyingAttributes(make_track_id(MANUFACTURER), MANUFACTURER)
    context = hd.sr.ObservationContext(observer_device_context=hd.sr.ObserverContext(codes.DCM.Device, device))
    root = hd.sr.MeasurementReport(context, codes.LN.CTUnspecifiedBodyRegion, groups)[0]
    root.ContentSequence.append(_build_exam_evaluations(assessment))
    return hd.sr.Comprehensive3DSR(
        evidence=[*source_headers, segmentation],
        content=root,
        **make_series_arguments(_SERIES_NUMBER, "Lung nodule measurements"),
    )


def _make_code(value: str, meaning: str) -> Code:
    return Code(value, CODING_SCHEME, meaning)


def _build_measurement_group(
    nodule: NoduleAssessment, reference: hd.sr.ReferencedSegment
) -> hd.sr.VolumetricROIMeasurementsAndQualitativeEvaluations:
    stated_measurements, stated_evaluations = encode_annotations(nodule.current.observation.annotations)
    return hd.sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
        hd.sr.TrackingIdentifier(nodule.id, format_label(nodule)),
        referenced_segment=reference,
        finding_type=NODULE,
        algorithm_id=hd.sr.AlgorithmIdentification(MANUFACTURER, __version__),
        finding_sites=[_build_finding_site(nodule.location)],
        measurements=[*_list_measurements(nodule), *stated_measurements],
        qualitative_evaluations=[*_list_evaluations(nodule), *stated_evaluations],
    )


def _build_finding_site(location: NoduleLocation) -> hd.sr.FindingSite:
    side, level = location.lobe.split() if location.lobe else (location.side, None)
    return hd.sr.FindingSite(_LOBE_SITES[level] if level else LUNG, laterality=_LATERALITIES[side] if side else None)


def _list_measurements(nodule: NoduleAssessment) -> list[hd.sr.Measurement]:
    measurements, location = nodule.measurements, nodule.location
    solid_mm = None if nodule.guideline_input.density == "solid" else measurements.solid_diameter_mm
    calcification = _make_code("CALCIFIED", "Predicted probability of calcification")
    rows: list[tuple[Code, float | None, Code, Code | None]] = [  # name, value, unit, derivation
        (codes.SCT.Volume, measurements.volume_mm3, _CUBIC_MILLIMETRE, None),
        (codes.SCT.LongAxis, measurements.long_axis_mm, MILLIMETRE, None),
        (codes.SCT.ShortAxis, measurements.short_axis_mm, MILLIMETRE, None),
        (codes.SCT.Diameter, measurements.mean_diameter_mm, MILLIMETRE, codes.SCT.Mean),
        (_make_code("SOLID-PART", "Solid component diameter"), solid_mm, MILLIMETRE, codes.SCT.Mean),
        (_MASS_QUANTITY, measurements.mass_mg, _MILLIGRAM, None),
        (codes.DCM.AttenuationCoefficient, measurements.mean_hu, _HOUNSFIELD_UNIT, codes.SCT.Mean),
        *(
            (_make_code(task.upper(), f"Predicted LIDC {task} rating"), rating.value, _RATING_UNIT, None)
            for task, rating in nodule.scores.ratings.items()
        ),
        (calcification, nodule.scores.calcification.probability, codes.UCUM.NoUnits, None),
        (codes.DCM.SeriesNumber, location.series_number, codes.UCUM.NoUnits, None),
        (codes.DCM.InstanceNumber, location.image_number, codes.UCUM.NoUnits, None),
    ]
    # Lengths arrive rounded to 0.1 mm. Four decimals keep the other values equal to those of nodules.csv.
    return [
        hd.sr.Measurement(name, round(value, 4), unit, derivation=derivation)
        for name, value, unit, derivation in rows
        if value is not None
    ]


def _list_evaluations(nodule: NoduleAssessment) -> list[hd.sr.QualitativeEvaluation]:
    density, result = nodule.guideline_input.density, nodule.guideline_result
    density_code = _make_result_code(density.upper(), density, is_provisional="density" in nodule.provisional_items)
    rows = [(DENSITY_CLASS, density_code)]
    if result and result.category in CATEGORIES:
        is_provisional = bool(set(nodule.provisional_items) - {"lobe"})
        category_code = _make_result_code(f"LR{result.category}", result.category, is_provisional=is_provisional)
        rows.append((_make_code("LUNGRADS", f"{result.source} category"), category_code))
    provisional = _make_code("PROVISIONAL", "Provisional, not confirmed by a reader")
    rows += [(provisional, _make_code(item.upper(), item)) for item in nodule.provisional_items]
    return [hd.sr.QualitativeEvaluation(name, value) for name, value in rows]


def _make_result_code(value: str, meaning: str, *, is_provisional: bool) -> Code:
    return _make_code(f"{value}?", f"{meaning} (provisional)") if is_provisional else _make_code(value, meaning)


def _build_exam_evaluations(assessment: StudyAssessment) -> hd.sr.ContainerContentItem:
    suffix = " (provisional)" if assessment.is_provisional else ""
    rows = [(_make_code("EXAM-CATEGORY", "Exam category"), assessment.category and assessment.category + suffix)]
    rows.append((codes.DCM.Recommendation, assessment.recommendation))
    not_assessed = _make_code("NOT-ASSESSED", "Not assessed")
    rows += [(not_assessed, f"{segment.name}: {segment.reason}") for segment in assessment.unassessed]
    container = hd.sr.ContainerContentItem(
        Code("C0034375", "UMLS", "Qualitative Evaluations"), relationship_type="CONTAINS"
    )
    container.ContentSequence = hd.sr.ContentSequence(
        [hd.sr.TextContentItem(name, text, "CONTAINS") for name, text in rows if text]
    )
    return container
