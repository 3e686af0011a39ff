"""What the two logic classes share."""

from typing import Any

import slicer

from nodulecast.assessment.results import NoduleAssessment
from nodulecast.gui.installer import ensure_packages
from nodulecast.gui.session import get_model
from nodulecast.gui.state.library_loader import load_torch
from nodulecast.mrml.scene_assessment import assess_segment


def prepare_options(options: dict[str, Any]) -> dict[str, Any]:
    """Make sure that the models can run, and complete `options` with the modules' weights and device."""
    ensure_packages()
    load_torch()
    return get_model().engine_options | options


def assess_nodule(
    volume: slicer.vtkMRMLNode, segmentation: slicer.vtkMRMLNode, id_or_name: str, options: dict[str, Any]
) -> NoduleAssessment:
    return assess_segment(volume, segmentation, id_or_name, **prepare_options(options))
