"""The largest differences from R over every regression in a fit, on each cohort. Needs R and rpy2.

    python benchmarks/r_agreement.py DATA

DATA has cohorts/NAME/cohort.parquet and splits.json. The first 50 patients of the first order are labelled.
"""

import argparse
import json
from pathlib import Path

import pandas as pd

import samgep


def measure(folder: Path, published: bool) -> dict[str, object]:
    frame, splits = (
        pd.read_parquet(folder / "cohort.parquet"),
        json.loads((folder / "splits.json").read_text()),
    )
    cohort = samgep.Cohort(frame[~frame["patient"].isin(splits["test"])])
    cohort = cohort.keep_labels(splits["review_orders"][0][:50])
    model = (samgep.SAMGEP.paper if published else samgep.SAMGEP)(splits["phenotype"]).fit(cohort)
    table = samgep.r.compare(model, cohort)
    size, term, block = table["difference"].abs(), table["term"], table["block"]
    coefficient = ~term.str.startswith("SE of") & ~term.isin(["sigma", "phi", "power", "log_likelihood"])
    return {
        "cohort": folder.name,
        "model": "published" if published else "default",
        "agree": f"{table['agrees'].sum()} of {len(table)}",
        "glm": size[coefficient & block.isin(["initial", "transition"])].max(),
        "gls_loglik": size[term == "log_likelihood"].max(),
        "probability": size[block == "predictions"].max(),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    folders = sorted(path.parent for path in parser.parse_args().data.glob("cohorts/*/splits.json"))
    results = [measure(folder, published) for folder in folders for published in (False, True)]
    print(pd.DataFrame(results).to_string(index=False, float_format="{:.0e}".format))
