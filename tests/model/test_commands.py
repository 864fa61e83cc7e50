import pandas as pd
import pytest

import samgep


@pytest.mark.parametrize("options", [[], ["--paper", "--l1", "0.05", "--blend", "0.5"]])
def test_fit_then_predict_equals_the_library(run_cli, train, test, tmp_path, options):
    names = {"patient": "ID", "time": "T", "label": "Y", "utilization": "H"}
    columns = [word for role, name in names.items() for word in (f"--{role}", name)]
    train.rename(columns=names).to_csv(tmp_path / "train.csv", index=False)
    test.rename(columns=names).drop(columns="Y").assign(note="text").to_parquet(tmp_path / "new.parquet")
    status, output, _ = run_cli("fit", tmp_path / "train.csv", "--out", tmp_path / "fit", *columns, *options)
    assert status == 0 and "Cross-validated performance" in output
    files = tmp_path / "fit/model.samgep", tmp_path / "new.parquet"
    # The model remembers the columns' names.
    assert run_cli("predict", *files, "--out", tmp_path / "new.csv")[::2] == (0, "")

    model = (samgep.SAMGEP.paper(l1=0.05, blend=0.5) if options else samgep.SAMGEP()).fit(
        samgep.Cohort(train)
    )
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "new.csv"), model.predict(samgep.Cohort(test)))
    held_out = pd.read_csv(tmp_path / "fit/predictions.csv")["held_out_probability"].dropna()
    pd.testing.assert_series_equal(held_out, model.cross_validated_["probability"], check_names=False)


def test_bad_input_is_one_message_and_writes_nothing(run_cli, model, train, tmp_path):
    table, saved, out = tmp_path / "table.csv", tmp_path / "model.samgep", tmp_path / "out"
    pd.concat([train, train.iloc[[4]]]).drop(columns="f002").to_csv(table, index=False)
    model.save(saved)
    for arguments, message in [
        (("fit", table, "--out", out), "Duplicate patient and time"),
        (("fit", tmp_path / "absent.csv", "--out", out), "absent.csv"),
        (("predict", saved, table, "--out", out), "f002"),
        (("predict", table, table, "--out", out), "not a samgep model"),
        (("predict", saved, table, "--out", table), "one of the inputs"),
    ]:
        status, _, error = run_cli(*arguments)
        # On a slow machine, lines of progress come first.
        assert status == 1 and error.count("Error: ") == 1 and message in error.splitlines()[-1]
        assert not out.exists()
