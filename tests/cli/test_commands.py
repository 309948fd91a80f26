import gzip
import io
import re

import pandas as pd
import pytest

from tests.examples import LAMP_BIF, PAINT_CSV, RED_ROW_YES
from tests.service.calls import near
from tests.stack import free_port

ADD_ONE = ("--target", "y", "--learner", "naive_bayes", "-O", "smoothing=1", "--column", "size=categorical")
RED = ("colour=red", "size=1", "zone=NA")


def has_line(result, *cells):
    return re.search(r"^\s*" + r"\s+".join(map(re.escape, cells)) + r"(\s|$)", result.stdout, re.MULTILINE)


def test_training_prints_its_metrics_and_the_lists_show_it(run, name):
    trained = run("train", "paint.csv", "--name", name, *ADD_ONE)
    assert has_line(trained, "Model", f"{name}:1") and has_line(trained, "metric", "value", "spread")
    assert has_line(trained, "class", "sensitivity", "specificity")
    assert run("explain", name, *RED, "--json").json["posterior"]["yes"] == near(RED_ROW_YES)
    [job] = run("jobs", "--model", name, "--json").json
    assert has_line(run("jobs"), job["id"], name, "1", "succeeded")
    assert has_line(run("models"), name, "1", "1", "naive_bayes", "y", f"{job['metrics']['accuracy']:.4f}")
    assert has_line(run("models", name), "1", "champion", "naive_bayes")
    assert has_line(run("models", f"{name}:1"), "y", "colour")


def test_several_files_cuts_and_a_test_file(run, folder, name):
    head, *lines = PAINT_CSV.splitlines(keepends=True)
    (folder / "a.csv").write_text(head + "".join(lines[:5]))
    (folder / "b.csv").write_text(head + "".join(lines[5:]))
    options = ("--target", "y", "--learner", "naive_bayes", "--cuts", "size=1.5,2.5", "--test", "paint.csv")
    job = run("train", "a.csv", "b.csv", "--name", name, *options, "--no-wait", "--json").json
    assert (len(job["datasets"]), job["version"]) == (2, None)
    done = run("jobs", job["id"], "--wait", "--json").json
    assert done["metrics"]["log_loss"] == near(
        run("evaluate", name, "paint.csv", "--json").json["metrics"]["log_loss"]
    )
    nodes = {node["name"]: node for node in run("models", f"{name}:1", "--json").json["nodes"]}
    assert nodes["size"]["cuts"] == [1.5, 2.5]


def test_a_failed_job_is_an_error(run, name):
    one_class = "".join(PAINT_CSV.splitlines(keepends=True)[:7])
    assert "one class" in run("train", "-", "--name", name, *ADD_ONE, input=one_class, status=1).stderr


def test_a_dataset_shows_its_columns(run, name):
    dataset = run("upload", "-", "--json", input=PAINT_CSV.replace("zone", name)).json["id"]
    assert has_line(run("datasets", dataset), "size", "numeric", "0", "3", "1 to 3")
    assert has_line(run("datasets"), dataset)
    run("datasets", dataset, "--delete")
    assert dataset not in run("datasets").stdout
    assert has_line(run("learners", "tan"), "score", "cmi", "cmi, bdeu, bic")


@pytest.mark.parametrize(
    ("output", "read"),
    [("out.csv", pd.read_csv), ("out.parquet", pd.read_parquet), ("out.arrow", pd.read_feather)],
)
def test_predictions_are_written_by_suffix(run, paint, output, read):
    assert run("predict", paint, "paint.csv", "-o", output, "--keep", "y", "--json").json["version"] == 1
    frame = read(output)
    assert (len(frame), frame["y"][9], frame["posterior_yes"][0]) == (10, "no", near(RED_ROW_YES))


def test_a_pipe_gets_only_the_predictions(run, paint):
    result = run(
        "predict", paint, "-", "--class-prior", "yes=1", "--class-prior", "no=1", input="colour\nviolet\n"
    )
    assert pd.read_csv(io.StringIO(result.stdout))["posterior_yes"].tolist() == near([1 / 2])
    assert "violet" in result.stderr and "absent" in result.stderr
    assert len(run("predict", paint, "paint.csv", "--json").json["predictions"]) == 10


