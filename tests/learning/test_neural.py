import json
import signal
import subprocess
import sys
from dataclasses import replace

import h3.api.basic_int as h3
import numpy as np
import pyarrow.parquet as pq
import pytest

import dispatch
import learning
from learning import InputError, LearningRules, Values, neural
from learning.neural.checkpoint import Checkpoint
from tests.factories import make_random_days
from tests.learning.factories import CELLS, make_busy_day
lazy from learning.neural.penalty import ConcordancePenalty

torch = pytest.importorskip("torch")

RULES = LearningRules()
FAST_RULES = LearningRules(neural={"epochs": 4, "steps": 10, "patience": 9, "device": "cpu"})
MEAN_FARES = np.array([25 - 3.0 * h3.grid_distance(int(CELLS[0]), cell) for cell in CELLS.tolist()])
SOURCE_FARES = MEAN_FARES + np.random.default_rng(1).normal(0, 5, len(CELLS))
DAYS = [make_busy_day(0, MEAN_FARES, driver_count=60)]
SOURCE = learning.evaluate([make_busy_day(1, SOURCE_FARES)], RULES)
SMALL_CITY_ARGUMENTS = [
    "--set",
    "city.orders_per_day=1500",
    "--set",
    "learning.neural.epochs=2",
    "--drivers",
    40,
]


def compute_true_values(remaining_buckets):
    """Return the values of `make_busy_day`: the origin's fare, then the discounted mean fare in each later bucket."""
    return (
        MEAN_FARES
        + MEAN_FARES.mean() * 0.9 * (1 - 0.9 ** (np.asarray(remaining_buckets)[:, None] - 1.0)) / 0.1
    )


def compute_rms(errors):
    return np.sqrt(np.mean(errors**2))


def interrupt_after_epochs(monkeypatch, epochs):
    """Make training raise KeyboardInterrupt after it saves the checkpoint of any of `epochs`."""
    save_state = Checkpoint.save_state

    def save_and_interrupt(self, state):
        save_state(self, state)
        completed_epochs, _ = state["progress"]
        if completed_epochs in epochs:
            raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoint, "save_state", save_and_interrupt)


def test_evaluate_has_lower_error_than_pilot_table():
    expected = compute_true_values(144 - np.arange(144))
    actual = neural.evaluate(DAYS, RULES).values
    table_error = compute_rms(learning.evaluate(DAYS, RULES).table[:-1] - expected)
    assert compute_rms(actual.table[:-1] - expected) < 0.75 * table_error
    assert not actual.table[-1].any()
    assert actual.visits.sum() == len(DAYS[0].rows)


def test_evaluate_extends_demand_beyond_partial_day():
    table = neural.evaluate([make_busy_day(0, MEAN_FARES, hours=(19, 21))], RULES).values.table
    assert table[[0, 114, 125, 144]].mean(axis=1) == pytest.approx(10 * MEAN_FARES.mean(), rel=0.1)


def test_evaluate_scales_values_with_currency():
    rows = DAYS[0].rows.copy()
    rows["reward"] *= 1024
    actual = neural.evaluate([replace(DAYS[0], rows=rows)], FAST_RULES).values.table
    expected = 1024 * neural.evaluate(DAYS, FAST_RULES).values.table
    np.testing.assert_allclose(actual, expected, rtol=1e-4)


def test_evaluate_stops_early_on_pure_noise():
    days = [make_busy_day(0, np.full(len(CELLS), 15.0), driver_count=60)]
    epochs_at_1 = neural.evaluate(days, LearningRules(neural={"patience": 1})).epochs
    epochs_at_3 = neural.evaluate(days, LearningRules(neural={"patience": 3})).epochs
    assert epochs_at_1 + 2 <= epochs_at_3 < RULES.neural.epochs


def test_evaluate_accepts_one_driver_and_zero_income():
    day = make_busy_day(0, MEAN_FARES, driver_count=1)
    actual = neural.evaluate([day], RULES).values.table[:100].mean()
    assert actual == pytest.approx(10 * MEAN_FARES.mean(), rel=0.25)
    day.rows["reward"] = 0
    assert not neural.evaluate([day], FAST_RULES).values.table.any()


