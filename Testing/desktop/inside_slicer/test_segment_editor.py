import slicer
from support_desktop import click_button, click_in_view, get_editor, open_module, wait_until_idle

from nodulecast.mrml.segment_reading import find_segment, read_mask
from support_scene import CENTRES_LPS, add_current_scan


def open_effect():
    volume, _ = add_current_scan(slicer.mrmlScene, "")
    open_module("NoduleRisk").ui.openEditor.click()
    wait_until_idle()
    return volume, get_editor().segmentationNode(), get_editor().activeEffect().self().options


def click_nodule(options, name):
    click_in_view(CENTRES_LPS[name])
    if options.ui.addAnyway.visible:  # the classifier has not been trained on generated spheres
        click_button(options.ui.addAnyway)


def test_the_effect_segments_resizes_cuts_and_undoes(_directory):
    volume, segmentation, options = open_effect()

    def count_voxels(name):
        return read_mask(find_segment(segmentation, name), volume).array.sum()

    click_nodule(options, "A")
    first_count = count_voxels("Nodule 1")
    assert 230 < first_count < 480 and options.score_bars.scores is not None
    for _ in range(3):
        click_button(options.ui.grow)
    assert abs(count_voxels("Nodule 1") / first_count - 1.12**3) < 0.02
    assert f"{1.5 * count_voxels('Nodule 1'):,.0f} mm³" in options.ui.summary.text
    for _ in range(3):
        get_editor().undo()
    assert count_voxels("Nodule 1") == first_count
    click_in_view(CENTRES_LPS["A"] + (4, 3, 0), modifiers=["Control"])
    assert count_voxels("Nodule 1") < first_count

    click_in_view((4, 40, 29))  # aerated lung, about 8 mm from any opacity
    assert options.ui.message.visible and segmentation.GetSegmentation().GetNumberOfSegments() == 1
    click_nodule(options, "B")
    assert count_voxels("Nodule 2") < count_voxels("Nodule 1")
    get_editor().undo()
    assert segmentation.GetSegmentation().GetNumberOfSegments() == 1


def test_the_effect_respects_masking(_directory):
    *_, options = open_effect()
    settings = get_editor().mrmlSegmentEditorNode()
    settings.SetSourceVolumeIntensityMask(True)
    settings.SetSourceVolumeIntensityMaskRange(-100, 500)
    click_nodule(options, "A")
    nodule = open_module("NoduleRisk").model.review.assessment.nodule
    assert nodule.ct.array[nodule.mask_array].min() >= -100
