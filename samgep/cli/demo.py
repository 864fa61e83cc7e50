"""samgep demo"""

from pathlib import Path

from samgep.cli._options import OutFolder, Seed
from samgep.cli.evaluate import PLOTS, print_scores

HELD_OUT_CHARTS = 100
OUTPUTS = {
    "demo-predictions.csv": "predictions",
    "demo-train.csv": "cohort",
    "demo-test.csv": "cohort",
    **dict.fromkeys(PLOTS, "figure"),
}


def command(out: OutFolder = Path("samgep-demo"), seed: Seed = 0) -> None:
    """Simulate a cohort, fit SAMGEP, score it on new patients and save plots."""
    import samgep
    from samgep._files import check_output
    from samgep.data import write_table
    from samgep.report import save_prediction_plots

    for name, noun in OUTPUTS.items():
        check_output(out / name, noun)
    out.mkdir(parents=True, exist_ok=True)
    data = samgep.simulate("patients-1000", random_state=seed, test_patients=500)
    print(f"Simulated {data.train}.\nFitting. The first run also compiles, which takes longer.", flush=True)
    model = samgep.SAMGEP(random_state=seed).fit(data.train)
    held_out = data.truth.select(data.train.patients[~data.train.reviewed][:HELD_OUT_CHARTS])
    cutoff = samgep.metrics.choose_cutoff(held_out, model.predict(held_out))
    predictions = model.predict(data.test)
    scores = samgep.evaluate(data.test, predictions, cutoff=cutoff, random_state=seed)
    print(
        f"\nOn {data.test.n_patients} new patients, at a cut-off of {cutoff:g} chosen from held-out charts:"
    )
    print_scores(scores)
    write_table(predictions, out / "demo-predictions.csv")
    for name, cohort in (("train", data.train), ("test", data.test)):
        whole_numbers = dict.fromkeys(cohort.features, "int64") | {"label": "Int64"}
        write_table(cohort.to_frame().astype(whole_numbers), out / f"demo-{name}.csv")
    save_prediction_plots(data.test, {"SAMGEP": predictions}, out)
    print(f"\nThe plots and the simulated tables are in {out}. To fit from a file, try:")
    # Double quotes are the only ones that both Windows and POSIX shells read.
    print(f'samgep fit "{out / "demo-train.csv"}" --out "{out / "fit"}"')