def test_transfer_raises_concordance_with_penalty_weight():
    def compute_concordance(weight):
        result = neural.transfer(DAYS, SOURCE, RULES.model_copy(update={"weight": weight}))
        return learning.concordance_by_bucket(SOURCE, result.values).share

    assert compute_concordance(0) + 0.01 < compute_concordance(3) < compute_concordance(30) - 0.01


def test_sampled_penalty_equals_exact_penalty_on_average():
    rng = np.random.default_rng(0)
    source, values = rng.normal(size=(2, 3, 12))
    is_visited = rng.random((3, 12)) < [[0.9], [0], [0.5]]
    expected = 0.0
    for bucket in (0, 2):
        old = source[bucket, is_visited[bucket]]
        new = values[bucket, is_visited[bucket]]
        gap = old[:, None] - old
        expected += old.std() / len(old) * np.maximum(0.25 * gap - (new[:, None] - new), 0)[gap > 0].sum()
    penalty = ConcordancePenalty(source, is_visited, 0.25)
    actual = np.mean([penalty(torch.tensor(values), rng) for _ in range(20)])
    assert actual == pytest.approx(expected, rel=0.02)


def test_evaluate_ignores_thread_count_and_has_no_side_effects(tmp_path, monkeypatch, capfd, recwarn):
    monkeypatch.chdir(tmp_path)
    expected = neural.evaluate(DAYS, FAST_RULES)
    thread_count = torch.get_num_threads()
    rng_state = torch.get_rng_state()
    torch.set_num_threads(thread_count + 1)
    actual = neural.evaluate(DAYS, FAST_RULES)
    final_thread_count = torch.get_num_threads()
    torch.set_num_threads(thread_count)

    assert np.array_equal(actual.values.table, expected.values.table)
    assert final_thread_count == thread_count + 1
    assert torch.equal(rng_state, torch.get_rng_state())
    assert capfd.readouterr() == ("", "")
    assert not recwarn.list
    assert not any(tmp_path.iterdir())


def test_transfer_resumes_to_identical_values_after_interrupt(tmp_path, monkeypatch):
    rules = FAST_RULES.model_copy(update={"weight": 3.0})
    sigint_handler = signal.getsignal(signal.SIGINT)
    interrupt_after_epochs(monkeypatch, {2})
    with pytest.raises(KeyboardInterrupt):
        neural.transfer(DAYS, SOURCE, rules, tmp_path)
    assert signal.getsignal(signal.SIGINT) is sigint_handler

    expected = neural.transfer(DAYS, SOURCE, rules)
    for saved_epochs in (2, 4):
        actual = neural.transfer(DAYS, SOURCE, rules, tmp_path)
        assert actual.resumed_epochs == saved_epochs
        assert actual.epochs == 4
        assert np.array_equal(actual.values.table, expected.values.table)
    with pytest.raises(InputError, match="the earlier values"):
        neural.transfer(DAYS, replace(SOURCE, table=2 * SOURCE.table), rules, tmp_path)


