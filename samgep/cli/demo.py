"""samgep demo"""

import shlex
from pathlib import Path

import typer

from samgep.cli._options import OutFolder, Seed
from samgep.cli._outputs import check_output, figure, table_of
from samgep.cli.evaluate import print_scores
from samgep.cli.predict import predictions_file

_simulated = table_of("patient", "time", "label", "utilization", "f001", optional=[r"f\d+"])
OUTPUTS = {
    "demo-predictions.csv": predictions_file,
    "demo-train.csv": _simulated,
    "demo-test.csv": _simulated,
    **{f"{name}.png": figure for name in ("tracks", "roc", "calibration", "cumulative")},
}


def command(context: typer.Context, out: OutFolder = Path("samgep-demo"), seed: Seed = 0) -> None:
    """Simulate a cohort, fit SAMGEP, score it on new patients and save plots."""
    from samgep.stats import compiling_ahead

    context.with_resource(compiling_ahead())
    import samgep
    from samgep.data import write_table
    from samgep.report import save_prediction_plots

    for name, own in OUTPUTS.items():
        check_output(out / name, own)
    out.mkdir(parents=True, exist_ok=True)
    data = samgep.simulate("patients-1000", random_state=seed, test_patients=500)
    print(f"Simulated {data.train}.\nFitting. The first run also compiles, which takes longer.", flush=True)
    predictions = samgep.SAMGEP(random_state=seed).fit(data.train).predict(data.test)
    scores = samgep.evaluate(data.test, predictions, random_state=seed)
    print(f"\nOn {data.test.n_patients} new patients:")
    print_scores(scores)
    write_table(predictions, out / "demo-predictions.csv")
    for name, cohort in (("train", data.train), ("test", data.test)):
        whole_numbers = dict.fromkeys(cohort.features, "int64") | {"label": "Int64"}
        write_table(cohort.to_frame().astype(whole_numbers), out / f"demo-{name}.csv")
    save_prediction_plots(data.test, {"SAMGEP": predictions}, out)
    print(f"\nThe plots and the simulated tables are in {out}. To fit from a file, try:")
    print(shlex.join(["samgep", "fit", str(out / "demo-train.csv"), "--out", str(out / "fit")]))