def test_a_failure_leaves_every_file_as_it_was(run, folder, paint):
    (folder / "out.csv").write_text("last week's")
    (folder / "bad.csv").write_text(PAINT_CSV + "red,1,NA,yes,too,many\n")
    (folder / "link.csv").symlink_to("paint.csv")
    before = {path.name: path.read_text() for path in folder.iterdir()}
    for arguments, word in [
        ((paint, "bad.csv", "-o", "out.csv"), "Error"),
        (("nobody", "paint.csv", "-o", "new.csv"), "nobody"),
        ((paint, "paint.csv", "-o", "link.csv"), "overwrite the input"),
        ((paint, "paint.csv", "-o", "out.xlsx"), ".parquet"),
        ((paint, "paint.csv", "-o", "nowhere/out.csv"), "folder"),
    ]:
        assert word in run("predict", *arguments, status=1).stderr
    assert {path.name: path.read_text() for path in folder.iterdir()} == before


def test_questions_print_tables_or_json(run, lamp, paint):
    assert has_line(run("query", lamp, "Lamp=on", "-t", "Fault"), "Fault", "yes", "0.5167")
    soft = run("query", lamp, "--likelihood", "Lamp=0.8,0.2", '{"Coin": "tails"}', "--json").json
    assert soft["posteriors"]["Fault"]["yes"] == near(111 / 313)
    assert has_line(run("most-probable", lamp, "Lamp=on"), "Fault", "no")
    assert has_line(run("explain", paint, *RED), "size", "1", "1.1350")
    tests = run("next-test", lamp, "Load=low", "--cost", "Lamp=100", "--json").json["tests"]
    assert tests[0]["feature"] == "Age" and has_line(run("next-test", lamp), "test", "bits")
    drawn = pd.read_csv(io.StringIO(run("sample", lamp, "Lamp=off", "-n", 7, "--seed", 1).stdout))
    assert drawn["Lamp"].tolist() == ["off"] * 7
    assert "NAME=VALUE" in run("query", lamp, "Lamp", status=2).stderr


def test_import_export_promote_and_delete(run, folder, name):
    (folder / f"{name}.bif.gz").write_bytes(gzip.compress(LAMP_BIF.encode()))
    assert has_line(run("import", f"{name}.bif.gz"), "Model", f"{name}:1")
    run("export", name, "-o", "lamp.xdsl")
    assert "<smile" in (folder / "lamp.xdsl").read_text() and run("export", name).stdout.startswith("network")
    assert run("import", "lamp.xdsl", "--name", name, "--target", "Fault", "--json").json["aliases"] == []
    assert "It was version 1" in run("promote", name, 2).stdout
    assert run("promote", f"{name}:1", "--alias", "old", "--json").json["version"] == 1
    assert run("query", name, "--json").json["version"] == 2
    assert "--version" in run("delete", f"{name}:1", "--yes", status=2).stderr
    run("delete", name, input="n\n", status=1)
    assert "old" in run("delete", name, "--version", 1, "--yes", status=1).stderr
    run("delete", name, input="y\n")
    assert name in run("models", name, status=1).stderr


def test_another_target_is_promoted_only_with_allow_changes(run, name):
    run("train", "paint.csv", "--name", name, *ADD_ONE)
    retrain = (
        "train",
        "paint.csv",
        "--name",
        name,
        "--target",
        "zone",
        "--learner",
        "tan",
        "--promote",
        "always",
    )
    assert not run(*retrain, "--json").json["promotion"]["promoted"]
    assert run(*retrain, "--allow-changes", "--json").json["promotion"]["promoted"]
    assert "another target, 'y'" in run("promote", name, 1, status=1).stderr
    assert "It was version 3" in run("promote", name, 1, "--allow-changes").stdout


def test_a_server_that_is_not_there_gets_advice(run):
    assert "bnserve up" in run("models", status=1, BNSERVE_URL=f"http://127.0.0.1:{free_port()}").stderr
    assert "must look like" in run("models", status=1, BNSERVE_URL="localhost").stderr
