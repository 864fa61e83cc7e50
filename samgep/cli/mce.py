"""`samgep mce`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from samgep._errors import InputError, import_extra, listed
from samgep.cli._options import OutFile, Patient, Seed, Time
from samgep.cli._outputs import check_output, figure, table_of, vectors_file

command = Typer(
    help="Concept embeddings: choose a phenotype's features out of many codes.", no_args_is_help=True
)

HITS_COLUMNS = "k", "hits", "low", "high", "chance"
Vectors = Annotated[Path, Argument(help="A file of vectors, as `samgep mce train` writes.")]
Names = Annotated[Path | None, Option(help="A table of concept and name, or an OMOP CDM.")]


@command.command()
def train(
    method: Annotated[
        str,
        Argument(help="For a graph: diffusion, node2vec, line, svd. For records: glove, skip-gram, pmi-svd."),
    ],
    out: OutFile,
    graph: Annotated[
        Path | None, Option(help="Edges: source, target, and perhaps relation and weight.")
    ] = None,
    events: Annotated[Path | None, Option(help="Events: patient, time and code.")] = None,
    omop: Annotated[Path | None, Option(help="An OMOP CDM: a folder or a DuckDB file.")] = None,
    enriched: Annotated[
        bool, Option("--enriched/--hierarchy", help="Graphs: all edges, or the is-a edges alone.")
    ] = True,
    window: Annotated[
        str | None, Option(help='Records: visit (default), or a length such as "5 years".')
    ] = None,
    domain: Annotated[str | None, Option(help="OMOP: one domain only, such as Condition.")] = None,
    patient: Patient = "patient",
    time: Time = "time",
    code: Annotated[str, Option(help="The column of codes.")] = "code",
    visit: Annotated[
        str | None, Option(help="The column of visit ids (visit); without one, a visit is a day.")
    ] = None,
    dimensions: Annotated[int, Option(help="The length of each vector.")] = 128,
    epochs: Annotated[int | None, Option(help="node2vec (1), line (5), glove and skip-gram (30).")] = None,
    p: Annotated[float | None, Option("--p", help="node2vec: the return parameter (1).")] = None,
    q: Annotated[float | None, Option("--q", help="node2vec: the in-out parameter (1).")] = None,
    walks: Annotated[int | None, Option(help="node2vec: walks from each concept (10).")] = None,
    walk_length: Annotated[int | None, Option(help="node2vec: steps in a walk (10).")] = None,
    context: Annotated[int | None, Option(help="node2vec: the skip-gram window, in steps (10).")] = None,
    order: Annotated[str | None, Option(help="line: first, second or both (both).")] = None,
    x_max: Annotated[float | None, Option(help="glove: the count that gets full weight (100).")] = None,
    steps: Annotated[int | None, Option(help="diffusion: steps of the walk (from the graph).")] = None,
    cross_weight: Annotated[
        float | None, Option(help="diffusion: weight of other edges than is-a (0.1).")
    ] = None,
    threads: Annotated[
        int | None, Option(help="The most cores to use (all). The result is the same.")
    ] = None,
    seed: Seed = 0,
) -> None:
    """Learn a vector for each concept, and write a table, or word2vec text if the name ends in .vec."""
    from samgep.mce import GRAPH_METHODS, METHODS, DataSource, default_settings, method_name

    method = method_name(method)
    options = {
        "epochs": epochs,
        "p": p,
        "q": q,
        "walks": walks,
        "walk_length": walk_length,
        "context": context,
        "order": order,
        "x_max": x_max,
        "steps": steps,
        "cross_weight": cross_weight,
        "threads": threads,
    }
    settings = {name: value for name, value in options.items() if value is not None}
    if misplaced := [name for name in settings if name not in default_settings(method)]:
        raise InputError(f"--{misplaced[0].replace('_', '-')} does not apply to {method}.")
    on_graph = method in GRAPH_METHODS
    window = window if on_graph or graph else window or "visit"
    source = DataSource(graph, events, omop, enriched, window, domain, patient, time, code, visit)
    if source.is_graph != on_graph:
        needs = (
            "a graph: give --graph, or --omop with no --window"
            if on_graph
            else "records: give --events or --omop"
        )
        raise InputError(f"{method} learns from {needs}.")
    check_output(out, vectors_file, graph, events, omop)
    data = source.load()
    METHODS[method](data, dimensions=dimensions, random_state=seed, **settings).write(out)
    print(f"Wrote {out}: {method} of {data}.")


@command.command()
def evaluate(
    embeddings: Annotated[list[Path], Argument(help="One or more files of vectors.")],
    sets: Annotated[Path, Option(help="Concept sets: a table of set and concept.")],
    k: Annotated[
        list[float] | None, Option("--k", help="Retrieve k% of a set's size; repeatable (100 to 2000).")
    ] = None,
    n_seeds: Annotated[int, Option(help="The seed concepts in each query.")] = 1,
    count_seeds: Annotated[
        bool, Option("--count-seeds", help="Count the seeds as hits, as the published figures do.")
    ] = False,
    common_pool: Annotated[
        bool, Option("--common-pool", help="Score only the concepts that all the embeddings have.")
    ] = False,
    out: Annotated[Path | None, Option(help="Write each set's scores to this file.")] = None,
    seed: Seed = 0,
) -> None:
    """Score embeddings by Hits@k%: the share of a concept set that is found near its own members."""
    import pandas as pd

    from samgep.data import write_table
    from samgep.embeddings import Embedding
    from samgep.mce import DEFAULT_K, hits, read_sets

    if out:
        check_output(out, table_of("set", "size", *HITS_COLUMNS, "embedding"), sets, *embeddings)
    members, loaded = read_sets(sets), {path: Embedding.read(path) for path in embeddings}
    pool = set.intersection(*(set(each.names) for each in loaded.values())) if common_pool else None
    tables = []
    for path, embedding in loaded.items():
        result = hits(
            embedding,
            members,
            k=k or DEFAULT_K,
            n_seeds=n_seeds,
            count_seeds=count_seeds,
            pool=pool,
            random_state=seed,
        )
        print(f"{path}: {len(members) - len(result.skipped)} sets, in a pool of {result.pool:,} concepts")
        print(result.average.to_string(index=False, float_format="%.3f", formatters={"k": "{:g}".format}))
        if result.skipped:
            print(f"Skipped, with too few members in the pool: {listed(result.skipped)}")
        tables.append(result.per_set.assign(embedding=str(path)))
    if out:
        write_table(pd.concat(tables), out)


@command.command()
def recommend(
    embedding: Vectors,
    seeds: Annotated[list[str], Argument(help="The codes to start from.")],
    top: Annotated[int, Option(help="How many concepts to add to the seeds.")] = 50,
    names: Names = None,
    drop: Annotated[list[str] | None, Option(help="A concept to take off the list; repeatable.")] = None,
    out: Annotated[Path | None, Option(help="Write the list, for `samgep cohort --features`.")] = None,
) -> None:
    """List the concepts nearest to some seeds."""
    from samgep import mce
    from samgep.data import write_table
    from samgep.embeddings import Embedding

    if out:
        check_output(
            out, table_of("concept", "name", "similarity", "seed", optional=["near"]), embedding, names
        )
    named = mce.read_names(names) if names else None
    table = mce.recommend(Embedding.read(embedding), seeds, top, named, drop or ())
    width = table["concept"].str.len().max()
    for concept, name, similarity, is_seed, near in table.itertuples(index=False):
        source = "" if len(seeds) == 1 else f"  {'' if is_seed else f'near {near}':<{width + 5}}"
        print(f"{concept:<{width}}  {'seed' if is_seed else f'{similarity:.3f}':>6}{source}  {name}".rstrip())
    if out:
        write_table(table, out)
        print(f"Wrote {out}")


@command.command()
def benchmark(
    config: Annotated[Path, Argument(help="A TOML file of concept sets, sources, methods and sweeps.")],
    out: Annotated[
        Path | None, Option(help="The folder to write to (results/NAME beside the config).")
    ] = None,
) -> None:
    """Train and score methods by sources, sweep their settings, and draw the figures."""
    from samgep import mce, report
    from samgep.data import write_table

    out = out or config.parent / "results" / config.stem
    for name in ("hits", "per_set", "sweeps", "tsne"):
        check_output(out / f"{name}.csv", table_of("method", "source", optional=[".*"]))
        check_output(out / f"{name}.png", figure)
    result = mce.benchmark(config)
    for name, table, plot in (
        ("hits", result.average, report.plot_hits),
        ("per_set", result.per_set, report.plot_hits_by_set),
        ("sweeps", result.sweeps, report.plot_sweeps),
        ("tsne", result.layout, report.plot_concept_map),
    ):
        if len(table):
            write_table(table.round(4), out / f"{name}.csv")
            report.save_figure(plot(table), out / f"{name}.png")
    headline = result.average[result.average["k"] == result.headline_k].drop(columns="k")
    print(f"Hits@{result.headline_k:g}%\n{headline.to_string(index=False, float_format='%.3f')}\nWrote {out}")


@command.command()
def serve(
    embedding: Vectors,
    names: Names = None,
    host: Annotated[str, Option(help="The address to listen on. The server has no login.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="The port to listen on.")] = 8000,
) -> None:
    """Serve recommendations as a JSON API, with a page to search, choose seeds and download the list."""
    from samgep.embeddings import Embedding
    from samgep.mce import Recommender, create_app, read_names

    uvicorn = import_extra("uvicorn", "serve")
    recommender = Recommender(Embedding.read(embedding), read_names(names) if names else None)
    uvicorn.run(create_app(recommender, host), host=host, port=port, access_log=False)
