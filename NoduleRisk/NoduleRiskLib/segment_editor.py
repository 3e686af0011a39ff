"""Opening the selected nodule in the Segment Editor."""

import slicer

from nodulecast.gui.state.study_model import StudyModel
from nodulecast.gui.views import navigation
from nodulecast.mrml.display_overrides import DisplayOverrides
from nodulecast.mrml.nodes import get_reference_volume, list_segmentations
from nodulecast.mrml.segment_writing import add_hidden_display_node, ensure_nodule_segmentation

EFFECT_NAME = "Lung nodule"


def open_segment_editor(model: StudyModel) -> None:
    """Open the selected nodule's segment on the edited scan; without one, the current scan's nodules."""
    scene_study, review = model.scene_study, model.review
    if scene_study is None or review.edited_scan_id is None:
        return
    record = scene_study.records.get((review.track_id or "", review.edited_scan_id))
    segment = record.segment if record else None
    volume = scene_study.volumes[review.edited_scan_id] if segment else model.volume
    segmentation = segment.segmentation if segment else ensure_nodule_segmentation(volume)
    nodule = review.track.get_nodule(review.edited_scan_id) if review.track else None

    if segmentation.GetDisplayNode() is None:
        segmentation.SetAndObserveDisplayNodeID(add_hidden_display_node(model.scene).GetID())
    editor = slicer.util.getModuleWidget("SegmentEditor").editor
    editor.setSegmentationNode(segmentation)  # before the module opens, or it adds a segmentation of its own
    slicer.util.selectModule("SegmentEditor")
    editor.setSegmentationNode(segmentation)
    editor.setSourceVolumeNode(volume)
    if segment:
        editor.setCurrentSegmentID(segment.segment_id)
    editor.setActiveEffectByName(EFFECT_NAME)
    navigation.show_scan(volume)
    if nodule:
        navigation.centre_slice_views(navigation.compute_view_centre(nodule), nodule.radius_mm)

    overrides = DisplayOverrides()
    for node in list_segmentations(model.scene):
        if node.GetDisplayNode() and (node is segmentation or get_reference_volume(node) not in (None, volume)):
            overrides.set_property(node.GetDisplayNode(), "Visibility", node is segmentation)
    _restore_on_exit(overrides)


def _restore_on_exit(overrides: DisplayOverrides) -> None:
    module_panel = slicer.util.findChild(slicer.util.mainWindow(), "ModulePanel")

    def restore_properties(_module_name: str) -> None:
        module_panel.disconnect("moduleRemoved(QString)", restore_properties)
        overrides.restore_properties()

    module_panel.connect("moduleRemoved(QString)", restore_properties)
