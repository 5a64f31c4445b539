"""Results directories that earlier releases wrote can be reported on and replaced, and user files survive."""

import pandas as pd
import pytest

import dispatch
from dispatch import report
from tests.compatibility.releases import VERSIONS, read_json

MANIFEST_NAME = ".hexdispatch-files.json"
USER_FILE_ERROR = "is not a file that Hexdispatch wrote"


def build_report(results_directory):
    """Write the report of `results_directory`, and return its HTML."""
    return report.write_report(results_directory).read_text(encoding="utf-8")


def get_baseline_metrics(record):
    """Return the metrics of `closest` from the results.json of a run, a study or a sweep."""
    if record["kind"] == "sweep":
        return record["points"][0]
    if record["kind"] == "compare":
        return record["policies"]["closest"]
    return record


def read_files(directory):
    """Return the content of every file under `directory`, by path."""
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize("directory_name", ["run", "study", "sweep"])
@pytest.mark.parametrize("version", VERSIONS)
def test_write_report_shows_stored_answer_rate(release_directory, directory_name):
    results_directory = release_directory / directory_name
    expected = get_baseline_metrics(read_json(results_directory / "results.json"))["answer_rate"]

    assert f"{expected:.1%}" in build_report(results_directory)


def test_write_report_shows_stored_validation_metrics(release_directory):
    results_directory = release_directory / "validation"
    expected = read_json(results_directory / "results.json")["figures"]["answered"]

    html = build_report(results_directory)

    assert f"{expected['real']:.1%}" in html
    assert f"{expected['simulated']:.1%}" in html


@pytest.mark.parametrize("version", ["0.1.0"])
def test_write_report_names_districts_of_study_without_district_tables(release_directory):
    html = build_report(release_directory / "study")

    assert "Best districts" in html
    assert "kept no runs by district" in html
    assert "--out reproduced" in html


@pytest.mark.parametrize("directory_name", ["run", "study", "sweep"])
@pytest.mark.parametrize("version", VERSIONS)
def test_load_scenario_resolves_orders_relative_to_results_directory(release_directory, directory_name):
    results_directory = release_directory / directory_name

    scenario = dispatch.load_scenario(results_directory / "scenario.toml")

    assert scenario.orders == [str(results_directory / "../orders.parquet")]


def test_analyse_experiment_reproduces_stored_analysis(release_directory):
    results_directory = release_directory / "experiment-analysis"
    expected_record = read_json(results_directory / "results.json")
    expected_horizons = pd.read_parquet(results_directory / "horizons.parquet")
    # The mixed model of 0.3.0 had one residual degree of freedom too few, so its weights differ slightly.
    tolerance = 0.01

    dispatch.analyse_experiment(
        release_directory / "experiment-log.csv", out=results_directory, overwrite=True
    )

    actual_record = read_json(results_directory / "results.json")
    assert actual_record.keys() >= expected_record.keys()
    for key in ("effect", "effect_ci", "p_value", "carry_over_h", "difference_in_means"):
        assert actual_record[key] == pytest.approx(expected_record[key], rel=tolerance), key
    actual_horizons = pd.read_parquet(results_directory / "horizons.parquet")
    pd.testing.assert_frame_equal(actual_horizons, expected_horizons, rtol=tolerance)


@pytest.mark.parametrize(
    "directory_name",
    ["run", "study", "sweep", "validation", "changes", "experiment-plan", "experiment-analysis"],
)
def test_overwrite_replaces_files_in_manifest_and_keeps_user_file(release_directory, directory_name):
    results_directory = release_directory / directory_name
    old_names = set(read_json(results_directory / MANIFEST_NAME)["files"])
    user_path = results_directory / "notes.txt"
    user_path.write_text("user content")

    # An analysis is the fastest command that writes a results directory.
    dispatch.analyse_experiment(
        release_directory / "experiment-log.csv", out=results_directory, overwrite=True
    )

    new_names = set(read_json(results_directory / MANIFEST_NAME)["files"])
    remaining_names = {path.name for path in results_directory.iterdir()}
    assert remaining_names & old_names <= new_names
    assert user_path.read_text() == "user content"


@pytest.mark.parametrize("version", VERSIONS)
def test_overwrite_rejects_user_file_with_name_of_result(release_directory):
    # Release 0.1.0 wrote no costs.csv. In a study of release 0.3.0, the file no longer matches the manifest.
    results_directory = release_directory / "study"
    user_path = results_directory / "costs.csv"
    user_path.write_text("user content")

    with pytest.raises(dispatch.InputError, match=rf"costs\.csv {USER_FILE_ERROR}"):
        dispatch.compare(orders=release_directory / "orders.parquet", out=results_directory, overwrite=True)

    assert user_path.read_text() == "user content"


@pytest.mark.parametrize(("version", "recorded_version"), [("0.1.0", "0.1.0"), ("0.3.0", "0.2.0")])
def test_compare_rejects_unfinished_study_without_modifying_it(release_directory, recorded_version, cli):
    output_directory = release_directory / "unfinished"
    files_before = read_files(output_directory)
    inputs = ["--orders", release_directory / "orders.parquet", "--drivers", 8]
    options = ["--policies", "greedy", "--source-days", 1, "--jobs", 1]

    result = cli("compare", *inputs, *options, "--out", output_directory)

    assert result.code == 2
    expected = (
        f"{output_directory} holds a study begun by another release of Hexdispatch ({recorded_version})"
    )
    assert expected in result.err
    assert len(files_before) > 1
    assert read_files(output_directory).items() >= files_before.items()