def test_evaluate_rejects_mismatched_or_corrupt_checkpoint_without_overwrite(tmp_path):
    neural.evaluate(DAYS, FAST_RULES, tmp_path)
    path = tmp_path / "plain.npz"
    original_bytes = path.read_bytes()
    with pytest.raises(InputError, match="differs from this one in: the days' transitions"):
        neural.evaluate(DAYS * 2, FAST_RULES, tmp_path)
    with pytest.raises(InputError, match=r"learning\.neural\.steps"):
        neural.evaluate(DAYS, RULES, tmp_path)
    assert path.read_bytes() == original_bytes
    assert neural.evaluate(DAYS * 2, FAST_RULES, tmp_path, overwrite=True).resumed_epochs == 0

    np.savez(tmp_path / "pickled.npz", about=np.array([{}]))
    for corrupted in (
        original_bytes[: len(original_bytes) // 2],
        b"",
        (tmp_path / "pickled.npz").read_bytes(),
    ):
        path.write_bytes(corrupted)
        with pytest.raises(InputError, match="damaged"):
            neural.evaluate(DAYS, FAST_RULES, tmp_path)


def test_evaluate_reports_divergence_at_high_learning_rate():
    with pytest.raises(InputError, match=r"Lower learning\.neural\.learning_rate"):
        neural.evaluate(DAYS, LearningRules(neural={"learning_rate": 1}))


def test_values_load_without_neural_settings(tmp_path):
    SOURCE.to_parquet(tmp_path / "new.parquet")
    table = pq.read_table(tmp_path / "new.parquet")
    metadata = json.loads(table.schema.metadata[b"hexdispatch.values"])
    del metadata["rules"]["neural"]
    old_table = table.replace_schema_metadata({b"hexdispatch.values": json.dumps(metadata)})
    pq.write_table(old_table, tmp_path / "old.parquet")
    assert np.array_equal(Values.load(tmp_path / "old.parquet").table, SOURCE.table)


def test_cli_learns_and_transfers_values_that_dispatch_without_torch(cli, tmp_path):
    old_path = tmp_path / "old.parquet"
    new_path = tmp_path / "new.parquet"
    assert (
        cli("learn", *SMALL_CITY_ARGUMENTS, "--days", "2016-11-01", "--neural", "--out", old_path).code == 0
    )

    arguments = [
        "learn",
        *SMALL_CITY_ARGUMENTS,
        "--days",
        "2016-11-02",
        "--neural",
        "--transfer",
        "--earlier",
        old_path,
    ]
    arguments += ["--json", "--set", "learning.weight=10", "--checkpoint", tmp_path / "training"]
    result = json.loads(cli(*arguments, "--out", new_path).out)
    assert result["concordance_after_transfer"]["share"] > result["concordance"]["share"]
    assert cli(*arguments).err.count("2 of them from the checkpoint") == 2

    script = "import sys; sys.modules['torch'] = None; from dispatch.cli import main; main()"
    arguments = [
        "simulate",
        "--set",
        "city.orders_per_day=2000",
        "--policy",
        "neural",
        "--values",
        new_path,
        "--json",
    ]
    process = subprocess.run(
        [sys.executable, "-c", script, *map(str, arguments)], capture_output=True, check=True
    )
    assert json.loads(process.stdout)["income"] > 0


def test_compare_runs_both_neural_policies():
    study = dispatch.compare(
        orders=make_random_days(0, 3),
        policies="neural,neural-transfer",
        drivers=15,
        settings={"learning.neural.epochs": 2, "learning.weight": 3},
        jobs=1,
    )
    runs = study.runs.set_index("policy")
    assert runs.loc["neural", "income"] != runs.loc["closest", "income"]
    assert runs.loc["neural-transfer", "transfer_weight"] == 3


def test_errors_name_the_fix_for_invalid_options(cli, monkeypatch):
    with pytest.raises(InputError, match=r"learning\.weight instead"):
        neural.transfer(DAYS, SOURCE, LearningRules(epsilon=0.1))
    assert "needs --neural" in cli("learn", "--checkpoint", "somewhere").err
    assert "is a file" in cli("learn", "--neural", "--checkpoint", __file__).err
    monkeypatch.setitem(sys.modules, "pytorch_lightning", None)
    result = cli("learn", "--neural")
    assert result.code == 2
    assert "extra `neural`" in result.err


@pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no CUDA GPU.")
def test_gpu_matches_cpu_and_resumes_across_devices(tmp_path, monkeypatch):
    cpu_rules = FAST_RULES.model_copy(update={"weight": 3.0})
    gpu_rules = cpu_rules.model_copy(
        update={"neural": FAST_RULES.neural.model_copy(update={"device": "auto"})}
    )
    expected = neural.transfer(DAYS, SOURCE, cpu_rules)
    actual = neural.transfer(DAYS, SOURCE, gpu_rules)
    assert expected.device == "cpu"
    assert actual.device == "cuda"
    np.testing.assert_allclose(actual.values.table, expected.values.table, rtol=1e-3)

    interrupt_after_epochs(monkeypatch, {1, 2})
    for rules in (gpu_rules, cpu_rules):
        with pytest.raises(KeyboardInterrupt):
            neural.transfer(DAYS, SOURCE, rules, tmp_path)
    resumed = neural.transfer(DAYS, SOURCE, gpu_rules, tmp_path)
    assert resumed.resumed_epochs == 2
    np.testing.assert_allclose(resumed.values.table, expected.values.table, rtol=1e-3)
