import pytest

from otolith.errors import OtolithError
from otolith_training.data.class_map import ClassMap


def resolve(labels, pairs=(), ignored=()):
    classes, meanings = ClassMap.parse(pairs, ignored).resolve(labels)
    return classes, {label: (list(each.present), list(each.possible)) for label, each in meanings.items()}


def test_without_a_map_each_label_is_a_class_under_its_common_spelling():
    classes, meanings = resolve(
        ["boat", "Whistle", "whistle", "whistle", "whistle?", "", "SIL"], ignored=["sil"]
    )
    assert classes == ["boat", "whistle"]
    assert meanings == {
        "boat": (["boat"], []),
        "Whistle": (["whistle"], []),
        "whistle": (["whistle"], []),
        "whistle?": ([], ["whistle"]),
        "": ([], ["boat", "whistle"]),
        "SIL": ([], []),
    }


def test_a_label_can_mean_two_classes_and_a_class_means_itself():
    classes, meanings = resolve(["BUZZ", "clicks"], ["buzz=clicks", "buzz=burst_pulses", "w=tonal"])
    assert classes == ["clicks", "burst_pulses", "tonal"]
    assert meanings == {"BUZZ": (["clicks", "burst_pulses"], []), "clicks": (["clicks"], [])}


def test_unmapped_labels_are_an_error_unless_ignored():
    with pytest.raises(OtolithError, match=r"'wistle' \(2\), 'boat' \(1\)"):
        resolve(["w", "boat", "wistle", "wistle"], ["w=tonal"])
    _, meanings = resolve(["boat", ""], ["w=tonal"], ["*"])
    assert meanings == {"boat": ([], []), "": ([], ["tonal"])}


def test_a_star_names_selections_that_have_no_label():
    assert resolve([""], ["*=upcall"]) == (["upcall"], {"": (["upcall"], [])})
    with pytest.raises(OtolithError, match="hold no labels"):
        resolve([""])


@pytest.mark.parametrize("pair", ["tonal", "w=", "=tonal"])
def test_a_malformed_pair_is_refused(pair):
    with pytest.raises(OtolithError, match="LABEL=CLASS"):
        ClassMap.parse([pair])
