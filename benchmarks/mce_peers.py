"""node2vec beside PecanPy, and skip-gram beside gensim, with equal settings and two threads.

Usage: python benchmarks/mce_peers.py DATA PEER_PYTHON [node2vec] [skip-gram] [command]

DATA holds icd10cm/ (edges and sets), and may hold hpo/: `python embeddings/prepare.py` writes both.
PEER_PYTHON is an interpreter that has pecanpy and gensim, which need numpy<2.
`command` times both programs from file to file. The other times cover training alone: no loading and no
compilation, for either side.
"""

import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import mce_generate
import numpy as np
import pandas as pd
from mce_peer_worker import timed
from scipy import sparse

from samgep import Embedding, mce

THREADS = 2


def peer(name: str, lines: list[str], epochs: int) -> tuple[Embedding, np.ndarray]:
    with tempfile.TemporaryDirectory() as folder:
        source, out = Path(folder, "input.txt"), Path(folder, "vectors.npz")
        source.write_text("\n".join(lines) + "\n")
        worker = Path(__file__).with_name("mce_peer_worker.py")
        subprocess.run([sys.argv[2], worker, name, source, out, str(THREADS), str(epochs)], check=True)
        with np.load(out) as saved:
            return Embedding(saved["names"], saved["vectors"]), saved["seconds"]


def show(title: str, runs: dict[str, tuple[Embedding, np.ndarray]], sets: dict) -> None:
    """The first run is the peer's."""
    rows = {
        name: [*seconds, *mce.hits(embedding, sets, k=[100, 500]).average["hits"]]
        for name, (embedding, seconds) in runs.items()
    }
    table = pd.DataFrame(rows, index=["wall s", "CPU s", "Hits@100%", "Hits@500%"]).T
    table[["wall speed-up", "CPU speed-up"]] = table.iloc[0, :2].to_numpy() / table.iloc[:, :2].to_numpy()
    print(f"\n{title}\n{table.round(3).to_string()}", flush=True)


def node2vec(data: Path) -> None:
    sets = mce.read_sets(next(data.glob("icd10cm/sets*")))
    for enriched in (False, True):
        graph = mce.Graph.from_edges(next(data.glob("icd10cm/edges*")), enriched=enriched)
        edges = sparse.triu(graph.adjacency).tocoo()
        mce.node2vec(graph, walks=1, dimensions=2)
        runs = {
            "PecanPy": peer("pecanpy", list(graph.concepts[edges.row] + "\t" + graph.concepts[edges.col]), 1),
            "node2vec": timed(lambda graph=graph: mce.node2vec(graph, threads=THREADS)),
            "diffusion": timed(lambda graph=graph: mce.diffusion(graph, threads=THREADS)),
        }
        if enriched:
            weighted = replace(graph, adjacency=0.1 * graph.adjacency + 0.9 * graph.hierarchy)
            runs["node2vec, diffusion's weights"] = timed(lambda g=weighted: mce.node2vec(g, threads=THREADS))
        show(f"ICD-10-CM, {'enriched' if enriched else 'hierarchy'}: {graph}", runs, sets)


def command(data: Path) -> None:
    edges = next(data.glob("icd10cm/edges*"))
    graph = mce.Graph.from_edges(edges)
    mce.node2vec(graph, walks=1, dimensions=2)
    pairs = sparse.triu(graph.adjacency).tocoo()
    with tempfile.TemporaryDirectory() as folder:
        source, out = Path(folder, "graph.edg"), Path(folder, "vectors.vec")
        source.write_text("".join(graph.concepts[pairs.row] + "\t" + graph.concepts[pairs.col] + "\n"))
        settings = f"--mode FirstOrderUnweighted --walk-length 10 --num-walks 10 --workers {THREADS}"
        commands = {
            "PecanPy": [
                Path(sys.argv[2]).with_name("pecanpy"),
                "--input",
                source,
                "--output",
                out,
                *settings.split(),
            ],
            "samgep": [
                sys.executable,
                "-m",
                "samgep",
                "mce",
                "train",
                "node2vec",
                "--graph",
                edges,
                "--out",
                out,
            ],
        }
        runs = {}
        for name, words in commands.items():
            before = os.times()
            subprocess.run(words, check=True, capture_output=True)
            _, _, user, system, wall = np.subtract(os.times(), before)
            runs[name] = Embedding.read(out), np.array([wall, user + system])
    show(f"Whole commands: {graph}", runs, mce.read_sets(next(data.glob("icd10cm/sets*"))))


def skip_gram(data: Path) -> None:
    generated = mce_generate.events(50_000, 2000, np.random.default_rng(0), noise=0.7)
    cases = [("Generated visits", generated, mce_generate.topic_sets(2000))]
    if (data / "hpo").exists():
        cases.append(("HPO annotations", data / "hpo/events.csv", mce.read_sets(data / "hpo/sets.csv")))
    for title, events, sets in cases:
        records = mce.Records.from_events(events, visit="visit")
        windows = np.split(records.concepts.to_numpy()[records.members], records.offsets[1:-1])
        rng = np.random.default_rng(0)
        lines = [" ".join(rng.permutation(windows[i])) for i in rng.permutation(len(windows))]
        mce.skip_gram(records, epochs=1, dimensions=2)
        runs = {
            "gensim": peer("gensim", lines, 30),
            "skip-gram": timed(lambda r=records: mce.skip_gram(r, threads=THREADS)),
        }
        show(f"{title}, 30 epochs: {records}", runs, sets)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    comparisons = {"node2vec": node2vec, "skip-gram": skip_gram, "command": command}
    for name in sys.argv[3:] or comparisons:
        comparisons[name](Path(sys.argv[1]))
