"""Train PecanPy or gensim for mce_peers.py, in the peers' own environment."""

import sys
import time

import numpy as np


def pecanpy(source, threads, epochs):
    import numba
    from pecanpy.pecanpy import FirstOrderUnweighted  # its fastest mode for p = q = 1

    numba.set_num_threads(threads)
    graph = FirstOrderUnweighted(p=1, q=1, workers=threads, random_state=0)
    graph.read_edg(source, weighted=False, directed=False)
    # PecanPy compiles its walks again at every call. Time that alone, and take it off.
    graph.simulate_walks(1, 1)
    compiling = timed(lambda: graph.simulate_walks(1, 1))[1]
    vectors, seconds = timed(
        lambda: graph.embed(dim=128, num_walks=10, walk_length=10, window_size=10, epochs=epochs)
    )
    return graph.nodes, vectors, seconds - compiling


def gensim(source, threads, epochs):
    from gensim.models import Word2Vec

    # Reading from a file is gensim's fastest path. The context is the whole window, as in samgep.
    model = Word2Vec(
        vector_size=128, sg=1, window=1000, shrink_windows=False, min_count=1, sample=0, workers=threads
    )
    model.build_vocab(corpus_file=source)
    _, seconds = timed(
        lambda: model.train(corpus_file=source, total_words=model.corpus_total_words, epochs=epochs)
    )
    return model.wv.index_to_key, model.wv.vectors, seconds


def timed(work):
    started = np.array([time.perf_counter(), time.process_time()])
    return work(), np.array([time.perf_counter(), time.process_time()]) - started


if __name__ == "__main__":
    peer, source, out, threads, epochs = sys.argv[1:]
    names, vectors, seconds = {"pecanpy": pecanpy, "gensim": gensim}[peer](source, int(threads), int(epochs))
    np.savez(out, names=np.array(names), vectors=vectors, seconds=seconds)
