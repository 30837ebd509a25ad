import math
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
import soundfile
import torch

from otolith import Classifier
from otolith.errors import OtolithError
from otolith_training.crnn import loop
from otolith_training.crnn.distillation import distill_bundle
from otolith_training.crnn.pipeline import train_bundle
from otolith_training.crnn.recipes import recipe_for
from otolith_training.crnn.settings import TrainSettings
from otolith_training.crnn.systems import SYSTEMS, build_system
from otolith_training.crnn.trainer import Trainer
from otolith_training.crnn.validation import holdout_rows, train_and_validate
from otolith_training.evaluation.scoring import evaluate_model, score_table
from runtime.kit import FRONTEND, tone_bundle


@pytest.fixture(scope="module")
def quick(cache_dir):
    return TrainSettings(width=0.25, steps=4, precision="float32", cache_dir=cache_dir)


@pytest.fixture(scope="module")
def model(beeps, quick, tmp_path_factory):
    return train_bundle(beeps, tmp_path_factory.mktemp("models") / "beeps", replace(quick, steps=90))


def weights(bundle):
    return safetensors.numpy.load_file(bundle.path / bundle.card.network.weights)


def test_unknown_cells_add_nothing_to_the_loss_or_its_gradient():
    logits = torch.tensor([[0.0, 9.0], [math.log(3), -9.0]], requires_grad=True)
    loss = loop.masked_loss(logits, torch.tensor([[1.0, math.nan], [0.0, math.nan]]))
    loss.backward()
    assert loss.item() == pytest.approx((math.log(2) + math.log(4)) / 2)
    assert logits.grad.tolist() == [[-0.25, 0], [pytest.approx(0.375), 0]]


def test_the_paper_recipe_has_the_papers_schedule():
    settings = TrainSettings(system="cmlc", recipe="paper")
    recipe = recipe_for(settings)
    assert (recipe.batch_size, recipe.augmented, recipe.frontend.shape) == (16, False, (1, 64, 559))
    assert recipe.count_steps(settings, rows=2904) == 100 * 182
    assert [recipe.rate(step, 18_200) for step in (0, 89, 90, 180)] == pytest.approx(
        [1e-3, 1e-3, 7.5e-4, 5.625e-4]
    )


@pytest.mark.parametrize("system", SYSTEMS)
def test_the_default_optimisers_move_every_weight_that_has_a_gradient(system):
    recipe = recipe_for(TrainSettings(system=system))
    network = build_system(system, n_classes=2, shape=recipe.frontend.shape, width=0.05)
    network.to(memory_format=torch.channels_last)
    before = [parameter.clone() for parameter in network.parameters()]
    for parameter in network.parameters():
        parameter.grad = torch.randn(parameter.shape)
    for optimiser in recipe.optimisers(network):
        optimiser.step()
    assert not any(torch.equal(*pair) for pair in zip(before, network.parameters(), strict=True))


def test_a_trained_model_finds_its_classes_at_a_site_that_it_has_not_seen(beeps, model):
    card = model.card
    assert card.training_data.groups < 6
    assert card.quality.mean_average_precision > 0.95
    served = evaluate_model(Classifier(model), beeps.subset(holdout_rows(beeps, seed=0)))
    assert served.mean_average_precision == pytest.approx(card.quality.mean_average_precision, abs=0.01)
    assert card.min_bandwidth_hz == [24_000, 24_000]
    assert [path.name for path in model.path.parent.iterdir()] == ["beeps"]


def test_a_killed_run_resumes_to_the_same_weights(beeps, quick, tmp_path, monkeypatch):
    whole = train_bundle(beeps, tmp_path / "whole", quick)
    take_step, steps = loop._take_step, []

    def dies_once(*args, **options):
        steps.append(len(steps))
        if len(steps) == 3:
            raise KeyboardInterrupt
        return take_step(*args, **options)

    monkeypatch.setattr(loop, "_take_step", dies_once)
    monkeypatch.setattr(loop, "CHECKPOINT_EVERY_S", 0)
    with pytest.raises(KeyboardInterrupt):
        train_bundle(beeps, tmp_path / "resumed", quick)
    resumed = train_bundle(beeps, tmp_path / "resumed", quick)
    assert len(steps) == quick.steps + 1
    np.testing.assert_equal(weights(resumed), weights(whole))


def test_a_checkpoint_is_not_resumed_after_the_labels_change(beeps, quick, tmp_path):
    rows = np.arange(len(beeps))
    heads = [
        Trainer(table, quick, tmp_path).train(rows, rows[:0], title="")[0].head.bias
        for table in (beeps, replace(beeps, labels=1 - beeps.labels))
    ]
    assert not torch.equal(*heads)


def test_cross_validation_never_trains_on_the_group_that_it_scores(beeps, quick, tmp_path, monkeypatch):
    trainer, seen = Trainer(beeps, replace(quick, steps=1, cross_validate=3), tmp_path), []
    examples = trainer.examples
    monkeypatch.setattr(
        trainer, "examples", lambda rows, steps: seen.append(rows) or examples(rows, steps=steps)
    )
    score, scored = trainer.score, []
    monkeypatch.setattr(trainer, "score", lambda network, rows: scored.append(rows) or score(network, rows))
    trained = train_and_validate(trainer)
    for training, held_out in zip(seen, scored, strict=False):
        assert not set(beeps.groups[training]) & set(beeps.groups[held_out])
    assert sorted(np.concatenate(scored)) == seen[-1].tolist() == trained.rows.tolist() == list(range(48))


def test_scoring_reads_each_row_once_and_skips_what_its_recording_cannot_carry(
    beeps, quick, tmp_path, monkeypatch
):
    soundfile.write(tmp_path / "narrow.wav", np.random.default_rng(0).normal(0, 0.01, 24_000), 8000)
    table = beeps.subset([0, 3])
    table.files[0] = tmp_path / "narrow.wav"
    trainer = Trainer(table, replace(quick, min_bandwidth_hz={"low": 1000}), tmp_path)
    load, loaded = trainer.segments.load, []
    monkeypatch.setattr(trainer.segments, "load", lambda row: loaded.append(row) or load(row))
    scores = trainer.score(trainer.starting_network(), np.array([1, 0]))
    assert np.isnan(scores).tolist() == [[False, False], [False, True]]
    assert loaded == [1, 0]


def test_the_holdout_never_takes_a_classs_only_positives(beeps):
    for site in set(beeps.groups):
        labels = beeps.labels.copy()
        labels[beeps.groups != site, 1] = 0
        held_out = holdout_rows(replace(beeps, labels=labels), seed=0)
        assert len(held_out)
        assert site not in beeps.groups[held_out]


def test_fine_tuning_keeps_what_was_learnt_and_takes_a_new_class(beeps, model, quick, tmp_path):
    table = replace(beeps, labels=np.column_stack([beeps.labels.min(axis=1), beeps.labels[:, 1]]))
    table = replace(table, classes=["both", "High"])
    tuned = train_bundle(table, tmp_path / "tuned", replace(quick, base=str(model.path), width=1, steps=2))
    assert (tuned.card.classes, tuned.card.network.width) == (["both", "high"], 0.25)
    assert tuned.card.quality.classes["high"].average_precision > 0.95
    assert model.card.version in tuned.card.training_data.description


def test_a_student_learns_from_unlabelled_audio_alone(beeps, model, quick, tmp_path):
    teacher = Classifier(model)
    recordings = sorted(set(beeps.files))[:4]
    student = distill_bundle(
        teacher, None, recordings, tmp_path / "student", replace(quick, steps=90, seed=1)
    )
    assert (student.card.thresholds, student.card.quality) == (model.card.thresholds, None)
    unseen = beeps.subset(~np.isin(beeps.files, recordings))
    taught, learnt = (score_table(classifier, unseen).scores for classifier in (teacher, Classifier(student)))
    assert np.corrcoef(taught.ravel(), learnt.ravel())[0, 1] > 0.85


def test_a_teacher_may_have_a_longer_window_and_its_own_spelling(beeps, quick, tmp_path, capsys):
    teacher = tone_bundle(
        tmp_path / "teacher",
        frontend=FRONTEND.model_copy(update={"mel": FRONTEND.mel.model_copy(update={"window_s": 5.0})}),
        classes=["Vessel", "porpoise"],
        thresholds=[0.3, 0.7],
        min_bandwidth_hz=[900, 100_000],
    )
    settings = replace(quick, steps=1, width=0.1)
    card = distill_bundle(Classifier(teacher), None, [beeps.files[0]], tmp_path / "student", settings).card
    assert (card.classes, card.thresholds) == (["vessel", "porpoise"], [0.3, 0.7])
    assert (card.min_bandwidth_hz, card.training_data.segments) == ([900, 100_000], 24 / 3)
    assert "too low to teach porpoise" in capsys.readouterr().err


def test_blanks_in_place_of_zeros_get_a_warning(beeps, quick, tmp_path, capsys):
    labels = beeps.labels.copy()
    labels[labels[:, 1] == 0, 1] = np.nan
    train_bundle(replace(beeps, labels=labels), tmp_path / "model", replace(quick, steps=1, width=0.1))
    warnings = capsys.readouterr().err
    assert ("without 'high'" in warnings, "without 'low'" in warnings) == (True, False)


def test_checkpoints_inside_the_bundle_are_refused_before_training(beeps, quick, tmp_path):
    with pytest.raises(OtolithError, match="inside the bundle"):
        train_bundle(beeps, tmp_path / "model", quick, work_dir=tmp_path / "model" / "checkpoints")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"pretrain_steps": 5}, "one of the classes clicks"),
        ({"base": "nowhere"}, "neither a shipped model"),
        ({"min_bandwidth_hz": {"middle": 1000}}, "No class named 'middle'"),
        ({"cross_validate": 7}, "at least 7 groups"),
    ],
)
def test_impossible_settings_name_their_cause(beeps, quick, tmp_path, changes, message):
    with pytest.raises(OtolithError, match=message):
        train_bundle(beeps, tmp_path / "model", replace(quick, **changes))


def test_a_class_with_no_positives_is_refused(beeps, quick, tmp_path):
    with pytest.raises(OtolithError, match="No row has the class 'high'"):
        train_bundle(replace(beeps, labels=beeps.labels * np.float32([1, 0])), tmp_path / "model", quick)


def test_a_folder_of_other_files_is_refused_before_training(beeps, quick, tmp_path, monkeypatch):
    (tmp_path / "thesis.txt").touch()
    monkeypatch.delattr(loop, "_take_step")
    with pytest.raises(OtolithError, match="is not a bundle"):
        train_bundle(beeps, tmp_path, quick)


def test_the_card_counts_no_cell_that_the_served_model_leaves_null(beeps, quick, tmp_path):
    settings = replace(quick, steps=1, width=0.1, min_bandwidth_hz={"high": 30_000})
    found = train_bundle(beeps, tmp_path / "model", settings).card.quality.classes
    assert (found["low"].negatives > 0, found["high"].negatives, found["high"].positives) == (True, 0, 0)


def test_the_papers_classes_keep_their_bandwidths_without_simulation(beeps, quick, tmp_path):
    trainer = Trainer(replace(beeps, classes=["vessel", "high"]), replace(quick, simulation=False), tmp_path)
    assert trainer.min_bandwidth_hz == [1000, 24_000]
